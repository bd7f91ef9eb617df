// Recognises a thread that waits for the GPU by asking again and again whether it is done.
// Frameworks make very many lone queries, and those are not recorded.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A run of queries of one stream or event that were all answered "not ready".
typedef struct {
    const void *handle;
    int64_t since_ns; // the end of the thread's last traced call; a later one breaks the run
    int64_t start_ns, start_cpu_ns;
    int64_t refusals;
} poll_spell;

// Notes a query's answer. True when it ends a spell that was a wait, and not a look now and then
// between pieces of other work. For the calling thread's own spell only.
bool poll_answered(poll_spell *spell, const void *handle, bool ready, int64_t since_ns);
