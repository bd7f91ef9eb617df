// The memory report as text.
#include <string.h>

#include "base/numbers.h"
#include "base/terminal.h"
#include "base/units.h"
#include "report/contents.h"
#include "report/phrases.h"
#include "report/text.h"

static void print_pools(FILE *out, const analysis *a, size_t rows) {
    const profile *p = a->p;
    size_t count = 0;
    EACH_ROW(pool, &p->pools) {
        const pool_use *use = &a->pools.at[ROW_NUMBER(&p->pools, pool)];
        if (!count) {
            report_heading(out, "Pools and tracked resources");
            fputs("peak in use   reserved         at  name, and range of the peak\n", out);
        }
        if (count++ >= rows) continue;
        path_name range = path_text(&a->paths, p, a->paths.of_range.at[use->peak_range]);
        terminal_printf(
            out, "%11s %10s %10s  %s", size_text(use->peak_bytes).text,
            use->peak_reserved_bytes < 0 ? "-" : size_text(use->peak_reserved_bytes).text,
            use->peak_bytes ? duration_text(use->peak_ns).text : "-",
            shortened(profile_text(p, pool->name), 30).text);
        if (pool->device && p->devices.count > 2)
            terminal_printf(out, " on %s", rank_text(p, pool->device).text);
        else if (pool->memory != MEMORY_DEVICE && pool->memory &&
                 strcmp(profile_text(p, pool->name), memory_names[pool->memory]) != 0)
            fprintf(out, " (%s)", memory_names[pool->memory]);
        terminal_printf(out, "%s%s\n", *range.text ? "  " : "", shortened(range.text, 48).text);
    }
    report_more_rows(out, count, rows);
}

void report_memory_table(FILE *out, const analysis *a, size_t rows) {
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
    print_pools(out, a, rows);
}

static void print_holder_list(FILE *out, const analysis *a, holder_list holders,
                              const char *heading, bool by_range, size_t rows) {
    const profile *p = a->p;
    if (holders.count && (!by_range || holders.count > 1 || holders.at[0].key)) {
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
}

static status print_holders(FILE *out, const analysis *a, memory_moment moment, bool by_range,
                            size_t rows) {
    holder_list holders = {0};
    status result =
        memory_holders(&holders, &a->memory, a->p, moment, by_range ? &a->paths : NULL, &a->sites);
    char heading[128];
    snprintf(heading, sizeof heading, "%s memory %s, by %s", memory_names[moment.memory],
             moment.time_ns == HELD_AT_EXIT ? "live at exit" : "at its peak",
             by_range ? "range" : "line");
    heading[0] = (char)(heading[0] - 'a' + 'A');
    print_holder_list(out, a, holders, heading, by_range, rows);
    vec_free(&holders);
    return result;
}

static status print_pool_holders(FILE *out, const analysis *a, uint32_t pool, bool by_range,
                                 size_t rows) {
    holder_list holders = {0};
    status result = pool_holders(&holders, a->p, pool, a->pools.at[pool].peak_ns,
                                 by_range ? &a->paths : NULL, &a->sites);
    char heading[256];
    snprintf(heading, sizeof heading, "Inside %.160s at its peak, by %s",
             shortened(profile_text(a->p, a->p->pools.at[pool].name), 40).text,
             by_range ? "range" : "line");
    print_holder_list(out, a, holders, heading, by_range, rows);
    int64_t earlier_bytes = a->pools.at[pool].peak_bytes;
    for (size_t i = 0; i < holders.count; i++) earlier_bytes -= holders.at[i].size_bytes;
    if (holders.count && !by_range && earlier_bytes > 0)
        fprintf(out, "   Another %s was %s.\n", size_text(earlier_bytes).text,
                pool_is_seen_whole(a->p, pool) ? "in small blocks, which --allocations would place"
                                               : "allocated before the trace began");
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
    // A pool may refuse without asking the driver.
    EACH_ROW(block, &p->pool_blocks) {
        if (block->fate != BLOCK_FAILED || !intervals_contain(&a->window, block->start_ns))
            continue;
        if (!count) report_heading(out, "Failed allocations");
        if (count++ >= rows) continue;
        terminal_printf(out, "%11s from %s at %s  %s\n", size_text(block->size_bytes).text,
                        shortened(pool_title(p, block->pool), 30).text,
                        duration_text(block->start_ns).text,
                        site_place(a, a->sites.of_stack.at[block->stack].site).text);
    }
    report_more_rows(out, count, rows);
}

static void print_pool_sizes(FILE *out, const analysis *a) {
    bool begun = false;
    for (framework_pool pool = 0; pool < FRAMEWORK_POOL_COUNT; pool++) {
        const pool_size *size = &a->pool_sizes[pool];
        if (!size->peak_bytes) continue;
        if (!begun) report_heading(out, "Pool sizes that would serve this run");
        begun = true;
        if (!pool_needs_size(a, pool)) {
            fprintf(out,
                    "   %s used up to %s, and needs no limit while it has the GPU to itself.\n",
                    known_pool_of(pool)->title, size_text(size->peak_bytes).text);
            continue;
        }
        fprintf(out, "   %s used up to %s: %s at first, and at most %s.\n",
                known_pool_of(pool)->title, size_text(size->peak_bytes).text,
                size_text(size->initial_bytes).text, size_text(size->maximum_bytes).text);
        if (*size->line) fprintf(out, "     %s\n", size->line);
    }
}

status report_memory_text(FILE *out, const analysis *a, size_t rows) {
    const run_row *run = profile_run(a->p);
    if (run->command)
        terminal_printf(out, "%s: ", shortened(profile_text(a->p, run->command), 60).text);
    size_t blocks =
        (run->lacks & LACKS_ALLOCATIONS ? a->p->pool_blocks.count : a->p->blocks.count) - 1;
    if (blocks || !(run->lacks & LACKS_ALLOCATIONS))
        fprintf(out, "%s allocation%s in ", count_text((int64_t)blocks).text,
                blocks == 1 ? "" : "s");
    fprintf(out, "%s.\n",
            run->lacks & LACKS_TIMES ? "an unknown time" : duration_text(run->duration_ns).text);
    if (a->range)
        terminal_printf(out, "The peaks are those in %s.\n", shortened(a->range, 60).text);
    report_notes(out, a);
    report_memory_table(out, a, rows);
    report_contents(out, a, &a->at_failure, rows);
    // A peak that is about as high as the failure holds the same things.
    if (a->at_peak.used_bytes > a->at_failure.used_bytes + a->at_failure.used_bytes / 10)
        report_contents(out, a, &a->at_peak, rows);
    report_footprint(out, a);
    report_findings(out, a);
    for (size_t i = 0; i < COUNT_OF(reported_memory); i++) {
        memory_kind kind = reported_memory[i];
        memory_moment moment = {kind, a->memory.fullest_gpu, a->memory.of[kind].peak_ns};
        TRY(print_holders(out, a, moment, true, rows));
        TRY(print_holders(out, a, moment, false, rows));
        moment.time_ns = HELD_AT_EXIT;
        if (a->memory.of[kind].live_at_exit_bytes != a->memory.of[kind].peak_bytes)
            TRY(print_holders(out, a, moment, false, rows));
    }
    detailed_pools detailed = pools_to_detail(a);
    for (const uint32_t *pool = detailed.at; pool < detailed.at + COUNT_OF(detailed.at); pool++) {
        if (*pool) TRY(print_pool_holders(out, a, *pool, true, rows));
        if (*pool) TRY(print_pool_holders(out, a, *pool, false, rows));
    }
    print_failures(out, a, rows);
    print_pool_sizes(out, a);
    return STATUS_OK;
}
