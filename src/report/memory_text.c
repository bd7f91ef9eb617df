// The memory report as text.
#include "base/numbers.h"
#include "base/terminal.h"
#include "base/units.h"
#include "report/phrases.h"
#include "report/text.h"

void report_memory_table(FILE *out, const analysis *a) {
    bool begun = false;
    for (size_t i = 0; i < COUNT_OF(reported_memory); i++) {
        const memory_use *use = &a->memory.of[reported_memory[i]];
        if (!use->peak_bytes) continue;
        if (!begun) {
            report_heading(out, "Memory");
            fputs("       kind       peak         at    at exit  range of the peak\n", out);
        }
        begun = true;
        path_name range = path_text(&a->paths, a->p, a->paths.of_range.at[use->peak_range]);
        terminal_printf(out, "%11s %10s %10s %10s%s%s\n", memory_names[reported_memory[i]],
                        size_text(use->peak_bytes).text, duration_text(use->peak_ns).text,
                        size_text(use->live_at_exit_bytes).text, *range.text ? "  " : "",
                        shortened(range.text, 54).text);
    }
    if (a->memory.pool_reserved_bytes > 0)
        fprintf(out, "   The driver's stream-ordered pools reserved up to %s.\n",
                size_text(a->memory.pool_reserved_bytes).text);
}

static status print_holders(FILE *out, const analysis *a, memory_moment moment, bool by_range,
                            size_t rows) {
    const profile *p = a->p;
    holder_list holders = {0};
    status result =
        memory_holders(&holders, &a->memory, p, moment, by_range ? &a->paths : NULL, &a->sites);
    if (holders.count && (!by_range || holders.count > 1 || holders.at[0].key)) {
        char heading[128];
        snprintf(heading, sizeof heading, "%s memory %s, by %s", memory_names[moment.memory],
                 moment.time_ns == HELD_AT_EXIT ? "live at exit" : "at its peak",
                 by_range ? "range" : "line");
        heading[0] = (char)(heading[0] - 'a' + 'A');
        report_heading(out, heading);
        for (size_t i = 0; i < holders.count && i < rows; i++) {
            const memory_holder *holder = &holders.at[i];
            fprintf(out, "%11s %8s %s  ", size_text(holder->size_bytes).text,
                    count_text(holder->blocks).text, holder->blocks == 1 ? "block " : "blocks");
            path_name range = {"outside every range"};
            if (by_range && holder->key) range = path_text(&a->paths, p, holder->key);
            terminal_printf(
                out, "%s\n",
                by_range ? shortened(range.text, 200).text : site_place(a, holder->key).text);
        }
        report_more_rows(out, holders.count, rows);
    }
    vec_free(&holders);
    return result;
}

static void print_failures(FILE *out, const analysis *a, size_t rows) {
    const profile *p = a->p;
    size_t count = 0;
    EACH_ROW(block, &p->blocks) {
        if (block->fate != BLOCK_FAILED || !intervals_contain(&a->window, block->start_ns))
            continue;
        if (!count) report_heading(out, "Failed allocations");
        if (count++ >= rows) continue;
        const call_row *call = &p->calls.at[block->call];
        terminal_printf(out, "%11s of %s memory at %s (error %u)  %s\n",
                        size_text(block->size_bytes).text, memory_names[block->memory],
                        duration_text(block->start_ns).text, call->result,
                        site_place(a, a->sites.of_stack.at[call->stack].site).text);
    }
    report_more_rows(out, count, rows);
}

status report_memory_text(FILE *out, const analysis *a, size_t rows) {
    terminal_printf(out, "%s: %s allocations in %s.\n",
                    shortened(profile_text(a->p, profile_run(a->p)->command), 60).text,
                    count_text((int64_t)a->p->blocks.count - 1).text,
                    duration_text(profile_run(a->p)->duration_ns).text);
    report_notes(out, a);
    report_memory_table(out, a);
    for (size_t i = 0; i < COUNT_OF(reported_memory); i++) {
        memory_kind kind = reported_memory[i];
        memory_moment moment = {kind, a->memory.fullest_gpu, a->memory.of[kind].peak_ns};
        TRY(print_holders(out, a, moment, true, rows));
        TRY(print_holders(out, a, moment, false, rows));
        moment.time_ns = HELD_AT_EXIT;
        TRY(print_holders(out, a, moment, false, rows));
    }
    print_failures(out, a, rows);
    return STATUS_OK;
}
