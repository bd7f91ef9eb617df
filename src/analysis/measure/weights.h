// A pool's weights by size, and which of them a gradient or an optimiser's state is for.
#pragma once

#include "analysis/measure/tensors.h"

typedef struct {
    int64_t size_bytes; // of the tensor itself
    uint32_t number;
    uint32_t turn; // in the last of a size: how many were paired with those so far
} sized_weight;

// In order of size, once sorted.
typedef VEC(sized_weight) weight_list;

static inline int64_t weights_own_bytes(const tensor_table *table, const tensor *t) {
    return t->form ? table->forms.at[t->form].shape.size_bytes : t->size_bytes;
}

// The last of the largest weights that a block could have been rounded up from, or NULL.
sized_weight *weights_like(const weight_list *weights, const tensor_table *table, const tensor *t);

// Fills in `weight` for the tensors that have their roles.
status weights_pair(weight_list *weights, tensor_table *table, const tensor_inputs *in);
