// Holds the simulator to the brute-force reference, call by call, on random schedules.
#include "analysis/replay/simulate.h"

#include <math.h>

#include "base/numbers.h"
#include "unit/support/schedule.h"
#include "unit/support/sketch.h"

enum { SCHEDULES = 1500 };

// The simulator rounds the end of each job to a nanosecond, and sharing can multiply that.
#define ROUNDING_NS_PER_CALL 2.0

// Times are stretched, to make the rounding small beside them and ties rare. Every lag stays below
// its latency, as on a GPU: the simulator forgets other streams' work once it has ended.
static void make_harder(schedule *s) {
    enum { STRETCH = 1000 };
    seeded *r = &s->random;
    if (draw_chance(r, 70)) s->m.queue_depth = 1 + draw_below(r, 4);
    EACH_ROW(call, &s->m.calls) {
        uint32_t before = ROW_NUMBER(&s->m.calls, call) - 1;
        if (draw_chance(r, 15)) call->holder = before - draw_below(r, before < 4 ? before + 1 : 4);
        call->hold_ns = (int32_t)-draw_between(r, 0, s->m.calls.at[call->holder].own_ns / 2);
        call->gap_ns *= STRETCH;
        call->after_ns *= STRETCH;
        call->own_ns *= STRETCH;
        call->latency_ns *= STRETCH;
        call->run_ns *= STRETCH;
        call->lag_ns *= STRETCH;
        // What-ifs and odd recordings give these.
        if (call->after == call->event && draw_chance(r, 50)) call->after = 0;
        if (call->effect == DOES_JOB && draw_chance(r, 3)) call->wait = WAIT_DEVICE;
        if (draw_chance(r, 3)) call->run_ns = 0;
        if (draw_chance(r, 3)) call->fill = 0;
    }
}

// The first call whose times differ, or 0.
static uint32_t first_difference(const model *m, const reference_schedule *want) {
    simulated_calls times = {0};
    CHECK_OK(simulate(m, &times));
    uint32_t found = 0;
    for (uint32_t i = 1; i < m->calls.count && !found; i++) {
        const simulated_call *got = &times.at[i];
        double off_ns = fmax(fabs((double)got->entered_ns - want->calls[i].entered_ns),
                             fabs((double)got->returned_ns - want->calls[i].returned_ns));
        if (m->calls.at[i].effect == DOES_JOB)
            off_ns = fmax(off_ns, fabs((double)got->job_end_ns - want->calls[i].done_ns));
        if (off_ns > ROUNDING_NS_PER_CALL * (double)m->calls.count) found = i;
    }
    vec_free(&times);
    return found;
}

static void drop_barriers(model *m) {
    EACH_ROW(stream, &m->streams) stream->kind = STREAM_NON_BLOCKING;
}

static void drop_queue_limit(model *m) {
    m->queue_depth = REFERENCE_MAX_CALLS;
}

static void drop_sharing(model *m) {
    EACH_ROW(call, &m->calls) call->fill = 0;
}

static void drop_events(model *m) {
    EACH_ROW(call, &m->calls) call->event = 0;
}

static void drop_links(model *m) {
    EACH_ROW(call, &m->calls) call->after = 0;
}

static void drop_holders(model *m) {
    EACH_ROW(call, &m->calls) call->holder = 0;
}

// Each hides one rule from the simulator. If that went unnoticed, the rule would be untested.
static void (*const blindfolds[])(model *m) = {
    drop_barriers, drop_queue_limit, drop_sharing, drop_events, drop_links, drop_holders,
};

static void test_against_reference(void) {
    int ties = 0, noticed[COUNT_OF(blindfolds)] = {0};
    for (uint64_t seed = 0; seed < SCHEDULES; seed++) {
        schedule s;
        schedule_random(&s, seed);
        make_harder(&s);
        reference_schedule want;
        reference_run(&s.m, NULL, &want);
        if (want.closest_race_ns <= 2 * ROUNDING_NS_PER_CALL * (double)s.m.calls.count) {
            ties++;
        } else {
            uint32_t call = first_difference(&s.m, &want);
            CHECK_THAT(!call, "seed %lu: call %u is not as in the reference", seed, call);
            blindfolds[seed % COUNT_OF(blindfolds)](&s.m);
            noticed[seed % COUNT_OF(blindfolds)] += first_difference(&s.m, &want) != 0;
        }
        model_free(&s.m);
    }
    CHECK_THAT(ties < SCHEDULES / 20, "%d schedules were too close to call", ties);
    for (size_t i = 0; i < COUNT_OF(blindfolds); i++)
        CHECK_THAT(noticed[i] >= 20, "rule %zu mattered in only %d schedules", i, noticed[i]);
}

// Longer than the reference can follow, so that the queue's storage is reused many times.
static void test_long_queue(void) {
    enum { CALLS = 10000, DEPTH = 1024, RUN_NS = 1000 };
    schedule s;
    schedule_init(&s, 0, 1, 1);
    uint32_t stream = schedule_stream(&s, 1, STREAM_BLOCKING);
    s.m.threads.at[1].first_call = 1;
    for (uint32_t i = 1; i <= CALLS; i++) {
        model_call call = {.run_ns = RUN_NS, .stream = stream, .device = 1, .effect = DOES_JOB};
        call.next = i < CALLS ? i + 1 : 0;
        sketch_require(vec_push(&s.m.calls, call));
    }
    simulated_calls times = {0};
    CHECK_OK(simulate(&s.m, &times));
    for (int64_t i = 1; i <= CALLS; i++) {
        CHECK_EQ(times.at[i].job_end_ns, i * RUN_NS);
        CHECK_EQ(times.at[i].returned_ns, max64(i - DEPTH, 0) * RUN_NS);
    }
    vec_free(&times);
    model_free(&s.m);
}

// Links are inferred, so they can lead anywhere. Every call must still run, in its thread's order.
static void test_circular_links(void) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        schedule s;
        schedule_random(&s, seed);
        EACH_ROW(call, &s.m.calls) {
            if (draw_chance(&s.random, 10)) call->after = draw_below(&s.random, s.m.calls.count);
            if (draw_chance(&s.random, 10)) call->holder = draw_below(&s.random, s.m.calls.count);
            if (draw_chance(&s.random, 10)) call->event = draw_below(&s.random, s.m.calls.count);
        }
        simulated_calls times = {0};
        CHECK_OK(simulate(&s.m, &times));
        EACH_ROW(call, &s.m.calls) {
            const simulated_call *got = &times.at[ROW_NUMBER(&s.m.calls, call)];
            CHECK(got->entered_ns >= 0 && got->returned_ns >= got->entered_ns + call->own_ns);
            CHECK(!call->next || times.at[call->next].entered_ns >= got->returned_ns);
            CHECK(call->effect != DOES_JOB || got->job_end_ns >= got->entered_ns + call->run_ns);
        }
        vec_free(&times);
        model_free(&s.m);
    }
}

int main(void) {
    test_long_queue();
    test_circular_links();
    test_against_reference();
    return 0;
}
