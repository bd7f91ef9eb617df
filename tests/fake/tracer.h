// What the fake driver tells the fake CUPTI, and what the two share. Times are clock_now_ns().
#pragma once

// Whatever these headers declare and the fakes define is exported.
#pragma GCC visibility push(default)
#include <cuda.h>
#include <cupti.h>
#pragma GCC visibility pop

#include <stdbool.h>
#include <stdint.h>

#include "base/hash.h"

#define EXPORTED __attribute__((visibility("default")))

typedef enum { GPU_KERNEL, GPU_COPY, GPU_MEMSET } gpu_work_kind;

typedef struct {
    CUpti_ActivityMemoryKind kind;
    uint32_t device;
} memory_place;

// What a kernel named `use` does; see uses.c.
typedef struct {
    uint64_t address, size_bytes;
    uint32_t expected, written;
} memory_use;

typedef struct {
    gpu_work_kind kind;
    int64_t start_ns, end_ns;
    uint32_t correlation, device, context, stream;
    uint32_t graph, node; // graph is 0 outside one, and its nodes count from 0
    // Of a kernel:
    const char *name; // lives as long as the process
    uint32_t grid[3], block[3], shared_bytes;
    memory_use use;
    // Of a copy or a memset:
    uint64_t size_bytes;
    memory_place from, to;
    bool async;
} gpu_work;

typedef struct {
    uint64_t handle, reserved_bytes, used_bytes, release_threshold_bytes;
    uint32_t device;
} pool_state;

typedef struct {
    CUpti_ActivityMemoryOperationType operation;
    memory_place place;
    uint64_t address, size_bytes;
    uint32_t correlation, context, stream;
    const pool_state *pool; // NULL unless it is stream-ordered
} memory_change;

typedef struct {
    // Runs without the driver's lock, and says whether anyone was listening.
    bool (*callback)(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data);
    // These run with the lock held. Work is reported when it is queued, so its times lie ahead.
    void (*work)(const gpu_work *work);
    void (*memory)(const memory_change *change);
    void (*pool)(CUpti_ActivityMemoryPoolOperationType operation, const pool_state *pool,
                 uint32_t correlation);
    void (*overhead)(CUpti_ActivityOverheadKind kind, int64_t start_ns, uint32_t correlation);
    void (*spoiled)(uint32_t context);
} tracer;

EXPORTED void fake_set_tracer(const tracer *hooks);

// A NULL context is the thread's current one. False when there is no such context.
EXPORTED bool fake_context_ids(CUcontext handle, uint32_t *context_id, uint32_t *device);
EXPORTED bool fake_stream_id(CUcontext owner, CUstream handle, bool per_thread, uint32_t *id);

// Whether this thread is inside a CUPTI callback.
EXPORTED bool fake_in_callback(void);

// The same as a kernel named `use`, on the host and at once.
EXPORTED void fake_use_on_host(const memory_use *use);

// How many calls this thread has made.
EXPORTED uint64_t fake_call_count(void);

// A number from the environment.
EXPORTED int64_t fake_setting(const char *name, int64_t fallback);

// Ends the process where the real libraries would hang or corrupt memory, so that a test sees it.
EXPORTED _Noreturn void fake_abort(const char *reason);

static inline uint64_t next_random(uint64_t *state) {
    return hash_mix(0, ++*state);
}
