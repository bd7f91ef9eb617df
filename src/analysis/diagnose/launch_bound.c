// launch_bound: the GPU waits for many small launches. The fix is a CUDA graph for each unbroken
// run of them, which takes the host out from between its kernels. Where the launches are not the
// same at every step, they can only be fused.
#include "analysis/diagnose/claims.h"
#include "analysis/measure/median.h"
#include "analysis/thresholds.h"
#include "base/text.h"

typedef struct {
    search *s;
    median runs, host;
    map backward_ends; // the last call of each backward pass that has gone into a graph
} grapher;

// An earlier fix may have dropped it.
static bool has_job(const model_call *call) {
    return call->effect == DOES_JOB && call->run_ns;
}

static bool continues_run(const search *s, uint32_t number) {
    const model_call *call = &s->m->calls.at[number];
    const call_row *row = &s->p->calls.at[number];
    return number && search_repeats(s, number) && !call->wait && !call->holder &&
           !sites_has_role(&s->a->sites, row->stack, ROLE_OUTSIDE_GRAPH) &&
           !sites_has_role(&s->a->sites, row->stack, ROLE_MAKING_WEIGHTS) &&
           (row->kind != CALL_GRAPH_LAUNCH || search_has_role(s, number, ROLE_COMPILED_RUN)) &&
           call->own_ns <= s->dispatch_ns &&
           (call->engine == ENGINE_COMPUTE || search_work_of(s, number)->size_bytes < BULK_BYTES);
}

// Launches cost nothing while the GPU has earlier work to get on with, as the last replay shows.
static bool starves_gpu(const search *s, uint32_t first, uint32_t end) {
    const model *m = s->m;
    const simulated_call *times = s->replay.times.at;
    int64_t idle_ns = 0, last_end_ns = 0, host_ns = 0;
    for (uint32_t i = first; i != end; i = m->calls.at[i].next) {
        const model_call *call = &m->calls.at[i];
        if (call->effect != DOES_JOB) continue;
        if (last_end_ns) idle_ns += max64(times[i].job_end_ns - call->run_ns - last_end_ns, 0);
        last_end_ns = max64(last_end_ns, times[i].job_end_ns);
        host_ns = times[i].returned_ns - times[first].entered_ns;
    }
    return idle_ns > host_ns / 4;
}

// A graph of a training step has its backward pass, so no thread hands over to another any more.
static void drop_hand_over(search *s, uint32_t number) {
    model_call *call = &s->m->calls.at[number];
    if (!model_pause_is_linked(call) || call->after_job || search_host_work_ns(s, number)) return;
    search_charge(s, s->p->calls.at[number].stack, number, call->after_ns, 0);
    if (!s->is_measuring) s->marks.at[number] |= MARK_IN_RUN;
    model_shorten_gap(call, call->after_ns);
}

static status put_in_graph(grapher *g, uint32_t first, uint32_t end) {
    model *m = g->s->m;
    uint32_t last = first;
    for (uint32_t i = first; i != end; last = i, i = m->calls.at[i].next) {
        model_call *call = &m->calls.at[i];
        int64_t host_ns = call->own_ns + (i == first ? 0 : call->gap_ns);
        if (has_job(call)) {
            search_blame(g->s, i, max64(host_ns - call->run_ns, 0));
            median_add(&g->runs, call->run_ns);
            median_add(&g->host, host_ns);
        }
        if (i == first) continue; // stands for the launch of the graph
        if (!g->s->is_measuring) g->s->marks.at[i] |= MARK_IN_RUN;
        edit_scale_host(call, call->gap_ns, 0);
        call->lag_ns = 0;
    }
    if (search_has_role(g->s, first, ROLE_BACKWARD)) drop_hand_over(g->s, first);
    return search_has_role(g->s, last, ROLE_BACKWARD) ? map_put(&g->backward_ends, last, 1)
                                                      : STATUS_OK;
}

static status graph_thread(grapher *g, uint32_t first) {
    const search *s = g->s;
    const model *m = s->m;
    while (first) {
        uint32_t end = m->calls.at[first].next, jobs = has_job(&m->calls.at[first]);
        if (continues_run(s, first)) {
            for (; continues_run(s, end) && !search_host_work_ns(s, end) &&
                   !m->calls.at[end].after && !m->calls.at[end].waits_for_loader;
                 end = m->calls.at[end].next)
                jobs += has_job(&m->calls.at[end]);
            if (jobs >= LEAST_MERGED && starves_gpu(s, first, end))
                TRY(put_in_graph(g, first, end));
        }
        first = end;
    }
    return STATUS_OK;
}

static status graph_all(grapher *g) {
    const model *m = g->s->m;
    for (size_t thread = 0; thread < m->threads.count; thread++)
        TRY(graph_thread(g, m->threads.at[thread].first_call));
    for (uint32_t i = 1; i < m->calls.count && g->backward_ends.count; i++)
        if (map_get(&g->backward_ends, m->calls.at[i].after) && continues_run(g->s, i))
            drop_hand_over(g->s, i);
    return STATUS_OK;
}

static bool steers_launches(const search *s, uint32_t call) {
    static const char *const branches[] = {"if ",    "if(",     "elif ", "while ",
                                           "while(", "assert ", NULL};
    uint32_t line = s->p->frames.at[s->a->sites.frames.at[search_site_of(s, call)->site]].text;
    return s->owners.at[call] || starts_with_any(profile_text(s->p, line), branches) ||
           sites_has_role(&s->a->sites, s->p->calls.at[call].stack, ROLE_SIZING_RESULT);
}

// A graph is the program as written, so this goes by the recording and not by the edited model. Its
// step may wait for its input and for its result, but for nothing between them, and the second half
// of the steps may not launch anything that the first did not. If the line that launches most has
// both of those waits, it is a library's call with a wait inside.
static status can_be_captured(const search *s, bool *can) {
    const step_table *steps = &s->a->steps;
    uint32_t middle = steps->starts.count ? steps->starts.at[steps->starts.count / 2]
                                          : LAST_ROW(&s->p->calls) / 2;
    VEC(bool) was_launched = {0};
    TRY(vec_resize(&was_launched, s->p->kernels.count));
    size_t interruptions = 0, inner_ones = 0, news = 0;
    uint32_t process = process_of_caller(s->p, middle);
    bool has_launched = false;
    *can = true;
    for (uint32_t i = 1; i < s->p->calls.count; i++) {
        if (!search_is_under_way(s, i, false) || process_of_caller(s->p, i) != process) continue;
        uint32_t kernel = search_work_of(s, i)->kernel;
        wait_kind wait = s->a->waits.of_call.at[i].wait;
        news += kernel && i >= middle && !was_launched.at[kernel];
        was_launched.at[kernel] = true;
        has_launched |= kernel != 0;
        if (!wait || wait == WAIT_QUEUE) continue;
        *can &= !steers_launches(s, i);
        interruptions += has_launched;
        inner_ones += has_launched && search_site_of(s, i)->site == s->top.totals.site;
        has_launched = false;
    }
    vec_free(&was_launched);
    size_t count = steps->starts.count;
    *can &= news < RECURRING_ROUNDS &&
            (!count || (interruptions <= 2 * count && 2 * inner_ones <= 3 * count));
    return STATUS_OK;
}

status find_launch_bound(search *s, const candidate *c) {
    (void)c;
    grapher g = {.s = s};
    TRY(search_refresh_times(s));
    status result = graph_all(&g);
    map_free(&g.backward_ends);
    TRY(result);
    finding *f;
    TRY(search_judge_time(s, &f));
    if (!f) return STATUS_OK;
    bool fits_a_graph;
    TRY(can_be_captured(s, &fits_a_graph));
    search_conclude_as(s, f, "launch_bound", fits_a_graph ? "launch_bound" : "varied_launches",
                       SHAPE_LAUNCHES);
    f->evidence.host_ns = median_of(&g.host, 0);
    f->evidence.run_ns = median_of(&g.runs, 0);
    return STATUS_OK;
}
