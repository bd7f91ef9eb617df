// Ties the tensors of a backward pass to the forward operators whose nodes made them.
#pragma once

#include "analysis/measure/tensors.h"

// Fills in each tensor's `maker`.
status makers_find(tensor_table *table, const tensor_inputs *in);
