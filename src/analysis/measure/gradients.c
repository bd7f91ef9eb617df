// An optimiser clears only the gradients of its own weights, so the others last. Where the model
// clears them all, the optimiser's states tell instead, if they fit the last layers exactly.
// Neither is proof, so the gradients must also go on being made, and nothing may be seen to read
// them.
#include "analysis/measure/gradients.h"

#include "analysis/measure/updates.h"
#include "analysis/measure/weights.h"
#include "base/align.h"

// Adam has two tensors for each weight, and AMSGrad three.
enum { MOST_STATES = 3 };

// A pool's smallest block. A loss's own gradient takes one, and so does a counter of steps.
enum { GRAIN_BYTES = 512 };

#define ALL_USED UINT32_MAX

typedef struct {
    const profile *p;
    const site_table *sites;
    const tensor_table *table;
    const tensor_list *all;
    const tensor_step *first;
} judge;

// That of its weight, or its own if it is like none.
static int64_t size_of(const judge *j, const tensor *t) {
    return weights_own_bytes(j->table, t->weight ? &j->all->at[t->weight - 1] : t);
}

static uint64_t grains_of(const judge *j, const tensor *t) {
    return round_up((uint64_t)size_of(j, t), GRAIN_BYTES);
}

static bool is_gradient(const judge *j, const tensor *t) {
    return t->role == HOLDS_GRADIENTS && t->weight && size_of(j, t) > GRAIN_BYTES;
}

// Those of a later optimiser count too, since it may train what the first did not.
static bool is_state(const judge *j, const tensor *t) {
    return t->role == HOLDS_STATE && size_of(j, t) > GRAIN_BYTES;
}

static const tensor *first_state(const judge *j) {
    for (const tensor *t = j->all->at; t < j->all->at + j->all->count; t++)
        if (is_state(j, t)) return t;
    return NULL;
}

// A gradient that is added to an earlier one is a temporary of its weight's size.
static int64_t made_bytes(const judge *j, const tensor_step *step, bool only_gradients) {
    int64_t size_bytes = 0;
    for (const tensor *t = j->all->at + step->backward; t < j->all->at + step->optimiser; t++)
        if (only_gradients ? is_gradient(j, t) : t->weight) size_bytes += size_of(j, t);
    return size_bytes;
}

// The last step may be cut short.
static bool are_made_throughout(const judge *j, const tensor_step_list *steps) {
    if (steps->count < 2 || !made_bytes(j, &steps->at[1], true)) return false;
    const tensor_step *late = &steps->at[max64((int64_t)steps->count - 2, 1)];
    return made_bytes(j, late, false) >= made_bytes(j, j->first, true) / 2;
}

// A program that zeroes its gradients in place never frees any, and so has none that count as used.
static uint32_t last_cleared(const judge *j) {
    int64_t used_bytes = 0, unused_bytes = 0, state_bytes = 0;
    uint32_t last = 0;
    for (uint32_t i = j->first->backward; i < j->first->optimiser; i++) {
        const tensor *t = &j->all->at[i];
        if (!is_gradient(j, t)) continue;
        bool lasts = gradient_is_unused((gradient_use){0}, j->all, t);
        *(lasts ? &unused_bytes : &used_bytes) += t->size_bytes;
        if (!lasts) last = i;
    }
    for (const tensor *t = j->all->at; t < j->all->at + j->all->count; t++)
        if (is_state(j, t)) state_bytes += t->size_bytes;
    return state_bytes - MOST_STATES * used_bytes < unused_bytes / 2 && unused_bytes ? last : 0;
}

// The recorder follows only some of the blocks under 1 MiB, so a small state may just be missing.
static bool are_mostly_large(const judge *j, uint32_t first) {
    int64_t balance_bytes = 0;
    for (const tensor *t = j->all->at + first; t < j->all->at + j->first->optimiser; t++)
        if (is_gradient(j, t))
            balance_bytes += size_of(j, t) >= MIB ? t->size_bytes : -t->size_bytes;
    return balance_bytes > 0;
}

// Gives so many states to each gradient in turn. That must use them all up, before the gradients.
// If they suffice for all, `last` becomes ALL_USED.
static status deal_states(const judge *j, uint32_t each, map *states, uint32_t *last) {
    size_t left = 0;
    for (const tensor *t = j->all->at; t < j->all->at + j->all->count; t++) {
        if (!is_state(j, t)) continue;
        TRY(map_increment(states, grains_of(j, t)));
        left++;
    }
    uint32_t dealt = 0;
    for (uint32_t i = j->first->backward; i < j->first->optimiser; i++) {
        const tensor *t = &j->all->at[i];
        if (!is_gradient(j, t)) continue;
        uint32_t count = map_take(states, grains_of(j, t));
        if (count < each) {
            *last = !left && are_mostly_large(j, i) ? dealt : 0;
            return STATUS_OK;
        }
        if (count > each) TRY(map_put(states, grains_of(j, t), count - each));
        left -= each;
        dealt = i;
    }
    *last = ALL_USED;
    return STATUS_OK;
}

// Where layers have one size, several counts fit. The lowest takes the most to be trained.
static status judge_by_states(const judge *j, gradient_use *use) {
    use->are_all_cleared = true;
    status result = STATUS_OK;
    for (uint32_t each = 1; each <= MOST_STATES && !use->last_used && !result; each++) {
        map states = {0};
        result = deal_states(j, each, &states, &use->last_used);
        map_free(&states);
    }
    if (use->last_used == ALL_USED) use->last_used = 0;
    return result;
}

static uint64_t shape_of_weight(const judge *j, const tensor *t) {
    return shapes_key(&j->table->forms.at[j->all->at[t->weight - 1].form].shape);
}

static status ask_operators(const judge *j, gradient_use *use, map *unused_shapes) {
    update_query query = {.unused_shapes = unused_shapes};
    const tensor *first = j->all->at + j->first->backward, *end = j->all->at + j->first->optimiser;
    for (const tensor *t = first; t < end; t++)
        if (is_gradient(j, t) && gradient_is_unused(*use, j->all, t))
            TRY(map_put(unused_shapes, shape_of_weight(j, t), 1));
    for (const tensor *t = first; t < end; t++) {
        if (t->role != HOLDS_GRADIENTS || gradient_is_unused(*use, j->all, t)) continue;
        if (t->weight) map_take(unused_shapes, shape_of_weight(j, t));
        query.used_bytes += t->size_bytes;
    }
    query.since_ns = j->p->pool_blocks.at[first->block].start_ns;
    if (updates_reach_unused(j->p, j->sites, query)) use->last_used = 0;
    return STATUS_OK;
}

status gradients_judge(gradient_use *use, const profile *p, const site_table *sites,
                       const tensor_table *table, const tensor_list *all,
                       const tensor_step_list *steps) {
    *use = (gradient_use){0};
    judge j = {p, sites, table, all, steps->at};
    if (!are_made_throughout(&j, steps)) return STATUS_OK;
    use->last_used = last_cleared(&j);
    const tensor *state = first_state(&j);
    if (!use->last_used && state &&
        updates_have_one_optimiser(p, sites, p->pool_blocks.at[state->block].stack))
        TRY(judge_by_states(&j, use));
    if (!use->last_used) return STATUS_OK;
    map unused_shapes = {0};
    status result = ask_operators(&j, use, &unused_shapes);
    map_free(&unused_shapes);
    return result;
}
