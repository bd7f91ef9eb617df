// Makes findings of the faults behind a tail, and predicts the 99th percentile after any fix.
#include "analysis/diagnose/tail.h"

#include "analysis/diagnose/claims.h"
#include "analysis/replay/step_lengths.h"
#include "analysis/thresholds.h"

// A fix moves the tail if the 99th percentile falls by more than it differs from run to run, and
// the delayed steps gain this share of their extra time beyond what every step gains. Up to four
// faults of one size then each count.
enum { LEAST_FALL_PERCENT = 20, LEAST_RELIEF_ONE_IN = 4 };

// A call that the fault's own finder has already made free is not blamed a second time.
static void claim_extra_call(search *s, const spent_time *spent) {
    const model_call *now = &s->m->calls.at[spent->call];
    bool is_done = now->own_ns < spent->host_ns || now->run_ns < spent->run_ns;
    model_call *call =
        is_done ? claims_keep_for_undoing(s, spent->call) : claim_call(s, spent->call);
    s->owners.at[spent->call] = s->candidate;
    if (!is_done && spent->run_ns) search_charge(s, spent->stack, spent->call, spent->run_ns, 0);
    model_shorten(call, (int64_t)((double)spent->host_ns * (double)spent->keeps));
    if (spent->run_ns) edit_drop_job(call);
}

// Without samples, a long gap has only the call after it to show where it was.
static void claim_extra_gap(search *s, const spent_time *spent) {
    if (spent->host_ns > s->dispatch_ns) search_blame(s, spent->call, spent_extra_ns(spent));
    s->draft.evidence.host_ns += spent_extra_ns(spent);
    model_shorten_gap(claims_keep_for_undoing(s, spent->call), spent_extra_ns(spent));
}

static bool is_unclaimed(const search *s, const spent_time *spent) {
    if (spent->where == SPENT_IN_PART) return !s->pauses.at[spent->number].owner;
    if (spent->where == SPENT_IN_DELEGATED_WAIT) return s->m->calls.at[spent->call].after != 0;
    return !s->owners.at[spent->call];
}

static void claim_extra(search *s, spent_time *spent) {
    if (!s->is_measuring) spent->is_taken = is_unclaimed(s, spent);
    if (!spent->is_taken) return;
    if (spent->where == SPENT_IN_CALL) claim_extra_call(s, spent);
    if (spent->where == SPENT_IN_GAP) claim_extra_gap(s, spent);
    if (spent->where == SPENT_IN_PART) claim_pause(s, &s->pauses.at[spent->number], spent->keeps);
    if (spent->where == SPENT_IN_DELEGATED_WAIT)
        claim_delegated_wait(s, &s->delegated_waits.at[spent->number]);
}

static bool is_plain(const search *s, uint32_t call, call_kind kind) {
    return s->p->calls.at[call].kind == kind && !(s->p->calls.at[call].flags & CALL_ASYNC);
}

// What a delayed step gives back to the driver, the next steps have to ask for again. Each of its
// frees is taken to cause one allocation before `until`.
static void claim_refills(search *s, const delayed_step *step, uint32_t until) {
    size_t frees = 0;
    for (size_t k = step->first; k < step->end; k++) {
        const spent_time *spent = &s->slow.extras.at[k];
        frees += spent->where == SPENT_IN_CALL && is_plain(s, spent->call, CALL_FREE);
    }
    for (uint32_t i = s->a->latency.steps.at[step->step].end_call; frees && i < until; i++) {
        if (!is_plain(s, i, CALL_ALLOCATE) || !claim_is_open(s, s->owners.at[i])) continue;
        frees--;
        // One that takes less than this has been given a pool already.
        if (s->m->calls.at[i].own_ns >= MICROSECOND_NS) claim_and_edit(s, i, EDIT_DROP, 0);
    }
}

void tail_claim_extras(search *s) {
    const slow_steps *slow = &s->slow;
    const latency_table *table = &s->a->latency;
    const delayed_step *last = NULL;
    for (size_t i = 0; search_fault(s) && i < slow->delayed.count; i++) {
        const delayed_step *step = &slow->delayed.at[i];
        if (step->fault + 1 != search_fault(s)) continue;
        for (size_t k = step->first; k < step->end; k++) claim_extra(s, &slow->extras.at[k]);
        if (last) claim_refills(s, last, table->steps.at[step->step].first_call);
        last = step;
    }
    if (last) claim_refills(s, last, vec_last(&table->steps).end_call);
}

// What the extra time of a fault's steps consists of.
typedef struct {
    int64_t all_ns, upload_ns, coreless_ns;
} fault_makeup;

static bool is_bulk_upload(const search *s, uint32_t call) {
    return s->m->calls.at[call].engine == ENGINE_UPLOAD &&
           search_work_of(s, call)->size_bytes >= BULK_BYTES;
}

static fault_makeup makeup_of(const search *s) {
    const slow_steps *slow = &s->slow;
    fault_makeup makeup = {0};
    uint32_t last_gap = 0;
    for (const delayed_step *step = slow->delayed.at; step < slow->delayed.at + slow->delayed.count;
         step++) {
        for (size_t i = step->first; step->fault + 1 == search_fault(s) && i < step->end; i++) {
            const spent_time *spent = &slow->extras.at[i];
            makeup.all_ns += spent_extra_ns(spent);
            if (spent->where == SPENT_IN_CALL && is_bulk_upload(s, spent->call))
                makeup.upload_ns += spent_extra_ns(spent);
            if (spent->where != SPENT_IN_PART || spent->call == last_gap) continue;
            makeup.coreless_ns += search_coreless_ns(s, last_gap = spent->call);
        }
    }
    return makeup;
}

// So many waits in each slow step are those of a loop over elements, and not of its layers.
enum { LOOPED_WAITS = 100 };

static void conclude_work(const search *s, finding *f) {
    uint32_t loop = search_loop_on_host(s);
    bool is_on_gpu = f->evidence.run_ns > f->evidence.host_ns;
    search_conclude_as(s, f, "rare_work", is_on_gpu ? "rare_kernels" : "rare_work", SHAPE_SUBTREE);
    if (is_on_gpu)
        f->kind = "slow_kernel";
    else if (is_bulk_upload(s, f->evidence.largest_copy))
        f->evidence.additions[0] = "rare_input";
    else if (loop)
        f->evidence.additions[0] = "host_loop";
    else if (f->evidence.waits >= LOOPED_WAITS * (int64_t)s->slow.delayed.count)
        f->evidence.additions[0] = "element_loop";
}

// The advice goes only as far as the evidence: an upload, a wait, or a loop on the host.
static status find_rare_work(search *s, const candidate *c) {
    (void)c;
    tail_claim_extras(s);
    finding *f;
    TRY(claims_judge(s, &f));
    if (!f) return STATUS_OK;
    fault_makeup makeup = makeup_of(s);
    if (2 * makeup.upload_ns > makeup.all_ns) {
        bool is_pinned = search_work_of(s, f->evidence.largest_copy)->from == MEMORY_PINNED;
        f->kind = is_pinned ? "exposed_copy" : "pageable_copy";
        search_conclude(s, f, "rare_upload", SHAPE_SUBTREE);
    } else if (4 * makeup.coreless_ns > 3 * makeup.all_ns) {
        // Real work that shares its core with one other thread also waits for half of the time.
        search_conclude(s, f, "crowded_cores", SHAPE_SUBTREE);
    } else if (s->top.state == SAMPLE_LOCKED || s->top.state == SAMPLE_SLEEPING ||
               s->top.state == SAMPLE_IO) {
        search_conclude_as(s, f, "rare_work", "host_wait", SHAPE_SUBTREE);
    } else {
        conclude_work(s, f);
    }
    return STATUS_OK;
}

// A fault that strikes fewer than one step in two hundred cannot be much of the slowest 1%, and is
// left to the other finders.
static bool is_worth_trying(const search *s, const tail_fault *fault) {
    return fault->steps >= max64(RECURRING_ROUNDS, (int64_t)s->a->latency.sorted.count / 200);
}

status propose_tail_faults(search *s, candidate_list *candidates, bool late_ones) {
    (void)late_ones;
    const slow_steps *slow = &s->slow;
    if (!s->a->latency.has_tail || !s->a->latency.serves) return STATUS_OK;
    size_t first = candidates->count;
    for (uint32_t i = 0; i < slow->faults.count; i++) {
        const tail_fault *fault = &slow->faults.at[i];
        if (!is_worth_trying(s, fault)) continue;
        candidate added = {"host_bound", find_rare_work, PLAIN_FIX, fault->row, .fault = i + 1};
        if (fault->row) added.kind = fault->row->fields[FIELD_KIND];
        if (fault->row) added.find = find_known_cause;
        if (fault->allocates) added.kind = "allocator";
        if (fault->allocates) added.find = find_allocator;
        TRY(vec_push(candidates, added));
        // The costliest goes first, and so gets what its steps share with others.
        for (candidate *at = &vec_last(candidates);
             at > candidates->at + first &&
             slow->faults.at[at[-1].fault - 1].extra_ns < fault->extra_ns;
             at--) {
            at[0] = at[-1];
            at[-1] = added;
        }
    }
    return STATUS_OK;
}

// A long delay leaves traces that no edit reaches, such as cold caches and the samples at its
// edges, and a hundredth of a compile is more than a whole request. So a step whose delay the fix
// has mostly removed takes as long as one with the same work that never had it.
// The step after it finds the caches cold too: after a checkpoint on an H100, such steps took 10%
// to 40% longer than the median (spectra_autoencoder in tests/blind).
static void mend_steps(slow_steps *slow, const latency_table *table, uint32_t fault) {
    for (size_t i = 0; i < slow->delayed.count; i++) {
        const delayed_step *step = &slow->delayed.at[i];
        int64_t *after_ns = &slow->after.at[step->step];
        if (step->fault + 1 != fault ||
            2 * (*after_ns - step->expected_ns) >= slow->lengths.at[step->step] - step->expected_ns)
            continue;
        *after_ns = min64(*after_ns, step->expected_ns);
        const timed_step *next = &table->steps.at[step->step + 1];
        if (step->step + 1 < table->steps.count && !next->has_more_work && !next->cause)
            after_ns[1] = min64(after_ns[1], slow->median_ns);
    }
}

status tail_predict(search *s, finding *f) {
    slow_steps *slow = &s->slow;
    const latency_table *table = &s->a->latency;
    if (!table->has_tail) return STATUS_OK;
    TRY(step_lengths_read(&slow->after, &s->replay, table));
    mend_steps(slow, table, search_fault(s));
    TRY(tail_sort(s, &slow->after));
    int64_t usual_gain_ns = max64(slow->median_ns - percentile_of(&slow->sorted, 50), 0);
    int64_t p99_ns = percentile_of(&slow->sorted, 99), relief_ns = 0, relieved = 0;
    for (size_t i = 0; i < slow->delayed.count; i++) {
        const delayed_step *step = &slow->delayed.at[i];
        int64_t gain_ns = slow->lengths.at[step->step] - slow->after.at[step->step] - usual_gain_ns;
        relief_ns += clamp64(gain_ns, 0, step->extra_ns);
        relieved += gain_ns >= step->extra_ns / LEAST_RELIEF_ONE_IN;
    }
    bool falls =
        100 * (table->unrecorded_p99_ns - p99_ns) >= LEAST_FALL_PERCENT * table->unrecorded_p99_ns;
    bool relieves = relief_ns >= slow->extra_ns / LEAST_RELIEF_ONE_IN;
    // Of two faults that each reach the slowest 1%, neither moves it alone, and both matter.
    f->leads = table->serves && (search_fault(s) ? falls || relieves : falls && relieves);
    if (falls && (relieves || search_fault(s))) f->p99_after_ns = p99_ns;
    if (f->leads || f->p99_after_ns != NOT_MEASURED) f->delayed_steps = relieved;
    return STATUS_OK;
}
