// Shares one piece of work between threads that last only as long as it does.
#pragma once

#include <stdint.h>

enum { WORKER_START_NS = 40000 };

// How many threads are worth starting, of `most`, which may be 0 for all that the process may use.
int workers_for(uint64_t work_ns, uint64_t pieces, int most);

// Runs `work` on this thread and on up to `threads` - 1 others, and waits for all.
void workers_run(int threads, void *(*work)(void *state), void *state);
