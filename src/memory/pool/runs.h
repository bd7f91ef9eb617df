// A set of address ranges, each with a label. Neighbours with the same label are one run.
#pragma once

#include <stdint.h>

#include "base/vec.h"

typedef struct {
    uint64_t start, end;
    uint64_t slab; // the start of the driver's allocation that it lies in, which no block may cross
    struct lane *lane;
    uint64_t fence;
} run;

typedef VEC(run) run_set; // in address order

// Makes room, so that the next addition and removal cannot fail.
status runs_prepare(run_set *set);

// The added run overlaps none. The removed addresses need not all be there.
void runs_add(run_set *set, run added);
void runs_remove(run_set *set, uint64_t start, uint64_t end);

// The index of the first run that ends after an address.
size_t runs_after(const run_set *set, uint64_t address);

// The run that holds an address, or NULL. Valid until the set changes.
run *runs_at(const run_set *set, uint64_t address);

// Joins neighbours whose labels have been made the same.
void runs_join(run_set *set);
