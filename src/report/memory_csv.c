// Samples the timeline into rows.
#include "report/memory_csv.h"

#include "base/numbers.h"

// Only a library can tell its workspaces from its other memory, so the last two stay 0.
static const char *const source_names[] = {"host",   "pinned",    "managed",
                                           "device", "workspace", "large_workspace"};

enum { SOURCES = COUNT_OF(source_names) };

static const uint8_t source_of[MEMORY_KIND_COUNT] = {
    [MEMORY_PINNED] = 1, [MEMORY_MANAGED] = 2, [MEMORY_DEVICE] = 3};

typedef struct {
    FILE *out;
    const analysis *a;
    raft_layout layout;
    raft_source sources[SOURCES];
} csv_writer;

static void write_row(csv_writer *w, int64_t time_ns, uint32_t range) {
    const range_path *path = &w->a->paths.paths.at[w->a->paths.of_range.at[range]];
    raft_row row = {time_ns, w->sources, SOURCES, path->depth, profile_text(w->a->p, path->name)};
    if (intervals_within_ns(&w->a->memory.window, time_ns - 1, time_ns + 1))
        raft_csv_row(w->out, w->layout, &row);
    for (size_t i = 0; i < SOURCES; i++) w->sources[i].peak_bytes = w->sources[i].current_bytes;
}

static uint32_t range_of(const profile *p, const memory_change *change) {
    const block_row *block = &p->blocks.at[change->block];
    return p->calls.at[change->change_bytes > 0 ? block->call : block->free_call].range;
}

// For each source, the change in [first, end) that takes it highest above where it began.
static void find_peaks(const csv_writer *w, const memory_change *first, const memory_change *end,
                       const memory_change **peaks) {
    int64_t levels[SOURCES] = {0}, highest[SOURCES] = {0};
    for (const memory_change *change = first; change < end; change++) {
        size_t source = source_of[change->memory];
        levels[source] += change->change_bytes;
        if (levels[source] <= highest[source]) continue;
        highest[source] = levels[source];
        peaks[source] = change;
    }
    if (w->layout == RAFT_MERGED) return;
    for (size_t i = 0; i < SOURCES; i++)
        if (highest[i] == levels[i]) peaks[i] = NULL;
}

static void write_interval(csv_writer *w, const memory_change *first, const memory_change *end) {
    const profile *p = w->a->p;
    const memory_change *peaks[SOURCES] = {0};
    find_peaks(w, first, end, peaks);
    uint32_t range = 0;
    for (const memory_change *change = first; change < end; change++) {
        raft_source *source = &w->sources[source_of[change->memory]];
        source->current_bytes += change->change_bytes;
        source->peak_bytes = max64(source->peak_bytes, source->current_bytes);
        source->allocated_bytes += max64(change->change_bytes, 0);
        source->freed_bytes += max64(-change->change_bytes, 0);
        if (change->block && !change->is_exit) range = range_of(p, change);
        if (w->layout == RAFT_TOTALS && change == peaks[source_of[change->memory]])
            write_row(w, change_time_ns(change), range_of(p, change));
    }
    // The row is named for the allocation that set its peak, device memory before the others.
    for (size_t i = 1; i < SOURCES && w->layout == RAFT_MERGED; i++)
        if (peaks[i]) range = range_of(p, peaks[i]);
    write_row(w, change_time_ns(end - 1), range);
}

void report_memory_csv(FILE *out, const analysis *a, raft_layout layout, int64_t interval_ns) {
    csv_writer w = {.out = out, .a = a, .layout = layout};
    raft_csv_header(out, layout, source_names, SOURCES);
    const memory_change *first = a->memory.changes.at, *last = first + a->memory.changes.count;
    // The timeline stops before the final teardown, so that the last row is what was live at exit.
    while (last > first && last[-1].is_exit) last--;
    for (const memory_change *end = first; first < last; first = end) {
        int64_t slot = change_time_ns(first) / interval_ns;
        bool inside = intervals_contain(&a->memory.window, change_time_ns(first));
        while (end < last && change_time_ns(end) / interval_ns == slot &&
               intervals_contain(&a->memory.window, change_time_ns(end)) == inside)
            end++;
        write_interval(&w, first, end);
    }
}
