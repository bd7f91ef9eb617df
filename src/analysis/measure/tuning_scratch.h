// Finds the blocks that a tuner takes only while it times its kernels.
#pragma once

#include "analysis/measure/tensors.h"

// Sets each tensor's `is_tuners` and `gives_way`.
status tuning_scratch_find(tensor_table *table, const tensor_inputs *in);
