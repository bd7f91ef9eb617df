// Lists the launches in which steps are looked for, and sorts them into marks.
#include <string.h>

#include "analysis/measure/step_finder.h"
#include "base/hash.h"
#include "knowledge/compiled_ranges.h"

// Launches with equal keys are of one mark.
typedef struct {
    uint32_t thread, place, function, work;
} mark_key;

typedef struct {
    bool is_python;
    uint32_t compiled_run; // the range of the last that it launched from
    uint32_t mark;         // of its last launch
    int64_t launches;
} thread_state;

typedef struct {
    int64_t jobs, gpu_ns;
} workload;

typedef struct {
    step_finder *f;
    bool has_python;
    VEC(thread_state) threads;
    intern_table keys;       // the id of a key is the number of its mark, plus 1
    VEC(workload) workloads; // by mark
} gatherer;

uint32_t outermost_range(const step_finder *f, uint32_t range, role wanted) {
    const matcher *known = f->sites->known;
    uint32_t found = 0;
    for (; range && matcher_has_role(known, matcher_range(known, range), wanted);
         range = f->p->ranges.at[range].parent)
        found = range;
    return found;
}

uint32_t outermost_stack(const step_finder *f, uint32_t stack, role wanted) {
    uint32_t found = 0;
    for (; stack && sites_has_role(f->sites, stack, wanted); stack = f->p->stacks.at[stack].parent)
        found = stack;
    return found;
}

// In a Python program only Python's threads count: a library's own take turns at the same work.
// With under a tenth of the work they may only be setting up for threads that do it all.
static void find_python_threads(gatherer *g) {
    const profile *p = g->f->p;
    EACH_ROW(sample, &p->samples)
        g->threads.at[sample->thread].is_python |= profile_stack_has_python(p, sample->stack);
    size_t jobs = 0, python_jobs = 0;
    EACH_ROW(work, &p->work) {
        const call_row *call = &p->calls.at[work->call];
        if (sites_work_is_trial(g->f->sites, p, work)) continue;
        jobs++;
        python_jobs += g->threads.at[call->thread].is_python;
    }
    g->has_python = !profile_is_imported(p) && python_jobs > jobs / 10;
}

// Downloads count only in a program with no kernels, since results are often read every Nth step.
// Building or moving a model repeats for each of its weights, and is no loop of the program.
static bool counts(const gatherer *g, const call_row *call, const work_row *work) {
    const step_finder *f = g->f;
    return (f->p->kernels.count == 1 || (work->to != MEMORY_HOST && work->to != MEMORY_PINNED)) &&
           (!g->has_python || g->threads.at[call->thread].is_python) &&
           !sites_has_role(f->sites, call->stack, ROLE_COMPILING) &&
           !sites_has_role(f->sites, call->stack, ROLE_MAKING_WEIGHTS) &&
           !sites_work_is_trial(f->sites, f->p, work) &&
           intervals_contain(f->window, call->start_ns);
}

static status add_launch(gatherer *g, uint32_t call, mark_key key) {
    step_finder *f = g->f;
    uint32_t id, number = (uint32_t)f->launches.count;
    int64_t position = ++g->threads.at[key.thread].launches;
    TRY(intern_bytes(&g->keys, &key, sizeof key, &id));
    TRY(vec_push(&f->launches, (launch){call, id - 1}));
    if (id > f->marks.count)
        TRY(vec_push(&f->marks, (mark){.first = number, .first_position = position}));
    if (id > g->workloads.count) TRY(vec_push(&g->workloads, (workload){0}));
    g->threads.at[key.thread].mark = id - 1;
    mark *m = &f->marks.at[id - 1];
    int64_t period = m->count++ ? position - m->last_position : 0;
    if (period && rounds_are_alike(period, m->last_period)) {
        m->regular_rounds++;
        m->regular_launches += period;
        // The GPU's time, since a host that runs ahead makes its calls in a burst.
        m->regular_ns += max64(
            launch_timing(f, number)->job_start_ns - launch_timing(f, m->last)->job_start_ns, 0);
    }
    m->last = number;
    m->last_period = period;
    m->last_position = position;
    return STATUS_OK;
}

// A run of a compiled function is one launch, whatever repeats inside it. It goes by its name and
// the user's line, since its program and the library's frames change as it is compiled again. An
// imported trace may have no stacks, and then the kernel tells one launch from another.
static status add_call(gatherer *g, uint32_t number) {
    const profile *p = g->f->p;
    const call_row *call = &p->calls.at[number];
    const work_row *work = &p->work.at[g->f->waits->of_call.at[number].work];
    uint32_t run = outermost_range(g->f, call->range, ROLE_COMPILED_RUN);
    uint32_t kernel = profile_is_imported(p) ? p->kernels.at[work->kernel].name : 0;
    if (!run)
        return add_launch(g, number, (mark_key){call->thread, call->stack, call->name, kernel});
    if (run == g->threads.at[call->thread].compiled_run) return STATUS_OK;
    g->threads.at[call->thread].compiled_run = run;
    const stack_site *place = &g->f->sites->of_host_stack.at[call->stack];
    uint32_t site = p->frames.at[g->f->sites->frames.at[place->site]].line ? place->site : 0;
    range_field name = compiled_range_read(profile_text(p, p->ranges.at[run].name)).name;
    return add_launch(g, number,
                      (mark_key){call->thread, site, 0, (uint32_t)hash_bytes(name.at, name.size)});
}

static void add_workload(workload *sum, workload more) {
    sum->jobs += more.jobs;
    sum->gpu_ns += more.gpu_ns;
}

static uint64_t place_of_mark(const gatherer *g, uint32_t number) {
    mark_key key;
    memcpy(&key, intern_get(&g->keys, number + 1), sizeof key);
    key.thread = 0;
    return hash_bytes(&key, sizeof key);
}

// Threads of a pool share one job between them, so each is credited with all that any thread
// launched from its own places in the code.
static status weigh_threads(gatherer *g, workload *of_thread) {
    const step_finder *f = g->f;
    map firsts = {0}; // by place: its first mark, plus 1
    status result = STATUS_OK;
    for (uint32_t i = 0; i < f->marks.count && result == STATUS_OK; i++) {
        uint32_t first = map_get(&firsts, place_of_mark(g, i));
        if (first)
            add_workload(&g->workloads.at[first - 1], g->workloads.at[i]);
        else
            result = map_put(&firsts, place_of_mark(g, i), i + 1);
    }
    for (uint32_t i = 0; i < f->marks.count && result == STATUS_OK; i++)
        add_workload(&of_thread[launch_call(f, f->marks.at[i].first)->thread],
                     g->workloads.at[map_get(&firsts, place_of_mark(g, i)) - 1]);
    map_free(&firsts);
    return result;
}

// A heartbeat or a refresh on a timer repeats more evenly than a server's requests do. A main
// thread is no such thing, even where it only hands each step's work to others.
static status find_background(gatherer *g) {
    step_finder *f = g->f;
    VEC(workload) of_thread = {0};
    TRY(vec_resize(&of_thread, f->p->threads.count));
    status result = weigh_threads(g, of_thread.at);
    workload most = {0};
    EACH_ROW(own, &of_thread)
        most = (workload){max64(most.jobs, own->jobs), max64(most.gpu_ns, own->gpu_ns)};
    for (mark *m = f->marks.at; m < f->marks.at + f->marks.count; m++) {
        uint32_t number = launch_call(f, m->first)->thread;
        workload own = of_thread.at[number];
        m->is_background = !profile_is_main_thread(f->p, number) &&
                           own.jobs < most.jobs / MINORITY && own.gpu_ns < most.gpu_ns / MINORITY;
    }
    vec_free(&of_thread);
    return result;
}

static status gather(gatherer *g) {
    const profile *p = g->f->p;
    TRY(vec_resize(&g->threads, p->threads.count));
    find_python_threads(g);
    for (uint32_t i = 1; i < p->calls.count; i++) {
        const call_timing *timing = &g->f->waits->of_call.at[i];
        if (!timing->work || !counts(g, &p->calls.at[i], &p->work.at[timing->work])) continue;
        TRY(add_call(g, i));
        add_workload(&g->workloads.at[g->threads.at[p->calls.at[i].thread].mark],
                     (workload){1, timing->job_end_ns - timing->job_start_ns});
    }
    return find_background(g);
}

status step_launches_gather(step_finder *f) {
    gatherer g = {.f = f};
    status result = gather(&g);
    vec_free(&g.threads);
    vec_free(&g.workloads);
    intern_free(&g.keys);
    return result;
}
