// Pairs up the figures of two analyses.
#include "analysis/difference.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"

// A few bytes of pinned memory may double without anyone minding.
#define LEAST_REGRESSION_BYTES MIB

typedef struct {
    const char *name, *short_name;
    int64_t time_ns, count;
} named_cost;

static status add_cost(difference *d, change_list *list, map *rows, bool is_after,
                       named_cost cost) {
    named_change added = {0};
    TRY(intern_text(&d->names, cost.name, &added.name));
    TRY(intern_text(&d->names, cost.short_name, &added.short_name));
    if (!map_get(rows, added.name)) {
        TRY(vec_push(list, added));
        TRY(map_put(rows, added.name, (uint32_t)list->count));
    }
    named_change *row = &list->at[map_get(rows, added.name) - 1];
    *(is_after ? &row->time_ns.after : &row->time_ns.before) += cost.time_ns;
    *(is_after ? &row->count.after : &row->count.before) += cost.count;
    return STATUS_OK;
}

static status add_side(difference *d, bool is_after, map *ranges, map *kernels) {
    const analysis *a = is_after ? d->after : d->before;
    const profile *p = a->p;
    for (size_t i = 0; i < a->costs.ranges.count; i++) {
        const place_cost *range = &a->costs.ranges.at[i];
        path_name path = path_text(&a->paths, p, range->key);
        TRY(add_cost(d, &d->ranges, ranges, is_after,
                     (named_cost){path.text, path.text, range->wall_ns, range->count}));
    }
    for (size_t i = 0; i < a->costs.kernels.count; i++) {
        const kernel_cost *cost = &a->costs.kernels.at[i];
        const kernel_row *kernel = &p->kernels.at[cost->kernel];
        TRY(add_cost(d, &d->kernels, kernels, is_after,
                     (named_cost){profile_text(p, kernel->name),
                                  profile_text(p, kernel->short_name), cost->gpu_ns, cost->count}));
    }
    return STATUS_OK;
}

static int larger_change_first(const void *a, const void *b) {
    const named_change *x = a, *y = b;
    int by_size = compare64(llabs(y->time_ns.after - y->time_ns.before),
                            llabs(x->time_ns.after - x->time_ns.before));
    return by_size ? by_size : compare64(x->name, y->name);
}

static bool has_cause(const finding_list *list, const finding *f) {
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->at[i].kind, f->kind) && !strcmp(list->at[i].cause, f->cause)) return true;
    return false;
}

// Lines move as a program is edited, so they go by their file and function.
static bool share_a_function(const difference *d, const finding *before, const finding *after) {
    const profile *p = d->before->p, *q = d->after->p;
    const frame_row *x = &p->frames.at[d->before->sites.frames.at[before->sites[0].site]];
    const frame_row *y = &q->frames.at[d->after->sites.frames.at[after->sites[0].site]];
    return !strcmp(file_name_of(profile_text(p, x->file)),
                   file_name_of(profile_text(q, y->file))) &&
           !strcmp(profile_text(p, x->function), profile_text(q, y->function));
}

// A kind may come twice, and is then told apart by its cause. A cause can change its name with the
// samples that show it, but then stays where it was.
static bool continues_as(const difference *d, const finding *before, const finding *after) {
    if (strcmp(before->kind, after->kind) != 0) return false;
    return !strcmp(before->cause, after->cause) ||
           (!has_cause(&d->after->findings, before) && !has_cause(&d->before->findings, after) &&
            share_a_function(d, before, after));
}

static status pair_findings(difference *d) {
    for (size_t i = 0; i < d->before->findings.count; i++)
        TRY(vec_push(&d->findings, (finding_change){&d->before->findings.at[i], NULL}));
    for (size_t i = 0; i < d->after->findings.count; i++) {
        const finding *after = &d->after->findings.at[i];
        size_t match = 0;
        while (match < d->findings.count && (d->findings.at[match].after ||
                                             !continues_as(d, d->findings.at[match].before, after)))
            match++;
        if (match < d->findings.count)
            d->findings.at[match].after = after;
        else
            TRY(vec_push(&d->findings, (finding_change){NULL, after}));
    }
    return STATUS_OK;
}

static int64_t busy_ns(const analysis *a) {
    int64_t total_ns = 0;
    for (size_t i = 0; i < a->devices.count; i++) total_ns += a->devices.at[i].busy_ns;
    return total_ns;
}

static int64_t peak_bytes(const analysis *a, memory_kind kind) {
    return a->memory.of[kind].recorded ? a->memory.of[kind].peak_bytes : NOT_MEASURED;
}

status difference_measure(difference *d, const analysis *before, const analysis *after) {
    *d = (difference){.before = before,
                      .after = after,
                      .wall_ns = {before->wall_ns, after->wall_ns},
                      .busy_ns = {busy_ns(before), busy_ns(after)},
                      .step_ns = {NOT_MEASURED, NOT_MEASURED}};
    int64_t steps = (int64_t)before->steps.starts.count,
            steps_after = (int64_t)after->steps.starts.count;
    if (steps && steps_after && llabs(steps - steps_after) <= steps / 4)
        d->step_ns = (change){before->steps.step_ns, after->steps.step_ns};
    for (memory_kind kind = 0; kind < MEMORY_KIND_COUNT; kind++)
        d->peak_bytes[kind] = (change){peak_bytes(before, kind), peak_bytes(after, kind)};
    map ranges = {0}, kernels = {0};
    status result = add_side(d, false, &ranges, &kernels);
    if (result == STATUS_OK) result = add_side(d, true, &ranges, &kernels);
    map_free(&ranges);
    map_free(&kernels);
    TRY(result);
    vec_sort(&d->ranges, larger_change_first);
    vec_sort(&d->kernels, larger_change_first);
    return pair_findings(d);
}

void difference_free(difference *d) {
    intern_free(&d->names);
    vec_free(&d->ranges);
    vec_free(&d->kernels);
    vec_free(&d->findings);
}

static void add_reason(regression *out, const char *what, const char *how) {
    size_t used = strlen(out->text);
    snprintf(out->text + used, sizeof out->text - used, "%s%s%s", used ? "; " : "", what, how);
}

static void check(regression *out, const char *what, change c, int64_t least, double percent,
                  short_text (*unit)(int64_t)) {
    if (c.before < 0 || c.after - c.before < least ||
        (double)(c.after - c.before) <= (double)c.before * percent / 100)
        return;
    char how[128];
    snprintf(how, sizeof how, " grew from %s to %s", unit(c.before).text, unit(c.after).text);
    add_reason(out, what, how);
}

// A log of memory has no GPU work to show, and is judged by its peaks. Nsight leaves out the work
// inside graphs.
static bool used_the_gpu(const analysis *a, const analysis *other) {
    uint8_t lacks = profile_run(a->p)->lacks;
    if (!(lacks & profile_run(other->p)->lacks & LACKS_GPU_WORK))
        return busy_ns(a) || lacks & LACKS_GRAPH_WORK;
    return peak_bytes(a, MEMORY_DEVICE) > 0 || peak_bytes(a, MEMORY_PINNED) > 0 ||
           peak_bytes(a, MEMORY_MANAGED) > 0;
}

// A run that died early or fell back to the CPU is quick and small, and must not pass for that. Nor
// is it a measure for another.
static void check_soundness(regression *out, const analysis *a, const analysis *other,
                            const char *which) {
    if (!a->complete)
        add_reason(out, which, " profile is incomplete");
    else if (profile_run(a->p)->exit_status)
        add_reason(out, which, " command failed");
    else if (!used_the_gpu(a, other))
        add_reason(out, which,
                   a->range ? " run has no GPU work in that range" : " run has no GPU work");
}

static size_t count_computing_gpus(const analysis *a) {
    size_t count = 0;
    for (size_t i = 0; i < a->devices.count; i++) count += a->devices.at[i].kernels != 0;
    return count;
}

static bool times_the_same(const latency_table *a, const latency_table *b) {
    if (!a->kind_count || !b->kind_count || a->unit != b->unit) return false;
    const char *kind = a->distributions.at[0].kind, *other = b->distributions.at[0].kind;
    return kind && other ? !strcmp(kind, other) : kind == other;
}

change difference_of_percentile(const difference *d, double percentile) {
    const latency_table *before = &d->before->latency, *after = &d->after->latency;
    if (!times_the_same(before, after)) return (change){NOT_MEASURED, NOT_MEASURED};
    return (change){percentile_of(&before->sorted, percentile),
                    percentile_of(&after->sorted, percentile)};
}

static void check_times(regression *out, const difference *d, double percent, double percentile) {
    char what[32];
    snprintf(what, sizeof what, "p%g", percentile);
    if (percentile > 0) {
        check(out, what, difference_of_percentile(d, percentile), 1, percent, duration_text);
        return;
    }
    check(out, "the time", d->wall_ns, 1, percent, duration_text);
    check(out, "the step", d->step_ns, 1, percent, duration_text);
}

regression difference_gate(const difference *d, double percent, double percentile) {
    regression out = {0};
    check_soundness(&out, d->before, d->after, "the earlier");
    check_soundness(&out, d->after, d->before, "the later");
    if (d->peak_bytes[MEMORY_DEVICE].before > 0 && d->peak_bytes[MEMORY_DEVICE].after < 0)
        add_reason(&out, "the later run", " did not record device memory, as the earlier one did");
    // A run that fell back to the CPU may still copy something, and a job may have lost ranks.
    if (!*out.text && !(profile_run(d->after->p)->lacks & LACKS_GRAPH_WORK) &&
        count_computing_gpus(d->after) < count_computing_gpus(d->before))
        add_reason(
            &out, "the later run",
            count_computing_gpus(d->after) ? " has kernels on fewer GPUs" : " has no kernels");
    if (!*out.text && percentile > 0 && difference_of_percentile(d, percentile).before < 0)
        add_reason(&out, "--percentile",
                   " finds no steps or requests of one kind in both; name a range that repeats "
                   "with --range");
    if (*out.text) return out;
    out.has_compared = true;
    check_times(&out, d, percent, percentile);
    check(&out, "the device peak", d->peak_bytes[MEMORY_DEVICE], LEAST_REGRESSION_BYTES, percent,
          size_text);
    check(&out, "the pinned peak", d->peak_bytes[MEMORY_PINNED], LEAST_REGRESSION_BYTES, percent,
          size_text);
    check(&out, "the managed peak", d->peak_bytes[MEMORY_MANAGED], LEAST_REGRESSION_BYTES, percent,
          size_text);
    return out;
}
