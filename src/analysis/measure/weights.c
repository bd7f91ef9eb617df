// A gradient is for the weight of its size in the module whose backward pass made it. Where that is
// not known, as in compiled code, the gradients of one size go to the weights of that size in turn,
// from the last layer back, which is in doubt unless all of them get one. States go in turn to the
// weights that have had a gradient.
#include "analysis/measure/weights.h"

#include <string.h>

#include "base/sort.h"

#define SEVERAL UINT32_MAX

typedef struct {
    weight_list *weights;
    tensor_table *table;
    const tensor_inputs *in;
    map owned;               // by module and size: a weight's number plus 1, or SEVERAL
    map lacking;             // by step and size: the weights that have no gradient yet
    map full_sizes;          // those of which some step had a gradient for each weight
    VEC(bool) have_gradient; // by tensor
    VEC(bool) are_doubtful;  // likewise: whether such a gradient may be another's
    weight_list trained;
} pairer;

sized_weight *weights_like(const weight_list *weights, const tensor_table *table, const tensor *t) {
    int64_t size_bytes = weights_own_bytes(table, t);
    size_t count = vec_count_up_to(weights, size_bytes);
    int64_t slack_bytes = t->form ? 0 : size_bytes > ROUNDING_BYTES ? ROUNDING_BYTES : 511;
    return count && weights->at[count - 1].size_bytes >= size_bytes - slack_bytes
               ? &weights->at[count - 1]
               : NULL;
}

static uint32_t module_of(const pairer *r, const sized_weight *weight) {
    return r->in->p->pool_blocks.at[r->table->all.at[weight->number].block].module;
}

// A module may use the weights of those inside it without calling them, as attention does.
static status add_to_outer_modules(pairer *r, const sized_weight *weight) {
    const profile *p = r->in->p;
    const char *path = profile_text(p, module_of(r, weight));
    for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
        uint32_t outer = intern_find(&p->strings, path, (size_t)(dot - path));
        uint64_t size_bytes = (uint64_t)weight->size_bytes;
        bool has_other = map_get_for(&r->owned, outer, size_bytes);
        if (outer)
            TRY(map_put_for(&r->owned, outer, size_bytes,
                            has_other ? SEVERAL : weight->number + 1));
    }
    return STATUS_OK;
}

static status index_by_module(pairer *r) {
    const sized_weight *first = r->weights->at, *end = first + r->weights->count;
    for (const sized_weight *weight = first; weight < end; weight++)
        TRY(add_to_outer_modules(r, weight));
    for (const sized_weight *weight = first; weight < end; weight++)
        if (module_of(r, weight))
            TRY(map_put_for(&r->owned, module_of(r, weight), (uint64_t)weight->size_bytes,
                            weight->number + 1));
    return STATUS_OK;
}

static uint32_t count_of_size(const weight_list *weights, const sized_weight *last) {
    return (uint32_t)(last - &weights->at[vec_count_up_to(weights, last->size_bytes - 1)]) + 1;
}

// A program may make one model after another.
static bool lives_beside(const pairer *r, const sized_weight *weight, const tensor *t) {
    const tensor *first = r->table->all.at;
    return weight->number < t - first && first[weight->number].end > t - first;
}

static uint32_t next_in_turn(const pairer *r, const weight_list *weights, const tensor *t) {
    sized_weight *last = weights_like(weights, r->table, t), *next = last;
    uint32_t count = count_of_size(weights, last);
    for (uint32_t tries = 0; tries < count; tries++) {
        next = last - last->turn++ % count;
        if (lives_beside(r, next, t)) break;
    }
    return next->number + 1;
}

// Notes when a step has made as many gradients of a size as there are weights of it.
static status count_gradient(pairer *r, const tensor *t, const sized_weight *like) {
    uint64_t size_bytes = (uint64_t)like->size_bytes;
    if (map_get(&r->full_sizes, size_bytes)) return STATUS_OK;
    uint32_t lacking = map_get_for(&r->lacking, t->step, size_bytes);
    for (uint32_t i = lacking ? 0 : count_of_size(r->weights, like); i-- > 0;)
        lacking += lives_beside(r, like - i, t);
    return lacking > 1 ? map_put_for(&r->lacking, t->step, size_bytes, lacking - 1)
                       : map_put(&r->full_sizes, size_bytes, 1);
}

static status pair_gradient(pairer *r, tensor *t, const sized_weight *like) {
    uint32_t own =
        map_get_for(&r->owned, operators_module_of(r->in->p, t->maker), (uint64_t)like->size_bytes);
    t->is_weight_doubtful = !own || own == SEVERAL;
    t->weight = t->is_weight_doubtful ? next_in_turn(r, r->weights, t) : own;
    r->have_gradient.at[t->weight - 1] = true;
    return count_gradient(r, t, like);
}

// Copies that were loaded, and some temporaries, only need to be known as having a weight's size.
static status pair_all_but_states(pairer *r) {
    const tensor_list *all = &r->table->all;
    for (tensor *t = all->at; t < all->at + all->count; t++) {
        uint32_t stack = r->in->p->pool_blocks.at[t->block].stack;
        if (t->weight || (t->pass == PASS_FORWARD && t->role != HOLDS_STATE &&
                          !sites_has_role(r->in->sites, stack, ROLE_RESTORING)))
            continue;
        sized_weight *like = weights_like(r->weights, r->table, t);
        if (like && t->role == HOLDS_GRADIENTS)
            TRY(pair_gradient(r, t, like));
        else if (like)
            t->weight = like->number + 1;
    }
    return STATUS_OK;
}

static void settle_doubts(pairer *r) {
    const tensor_list *all = &r->table->all;
    for (tensor *t = all->at; t < all->at + all->count; t++) {
        if (!t->is_weight_doubtful) continue;
        int64_t size_bytes = weights_own_bytes(r->table, &all->at[t->weight - 1]);
        t->is_weight_doubtful = !map_get(&r->full_sizes, (uint64_t)size_bytes);
        r->are_doubtful.at[t->weight - 1] |= t->is_weight_doubtful;
    }
}

// A run that failed before its first backward pass has states, at most, and no gradients.
static status pair_states(pairer *r) {
    for (size_t i = 0; i < r->weights->count; i++) {
        sized_weight *weight = &r->weights->at[i];
        weight->turn = 0;
        if (r->have_gradient.at[weight->number]) TRY(vec_push(&r->trained, *weight));
    }
    const tensor_list *all = &r->table->all;
    for (tensor *t = all->at; t < all->at + all->count; t++) {
        if (t->role != HOLDS_STATE || !t->weight) continue;
        weight_list *among = weights_like(&r->trained, r->table, t) ? &r->trained : r->weights;
        t->weight = next_in_turn(r, among, t);
        t->is_weight_doubtful = r->are_doubtful.at[t->weight - 1];
    }
    return STATUS_OK;
}

static status pair(pairer *r) {
    TRY(vec_resize(&r->have_gradient, r->table->all.count));
    TRY(vec_resize(&r->are_doubtful, r->table->all.count));
    TRY(index_by_module(r));
    TRY(pair_all_but_states(r));
    settle_doubts(r);
    return pair_states(r);
}

status weights_pair(weight_list *weights, tensor_table *table, const tensor_inputs *in) {
    pairer r = {.weights = weights, .table = table, .in = in};
    status result = pair(&r);
    map_free(&r.owned);
    map_free(&r.lacking);
    map_free(&r.full_sizes);
    vec_free(&r.have_gradient);
    vec_free(&r.are_doubtful);
    vec_free(&r.trained);
    return result;
}
