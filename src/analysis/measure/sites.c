// Picks the frames of a stack that a person wants to be shown.
#include "analysis/measure/sites.h"

#include "base/numbers.h"
#include "base/text.h"
#include "profile/origin.h"

// Far deeper than the recorder goes, inlined frames included.
enum { MAX_FRAMES = 2048 };

typedef struct {
    const known_row *framework; // a library of the GPU's that builds on no other, or NULL
    role_set roles;
    frame_origin origin;
} frame_facts;

typedef struct {
    const profile *p;
    site_table *table;
    VEC(frame_facts) frames;
    VEC(bool) done; // by stack
    intern_table places;
    const known_row *python, *cuda;
    const known_row *profiled; // the library whose own profiler wrote the trace, or NULL
} site_builder;

static frame_facts facts_of(const site_builder *b, const frame_row *frame) {
    const matcher *m = b->table->known;
    clue_verdict verdict = matcher_verdict(m, m->of_frame.at[ROW_NUMBER(&b->p->frames, frame)]);
    const known_row *library = verdict.library;
    bool is_framework = library && library->base && knowledge_foundation(library) == library;
    return (frame_facts){is_framework ? library : NULL, verdict.roles, origin_of(b->p, frame)};
}

static status site_of_frame(site_builder *b, uint32_t frame, uint32_t *site) {
    *site = b->table->of_frame.at[frame];
    if (*site || !frame) return STATUS_OK;
    const frame_row *row = &b->p->frames.at[frame];
    const uint32_t place[] = {row->file, row->line, row->line ? 0 : row->function};
    TRY(intern_bytes(&b->places, place, sizeof place, site));
    b->table->of_frame.at[frame] = *site;
    return *site == b->table->frames.count ? vec_push(&b->table->frames, frame) : STATUS_OK;
}

// How good a frame is as the site. A program that is itself installed as a package has no frame of
// the user's, and is named by its innermost Python frame outside the frameworks.
static int merit_of(const profile *p, const frame_row *frame, frame_facts facts) {
    if (facts.origin == ORIGIN_USER) return 4;
    if (frame_is_range(p, frame)) return 2;
    if (facts.origin == ORIGIN_UNPLACED) return frame->is_python ? 3 : 2;
    return frame->is_python && !facts.framework;
}

// A line of Python says more than the C++ below it, and a package more than the standard library's
// queues and locks.
static int library_merit(const profile *p, const frame_row *frame) {
    if (!frame->is_python) return frame->function != 0;
    return strstr(profile_text(p, frame->file), "-packages/") ? 3 : 2;
}

// The user called aten::item, not the aten::_local_scalar_dense inside it.
static bool is_inner_range(const site_builder *b, uint32_t frame, uint32_t caller) {
    role_set own = b->frames.at[frame].roles, outer = b->frames.at[caller].roles;
    return frame_is_range(b->p, &b->p->frames.at[caller]) &&
           (roles_have(own, ROLE_GROUPING) || roles_have(own & outer, ROLE_NESTED_OPERATOR));
}

// Finds the site's place in `chain`, which runs outwards. `count` when there is none.
static size_t choose_site(const site_builder *b, const uint32_t *chain, size_t count, size_t from) {
    size_t best = count;
    int best_merit = 0;
    for (size_t i = from; i < count; i++) {
        const frame_row *frame = &b->p->frames.at[chain[i]];
        int merit = merit_of(b->p, frame, b->frames.at[chain[i]]);
        if (merit <= best_merit) continue;
        if (i + 1 < count && is_inner_range(b, chain[i], chain[i + 1])) continue;
        if (i && origin_is_kernel_wrapper(b->p, frame, &b->p->frames.at[chain[i - 1]])) continue;
        best = i;
        best_merit = merit;
    }
    return best;
}

static const known_row *allocator_of(const site_builder *b, const uint32_t *chain, size_t count) {
    for (size_t i = 0; i < count && !roles_have(b->frames.at[chain[i]].roles, ROLE_OWN_MEMORY); i++)
        if (b->frames.at[chain[i]].framework) return b->frames.at[chain[i]].framework;
    return NULL;
}

// An imported trace may have operators in place of lines, and then the site is itself a library's.
static const known_row *library_reached(const site_builder *b, const uint32_t *chain, size_t count,
                                        size_t own) {
    const matcher *m = b->table->known;
    const known_row *found = NULL;
    bool has_python = false;
    for (size_t i = 0; i < count; i++) {
        const known_row *library = matcher_verdict(m, m->of_frame.at[chain[i]]).library;
        if (library && library->base && (i < own || !found) &&
            (i <= own || frame_is_range(b->p, &b->p->frames.at[chain[own]])))
            found = library;
        has_python |= b->p->frames.at[chain[i]].is_python;
    }
    if (!found) found = b->profiled;
    return found ? found : has_python ? b->python : b->cuda;
}

static status reduce_chain(site_builder *b, const uint32_t *chain, size_t count, stack_site *out) {
    const profile *p = b->p;
    out->allocator = allocator_of(b, chain, count);
    size_t own = choose_site(b, chain, count, 0);
    for (size_t i = 0; i < own; i++) {
        const frame_row *frame = &p->frames.at[chain[i]];
        frame_facts facts = b->frames.at[chain[i]];
        const char *function = profile_text(p, frame->function);
        if (facts.origin == ORIGIN_CUDA && starts_with(function, "cuda") && !strchr(function, ':'))
            out->api = frame->function;
        if (facts.origin != ORIGIN_LIBRARY) continue;
        if (library_merit(p, frame) > library_merit(p, &p->frames.at[out->library]))
            out->library = chain[i];
    }
    out->through = library_reached(b, chain, count, own);
    if (own == count) return STATUS_OK;
    size_t caller = choose_site(b, chain, count, own + 1);
    if (caller < count && b->frames.at[chain[caller]].origin == ORIGIN_USER)
        TRY(site_of_frame(b, chain[caller], &out->caller));
    return site_of_frame(b, chain[own], &out->site);
}

static status reduce(site_builder *b, uint32_t stack) {
    const profile *p = b->p;
    if (b->done.at[stack]) return STATUS_OK;
    b->done.at[stack] = true;
    stack_site *out = &b->table->of_stack.at[stack], *host = &b->table->of_host_stack.at[stack];
    uint32_t chain[MAX_FRAMES];
    chain[0] = 0;
    size_t count = 0, unfused = 0;
    for (; stack && count < MAX_FRAMES; stack = p->stacks.at[stack].parent)
        chain[count++] = p->stacks.at[stack].frame;
    TRY(reduce_chain(b, chain, count, out));

    for (size_t i = 0; i < count; i++)
        if (!frame_is_fused(&p->frames.at[chain[i]])) chain[unfused++] = chain[i];
    if (unfused < count) return reduce_chain(b, chain, unfused, host);
    *host = *out;
    return STATUS_OK;
}

static status reduce_all(site_builder *b) {
    const profile *p = b->p;
    TRY(vec_resize(&b->table->of_stack, p->stacks.count));
    TRY(vec_resize(&b->table->of_host_stack, p->stacks.count));
    TRY(vec_resize(&b->table->frames, 1));
    TRY(vec_resize(&b->table->of_frame, p->frames.count));
    b->table->known = calloc(1, sizeof *b->table->known);
    if (!b->table->known) return FAIL_NO_MEMORY();
    TRY(matcher_init(b->table->known, p));
    b->python = knowledge_library(b->table->known->known, "python");
    b->cuda = knowledge_library(b->table->known->known, "cuda");
    b->profiled = knowledge_library_of_profiler(b->table->known->known, profile_source(p));
    TRY(vec_resize(&b->done, p->stacks.count));
    TRY(vec_resize(&b->frames, p->frames.count));
    EACH_ROW(frame, &p->frames) b->frames.at[ROW_NUMBER(&p->frames, frame)] = facts_of(b, frame);
    EACH_ROW(work, &p->work) b->table->has_compiler |= work->thunk != THUNK_NONE;
    TRY(reduce(b, 0));
    EACH_ROW(call, &p->calls) TRY(reduce(b, call->stack));
    EACH_ROW(sample, &p->samples) TRY(reduce(b, sample->stack));
    EACH_ROW(block, &p->pool_blocks) TRY(reduce(b, block->stack));
    EACH_ROW(forward, &p->operators) TRY(reduce(b, forward->stack));
    EACH_ROW(swap, &p->swaps) TRY(reduce(b, swap->stack));
    EACH_ROW(waiter, &p->waiters) TRY(reduce(b, waiter->stack));
    EACH_ROW(plan, &p->plans) {
        TRY(reduce(b, plan->call_stack));
        TRY(reduce(b, plan->definition_stack));
        TRY(reduce(b, plan->largest_stack));
    }
    EACH_ROW(frame, &p->frames)
        if (frame->text) TRY(site_of_frame(b, ROW_NUMBER(&p->frames, frame), &(uint32_t){0}));
    return STATUS_OK;
}

status sites_build(site_table *table, const profile *p) {
    site_builder b = {.p = p, .table = table};
    status result = reduce_all(&b);
    vec_free(&b.frames);
    vec_free(&b.done);
    intern_free(&b.places);
    return result;
}

void sites_free(site_table *table) {
    vec_free(&table->of_stack);
    vec_free(&table->of_host_stack);
    vec_free(&table->frames);
    vec_free(&table->of_frame);
    if (table->known) matcher_free(table->known);
    free(table->known);
}

bool sites_is_users(const site_table *table, const profile *p, uint32_t site) {
    return site && origin_of(p, &p->frames.at[table->frames.at[site]]) == ORIGIN_USER;
}

const char *sites_call_name(const site_table *table, const profile *p, const call_row *call) {
    uint32_t api = table->of_stack.at[call->stack].api;
    return profile_text(p, api ? api : call->name);
}
