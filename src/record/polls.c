// Tells waiting from working by what the thread does between its queries.
#include "record/polls.h"

#include "base/clock.h"

// For each query: a watchdog sleeps for longer, and useful work takes more of the CPU.
#define LONGEST_PERIOD_NS (5 * MILLISECOND_NS)
#define MOST_CPU_NS (100 * MICROSECOND_NS)

bool poll_answered(poll_spell *spell, const void *handle, bool ready, int64_t since_ns) {
    if (spell->handle != handle || spell->since_ns != since_ns) spell->refusals = 0;
    if (!ready) {
        if (!spell->refusals)
            *spell = (poll_spell){handle, since_ns, clock_now_ns(),
                                  clock_read_ns(CLOCK_THREAD_CPUTIME_ID), 0};
        spell->refusals++;
        return false;
    }
    int64_t refusals = spell->refusals;
    spell->refusals = 0;
    return refusals >= 2 && clock_now_ns() - spell->start_ns <= refusals * LONGEST_PERIOD_NS &&
           clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - spell->start_cpu_ns <= refusals * MOST_CPU_NS;
}
