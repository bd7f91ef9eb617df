// Runs the analyses in the order in which they build on each other.
#include "analysis/analysis.h"

#include <string.h>

#include "analysis/findings/findings.h"
#include "base/numbers.h"
#include "base/progress.h"

bool process_died(const process_row *process) {
    return process->flags & PROCESS_STARTED_CUDA && !(process->flags & PROCESS_EXITED);
}

static void judge_completeness(analysis *a) {
    a->complete = true;
    EACH_ROW(process, &a->p->processes) {
        a->dropped_records += process->dropped_records;
        a->complete &= !process_died(process) && !process->dropped_records;
    }
    EACH_ROW(note, &a->p->notes) a->complete &= !note->loses_records;
}

static status choose_window(analysis *a) {
    const profile *p = a->p;
    if (!a->range) return intervals_add(&a->window, 0, profile_run(p)->duration_ns);
    uint32_t name = intern_find(&p->strings, a->range, strlen(a->range)), example = 0;
    EACH_ROW(range, &p->ranges) {
        if (range->kind != RANGE_MARK && !example) example = range->name;
        if (name && range->name == name)
            TRY(intervals_add(&a->window, range->start_ns, range->end_ns));
    }
    if (a->window.count) return STATUS_OK;
    if (!example)
        return FAIL(STATUS_BAD_INPUT,
                    "no NVTX range is called '%s': the profile has none; leave out --range",
                    a->range);
    return FAIL(STATUS_BAD_INPUT,
                "no NVTX range is called '%s'; give one's own name, such as '%.200s'", a->range,
                profile_text(p, example));
}

status analyse_memory(analysis *a, const profile *p, const char *range) {
    *a = (analysis){.p = p, .range = range};
    judge_completeness(a);
    TRY(choose_window(a));
    a->wall_ns = intervals_total_ns(&a->window);
    TRY(sites_build(&a->sites, p));
    TRY(paths_build(&a->paths, p));
    return memory_measure(&a->memory, p, &a->window);
}

status analyse(analysis *a, const profile *p, const char *range) {
    enum { STAGES = 4 };
    TRY(analyse_memory(a, p, range));
    progress_show("Analysing", 1, STAGES);
    TRY(waits_measure(&a->waits, p));
    progress_show("Analysing", 2, STAGES);
    TRY(devices_measure(&a->devices, p, &a->window));
    TRY(costs_measure(&a->costs, &(cost_inputs){p, &a->window, &a->sites, &a->paths, &a->waits}));
    progress_show("Analysing", 3, STAGES);
    TRY(steps_find(&a->steps, p, &a->waits, &a->window));
    return findings_search(a);
}

void analysis_free(analysis *a) {
    vec_free(&a->window);
    sites_free(&a->sites);
    paths_free(&a->paths);
    memory_free(&a->memory);
    waits_free(&a->waits);
    devices_free(&a->devices);
    costs_free(&a->costs);
    steps_free(&a->steps);
    vec_free(&a->findings);
}
