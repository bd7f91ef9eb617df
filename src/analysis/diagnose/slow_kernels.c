// slow_kernel, where a row of the knowledge describes the kernels and how much faster its fix makes
// them. The rows of several causes may match one kernel.
#include <math.h>

#include "analysis/diagnose/claims.h"
#include "analysis/diagnose/faster_kernels.h"
#include "analysis/measure/occupancy.h"
#include "analysis/thresholds.h"
#include "knowledge/kernel_names.h"
#include "knowledge/peak_rates.h"

// Spread over the GPU, a reduction or a scan takes several kernels.
#define SHORTEST_SPREAD_NS (25 * MICROSECOND_NS)

// An H200 starts a block in this time. CuPy's elementwise kernels are bound by that.
#define BLOCK_NS 0.6

// Rows of this rank or less are for what is left once passes have been fused.
enum { LATE_RANK = -2 };

// Of the kernels with one set of clues.
typedef struct {
    const known_row *row;
    int64_t cost_ns;
} tally;

typedef VEC(tally) tally_list;

// On a GPU whose rates are not known, nothing is promised.
static double at_rate_ns(const search *s, const char *rate, const work_row *work) {
    const char *type = kernel_type_of(s->a->sites.known, s->p->kernels.at[work->kernel].name);
    double before = peak_rate(kernel_gpu(s, work), type);
    double after = peak_rate(kernel_gpu(s, work), rate);
    return (double)kernel_length_ns(work) * (before > 0 && after > before ? before / after : 1);
}

static double spread_ns(const search *s, const work_row *work) {
    double share = occupancy_is_sliver(s->p, work) ? occupancy_fill(s->p, work) : 1;
    return fmax((double)kernel_length_ns(work) * share, SHORTEST_SPREAD_NS);
}

// Faster arithmetic does not move an operator's bytes any sooner.
static double moving_ns(const search *s, const work_row *work) {
    return kernel_moving_ns(s, work, kernel_work(s, work).size_bytes);
}

// A kernel keeps its blocks, whatever its type. Only a product gives way to quite another.
static double starting_ns(const search *s, const work_row *work) {
    if (matcher_has_role(s->a->sites.known, kernel_clues(s, work), ROLE_MATRIX_PRODUCT)) return 0;
    return BLOCK_NS * occupancy_blocks(&s->p->kernels.at[work->kernel]);
}

static bool has_rate(const known_row *row, const char *rate) {
    return row->fields[FIELD_RATE] && !strcmp(row->fields[FIELD_RATE], rate);
}

static int64_t left_ns(const search *s, const known_row *row, const work_row *work) {
    const char *rate = row->fields[FIELD_RATE];
    double run_ns = (double)kernel_length_ns(work), fast_ns;
    if (has_rate(row, "attention")) return kernel_in_fused_attention_ns(s, work);
    if (rate)
        fast_ns = fmax(has_rate(row, "whole") ? spread_ns(s, work) : at_rate_ns(s, rate, work),
                       moving_ns(s, work));
    else if (row->fields[FIELD_KEEPS])
        fast_ns = fmax(run_ns * row_share(row, FIELD_KEEPS), starting_ns(s, work));
    else
        return 0;
    return (int64_t)fmin(fmax(fast_ns, SHORTEST_FAST_NS), run_ns);
}

// The clues of a kernel that is open and that some row matches, or else 0.
static clue_set suspect_clues(const search *s, const work_row *work) {
    clue_set clues = kernel_is_open(s, work) ? kernel_clues(s, work) : 0;
    return matcher_verdict(s->a->sites.known, clues).slow ? clues : 0;
}

// Gives the time of those kernels, by their clues.
static status tally_suspects(const search *s, tally_list *by_clues) {
    EACH_ROW(work, &s->p->work) {
        clue_set clues = suspect_clues(s, work);
        if (clues >= by_clues->count) TRY(vec_resize(by_clues, clues + 1));
        if (clues) by_clues->at[clues].cost_ns += kernel_length_ns(work);
    }
    return STATUS_OK;
}

// Gives each set of clues its row of a cause, and returns their time with the costliest one's row.
static tally match_cause(const search *s, tally_list *by_clues, const char *cause) {
    tally all = {0};
    int64_t most_ns = 0;
    for (clue_set clues = 0; clues < by_clues->count; clues++) {
        tally *t = &by_clues->at[clues];
        t->row = t->cost_ns ? matcher_find(s->a->sites.known, clues, ROW_SLOW, cause) : NULL;
        if (!t->row) continue;
        all.cost_ns += t->cost_ns;
        if (t->cost_ns > most_ns) all.row = t->row;
        most_ns = max64(most_ns, t->cost_ns);
    }
    return all;
}

static int sooner_first(const void *a, const void *b) {
    const tally *x = a, *y = b;
    return x->row->rank != y->row->rank ? y->row->rank - x->row->rank
                                        : compare64(y->cost_ns, x->cost_ns);
}

static status tally_causes(const search *s, tally_list *by_clues, tally_list *causes) {
    const knowledge *known = s->a->sites.known->known;
    TRY(tally_suspects(s, by_clues));
    for (size_t i = 0; i < known->rows.count; i++) {
        const known_row *row = known->rows.at[i];
        tally all = row->kind == ROW_SLOW ? match_cause(s, by_clues, row->name) : (tally){0};
        if (all.row == row && claim_may_be_worthwhile(s, all.cost_ns)) TRY(vec_push(causes, all));
    }
    vec_sort(causes, sooner_first);
    return STATUS_OK;
}

status propose_slow_kernels(search *s, candidate_list *candidates, bool late_ones) {
    tally_list by_clues = {0}, causes = {0};
    status result = tally_causes(s, &by_clues, &causes);
    for (size_t i = 0; i < causes.count && result == STATUS_OK; i++) {
        const known_row *row = causes.at[i].row;
        candidate added = {"slow_kernel", find_slow_kernels,
                           row->fields[FIELD_ALLOWED] ? GUESSED_FIX : PLAIN_FIX, .row = row};
        if ((row->rank <= LATE_RANK) == late_ones) result = vec_push(candidates, added);
    }
    vec_free(&by_clues);
    vec_free(&causes);
    return result;
}

static bool may_save_enough(const search *s, const known_row *cause, const tally_list *by_clues) {
    int64_t saved_ns = 0;
    EACH_ROW(work, &s->p->work) {
        const known_row *row = by_clues->at[suspect_clues(s, work)].row;
        if (row) saved_ns += kernel_length_ns(work) - left_ns(s, row, work);
    }
    double least_ns = row_share(cause, FIELD_ALLOWED) * (double)search_shortest_span_ns(s);
    return (double)saved_ns >= least_ns && claim_may_be_worthwhile(s, saved_ns);
}

static status speed_up(search *s, const known_row *cause, tally_list *by_clues) {
    TRY(tally_suspects(s, by_clues));
    match_cause(s, by_clues, cause->name);
    if (!s->is_measuring && !may_save_enough(s, cause, by_clues)) return STATUS_OK;
    EACH_ROW(work, &s->p->work) {
        const known_row *row = by_clues->at[suspect_clues(s, work)].row;
        if (!row) continue;
        int64_t fast_ns = left_ns(s, row, work);
        bool is_replaced = has_rate(row, "attention") || has_rate(row, "whole");
        if (fast_ns != kernel_length_ns(work)) TRY(kernel_speed_up(s, work, fast_ns, is_replaced));
    }
    return kernels_conclude(s, cause->name, cause);
}

status find_slow_kernels(search *s, const candidate *c) {
    tally_list by_clues = {0};
    status result = speed_up(s, c->row, &by_clues);
    vec_free(&by_clues);
    return result;
}
