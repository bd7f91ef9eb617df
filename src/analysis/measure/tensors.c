// Only some steps have shapes and native stacks. What those show of a block holds for all others of
// the same place and size.
#include "analysis/measure/tensors.h"

#include "analysis/measure/makers.h"
#include "analysis/measure/roles.h"
#include "analysis/measure/tuning_scratch.h"
#include "base/numbers.h"
#include "base/sort.h"

typedef struct {
    tensor_table *table;
    const profile *p;
    const site_table *sites;
    map places;      // by stack and module
    map forms;       // by text
    map known_forms; // by place and size
    map mixed_forms; // likewise, where there were several
    VEC(int64_t) births_ns;
} lister;

tensor_pass tensors_pass_of(role_set roles) {
    if (roles_have(roles, ROLE_BACKWARD)) return PASS_BACKWARD;
    bool is_in_closure = roles_have(roles, ROLE_CLOSURE) || roles_have(roles, ROLE_MODEL);
    return roles_have(roles, ROLE_OPTIMISING) && !is_in_closure ? PASS_OPTIMISER : PASS_FORWARD;
}

static status find_place(lister *l, const pool_block_row *block, uint32_t *place) {
    uint32_t stack = profile_python_part(l->p, block->stack);
    uint64_t key = map_key(stack ? stack : block->stack, block->module);
    *place = map_get(&l->places, key);
    if (*place) return STATUS_OK;
    *place = (uint32_t)l->places.count + 1;
    return map_put(&l->places, key, *place);
}

static status find_form(lister *l, uint32_t text, uint32_t *form) {
    *form = map_get(&l->forms, text);
    if (*form) return STATUS_OK;
    TRY(vec_push(&l->table->forms,
                 (tensor_form){shapes_read_tensor(profile_text(l->p, text)), .text = text}));
    *form = LAST_ROW(&l->table->forms);
    return map_put(&l->forms, text, *form);
}

// The first sight of a block may be of a slice, or of a broadcast.
static status describe(lister *l, tensor *t, const pool_block_row *block) {
    if (!block->tensor) return STATUS_OK;
    uint32_t form;
    TRY(find_form(l, block->tensor, &form));
    int64_t size_bytes = l->table->forms.at[form].shape.size_bytes;
    int64_t least_bytes = max64(block->size_bytes - ROUNDING_BYTES, 1);
    if (size_bytes > block->size_bytes || size_bytes < least_bytes) return STATUS_OK;
    t->form = form;
    uint32_t earlier = map_get_for(&l->known_forms, t->place, (uint64_t)t->size_bytes);
    if (earlier && earlier != form)
        TRY(map_put_for(&l->mixed_forms, t->place, (uint64_t)t->size_bytes, 1));
    return map_put_for(&l->known_forms, t->place, (uint64_t)t->size_bytes, form);
}

static status add_to_step(tensor_table *table, tensor *t) {
    uint32_t number = (uint32_t)table->all.count;
    bool is_after_backward = number && vec_last(&table->all).pass != PASS_FORWARD;
    bool is_after_optimiser = number && vec_last(&table->all).pass == PASS_OPTIMISER;
    if (!number || (is_after_backward && t->pass == PASS_FORWARD) ||
        (is_after_optimiser && t->pass == PASS_BACKWARD))
        TRY(vec_push(&table->steps, (tensor_step){number, number, number, number, number}));
    tensor_step *step = &vec_last(&table->steps);
    step->model += step->model == number && !t->is_in_model;
    step->backward += t->pass == PASS_FORWARD;
    step->optimiser += t->pass != PASS_OPTIMISER;
    step->end++;
    t->step = LAST_ROW(&table->steps);
    table->has_model |= t->is_in_model;
    table->has_backward |= t->pass == PASS_BACKWARD;
    return STATUS_OK;
}

static status add_tensor(lister *l, const pool_block_row *block) {
    role_set roles = sites_roles_of(l->sites, block->stack);
    tensor t = {.size_bytes = block->size_bytes,
                .block = ROW_NUMBER(&l->p->pool_blocks, block),
                .pass = tensors_pass_of(roles),
                .is_in_model = roles_have(roles, ROLE_MODEL)};
    TRY(find_place(l, block, &t.place));
    TRY(describe(l, &t, block));
    TRY(add_to_step(l->table, &t));
    TRY(vec_push(&l->births_ns, block->start_ns));
    return vec_push(&l->table->all, t);
}

static void complete(lister *l) {
    tensor_table *table = l->table;
    uint32_t count = (uint32_t)table->all.count;
    int64_t last_ns = table->refusal ? l->p->pool_blocks.at[table->refusal].start_ns : INT64_MAX;
    for (uint32_t i = 0; i < count; i++) {
        tensor *t = &table->all.at[i];
        const pool_block_row *block = &l->p->pool_blocks.at[t->block];
        bool stays = block->fate != BLOCK_FREED || block->end_ns > last_ns;
        t->end = stays ? TENSOR_NEVER_DIES
                       : (uint32_t)max64(vec_count_up_to(&l->births_ns, block->end_ns - 1), i + 1);
        if (t->form || (block->stack != profile_python_part(l->p, block->stack) && t->pass))
            continue;
        t->form = map_get_for(&l->known_forms, t->place, (uint64_t)t->size_bytes);
        t->is_form_doubtful = map_get_for(&l->mixed_forms, t->place, (uint64_t)t->size_bytes);
    }
    table->place_count = (uint32_t)l->places.count + 1;
}

static status list(lister *l) {
    tensor_table *table = l->table;
    TRY(vec_resize(&table->forms, 1));
    EACH_ROW(block, &l->p->pool_blocks) {
        if (ROW_NUMBER(&l->p->pool_blocks, block) == table->refusal) break;
        if (block->pool == table->pool && block->fate != BLOCK_FAILED) TRY(add_tensor(l, block));
    }
    complete(l);
    return STATUS_OK;
}

status tensors_measure(tensor_table *table, const tensor_inputs *in, uint32_t pool,
                       uint32_t refusal) {
    table->pool = pool;
    table->refusal = refusal;
    lister l = {.table = table, .p = in->p, .sites = in->sites};
    status result = list(&l);
    map_free(&l.places);
    map_free(&l.forms);
    map_free(&l.known_forms);
    map_free(&l.mixed_forms);
    vec_free(&l.births_ns);
    TRY(result);
    TRY(makers_find(table, in));
    TRY(tuning_scratch_find(table, in));
    return roles_assign(table, in);
}

void tensors_free(tensor_table *table) {
    vec_free(&table->all);
    vec_free(&table->steps);
    vec_free(&table->forms);
}

uint32_t tensors_born_by(const tensor_table *table, const profile *p, int64_t time_ns) {
    uint32_t low = 0, high = (uint32_t)table->all.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (p->pool_blocks.at[table->all.at[middle].block].start_ns <= time_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
