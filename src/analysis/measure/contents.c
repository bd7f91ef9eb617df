// One pass over the tensors that had been born by then.
#include "analysis/measure/contents.h"

#include <string.h>

#include "analysis/measure/modules.h"
#include "base/hash.h"
#include "base/sort.h"

const char *const tensor_role_names[HOLDS_COUNT] = {
    "weights", "gradients", "optimiser_state", "activations", "caches",  "inputs",
    "results", "arrays",    "temporaries",     "workspaces",  "unknown",
};

typedef struct {
    int64_t address, size_bytes;
} extent;

typedef struct {
    pool_contents *contents;
    const profile *p;
    const site_table *sites;
    const operator_table *operators;
    const tensor_table *tensors;
    map groups;
    VEC(extent) live;
} counter;

// A layer is what repeats, with the next name after it: the `layers.*.mlp` of `layers.7.mlp.up`.
static status add_to_layer(counter *c, uint32_t module, tensor_role holds, int64_t size_bytes) {
    pool_contents *contents = c->contents;
    char path[MODULE_PATH_BYTES];
    size_t size = module_path_fold(path, c->p, c->operators, module);
    const char *repeated = strstr(path, ".*.");
    if (repeated) size = (size_t)(repeated - path) + 3 + strcspn(repeated + 3, ".");
    if (!size) return STATUS_OK;
    uint32_t name;
    TRY(intern_bytes(&contents->names, path, size, &name));
    if (name > contents->layers.count)
        TRY(vec_push(&contents->layers, (layer_contents){.name = name}));
    contents->layers.at[name - 1].size_bytes += size_bytes;
    contents->layers.at[name - 1].role_bytes[holds] += size_bytes;
    return STATUS_OK;
}

static status add_to_group(counter *c, tensor_group one) {
    uint32_t site = c->sites->of_stack.at[one.stack].site;
    uint64_t key = hash_mix(hash_mix(map_key(site, one.form), one.role), (uint64_t)one.size_bytes);
    uint32_t number = map_get(&c->groups, key);
    if (number) {
        c->contents->largest.at[number - 1].count++;
        return STATUS_OK;
    }
    TRY(vec_push(&c->contents->largest, one));
    return map_put(&c->groups, key, (uint32_t)c->contents->largest.count);
}

static status add_tensor(counter *c, const tensor *t, uint32_t born) {
    const tensor_table *tensors = c->tensors;
    const tensor_step *step = &tensors->steps.at[t->step];
    bool is_spent = t->role == HOLDS_ACTIVATIONS && t->pass == PASS_FORWARD &&
                    born > step->optimiser && tensor_outlives_backward(step, t);
    tensor_role holds = is_spent ? HOLDS_RESULTS : t->role;
    const tensor *like = t->weight && holds <= HOLDS_STATE ? &tensors->all.at[t->weight - 1] : t;
    const tensor_form *form = &tensors->forms.at[t->form ? t->form : like->form];
    int64_t size_bytes = form->text ? form->shape.size_bytes : t->size_bytes;
    c->contents->role_bytes[holds] += size_bytes;
    uint32_t module = t->is_weight_doubtful ? 0 : c->p->pool_blocks.at[like->block].module;
    if (!module) module = operators_module_of(c->p, t->maker);
    if (module && holds != HOLDS_WORKSPACE) TRY(add_to_layer(c, module, holds, size_bytes));
    return add_to_group(c, (tensor_group){size_bytes, 1, t->block, tensor_stack(c->p, t),
                                          t->is_form_doubtful ? 0 : form->text, holds});
}

// A segment can be given back only when nothing in it is in use. Mapped memory has no segments.
static void find_fragments(counter *c) {
    const pool_row *pool = &c->p->pools.at[c->tensors->pool];
    pool_contents *contents = c->contents;
    EACH_ROW(segment, &c->p->blocks) {
        if (segment->device != pool->device || segment->source != SOURCE_PLAIN ||
            segment->start_ns > contents->time_ns || segment->end_ns <= contents->time_ns)
            continue;
        size_t first = vec_count_up_to(&c->live, (int64_t)segment->address - 1), i = first;
        int64_t idle_bytes = segment->size_bytes;
        for (; i < c->live.count &&
               c->live.at[i].address - (int64_t)segment->address < segment->size_bytes;
             i++)
            idle_bytes -= c->live.at[i].size_bytes;
        if (i > first) contents->fragmented_bytes += max64(idle_bytes, 0);
    }
    contents->fragmented_bytes =
        min64(contents->fragmented_bytes, contents->reserved_bytes - contents->used_bytes);
}

static void read_level(pool_contents *contents, const profile *p, uint32_t pool) {
    EACH_ROW(level, &p->pool_levels) {
        if (level->start_ns > contents->time_ns) break;
        if (level->pool != pool) continue;
        contents->used_bytes = level->start_ns == contents->time_ns
                                   ? max64(level->peak_bytes, level->used_bytes)
                                   : level->used_bytes;
        contents->reserved_bytes = max64(level->reserved_bytes, contents->used_bytes);
    }
}

static int larger_layer_first(const void *a, const void *b) {
    const layer_contents *x = a, *y = b;
    int by_size = compare64(y->size_bytes, x->size_bytes);
    return by_size ? by_size : compare64(x->name, y->name);
}

static int larger_tensor_first(const void *a, const void *b) {
    const tensor_group *x = a, *y = b;
    int by_size = compare64(y->size_bytes, x->size_bytes);
    return by_size ? by_size : compare64(x->block, y->block);
}

static status count(counter *c) {
    pool_contents *contents = c->contents;
    read_level(contents, c->p, c->tensors->pool);
    uint32_t born = tensors_born_by(c->tensors, c->p, contents->time_ns);
    for (const tensor *t = c->tensors->all.at; t < c->tensors->all.at + born; t++) {
        const pool_block_row *block = &c->p->pool_blocks.at[t->block];
        if (block->fate == BLOCK_FREED && block->end_ns <= contents->time_ns &&
            block->start_ns < contents->time_ns)
            continue;
        TRY(add_tensor(c, t, born));
        contents->followed_bytes += block->size_bytes;
        TRY(vec_push(&c->live, (extent){(int64_t)block->address, block->size_bytes}));
    }
    int64_t known_bytes = 0;
    for (size_t holds = 0; holds < HOLDS_COUNT; holds++) known_bytes += contents->role_bytes[holds];
    contents->used_bytes =
        max64(contents->used_bytes, max64(known_bytes, contents->followed_bytes));
    contents->reserved_bytes = max64(contents->reserved_bytes, contents->used_bytes);
    contents->role_bytes[HOLDS_UNKNOWN] = contents->used_bytes - known_bytes;
    vec_sort(&contents->layers, larger_layer_first);
    vec_sort(&contents->largest, larger_tensor_first);
    contents->largest.count = (size_t)min64((int64_t)contents->largest.count, LARGEST_TENSORS);
    TRY(vec_sort_by_key(&c->live));
    find_fragments(c);
    return STATUS_OK;
}

status contents_measure(pool_contents *contents, const tensor_inputs *in,
                        const tensor_table *tensors, int64_t time_ns) {
    contents->time_ns = time_ns;
    counter c = {contents, in->p, in->sites, in->operators, .tensors = tensors};
    status result = count(&c);
    map_free(&c.groups);
    vec_free(&c.live);
    return result;
}

void contents_free(pool_contents *contents) {
    vec_free(&contents->layers);
    intern_free(&contents->names);
    vec_free(&contents->largest);
}
