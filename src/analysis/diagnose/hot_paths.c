// Decides which calls a fix may touch: those in the window, and on a hot path.
#include "analysis/diagnose/search.h"
#include "analysis/thresholds.h"

enum { LONG_WAIT_PERCENT = 5 };

typedef struct {
    uint32_t rounds, steady_calls;
    uint32_t last_launch; // before its last call
} repetition;

typedef struct {
    map numbers; // by site and name, plus 1
    VEC(repetition) all;
    VEC(uint32_t) of_call;
} repetitions;

static status count_rounds(search *s, repetitions *r) {
    const profile *p = s->p;
    interval steady = s->a->steps.steady;
    uint32_t last_launch = 1;
    TRY(vec_resize(&r->of_call, p->calls.count));
    EACH_ROW(call, &p->calls) {
        uint32_t number = ROW_NUMBER(&p->calls, call);
        if (intervals_contain(&s->a->window, call->start_ns) &&
            call->end_ns <= hang_caught_ns(&s->a->hang))
            s->marks.at[number] = MARK_IN_WINDOW;
        uint32_t site = search_site_of(s, number)->site;
        uint64_t key = site ? map_key(site, call->name) : ~map_key(call->stack, call->name);
        uint32_t group = map_get(&r->numbers, key);
        if (!group) {
            TRY(vec_resize(&r->all, r->all.count + 1));
            TRY(map_put(&r->numbers, key, group = (uint32_t)r->all.count));
        }
        repetition *seen = &r->all.at[r->of_call.at[number] = group - 1];
        seen->rounds += seen->last_launch != last_launch;
        seen->last_launch = last_launch;
        seen->steady_calls += call->start_ns >= steady.start_ns && call->start_ns < steady.end_ns;
        if (call->kind == CALL_LAUNCH || call->kind == CALL_GRAPH_LAUNCH) last_launch = number + 1;
    }
    size_t steps = s->a->steps.starts.count;
    for (size_t i = 1; i < p->calls.count; i++) {
        const repetition *seen = &r->all.at[r->of_call.at[i]];
        // A program of copies alone has steps but no launches.
        if (seen->rounds >= RECURRING_ROUNDS ||
            (last_launch == 1 && steps && seen->steady_calls >= steps / 2))
            s->marks.at[i] |= MARK_REPEATS | MARK_HOT;
    }
    return STATUS_OK;
}

static void mark_one_offs(search *s) {
    const analysis *a = s->a;
    uint32_t first = 0, last = 0;
    for (uint32_t i = 1; i < s->p->calls.count; i++) {
        if (!search_covers(s, i) || !search_work_of(s, i)->kernel) continue;
        if (!first) first = i;
        last = i;
    }
    int64_t long_ns =
        max64((a->steps.steady.end_ns - a->steps.steady.start_ns) / 100 * LONG_WAIT_PERCENT,
              MILLISECOND_NS);
    for (uint32_t i = first; i < last; i++) {
        int64_t waited_ns = a->waits.of_call.at[i].released_ns - s->p->calls.at[i].start_ns;
        if (a->steps.starts.count < RECURRING_ROUNDS || waited_ns >= long_ns)
            s->marks.at[i] |= MARK_HOT;
    }
}

// The steps that were counted may be only one phase of a loop, as when its shapes change. The
// program is under way from when their first line has launched as often as in the longest warm-up,
// until that line's last launch.
static interval span_of_main_loop(const search *s) {
    const step_table *steps = &s->a->steps;
    interval span = steps->steady;
    uint32_t site = steps->starts.count < 2 ? 0 : search_site_of(s, steps->starts.at[0])->site;
    if (!site) return span;
    int64_t launches = 0;
    for (uint32_t i = steps->starts.at[0]; i < steps->starts.at[1]; i++)
        launches += search_site_of(s, i)->site == site && search_work_of(s, i)->kernel;
    launches *= MOST_WARM_UP_STEPS + 1;
    for (uint32_t i = 1; i < s->p->calls.count; i++) {
        if (search_site_of(s, i)->site != site || !search_work_of(s, i)->kernel) continue;
        span.end_ns = max64(span.end_ns, s->p->calls.at[i].start_ns);
        if (!launches || search_cause_of(s, search_clues_of(s, i))) continue;
        if (--launches == 0) span.start_ns = min64(span.start_ns, s->p->calls.at[i].start_ns);
    }
    return span;
}

// Between the phases of the loop lie other lines, whose first use is still start-up.
static bool is_beside_main_loop(const search *s, uint32_t call) {
    const step_table *steps = &s->a->steps;
    int64_t start_ns = s->p->calls.at[call].start_ns;
    if (start_ns >= steps->steady.start_ns && start_ns <= steps->steady.end_ns) return false;
    if (!steps->starts.count) return true;
    const stack_site *first = search_site_of(s, steps->starts.at[0]);
    uint32_t site = search_site_of(s, call)->site;
    return site != first->site && site != first->caller;
}

// Requests are served until the last of them, whatever steps were found in them.
static interval span_of_requests(const latency_table *table) {
    if (table->unit != TIMED_REQUESTS || table->steps.count <= MOST_WARM_UP_STEPS)
        return (interval){INT64_MAX, 0};
    return (interval){table->steps.at[MOST_WARM_UP_STEPS].start_ns, vec_last(&table->steps).end_ns};
}

// A range that the user chose has no start-up in it.
static status mark_under_way(search *s) {
    const analysis *a = s->a;
    interval steady = a->range ? (interval){0, INT64_MAX} : span_of_main_loop(s);
    interval served = span_of_requests(&a->latency);
    steady =
        (interval){min64(steady.start_ns, served.start_ns), max64(steady.end_ns, served.end_ns)};
    s->under_way = steady;
    VEC(int64_t) last_ends = {0}; // by thread
    TRY(vec_resize(&last_ends, a->p->threads.count));
    EACH_ROW(call, &a->p->calls) {
        uint32_t number = ROW_NUMBER(&a->p->calls, call);
        int64_t since_ns = last_ends.at[call->thread];
        last_ends.at[call->thread] = call->end_ns;
        if (!search_covers(s, number) || call->start_ns < steady.start_ns ||
            call->start_ns > steady.end_ns)
            continue;
        bool is_served = call->start_ns >= served.start_ns && call->start_ns <= served.end_ns;
        if (!a->range && !is_served && is_beside_main_loop(s, number)) continue;
        s->marks.at[number] |= MARK_UNDER_WAY;
        if (since_ns >= steady.start_ns &&
            2 * intervals_within_ns(&a->window, since_ns, call->start_ns) >=
                call->start_ns - since_ns)
            s->marks.at[number] |= MARK_PAUSE_UNDER_WAY;
    }
    vec_free(&last_ends);
    return STATUS_OK;
}

static void spare_wait(search *s, uint32_t number) {
    const call_row *call = &s->p->calls.at[number];
    if (call_is_sync(call) || call->kind == CALL_COPY) s->marks.at[number] &= ~MARK_HOT;
}

// Whoever sent a request needs its answer, so the waits after its last kernel have to stay.
static void spare_answers(search *s) {
    const latency_table *table = &s->a->latency;
    for (uint32_t i = 1; search_is_servers_warm_up(s, i); i++) spare_wait(s, i);
    for (size_t n = 0; table->unit == TIMED_REQUESTS && n < table->steps.count; n++) {
        const timed_step *request = &table->steps.at[n];
        for (uint32_t i = request->last; i >= request->first_call; i--) {
            if (s->p->calls.at[i].thread != request->thread) continue;
            if (search_work_of(s, i)->kernel) break;
            spare_wait(s, i);
        }
    }
}

static status mark_endings(search *s) {
    VEC(uint32_t) last_kernels = {0}; // by process, the call that launched it
    TRY(vec_resize(&last_kernels, s->p->processes.count));
    for (uint32_t i = 1; i < s->p->calls.count; i++)
        if (search_work_of(s, i)->kernel) last_kernels.at[process_of_caller(s->p, i)] = i;
    for (uint32_t i = 1; i < s->p->calls.count; i++) {
        uint32_t last = last_kernels.at[process_of_caller(s->p, i)];
        if (last && i > last) s->marks.at[i] |= MARK_AFTER_KERNELS;
    }
    vec_free(&last_kernels);
    return STATUS_OK;
}

status search_mark_calls(search *s) {
    const analysis *a = s->a;
    repetitions r = {0};
    status result = count_rounds(s, &r);
    map_free(&r.numbers);
    vec_free(&r.all);
    vec_free(&r.of_call);
    TRY(result);
    mark_one_offs(s);
    spare_answers(s);
    // What a library does by itself outside the steady state is compiling, tuning and tearing down.
    // A tuner's calls are never the user's to change one by one, and are left to its own row.
    interval steady = a->steps.steady;
    for (uint32_t i = 1; i < a->p->calls.count; i++) {
        int64_t start_ns = a->p->calls.at[i].start_ns;
        bool is_outside = start_ns < steady.start_ns || start_ns > steady.end_ns;
        if (sites_call_is_tuning(&a->sites, &a->p->calls.at[i]) ||
            (search_is_backstage(s, i) && is_outside))
            s->marks.at[i] &= MARK_IN_WINDOW;
    }
    TRY(mark_endings(s));
    return mark_under_way(s);
}
