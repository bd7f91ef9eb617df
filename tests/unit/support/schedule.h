// Made-up CUDA programs: a model, and enough besides to write the profile that running it leaves.
#pragma once

#include "unit/support/reference.h"
#include "unit/support/seeded.h"

typedef enum {
    OP_LAUNCH,
    OP_MEMSET,
    OP_UPLOAD,
    OP_DOWNLOAD,
    OP_PAGEABLE_UPLOAD,
    OP_PAGEABLE_DOWNLOAD,
    OP_BLOCKING_DOWNLOAD,
    OP_RECORD,
    OP_STREAM_WAIT,
    OP_EVENT_SYNC,
    OP_STREAM_SYNC,
    OP_DEVICE_SYNC,
    OP_ALLOCATE,
    OP_FREE,
    OP_COUNT,
} operation;

typedef struct {
    model m;
    seeded random;
    operation operations[REFERENCE_MAX_CALLS];
    uint32_t threads[REFERENCE_MAX_CALLS], lines[REFERENCE_MAX_CALLS];
} schedule;

// Threads, devices and streams count from 1. Free it with model_free.
void schedule_init(schedule *s, uint64_t seed, uint32_t threads, uint32_t devices);
uint32_t schedule_stream(schedule *s, uint32_t device, stream_kind kind);

// Appends a call with the usual few microseconds of cost. The pointer lasts as long as the model.
model_call *schedule_call(schedule *s, uint32_t thread, uint32_t line, operation op,
                          uint32_t stream);

// Any operations, on up to four threads, two devices and twelve streams. Links lead only to lower
// numbers, so it cannot deadlock.
void schedule_random(schedule *s, uint64_t seed);

// Runs the reference, and initialises `p` with what a recorder would have seen.
void schedule_record(const schedule *s, profile *p);
