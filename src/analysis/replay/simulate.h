// Runs a model: a discrete-event simulation of threads, streams and the GPU's engines.
#pragma once

#include "analysis/replay/model.h"

typedef struct {
    int64_t entered_ns, returned_ns, job_end_ns;
} simulated_call;

typedef VEC(simulated_call) simulated_calls; // numbered as in the model

// The time is nearly linear in the calls; only a wait for a whole device looks at each busy stream.
status simulate(const model *m, simulated_calls *times);
