// The seams inside the fake CUPTI: callbacks, the making of records, and the buffers they go into.
#pragma once

#include "base/clock.h"
#include "tracer.h"

// cupti_callbacks.c

// Starts to listen to the driver. Any number of calls do no more than one.
void attach_to_driver(void);

// cupti_records.c

void record_work(const gpu_work *work);
void record_memory(const memory_change *change);
void record_pool(CUpti_ActivityMemoryPoolOperationType operation, const pool_state *pool,
                 uint32_t correlation);
void record_overhead(CUpti_ActivityOverheadKind kind, int64_t start_ns, uint32_t correlation);

// 0 for a kind that the fake does not make.
size_t record_size(CUpti_ActivityKind kind);

// Zeroes those of a record's times that have not come yet.
void record_cut_short(CUpti_Activity *record, int64_t now_ns);

// Zeroes the times of a kernel of that context.
void record_lose_times(CUpti_Activity *record, uint32_t context);

// cupti_buffers.c

// Takes the times from those kernels of a context that have not been delivered.
void buffers_spoil(uint32_t context);

// Copies a record into a buffer, which is then unfinished until `done_ns`. Thread safe.
void buffers_append(const void *record, size_t size, int64_t done_ns);
