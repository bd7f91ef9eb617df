// A brute-force model of CUDA, to hold the replay to. It follows the stages in model.h and the
// programming guide's rules on streams, and shares no code or data structure with the simulator.
#pragma once

#include "analysis/replay/model.h"

enum { REFERENCE_MAX_CALLS = 256 };

// Nothing is rounded.
typedef struct {
    double entered_ns, submitted_ns, returned_ns;
    double started_ns, done_ns; // of its job
} reference_call;

typedef struct {
    reference_call calls[REFERENCE_MAX_CALLS];
    double end_ns;
    // The closest that two threads came to reaching their streams at once. Their order is the only
    // thing that rounding can turn into a large difference.
    double closest_race_ns;
} reference_schedule;

// `takes_lock` is NULL, or marks by call those that hold the driver's lock while they wait. The
// model has no such rule: the analysis has to find out from the times who was held up.
void reference_run(const model *m, const bool *takes_lock, reference_schedule *out);
