// RAFT's CSV rows.
#include "base/raft_csv.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/utf8.h"

void raft_csv_header(FILE *out, raft_layout layout, const char *const *names, size_t count) {
    fputs(layout == RAFT_TOTALS ? "timestamp_us,nvtx_depth,nvtx_range" : "timestamp_us", out);
    for (size_t i = 0; i < count; i++) {
        const char *name = names[i];
        if (layout == RAFT_TOTALS)
            fprintf(out, ",%s_current,%s_total", name, name);
        else
            fprintf(out, ",%s_current,%s_peak,%s_total_alloc,%s_total_freed", name, name, name,
                    name);
    }
    fputs(layout == RAFT_TOTALS ? "\n" : ",nvtx_depth,nvtx_range\n", out);
}

static void write_range(FILE *out, const raft_row *row) {
    fprintf(out, ",%u,\"", row->range_depth);
    char first = row->range[strspn(row->range, " \t\r\n")];
    if (first && strchr("=+-@", first)) putc('\'', out);
    for (const char *at = row->range; *at;) {
        uint32_t code;
        char bytes[UTF8_MAX_BYTES];
        at += utf8_decode(at, &code);
        if (code < 0x20 || (code >= 0x7F && code < 0xA0)) code = ' ';
        if (code == '"') putc('"', out);
        fwrite(bytes, 1, utf8_encode(code, bytes), out);
    }
    putc('"', out);
}

void raft_csv_row(FILE *out, raft_layout layout, const raft_row *row) {
    fprintf(out, "%" PRId64, row->time_ns / MICROSECOND_NS);
    if (layout == RAFT_TOTALS) write_range(out, row);
    for (const raft_source *s = row->sources; s < row->sources + row->source_count; s++) {
        if (layout == RAFT_TOTALS)
            fprintf(out, ",%" PRId64 ",%" PRId64, s->current_bytes, s->allocated_bytes);
        else
            fprintf(out, ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64, s->current_bytes,
                    s->peak_bytes, s->allocated_bytes, s->freed_bytes);
    }
    if (layout == RAFT_MERGED) write_range(out, row);
    putc('\n', out);
}
