// Sorting for rows that begin with a time and arrive nearly in order.
#pragma once

#include <stddef.h>

#include "base/status.h"

// Sorts items by the int64_t that each begins with. Stable, and linear on sorted input.
status sort_by_key(void *items, size_t count, size_t item_bytes);

#define vec_sort_by_key(v) sort_by_key((v)->at, (v)->count, sizeof *(v)->at)
