// What slow steps or requests do that typical ones do not.
#pragma once

#include "analysis/diagnose/pauses.h"

typedef struct search search;

typedef enum { SPENT_IN_CALL, SPENT_IN_GAP, SPENT_IN_PART, SPENT_IN_DELEGATED_WAIT } spent_in;

// Some of a step's time: a call with its job, the unsampled gap before it, or a part of that gap.
typedef struct {
    int64_t host_ns, run_ns;
    const known_row *cause; // or NULL
    uint32_t call, stack;
    uint32_t number; // of the part or the delegated wait
    float keeps;     // the share of `host_ns` that a typical step spends there too
    uint8_t where;   // spent_in
    bool allocates;
    bool is_taken; // by tail_claim_extras, which then takes it again in later replays
} spent_time;

typedef VEC(spent_time) spent_list;

// A step that lost at least a typical step's time, or less in the same way as several of those.
typedef struct {
    size_t step;
    size_t first, end;   // in `extras`
    int64_t extra_ns;    // their sum, as far as it made the step longer
    int64_t expected_ns; // of a step with as much work that loses nothing
    uint32_t site;       // the costliest
    // Three sites on the way to its longest piece of extra time: the last, the last that typical
    // steps never run, and the first that they do not reach by that way. The latter two may be 0.
    uint32_t longest_line, rare_line, branch;
    uint32_t fault; // in `faults`
} delayed_step;

// One thing to mend. It is a known cause, allocating, or else unknown.
typedef struct {
    const known_row *row;
    bool allocates;
    int64_t steps, extra_ns;
} tail_fault;

typedef struct {
    length_list lengths; // by step, without the recorder's cost
    int64_t median_ns, extra_ns;
    spent_list extras;
    VEC(delayed_step) delayed; // in order
    VEC(tail_fault) faults;
    length_list after, sorted; // room for the lengths with a fix
} slow_steps;

// step_spending.c: lists all of a step's time, in place of what the list had. The model has no edit
// yet. `has_steps` is by thread, and `delegated_waits` leads from a call to its delegated wait
// plus 1.
status step_spending_list(spent_list *list, const search *s, const timed_step *step,
                          const bool *has_steps, const map *delegated_waits);

// slow_steps.c: fills in `extras` and `delayed`, but for each one's `fault`.
status slow_steps_compare(slow_steps *slow, search *s);

static inline int64_t spent_extra_ns(const spent_time *spent) {
    return (int64_t)((double)spent->host_ns * (1 - (double)spent->keeps)) + spent->run_ns;
}
