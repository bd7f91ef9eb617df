// Which ranks of a job one or more profiles hold.
#pragma once

#include "base/map.h"
#include "profile/profile.h"

// All zeroes is an empty one.
typedef struct {
    map ranks;           // its keys are as in process_row: the rank plus 1
    uint32_t world_size; // or 0 if that is not known
} rank_set;

status rank_set_add(rank_set *set, const profile *p);
void rank_set_free(rank_set *set);

// Whether the job is known to have no other ranks.
static inline bool rank_set_is_whole(const rank_set *set) {
    return set->world_size && set->ranks.count >= set->world_size;
}
