// slow_kernel, where a backward pass goes on after the last gradient that is used. The first step's
// tensors say which modules make the gradients that are used, and which make the others. Unused
// gradients that come sooner are left out, since the pass must go through their layers anyway.
#include "analysis/diagnose/faster_kernels.h"
#include "analysis/measure/gradients.h"

enum { MAKES_UNUSED = 1, MAKES_USED = 2 };

// What has been seen of the backward pass under way.
typedef struct {
    uint32_t last_used; // the call that launched its last work for a used gradient, or 0
    bool goes_on;       // to a module whose gradients are unused
} backward_pass;

static status note_module(map *modules, uint32_t module, uint32_t makes) {
    return map_put(modules, module, (uint32_t)max64(map_get(modules, module), makes));
}

// A used gradient whose maker is not known keeps all work that lies in no module.
static status sort_modules(const search *s, gradient_use use, map *modules) {
    const tensor_list *all = &s->a->tensors.all;
    const tensor_step *first = s->a->tensors.steps.at;
    for (const tensor *t = all->at + first->backward; t < all->at + first->optimiser; t++) {
        if (t->role != HOLDS_GRADIENTS) continue;
        uint32_t makes = gradient_is_unused(use, all, t) ? MAKES_UNUSED : MAKES_USED;
        TRY(note_module(modules, operators_module_of(s->p, t->maker), makes));
        if (t->weight)
            TRY(note_module(modules, s->p->pool_blocks.at[all->at[t->weight - 1].block].module,
                            makes));
    }
    return STATUS_OK;
}

static bool is_in_process(const search *s, uint32_t call) {
    return process_of_caller(s->p, call) == s->p->pools.at[s->a->tensors.pool].process;
}

static status drop_rest(search *s, backward_pass pass, uint32_t end) {
    for (uint32_t call = pass.last_used + 1; call < end && pass.last_used && pass.goes_on; call++) {
        const work_row *work = search_work_of(s, call);
        if (kernel_is_open(s, work) && is_in_process(s, call) && !work->graph_node &&
            !profile_is_collective(s->p, work->kernel))
            TRY(kernel_speed_up(s, work, 0, true));
    }
    return STATUS_OK;
}

static status cut_passes(search *s, gradient_use use, map *modules) {
    TRY(sort_modules(s, use, modules));
    backward_pass pass = {0};
    for (uint32_t call = 1; call < s->p->calls.count; call++) {
        const work_row *work = search_work_of(s, call);
        if (!work->kernel || !is_in_process(s, call)) continue;
        operator_facts facts = operators_facts_of(&s->a->operators, s->p, work);
        if (!facts.is_backward &&
            !sites_has_role(&s->a->sites, s->p->calls.at[call].stack, ROLE_BACKWARD)) {
            TRY(drop_rest(s, pass, call));
            pass = (backward_pass){0};
            continue;
        }
        uint32_t makes =
            facts.forward_stack ? map_get(modules, operators_module_of(s->p, facts.called)) : 0;
        if (makes == MAKES_USED) pass = (backward_pass){call, false};
        pass.goes_on |= makes == MAKES_UNUSED;
    }
    TRY(drop_rest(s, pass, (uint32_t)s->p->calls.count));
    return kernels_conclude(s, "unused_gradients", NULL);
}

status find_unused_gradients(search *s, const candidate *c) {
    (void)c;
    const tensor_table *table = &s->a->tensors;
    gradient_use use;
    TRY(gradients_judge(&use, s->p, &s->a->sites, table, &table->all, &table->steps));
    if (!use.last_used) return STATUS_OK;
    map modules = {0};
    status result = cut_passes(s, use, &modules);
    map_free(&modules);
    return result;
}
