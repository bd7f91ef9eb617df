// Finds the rows of the knowledge that speak of a finding, and fills in their blanks.
#include "analysis/advice/advice.h"

#include <ctype.h>

#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "profile/origin.h"

static void (*const details[SHAPE_COUNT])(const analysis *a, finding *f) = {
    [SHAPE_SUBTREE] = detail_subtree,
    [SHAPE_LOOP] = detail_loop,
    [SHAPE_WAITS] = detail_waits,
    [SHAPE_COPIES] = detail_copies,
    [SHAPE_SERIAL_COPIES] = detail_serial_copies,
    [SHAPE_LAUNCHES] = detail_launches,
    [SHAPE_PAUSES] = detail_pauses,
    [SHAPE_LATE_BATCHES] = detail_late_batches,
    [SHAPE_ALLOCATIONS] = detail_allocations,
    [SHAPE_WAITING_FREES] = detail_waiting_frees,
    [SHAPE_REMAPPING] = detail_remapping,
    [SHAPE_BARRIER] = detail_barrier,
    [SHAPE_SHARED_STREAM] = detail_shared_stream,
    [SHAPE_SMALL_KERNELS] = detail_small_kernels,
    [SHAPE_SLOW_KERNELS] = detail_slow_kernels,
    [SHAPE_COLLECTIVES] = detail_collectives,
    [SHAPE_STRAGGLER] = detail_straggler,
    [SHAPE_EXCESS] = detail_excess,
    [SHAPE_HOARD] = detail_hoard,
    [SHAPE_GROWTH] = detail_growth,
    [SHAPE_TENSORS] = detail_tensors,
    [SHAPE_PLAN] = detail_plan,
    [SHAPE_HANG] = detail_hang,
    [SHAPE_REFUSAL] = detail_refusal,
    [SHAPE_POOL_REFUSAL] = detail_pool_refusal,
};

const char *advice_call_name(const analysis *a, const finding *f) {
    return sites_call_name(&a->sites, a->p, &a->p->calls.at[f->evidence.call]);
}

awaited_phrase advice_awaited(const analysis *a, const finding *f) {
    awaited_phrase out = {" for the GPU"};
    if (f->waited_for)
        SET_TEXT(out.text, " for `%.80s`",
                 profile_text(a->p, a->p->kernels.at[f->waited_for].short_name));
    return out;
}

// A decorator's wrapper, or a private method of a base class, says nothing of what it leads to.
static bool is_wrapper(const char *function) {
    const char *dot = strrchr(function, '.');
    return strstr(function, "<locals>") || (dot && dot[1] == '_' && !ends_with(dot, "__"));
}

// The outermost named frame inside the user's line is the function that the user called.
function_phrase advice_function(const analysis *a, uint32_t stack) {
    const profile *p = a->p;
    const frame_row *called = NULL;
    for (; stack; stack = p->stacks.at[stack].parent) {
        const frame_row *frame = &p->frames.at[p->stacks.at[stack].frame];
        if (origin_of(p, frame) == ORIGIN_USER) break;
        if (frame->is_python && is_wrapper(profile_text(p, frame->function))) continue;
        if (frame->function && (frame->is_python || !called || !called->is_python)) called = frame;
    }
    function_phrase out = {"this line itself"};
    if (!called) return out;
    const char *place = called->is_python ? origin_path_in_library(profile_text(p, called->file))
                                          : file_name_of(profile_text(p, called->module));
    SET_TEXT(out.text, "`%.90s`%s%.90s", profile_text(p, called->function), *place ? " in " : "",
             place);
    return out;
}

// The line itself may be in a library, or in a module of the user's that was imported.
static void write_swap(char *out, size_t size, const analysis *a, uint32_t swap, bool briefly) {
    const profile *p = a->p;
    const stack_site *place = &a->sites.of_stack.at[p->swaps.at[swap].stack];
    const frame_row *own = &p->frames.at[a->sites.frames.at[place->site]];
    const frame_row *inner = &p->frames.at[place->library];
    const frame_row *outer = &p->frames.at[a->sites.frames.at[place->caller]];
    const char *file = profile_text(p, inner->file);
    if (!place->site) {
        snprintf(out, size, "Before the recording, something");
        return;
    }
    int used = snprintf(out, size, "%.80s:%u", file_name_of(profile_text(p, own->file)), own->line);
    if (briefly) return;
    if (inner->is_python && *file != '<')
        snprintf(out + used, size - (size_t)used, ", through %.80s:%u,",
                 origin_path_in_library(file), inner->line);
    else if (place->caller && outer->file != own->file)
        snprintf(out + used, size - (size_t)used, ", reached from %.80s:%u,",
                 file_name_of(profile_text(p, outer->file)), outer->line);
}

// How much of the advice is told. Each leaves out more than the one before.
typedef enum { IN_FULL, WITH_BRIEF_ADDITIONS, ALL_BRIEFLY } fullness;

// The top of knowledge/libraries/cuda.ini lists the blanks.
static void fill(char *out, size_t size, const char *text, const analysis *a, const finding *f,
                 fullness told) {
    const profile *p = a->p;
    const finding_evidence *seen = &f->evidence;
    const known_pool *pool = known_pool_of_row(p, seen->pool);
    const known_pool *other = known_pool_of_row(p, seen->other_pool);
    function_phrase function = advice_function(a, seen->stack);
    function_phrase own = advice_own_function(a, f->sites[0].site);
    short_text batch = count_text(f->batch_size), bytes = size_text(seen->size_bytes);
    short_text parts = count_text(seen->parts);
    short_text duration = duration_text(seen->extra_ns);
    rank_name rank = seen->shape == SHAPE_HANG && a->hang.ranks.count > 1
                         ? rank_text_of_process(p, a->hang.ranks.at[1].process)
                         : rank_text(p, a->ranks.straggler);
    char swap[224], allocator[64], title[32], other_title[32], capital[32];
    write_swap(swap, sizeof swap, a, seen->swap, told == ALL_BRIEFLY);
    SET_TEXT(allocator, "%.60s", profile_text(p, p->swaps.at[seen->swap].allocator));
    SET_TEXT(title, "%.30s", pool_title(p, seen->pool));
    SET_TEXT(other_title, "%.30s",
             seen->other_pool ? pool_title(p, seen->other_pool) : "other code");
    SET_TEXT(capital, "%s", memory_names[seen->memory]);
    *capital = (char)toupper(*capital);
    const blank blanks[] = {
        {"{function}", function.text},
        {"{own_function}", own.text},
        {"{step}", latency_unit_name(&a->latency)},
        {"{how_often}", seen->is_in_most_steps ? "at every step" : "again and again"},
        {"{batch}", batch.text},
        {"{parts}", parts.text},
        {"{size}", bytes.text},
        {"{duration}", duration.text},
        {"{rank}", rank.text},
        {"{swap}", swap},
        {"{allocator}", allocator},
        {"{memory}", memory_names[seen->memory]},
        {"{Memory}", capital},
        {"{pool}", title},
        {"{other_pool}", other_title},
        {"{release}", pool->release ? pool->release : ""},
        {"{other_release}", other->release ? other->release : ""},
        {"{install}", *pool->install ? pool->install : other->install},
        {"{sizing}", seen->sizing.line},
    };
    knowledge_fill(out, size, text ? text : "", blanks, COUNT_OF(blanks));
}

static const char *addition_of(const analysis *a, const finding *f, const char *name,
                               fullness told) {
    char brief_name[64];
    SET_TEXT(brief_name, "%s_briefly", name);
    const char *brief = finding_field_of(a->sites.known, f, brief_name, FIELD_ADVICE);
    return brief && told != IN_FULL ? brief
                                    : finding_field_of(a->sites.known, f, name, FIELD_ADVICE);
}

// As many as there is room for.
static void add_other_fixes(const analysis *a, finding *f) {
    for (size_t i = 0; i < FINDING_MAX_OTHERS && f->evidence.others[i]; i++) {
        const char *brief = addition_of(a, f, f->evidence.others[i], ALL_BRIEFLY);
        size_t used = strlen(f->advice);
        if (used + 1 + strlen(brief) <= MOST_ADVICE_BYTES)
            snprintf(f->advice + used, sizeof f->advice - used, " %s", brief);
    }
}

static void write_advice(const analysis *a, finding *f, fullness told) {
    const finding_evidence *seen = &f->evidence;
    const char *advice = seen->fix ? finding_field_of(a->sites.known, f, seen->fix, FIELD_ADVICE)
                                   : finding_field(a->sites.known, f, FIELD_ADVICE);
    fill(f->advice, sizeof f->advice, advice, a, f, told);
    for (size_t i = 0; i < FINDING_MAX_ADDITIONS && seen->additions[i]; i++) {
        size_t used = strlen(f->advice);
        if (used + 1 == sizeof f->advice) return;
        f->advice[used++] = ' ';
        fill(f->advice + used, sizeof f->advice - used, addition_of(a, f, seen->additions[i], told),
             a, f, told);
    }
}

static void name_straggler(const analysis *a, finding *f) {
    char title[sizeof f->title];
    SET_TEXT(title, "%s", f->title);
    SET_TEXT(f->title, "The others wait for %.20s: %.80s",
             rank_text_of_process(a->p, a->p->devices.at[a->ranks.straggler].process).text, title);
}

static void advise(const analysis *a, finding *f) {
    fill(f->title, sizeof f->title, finding_field(a->sites.known, f, FIELD_TITLE), a, f, IN_FULL);
    if (f->is_stragglers) name_straggler(a, f);
    write_advice(a, f, IN_FULL);
    if (strlen(f->advice) > MOST_ADVICE_BYTES) write_advice(a, f, WITH_BRIEF_ADDITIONS);
    if (strlen(f->advice) > MOST_ADVICE_BYTES) write_advice(a, f, ALL_BRIEFLY);
    add_other_fixes(a, f);
    if (f->leads) advise_on_tail(a, f);
    f->assumption = finding_field(a->sites.known, f, FIELD_ASSUMPTION);
    details[f->evidence.shape](a, f);
}

void advice_give(analysis *a) {
    for (size_t i = 0; i < a->findings.count; i++)
        if (a->findings.at[i].evidence.shape) advise(a, &a->findings.at[i]);
}
