// RAFT's CSV rows.
#include "base/raft_csv.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/utf8.h"

enum { FULL_WIDTH_FIRST = 0xFF01, FULL_WIDTH_LAST = 0xFF5E }; // the twins of "!" to "~"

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

static uint32_t next_character(const char **text) {
    uint32_t code;
    *text += utf8_decode(*text, &code);
    return utf8_is_control(code) ? ' ' : code;
}

// Spreadsheets may skip spaces and a quotation mark, and in East Asia take the full-width signs.
bool raft_csv_is_formula(const char *text) {
    uint32_t code = ' ';
    while (*text && (code == ' ' || code == '"')) code = next_character(&text);
    if (code >= FULL_WIDTH_FIRST && code <= FULL_WIDTH_LAST) code -= FULL_WIDTH_FIRST - '!';
    return code == '=' || code == '+' || code == '-' || code == '@';
}

// Where a spreadsheet parts cells at semicolons, it does so inside these quotation marks too.
static void write_range(FILE *out, const raft_row *row) {
    fprintf(out, ",%u,\"", row->range_depth);
    for (const char *at = row->range; *at;) {
        if ((at == row->range || at[-1] == ';') && raft_csv_is_formula(at)) putc('\'', out);
        uint32_t code = next_character(&at);
        char bytes[UTF8_MAX_BYTES];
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
