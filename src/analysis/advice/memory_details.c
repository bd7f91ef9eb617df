// The evidence for findings about allocating and holding memory.
#include "analysis/advice/advice.h"
#include "base/units.h"

const char *const advice_role_titles[HOLDS_COUNT] = {
    [HOLDS_WEIGHTS] = "weights",
    [HOLDS_GRADIENTS] = "gradients",
    [HOLDS_STATE] = "optimiser state",
    [HOLDS_ACTIVATIONS] = "activations",
    [HOLDS_CACHE] = "caches",
    [HOLDS_INPUTS] = "inputs",
    [HOLDS_RESULTS] = "kept results",
    [HOLDS_DATA] = "other arrays",
    [HOLDS_TEMPORARIES] = "temporaries",
    [HOLDS_WORKSPACE] = "workspaces",
    [HOLDS_UNKNOWN] = "small tensors, and rounding",
};

static void add_held_calls(finding *f) {
    if (f->evidence.held_calls)
        ADD_DETAIL(f, " Meanwhile %s calls of other threads could not enter the driver.",
                   count_text(f->evidence.held_calls).text);
}

void detail_allocations(const analysis *a, finding *f) {
    SET_TEXT(f->detail, "%s allocations and %s frees, such as %s, spent %s in the driver.",
             count_text(f->evidence.allocations).text, count_text(f->evidence.frees).text,
             advice_call_name(a, f), duration_text(f->blocked_ns).text);
    add_held_calls(f);
}

void detail_waiting_frees(const analysis *a, finding *f) {
    const finding_evidence *seen = &f->evidence;
    SET_TEXT(f->detail, "%s, %s, waited %s%s. Allocating and freeing took another %s.",
             advice_call_name(a, f), times_text(seen->frees).text,
             duration_text(seen->waited_ns).text, advice_awaited(a, f).text,
             duration_text(f->blocked_ns - seen->waited_ns).text);
    add_held_calls(f);
}

void detail_remapping(const analysis *a, finding *f) {
    (void)a;
    SET_TEXT(f->detail, "Unmapping the pool's memory and mapping it again, %s, took %s.",
             times_text(f->evidence.allocations).text, duration_text(f->blocked_ns).text);
}

void detail_excess(const analysis *a, finding *f) {
    const pool_use *use = &a->whole_pools.at[f->evidence.pool];
    SET_TEXT(f->detail, "%.80s reserved %s, but never had more than %s in use.",
             pool_title(a->p, f->evidence.pool), size_text(use->peak_reserved_bytes).text,
             size_text(use->peak_bytes).text);
}

void detail_hoard(const analysis *a, finding *f) {
    const finding_pool *pool = &f->pools[0];
    SET_TEXT(f->detail,
             "At %s, %.80s had %s in use of the %s that it reserved. The peak is %s, where %s "
             "would do.",
             duration_text(f->moment_ns).text, pool_title(a->p, pool->pool),
             size_text(pool->used_bytes).text, size_text(pool->reserved_bytes).text,
             size_text(f->evidence.held_bytes).text, size_text(f->evidence.needed_bytes).text);
}

void detail_growth(const analysis *a, finding *f) {
    const finding_evidence *seen = &f->evidence;
    (void)a;
    SET_TEXT(f->detail, "It grew by %s a step, from %s to %s over %s steps.",
             size_text(seen->size_bytes).text, size_text(seen->first_bytes).text,
             size_text(seen->last_bytes).text, count_text(seen->rounds).text);
}

static void add_fit(finding *f, const char *subject) {
    static const char *const verdicts[] = {
        [FITS_NOT] = "would not be enough by itself",
        [FITS_PERHAPS] = "would have got further, and may be enough",
        [FITS_SURELY] = "would have made the step fit",
    };
    if (f->fits) ADD_DETAIL(f, " %s %s.", subject, verdicts[f->fits]);
}

void detail_tensors(const analysis *a, finding *f) {
    const finding_evidence *seen = &f->evidence;
    const char *form = profile_text(a->p, seen->form);
    SET_TEXT(f->detail, "At the peak, this is %s in %s block%s of %s",
             size_text(seen->size_bytes).text, count_text(f->count).text, f->count > 1 ? "s" : "",
             advice_role_titles[seen->role]);
    if (*form)
        ADD_DETAIL(f, ", %s%.*s]", f->count > 1 ? "the largest " : "",
                   (int)min64((int64_t)strcspn(form, "]"), 80), form);
    ADD_DETAIL(f, ". The peak would go from %s to %s.", size_text(seen->held_bytes).text,
               size_text(seen->needed_bytes).text);
    add_fit(f, "That");
}

void detail_plan(const analysis *a, finding *f) {
    const finding_evidence *seen = &f->evidence;
    if (seen->role == HOLDS_DATA)
        SET_TEXT(f->detail,
                 "The compiled function makes %s of results beside the arguments that "
                 "they replace",
                 size_text(seen->size_bytes).text);
    else
        SET_TEXT(f->detail, "The compiled function needs %s while it runs",
                 size_text(seen->size_bytes).text);
    if (seen->form)
        ADD_DETAIL(f, ", and its largest value is %.80s", profile_text(a->p, seen->form));
    ADD_DETAIL(f, ". The peak would go from %s to about %s.", size_text(seen->held_bytes).text,
               size_text(seen->needed_bytes).text);
}

// The roles that a training step has are named even when they are minor.
static void add_contents(const analysis *a, finding *f) {
    const pool_contents *contents = &a->at_failure;
    if (!contents_have_roles(contents)) return;
    const char *lead = " In use were ";
    for (size_t holds = 0; holds < HOLDS_UNKNOWN; holds++) {
        int64_t least_bytes = contents->used_bytes / (holds <= HOLDS_ACTIVATIONS ? 1000 : 50);
        if (contents->role_bytes[holds] <= least_bytes) continue;
        ADD_DETAIL(f, "%s%s of %s", lead, size_text(contents->role_bytes[holds]).text,
                   advice_role_titles[holds]);
        lead = ", ";
    }
    if (*lead == ',') ADD_DETAIL(f, ".");
    if (a->room.needed_bytes > a->room.capacity_bytes)
        ADD_DETAIL(f, " The step needs %s %s, and can have %s.",
                   a->room.is_lower_bound ? "at least" : "about",
                   size_text(a->room.needed_bytes).text, size_text(a->room.capacity_bytes).text);
    add_fit(f, "The fix below");
}

// How often it happened, and what the pools held, but for one that has been spoken of.
static void add_circumstances(const analysis *a, finding *f) {
    if (f->count > 1) ADD_DETAIL(f, " Allocations failed %s.", times_text(f->count).text);
    for (const finding_pool *pool = f->pools; pool < f->pools + f->pool_count; pool++)
        if (pool->reserved_bytes && pool->pool != f->evidence.refuser.pool)
            ADD_DETAIL(f, " %.30s had %s in use of %s reserved.", pool_title(a->p, pool->pool),
                       size_text(pool->used_bytes).text, size_text(pool->reserved_bytes).text);
    add_contents(a, f);
}

void detail_refusal(const analysis *a, finding *f) {
    const block_row *failed = &a->p->blocks.at[f->refused_block];
    const char *call = sites_call_name(&a->sites, a->p, &a->p->calls.at[failed->call]);
    int64_t capacity_bytes = a->p->devices.at[failed->device].memory_bytes;
    bool on_device = failed->memory == MEMORY_DEVICE && capacity_bytes;
    if (failed->size_bytes)
        SET_TEXT(f->detail, "%s asked for %s at %s, when the program held %s%s%s.", call,
                 size_text(failed->size_bytes).text, duration_text(failed->start_ns).text,
                 size_text(f->evidence.held_bytes).text, on_device ? " of the GPU's " : "",
                 on_device ? size_text(capacity_bytes).text : "");
    else
        SET_TEXT(f->detail, "%s was refused at %s; the trace does not say for how much.", call,
                 duration_text(failed->start_ns).text);
    add_circumstances(a, f);
}

void detail_pool_refusal(const analysis *a, finding *f) {
    const pool_block_row *failed = &a->p->pool_blocks.at[f->refused_pool_block];
    const finding_pool *held = &f->evidence.refuser;
    char reserved[64] = "";
    if (a->p->pools.at[failed->pool].layer == LAYER_POOL)
        SET_TEXT(reserved, " and %s reserved", size_text(held->reserved_bytes).text);
    SET_TEXT(f->detail, "%.80s could not allocate %s at %s, with %s in use%s.",
             pool_title(a->p, failed->pool),
             failed->size_bytes ? size_text(failed->size_bytes).text : "more",
             duration_text(failed->start_ns).text, size_text(held->used_bytes).text, reserved);
    add_circumstances(a, f);
}
