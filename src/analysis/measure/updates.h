// What the recorded stacks and operators show of the code that updates a model's weights.
#pragma once

#include "analysis/measure/sites.h"

typedef struct {
    int64_t since_ns;         // the start of the first backward pass
    int64_t used_bytes;       // of the gradients that are taken to be used
    const map *unused_shapes; // of the others, where no used one has the same
} update_query;

// Whether an operator outside the model's passes takes more than the used gradients can explain.
bool updates_reach_unused(const profile *p, const site_table *sites, update_query query);

// Whether no optimiser ran but of the class in that stack. Another may keep fewer states, or none.
bool updates_have_one_optimiser(const profile *p, const site_table *sites, uint32_t state_stack);
