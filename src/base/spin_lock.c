// The contended path of a spin lock.
#include "base/spin_lock.h"

#include <pthread.h>
#include <sched.h>

#include "base/clock.h"

enum { SPINS = 64, YIELDS = 256, MAX_PAUSES = 16 };

unsigned spin_held = 1;

void spin_wait(spin_lock *lock) {
    for (unsigned tries = 0;; tries += tries < SPINS + YIELDS) {
        if (tries < SPINS)
            for (unsigned i = 0; i <= tries && i < MAX_PAUSES; i++) __builtin_ia32_pause();
        else if (tries < SPINS + YIELDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){0, 50 * MICROSECOND_NS}, NULL);
        if (atomic_load_explicit(lock, memory_order_relaxed) != spin_held && spin_try(lock)) return;
    }
}

static void after_fork_in_child(void) {
    spin_held++;
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(NULL, NULL, after_fork_in_child);
}
