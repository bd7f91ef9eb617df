// Takes the cost of recording out of a model. The recorder times its own callback, but cannot time
// CUPTI's work around it. That is measured for each kind of call by bench/call_costs.cu, and scaled
// by how long the callback took in this run, since both follow the host's speed and caches.
#include <math.h>

#include "analysis/measure/median.h"
#include "analysis/replay/model.h"

// The figures of docs/benchmarks.md.
enum {
    CALLBACK_NS = 230,
    LAUNCH_NS = 2200,
    COPY_NS = 1900,
    MEMSET_NS = 1300,
    ALLOCATION_NS = 2000, // or a free
    OTHER_CALL_NS = 400,
    GRAPH_NODE_NS = 1700,
    RANGE_NS = 600,
};

// The callback is also slower with a deep stack, and CUPTI is not. So this share of the difference
// counts, which is fitted to programs that were timed with and without the recorder, and CUPTI
// never costs more than a whole launch takes.
#define SHARED_SLOWNESS 0.9
#define LARGEST_SCALE 3.5

// Other profilers use CUPTI too, and are taken to cost only that much.
static double scale_of(const model *m, const profile *p) {
    median costs = {0};
    if (profile_is_imported(p)) return 1;
    EACH_ROW(call, &p->calls)
        if (call->kind == CALL_LAUNCH) median_add(&costs, call->cost_ns);
    double callback_ns = (double)median_of(&costs, CALLBACK_NS);
    double scale = 1 + SHARED_SLOWNESS * (callback_ns / CALLBACK_NS - 1);
    return callback_ns > 0 ? fmin(fmin(scale, (double)m->launch_ns / LAUNCH_NS), LARGEST_SCALE) : 0;
}

static int64_t scaled(int64_t cost_ns, double scale) {
    return (int64_t)((double)cost_ns * scale);
}

static int64_t unseen_ns(const call_row *row, const model_call *call) {
    if (row->kind == CALL_ALLOCATE || row->kind == CALL_FREE) return ALLOCATION_NS;
    if (call->effect != DOES_JOB) return OTHER_CALL_NS;
    return row->kind == CALL_COPY ? COPY_NS : row->kind == CALL_MEMSET ? MEMSET_NS : LAUNCH_NS;
}

// About half of a job's cost lies inside its call, and the rest of every cost around it.
static void remove_from_calls(model *m, const profile *p, double scale) {
    EACH_ROW(row, &p->calls) {
        model_call *call = &m->calls.at[ROW_NUMBER(&p->calls, row)];
        int64_t cost_ns = scaled(unseen_ns(row, call), scale);
        int64_t inside_ns = call->effect == DOES_JOB ? min64(cost_ns, call->own_ns) / 2 : 0;
        model_shorten(call, call->own_ns - inside_ns);
        model_shorten_gap(call, row->cost_ns + cost_ns - inside_ns);
    }
    m->launch_ns -= min64(scaled(LAUNCH_NS, scale), m->launch_ns) / 2;
}

static void remove_from_graphs(model *m, const profile *p) {
    EACH_ROW(work, &p->work) {
        model_call *call = &m->calls.at[work->call];
        if (p->calls.at[work->call].kind == CALL_GRAPH_LAUNCH)
            model_shorten(call, max64(call->own_ns - GRAPH_NODE_NS, m->launch_ns));
    }
}

static status remove_ranges(model *m, const profile *p, double scale) {
    VEC(uint32_t) next_calls = {0}; // by thread
    TRY(vec_resize(&next_calls, p->threads.count));
    for (size_t i = 0; i < p->threads.count; i++) next_calls.at[i] = m->threads.at[i].first_call;
    EACH_ROW(range, &p->ranges) {
        uint32_t *next = &next_calls.at[range->thread];
        while (*next && p->calls.at[*next].start_ns < range->start_ns)
            *next = m->calls.at[*next].next;
        model_shorten_gap(&m->calls.at[*next], scaled(RANGE_NS, scale));
    }
    vec_free(&next_calls);
    return STATUS_OK;
}

status model_remove_recorder(model *m, const profile *p) {
    double scale = scale_of(m, p);
    remove_from_calls(m, p, scale);
    if (scale > 0) remove_from_graphs(m, p);
    EACH_ROW(overhead, &p->overheads) {
        if (overhead->kind != OVERHEAD_RECORDER) continue;
        model_call *call = &m->calls.at[profile_call_at(p, overhead->thread, overhead->start_ns)];
        model_shorten(call, call->own_ns - (overhead->end_ns - overhead->start_ns));
    }
    return remove_ranges(m, p, scale);
}
