// Compares slow steps with typical ones, place by place. A place is a route of the user's lines,
// with the known cause that was at work there. A step that does more of the usual work may take
// longer everywhere, and what is left after allowing for that is its extra time.
#include <math.h>

#include "analysis/diagnose/search.h"
#include "analysis/thresholds.h"
#include "base/hash.h"

// So many typical steps give each place's mean to within a tenth or so. The slow ones are bounded
// too, since each is held against all the others.
enum { MOST_TYPICAL = 200, MOST_SLOW = 2000 };

// A place is usual if one typical step in ten makes a call there.
enum { USUAL_ONE_IN = 10 };

// A place has extra time beyond this many times its due. The host's work may grow with an input
// while the GPU's does not, so a step is always allowed twice the typical size. Eight times the
// mean is then beyond the 99th percentile of log-normal sizes with a sigma of up to 0.85.
enum { LEAST_EXCESS = 4, LARGE_SIZE = 2 };

// A fault does not cost the same each time, and once its worst steps are mended the milder ones are
// the tail. So a step of the slowest tenth also counts if it lost this share of a typical one, and
// made a call that only delayed steps make.
enum { LEAST_MILD_ONE_IN = 4, MILD_PERCENTILE = 90 };

typedef struct {
    int64_t host_ns, run_ns; // in all the typical steps
    uint32_t typical_steps;  // that made a call there
    uint32_t slow_steps;     // that ran a kernel there
    uint32_t odd_steps;      // of those: whose usual work was far larger or smaller than is typical
    uint32_t delayed_steps;  // that made a call there, if it is not usual
    size_t last_step;        // that was counted, plus 1
    int64_t step_ns;         // of the step under way
    size_t summed_step;      // for which that holds, plus 1
} place;

// How much of the usual work a step does.
typedef struct {
    double launches, run_ns, bytes;
} work_size;

typedef struct {
    size_t step;
    work_size size;
    bool is_typical, is_slow, is_long, is_delayed; // the third: of the slowest tenth
} compared_step;

typedef struct {
    slow_steps *slow;
    search *s;
    latency_table *table;
    VEC(compared_step) steps;
    size_t typical_count;
    bool takes_mild_ones;
    work_size typical; // the mean
    map numbers;       // of places, plus 1
    VEC(place) places;
    VEC(bool) usual_routes, usual_sites;
    VEC(int64_t) site_costs; // all zeroes between uses
    VEC(bool) has_steps;     // by thread
    map delegated_waits;
    spent_list spent;           // of the step under way
    VEC(uint32_t) spent_places; // and the place of each
} comparer;

static uint32_t route_of(const comparer *c, const spent_time *spent) {
    return c->table->routes.of_stack.at[spent->stack];
}

static status look_at(comparer *c, const compared_step *step) {
    TRY(step_spending_list(&c->spent, c->s, &c->table->steps.at[step->step], c->has_steps.at,
                           &c->delegated_waits));
    TRY(vec_resize(&c->spent_places, c->spent.count));
    for (size_t i = 0; i < c->spent.count; i++) {
        const spent_time *spent = &c->spent.at[i];
        uint64_t key = (uintptr_t)spent->cause + spent->allocates;
        uint32_t number = map_get_for(&c->numbers, route_of(c, spent), key);
        if (!number) {
            TRY(vec_resize(&c->places, c->places.count + 1));
            number = (uint32_t)c->places.count;
            TRY(map_put_for(&c->numbers, route_of(c, spent), key, number));
        }
        c->spent_places.at[i] = number - 1;
    }
    return STATUS_OK;
}

static place *place_of(const comparer *c, size_t spent) {
    return &c->places.at[c->spent_places.at[spent]];
}

static bool is_usual(const comparer *c, const place *at) {
    return (size_t)at->typical_steps * USUAL_ONE_IN >= c->typical_count;
}

// Gives whether the step had not been counted there before.
static bool visit(place *at, const compared_step *step) {
    bool is_new = at->last_step != step->step + 1;
    at->last_step = step->step + 1;
    return is_new;
}

static status learn_places(comparer *c, compared_step *step) {
    if (!step->is_typical) return STATUS_OK;
    TRY(look_at(c, step));
    for (size_t i = 0; i < c->spent.count; i++) {
        const spent_time *spent = &c->spent.at[i];
        place *at = place_of(c, i);
        at->host_ns += spent->host_ns;
        at->run_ns += spent->run_ns;
        if (spent->where != SPENT_IN_CALL || !visit(at, step)) continue;
        at->typical_steps++;
        for (uint32_t route = route_of(c, spent); route && is_usual(c, at);
             route = c->table->routes.routes.at[route].parent)
            c->usual_routes.at[route] = c->usual_sites.at[c->table->routes.routes.at[route].site] =
                true;
    }
    return STATUS_OK;
}

static work_size size_of_work(const comparer *c) {
    work_size size = {0};
    for (size_t i = 0; i < c->spent.count; i++) {
        const spent_time *spent = &c->spent.at[i];
        if (!spent->run_ns || spent->cause || !is_usual(c, place_of(c, i))) continue;
        size.launches++;
        size.run_ns += (double)spent->run_ns;
        size.bytes += (double)search_work_of(c->s, spent->call)->size_bytes;
    }
    return size;
}

static double ratio(double value, double typical) {
    return typical > 0 ? value / typical : 1;
}

static double scale_of(const comparer *c, work_size size) {
    return fmax(ratio(size.launches, c->typical.launches),
                fmax(ratio(size.run_ns, c->typical.run_ns), ratio(size.bytes, c->typical.bytes)));
}

static status size_typical_step(comparer *c, compared_step *step) {
    if (!step->is_typical) return STATUS_OK;
    TRY(look_at(c, step));
    step->size = size_of_work(c);
    c->typical.launches += step->size.launches / (double)c->typical_count;
    c->typical.run_ns += step->size.run_ns / (double)c->typical_count;
    c->typical.bytes += step->size.bytes / (double)c->typical_count;
    return STATUS_OK;
}

static status size_slow_step(comparer *c, compared_step *step) {
    if (step->is_typical) return STATUS_OK;
    TRY(look_at(c, step));
    step->size = size_of_work(c);
    if (!step->is_slow) return STATUS_OK;
    bool is_odd = scale_of(c, step->size) >= LARGE_SIZE ||
                  ratio(step->size.launches, c->typical.launches) * LARGE_SIZE < 1;
    for (size_t i = 0; i < c->spent.count; i++) {
        const spent_time *spent = &c->spent.at[i];
        place *at = place_of(c, i);
        if (!spent->run_ns || !search_work_of(c->s, spent->call)->kernel || !visit(at, step))
            continue;
        at->slow_steps++;
        at->odd_steps += is_odd;
    }
    return STATUS_OK;
}

// Kernels that only large steps run, or that stand in for the usual ones, are those steps' own
// work.
static bool is_other_work(const comparer *c, const place *at, const spent_time *spent) {
    return !spent->cause && !is_usual(c, at) && 4 * at->odd_steps > 3 * at->slow_steps;
}

// The usual kernels take as long as their input needs, so only the host's time can be extra there.
static int64_t suspect_run_ns(const comparer *c, const place *at, const spent_time *spent) {
    return spent->cause || !is_usual(c, at) ? spent->run_ns : 0;
}

static status list_extras(comparer *c, const compared_step *step, bool *has_other_work) {
    double scale = fmax(scale_of(c, step->size), 1);
    for (size_t i = 0; i < c->spent.count; i++) {
        place *at = place_of(c, i);
        if (at->summed_step != step->step + 1) at->step_ns = 0;
        at->summed_step = step->step + 1;
        at->step_ns += c->spent.at[i].host_ns + suspect_run_ns(c, at, &c->spent.at[i]);
    }
    for (size_t i = 0; i < c->spent.count; i++) {
        spent_time spent = c->spent.at[i];
        const place *at = place_of(c, i);
        *has_other_work |= is_other_work(c, at, &spent);
        double mean_ns =
            (double)(at->host_ns + (spent.cause ? at->run_ns : 0)) / (double)c->typical_count;
        if (is_other_work(c, at, &spent) ||
            (double)at->step_ns <= LEAST_EXCESS * mean_ns * fmax(scale, LARGE_SIZE))
            continue;
        spent.run_ns = suspect_run_ns(c, at, &spent);
        spent.keeps = (float)(mean_ns * scale / (double)at->step_ns);
        TRY(vec_push(&c->slow->extras, spent));
    }
    return STATUS_OK;
}

static uint32_t site_of(const comparer *c, const spent_time *spent) {
    return c->s->a->sites.of_host_stack.at[spent->stack].site;
}

static void find_lines(comparer *c, delayed_step *delayed) {
    const spent_time *extras = c->slow->extras.at, *longest = &extras[delayed->first];
    int64_t most_ns = 0;
    for (const spent_time *spent = longest; spent < extras + delayed->end; spent++) {
        int64_t cost_ns = c->site_costs.at[site_of(c, spent)] += spent_extra_ns(spent);
        if (spent_extra_ns(spent) > spent_extra_ns(longest)) longest = spent;
        if (cost_ns <= most_ns || !site_of(c, spent)) continue;
        most_ns = cost_ns;
        delayed->site = site_of(c, spent);
    }
    for (size_t i = delayed->first; i < delayed->end; i++)
        c->site_costs.at[site_of(c, &extras[i])] = 0;
    const route_row *routes = c->table->routes.routes.at;
    for (uint32_t route = route_of(c, longest); route && !c->usual_routes.at[route];
         route = routes[route].parent) {
        delayed->branch = routes[route].site;
        if (!delayed->rare_line && !c->usual_sites.at[delayed->branch])
            delayed->rare_line = delayed->branch;
    }
    delayed->longest_line = site_of(c, longest);
}

// Counts the step under way at the rare places of its calls, if it is delayed. Says whether several
// delayed steps have been at one of them.
static bool visit_rare_places(comparer *c, const compared_step *step) {
    bool has_company = false;
    for (size_t i = 0; i < c->spent.count; i++) {
        place *at = place_of(c, i);
        if (c->spent.at[i].where != SPENT_IN_CALL || is_usual(c, at)) continue;
        if (step->is_delayed && !c->takes_mild_ones && visit(at, step)) at->delayed_steps++;
        has_company |= at->delayed_steps >= RECURRING_ROUNDS;
    }
    return has_company;
}

static status explain(comparer *c, compared_step *step) {
    slow_steps *slow = c->slow;
    if (!step->is_slow && !(step->is_long && c->takes_mild_ones)) return STATUS_OK;
    TRY(look_at(c, step));
    delayed_step delayed = {.step = step->step, .first = slow->extras.count};
    bool has_other_work = false;
    TRY(list_extras(c, step, &has_other_work));
    delayed.end = slow->extras.count;
    for (size_t i = delayed.first; i < delayed.end; i++)
        delayed.extra_ns += spent_extra_ns(&slow->extras.at[i]);
    // The host's and the GPU's time may overlap, so their sum can exceed what the step lost.
    delayed.extra_ns = min64(delayed.extra_ns, slow->lengths.at[step->step] - slow->median_ns);
    step->is_delayed = length_is_slow(slow->median_ns + delayed.extra_ns, slow->median_ns);
    if (visit_rare_places(c, step) && c->takes_mild_ones)
        step->is_delayed |= delayed.extra_ns * LEAST_MILD_ONE_IN >= slow->median_ns;
    c->table->steps.at[step->step].has_more_work =
        step->is_slow && (has_other_work || scale_of(c, step->size) >= LARGE_SIZE);
    if (!step->is_delayed) {
        slow->extras.count = delayed.first;
        return STATUS_OK;
    }
    find_lines(c, &delayed);
    return vec_push(&slow->delayed, delayed);
}

static status run_pass(comparer *c, status (*pass)(comparer *, compared_step *)) {
    for (size_t i = 0; i < c->places.count; i++)
        c->places.at[i].last_step = c->places.at[i].summed_step = 0;
    for (size_t i = 0; i < c->steps.count; i++) TRY(pass(c, &c->steps.at[i]));
    return STATUS_OK;
}

// All again, since the delayed steps are kept in order.
static status explain_with_mild_ones(comparer *c) {
    if (c->slow->delayed.count < RECURRING_ROUNDS) return STATUS_OK;
    c->takes_mild_ones = true;
    c->slow->extras.count = c->slow->delayed.count = 0;
    return run_pass(c, explain);
}

static double distance(work_size a, work_size b) {
    return fabs(a.launches - b.launches) / (a.launches + b.launches + 1) +
           fabs(a.run_ns - b.run_ns) / (a.run_ns + b.run_ns + 1);
}

// Goes by the step with the most similar work among those that lost nothing. A slow one that has
// the typical size did lose time, if in no way that shows.
static int64_t expected_ns(const comparer *c, work_size size) {
    const compared_step *like = NULL;
    for (const compared_step *step = c->steps.at; step < c->steps.at + c->steps.count; step++) {
        if (step->is_delayed || !(step->is_typical || c->table->steps.at[step->step].has_more_work))
            continue;
        if (!like || distance(step->size, size) < distance(like->size, size)) like = step;
    }
    if (!like) return c->slow->median_ns;
    double scale = fmax(ratio(size.launches, like->size.launches), 1);
    double length_ns = (double)c->slow->lengths.at[like->step] * scale +
                       fmax(size.run_ns - like->size.run_ns * scale, 0);
    return (int64_t)fmin(length_ns, (double)PROFILE_MAX_NS);
}

static bool is_slow(const comparer *c, size_t step) {
    return length_is_slow(c->slow->lengths.at[step], c->slow->median_ns);
}

// The typical ones are picked by a hash, since every Nth would lock on to a program's own period.
// Steps that overlap share their calls, so there is a bound on those too.
static status choose_steps(comparer *c) {
    const latency_table *table = c->table;
    const length_list *sorted = &c->slow->sorted;
    int64_t least_ns = sorted->count > MOST_SLOW ? sorted->at[sorted->count - MOST_SLOW] : 0;
    int64_t calls_left = 4 * (int64_t)c->s->p->calls.count + 1000000;
    size_t slow_count = 0;
    for (size_t i = 0; i < table->steps.count && calls_left > 0; i++) {
        const timed_step *step = &table->steps.at[i];
        int64_t length_ns = c->slow->lengths.at[i];
        compared_step chosen = {.step = i, .is_slow = is_slow(c, i)};
        chosen.is_typical = !chosen.is_slow && hash_mix(0, i) % sorted->count < MOST_TYPICAL;
        chosen.is_long = length_ns >= least_ns &&
                         (chosen.is_slow || length_ns > percentile_of(sorted, MILD_PERCENTILE));
        c->has_steps.at[step->thread] = true;
        if (!latency_is_commonest(table, step) ||
            (!chosen.is_typical && (!chosen.is_long || slow_count++ >= MOST_SLOW)))
            continue;
        c->typical_count += chosen.is_typical;
        calls_left -= step->end_call - step->first_call;
        TRY(vec_push(&c->steps, chosen));
    }
    return STATUS_OK;
}

static status compare(comparer *c) {
    static status (*const passes[])(comparer *, compared_step *) = {learn_places, size_typical_step,
                                                                    size_slow_step, explain};
    const search *s = c->s;
    TRY(vec_resize(&c->has_steps, s->p->threads.count));
    TRY(vec_resize(&c->site_costs, s->a->sites.frames.count));
    TRY(vec_resize(&c->usual_sites, s->a->sites.frames.count));
    TRY(vec_resize(&c->usual_routes, c->table->routes.routes.count));
    for (size_t i = 0; i < s->delegated_waits.count; i++)
        TRY(map_put(&c->delegated_waits, (uint64_t)s->delegated_waits.at[i].part.call,
                    (uint32_t)i + 1));
    TRY(choose_steps(c));
    if (!c->typical_count) return STATUS_OK;
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++) TRY(run_pass(c, passes[pass]));
    TRY(explain_with_mild_ones(c));
    delayed_step *delayed = c->slow->delayed.at;
    for (const compared_step *step = c->steps.at; step < c->steps.at + c->steps.count; step++)
        if (step->is_delayed) delayed++->expected_ns = expected_ns(c, step->size);
    return STATUS_OK;
}

status slow_steps_compare(slow_steps *slow, search *s) {
    comparer c = {.slow = slow, .s = s, .table = &s->a->latency};
    status result = compare(&c);
    vec_free(&c.steps);
    map_free(&c.numbers);
    vec_free(&c.places);
    vec_free(&c.usual_routes);
    vec_free(&c.usual_sites);
    vec_free(&c.site_costs);
    vec_free(&c.has_steps);
    map_free(&c.delegated_waits);
    vec_free(&c.spent);
    vec_free(&c.spent_places);
    return result;
}
