// Sums up the work. Where operators were not recorded they are read off the stacks, with no inputs.
#include "analysis/measure/gpu_time.h"

#include <math.h>

#include "analysis/measure/modules.h"
#include "base/text.h"
#include "knowledge/kernel_names.h"
#include "knowledge/peak_rates.h"

enum { NAME_BYTES = 512 };

typedef struct {
    gpu_time *time;
    const gpu_time_inputs *in;
    const profile *p;
    matcher *known;
    map modules_by_name, modules_by_path; // by the profile's string and by ours, to a row plus 1
    map operators_by_source;              // by what was called or else the stack, and direction
    map operators_by_text;
    VEC(const known_row *) gpus; // by device
    VEC(int64_t) busy_until_ns;  // by device, or 0 for one that is not used
    VEC(interval_set) loading;   // by process: when its main thread was seen to load data
    VEC(bool) is_uncounted;      // by operator: it has begun, and its work is yet to be counted
} summer;

static status add_module(summer *s, const char *path, size_t size, uint32_t *row) {
    module_cost added = {.parent = *row};
    TRY(intern_bytes(&s->time->names, path, size, &added.path));
    *row = map_get(&s->modules_by_path, added.path);
    if (*row) return STATUS_OK;
    TRY(vec_push(&s->time->modules, added));
    *row = (uint32_t)s->time->modules.count;
    return map_put(&s->modules_by_path, added.path, *row);
}

// Gives the module's row plus 1.
static status find_module(summer *s, const operator_row *called, uint32_t *row) {
    *row = map_get(&s->modules_by_name, called->module);
    if (*row) return STATUS_OK;
    char path[MODULE_PATH_BYTES];
    size_t size = module_path_fold(path, s->p, s->in->operators, called->module);
    for (size_t end = 1; end <= size; end++)
        if (end == size || path[end] == '.') TRY(add_module(s, path, end, row));
    if (!*row) return STATUS_OK;
    module_cost *module = &s->time->modules.at[*row - 1];
    module->has_several_types |= module->type && module->type != called->module_type;
    module->type = module->has_several_types ? 0 : called->module_type;
    return map_put(&s->modules_by_name, called->module, *row);
}

static status count_in_module(summer *s, operator_facts facts, int64_t gpu_ns) {
    uint32_t row = 0;
    const operator_row *called = &s->p->operators.at[facts.called];
    if (called->module) TRY(find_module(s, called, &row));
    if (row) s->time->modules.at[row - 1].own_ns += gpu_ns;
    for (; row; row = s->time->modules.at[row - 1].parent) {
        s->time->modules.at[row - 1].gpu_ns += gpu_ns;
        s->time->modules.at[row - 1].backward_ns += facts.is_backward ? gpu_ns : 0;
    }
    return STATUS_OK;
}

// The outermost operator among a stack's frames, or 0.
static uint32_t operator_on_stack(const profile *p, matcher *known, uint32_t stack) {
    uint32_t found = 0;
    for (; stack; stack = p->stacks.at[stack].parent) {
        uint32_t frame = p->stacks.at[stack].frame;
        if (matcher_has_role(known, known->of_frame.at[frame], ROLE_OPERATOR))
            found = p->frames.at[frame].function;
    }
    return found;
}

// An operator may be a class, which its method `call` runs. Its name then ends with the types of
// its overload.
static status intern_bare_name(intern_table *names, const char *name, uint32_t *id) {
    size_t size = strlen(name) - (ends_with(name, "::call") ? strlen("::call") : 0);
    const char *colon = memrchr(name, ':', size), *start = colon ? colon + 1 : name;
    for (const char *at = start + 1; name[size] && at < name + size; at++)
        if (at[-1] == '_' && *at >= 'A' && *at <= 'Z') size = (size_t)(at - 1 - name);
    return intern_bytes(names, start, size - (size_t)(start - name), id);
}

status operator_describe(operator_cost *cost, intern_table *names, const profile *p, matcher *known,
                         uint32_t called, uint32_t stack) {
    uint32_t name = called ? p->operators.at[called].name : operator_on_stack(p, known, stack);
    if (!name) return STATUS_OK;
    char tensors[NAME_BYTES];
    shapes_keep_tensors(tensors, sizeof tensors, profile_text(p, p->operators.at[called].inputs));
    TRY(intern_bare_name(names, profile_text(p, name), &cost->name));
    return intern_text(names, tensors, &cost->inputs);
}

// Gives the operator's row plus 1, or 0 if there is none.
static status find_operator(summer *s, uint32_t called, uint32_t stack, bool is_backward,
                            uint32_t *row) {
    uint64_t source = map_key(2 * called + is_backward, called ? 0 : stack);
    uint32_t known = map_get(&s->operators_by_source, source);
    *row = known ? known - 1 : 0;
    if (known) return STATUS_OK;
    operator_cost added = {.is_backward = is_backward};
    TRY(operator_describe(&added, &s->time->names, s->p, s->known, called, stack));
    if (added.name) {
        uint64_t text = map_key(2 * added.name + is_backward, added.inputs);
        if (!map_get(&s->operators_by_text, text)) {
            TRY(vec_push(&s->time->operators, added));
            TRY(map_put(&s->operators_by_text, text, (uint32_t)s->time->operators.count));
        }
        *row = map_get(&s->operators_by_text, text);
    }
    return map_put(&s->operators_by_source, source, *row + 1);
}

// An operator's first kernels may belong to others inside it, which copy or clear its operands.
static void note_begun_operators(summer *s, const work_row *work) {
    const operator_call_row *source = operators_source_of(s->in->operators, s->p, work);
    uint32_t at = source->operator;
    for (size_t depth = 0; depth < source->begun; depth++, at = s->p->operators.at[at].parent)
        s->is_uncounted.at[at] = true;
}

static void rate(summer *s, operator_cost *cost, const work_row *work) {
    const profile *p = s->p;
    operator_share share = operators_share_of(s->in->operators, p, s->known, work);
    cost->observed_ns += work->end_ns - work->start_ns;
    if (!share.is_known || !share.is_exact) return;
    cost->rated_ns += work->end_ns - work->start_ns;
    if (share.counted ? !s->is_uncounted.at[share.counted] : work->thunk != THUNK_BEGINS) return;
    s->is_uncounted.at[share.counted] = false;
    uint32_t device = p->streams.at[work->stream].device;
    const known_row *gpu = s->gpus.at[device];
    if (!gpu) s->time->unknown_gpu = p->devices.at[device].name;
    bool is_narrowed = cost->product_type && !strcmp(share.work.type, "f32");
    double operation_rate = peak_rate(gpu, is_narrowed ? cost->product_type : share.work.type);
    cost->operations += share.work.operations;
    cost->size_bytes += share.work.size_bytes;
    if (operation_rate > 0) cost->computing_ns += share.work.operations / operation_rate;
    if (gpu) cost->moving_ns += share.work.size_bytes / peak_rate(gpu, "bytes");
}

static bool is_steady(const gpu_time_inputs *in, const work_row *work) {
    int64_t time_ns = work->call ? in->p->calls.at[work->call].start_ns : work->start_ns;
    int64_t end_ns = in->steps->starts.count ? in->steps->issued_ns : in->steps->steady.end_ns;
    return time_ns >= in->steps->steady.start_ns && time_ns <= end_ns &&
           intervals_contain(in->window, time_ns);
}

static status operator_of_work(summer *s, const work_row *work, operator_cost **cost) {
    const gpu_time_inputs *in = s->in;
    operator_facts facts = operators_facts_of(in->operators, s->p, work);
    uint32_t row;
    TRY(find_operator(s, facts.called, s->p->calls.at[work_origin(work)].stack,
                      facts.is_backward || phase_of_work(in->phases, s->p, work) == PHASE_BACKWARD,
                      &row));
    *cost = row ? &s->time->operators.at[row - 1] : NULL;
    return STATUS_OK;
}

static status find_loading(summer *s) {
    const profile *p = s->p;
    TRY(vec_resize(&s->loading, p->processes.count));
    EACH_ROW(sample, &p->samples) {
        const thread_row *thread = &p->threads.at[sample->thread];
        if (profile_is_main_thread(p, sample->thread) &&
            sites_has_role(s->in->sites, sample->stack, ROLE_LOADING))
            TRY(intervals_add(&s->loading.at[thread->process], sample->start_ns, sample->end_ns));
    }
    return STATUS_OK;
}

// Loading makes no work of its own, so the work that ends such a gap says nothing of its cause.
static void add_gap(summer *s, uint32_t device, step_phase next, int64_t start_ns, int64_t end_ns) {
    const interval_set *loading = &s->loading.at[s->p->devices.at[device].process];
    int64_t idle_ns = intervals_within_ns(s->in->window, start_ns, end_ns);
    int64_t loading_ns = min64(intervals_within_ns(loading, start_ns, end_ns), idle_ns);
    s->time->phase_idle_ns[PHASE_DATA] += loading_ns;
    s->time->phase_idle_ns[next] += idle_ns - loading_ns;
}

// A product of float32 inputs may be done in another type, which its kernel's name then shows.
// That kernel need not be the operator's longest.
static void note_product_type(summer *s, operator_cost *cost, const work_row *work) {
    if (cost->product_type || !work->kernel) return;
    const char *type = kernel_type_of(s->known, s->p->kernels.at[work->kernel].name);
    if (type && strcmp(type, "f32") != 0) cost->product_type = type;
}

static status add_work(summer *s, const work_row *work) {
    int64_t gpu_ns = work->end_ns - work->start_ns;
    s->time->gpu_ns += gpu_ns;
    step_phase phase = phase_of_work(s->in->phases, s->p, work);
    s->time->phase_ns[phase] += gpu_ns;
    uint32_t device = s->p->streams.at[work->stream].device;
    int64_t *until_ns = &s->busy_until_ns.at[device];
    if (*until_ns && work->start_ns > *until_ns)
        add_gap(s, device, phase, *until_ns, work->start_ns);
    *until_ns = max64(*until_ns, work->end_ns);
    TRY(count_in_module(s, operators_facts_of(s->in->operators, s->p, work), gpu_ns));
    operator_cost *cost;
    TRY(operator_of_work(s, work, &cost));
    if (!cost) return STATUS_OK;
    cost->gpu_ns += gpu_ns;
    note_product_type(s, cost, work);
    if (gpu_ns <= cost->longest_ns || !work->kernel) return STATUS_OK;
    cost->longest_ns = gpu_ns;
    cost->kernel = work->kernel;
    return STATUS_OK;
}

// The steps on which operators were recorded may all lie before the steady state, so every one of
// them counts here. The trials of a tuner do not.
static status rate_all(summer *s) {
    TRY(vec_resize(&s->is_uncounted, s->p->operators.count));
    EACH_ROW(work, &s->p->work) {
        bool is_observed = work->call && operators_source_of(s->in->operators, s->p, work)->call ==
                                             work_origin(work);
        if (!(is_observed || work->instruction) ||
            sites_call_is_tuning(s->in->sites, &s->p->calls.at[work->call]))
            continue;
        operator_cost *cost;
        TRY(operator_of_work(s, work, &cost));
        if (is_observed) note_begun_operators(s, work);
        if (cost && cost->gpu_ns) rate(s, cost, work);
    }
    // The rate of a small part, such as a cast of the weights, says nothing of the operator.
    for (size_t i = 0; i < s->time->operators.count; i++) {
        operator_cost *cost = &s->time->operators.at[i];
        if (2 * cost->rated_ns < cost->observed_ns) cost->rated_ns = 0;
    }
    return STATUS_OK;
}

static void find_peak_share(summer *s) {
    double computing_ns = 0, devices = 0;
    for (size_t i = 0; i < s->time->operators.count; i++) {
        const operator_cost *cost = &s->time->operators.at[i];
        if (cost->rated_ns)
            computing_ns += cost->computing_ns / (double)cost->rated_ns * (double)cost->gpu_ns;
    }
    for (size_t i = 0; i < s->busy_until_ns.count; i++) devices += s->busy_until_ns.at[i] != 0;
    int64_t steady_ns = intervals_within_ns(s->in->window, s->in->steps->steady.start_ns,
                                            s->in->steps->steady.end_ns);
    if (computing_ns > 0 && steady_ns > 0)
        s->time->peak_share = computing_ns / devices / (double)steady_ns;
}

static int costlier_operator(const void *a, const void *b) {
    const operator_cost *x = a, *y = b;
    int by_cost = compare64(y->gpu_ns, x->gpu_ns);
    if (by_cost) return by_cost;
    return x->name != y->name ? compare64(x->name, y->name) : compare64(x->inputs, y->inputs);
}

static status sum_up(summer *s) {
    const profile *p = s->p;
    TRY(vec_resize(&s->gpus, p->devices.count));
    TRY(vec_resize(&s->busy_until_ns, p->devices.count));
    EACH_ROW(device, &p->devices)
        s->gpus.at[ROW_NUMBER(&p->devices, device)] = peak_rates_of(s->known, device);
    EACH_ROW(work, &p->work)
        if (is_steady(s->in, work) && !sites_work_is_compilers(s->in->sites, p, work))
            TRY(add_work(s, work));
    if (s->in->operators->facts.count) TRY(rate_all(s));
    find_peak_share(s);
    vec_sort(&s->time->operators, costlier_operator);
    while (s->time->operators.count && !vec_last(&s->time->operators).gpu_ns)
        s->time->operators.count--;
    return STATUS_OK;
}

status gpu_time_measure(gpu_time *time, const gpu_time_inputs *in) {
    summer s = {.time = time, .in = in, .p = in->p, .known = in->sites->known};
    time->peak_share = -1;
    status result = find_loading(&s);
    if (result == STATUS_OK) result = sum_up(&s);
    for (size_t i = 0; i < s.loading.count; i++) vec_free(&s.loading.at[i]);
    vec_free(&s.loading);
    map_free(&s.modules_by_name);
    map_free(&s.modules_by_path);
    map_free(&s.operators_by_source);
    map_free(&s.operators_by_text);
    vec_free(&s.is_uncounted);
    vec_free(&s.gpus);
    vec_free(&s.busy_until_ns);
    return result;
}

void gpu_time_free(gpu_time *time) {
    vec_free(&time->modules);
    vec_free(&time->operators);
    intern_free(&time->names);
}

double operator_roof_share(const operator_cost *cost) {
    double roof_ns = fmax(cost->computing_ns, cost->moving_ns);
    return roof_ns > 0 && cost->rated_ns ? roof_ns / (double)cost->rated_ns : NAN;
}
