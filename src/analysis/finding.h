// A finding: one cause of lost time or memory, where it is, and what fixing it saves.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

#define NOT_MEASURED INT64_C(-1)

enum { FINDING_MAX_SITES = 5 };

typedef struct {
    uint32_t site, library; // the library frame, or 0
    int64_t count, cost_ns, size_bytes;
    bool is_caller; // not a cost of its own: the line that calls the first site
} finding_site;

typedef struct {
    const char *kind;  // as in the JSON
    const char *cause; // finer than the kind
    char title[128], detail[640], advice[640];
    const char *assumption;                     // on which the saving rests, or NULL
    uint32_t path;                              // the innermost that holds all of it
    uint32_t waited_for;                        // the kernel, or 0
    uint32_t refused_block, refused_pool_block; // for out_of_memory, one of the two
    int64_t count, blocked_ns;
    int64_t saving_ns, step_saving_ns, saving_bytes; // or NOT_MEASURED
    int64_t alone_saving_ns; // without the fixes before it, for the top finding; or NOT_MEASURED
    int64_t batch_size;      // that would fill the GPU, or NOT_MEASURED
    finding_site sites[FINDING_MAX_SITES]; // the most costly first
    size_t site_count;
    size_t turn; // its fix was replayed on top of those with a lower one
} finding;

typedef VEC(finding) finding_list;
