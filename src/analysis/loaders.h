// Tells from a stack what a thread is doing for a PyTorch DataLoader that has worker processes.
#pragma once

#include "profile/profile.h"

typedef enum {
    LOADER_NONE,
    LOADER_WAITING,   // for a batch that no worker has finished
    LOADER_RECEIVING, // a finished one
    LOADER_RESUMING,  // persistent workers, for another epoch
    LOADER_RESTARTING,
} loader_phase;

loader_phase loader_phase_of(const profile *p, uint32_t stack);

// The same, remembered in `known`, which has a byte for each stack and starts as zeroes.
static inline loader_phase loader_phase_cached(const profile *p, uint32_t stack, uint8_t *known) {
    if (!known[stack]) known[stack] = 1 + loader_phase_of(p, stack);
    return known[stack] - 1;
}
