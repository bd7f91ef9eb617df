// Sums up calls and work.
#include "analysis/measure/costs.h"

#include "analysis/measure/occupancy.h"
#include "base/numbers.h"
#include "knowledge/compiled_ranges.h"

static place_cost *line_of(cost_tables *costs, const cost_inputs *in, const call_row *call) {
    return &costs->lines.at[in->sites->of_stack.at[call->stack].site];
}

static place_cost *range_of(cost_tables *costs, const cost_inputs *in, const call_row *call) {
    return &costs->ranges.at[in->paths->of_range.at[call->range]];
}

static place_cost *lent_range_of(cost_tables *costs, const cost_inputs *in, uint32_t call) {
    uint32_t range = costs->lent_ranges.count ? costs->lent_ranges.at[call] : 0;
    return &costs->ranges.at[in->paths->of_range.at[range]];
}

typedef struct {
    uint32_t thread, range; // of its last call
} lender;

// A backward pass runs on a thread of its own, which has none of the ranges of the one that waits
// for it. That is the last to have run a model, or else the first of its process to make a call.
static status lend_ranges(cost_tables *costs, const cost_inputs *in) {
    const profile *p = in->p;
    if (p->ranges.count == 1) return STATUS_OK;
    VEC(lender) lenders = {0}; // by process
    TRY(vec_resize(&lenders, p->processes.count));
    status result = STATUS_OK;
    for (uint32_t i = 1; i < p->calls.count && result == STATUS_OK; i++) {
        const call_row *call = &p->calls.at[i];
        lender *l = &lenders.at[p->threads.at[call->thread].process];
        role_set roles = sites_roles_of(in->sites, call->stack);
        bool is_backward = roles_have(roles, ROLE_BACKWARD);
        if (!l->thread || l->thread == call->thread ||
            (roles_have(roles, ROLE_MODEL) && !is_backward))
            *l = (lender){call->thread, call->range};
        if (!is_backward || l->thread == call->thread || !l->range) continue;
        while (l->range && p->ranges.at[l->range].end_ns < call->start_ns)
            l->range = p->ranges.at[l->range].parent;
        result = vec_resize(&costs->lent_ranges, p->calls.count);
        if (result == STATUS_OK) costs->lent_ranges.at[i] = l->range;
    }
    vec_free(&lenders);
    return result;
}

static void note_costliest(place_cost *line, const call_row *call, int64_t cost_ns) {
    if (cost_ns < line->costliest_ns) return;
    line->costliest_ns = cost_ns;
    line->stack = call->stack;
}

static status add_wait(cost_tables *costs, const cost_inputs *in, map *groups, uint32_t number) {
    const profile *p = in->p;
    const call_row *call = &p->calls.at[number];
    const call_timing *timing = &in->waits->of_call.at[number];
    uint64_t key = map_key(in->sites->of_stack.at[call->stack].site, call->name);
    if (!map_get(groups, key)) {
        TRY(vec_push(&costs->waits, (wait_cost){.call = number}));
        TRY(map_put(groups, key, (uint32_t)costs->waits.count));
    }
    wait_cost *group = &costs->waits.at[map_get(groups, key) - 1];
    int64_t wait_ns = timing->released_ns - call->start_ns;
    if (wait_ns >
        in->waits->of_call.at[group->call].released_ns - p->calls.at[group->call].start_ns)
        group->call = number;
    group->count++;
    group->wait_ns += wait_ns;
    int64_t until_ns =
        max64(timing->released_ns, in->waits->of_call.at[timing->awaited].job_end_ns);
    group->jobs += (int64_t)(waits_jobs_ended(in->waits, until_ns) -
                             waits_jobs_ended(in->waits, call->start_ns));
    return STATUS_OK;
}

static status add_calls(cost_tables *costs, const cost_inputs *in, map *groups) {
    EACH_ROW(call, &in->p->calls) {
        if (!intervals_contain(in->window, call->start_ns) || call->end_ns > in->last_end_ns)
            continue;
        uint32_t number = ROW_NUMBER(&in->p->calls, call);
        int64_t released_ns = in->waits->of_call.at[number].released_ns;
        place_cost *places[] = {line_of(costs, in, call), range_of(costs, in, call),
                                lent_range_of(costs, in, number)};
        bool is_compilers = sites_call_is_compilers(in->sites, call);
        for (size_t i = is_compilers; i < COUNT_OF(places); i++) {
            places[i]->calls++;
            places[i]->launch_ns += call->end_ns - released_ns;
            places[i]->wait_ns += released_ns - call->start_ns;
        }
        if (is_compilers) continue;
        note_costliest(places[0], call, call->end_ns - call->start_ns);
        if (released_ns > call->start_ns && !(profile_run(in->p)->lacks & LACKS_CALLS) &&
            !sites_call_is_tuning(in->sites, call))
            TRY(add_wait(costs, in, groups, number));
    }
    return STATUS_OK;
}

static status add_work(cost_tables *costs, const cost_inputs *in, map *names) {
    const profile *p = in->p;
    EACH_ROW(work, &p->work) {
        const call_row *call = &p->calls.at[work->call];
        if (!intervals_contain(in->window, work->call ? call->start_ns : work->start_ns)) continue;
        int64_t gpu_ns = work->end_ns - work->start_ns;
        range_of(costs, in, call)->gpu_ns += gpu_ns;
        range_of(costs, in, call)->has_trial |= work->thunk == THUNK_TRIAL;
        lent_range_of(costs, in, work->call)->gpu_ns += gpu_ns;
        if (sites_work_is_compilers(in->sites, p, work)) continue;
        uint32_t stack = operators_stack_of(in->operators, p, work);
        place_cost *line = &costs->lines.at[in->sites->of_stack.at[stack].site];
        line->gpu_ns += gpu_ns;
        if (!line->calls) line->stack = stack; // it may have been captured before the window
        if (work->kind != WORK_KERNEL) continue;
        uint32_t name = p->kernels.at[work->kernel].name, number = map_get(names, name);
        if (!number) {
            TRY(vec_push(&costs->kernels, (kernel_cost){.kernel = work->kernel}));
            TRY(map_put(names, name, number = (uint32_t)costs->kernels.count));
        }
        kernel_cost *kernel = &costs->kernels.at[number - 1];
        kernel->count++;
        kernel->fill_is_unknown |= !occupancy_is_known(p, work);
        kernel->gpu_ns += gpu_ns;
        kernel->filled_ns += (double)gpu_ns * occupancy_fill(p, work);
    }
    return STATUS_OK;
}

static bool is_compiled_run(const cost_inputs *in, uint32_t path) {
    const char *name = profile_text(in->p, in->paths->paths.at[path].name);
    compiled_kind kind = compiled_range_read(name).kind;
    return kind == COMPILED_MODULE || kind == COMPILED_OPERATION;
}

// A tuner runs each kernel that it tries as a module of its own. Those ranges are left out.
static status add_ranges(cost_tables *costs, const cost_inputs *in) {
    running_totals totals = {0};
    TRY(intervals_sum_up(&totals, in->window));
    EACH_ROW(range, &in->p->ranges) {
        int64_t inside_ns =
            intervals_summed_ns(in->window, &totals, (interval){range->start_ns, range->end_ns});
        if (!inside_ns && !intervals_contain(in->window, range->start_ns)) continue;
        place_cost *path =
            &costs->ranges.at[in->paths->of_range.at[ROW_NUMBER(&in->p->ranges, range)]];
        path->count++;
        path->wall_ns += inside_ns;
    }
    for (size_t path = costs->ranges.count; path-- > 1;) {
        const place_cost *inner = &costs->ranges.at[path];
        place_cost *outer = &costs->ranges.at[in->paths->paths.at[path].parent];
        outer->calls += inner->calls;
        outer->launch_ns += inner->launch_ns;
        outer->gpu_ns += inner->gpu_ns;
        outer->wait_ns += inner->wait_ns;
        outer->has_trial |= inner->has_trial;
    }
    for (uint32_t path = 1; path < costs->ranges.count; path++)
        if (costs->ranges.at[path].has_trial && is_compiled_run(in, path))
            costs->ranges.at[path] = (place_cost){0};
    costs->ranges.at[0] = (place_cost){0};
    vec_free(&totals);
    return STATUS_OK;
}

static int64_t weight_of(const place_cost *place) {
    return max64(max64(place->wall_ns, place->gpu_ns), place->launch_ns + place->wait_ns);
}

static int costlier_place(const void *a, const void *b) {
    int by_cost = compare64(weight_of(b), weight_of(a));
    return by_cost ? by_cost
                   : compare64(((const place_cost *)a)->key, ((const place_cost *)b)->key);
}

static int costlier_kernel(const void *a, const void *b) {
    const kernel_cost *x = a, *y = b;
    return x->gpu_ns != y->gpu_ns ? compare64(y->gpu_ns, x->gpu_ns)
                                  : compare64(x->kernel, y->kernel);
}

static int costlier_wait(const void *a, const void *b) {
    const wait_cost *x = a, *y = b;
    return x->wait_ns != y->wait_ns ? compare64(y->wait_ns, x->wait_ns)
                                    : compare64(x->call, y->call);
}

// Drops the places with nothing to show, and returns how many remain.
static size_t rank_places(place_cost *places, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        places[i].key = (uint32_t)i;
        if (places[i].calls || places[i].count || places[i].gpu_ns) places[kept++] = places[i];
    }
    qsort(places, kept, sizeof *places, costlier_place);
    return kept;
}

status costs_measure(cost_tables *costs, const cost_inputs *in) {
    TRY(vec_resize(&costs->lines, in->sites->frames.count));
    TRY(vec_resize(&costs->ranges, in->paths->paths.count));
    map groups = {0}, names = {0};
    status result = lend_ranges(costs, in);
    if (result == STATUS_OK) result = add_calls(costs, in, &groups);
    if (result == STATUS_OK) result = add_work(costs, in, &names);
    map_free(&groups);
    map_free(&names);
    vec_free(&costs->lent_ranges);
    TRY(result);
    TRY(add_ranges(costs, in));
    costs->lines.count = rank_places(costs->lines.at, costs->lines.count);
    if (profile_run(in->p)->lacks & LACKS_GPU_WORK) costs->lines.count = 0;
    costs->ranges.count = rank_places(costs->ranges.at, costs->ranges.count);
    vec_sort(&costs->kernels, costlier_kernel);
    vec_sort(&costs->waits, costlier_wait);
    return STATUS_OK;
}

void costs_free(cost_tables *costs) {
    vec_free(&costs->kernels);
    vec_free(&costs->lines);
    vec_free(&costs->ranges);
    vec_free(&costs->waits);
}
