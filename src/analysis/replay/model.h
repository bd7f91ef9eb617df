// A program as the replay sees it: what each call does and how long each thing takes by itself.
// It holds no moment of the recording, only durations and dependencies. A what-if edits it.
#pragma once

#include "analysis/waits.h"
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
    uint8_t effect;    // step_effect
    uint8_t wait;      // wait_kind
    uint8_t engine;    // engine_kind
    uint8_t after_job; // `after` means the end of that call's job, not its return
} model_call;

typedef struct {
    uint32_t first_call;
    bool is_bystander; // runs beside the work, like a monitor, and holds nothing up
} model_thread;

typedef struct {
    VEC(model_call) calls; // numbered as in the profile
    VEC(model_thread) threads;
    VEC(stream_row) streams; // the profile's, and any that a what-if adds
    size_t device_count;
    uint32_t queue_depth;
    int64_t launch_ns; // what a launch usually costs the host
} model;

// `m` is all zeroes, or an earlier model, whose memory is reused. Call model_free afterwards,
// whatever the result.
status model_build(model *m, const profile *p, const wait_table *waits);
void model_free(model *m);

// Infers where one thread waited for another, or for the GPU by some means that is not traced.
status model_link_threads(model *m, const profile *p, const wait_table *waits);

// Takes out what the recording itself cost.
void model_remove_recorder(model *m, const profile *p);

// Shortens a call's own time, and with it the way to its job.
void model_shorten(model_call *call, int64_t own_ns);
