// Tries the candidates. Each fix is replayed on top of those before it, so that time is blamed once
// and the savings add up, and then by itself, which is what ranks it.
//
// Each call and each sampled pause belongs to one finding. Known causes take theirs first, then
// growing and needless work, loops over items, round trips, needless uploads and inputs made on the
// host, and then the plain symptoms. `host_work` gets what is left.
#include "analysis/diagnose/findings.h"

#include "analysis/diagnose/memory_use.h"
#include "analysis/diagnose/tail.h"
#include "analysis/thresholds.h"
#include "base/progress.h"

static status find_memory_use(search *s, const candidate *c) {
    (void)c;
    TRY(memory_use_find(s->a));
    memory_use_merge_leak(s->a);
    return STATUS_OK;
}

// Findings are replayed by themselves until about this many calls have been, which takes a second.
#define ALONE_CALLS INT64_C(6000000)

// Causes come before symptoms, and of the symptoms those with the plainer fix come first. A row has
// either one candidate, or a function that proposes some.
static const struct {
    candidate only;
    status (*propose)(search *s, candidate_list *candidates, bool late_ones);
    bool late_ones;
} stages[] = {
    {.only = {"host_bound", find_slow_workers, PLAIN_FIX}},
    {.only = {"host_sync", find_blocking_launches, PLAIN_FIX}},
    {.propose = propose_tail_faults},
    {.propose = propose_known_causes},
    {.only = {"slow_kernel", find_growing_array, PLAIN_FIX}},
    {.only = {"slow_kernel", find_repeated_prefix, GUESSED_FIX}},
    {.only = {"slow_kernel", find_unused_gradients, PLAIN_FIX}},
    {.only = {"slow_kernel", find_padding, PLAIN_FIX}},
    {.propose = propose_item_loops},
    {.only = {"host_sync", find_round_trips, GUESSED_FIX}},
    {.only = {"pageable_copy", find_needless_uploads, PLAIN_FIX}},
    {.only = {"host_bound", find_made_inputs, GUESSED_FIX}},
    {.only = {"allocator", find_allocator, PLAIN_FIX}},
    {.only = {"default_stream", find_default_stream, PLAIN_FIX}},
    {.only = {"pageable_copy", find_pageable_copy, PLAIN_FIX}},
    {.only = {"host_sync", find_host_sync, GUESSED_FIX}},
    {.propose = propose_known_causes, .late_ones = true},
    {.only = {"exposed_copy", find_exposed_copy, GUESSED_FIX}},
    {.only = {"slow_kernel", find_written_attention, PLAIN_FIX}},
    {.propose = propose_slow_kernels},
    {.only = {"slow_kernel", find_memory_passes, GUESSED_FIX}},
    {.propose = propose_slow_kernels, .late_ones = true},
    {.only = {"small_batch", find_small_batch, LAST_RESORT}},
    {.propose = propose_item_loops, .late_ones = true},
    {.only = {"launch_bound", find_launch_bound, LAST_RESORT}},
    {.only = {"host_bound", find_host_bound, LAST_RESORT}},
    {.only = {"exposed_comm", find_exposed_comm, LAST_RESORT}},
};

// These come last, and need no replay of the time.
static const candidate memory_candidates[] = {
    {"idle_pool", find_idle_pool, .weight = PLAIN_FIX},
    {"leak", find_leak, .weight = PLAIN_FIX},
    {"memory_use", find_memory_use, .weight = PLAIN_FIX},
    {"out_of_memory", find_out_of_memory, .weight = PLAIN_FIX},
};

// Steps go on for as long as the job runs, and start-up and the end come once. So the part of a
// saving that lies outside the steps counts by its share of the run, and the rest by that of them.
static int64_t worth_of(const analysis *a, const finding *f) {
    int64_t saving_ns = finding_alone_ns(f);
    if (saving_ns <= 0) return saving_ns;
    int64_t step_ns =
        f->alone_saving_ns == NOT_MEASURED ? f->step_saving_ns : f->alone_step_saving_ns;
    int64_t steps = (int64_t)a->steps.starts.count;
    bool is_divided = !step_ns || (steps && step_ns != NOT_MEASURED);
    int64_t inside_ns = is_divided ? clamp64(step_ns * steps, 0, saving_ns) : saving_ns;
    double scope = (double)a->steps.unrecorded_ns / (double)max64(a->unrecorded_ns, 1);
    return (int64_t)(((double)inside_ns + (double)(saving_ns - inside_ns) * scope) * f->weight);
}

static int64_t tail_left_ns(const finding *f) {
    return f->p99_after_ns == NOT_MEASURED ? INT64_MAX : f->p99_after_ns;
}

static int more_important_first(const void *a, const void *b) {
    const finding *x = a, *y = b;
    int by_failure = !strcmp(y->kind, "out_of_memory") - !strcmp(x->kind, "out_of_memory");
    if (by_failure) return by_failure;
    // After a failure, what would have made the step fit matters more than any time.
    int by_fit = (y->fits > FITS_NOT) - (x->fits > FITS_NOT);
    if (by_fit) return by_fit;
    // Whoever waits for a request notices the slowest ones, however little they add up to.
    if (x->leads != y->leads) return y->leads - x->leads;
    if (x->leads && tail_left_ns(x) != tail_left_ns(y))
        return compare64(tail_left_ns(x), tail_left_ns(y));
    if (x->worth_ns != y->worth_ns) return compare64(y->worth_ns, x->worth_ns);
    if (x->saving_ns != y->saving_ns) return compare64(y->saving_ns, x->saving_ns);
    if (x->is_trade_off != y->is_trade_off) return x->is_trade_off - y->is_trade_off;
    if (x->saving_bytes != y->saving_bytes) return compare64(y->saving_bytes, x->saving_bytes);
    return strcmp(x->kind, y->kind);
}

static void rank(analysis *a) {
    for (size_t i = 0; i < a->findings.count; i++)
        a->findings.at[i].worth_ns = worth_of(a, &a->findings.at[i]);
    vec_sort(&a->findings, more_important_first);
}

static status try_candidate(search *s, size_t number) {
    const candidate *c = &s->candidates.at[number];
    search_begin(s, c->kind);
    s->candidate = (uint16_t)(number + 1);
    s->draft.candidate = number;
    s->draft.weight = c->weight;
    return c->find(s, c);
}

// The first fix has been replayed by itself already. measure_alone does so for the others.
static status try_anew(search *s, size_t number) {
    size_t count = s->a->findings.count;
    bool is_first = !count && !s->has_unreported_fix;
    TRY(try_candidate(s, number));
    if (s->a->findings.count == count) return STATUS_OK;
    finding *f = &s->a->findings.at[count];
    if (search_fault(s)) TRY(tail_add_lines(s, f));
    return is_first && f->saving_ns > 0 ? tail_predict(s, f) : STATUS_OK;
}

static status discover_memory(search *s) {
    for (size_t i = 0; i < COUNT_OF(memory_candidates); i++) {
        TRY(vec_push(&s->candidates, memory_candidates[i]));
        TRY(try_candidate(s, s->candidates.count - 1));
    }
    rank(s->a);
    return s->a->sites.known->failure;
}

static status discover(search *s) {
    size_t tried = 0;
    for (size_t i = 0; i < COUNT_OF(stages); i++) {
        progress_show("Replaying", (int64_t)i, COUNT_OF(stages));
        if (stages[i].propose)
            TRY(stages[i].propose(s, &s->candidates, stages[i].late_ones));
        else
            TRY(vec_push(&s->candidates, stages[i].only));
        for (; tried < s->candidates.count; tried++) TRY(try_anew(s, tried));
    }
    return STATUS_OK;
}

// Replays a finding's fix on the model as it stands.
static status measure(search *s, const finding *f) {
    size_t count = s->a->findings.count;
    s->is_measuring = true;
    s->measured = (saving){0};
    TRY(try_candidate(s, f->candidate));
    s->a->findings.count = count;
    return STATUS_OK;
}

static bool is_replayed(const finding *f) {
    return f->saving_ns > 0 || f->is_provisional;
}

// People try one fix at a time, so each is ranked by what it saves without the others.
static status measure_alone(search *s, finding_list *findings) {
    int64_t replays = max64(ALONE_CALLS / (int64_t)s->p->calls.count, 1);
    size_t kept = 0;
    for (size_t i = 0; i < findings->count; i++) {
        bool is_first = !findings->at[i].turn && !findings->at[i].follows_unreported_fix;
        if (is_replayed(&findings->at[i]) && !is_first && replays-- > 0) {
            TRY(search_restart(s));
            TRY(measure(s, &findings->at[i]));
            findings->at[i].alone_saving_ns = s->measured.window_ns;
            findings->at[i].alone_step_saving_ns = s->measured.step_ns;
            findings->at[i].is_provisional &= !s->measured.is_worthwhile;
            if (s->measured.window_ns > 0) TRY(tail_predict(s, &findings->at[i]));
        }
        if (!findings->at[i].is_provisional) findings->at[kept++] = findings->at[i];
    }
    findings->count = kept;
    return STATUS_OK;
}

static bool were_replayed_in_order(const finding_list *findings) {
    const finding *last = NULL;
    for (const finding *f = findings->at; f < findings->at + findings->count; f++) {
        if (f->saving_ns <= 0 && f->alone_saving_ns <= 0) continue;
        if (last ? f->turn < last->turn : f->alone_saving_ns > 0) return false;
        last = f;
    }
    return true;
}

// Replays the fixes again in the order in which they are listed, so that the first one's saving is
// its own, and each other's is what it adds.
static status measure_in_order(search *s, finding_list *findings) {
    if (were_replayed_in_order(findings) || s->p->calls.count > ALONE_CALLS / 2) return STATUS_OK;
    size_t turn = 0;
    TRY(search_restart(s));
    for (size_t i = 0; i < findings->count; i++) {
        if (findings->at[i].alone_saving_ns == NOT_MEASURED) {
            if (findings->at[i].saving_ns <= 0) continue;
            findings->at[i].alone_saving_ns = findings->at[i].saving_ns;
            findings->at[i].alone_step_saving_ns = findings->at[i].step_saving_ns;
        }
        TRY(measure(s, &findings->at[i]));
        finding *f = &findings->at[i];
        f->saving_ns = s->measured.window_ns;
        f->step_saving_ns = s->measured.step_ns;
        if (f->evidence.shape == SHAPE_SLOW_KERNELS && s->draft.count) {
            f->count = s->draft.count;
            f->evidence.run_ns = s->draft.evidence.run_ns;
            f->evidence.left_ns = s->draft.evidence.left_ns;
        }
        f->turn = turn++;
        if (!f->turn) f->alone_saving_ns = NOT_MEASURED;
    }
    return STATUS_OK;
}

static status search_all(search *s, analysis *a) {
    TRY(search_init(s, a));
    TRY(search_start_replay(s));
    TRY(tail_explain(s));
    // A run that died for lack of memory before it had steps has shown nothing of its speed.
    if (a->steps.starts.count || !a->tensors.refusal || !profile_run(a->p)->exit_status)
        TRY(discover(s));
    TRY(discover_memory(s));
    TRY(measure_alone(s, &a->findings));
    rank(a);
    TRY(measure_in_order(s, &a->findings));
    return a->sites.known->failure;
}

status findings_search(analysis *a) {
    search s = {0};
    status result = search_all(&s, a);
    tail_free(&s.slow);
    search_free(&s);
    return result;
}

status findings_search_memory(analysis *a) {
    search s = {0};
    status result = search_init(&s, a);
    if (result == STATUS_OK) result = discover_memory(&s);
    search_free(&s);
    return result;
}
