// Pairs NVTX records into ranges, and keeps each thread's open ones as the packer moves through
// time.
#pragma once

#include "pack/packer.h"

typedef VEC(uint32_t) row_list;

// All zeroes is a new one.
typedef struct {
    VEC(row_list) open; // by thread, oldest first; ended ones leave when they reach the top
    map pushed;         // by thread and domain, to the innermost pushed range
    map started;        // by process and id
    row_list below;     // by range: the pushed range that it covers in its domain
    VEC(bool) ended;    // by range
} range_packer;

status ranges_add(range_packer *ranges, packer *k, capture *c, const range_record *record);

// The range that a thread opened last and has not ended, or 0.
uint32_t ranges_innermost(range_packer *ranges, uint32_t thread);

// Takes from each range the parents that ended before it did.
void ranges_finish(profile *p);

void ranges_free(range_packer *ranges);
