// host_sync: the host waits for a result on a hot path, when it could be preparing more work.
// The fix lets those calls return at once.
#include "analysis/diagnose/claims.h"
#include "base/sort.h"

#define BRIEF_NS (100 * MICROSECOND_NS)
// A sleep that goes on this long with the GPU idle is no wait for the GPU.
#define IDLE_SLEEP_NS (5 * MILLISECOND_NS)

// The copy that a sync is part of, or else the call itself.
static uint32_t waiting_copy(const search *s, uint32_t call) {
    uint32_t before = call - 1;
    while (before && s->p->calls.at[before].thread != s->p->calls.at[call].thread) before--;
    return s->p->calls.at[before].kind == CALL_COPY && search_built_in_sync(s, before) == call
               ? before
               : call;
}

static void conclude(const search *s, finding *f, bool is_test) {
    role_set roles = matcher_verdict(s->a->sites.known, s->top.clues).roles;
    // Through a library, a sync that is no part of a copy was asked for, whatever it is called.
    call_kind kind = s->p->calls.at[s->top.call].kind;
    bool is_asked = search_site_of(s, s->top.call)->through->base &&
                    (kind == CALL_CONTEXT_SYNC || kind == CALL_EVENT_SYNC);
    const char *cause = roles_have(roles, ROLE_SIZING_RESULT)               ? "data_dependent_shape"
                        : roles_have(roles, ROLE_READING_VALUE)             ? "value_read"
                        : roles_have(roles, ROLE_SYNCHRONIZING) || is_asked ? "explicit_sync"
                                                                            : NULL;
    if (is_test && !roles_have(roles, ROLE_SIZING_RESULT)) {
        search_conclude_as(s, f, "value_read", "frequent_test", SHAPE_WAITS);
        return;
    }
    memory_kind from = search_work_of(s, waiting_copy(s, s->top.call))->from;
    const char *words = from == MEMORY_HOST     ? "small_upload"
                        : from == MEMORY_PINNED ? "pinned_upload"
                                                : "blocking_call";
    search_conclude_as(s, f, cause ? cause : "blocking_call", cause ? cause : words, SHAPE_WAITS);
}

// A program needs its last result, so that wait is counted but stays. Without it the GPU's work
// would seem to cost nothing, hidden behind the program's exit.
static bool is_last_wait(const search *s, uint32_t call) {
    return s->marks.at[call] & MARK_AFTER_KERNELS;
}

// Whoever sent a request needs its answer, so a wait has to stay if it is for a call, or comes
// after one, behind which the request launches nothing more.
static bool ends_request(const search *s, uint32_t call) {
    const latency_table *table = &s->a->latency;
    if (table->unit != TIMED_REQUESTS) return false;
    size_t begun = vec_count_up_to(&table->steps, s->p->calls.at[call].start_ns);
    if (!begun) return search_is_servers_warm_up(s, call);
    uint32_t end = table->steps.at[begun - 1].end_call, later = call + 1;
    while (later < end && !search_work_of(s, later)->kernel) later++;
    return later == end;
}

// Some libraries sleep until a callback wakes it, and some programs watch a flag in memory.
static void remove_untraced_wait(search *s, uint32_t previous, uint32_t number) {
    model_call *call = &s->m->calls.at[number];
    int64_t end_ns = s->a->waits.of_call.at[call->after].job_end_ns;
    int64_t start_ns = s->p->calls.at[previous].end_ns;
    search_blame_pause(s, number, start_ns, end_ns);
    if (is_last_wait(s, number)) return;
    call->after = call->after_job = 0;
    call->after_ns = 0;
}

// Python also sleeps while a library's threads compile or wait for memory, and that stays.
static void keep_idle_sleep(search *s, uint32_t previous, uint32_t number) {
    model_call *call = &s->m->calls.at[number];
    const call_row *row = &s->p->calls.at[number];
    if (!call->after || !search_is_backstage(s, call->after) || s->owners.at[call->after]) return;
    const interval_set *busy = &s->a->devices.at[call->device].busy;
    int64_t start_ns = s->p->calls.at[previous].end_ns;
    int64_t idle_sleep_ns = min64(row->asleep_us * MICROSECOND_NS, row->start_ns - start_ns) -
                            intervals_within_ns(busy, start_ns, row->start_ns);
    pause_span parts = pauses_before(&s->pauses, number);
    for (const pause_part *part = parts.at; part < parts.end; part++)
        idle_sleep_ns -= part->owner ? part->length_ns : 0;
    if (idle_sleep_ns > IDLE_SLEEP_NS) call->gap_ns += idle_sleep_ns;
}

// A library's own threads sleep until Python has something for them. Once Python no longer waits,
// those sleeps say nothing, and the threads are held back only by the events that they need.
static void wake_backstage_threads(search *s) {
    for (uint32_t previous = 1; previous < s->m->calls.count; previous++) {
        uint32_t number = s->m->calls.at[previous].next;
        const call_row *row = &s->p->calls.at[number];
        if (!row->asleep_us || !search_covers(s, number) ||
            row->start_ns < s->a->steps.steady.start_ns)
            continue;
        // Python's own thread has no line either once the program has ended.
        if (!search_is_backstage(s, previous) || !search_is_backstage(s, number)) {
            keep_idle_sleep(s, previous, number);
            continue;
        }
        model_call *call = &s->m->calls.at[number];
        if (!call->after) call->gap_ns = max64(call->gap_ns - row->asleep_us * MICROSECOND_NS, 0);
        call->after = call->after_job = 0;
        call->after_ns = 0;
    }
}

// A value that stays on the GPU is not copied either.
static void remove_value_copy(search *s, uint32_t number) {
    model_call *copy = &s->m->calls.at[number], *sync = &s->m->calls.at[copy->next];
    if (copy->engine == ENGINE_COMPUTE || !sync->wait || !search_is_hot(s, copy->next) ||
        search_work_of(s, number)->size_bytes >= BULK_BYTES || !search_built_in_sync(s, number))
        return;
    model_shorten(copy, 0);
    sync->gap_ns = 0;
}

// Going backwards through a thread: the GPU's idle time from `from_ns` until the thread next has to
// wait. A copy and the sync that is part of it are one wait.
typedef struct {
    uint32_t call; // that was last let go
    int64_t from_ns, idle_ns;
} aftermath;

// A long wait is harmless while more work is queued, so a line's cost is the idling that follows
// it.
static void remove_wait(search *s, uint32_t number, aftermath *after) {
    model_call *call = &s->m->calls.at[number];
    const call_row *row = &s->p->calls.at[number];
    const interval_set *busy = &s->a->devices.at[call->device].busy;
    int64_t until_ns = after->from_ns ? after->from_ns : s->a->steps.steady.end_ns;
    int64_t waited_ns = s->a->waits.of_call.at[number].released_ns - row->start_ns;
    if (until_ns > row->end_ns)
        after->idle_ns += until_ns - row->end_ns - intervals_within_ns(busy, row->end_ns, until_ns);
    // One that had little to wait for will have more, once the one before it is gone.
    bool is_brief = waited_ns < BRIEF_NS;
    int64_t cost_ns = is_brief ? min64(after->idle_ns, max64(s->a->steps.step_ns, BRIEF_NS)) / 4
                               : min64(after->idle_ns, waited_ns);
    search_blame_wait(s, number, cost_ns + waited_ns / 100);
    if (row->kind == CALL_COPY && after->call && search_built_in_sync(s, number) == after->call) {
        s->draft.count--;
        s->sites.at[search_site_of(s, number)->site].totals.count--;
    }
    *after = (aftermath){number, row->end_ns, is_brief ? after->idle_ns : 0};
    if (!is_last_wait(s, number)) edit_unblock(s->m, call);
}

status find_host_sync(search *s, const candidate *c) {
    (void)c;
    model *m = s->m;
    for (uint32_t i = 1; i < m->calls.count; i++) {
        uint32_t next = m->calls.at[i].next;
        if (m->calls.at[next].after_job && search_covers(s, next) && !s->owners.at[next] &&
            !ends_request(s, i) && !ends_request(s, m->calls.at[next].after))
            remove_untraced_wait(s, i, next);
        remove_value_copy(s, i);
    }
    // A single wait cannot be what those threads slept for all along, and a server's Python goes
    // on waiting for each answer.
    if (s->draft.count > 1 && s->a->latency.unit != TIMED_REQUESTS) wake_backstage_threads(s);
    aftermath *threads = calloc(m->threads.count, sizeof *threads);
    if (!threads) return FAIL_NO_MEMORY();
    for (uint32_t i = LAST_ROW(&m->calls); i > 0; i--) {
        const call_row *row = &s->p->calls.at[i];
        if (m->calls.at[i].wait && search_is_hot(s, i) &&
            (call_is_sync(row) || row->kind == CALL_COPY))
            remove_wait(s, i, &threads[row->thread]);
    }
    free(threads);
    uint32_t tested_site = 0;
    if (s->draft.count) TRY(checks_drop_work(s, &tested_site));
    finding *f;
    TRY(search_judge_time(s, &f));
    if (f) conclude(s, f, tested_site && tested_site == s->top.totals.site);
    return STATUS_OK;
}

status find_blocking_launches(search *s, const candidate *c) {
    (void)c;
    for (uint32_t i = 1; i < s->m->calls.count; i++) {
        model_call *call = &s->m->calls.at[i];
        if (call->wait != WAIT_OWN_WORK || s->p->calls.at[i].kind == CALL_COPY ||
            !search_covers(s, i))
            continue;
        search_blame_blocked(s, i);
        call->wait = WAIT_NONE;
        call->own_ns = s->m->launch_ns;
    }
    finding *f;
    TRY(search_judge_time(s, &f));
    if (f) search_conclude(s, f, "blocking_launch", SHAPE_WAITS);
    return STATUS_OK;
}
