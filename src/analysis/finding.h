// A finding: one cause of lost time or memory, where it is, and what fixing it saves.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/vec.h"

#define NOT_MEASURED INT64_C(-1)

enum { FINDING_MAX_SITES = 5, FINDING_MAX_POOLS = 4 };

typedef struct {
    uint32_t site, library; // the library frame, or 0
    int64_t count, cost_ns, size_bytes;
    bool is_caller; // not a cost of its own: the line that calls the first site
} finding_site;

typedef struct {
    uint32_t pool;
    int64_t used_bytes, reserved_bytes;
} finding_pool;

typedef struct {
    const char *kind;   // as in the JSON
    const char *cause;  // finer than the kind
    const char *reason; // for out_of_memory, why there was none; or NULL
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
    uint32_t swap_site; // the one among them that only changed the allocator, or 0
    finding_pool pools[FINDING_MAX_POOLS]; // the one that it is about first
    size_t pool_count;
    int64_t moment_ns;           // for idle_pool, when they were so
    size_t row;                  // in the table of findings, if it saves time
    size_t turn;                 // its fix was replayed on top of those with a lower one
    bool follows_unreported_fix; // one of those saved too little to be a finding
} finding;

typedef VEC(finding) finding_list;

static inline void finding_add_pool(finding *f, uint32_t pool, int64_t used_bytes,
                                    int64_t reserved_bytes) {
    if (f->pool_count < FINDING_MAX_POOLS)
        f->pools[f->pool_count++] = (finding_pool){pool, used_bytes, reserved_bytes};
}

static inline bool finding_site_is_swap(const finding *f, const finding_site *site) {
    return f->swap_site && site->site == f->swap_site && !site->is_caller;
}

// Puts a site after the costliest ones, but among the three that a report shows.
static inline void finding_show_site(finding *f, finding_site site) {
    size_t place = f->site_count < 2 ? f->site_count : 2;
    f->site_count += f->site_count < FINDING_MAX_SITES;
    memmove(&f->sites[place + 1], &f->sites[place], (f->site_count - place - 1) * sizeof site);
    f->sites[place] = site;
}
