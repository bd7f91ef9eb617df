// Runs the analyses in the order in which they build on each other.
#include "analysis/analysis.h"

#include <string.h>

#include "analysis/advice/advice.h"
#include "analysis/diagnose/findings.h"
#include "analysis/diagnose/hang.h"
#include "analysis/measure/modules.h"
#include "base/numbers.h"
#include "base/progress.h"
#include "base/text.h"

bool process_died(const process_row *process) {
    return process->flags & PROCESS_STARTED_CUDA &&
           !(process->flags & (PROCESS_EXITED | PROCESS_PAUSED));
}

static void judge_completeness(analysis *a) {
    a->complete = true;
    EACH_ROW(process, &a->p->processes) {
        a->dropped_records += process->dropped_records;
        a->complete &= !process_died(process) && !process->dropped_records;
    }
    EACH_ROW(note, &a->p->notes) a->complete &= !note->loses_records;
}

// "ProfilerStep" stands for each of PyTorch's "ProfilerStep#12".
static bool is_numbered(const char *name, const char *stem) {
    return starts_with(name, stem) && name[strlen(stem)] == '#';
}

// Memory is followed outside the recorded spans too.
static status choose_memory_window(analysis *a) {
    const profile *p = a->p;
    if (!a->range) return intervals_add(&a->memory.window, 0, profile_run(p)->duration_ns);
    uint32_t name = intern_find(&p->strings, a->range, strlen(a->range)), example = 0;
    EACH_ROW(range, &p->ranges) {
        if (range->kind != RANGE_MARK && !example) example = range->name;
        if (name ? range->name == name : is_numbered(profile_text(p, range->name), a->range))
            TRY(intervals_add(&a->memory.window, range->start_ns, range->end_ns));
    }
    if (a->memory.window.count) return STATUS_OK;
    if (!example)
        return FAIL(STATUS_BAD_INPUT,
                    "no NVTX range is called '%s': the profile has none; leave out --range",
                    a->range);
    return FAIL(STATUS_BAD_INPUT,
                "no NVTX range is called '%s'; give one's own name, such as '%.200s'", a->range,
                profile_text(p, example));
}

static status choose_window(analysis *a) {
    TRY(choose_memory_window(a));
    const interval_set *asked = &a->memory.window;
    const profile *p = a->p;
    const span_row whole = {0, INT64_MAX}, *span = &whole, *end = span + 1;
    if (profile_run(p)->has_spans) {
        span = p->spans.at + 1;
        end = p->spans.at + p->spans.count;
    }
    for (size_t i = 0; i < asked->count && span < end;) {
        int64_t start_ns = max64(asked->at[i].start_ns, span->start_ns);
        int64_t end_ns = min64(asked->at[i].end_ns, span->end_ns);
        if (start_ns <= end_ns) TRY(intervals_add(&a->window, start_ns, end_ns));
        if (asked->at[i].end_ns <= span->end_ns)
            i++;
        else
            span++;
    }
    return STATUS_OK;
}

// A refusal counts if the pool gave out nothing as large afterwards.
static uint32_t last_refusal(const analysis *a, uint32_t pool) {
    const profile *p = a->p;
    uint32_t found = 0;
    EACH_ROW(block, &p->pool_blocks) {
        if (block->pool != pool) continue;
        if (block->fate == BLOCK_FAILED && intervals_contain(&a->memory.window, block->start_ns))
            found = ROW_NUMBER(&p->pool_blocks, block);
        else if (block->size_bytes >= p->pool_blocks.at[found].size_bytes)
            found = 0;
    }
    return found;
}

static status measure_contents(analysis *a) {
    const profile *p = a->p;
    uint32_t chosen = 0;
    for (uint32_t pool = 1; pool < p->pools.count; pool++) {
        const pool_use *use = &a->pools.at[pool], *best = &a->pools.at[chosen];
        if (p->pools.at[pool].memory != MEMORY_DEVICE ||
            framework_pool_of_row(p, pool) == NO_FRAMEWORK_POOL)
            continue;
        if (use->fell_short != best->fell_short ? use->fell_short
                                                : use->peak_bytes > best->peak_bytes)
            chosen = pool;
    }
    if (!chosen) return STATUS_OK;
    uint32_t refusal = last_refusal(a, chosen);
    tensor_inputs in = {p, &a->sites, &a->waits, &a->operators};
    TRY(tensors_measure(&a->tensors, &in, chosen, refusal));
    int64_t failed_ns = refusal ? p->pool_blocks.at[refusal].start_ns : INT64_MAX;
    if (a->pools.at[chosen].peak_ns <= failed_ns)
        TRY(contents_measure(&a->at_peak, &in, &a->tensors, a->pools.at[chosen].peak_ns));
    return refusal ? contents_measure(&a->at_failure, &in, &a->tensors, failed_ns) : STATUS_OK;
}

static status begin(analysis *a, const profile *p, const char *range) {
    *a = (analysis){.p = p, .range = range};
    judge_completeness(a);
    TRY(choose_window(a));
    a->wall_ns = intervals_total_ns(&a->window);
    TRY(sites_build(&a->sites, p));
    return paths_build(&a->paths, p);
}

static status measure_calls(analysis *a) {
    TRY(waits_measure(&a->waits, a->p));
    TRY(operators_measure(&a->operators, a->p, &a->sites, &a->waits));
    return modules_find_homes(&a->operators, a->p);
}

static status measure_memory(analysis *a) {
    const profile *p = a->p;
    TRY(pools_measure(&a->pools, p, &a->memory.window));
    interval whole = {0, INT64_MAX};
    TRY(pools_measure(&a->whole_pools, p, &(interval_set){&whole, 1, 1}));
    TRY(pool_sizes_measure(a->pool_sizes, p, &a->sites, &a->whole_pools));
    TRY(memory_measure(&a->memory, p, &a->memory.window));
    TRY(footprint_measure(&a->footprint, p, &a->sites, &a->memory));
    return measure_contents(a);
}

status analyse_memory(analysis *a, const profile *p, const char *range) {
    TRY(begin(a, p, range));
    TRY(measure_calls(a));
    TRY(measure_memory(a));
    TRY(steps_find(&a->steps, p, &a->sites, &a->waits, &a->window));
    TRY(findings_search_memory(a));
    advice_give(a);
    return STATUS_OK;
}

static status measure_by_phase(analysis *a) {
    phase_list phases = {0};
    gpu_time_inputs in = {a->p, &a->window, &a->steps, &a->sites, &a->operators, &phases};
    status result = phases_measure(&phases, a->p, &a->sites, &a->waits);
    if (result == STATUS_OK) result = gpu_time_measure(&a->gpu_time, &in);
    latency_inputs timed = {a->p,      a->range,  &a->window, &a->sites, &a->paths,
                            &a->waits, &a->costs, &a->steps,  &phases};
    if (result == STATUS_OK) result = latency_measure(&a->latency, &timed);
    phases_free(&phases);
    return result;
}

// The time in a hang says nothing of the program's speed, and would swamp all that does.
static status set_hang_aside(analysis *a) {
    TRY(standstill_measure(&a->still, a->p));
    TRY(hang_diagnose(a));
    int64_t since_ns = a->hang.since_ns;
    if (!intervals_meet(&a->window, since_ns, since_ns + a->hang.still_ns)) a->hang.cause = NULL;
    if (!a->hang.cause) return STATUS_OK;
    while (a->window.count && vec_last(&a->window).start_ns >= since_ns) a->window.count--;
    if (a->window.count) vec_last(&a->window).end_ns = min64(vec_last(&a->window).end_ns, since_ns);
    a->wall_ns = intervals_total_ns(&a->window);
    return STATUS_OK;
}

status analyse(analysis *a, const profile *p, const char *range) {
    enum { STAGES = 4 };
    TRY(begin(a, p, range));
    progress_show("Analysing", 1, STAGES);
    TRY(measure_calls(a));
    TRY(measure_memory(a));
    TRY(set_hang_aside(a));
    progress_show("Analysing", 2, STAGES);
    TRY(devices_measure(&a->devices, p, &a->window));
    TRY(ranks_measure(&a->ranks, p, &a->devices, &a->window));
    TRY(compiled_measure(&a->compiled,
                         &(compiled_inputs){p, &a->sites, &a->paths, &a->devices, &a->window}));
    TRY(costs_measure(&a->costs, &(cost_inputs){p, &a->window, &a->sites, &a->paths, &a->waits,
                                                &a->operators, hang_caught_ns(&a->hang)}));
    progress_show("Analysing", 3, STAGES);
    TRY(steps_find(&a->steps, p, &a->sites, &a->waits, &a->window));
    TRY(start_up_measure(&a->start_up, p, &a->sites, &a->window, a->steps.steady.start_ns));
    TRY(measure_by_phase(a));
    TRY(loops_build(&a->loops, p, &a->sites));
    TRY(findings_search(a));
    TRY(hang_add_finding(a));
    advice_give(a);
    return STATUS_OK;
}

bool pool_needs_size(const analysis *a, framework_pool which) {
    const footprint *found = &a->footprint;
    size_t count = 0;
    EACH_ROW(pool, &a->p->pools)
        count += pool->layer == LAYER_POOL && pool->memory == MEMORY_DEVICE &&
                 a->memory.gpu_of_device.at[pool->device] == a->memory.fullest_gpu;
    return !known_pool_of(which)->release || count > 1 ||
           found->share_bytes[SHARE_OTHER_PROCESSES] > found->used_bytes / 10;
}

detailed_pools pools_to_detail(const analysis *a) {
    const profile *p = a->p;
    detailed_pools chosen = {0};
    uint32_t last = 0;
    EACH_ROW(block, &p->pool_blocks) {
        if (block->pool == last || block->fate == BLOCK_FAILED) continue;
        last = block->pool;
        uint32_t *fullest = &chosen.at[framework_pool_of_row(p, last)];
        // The GPU's memory is what runs out.
        int by_kind = (p->pools.at[last].memory == MEMORY_DEVICE) -
                      (p->pools.at[*fullest].memory == MEMORY_DEVICE);
        if (!*fullest || by_kind > 0 ||
            (!by_kind && a->pools.at[last].peak_bytes > a->pools.at[*fullest].peak_bytes))
            *fullest = last;
    }
    return chosen;
}

void analysis_free(analysis *a) {
    vec_free(&a->window);
    sites_free(&a->sites);
    loops_free(&a->loops);
    paths_free(&a->paths);
    memory_free(&a->memory);
    tensors_free(&a->tensors);
    contents_free(&a->at_peak);
    contents_free(&a->at_failure);
    standstill_free(&a->still);
    vec_free(&a->hang.ranks);
    waits_free(&a->waits);
    devices_free(&a->devices);
    vec_free(&a->pools);
    vec_free(&a->whole_pools);
    ranks_free(&a->ranks);
    compiled_free(&a->compiled);
    operators_free(&a->operators);
    gpu_time_free(&a->gpu_time);
    costs_free(&a->costs);
    steps_free(&a->steps);
    latency_free(&a->latency);
    vec_free(&a->findings);
}
