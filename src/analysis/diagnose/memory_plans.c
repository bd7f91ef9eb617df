// memory_use for a pool that shows no tensors, from what its compiler planned for the function that
// needs most. docs/findings.md says what each fix is taken to save.
#include <ctype.h>

#include "analysis/diagnose/memory_edits.h"
#include "analysis/diagnose/memory_use.h"

// A loop that is checkpointed keeps only what it carries, and layers keep their inputs. The second
// figure is what PyTorch's `stored_activations` case of tests/memory_use saved.
#define LOOP_SHARE 0.9
#define LAYERS_SHARE 0.7

typedef struct {
    analysis *a;
    const plan_row *plan;
    int64_t peak_bytes;
} planner;

static double needs_of(const plan_row *plan) {
    return (double)plan->argument_bytes + (double)plan->output_bytes + (double)plan->scratch_bytes;
}

static bool is_name_part(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

static bool has_name(const char *text, const char *name, size_t size) {
    for (const char *at = text; *at; at++)
        if (!strncmp(at, name, size) && !is_name_part(at[size]) &&
            (at == text || !is_name_part(at[-1])))
            return true;
    return false;
}

// Whether a line assigns to a name that it also passes on, or may do so on the lines that follow.
static bool replaces_argument(const char *line) {
    const char *right = strstr(line, " = "), *arguments = right ? strchr(right, '(') : NULL;
    if (!arguments) return false;
    for (const char *name = line; name < right; name++) {
        size_t size = 0;
        while (is_name_part(name[size]) || name[size] == '.') size++;
        if (size && has_name(arguments, name, size)) return true;
        name += size;
    }
    return !arguments[1];
}

static status offer(const planner *n, const char *cause, tensor_role holds, int64_t size_bytes,
                    double share) {
    analysis *a = n->a;
    const plan_row *plan = n->plan;
    bool is_scratch = holds != HOLDS_DATA;
    finding found = finding_of_kind("memory_use");
    found.cause = cause;
    found.is_trade_off = is_scratch;
    found.saving_bytes = min64((int64_t)((double)size_bytes * share), n->peak_bytes);
    if (!memory_use_is_worthwhile(a, n->peak_bytes, found.is_trade_off, found.saving_bytes))
        return STATUS_OK;
    uint32_t stack = is_scratch ? plan->largest_stack : plan->call_stack;
    const stack_site *sites = a->sites.of_stack.at;
    found.evidence =
        (finding_evidence){.shape = SHAPE_PLAN,
                           .words = cause,
                           .library = known_pool_of_row(a->p, a->tensors.pool)->library,
                           .stack = stack,
                           .clues = matcher_stack(a->sites.known, plan->call_stack),
                           .size_bytes = is_scratch ? plan->scratch_bytes : size_bytes,
                           .pool = a->tensors.pool,
                           .held_bytes = n->peak_bytes,
                           .needed_bytes = n->peak_bytes - found.saving_bytes,
                           .role = holds,
                           .form = is_scratch ? plan->largest : 0,
                           .parts = 2};
    found.count = 1;
    if (a->tensors.refusal) found.fits = FITS_PERHAPS;
    finding_add_site(&found,
                     (finding_site){sites[stack].site, .count = 1, .size_bytes = size_bytes});
    finding_add_site(&found, (finding_site){sites[plan->call_stack].site, .part = SITE_CALLS});
    // A library may have wrapped the function in one of its own.
    uint32_t definition = sites[plan->definition_stack].site;
    if (!is_scratch && sites_is_users(&a->sites, a->p, definition))
        finding_add_site(&found, (finding_site){definition, .part = SITE_SWITCHES});
    return vec_push(&a->findings, found);
}

// While it tunes a function, a compiler holds copies of its largest values, which shrink with them.
static int64_t brief_bytes(const planner *n) {
    const analysis *a = n->a;
    int64_t resting_bytes = n->peak_bytes;
    EACH_ROW(level, &a->p->pool_levels)
        if (level->pool == a->tensors.pool &&
            level->start_ns > a->whole_pools.at[level->pool].peak_ns)
            resting_bytes = min64(resting_bytes, level->used_bytes);
    int64_t kept_bytes = max64(resting_bytes, n->plan->argument_bytes) + n->plan->output_bytes;
    return clamp64(n->peak_bytes - kept_bytes, n->plan->scratch_bytes,
                   n->plan->scratch_bytes + min64(n->plan->largest_bytes, n->plan->scratch_bytes));
}

static status offer_all(const planner *n) {
    const plan_row *plan = n->plan;
    const analysis *a = n->a;
    uint32_t caller = a->sites.frames.at[a->sites.of_stack.at[plan->call_stack].site];
    if (replaces_argument(profile_text(a->p, a->p->frames.at[caller].text)))
        TRY(offer(n, "undonated_arguments", HOLDS_DATA,
                  min64(plan->reusable_bytes, plan->output_bytes), 1));
    tensor_role holds = plan->has_backward ? HOLDS_ACTIVATIONS : HOLDS_TEMPORARIES;
    bool is_outsized = plan->largest_bytes >= plan->scratch_bytes / PIECES;
    if (plan->has_backward && (plan->is_stacked || !is_outsized))
        TRY(offer(n, "stored_activations", holds, plan->scratch_bytes,
                  plan->is_stacked ? LOOP_SHARE : LAYERS_SHARE));
    else if (is_outsized)
        TRY(offer(n, "large_temporaries", holds, brief_bytes(n), 1 - 1.0 / PIECES));
    return plan->has_backward ? offer(n, "large_batch", holds, plan->scratch_bytes, 0.5)
                              : STATUS_OK;
}

// A function that was compiled and never called may need more than there ever was in use.
status memory_plans_find(analysis *a) {
    const profile *p = a->p;
    uint32_t pool = a->tensors.pool;
    if (!pool || p->plans.count == 1) return STATUS_OK;
    planner n = {a, p->plans.at, a->whole_pools.at[pool].peak_bytes};
    if (a->tensors.refusal)
        n.peak_bytes = max64(n.peak_bytes, a->at_failure.used_bytes +
                                               p->pool_blocks.at[a->tensors.refusal].size_bytes);
    EACH_ROW(plan, &p->plans)
        if (plan->process == p->pools.at[pool].process && needs_of(plan) > needs_of(n.plan) &&
            plan->scratch_bytes <= n.peak_bytes)
            n.plan = plan;
    return needs_of(n.plan) >= (double)n.peak_bytes / 2 ? offer_all(&n) : STATUS_OK;
}
