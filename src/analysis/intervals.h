// Sets of moments, kept as sorted intervals that neither overlap nor touch.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

typedef struct {
    int64_t start_ns, end_ns;
} interval;

// All zeroes is the empty set.
typedef VEC(interval) interval_set;

// Intervals must arrive in order of start.
status intervals_add(interval_set *set, int64_t start_ns, int64_t end_ns);

int64_t intervals_total_ns(const interval_set *set);
bool intervals_contain(const interval_set *set, int64_t time_ns);

// The index of the first interval that ends after a moment, or the count.
size_t intervals_after(const interval_set *set, int64_t time_ns);

// How much of [start_ns, end_ns) is in the set.
int64_t intervals_within_ns(const interval_set *set, int64_t start_ns, int64_t end_ns);

// Whether the set has any of [start_ns, end_ns), or the start of one that is empty.
bool intervals_meet(const interval_set *set, int64_t start_ns, int64_t end_ns);

// How much of the set lies before a moment. `totals_ns` has that for each interval's start, and for
// the end, so that a long span costs no more than a short one.
int64_t intervals_before_ns(const interval_set *set, const int64_t *totals_ns, int64_t time_ns);

// The size of the intersection, in one sweep over both.
int64_t intervals_common_ns(const interval_set *a, const interval_set *b);
