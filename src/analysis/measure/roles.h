// The part of tensors.h that tells roles apart.
#pragma once

#include "analysis/measure/tensors.h"

// Gives each tensor of a table that is otherwise complete its role and its weight.
status roles_assign(tensor_table *table, const tensor_inputs *in);
