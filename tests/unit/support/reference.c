// Each operation lists every earlier one that it follows. At each moment everything is looked at
// again until nothing changes, and then time moves on to the next moment at which anything could.
#include "unit/support/reference.h"

#include <math.h>

#include "unit/check.h"

#define NEVER ((double)INFINITY)
#define CRUMB_NS 1e-4

typedef struct {
    uint16_t calls[REFERENCE_MAX_CALLS];
    size_t count;
} call_set;

typedef struct {
    const model *m;
    const bool *takes_lock;
    reference_schedule *out;
    reference_call *at;
    call_set follows[REFERENCE_MAX_CALLS]; // on the GPU
    call_set awaits[REFERENCE_MAX_CALLS];  // on the host
    call_set queued;                       // all operations so far, in order
    double left_ns[REFERENCE_MAX_CALLS];
    uint32_t previous[REFERENCE_MAX_CALLS], threads[REFERENCE_MAX_CALLS];
    uint32_t last_submitted;
    double now_ns, next_ns;
    bool changed;
} world;

static void add(call_set *set, uint32_t call) {
    set->calls[set->count++] = (uint16_t)call;
}

static double all_done_ns(const world *w, const call_set *set) {
    double latest_ns = 0;
    for (size_t i = 0; i < set->count; i++)
        latest_ns = fmax(latest_ns, w->at[set->calls[i]].done_ns);
    return latest_ns;
}

// Sets a moment that is not yet set, once its time has come.
static bool happens(world *w, double *moment_ns, double due_ns) {
    if (*moment_ns != NEVER) return false;
    if (due_ns > w->now_ns) {
        w->next_ns = fmin(w->next_ns, due_ns);
        return false;
    }
    *moment_ns = w->now_ns;
    return w->changed = true;
}

static bool are_ordered(const model *m, uint32_t stream, uint32_t other) {
    const stream_row *a = &m->streams.at[stream], *b = &m->streams.at[other];
    if (stream == other) return true;
    if (a->device != b->device || (a->kind != STREAM_LEGACY && b->kind != STREAM_LEGACY))
        return false;
    uint8_t kind = a->kind == STREAM_LEGACY ? b->kind : a->kind;
    return kind == STREAM_BLOCKING || kind == STREAM_PER_THREAD;
}

static void note_race(world *w, uint32_t number) {
    uint32_t last = w->last_submitted;
    if (last && w->threads[last] != w->threads[number] && last != w->m->calls.at[number].event)
        w->out->closest_race_ns =
            fmin(w->out->closest_race_ns, w->now_ns - w->at[last].submitted_ns);
    w->last_submitted = number;
}

static void submit(world *w, uint32_t number) {
    const model *m = w->m;
    const model_call *call = &m->calls.at[number];
    uint32_t jobs_ahead = 0;
    for (size_t i = w->queued.count; i-- > 0;) {
        uint32_t earlier = w->queued.calls[i];
        const model_call *other = &m->calls.at[earlier];
        bool ordered = are_ordered(m, call->stream, other->stream);
        if (ordered || (call->effect == DOES_STREAM_WAIT && earlier == call->event))
            add(&w->follows[number], earlier);
        bool takes_room = call->effect == DOES_JOB && other->effect == DOES_JOB &&
                          other->stream == call->stream && ++jobs_ahead >= m->queue_depth;
        if (takes_room || (call->wait == WAIT_STREAM && ordered) ||
            (call->wait == WAIT_EVENT && earlier == call->event) ||
            (call->wait == WAIT_DEVICE && other->device == call->device))
            add(&w->awaits[number], earlier);
    }
    if (call->wait == WAIT_OWN_WORK) add(&w->awaits[number], number);
    if (call->effect) add(&w->queued, number);
    w->left_ns[number] = (double)call->run_ns;
    note_race(w, number);
}

// Syncs get past the lock.
static double unlocked_ns(const world *w, uint32_t number) {
    const model_call *calls = w->m->calls.at;
    double latest_ns = 0;
    if (!w->takes_lock || (calls[number].wait && !calls[number].effect && !w->takes_lock[number]))
        return 0;
    for (uint32_t i = 1; i < w->m->calls.count; i++)
        if (w->takes_lock[i] && calls[i].device == calls[number].device &&
            all_done_ns(w, &w->awaits[i]) > fmax(w->at[i].submitted_ns, w->at[number].entered_ns))
            latest_ns = fmax(latest_ns, w->at[i].returned_ns);
    return latest_ns;
}

static void look_at_host(world *w, uint32_t number) {
    const model_call *call = &w->m->calls.at[number];
    reference_call *at = &w->at[number];
    double due_ns = w->at[w->previous[number]].returned_ns + (double)call->gap_ns;
    const reference_call *after = &w->at[call->after];
    if (call->after)
        due_ns = fmax(due_ns, (call->after_job ? after->done_ns : after->returned_ns) +
                                  (double)call->after_ns);
    happens(w, &at->entered_ns, due_ns);

    due_ns = fmax(at->entered_ns, w->at[call->event].submitted_ns);
    if (call->holder) due_ns = fmax(due_ns, w->at[call->holder].returned_ns + call->hold_ns);
    if (happens(w, &at->submitted_ns, fmax(due_ns, unlocked_ns(w, number)))) submit(w, number);

    if (at->submitted_ns != NEVER && at->returned_ns == NEVER &&
        happens(w, &at->returned_ns, all_done_ns(w, &w->awaits[number])))
        at->returned_ns += (double)call->own_ns;
}

static void look_at_gpu(world *w, uint32_t number) {
    const model_call *call = &w->m->calls.at[number];
    reference_call *at = &w->at[number];
    if (at->done_ns != NEVER) return;
    double ready_ns = all_done_ns(w, &w->follows[number]);
    if (call->effect != DOES_JOB) {
        happens(w, &at->done_ns, ready_ns);
        return;
    }
    happens(w, &at->started_ns,
            fmax(at->submitted_ns + (double)call->latency_ns, ready_ns + call->lag_ns));
    if (w->left_ns[number] < CRUMB_NS) happens(w, &at->done_ns, at->started_ns);
}

static bool is_running(const world *w, uint32_t number) {
    return w->at[number].started_ns != NEVER && w->at[number].done_ns == NEVER;
}

static double slowdown_of(const world *w, uint32_t number) {
    const model_call *calls = w->m->calls.at;
    double load = 0;
    for (uint32_t i = 1; i < w->m->calls.count; i++)
        if (is_running(w, i) && calls[i].device == calls[number].device &&
            calls[i].engine == calls[number].engine)
            load += calls[i].fill;
    return fmax(1, load);
}

// False when nothing more can happen.
static bool let_time_pass(world *w) {
    for (uint32_t i = 1; i < w->m->calls.count; i++)
        if (is_running(w, i))
            w->next_ns = fmin(w->next_ns, w->now_ns + w->left_ns[i] * slowdown_of(w, i));
    if (w->next_ns == NEVER) return false;
    for (uint32_t i = 1; i < w->m->calls.count; i++)
        if (is_running(w, i)) w->left_ns[i] -= (w->next_ns - w->now_ns) / slowdown_of(w, i);
    w->now_ns = w->next_ns;
    return true;
}

void reference_run(const model *m, const bool *takes_lock, reference_schedule *out) {
    world *w = calloc(1, sizeof *w);
    CHECK(w && m->calls.count <= REFERENCE_MAX_CALLS);
    *out = (reference_schedule){.closest_race_ns = NEVER};
    w->m = m;
    w->takes_lock = takes_lock;
    w->out = out;
    w->at = out->calls;
    for (uint32_t thread = 0; thread < m->threads.count; thread++) {
        uint32_t previous = 0;
        for (uint32_t i = m->threads.at[thread].first_call; i; i = m->calls.at[i].next) {
            w->at[i] = (reference_call){NEVER, NEVER, NEVER, NEVER, NEVER};
            w->threads[i] = thread;
            w->previous[i] = previous;
            previous = i;
        }
    }
    do {
        w->changed = false;
        w->next_ns = NEVER;
        for (uint32_t i = 1; i < m->calls.count; i++)
            if (w->at[i].returned_ns == NEVER && w->at[w->previous[i]].returned_ns != NEVER)
                look_at_host(w, i);
        for (size_t i = 0; i < w->queued.count; i++) look_at_gpu(w, w->queued.calls[i]);
    } while (w->changed || let_time_pass(w));
    for (uint32_t i = 1; i < m->calls.count; i++) {
        out->end_ns = fmax(out->end_ns, w->at[i].returned_ns);
        if (m->calls.at[i].effect) out->end_ns = fmax(out->end_ns, w->at[i].done_ns);
    }
    CHECK_THAT(out->end_ns != NEVER, "the schedule is deadlocked");
    free(w);
}
