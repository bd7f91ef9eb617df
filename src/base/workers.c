// Counts, starts and joins the threads.
#include "base/workers.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

#include "base/numbers.h"

int workers_for(uint64_t work_ns, uint64_t pieces, int most) {
    // They start one after another, so the best number is the root of the work in starts.
    uint64_t threads = 1;
    while (threads < pieces && threads < CPU_SETSIZE &&
           (threads + 1) * threads * WORKER_START_NS < work_ns)
        threads++;
    cpu_set_t allowed;
    if (threads > 1 && !most)
        most = sched_getaffinity(0, sizeof allowed, &allowed) ? 1 : CPU_COUNT(&allowed);
    return threads > 1 ? (int)min64((int64_t)threads, most) : 1;
}

void workers_run(int threads, void *(*work)(void *state), void *state) {
    pthread_t *others = threads > 1 ? malloc(sizeof *others * (size_t)threads) : NULL;
    int started = 0;
    if (others) {
        // The program's signals are not for these threads.
        sigset_t all, before;
        sigfillset(&all);
        sigdelset(&all, SIGBUS);
        sigdelset(&all, SIGSEGV);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        while (started < threads - 1 && !pthread_create(&others[started], NULL, work, state))
            started++;
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    work(state);
    while (started) pthread_join(others[--started], NULL);
    free(others);
}
