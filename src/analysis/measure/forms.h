// Tells which shapes are those of weights, and which hold each sample against each other.
#pragma once

#include "analysis/measure/weights.h"

// Sets the flags of the table's forms. Its tensors must have their roles.
status forms_mark(tensor_table *table, const weight_list *weights, const tensor_inputs *in);
