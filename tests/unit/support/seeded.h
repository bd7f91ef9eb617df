// Random numbers that are the same on every machine, so that a failure's seed reproduces it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// SplitMix64. Any value is a good seed.
typedef struct {
    uint64_t state;
} seeded;

static inline uint64_t draw_bits(seeded *r) {
    uint64_t z = r->state += UINT64_C(0x9E3779B97F4A7C15);
    z = (z ^ z >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    z = (z ^ z >> 27) * UINT64_C(0x94D049BB133111EB);
    return z ^ z >> 31;
}

// Both ends included.
static inline int64_t draw_between(seeded *r, int64_t low, int64_t high) {
    return low + (int64_t)(draw_bits(r) % (uint64_t)(high - low + 1));
}

static inline uint32_t draw_below(seeded *r, uint64_t count) {
    return (uint32_t)(draw_bits(r) % count);
}

static inline bool draw_chance(seeded *r, unsigned percent) {
    return draw_below(r, 100) < percent;
}
