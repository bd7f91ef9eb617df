// leak: memory that grows from step to step. A cache that fills and then rests is not one, so every
// quarter of the steady state must add to it.
#include "analysis/findings/search.h"
#include "base/numbers.h"
#include "base/units.h"

enum { PARTS = 4, LEAST_STEPS = 2 * PARTS, WORTHWHILE_PERCENT = 5 };

#define WORTHWHILE_BYTES (8 * MIB)

// The level just before each of PARTS + 1 steps, evenly spread from the second to the last.
static void sample_levels(const search *s, memory_kind memory, int64_t *times_ns, int64_t *levels) {
    const analysis *a = s->a;
    size_t next = 0;
    int64_t level = 0;
    for (size_t part = 0; part <= PARTS; part++) {
        size_t step = 1 + part * (a->steps.starts.count - 2) / PARTS;
        times_ns[part] = s->p->calls.at[a->steps.starts.at[step]].start_ns;
        for (; next < a->memory.changes.count &&
               change_time_ns(&a->memory.changes.at[next]) <= times_ns[part];
             next++)
            if (a->memory.changes.at[next].memory == memory)
                level += a->memory.changes.at[next].change_bytes;
        levels[part] = level;
    }
}

static status find_in(search *s, memory_kind memory) {
    static const advice_table advice = {
        "Free these blocks, or reuse them, before the next step.",
        [FRAMEWORK_PYTORCH] =
            "Something keeps a tensor from each step. Store loss.detach() or a "
            ".clone() of a slice: a graph or a view keeps all its memory alive.",
        [FRAMEWORK_PYTHON] =
            "Something keeps an array from each step. Store a .copy() of a slice: a "
            "view keeps the whole array alive.",
    };
    const analysis *a = s->a;
    int64_t times_ns[PARTS + 1], levels[PARTS + 1];
    sample_levels(s, memory, times_ns, levels);
    int64_t growth = levels[PARTS] - levels[0];
    for (size_t part = 0; part < PARTS; part++)
        if (levels[part + 1] - levels[part] <= growth / PARTS / 4) return STATUS_OK;
    if (growth <
        max64(WORTHWHILE_BYTES, a->memory.of[memory].peak_bytes / 100 * WORTHWHILE_PERCENT))
        return STATUS_OK;

    search_begin(s, s->draft.kind);
    EACH_ROW(block, &s->p->blocks) {
        if (block->memory != memory || block->start_ns <= times_ns[0] ||
            block->start_ns > times_ns[PARTS] || block->end_ns <= times_ns[PARTS] ||
            (memory == MEMORY_DEVICE &&
             a->memory.gpu_of_device.at[block->device] != a->memory.fullest_gpu))
            continue;
        search_blame_block(s, block);
    }
    int64_t steps = (int64_t)a->steps.starts.count, step_bytes = growth / (steps - 2);
    finding *f;
    TRY(search_keep(s, &f));
    f->saving_bytes = min64(step_bytes * (steps - 1), a->memory.of[memory].peak_bytes);
    f->cause = memory_names[memory];
    SET_TEXT(f->title, "%c%s memory grows with every step", *memory_names[memory] - 'a' + 'A',
             memory_names[memory] + 1);
    SET_TEXT(f->detail, "It grew by %s a step, from %s to %s over %s steps.",
             size_text(step_bytes).text, size_text(levels[0]).text, size_text(levels[PARTS]).text,
             count_text(steps - 2).text);
    search_advise(s, f, advice);
    return STATUS_OK;
}

status find_leak(search *s) {
    if (s->a->steps.starts.count < LEAST_STEPS) return STATUS_OK;
    TRY(find_in(s, MEMORY_DEVICE));
    TRY(find_in(s, MEMORY_PINNED));
    return find_in(s, MEMORY_MANAGED);
}
