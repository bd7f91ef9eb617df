// People choose the same few powers of two for batches and for widths, so sizes often agree by
// chance. A shape counts as a weight's, or as pairs, only when nothing else explains it.
#include "analysis/measure/forms.h"

typedef struct {
    tensor_table *table;
    const tensor_inputs *in;
    map weight_shapes;
    map layers;     // the modules that have a matrix of their own
    map sides;      // of weights, and of the squares that a model's layers make, such as images
    map firsts;     // how many inputs and activations begin with each size
    uint64_t batch; // the commonest of those
} marker;

static bool begins_square(const tensor_shape *shape) {
    return shape->count >= 2 && shape->sizes[0] == shape->sizes[1];
}

static status note_weight(marker *m, const tensor *t) {
    const tensor_shape *shape = &m->table->forms.at[t->form].shape;
    uint32_t module = m->in->p->pool_blocks.at[t->block].module;
    if (module && shape->count >= 2) TRY(map_put(&m->layers, module, 1));
    for (size_t side = 0; side < shape->count; side++)
        TRY(map_put(&m->sides, (uint64_t)shape->sizes[side], 1));
    return map_put(&m->weight_shapes, shapes_key(shape), 1);
}

static status note_tensor(marker *m, const tensor *t) {
    tensor_form *form = &m->table->forms.at[t->form];
    const tensor_shape *shape = &form->shape;
    if (shape->count < 2 || t->role < HOLDS_ACTIVATIONS) return STATUS_OK;
    if (t->is_in_model && shape->count > 2 && begins_square(shape))
        TRY(map_put(&m->sides, (uint64_t)shape->sizes[0], 1));
    const pool_block_row *block = &m->in->p->pool_blocks.at[t->block];
    if (t->pass == PASS_FORWARD && begins_square(shape) && !map_get(&m->layers, block->module) &&
        sites_has_role(m->in->sites, block->stack, ROLE_PAIRING)) {
        form->is_paired = true;
        form->pairing_module = block->module;
    }
    bool has_batch = t->role == HOLDS_INPUTS ||
                     (t->is_in_model && !map_get(&m->weight_shapes, shapes_key(shape)));
    if (!has_batch) return STATUS_OK;
    uint64_t first = (uint64_t)shape->sizes[0];
    TRY(map_increment(&m->firsts, first));
    if (map_get(&m->firsts, first) > map_get(&m->firsts, m->batch)) m->batch = first;
    return STATUS_OK;
}

static status mark(marker *m, const weight_list *weights) {
    tensor_table *table = m->table;
    for (size_t i = 0; i < weights->count; i++)
        TRY(note_weight(m, &table->all.at[weights->at[i].number]));
    bool knows_weights = m->sides.count;
    for (size_t i = 0; i < table->all.count; i++) TRY(note_tensor(m, &table->all.at[i]));
    EACH_ROW(form, &table->forms) {
        uint64_t first = (uint64_t)form->shape.sizes[0];
        form->is_like_weight = map_get(&m->weight_shapes, shapes_key(&form->shape)) &&
                               !(form->shape.count == 2 && first == m->batch);
        form->is_own_square =
            knows_weights && begins_square(&form->shape) && !map_get(&m->sides, first);
    }
    return STATUS_OK;
}

status forms_mark(tensor_table *table, const weight_list *weights, const tensor_inputs *in) {
    marker m = {.table = table, .in = in};
    status result = mark(&m, weights);
    map_free(&m.weight_shapes);
    map_free(&m.layers);
    map_free(&m.sides);
    map_free(&m.firsts);
    return result;
}
