// What the kinds of finding share. Each one edits the model to apply its fix, blames the calls that
// it changed, asks what that saved, and leaves the evidence for the advice.
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"
#include "analysis/diagnose/occurrences.h"
#include "analysis/diagnose/pauses.h"
#include "analysis/diagnose/slow_steps.h"
#include "analysis/measure/value_trail.h"
#include "analysis/replay/replay.h"

typedef struct {
    finding_site totals;
    uint32_t call, stack; // the costliest
    clue_set clues;       // of that
    uint8_t state;        // likewise, if it is a pause: a sample_state
    int64_t costliest_ns;
    uint32_t library_us; // the cost of totals.library
    bool outlasts_start_up;
} blamed_site;

typedef struct search search;

// A cause that is to be tried. `find` applies its fix to the model, and may be called again.
typedef struct candidate candidate;
struct candidate {
    const char *kind;
    status (*find)(search *s, const candidate *c);
    int weight;
    const known_row *row; // of a known cause
    bool is_one_off;
    const char *cause; // of a loop, with its figures
    uint32_t loop;
    int64_t rounds;
    int64_t entries; // into the loop, or into the known cause
    uint32_t fault;  // of the tail, plus 1; or 0
};

typedef VEC(candidate) candidate_list;

typedef struct {
    int64_t window_ns, step_ns;
    bool is_worthwhile;
} saving;

typedef struct {
    model_call call;
    uint32_t number;
} saved_call;

// A known cause's wait for a library's own threads, which is part of the pause before a call.
typedef struct {
    pause_part part;
    uint32_t previous; // the same thread's call before
    int64_t other_ns;  // the rest of the time until those threads were done
} delegated_wait;

struct search {
    analysis *a;
    const profile *p;
    replay replay;
    model *m;

    VEC(uint8_t) marks;          // by call
    VEC(const known_row *) gpus; // by device: its peak rates, or NULL

    interval under_way; // after start-up
    pause_list pauses;
    VEC(bool) grows; // by site: its pauses are longer with every step
    VEC(delegated_wait) delegated_waits;
    slow_steps slow;
    bool samples_python; // the recorder did so in this profile
    int64_t dispatch_ns; // the longest gap that is only the way from one operation to the next
    uint32_t backstage_from, backstage_until; // the last run of such calls that was looked at
    status failure;                           // of a function that cannot return one

    candidate_list candidates;
    uint16_t candidate;        // the one under way, plus 1
    VEC(uint16_t) owners;      // by call: the candidate that has claimed it, plus 1
    VEC(uint16_t) work_owners; // likewise by work, once any has been claimed
    VEC(saved_call) undone;    // how to take back the claims of the one under way
    bool is_measuring;         // a finding is being replayed again, for `measured` alone
    saving measured;
    int64_t window_ns, steady_ns; // the shortest that the fixes so far have given
    bool has_stale_times;         // the last replay was of another model
    bool has_unreported_fix;      // the model has one that saved too little to mention

    // The finding under way.
    finding draft;
    VEC(blamed_site) sites;           // by site
    map library_us;                   // by site and library frame
    map waiting_stacks;               // by the stack of a call, where a thread last slept before it
    VEC(int64_t) awaited;             // by kernel: the time that blamed calls waited for it
    int64_t blamed_ns, stragglers_ns; // in all, and on the rank that the others wait for
    occurrence_tally occurrences;
    blamed_site top; // once it is judged
};

enum {
    MARK_IN_WINDOW = 1,
    MARK_REPEATS = 2,
    MARK_HOT = 4,
    MARK_WAITED_FOR = 8,
    MARK_UNDER_WAY = 16,
    MARK_PAUSE_UNDER_WAY = 32,
    MARK_IN_RUN = 64,         // the gap before it is dispatch, in a run of launches
    MARK_AFTER_KERNELS = 128, // its process launches no more of them
};

status search_init(search *s, analysis *a);

// Findings about time need this as well.
status search_start_replay(search *s);

void search_free(search *s);

// Fills in `marks`.
status search_mark_calls(search *s);

// Fills in `delegated_waits`.
status delegated_waits_find(search *s);

// Undoes every fix. The claims on calls stay. Those on work go, so that a fix which is replayed
// first gets all the kernels that it can speed up.
status search_restart(search *s);

// Makes the replay's `times` those of the model as it stands.
status search_refresh_times(search *s);
void search_begin(search *s, const char *kind);

// The `fault` of the candidate under way.
static inline uint32_t search_fault(const search *s) {
    return s->candidates.at[s->candidate - 1].fault;
}

// Of the window and the steady state, without the recorder's cost.
static inline int64_t search_shortest_span_ns(const search *s) {
    return min64(s->a->unrecorded_ns, s->a->steps.unrecorded_ns);
}

static inline bool search_covers(const search *s, uint32_t call) {
    return s->marks.at[call] & MARK_IN_WINDOW;
}

// Whether a call, or the whole pause before it, comes after start-up and within the window.
static inline bool search_is_under_way(const search *s, uint32_t call, bool with_pause) {
    return s->marks.at[call] & (with_pause ? MARK_PAUSE_UNDER_WAY : MARK_UNDER_WAY);
}

// A first step that is not slow enough to count as start-up still does much for the first time.
static inline bool search_is_in_first_step(const search *s, uint32_t call) {
    const step_table *steps = &s->a->steps;
    return steps->starts.count > 2 && call >= steps->starts.at[0] && call < steps->starts.at[1];
}

// What comes before a server's first request only rehearses, unless it is most of the program.
static inline bool search_is_servers_warm_up(const search *s, uint32_t call) {
    const latency_table *table = &s->a->latency;
    return table->unit == TIMED_REQUESTS && table->steps.count &&
           call < table->steps.at[0].first_call &&
           table->steps.at[0].first_call < s->p->calls.count / 2;
}

// Whether a call is in the window and unclaimed, and its line comes round again and again with
// kernels launched in between. Set-up and teardown loops do not.
static inline bool search_repeats(const search *s, uint32_t call) {
    return search_covers(s, call) && s->marks.at[call] & MARK_REPEATS &&
           (!s->owners.at[call] || s->owners.at[call] == s->candidate);
}

// That, or it comes between launches and either waits long or is in a program with no loop at all.
static inline bool search_is_hot(const search *s, uint32_t call) {
    return search_covers(s, call) && s->marks.at[call] & MARK_HOT && !s->owners.at[call];
}

static inline const stack_site *search_site_of(const search *s, uint32_t call) {
    return &s->a->sites.of_host_stack.at[s->p->calls.at[call].stack];
}

// Where the finding under way points, for what happened in a stack.
const stack_site *search_place_to_blame(const search *s, uint32_t stack);

// Whether a call is made by a library's own thread in a Python program. What holds such a thread
// up shows, with a line to point at, on the Python thread.
static inline bool search_is_backstage(const search *s, uint32_t call) {
    return s->samples_python && !search_site_of(s, call)->site;
}

// The longest work that a call started.
static inline const work_row *search_work_of(const search *s, uint32_t call) {
    return &s->p->work.at[s->a->waits.of_call.at[call].work];
}

// The call itself, or for a backstage one the program's next, on whose behalf it was likely made.
uint32_t search_on_behalf_of(search *s, uint32_t call);

static inline clue_set search_clues_of(const search *s, uint32_t call) {
    return clues_of_call(s->p, &s->a->sites, &s->a->waits, call);
}

// The row of the known cause that clues show, or NULL.
static inline const known_row *search_cause_of(const search *s, clue_set clues) {
    return matcher_verdict(s->a->sites.known, clues).cause;
}

// Whether a role is played inside the user's innermost line. An import or an optimiser that is
// outside that line has only called back into the program.
bool search_part_has_role(const search *s, const pause_part *part, role wanted);

// A module is imported once, even where the import stands inside a loop's function.
static inline bool search_is_importing(const search *s, const pause_part *part) {
    return search_part_has_role(s, part, ROLE_IMPORTING);
}

static inline bool search_has_role(const search *s, uint32_t call, role wanted) {
    return matcher_has_role(s->a->sites.known, search_clues_of(s, call), wanted);
}

// How much of the gap before a call its thread was ready to run, but had no core.
int64_t search_coreless_ns(const search *s, uint32_t call);

// Whether a part of a pause of that length is a framework's own upkeep on the way to a launch.
bool search_is_dispatch(const search *s, const pause_part *part, int64_t pause_ns);

// How much of the gap before a call is other work than dispatching it.
int64_t search_host_work_ns(const search *s, uint32_t call);

// The sync that a library makes part of a copy, as PyTorch's .to() and .item() do; or 0.
uint32_t search_built_in_sync(const search *s, uint32_t copy);

// Counts one occurrence at a call, whose whole duration the host was blocked.
void search_blame_blocked(search *s, uint32_t call);

// The same, with some other measure of its cost.
void search_blame_wait(search *s, uint32_t call, int64_t cost_ns);

// Counts one occurrence at a call that did not block.
void search_blame(search *s, uint32_t call, int64_t cost_ns);

// Counts one occurrence at the line to which a piece of work is owed.
void search_blame_work(search *s, const work_row *work, int64_t cost_ns);

// Counts one occurrence at the call that made a block.
void search_blame_block(search *s, const block_row *block);
void search_blame_pool_block(search *s, const pool_block_row *block);

// Counts one occurrence of a wait that made no call, in the pause before `call`.
void search_blame_pause(search *s, uint32_t call, int64_t start_ns, int64_t end_ns);

// Lets the pause before a call be shown as an occurrence at the site of `stack`.
void search_note_pause(search *s, uint32_t stack, uint32_t call, int64_t cost_ns);

// Adds to a site without counting an occurrence. `call` is the nearest one.
void search_charge(search *s, uint32_t stack, uint32_t call, int64_t cost_ns, int64_t size_bytes);

// The same for a part of a pause, and with counting it.
void search_charge_part(search *s, const pause_part *part, int64_t cost_ns);
void search_blame_part(search *s, const pause_part *part, int64_t cost_ns);

// Replays the edited model. `found` is the new finding, for its words to be filled in, or NULL when
// it saves too little to mention.
status search_judge_time(search *s, finding **found);

// Adds the draft as a finding about memory.
status search_keep(search *s, finding **found);

// Names the cause of a finding, and notes the evidence for its advice. `words` names the rows of
// advice, where that is not the cause's own name.
void search_conclude_as(const search *s, finding *f, const char *cause, const char *words,
                        finding_shape shape);

static inline void search_conclude(const search *s, finding *f, const char *cause,
                                   finding_shape shape) {
    search_conclude_as(s, f, cause, cause, shape);
}

// Puts one of the user's lines among the first three sites, unless it is there.
void search_show_line(const search *s, finding *f, uint32_t frame, site_part part);

// Adds the line that sets the switch which the finding's advice is about, if there is one.
void search_show_switch(const search *s, finding *f);

// Gives the allocator finding a better fix where the frameworks' pools show one, and may add the
// line that swapped an allocator to its sites.
void allocator_consult_pools(const search *s, finding *f);

// The innermost loop around the costliest pause, if it has nothing to do with the GPU; or 0.
uint32_t search_loop_on_host(const search *s);

// Fills in `grows`, once the pauses have been measured.
status search_mark_growing_sites(search *s);

// Those of the second kind come later: known causes whose work moves to another thread, the
// program's main loop, and slow kernels that fusing would mend too.
status propose_known_causes(search *s, candidate_list *candidates, bool late_ones);
status propose_item_loops(search *s, candidate_list *candidates, bool main_ones);
status propose_slow_kernels(search *s, candidate_list *candidates, bool late_ones);

status find_slow_kernels(search *s, const candidate *c);
status find_written_attention(search *s, const candidate *c);
status find_memory_passes(search *s, const candidate *c);
status find_known_cause(search *s, const candidate *c);
status find_item_loop(search *s, const candidate *c);
status find_round_trips(search *s, const candidate *c);
status find_needless_uploads(search *s, const candidate *c);
status find_made_inputs(search *s, const candidate *c);
status find_growing_array(search *s, const candidate *c);
status find_repeated_prefix(search *s, const candidate *c);
status find_unused_gradients(search *s, const candidate *c);
status find_padding(search *s, const candidate *c);
status find_slow_workers(search *s, const candidate *c);
status find_allocator(search *s, const candidate *c);
status find_default_stream(search *s, const candidate *c);
status find_pageable_copy(search *s, const candidate *c);
status find_host_sync(search *s, const candidate *c);
status find_blocking_launches(search *s, const candidate *c);
status find_exposed_copy(search *s, const candidate *c);
status find_small_batch(search *s, const candidate *c);
status find_launch_bound(search *s, const candidate *c);
status find_host_bound(search *s, const candidate *c);
status find_exposed_comm(search *s, const candidate *c);
status find_idle_pool(search *s, const candidate *c);
status find_leak(search *s, const candidate *c);
status find_out_of_memory(search *s, const candidate *c);
