// small_batch: long kernels that fill a sliver of the GPU run one after another. The fix gives each
// launch as many items as fill the GPU, so that an item costs only its share of a launch.
#include <math.h>

#include "analysis/diagnose/faster_kernels.h"
#include "analysis/measure/occupancy.h"
#include "base/numbers.h"

#define LONG_NS (30 * MICROSECOND_NS)
// Any model has a few narrow kernels. They are the trouble when they take this share of GPU time.
#define DOMINANT 0.3

// The launches of one kernel from one line.
typedef struct {
    int64_t run_ns, longest_ns;
} item_tally;

typedef struct {
    search *s;
    VEC(item_tally) tallies;
    map numbers; // by line and kernel name, to a tally plus 1
    int64_t small_ns, all_ns;
} batcher;

// A kernel that the knowledge describes has a cause of its own, and may not grow with the batch.
static bool is_small(const search *s, uint32_t number) {
    if (s->m->calls.at[number].run_ns < LONG_NS || !search_repeats(s, number)) return false;
    const work_row *work = search_work_of(s, number);
    return occupancy_is_sliver(s->p, work) && !work->graph_node && !kernel_is_taken(s, work) &&
           !profile_is_collective(s->p, work->kernel) &&
           !matcher_verdict(s->a->sites.known, kernel_clues(s, work)).slow;
}

static uint64_t key_of(const search *s, uint32_t number) {
    return map_key(search_site_of(s, number)->site,
                   s->p->kernels.at[search_work_of(s, number)->kernel].name);
}

static status count_item(batcher *b, uint32_t call) {
    uint64_t key = key_of(b->s, call);
    if (!map_get(&b->numbers, key)) TRY(map_put(&b->numbers, key, (uint32_t)b->numbers.count + 1));
    TRY(vec_resize(&b->tallies, b->numbers.count));
    item_tally *t = &b->tallies.at[map_get(&b->numbers, key) - 1];
    int64_t run_ns = b->s->m->calls.at[call].run_ns;
    *t = (item_tally){t->run_ns + run_ns, max64(t->longest_ns, run_ns)};
    b->small_ns += run_ns;
    return STATUS_OK;
}

static status batch(batcher *b) {
    search *s = b->s;
    for (uint32_t i = 1; i < s->m->calls.count; i++) {
        if (search_covers(s, i)) b->all_ns += s->m->calls.at[i].run_ns;
        if (is_small(s, i)) TRY(count_item(b, i));
    }
    if (!b->tallies.count || (double)b->small_ns < DOMINANT * (double)b->all_ns) return STATUS_OK;
    for (uint32_t i = 1; i < s->m->calls.count; i++) {
        if (!is_small(s, i)) continue;
        model_call *call = &s->m->calls.at[i];
        // A launch lasts as long as its longest item.
        const item_tally *t = &b->tallies.at[map_get(&b->numbers, key_of(s, i)) - 1];
        double items = fmin((double)t->run_ns / (double)t->longest_ns, 1 / call->fill);
        search_blame(s, i, call->run_ns);
        call->run_ns = (int64_t)((double)call->run_ns / items);
        call->fill = (float)(call->fill * items);
    }
    finding *f;
    TRY(search_judge_time(s, &f));
    if (!f) return STATUS_OK;
    search_conclude(s, f, "small_batch", SHAPE_SMALL_KERNELS);
    f->batch_size = (int64_t)(1 / occupancy_fill(s->p, search_work_of(s, s->top.call)) + 0.01);
    f->evidence.run_ns = b->small_ns;
    return STATUS_OK;
}

status find_small_batch(search *s, const candidate *c) {
    (void)c;
    batcher b = {.s = s};
    status result = batch(&b);
    map_free(&b.numbers);
    vec_free(&b.tallies);
    return result;
}
