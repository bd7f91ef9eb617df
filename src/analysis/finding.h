// A finding: one cause of lost time or memory, where it is, and what fixing it saves.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "analysis/measure/framework_pools.h"
#include "analysis/measure/tensors.h"

#define NOT_MEASURED INT64_C(-1)

enum {
    FINDING_MAX_SITES = 5,
    FINDING_MAX_POOLS = 4,
    FINDING_MAX_ADDITIONS = 2,
    FINDING_MAX_OTHERS = 3
};

// Why a line is among a finding's sites. Only the first kind has a cost of its own.
typedef enum {
    SITE_COSTS,
    SITE_CALLS,    // the first site
    SITE_LOOPS,    // it begins the loop that is at fault
    SITE_SWITCHES, // it sets the switch that the advice is about
    SITE_WORKS,    // a loader's workers spend their time in it
    SITE_SWAPS,    // it changed the allocator
    SITE_KEEPS,    // it may be what keeps the first site's results alive
    SITE_WAITS,    // a thread waits there while the program hangs
    SITE_PART_COUNT,
} site_part;

typedef struct {
    uint32_t site, library; // the library frame, or 0
    int64_t count, cost_ns, size_bytes;
    uint8_t part; // site_part
} finding_site;

typedef struct {
    uint32_t pool;
    int64_t used_bytes, reserved_bytes;
} finding_pool;

// One time that a finding's cause cost something. It is the calls of one thread from `first` to
// `last`, or else a piece of the GPU's work.
typedef struct {
    int64_t cost_ns; // 0 if there is none
    uint32_t first, last;
    uint32_t work;
    uint32_t sample;    // of a wait that made no call, or 0
    bool with_pause;    // it begins in the pause before `first`
    bool ends_in_pause; // and it ends in the one before `last`, which is then no part of it
} finding_occurrence;

// Which sentence tells the evidence.
typedef enum {
    SHAPE_NONE,
    SHAPE_SUBTREE, // a part of the program, with all that it does
    SHAPE_LOOP,
    SHAPE_WAITS,
    SHAPE_COPIES,
    SHAPE_SERIAL_COPIES,
    SHAPE_LAUNCHES,
    SHAPE_PAUSES,
    SHAPE_LATE_BATCHES,
    SHAPE_ALLOCATIONS,
    SHAPE_WAITING_FREES,
    SHAPE_REMAPPING,
    SHAPE_BARRIER,
    SHAPE_SHARED_STREAM,
    SHAPE_SMALL_KERNELS,
    SHAPE_SLOW_KERNELS,
    SHAPE_COLLECTIVES,
    SHAPE_STRAGGLER,
    SHAPE_EXCESS, // a pool that is too large even at its peak
    SHAPE_HOARD,  // one that idles while others allocate
    SHAPE_GROWTH,
    SHAPE_TENSORS, // that a fix takes out of the peak
    SHAPE_PLAN,    // likewise, of a part of what a compiler planned
    SHAPE_REFUSAL,
    SHAPE_POOL_REFUSAL,
    SHAPE_HANG,
    SHAPE_COUNT,
} finding_shape;

// What the diagnosis saw, for the advice to put into words. A shape uses only some of the figures.
typedef struct {
    finding_shape shape;
    const char *words;    // the name of the rows of advice
    const known_row *row; // or else the row itself
    const char *fix;      // the name of rows whose advice stands in for theirs, or NULL
    const char *additions[FINDING_MAX_ADDITIONS]; // likewise, of advice that follows it
    const char *others[FINDING_MAX_OTHERS];       // likewise, of fixes that would do as well
    const known_row *library;                     // whose advice applies
    uint32_t call, stack;                         // the costliest
    clue_set clues;                               // of that
    uint8_t state;                                // likewise, if it is a pause: a sample_state
    uint32_t worker_stack;                        // where a loader's workers spent most time
    uint32_t largest_copy;
    uint32_t work;          // the longest of the slow kernels
    int64_t left_ns;        // what they would take
    uint32_t frame;         // a loop's first line
    uint32_t before, after; // the calls around the costliest kind of pause
    int64_t host_ns, paused_ns, waited_ns, run_ns, size_bytes;
    int64_t launches, copies, waits, rounds, entries;
    int64_t allocations, frees, held_calls, threads;
    int64_t exposed_ns, extra_ns; // of collectives or copies, and of a straggler's other kernels
    uint32_t swap;                // that took a library off its pool
    memory_kind memory;
    uint32_t pool, other_pool; // that the advice is about, and one that wants its memory
    pool_size sizing;          // that the advice gives
    finding_pool refuser;      // the pool that refused an allocation, as it was then
    int64_t held_bytes, needed_bytes;
    int64_t first_bytes, last_bytes; // of memory that grows
    tensor_role role;                // of most of the tensors
    uint32_t form;                   // of the largest
    int64_t parts;                   // into which a batch is cut
    bool is_in_most_steps;           // of a known cause
    bool is_pile;                    // some line keeps them
} finding_evidence;

// Whether a step that ran out of memory would fit after a fix.
typedef enum { FITS_UNASKED, FITS_NOT, FITS_PERHAPS, FITS_SURELY } fix_fit;

typedef struct {
    const char *kind;   // as in the JSON
    const char *cause;  // finer than the kind
    const char *reason; // for out_of_memory, why there was none; or NULL
    const char *fix;    // for that or a leak, the cause of memory_use whose fix it gives; or NULL
    char title[128], detail[640], advice[640];
    const char *assumption;                     // on which the saving rests, or NULL
    uint32_t path;                              // the innermost that holds all of it
    uint32_t waited_for;                        // the kernel, or 0
    uint32_t refused_block, refused_pool_block; // for out_of_memory, one of the two
    int64_t count, blocked_ns;
    int64_t saving_ns, step_saving_ns, saving_bytes; // or NOT_MEASURED
    int64_t alone_saving_ns;      // without the fixes before it, if there are any; or NOT_MEASURED
    int64_t alone_step_saving_ns; // the same for each step, where `alone_saving_ns` is measured
    int64_t p99_after_ns;         // with its fix alone, if that moves the tail; or NOT_MEASURED
    int64_t delayed_steps;        // how many of the slow ones it accounts for, or 0
    bool leads;                   // it goes before those that only save time
    int64_t batch_size;           // that would fill the GPU, or NOT_MEASURED
    finding_site sites[FINDING_MAX_SITES]; // the most costly first
    size_t site_count;
    finding_pool pools[FINDING_MAX_POOLS]; // the one that it is about first
    size_t pool_count;
    int64_t moment_ns; // for idle_pool, when they were so
    finding_evidence evidence;
    finding_occurrence typical, worst; // half of the cost went in cheaper ones than the typical
    int64_t worth_ns;                  // by which it is ranked
    int weight;                        // of its saving in the ranking
    fix_fit fits;
    bool is_trade_off;           // it saves memory at the price of time, or of other results
    bool is_stragglers;          // nearly all of its cost is on the rank that the others wait for
    bool is_provisional;         // it stands only if its fix saves enough by itself
    size_t candidate;            // that it came from
    size_t turn;                 // its fix was replayed on top of those with a lower one
    bool follows_unreported_fix; // one of those saved too little to be a finding
} finding;

typedef VEC(finding) finding_list;

static inline finding finding_of_kind(const char *kind) {
    return (finding){.kind = kind,
                     .cause = kind,
                     .saving_ns = NOT_MEASURED,
                     .step_saving_ns = NOT_MEASURED,
                     .saving_bytes = NOT_MEASURED,
                     .alone_saving_ns = NOT_MEASURED,
                     .p99_after_ns = NOT_MEASURED,
                     .batch_size = NOT_MEASURED};
}

// A field of the knowledge's row for a finding, or of the nearest row that has it; or NULL.
const char *finding_field(const matcher *known, const finding *f, row_field field);

// The same for the rows of another name, such as its `fix`.
const char *finding_field_of(const matcher *known, const finding *f, const char *name,
                             row_field field);

// The first `try` in the rows that its advice comes from, or NULL. Unlike other fields it is not
// inherited, since a library that gives its own advice has its own fix.
const char *finding_trial(const matcher *known, const finding *f);

// What its fix saves if it is the only one made.
static inline int64_t finding_alone_ns(const finding *f) {
    return f->alone_saving_ns == NOT_MEASURED ? f->saving_ns : f->alone_saving_ns;
}

static inline void finding_add_pool(finding *f, uint32_t pool, int64_t used_bytes,
                                    int64_t reserved_bytes) {
    if (f->pool_count < FINDING_MAX_POOLS)
        f->pools[f->pool_count++] = (finding_pool){pool, used_bytes, reserved_bytes};
}

// Puts a site after the costliest ones, but among the three that a report shows.
static inline void finding_show_site(finding *f, finding_site site) {
    size_t place = f->site_count < 2 ? f->site_count : 2;
    f->site_count += f->site_count < FINDING_MAX_SITES;
    memmove(&f->sites[place + 1], &f->sites[place], (f->site_count - place - 1) * sizeof site);
    f->sites[place] = site;
}

// Puts a site last, unless it is there already, or is unknown beside known ones.
static inline void finding_add_site(finding *f, finding_site site) {
    for (size_t i = 0; i < f->site_count; i++)
        if (f->sites[i].site == site.site) return;
    if (f->site_count < FINDING_MAX_SITES && (site.site || !f->site_count))
        f->sites[f->site_count++] = site;
}
