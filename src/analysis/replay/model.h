// A program as the replay sees it: what each call does and how long each thing takes by itself.
// It holds no moment of the recording, only durations and dependencies. A what-if edits it.
//
// - A thread makes its calls in order, with the recorded host time between them.
// - Work runs in stream order, behind the events that it waits for. The legacy default stream waits
//   for every blocking stream, and they for it.
// - CUDA's rules say what a call may wait for, and the recorded times say whether it did. A call
//   that is not known to block counts as a wait if the GPU drained during it and it returned soon
//   after.
// - A call that overlapped another thread's waiting cudaFree, and returned only after it, waits for
//   it, since that holds the driver's lock.
// - A graph's launch is one job, with its recorded length and mean occupancy.
// - A kernel fills a share of the GPU. When the shares add up to more than 1, all slow down alike.
// - Uploads share one copy engine, and downloads another.
// - A collective ends on all its ranks together, as long after the last has arrived as it did in
//   the recording.
// - While the loop keeps waiting for a loader's workers, batches come at their recorded pace.
// - The host blocks when it is 1,024 entries ahead of a stream. A graph counts for its nodes.
// - A stream's wait for a value in memory follows the stream that writes it. If a kernel or the
//   host does, only the start of the work behind the wait is known.
//
// Joins, queues, the GIL, autograd's hand-over and waits for a callback make no CUDA call. A
// thread's pauses before one call in the code are taken for such waits if their ends keep closer
// time with another thread's call, or with the end of the GPU's work, than with their own starts.
#pragma once

#include "analysis/measure/ranks.h"
#include "analysis/measure/sites.h"
#include "analysis/measure/waits.h"
#include "base/numbers.h"

// A smaller copy is a value being passed, and costs what a launch or a sync does.
#define BULK_BYTES (64 * KIB)

// Each GPU has one of each. Jobs on one share it: when their fills add up to more than 1, all slow
// down alike.
typedef enum { ENGINE_COMPUTE, ENGINE_UPLOAD, ENGINE_DOWNLOAD, ENGINE_COUNT } engine_kind;

typedef enum { DOES_NOTHING, DOES_JOB, DOES_RECORD, DOES_STREAM_WAIT } step_effect;

// A call goes through these stages, in order:
//   1. gap_ns after the thread's previous call, and after_ns after `after`, it is entered;
//   2. it stays out of the driver until hold_ns after `holder` returns;
//   3. it has its effect on its stream;
//   4. it waits, as `wait` says, and for room if its stream's queue is full;
//   5. own_ns later, it returns.
// Its job starts latency_ns after stage 3, or lag_ns after all that it follows, if that is later.
typedef struct {
    int64_t gap_ns, after_ns, own_ns;
    int64_t latency_ns, run_ns;
    int32_t lag_ns, hold_ns;
    float fill;
    uint32_t next; // the thread's next call
    uint32_t after, holder, event;
    uint32_t stream, device;
    uint8_t effect;            // step_effect
    uint8_t wait;              // wait_kind
    uint8_t engine;            // engine_kind
    bool after_job : 1;        // `after` means the end of that call's job, not its return
    bool waits_for_loader : 1; // stage 1 also waits for its model_loader_wait
    bool on_context : 1; // its record covers all of its GPU's streams, or its wait holds them all
    bool on_value : 1;   // its stream can be made to wait before `event` has been called
    bool is_collective : 1; // its job runs only once those of the other ranks are ready too
} model_call;

// A call that waits for a batch is entered no sooner than period_ns after `previous` was.
typedef struct {
    int64_t call;
    int64_t period_ns, wait_ns;
    uint32_t previous; // of the same thread
    uint32_t stack;    // where it waited
} model_loader_wait;

typedef struct {
    uint32_t first_call;
    bool is_bystander; // runs beside the work, like a monitor, and holds nothing up
} model_thread;

typedef struct {
    VEC(model_call) calls; // numbered as in the profile
    VEC(model_thread) threads;
    VEC(model_loader_wait) loader_waits; // by call
    VEC(stream_row) streams;             // the profile's, and any that the model or a what-if adds
    map collectives;                     // by call
    uint32_t collective_count;
    const profile *p;
    const backlog_table *backlog; // which ends when it did, whatever the edit
    size_t device_count;
    uint32_t queue_depth;
    int64_t launch_ns; // what a launch usually costs the host
} model;

// `m` is all zeroes, or an earlier model, whose memory is reused. Call model_free afterwards,
// whatever the result.
status model_build(model *m, const profile *p, const wait_table *waits);
void model_free(model *m);

// When the work from before the trace ended that a call's job comes after, or else that it waits
// for.
static inline int64_t model_backlog_ns(const model *m, uint32_t call, int64_t now_ns) {
    if (!m->backlog || now_ns >= m->backlog->end_ns) return 0;
    return backlog_end_ns(m->backlog, &m->p->calls.at[call], m->calls.at[call].wait == WAIT_DEVICE);
}

// Infers where one thread waited for another, or for the GPU by some means that is not traced.
status model_link_threads(model *m, const profile *p, const wait_table *waits);

// Ties the ranks together at their collectives.
status model_add_collectives(model *m, const profile *p, const rank_table *ranks);

// Finds the calls that a loader's workers held back, and takes those waits out of their gaps.
status model_add_loader_waits(model *m, const profile *p, const site_table *sites);

// What that found for a call, even if a fix has since freed it; or NULL.
const model_loader_wait *model_loader_wait_of(const model *m, uint32_t call);

// Takes out what the recording itself cost.
status model_remove_recorder(model *m, const profile *p);

// The calls on either side of a moment of one thread; 0 where there is none. It starts as zeroes.
typedef struct {
    uint32_t last, next;
} call_cursor;

// Moves a thread's cursor forward, to the pause in which a sample was taken.
void model_seek_sample(const model *m, const profile *p, const sample_row *sample, call_cursor *at);

// Whether a thread was also at work before the link that it then waited for, for as long as
// sampling can show. Python is, when it makes an array that a library's thread then uploads.
static inline bool model_works_before_link(const model_call *call) {
    return call->after && call->gap_ns >= call->after_ns + MILLISECOND_NS;
}

// Whether the pause before a call begins at its link, and not at the thread's previous call.
static inline bool model_pause_is_linked(const model_call *call) {
    return call->after && !model_works_before_link(call);
}

static inline int64_t model_pause_ns(const model_call *call) {
    return model_pause_is_linked(call) ? call->after_ns : call->gap_ns;
}

// Shortens a call's gap, and with it the time since the call that it follows.
static inline void model_shorten_gap(model_call *call, int64_t cut_ns) {
    call->gap_ns = max64(call->gap_ns - cut_ns, 0);
    call->after_ns = max64(call->after_ns - cut_ns, 0);
}

// Shortens a call's own time, and with it the way to its job.
void model_shorten(model_call *call, int64_t own_ns);
