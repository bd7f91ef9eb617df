// A growable array of any type. All zeroes is an empty one. Not thread safe.
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/status.h"

#define VEC(type)               \
    struct {                    \
        type *at;               \
        size_t count, capacity; \
    }

// `items` is the address of the array's pointer. Use the macros below.
status vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes);
status vec_set_count(void *items, size_t *count, size_t *capacity, size_t wanted,
                     size_t item_bytes);

// Makes room for `wanted` items in all.
#define vec_reserve(v, wanted) \
    ((wanted) <= (v)->capacity \
         ? STATUS_OK           \
         : vec_grow((void *)&(v)->at, &(v)->capacity, wanted, sizeof *(v)->at))

// Sets the count; new items are all zeroes.
#define vec_resize(v, wanted) \
    vec_set_count((void *)&(v)->at, &(v)->count, &(v)->capacity, wanted, sizeof *(v)->at)

// Appends a value, which must not read the array itself. Gives a status.
#define vec_push(v, ...)                         \
    (vec_reserve(v, (v)->count + 1) != STATUS_OK \
         ? STATUS_NO_MEMORY                      \
         : ((v)->at[(v)->count] = (__VA_ARGS__), (v)->count++, STATUS_OK))

#define vec_last(v) ((v)->at[(v)->count - 1])

#define vec_sort(v, compare) \
    ((v)->count > 1 ? qsort((v)->at, (v)->count, sizeof *(v)->at, compare) : (void)0)

#define vec_free(v) (free((void *)(v)->at), (v)->at = NULL, (v)->count = (v)->capacity = 0)
