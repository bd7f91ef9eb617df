// Rounding sizes and addresses to a multiple of any grain.
#pragma once

#include <stdint.h>

static inline uint64_t round_down(uint64_t value, uint64_t grain) {
    return value / grain * grain;
}

static inline uint64_t round_up(uint64_t value, uint64_t grain) {
    return round_down(value + grain - 1, grain);
}
