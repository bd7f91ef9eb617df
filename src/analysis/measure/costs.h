// Where the time went: by kernel, by source line and by NVTX range.
//
// Launch time is the host's time inside CUDA calls, less waiting. GPU time is how long the work
// that those calls started then ran, whenever that was; for a line, it is that of the work which is
// owed to it. Waiting time is the host blocked on the
// GPU.
#pragma once

#include "analysis/measure/intervals.h"
#include "analysis/measure/operators.h"
#include "analysis/measure/paths.h"
#include "analysis/measure/sites.h"
#include "analysis/measure/waits.h"

typedef struct {
    int64_t count, gpu_ns;
    double filled_ns;
    uint32_t kernel; // one of the rows with this name
    bool fill_is_unknown;
} kernel_cost;

typedef struct {
    int64_t calls, launch_ns, gpu_ns, wait_ns;
    int64_t count, wall_ns; // of a path's ranges
    uint32_t key;           // the site or the path
    uint32_t stack;         // for a site, that of its costliest call
    int64_t costliest_ns;
    bool has_trial; // for a path: a compiler tried a kernel in it
} place_cost;

// The waits of one line for one kernel.
typedef struct {
    int64_t count, wait_ns;
    int64_t jobs;  // that ended during them
    uint32_t call; // the longest of them
} wait_cost;

// Each list has the costliest first. A range's figures include the ranges inside it.
typedef struct {
    VEC(kernel_cost) kernels;
    VEC(place_cost) lines, ranges;
    VEC(wait_cost) waits;
    VEC(uint32_t) lent_ranges; // by call, and only while they are being summed up
} cost_tables;

typedef struct {
    const profile *p;
    const interval_set *window;
    const site_table *sites;
    const path_table *paths;
    const wait_table *waits;
    const operator_table *operators;
    int64_t last_end_ns;
} cost_inputs;

// Counts the calls that begin inside the window, and end by `last_end_ns`.
status costs_measure(cost_tables *costs, const cost_inputs *in);
void costs_free(cost_tables *costs);
