// The live blocks of a resource, by address. All zeroes is an empty table. The caller locks.
#pragma once

#include "base/map.h"
#include "base/vec.h"

typedef struct {
    void *block;
    size_t size_bytes;
    void *detail; // the resource's own
} live_block;

typedef struct {
    VEC(live_block) all; // in no order
    map places;          // by address, to index + 1
} live_blocks;

status live_add(live_blocks *table, live_block added);

// Finds a block, which stays valid until the table changes. `size_bytes` is checked unless it is 0.
status live_find(const live_blocks *table, void *block, size_t size_bytes, live_block **found);

// The same, and removes it.
status live_take(live_blocks *table, void *block, size_t size_bytes, live_block *taken);

void live_free(live_blocks *table);
