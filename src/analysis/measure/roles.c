// A role follows from where a block was born and where it died. What a backward pass frees was kept
// for it, what it leaves behind is a gradient, and what an optimiser leaves behind is its state.
// A tensor's shape comes from the operators that read it. Listing Python's objects instead would
// keep tensors alive, and would miss those that only the autograd graph holds.
#include "analysis/measure/roles.h"

#include "analysis/measure/forms.h"
#include "analysis/measure/weights.h"
#include "base/sort.h"

typedef struct {
    tensor_table *table;
    const profile *p;
    const site_table *sites;
    weight_list weights;
    map workspaces;             // by place and size
    VEC(uint8_t) earlier_roles; // by place: that of the last one to die, plus 1
} judge;

static const pool_block_row *block_of(const judge *j, const tensor *t) {
    return &j->p->pool_blocks.at[t->block];
}

static bool is_born_in(const judge *j, const tensor *t, role wanted) {
    return sites_has_role(j->sites, block_of(j, t)->stack, wanted);
}

static bool is_inside(const tensor *t, role wanted) {
    if (wanted == ROLE_MODEL) return t->is_in_model;
    return t->pass == (wanted == ROLE_BACKWARD ? PASS_BACKWARD : PASS_OPTIMISER);
}

// Another tool has no stacks of frees, and the births on both sides tell instead.
static bool dies_in(const judge *j, const tensor *t, role wanted) {
    if (t->end == TENSOR_NEVER_DIES) return false;
    uint32_t stack = block_of(j, t)->free_stack;
    if (stack) return sites_has_role(j->sites, stack, wanted);
    const tensor_list *all = &j->table->all;
    return is_inside(&all->at[t->end - 1], wanted) &&
           (t->end == all->count || is_inside(&all->at[t->end], wanted));
}

static bool is_like_weight(const judge *j, const tensor *t) {
    return weights_like(&j->weights, j->table, t);
}

static tensor_role role_in_backward(const judge *j, const tensor *t) {
    if (t->is_in_model) return HOLDS_ACTIVATIONS; // computed again, from a checkpoint
    uint32_t last = j->table->steps.at[t->step].optimiser;
    if (j->table->refusal && t->end == TENSOR_NEVER_DIES && last == j->table->all.count)
        return is_like_weight(j, t) ? HOLDS_GRADIENTS : HOLDS_TEMPORARIES;
    if (t->end != last) return t->end < last ? HOLDS_TEMPORARIES : HOLDS_GRADIENTS;
    bool stays = block_of(j, t)->free_stack ? !t->is_released : is_like_weight(j, t);
    return stays ? HOLDS_GRADIENTS : HOLDS_TEMPORARIES;
}

static tensor_role role_in_optimiser(const judge *j, const tensor *t) {
    bool is_brief = t->end <= j->table->steps.at[t->step].end;
    return is_brief || is_born_in(j, t, ROLE_UPDATING) ? HOLDS_TEMPORARIES : HOLDS_STATE;
}

static bool comes_before_model(const judge *j, const tensor *t, uint32_t number) {
    uint32_t step_end = j->table->steps.at[t->step].end;
    for (uint32_t i = number + 1; i < t->end && i <= number + BRIEF_BIRTHS && i < step_end; i++)
        if (j->table->all.at[i].is_in_model) return true;
    return false;
}

// Near the end of a run, one step is most of what is left. So a block that goes with its step, or
// takes the place of an earlier input, does not count as lasting.
static tensor_role role_outside_model(const judge *j, const tensor *t, uint32_t number) {
    const tensor_table *table = j->table;
    if (is_born_in(j, t, ROLE_LOADING)) return HOLDS_INPUTS;
    bool lasts = t->end - number > (table->all.count - number) / 2 &&
                 (t->end == TENSOR_NEVER_DIES || t->end - number > BRIEF_BIRTHS);
    bool is_of_one_step = (t->end <= table->steps.at[t->step].end && t->end < table->all.count) ||
                          j->earlier_roles.at[t->place] == HOLDS_INPUTS + 1;
    if ((!lasts || is_of_one_step) && comes_before_model(j, t, number)) return HOLDS_INPUTS;
    return lasts ? HOLDS_DATA : HOLDS_TEMPORARIES;
}

// `graph_role` is that of the last block which a model made in a graph.
static tensor_role role_in_forward(const judge *j, const tensor *t, uint32_t number,
                                   tensor_role graph_role) {
    const tensor_step *step = &j->table->steps.at[t->step];
    bool is_in_graph = block_of(j, t)->is_in_graph;
    if (is_born_in(j, t, ROLE_CACHING) && !is_in_graph && !t->is_released) return HOLDS_CACHE;
    bool leads_to_model = number < step->model && step->model < step->end;
    if (t->is_released && (is_in_graph || !leads_to_model)) return HOLDS_ACTIVATIONS;
    bool is_brief = t->end - number <= BRIEF_BIRTHS && t->end <= step->backward;
    bool dies_in_call = t->end <= step->backward && dies_in(j, t, ROLE_MODEL);
    if (t->is_in_model && (is_brief || dies_in_call)) return HOLDS_TEMPORARIES;
    if (t->is_in_model)
        return is_in_graph || is_born_in(j, t, ROLE_CUSTOM_NODE) ? HOLDS_ACTIVATIONS
                                                                 : HOLDS_RESULTS;
    if (!is_in_graph) return role_outside_model(j, t, number);
    bool is_local = t->end <= step->backward && j->table->has_backward &&
                    (!j->table->has_model || graph_role != HOLDS_ACTIVATIONS);
    return is_brief || is_local ? HOLDS_TEMPORARIES : HOLDS_ACTIVATIONS;
}

static bool is_workspace(const judge *j, const tensor *t) {
    uint32_t stack = block_of(j, t)->stack;
    if (stack != profile_python_part(j->p, stack))
        return is_born_in(j, t, ROLE_WORKSPACE) && !t->form;
    return !t->form && map_get_for(&j->workspaces, t->place, (uint64_t)t->size_bytes);
}

static tensor_role role_of(const judge *j, const tensor *t, uint32_t number,
                           tensor_role graph_role) {
    if (t->role == HOLDS_WEIGHTS) return HOLDS_WEIGHTS;
    if (t->is_tuners || is_workspace(j, t)) return HOLDS_WORKSPACE;
    if (is_born_in(j, t, ROLE_MAKING_GRADIENTS)) return HOLDS_GRADIENTS;
    if (is_born_in(j, t, ROLE_MAKING_STATE)) return HOLDS_STATE;
    // What a failure caught unfinished is like what came before it.
    uint8_t earlier = j->earlier_roles.at[t->place];
    if (j->table->refusal && t->end == TENSOR_NEVER_DIES && t->pass == PASS_FORWARD && earlier &&
        !block_of(j, t)->is_in_graph && t->step == LAST_ROW(&j->table->steps) &&
        (t->is_in_model || earlier - 1 == HOLDS_INPUTS))
        return earlier - 1;
    if (t->pass == PASS_BACKWARD) return role_in_backward(j, t);
    return t->pass == PASS_OPTIMISER ? role_in_optimiser(j, t)
                                     : role_in_forward(j, t, number, graph_role);
}

// Weights that a called model has are known for sure, and come last among those of their size.
static status list_weights(judge *j) {
    tensor_table *table = j->table;
    bool has_sure_ones = false;
    for (size_t i = 0; i < table->all.count; i++)
        has_sure_ones |= block_of(j, &table->all.at[i])->is_weight;
    for (uint32_t i = 0; i < table->all.count; i++) {
        tensor *t = &table->all.at[i];
        bool is_sure = block_of(j, t)->is_weight;
        bool is_weight = is_sure || (!t->is_in_model && is_born_in(j, t, ROLE_MAKING_WEIGHTS));
        t->role = is_weight ? HOLDS_WEIGHTS : HOLDS_UNKNOWN;
        t->is_released = dies_in(j, t, ROLE_BACKWARD);
        if (is_born_in(j, t, ROLE_WORKSPACE))
            TRY(map_put_for(&j->workspaces, t->place, (uint64_t)t->size_bytes, 1));
        if (is_weight) t->weight = i + 1;
        if (is_weight && is_sure == has_sure_ones)
            TRY(vec_push(&j->weights, (sized_weight){weights_own_bytes(table, t), i, 0}));
    }
    return vec_sort_by_key(&j->weights);
}

// With no module to say so, an array that lasts is a weight if a gradient has its size.
static status infer_weights(judge *j) {
    tensor_list *all = &j->table->all;
    map sizes = {0};
    status result = STATUS_OK;
    for (size_t i = 0; i < all->count && result == STATUS_OK; i++)
        if (all->at[i].role == HOLDS_GRADIENTS)
            result = map_put(&sizes, (uint64_t)all->at[i].size_bytes, 1);
    for (size_t i = 0; i < all->count; i++)
        if (all->at[i].role == HOLDS_DATA && map_get(&sizes, (uint64_t)all->at[i].size_bytes))
            all->at[i].role = HOLDS_WEIGHTS;
    map_free(&sizes);
    return result;
}

// A call that failed still had its own variables. Results are those of which a place has several.
static status find_unfinished(judge *j) {
    tensor_list *all = &j->table->all;
    VEC(uint32_t) live = {0};
    TRY(vec_resize(&live, j->table->place_count));
    for (size_t i = 0; i < all->count; i++)
        live.at[all->at[i].place] += all->at[i].end == TENSOR_NEVER_DIES;
    for (tensor *t = all->at; t < all->at + all->count; t++)
        if (t->role == HOLDS_RESULTS && t->end == TENSOR_NEVER_DIES && live.at[t->place] == 1 &&
            !j->earlier_roles.at[t->place])
            t->role = HOLDS_TEMPORARIES;
    vec_free(&live);
    return STATUS_OK;
}

typedef struct {
    uint32_t latest, facts;
} place_history;

// What a model keeps, and joins more to at each call, is a cache, whatever the program calls it.
static status find_caches(judge *j) {
    enum { JOINS = 1, GROWS = 2 };
    tensor_list *all = &j->table->all;
    VEC(place_history) places = {0};
    TRY(vec_resize(&places, j->table->place_count));
    for (uint32_t i = 0; i < all->count; i++) {
        const tensor *t = &all->at[i], *earlier = &all->at[places.at[t->place].latest];
        if (is_born_in(j, t, ROLE_JOINING)) places.at[t->place].facts |= JOINS;
        if (earlier->place == t->place && earlier->end > i && earlier->size_bytes < t->size_bytes)
            places.at[t->place].facts |= GROWS;
        places.at[t->place].latest = i;
    }
    for (tensor *t = all->at; t < all->at + all->count; t++)
        if (t->is_in_model && !block_of(j, t)->is_in_graph && t->pass == PASS_FORWARD &&
            t->end - (t - all->at) > BRIEF_BIRTHS && places.at[t->place].facts == (JOINS | GROWS))
            t->role = HOLDS_CACHE;
    vec_free(&places);
    return STATUS_OK;
}

static status assign(judge *j, const tensor_inputs *in) {
    tensor_table *table = j->table;
    TRY(vec_resize(&j->earlier_roles, table->place_count));
    TRY(list_weights(j));
    tensor_role graph_role = HOLDS_UNKNOWN;
    for (uint32_t i = 0; i < table->all.count; i++) {
        tensor *t = &table->all.at[i];
        t->role = role_of(j, t, i, graph_role);
        if (t->end != TENSOR_NEVER_DIES) j->earlier_roles.at[t->place] = t->role + 1;
        if (t->is_in_model && t->role == HOLDS_ACTIVATIONS)
            graph_role = t->is_released ? HOLDS_UNKNOWN : HOLDS_ACTIVATIONS;
    }
    TRY(weights_pair(&j->weights, table, in));
    TRY(find_caches(j));
    if (table->refusal) TRY(find_unfinished(j));
    return j->weights.count ? forms_mark(table, &j->weights, in) : infer_weights(j);
}

status roles_assign(tensor_table *table, const tensor_inputs *in) {
    judge j = {.table = table, .p = in->p, .sites = in->sites};
    status result = assign(&j, in);
    vec_free(&j.weights);
    map_free(&j.workspaces);
    vec_free(&j.earlier_roles);
    return result;
}
