// A lock for a few instructions' work. Uncontended it costs one atomic operation, where a mutex
// costs two. All zeroes is an open one.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef _Atomic unsigned spin_lock;

// What a held lock contains. It changes in a forked child, which opens the locks of lost threads.
extern unsigned spin_held;

void spin_wait(spin_lock *lock);

static inline bool spin_try(spin_lock *lock) {
    return atomic_exchange_explicit(lock, spin_held, memory_order_acquire) != spin_held;
}

static inline void spin_acquire(spin_lock *lock) {
    if (!spin_try(lock)) spin_wait(lock);
}

static inline void spin_release(spin_lock *lock) {
    atomic_store_explicit(lock, 0, memory_order_release);
}
