// The counter's peaks stay exact while threads count in shards of their own.
#include "memory/adaptors/counter.h"

#include <pthread.h>

#include "base/numbers.h"
#include "harness.h"
#include "unit/support/seeded.h"

enum { MOST_THREADS = COUNTER_SHARDS + 8, SLOTS = 256, TURNS = 4000 };

static counter parts[2], sum;
static watch watches[2] = {{.counter = &sum}, {.counter = &sum}};

// The same figures, kept in the plainest way.
static struct {
    amount current, peak, part_current[2], part_peak[2];
    reading since[2];
} model;

static sem_t turn_of[MOST_THREADS];
static unsigned thread_count, turns_left;
static int64_t changes, changes_in_shards;
static seeded dice;

static void follow(amount *current, amount *peak, int64_t change_bytes) {
    current->bytes += change_bytes;
    current->blocks += change_bytes > 0 ? 1 : -1;
    *peak = (amount){max64(peak->bytes, current->bytes), max64(peak->blocks, current->blocks)};
}

static void change_slot(counter *c, int64_t *slot, seeded *random, const open_range *range) {
    turnover change = {.freed = {*slot, *slot > 0}};
    *slot = *slot ? 0 : 1 + draw_below(random, 2U << draw_below(random, 16));
    change.allocated = (amount){*slot, *slot > 0};
    counter_add(c, change, range);
}

static void change_both(int64_t *slots) {
    uint32_t slot = draw_below(&dice, SLOTS), part = slot % 2;
    int64_t before_bytes = slots[slot];
    turnover central = sum.counted;
    change_slot(&parts[part], &slots[slot], &dice, &(open_range){"", 0, (unsigned)++changes});
    changes_in_shards += !memcmp(&central, &sum.counted, sizeof central);
    follow(&model.part_current[part], &model.part_peak[part], slots[slot] - before_bytes);
    follow(&model.current, &model.peak, slots[slot] - before_bytes);
    for (reading *r = model.since; r < model.since + 2; r++) {
        if (!r->changed || model.current.bytes > r->values.peak_bytes)
            r->range_depth = (unsigned)changes;
        r->values.peak_bytes = max64(r->values.peak_bytes, model.current.bytes);
        r->changed = true;
    }
}

static void compare_counts(counter *c, amount current, amount peak) {
    nostall_statistics got = counter_read(c);
    CHECK_EQ(got.current_bytes, current.bytes);
    CHECK_EQ(got.current_count, current.blocks);
    CHECK_EQ(got.peak_bytes, peak.bytes);
    CHECK_EQ(got.peak_count, peak.blocks);
}

static void compare(uint32_t which) {
    reading got, *want = &model.since[which];
    watch_read(&watches[which], &got);
    CHECK_EQ(got.changed, want->changed);
    CHECK_EQ(got.values.peak_bytes, want->values.peak_bytes);
    CHECK_EQ(got.range_depth, want->range_depth);
    want->changed = false;
    want->values.peak_bytes = model.current.bytes;
    compare_counts(&sum, model.current, model.peak);
    compare_counts(&parts[which], model.part_current[which], model.part_peak[which]);
}

static void *take_turns(void *turn) {
    int64_t slots[SLOTS] = {0};
    while (!sem_wait(turn) && turns_left) {
        for (uint32_t left = draw_below(&dice, 40); left; left--) change_both(slots);
        if (!draw_below(&dice, 200)) compare(draw_below(&dice, 2));
        if (--turns_left)
            sem_post(&turn_of[draw_below(&dice, thread_count)]);
        else
            for (unsigned i = 0; i < thread_count; i++) sem_post(&turn_of[i]);
    }
    return NULL;
}

static void begin(unsigned count, pthread_t *threads, void *(*work)(void *)) {
    thread_count = count;
    for (int i = 0; i < 2; i++) {
        counter_move_to(&parts[i], &sum);
        watch_begin(&watches[i]);
    }
    for (unsigned i = 0; i < count; i++) {
        sem_init(&turn_of[i], 0, 0);
        CHECK(!pthread_create(&threads[i], NULL, work, &turn_of[i]));
    }
}

static void agree_with_the_model(unsigned count) {
    pthread_t threads[MOST_THREADS];
    turns_left = TURNS;
    parts[0].is_crowded = parts[1].is_crowded = sum.is_crowded = true;
    dice = (seeded){count};
    begin(count, threads, take_turns);
    sem_post(turn_of);
    for (unsigned i = 0; i < count; i++) pthread_join(threads[i], NULL);
    compare(0);
    compare(1);
    CHECK_THAT(changes_in_shards > changes / 10, "%d of %d", (int)changes_in_shards, (int)changes);
}

static void peaks_and_their_ranges_are_exact(void) {
    agree_with_the_model(4);
}

static void so_they_are_when_threads_share_shards(void) {
    agree_with_the_model(MOST_THREADS);
}

static void *run_free(void *turn) {
    int64_t slots[SLOTS] = {0};
    seeded random = {(uint64_t)((sem_t *)turn - turn_of)};
    for (int i = 0; i < 50000; i++) {
        uint32_t slot = draw_below(&random, SLOTS);
        change_slot(&parts[slot % 2], &slots[slot], &random, NULL);
        if (i % 1000) continue;
        nostall_statistics now = counter_read(&sum);
        CHECK(now.current_bytes <= now.peak_bytes && now.current_count <= now.peak_count);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        if (slots[slot]) change_slot(&parts[slot % 2], &slots[slot], &random, NULL);
    return NULL;
}

static void nothing_is_lost_when_threads_run_at_once(void) {
    pthread_t threads[4];
    begin(4, threads, run_free);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    reading since;
    watch_read(watches, &since);
    nostall_statistics all = counter_read(&sum);
    CHECK(!all.current_bytes && !all.current_count && all.allocated_count >= 100000);
    CHECK_EQ(since.values.peak_bytes, all.peak_bytes);
    CHECK_EQ(all.freed_bytes,
             counter_read(parts).freed_bytes + counter_read(parts + 1).freed_bytes);
}

const test_case cases[] = {
    CASE(peaks_and_their_ranges_are_exact),
    CASE(so_they_are_when_threads_share_shards),
    CASE(nothing_is_lost_when_threads_run_at_once),
    {0},
};
