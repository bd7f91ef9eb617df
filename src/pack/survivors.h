// Decides what a fold keeps of the past, from the tables that packing it has made.
//
// Whole blocks are kept, with their ranges: those still live, and those live at each peak. Since
// they are a part of what there was, no other moment can look higher than the true peak.
#pragma once

#include "pack/packer.h"

// Adds the past to the table of levels and thins it, and sets `kept` for the address of each
// surviving record. `since_ns` is where the previous fold ended.
status survivors_choose(packer *k, int64_t since_ns, map *kept);
