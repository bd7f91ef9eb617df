// Runs a model: a discrete-event simulation of threads, streams and the GPU's engines.
#pragma once

#include "analysis/replay/model.h"

typedef struct {
    int64_t entered_ns, returned_ns, job_end_ns;
} simulated_call;

typedef VEC(simulated_call) simulated_calls; // numbered as in the model

// The time is linear in the calls, times the number of streams that are busy at once.
status simulate(const model *m, simulated_calls *times);
