// Everything that is worked out from a profile. Reports only print it.
#pragma once

#include "analysis/finding.h"
#include "analysis/hang.h"
#include "analysis/measure/compiled.h"
#include "analysis/measure/contents.h"
#include "analysis/measure/costs.h"
#include "analysis/measure/devices.h"
#include "analysis/measure/footprint.h"
#include "analysis/measure/framework_pools.h"
#include "analysis/measure/gpu_time.h"
#include "analysis/measure/latency.h"
#include "analysis/measure/loops.h"
#include "analysis/measure/memory.h"
#include "analysis/measure/ranks.h"
#include "analysis/measure/start_up.h"
#include "analysis/measure/steps.h"

// What the pool of `tensors` needs, against what it can have. Each is 0 where it is not known.
typedef struct {
    int64_t capacity_bytes;
    int64_t needed_bytes; // by its fullest step, which may be one that failed
    bool is_lower_bound;  // that step could not be completed from an earlier one
    bool has_batch;       // so that the next two mean anything
    double batch_factor;  // how many times as large a batch would fit
    int64_t batch;        // its size, going by the tensors' shapes
} memory_room;

static inline int64_t room_largest_batch(const memory_room *room) {
    return (int64_t)(room->batch_factor * (double)room->batch);
}

typedef struct {
    const profile *p;  // must outlive this
    const char *range; // the name that the window is made of, or NULL for the whole run
    const char *file;  // of the profile, for commands that a report prints; the caller may set it
    interval_set window;
    int64_t wall_ns;
    int64_t replayed_ns;   // the window as the replay computes it with nothing changed
    int64_t unrecorded_ns; // and with the recorder's cost taken out
    bool complete;
    int64_t dropped_records;
    site_table sites;
    loop_table loops;
    path_table paths;
    memory_timeline memory;
    pool_use_list pools, whole_pools; // in the window, and in the whole run
    pool_size pool_sizes[FRAMEWORK_POOL_COUNT];
    footprint footprint;
    tensor_table tensors; // of the framework's pool that ran out, or else of the fullest
    pool_contents at_peak, at_failure;
    memory_room room;
    standstill still;
    hang_facts hang; // with one, `window` ends where that began
    wait_table waits;
    device_use_list devices;
    rank_table ranks;
    compiled_table compiled;
    operator_table operators;
    cost_tables costs;
    gpu_time gpu_time;
    step_table steps;
    latency_table latency;
    start_up_table start_up;
    finding_list findings;
} analysis;

// Call analysis_free afterwards, whatever the result.
status analyse(analysis *a, const profile *p, const char *range);

// Only as far as `room`, with the findings about that, which is much quicker.
status analyse_memory(analysis *a, const profile *p, const char *range);

void analysis_free(analysis *a);

// The pools for which reports say who held the memory, which takes a pass over all blocks: of those
// that have blocks, the fullest of each framework and of all others. The rest of `at` is 0.
typedef struct {
    uint32_t at[FRAMEWORK_POOL_COUNT + 1];
} detailed_pools;
detailed_pools pools_to_detail(const analysis *a);

// The stack to which a piece of work is owed.
static inline uint32_t analysis_stack_of_work(const analysis *a, const work_row *work) {
    return operators_stack_of(&a->operators, a->p, work);
}

// Whether a process used CUDA and then ended without delivering its last records.
bool process_died(const process_row *process);

// A pool that grows by itself needs a limit only where something else wants its GPU.
bool pool_needs_size(const analysis *a, framework_pool which);
