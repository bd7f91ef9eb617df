// Where the GPU's time goes in the steady state, in the program's own terms, and how near its
// operators come to what the GPU can do.
#pragma once

#include "analysis/measure/intervals.h"
#include "analysis/measure/operators.h"
#include "analysis/measure/phases.h"
#include "analysis/measure/steps.h"

// A module and those inside it. The numbers in its path are `*`, so repeated layers are one.
typedef struct {
    uint32_t path;   // in gpu_time's `names`
    uint32_t type;   // a string of the profile; or 0 if it ran no operator, or has several
    uint32_t parent; // an earlier row, plus 1; or 0
    int64_t gpu_ns, backward_ns;
    int64_t own_ns;         // without those inside it
    bool has_several_types; // as the layers of a Sequential do
} module_cost;

// An operator with one set of inputs, in one direction.
typedef struct {
    uint32_t name, inputs; // in `names`
    uint32_t kernel;       // the longest of its kernels
    int64_t gpu_ns, longest_ns;
    int64_t observed_ns; // of its calls that were recorded with their inputs
    // Of the part of that time for which the work is known: that work, and what it would take at
    // the GPU's peak rates.
    int64_t rated_ns;
    double operations, size_bytes, computing_ns, moving_ns;
    const char *product_type; // that any of its kernels names, unless that is f32; or NULL
    bool is_backward;
} operator_cost;

// Modules come after their parents, and operators have the costliest first.
typedef struct {
    int64_t gpu_ns, phase_ns[PHASE_COUNT];
    int64_t phase_idle_ns[PHASE_COUNT]; // while loading, or else until work of that phase
    VEC(module_cost) modules;
    VEC(operator_cost) operators;
    intern_table names;
    // Of the steady state: how long its products would take at the peak rates. Negative if unknown.
    double peak_share;
    uint32_t unknown_gpu; // the name of a GPU whose rates would have been needed, or 0
} gpu_time;

typedef struct {
    const profile *p;
    const interval_set *window;
    const step_table *steps;
    const site_table *sites;
    const operator_table *operators;
    const phase_list *phases;
} gpu_time_inputs;

// Counts the work of the calls that begin in both the window and the steady state.
status gpu_time_measure(gpu_time *time, const gpu_time_inputs *in);
void gpu_time_free(gpu_time *time);

// Sets `name` and `inputs`, as ids in `names`, for a row of the profile's operators. If `called` is
// 0 the operator is read off the stack, and if that has none `cost` is left as it is.
status operator_describe(operator_cost *cost, intern_table *names, const profile *p, matcher *known,
                         uint32_t called, uint32_t stack);

// The share of its roof that an operator reaches, or NAN.
double operator_roof_share(const operator_cost *cost);
