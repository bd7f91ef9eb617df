// What the ways of finding steps share. Only steps.c and the step_*.c files include this.
#pragma once

#include "analysis/measure/steps.h"

// Under a quarter of the largest is a minority, be it of a loop's marks or of a thread's work. This
// is a judgement, which the kept profiles and tests/unit/steps.c hold.
enum { MINORITY = 4 };

// A mark stands for the launches that one thread makes from one place in the code.
typedef struct {
    uint32_t first, last;                 // among the launches
    uint32_t count;                       // of its launches
    uint32_t regular_rounds;              // those that are as long, in launches, as the one before
    int64_t regular_launches, regular_ns; // in them
    int64_t first_position, last_position, last_period; // counted in its thread's launches
    bool is_background; // its thread has a minority of both the launches and the GPU's time
} mark;

typedef struct {
    uint32_t call, mark;
} launch;

typedef struct {
    const profile *p;
    const site_table *sites;
    const wait_table *waits;
    const interval_set *window;
    VEC(launch) launches; // the calls in the window that start the program's own work, in order
    VEC(mark) marks;      // in order of appearance
    VEC(uint32_t) starts; // the answer: the launch that begins each step
} step_finder;

static inline const call_row *launch_call(const step_finder *f, size_t number) {
    return &f->p->calls.at[f->launches.at[number].call];
}

static inline const call_timing *launch_timing(const step_finder *f, size_t number) {
    return &f->waits->of_call.at[f->launches.at[number].call];
}

static inline const work_row *launch_work(const step_finder *f, size_t number) {
    return &f->p->work.at[launch_timing(f, number)->work];
}

// Rounds count as equally long within a quarter, which leaves room for a branch in the loop's body.
static inline bool rounds_are_alike(int64_t length, int64_t other) {
    return llabs(length - other) <= max64(length, other) / 4;
}

// The outermost range with a role, among one and those that enclose it; or 0.
uint32_t outermost_range(const step_finder *f, uint32_t range, role wanted);

// The shortest part of a stack that has a role; or 0.
uint32_t outermost_stack(const step_finder *f, uint32_t stack, role wanted);

// Fills in `launches` and `marks`.
status step_launches_gather(step_finder *f);

// Each of these fills in `starts`, or leaves it empty.
status step_anchors_follow(step_finder *f);
status step_rounds_follow(step_finder *f);
status step_runs_follow(step_finder *f);
