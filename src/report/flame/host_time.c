// Walks each thread from its start to its end, and gives every moment to one stack: that of the
// call that it was in, or else of a sample, or else of the call that came next.
#include "report/flame/tally.h"

// A thread is then some 30 pixels wide. The rest share one cell, in which their stacks add up, and
// so a thousand threads do not make a thousand copies of the program's tree.
enum { MOST_THREADS = 32 };

typedef struct {
    int64_t now_ns;  // all before this has been given out
    uint32_t sample; // its first that has not been used up, or 0
    uint32_t calls, steady_calls;
    bool has_events, has_own_cell;
    bool is_shown[FLAME_SPAN_COUNT];
} thread_walk;

typedef struct {
    interval_set gaps; // in which it was not recorded, although other processes were
    bool has_calls;
} process_facts;

typedef struct {
    tally *t;
    const analysis *a;
    const flame_spans *spans;
    running_totals totals[FLAME_SPAN_COUNT];
    VEC(thread_walk) threads;
    VEC(process_facts) processes;
    VEC(uint32_t) next_sample; // by sample: the next of the same thread, or 0
} walker;

static void note_event(thread_walk *thread, int64_t start_ns) {
    thread->now_ns = thread->has_events ? min64(thread->now_ns, start_ns) : start_ns;
    thread->has_events = true;
}

// A span shows the threads that make a call in it, and the main threads of processes that use CUDA.
// Any other would add its whole length in idleness, and leave little room for those that matter.
// A main thread is as old as its process; of the others only the first event is known.
static status prepare(walker *w) {
    const profile *p = w->a->p;
    TRY(vec_resize(&w->threads, p->threads.count));
    TRY(vec_resize(&w->processes, p->processes.count));
    TRY(vec_resize(&w->next_sample, p->samples.count));
    for (flame_span span = 0; span < FLAME_SPAN_COUNT; span++)
        TRY(intervals_sum_up(&w->totals[span], &w->spans->times[span]));
    EACH_ROW(gap, &p->gaps)
        TRY(intervals_add(&w->processes.at[gap->process].gaps, gap->start_ns, gap->end_ns));
    for (uint32_t i = LAST_ROW(&p->samples); i > 0; i--) {
        thread_walk *thread = &w->threads.at[p->samples.at[i].thread];
        w->next_sample.at[i] = thread->sample;
        thread->sample = i;
        note_event(thread, p->samples.at[i].start_ns);
    }
    EACH_ROW(call, &p->calls) {
        thread_walk *thread = &w->threads.at[call->thread];
        note_event(thread, call->start_ns);
        thread->calls++;
        thread->steady_calls += call->start_ns >= w->a->steps.steady.start_ns &&
                                call->start_ns < w->a->steps.steady.end_ns;
        w->processes.at[p->threads.at[call->thread].process].has_calls = true;
        for (flame_span span = 0; span < FLAME_SPAN_COUNT; span++)
            if (!thread->is_shown[span])
                thread->is_shown[span] =
                    intervals_meet(&w->spans->times[span], call->start_ns, call->end_ns);
    }
    for (uint32_t i = 1; i < p->threads.count; i++) {
        thread_walk *thread = &w->threads.at[i];
        uint32_t process = p->threads.at[i].process;
        if (!thread->has_events || !profile_is_main_thread(p, i) ||
            !w->processes.at[process].has_calls)
            continue;
        note_event(thread, p->processes.at[process].start_ns);
        for (flame_span span = 0; span < FLAME_SPAN_COUNT; span++) thread->is_shown[span] = true;
    }
    return STATUS_OK;
}

static bool is_busier(const thread_walk *a, const thread_walk *b) {
    return a->steady_calls != b->steady_calls ? a->steady_calls > b->steady_calls
                                              : a->calls > b->calls;
}

static void choose_busiest(walker *w) {
    for (int chosen = 0; chosen < MOST_THREADS; chosen++) {
        thread_walk *busiest = NULL;
        for (thread_walk *at = w->threads.at; at < w->threads.at + w->threads.count; at++)
            if (at->is_shown[FLAME_WHOLE] && !at->has_own_cell &&
                (!busiest || is_busier(at, busiest)))
                busiest = at;
        if (busiest) busiest->has_own_cell = true;
    }
}

// Gives a place the thread's time from where its walk is up to `until_ns`, and with that the count
// of `call`, unless that is NULL.
static status give(walker *w, tally_place place, int64_t until_ns, const call_row *call) {
    thread_walk *thread = &w->threads.at[place.thread];
    if (until_ns <= thread->now_ns && !call) return STATUS_OK;
    interval part = {thread->now_ns, max64(thread->now_ns, until_ns)};
    thread->now_ns = part.end_ns;
    flame_amount amounts[FLAME_SPAN_COUNT] = {0};
    for (flame_span span = 0; span < FLAME_SPAN_COUNT; span++) {
        if (!thread->is_shown[span]) continue;
        const interval_set *times = &w->spans->times[span];
        amounts[span].total_ns = intervals_summed_ns(times, &w->totals[span], part);
        amounts[span].wait_ns = place.leaf.kind == CELL_WAIT ? amounts[span].total_ns : 0;
        amounts[span].count = call && intervals_contain(times, call->start_ns);
    }
    if (!thread->has_own_cell) place.thread = OTHER_THREADS;
    return tally_add(w->t, place, amounts);
}

// The same for time of which nothing is known, without the gaps in its process's recording.
static status give_uncovered(walker *w, tally_place place, int64_t until_ns) {
    thread_walk *thread = &w->threads.at[place.thread];
    const interval_set *gaps = &w->processes.at[w->a->p->threads.at[place.thread].process].gaps;
    for (size_t i = intervals_after(gaps, thread->now_ns);
         i < gaps->count && gaps->at[i].start_ns < until_ns; i++) {
        TRY(give(w, place, gaps->at[i].start_ns, NULL));
        thread->now_ns = max64(thread->now_ns, min64(gaps->at[i].end_ns, until_ns));
    }
    return give(w, place, until_ns, NULL);
}

// Gives out a pause: to its samples, and what they leave to `rest`. A sample stands for a whole
// period, which may reach past the next call, and is then used again in the pause after that.
static status give_pause(walker *w, tally_place rest, int64_t until_ns) {
    thread_walk *thread = &w->threads.at[rest.thread];
    for (; thread->sample; thread->sample = w->next_sample.at[thread->sample]) {
        const sample_row *sample = &w->a->p->samples.at[thread->sample];
        if (sample->start_ns >= until_ns) break;
        tally_place place = {.thread = rest.thread, .stack = sample->stack};
        if (sample->state != SAMPLE_UNKNOWN && sample->state != SAMPLE_RUNNING)
            place.leaf = (cell_label){sample->state, CELL_STATE};
        TRY(give_uncovered(w, rest, sample->start_ns));
        TRY(give(w, place, min64(sample->end_ns, until_ns), NULL));
        if (sample->end_ns > until_ns) break;
    }
    return give_uncovered(w, rest, until_ns);
}

static status give_call(walker *w, const call_row *call) {
    int64_t released_ns = w->a->waits.of_call.at[ROW_NUMBER(&w->a->p->calls, call)].released_ns;
    bool waited = released_ns > call->start_ns;
    // How long the thread slept in the pause is known, but not when. A thread that is woken to
    // work, as for a backward pass, sleeps first.
    int64_t woken_ns = w->threads.at[call->thread].now_ns + call->asleep_us * MICROSECOND_NS;
    tally_place place = {call->thread, call->stack, {0, CELL_ASLEEP}};
    if (call->asleep_us) TRY(give_pause(w, place, min64(woken_ns, call->start_ns)));
    place.leaf.kind = CELL_BETWEEN_CALLS;
    TRY(give_pause(w, place, call->start_ns));
    place.leaf = (cell_label){call->name, CELL_WAIT};
    if (waited) TRY(give(w, place, released_ns, call));
    place.leaf.kind = CELL_CALL;
    return give(w, place, call->end_ns, waited ? NULL : call);
}

static status give_ending(walker *w, uint32_t number) {
    const profile *p = w->a->p;
    const thread_walk *thread = &w->threads.at[number];
    if (!thread->has_events) return STATUS_OK;
    int64_t end_ns = 0;
    if (profile_is_main_thread(p, number))
        end_ns = p->processes.at[p->threads.at[number].process].end_ns;
    for (uint32_t i = thread->sample; i; i = w->next_sample.at[i])
        end_ns = max64(end_ns, p->samples.at[i].end_ns);
    return give_pause(w, (tally_place){number, 0, {0, CELL_AFTER_CALLS}}, end_ns);
}

static status walk(walker *w) {
    TRY(prepare(w));
    choose_busiest(w);
    // An autotuner's calls are a part of the compiling around them.
    EACH_ROW(call, &w->a->p->calls)
        if (!sites_call_is_compilers(&w->a->sites, call)) TRY(give_call(w, call));
    for (uint32_t thread = 0; thread < w->threads.count; thread++) TRY(give_ending(w, thread));
    return STATUS_OK;
}

status tally_host_time(tally *t, const analysis *a, const flame_spans *spans) {
    // A log of memory has a few calls at most, which say nothing of the time between them.
    if (profile_run(a->p)->lacks & LACKS_GPU_WORK) return STATUS_OK;
    walker w = {.t = t, .a = a, .spans = spans};
    status result = walk(&w);
    for (flame_span span = 0; span < FLAME_SPAN_COUNT; span++) vec_free(&w.totals[span]);
    for (size_t i = 0; i < w.processes.count; i++) vec_free(&w.processes.at[i].gaps);
    vec_free(&w.processes);
    vec_free(&w.threads);
    vec_free(&w.next_sample);
    return result;
}
