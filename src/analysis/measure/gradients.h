// Finds the gradients of the first step that no optimiser uses.
#pragma once

#include "analysis/measure/tensors.h"

typedef struct {
    uint32_t last_used;   // the last gradient that is used, or 0 unless some others are not
    bool are_all_cleared; // then the unused ones are those after it, and otherwise those that last
} gradient_use;

// The lists are the table's own, or those of a run whose failed step has been completed.
status gradients_judge(gradient_use *use, const profile *p, const site_table *sites,
                       const tensor_table *table, const tensor_list *all,
                       const tensor_step_list *steps);

// For a gradient of that step. What a program frees as it exits has lasted too.
static inline bool gradient_is_unused(gradient_use use, const tensor_list *all, const tensor *t) {
    return use.are_all_cleared ? t - all->at > use.last_used : t->end >= all->count;
}
