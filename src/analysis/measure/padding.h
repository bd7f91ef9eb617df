// How much of a process's batches of tokens is padding that no row needs.
#pragma once

#include "analysis/measure/shapes.h"
#include "analysis/measure/waits.h"

// The share of their width that the longest row of any batch takes, if that leaves padding to
// spare; or else 0.
double padding_needed_share(const profile *p, uint32_t process);

// The rows times the width of an uploaded batch, or 0 if that upload was not kept.
int64_t padding_tokens_of(const profile *p, const wait_table *waits, const mask_row *mask);

// Whether a tensor has a row for each of so many tokens, flat or by batch, with or without heads.
bool padding_shapes(const tensor_shape *shape, const map *token_counts);
