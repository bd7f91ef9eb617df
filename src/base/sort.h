// Sorting and searching for rows that begin with a time and arrive nearly in order.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/status.h"

// Sorts items by the int64_t that each begins with. Stable, and linear on sorted input.
status sort_by_key(void *items, size_t count, size_t item_bytes);

#define vec_sort_by_key(v) sort_by_key((v)->at, (v)->count, sizeof *(v)->at)

// How many of the sorted items begin with a key of at most `key`.
static inline size_t count_up_to(const void *items, size_t count, size_t item_bytes, int64_t key) {
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (*(const int64_t *)((const char *)items + middle * item_bytes) <= key)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

#define vec_count_up_to(v, key) count_up_to((v)->at, (v)->count, sizeof *(v)->at, key)
