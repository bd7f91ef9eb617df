// Decides what a fold keeps of the past, from the tables that packing it has made.
//
// Whole blocks are kept, with their ranges: those still live, and those live at each peak. Since
// they are a part of what there was, no other moment can look higher than the true peak.
#pragma once

#include "pack/packer.h"

// Adds the past to the table of levels and thins it, and sets `kept` for the address of each
// surviving record.
status survivors_choose(packer *k, map *kept);

// Its part for pools. It sets `ranges`, by row, for those that surviving blocks belong to.
status survivors_choose_in_pools(packer *k, int64_t slot_ns, map *kept, bool *ranges);

static inline bool was_live(int64_t start_ns, int64_t end_ns, int64_t time_ns) {
    return start_ns <= time_ns && (end_ns > time_ns || start_ns == time_ns);
}
