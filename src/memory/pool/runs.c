// A sorted array. Runs are few and large, and change only when a stream needs more memory.
#include "memory/pool/runs.h"

#include <stdbool.h>
#include <string.h>

status runs_prepare(run_set *set) {
    return vec_reserve(set, set->count + 2);
}

size_t runs_after(const run_set *set, uint64_t address) {
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->at[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

run *runs_at(const run_set *set, uint64_t address) {
    size_t at = runs_after(set, address);
    return at < set->count && set->at[at].start <= address ? &set->at[at] : NULL;
}

static bool continues(const run *left, const run *right) {
    return left->end == right->start && left->slab == right->slab && left->lane == right->lane &&
           left->fence == right->fence;
}

// Puts `count` runs in the place of those in [first, end).
static void replace(run_set *set, size_t first, size_t end, const run *runs, size_t count) {
    memmove(set->at + first + count, set->at + end, (set->count - end) * sizeof *runs);
    memcpy(set->at + first, runs, count * sizeof *runs);
    set->count = set->count - (end - first) + count;
}

void runs_add(run_set *set, run added) {
    size_t first = runs_after(set, added.start), end = first;
    if (first && continues(&set->at[first - 1], &added)) added.start = set->at[--first].start;
    if (end < set->count && continues(&added, &set->at[end])) added.end = set->at[end++].end;
    replace(set, first, end, &added, 1);
}

void runs_remove(run_set *set, uint64_t start, uint64_t end) {
    size_t first = runs_after(set, start), last = first, count = 0;
    while (last < set->count && set->at[last].start < end) last++;
    if (first == last) return;
    run left_over[2];
    if (set->at[first].start < start) {
        left_over[count] = set->at[first];
        left_over[count++].end = start;
    }
    if (set->at[last - 1].end > end) {
        left_over[count] = set->at[last - 1];
        left_over[count++].start = end;
    }
    replace(set, first, last, left_over, count);
}

void runs_join(run_set *set) {
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (count && continues(&set->at[count - 1], &set->at[i]))
            set->at[count - 1].end = set->at[i].end;
        else
            set->at[count++] = set->at[i];
    }
    set->count = count;
}
