// The clock of every recorded time.
#pragma once

#include <stdint.h>
#include <time.h>

#include "base/numbers.h"

static inline int64_t clock_read_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_NS + now.tv_nsec;
}

// Monotonic, and the same in every process of a machine.
static inline int64_t clock_now_ns(void) {
    return clock_read_ns(CLOCK_MONOTONIC);
}
