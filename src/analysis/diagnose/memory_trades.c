// The fixes that save memory at a price. docs/findings.md says what each is taken to keep.
#include <string.h>

#include "analysis/diagnose/memory_edits.h"
#include "knowledge/kernel_names.h"

// A tensor is outsized if it is this part of the peak, and so many times a typical activation.
enum { OUTSIZED_ONE_IN = 16, OUTSIZED_TIMES = 4, MOST_PARTS = 64 };

// Fewer calls may share one loss, as triplets do. They count only if each has a loss of its own.
enum { LEAST_CALLS = 4 };

// Images have a few channels, or stacked frames, and sides no shorter than MNIST's.
enum { MOST_CHANNELS = 4, LEAST_SIDE = 28 };

// The heads of attention are narrower than this.
enum { LARGE_SIDE = 192 };

// A pass over a tensor of this size takes an H200 30 us, which is more than its launch takes the
// host. Smaller batches than this are unusual in evaluation.
#define BUSY_BYTES (64 * MIB)
enum { BUSY_ROWS = 32, TILES = 8 };

// Adapters, or a head, are at most this part of the weights.
enum { TRAINED_ONE_IN = 10 };

// Under mixed precision, normalisations, softmaxes and losses stay in 32 bits.
#define MIXED_SHARE 0.55
// So much of some tensors must have 32 bits for a lower precision to be offered.
#define WIDE_SHARE 0.7

// A tensor that no operator was seen to read has the type of the weight that it belongs to.
static const tensor_shape *shape_like(const memory_editor *e, const tensor *t) {
    return editor_shape_of(e, t->form || !t->weight ? t : &e->m->tensors.at[t->weight - 1]);
}

static bool has_type(const memory_editor *e, const tensor *t, const char *type) {
    const tensor_shape *shape = shape_like(e, t);
    return !strcmp(shape->type, type);
}

// Whether most of one role at the peak has a type, as far as types are known.
static bool is_mostly(const memory_editor *e, tensor_role holds, const char *type) {
    double wide_bytes = 0, known_bytes = 0;
    EACH_TENSOR(t, i, e) {
        if (t->role != holds || !*shape_like(e, t)->type || !editor_is_live_at_peak(e, i)) continue;
        known_bytes += (double)t->size_bytes;
        if (has_type(e, t, type)) wide_bytes += (double)t->size_bytes;
    }
    return wide_bytes > WIDE_SHARE * known_bytes;
}

static bool is_wide(const memory_editor *e, tensor_role holds) {
    return is_mostly(e, holds, "f32");
}

// An array that was made once, and lasts.
static bool is_resident(const memory_editor *e, const tensor *t, uint32_t number) {
    return t->role == HOLDS_DATA && e->piles.at[t->place] < LEAST_PILE &&
           editor_is_live_at_peak(e, number) && !editor_is_born_in(e, t, ROLE_RESTORING) &&
           t->size_bytes >= e->peak_bytes / OUTSIZED_ONE_IN;
}

// Only where a model runs is there reason to think that a batch at a time is needed.
static bool keep_data_on_host(memory_editor *e) {
    EACH_TENSOR(t, i, e)
        if (is_resident(e, t, i)) editor_scale(e, i, 0);
    return e->table->has_model;
}

static bool is_images(const tensor_shape *shape) {
    if (shape->count < 4) return false;
    const int64_t *last = shape->sizes + shape->count - 3;
    return (last[0] <= MOST_CHANNELS && min64(last[1], last[2]) >= LEAST_SIDE) ||
           (last[2] <= MOST_CHANNELS && min64(last[0], last[1]) >= LEAST_SIDE);
}

static bool narrow_data(memory_editor *e) {
    EACH_TENSOR(t, i, e) {
        if (!is_resident(e, t, i) || !has_type(e, t, "f32")) continue;
        bool has_pixels = is_images(editor_shape_of(e, t));
        editor_scale(e, i, has_pixels ? 0.25 : 0.5);
        if (has_pixels) e->words = "wide_images";
    }
    return true;
}

// An array with no type has that of the kernels of its line, if most of their time is in one.
static void halve_by_kernels(memory_editor *e) {
    double *balances = calloc(e->sites->frames.count, sizeof *balances);
    VEC(uint8_t) kinds = {0}; // by kernel: 1 for another type, 2 for 64 bits
    if (!balances || vec_resize(&kinds, e->p->kernels.count) != STATUS_OK) {
        e->failure = STATUS_NO_MEMORY;
        free(balances);
        return;
    }
    EACH_ROW(kernel, &e->p->kernels) {
        const char *type = kernel_type_of(e->sites->known, kernel->name);
        bool is_double = type && !strcmp(type, "f64");
        kinds.at[ROW_NUMBER(&e->p->kernels, kernel)] = (type != NULL) + is_double;
    }
    EACH_ROW(work, &e->p->work)
        if (kinds.at[work->kernel])
            balances[e->sites->of_stack.at[e->p->calls.at[work_origin(work)].stack].site] +=
                (double)(work->end_ns - work->start_ns) * (kinds.at[work->kernel] == 2 ? 1 : -1);
    EACH_TENSOR(t, i, e)
        if (balances[e->sites->of_stack.at[e->p->pool_blocks.at[t->block].stack].site] > 0)
            editor_scale(e, i, 0.5);
    free(balances);
    vec_free(&kinds);
}

// What has no known type is taken to be like the rest of its role.
static bool use_single_precision(memory_editor *e) {
    if (e->table->forms.count <= 1) {
        halve_by_kernels(e);
        return true;
    }
    bool is_double[HOLDS_COUNT];
    for (tensor_role holds = 0; holds < HOLDS_COUNT; holds++)
        is_double[holds] = is_mostly(e, holds, "f64");
    EACH_TENSOR(t, i, e)
        if (*shape_like(e, t)->type ? has_type(e, t, "f64") || has_type(e, t, "c128")
                                    : is_double[t->role])
            editor_scale(e, i, 0.5);
    return true;
}

// How often the step of the peak enters a model at one place, with its graph still whole. Layers
// that are called one by one share a place too, but then each has weights of its own.
static uint32_t calls_in_graph(memory_editor *e) {
    const tensor *all = e->m->tensors.at, *entry = NULL;
    const tensor_step *step = editor_step_of(e, &all[e->peak]);
    map entries = {0};
    uint32_t most = 0;
    for (const tensor *t = all + max64(step->model, 1); t < all + step->backward; t++) {
        if (!t->is_in_model || t[-1].is_in_model) continue;
        uint32_t count = map_get(&entries, t->place) + 1;
        editor_put(e, &entries, t->place, count);
        entry = count > most ? t : entry;
        most = (uint32_t)max64(most, count);
    }
    map_free(&entries);
    uint32_t weights = 0;
    EACH_TENSOR(t, i, e)
        weights += entry && t->role == HOLDS_WEIGHTS &&
                   editor_module_of(e, t) == editor_module_of(e, entry);
    return weights < most ? most : 0;
}

static bool cut_graph(memory_editor *e) {
    uint32_t calls = calls_in_graph(e), least = LEAST_CALLS;
    EACH_TENSOR(t, i, e) {
        if (editor_is_born_in(e, t, ROLE_LOSS) && e->piles.at[t->place] > 1) least = 2;
        const pool_block_row *block = &e->p->pool_blocks.at[t->block];
        if (block->is_in_graph && !t->is_in_model && editor_is_born_in(e, t, ROLE_STORING))
            e->keeper = block->stack;
    }
    if (!e->trains || calls < least) return false;
    EACH_TENSOR(t, i, e)
        if (t->role == HOLDS_ACTIVATIONS && e->piles.at[t->place] >= least)
            editor_scale(e, i, 1.0 / calls);
    e->m->early_bytes = editor_role_bytes(e, HOLDS_GRADIENTS);
    return true;
}

// Outside a model, it takes something made from it before it goes to show that. An array that a
// variable goes on holding counts if it was computed from far smaller ones.
static bool is_intermediate(const memory_editor *e, const tensor *t, uint32_t number,
                            int64_t source_bytes) {
    if (t->role == HOLDS_DATA)
        return source_bytes && e->p->pool_blocks.at[t->block].stack &&
               t->size_bytes >= OUTSIZED_TIMES * source_bytes &&
               e->piles.at[t->place] < LEAST_PILE && !editor_is_born_in(e, t, ROLE_CREATING) &&
               !editor_is_born_in(e, t, ROLE_JOINING) && !editor_is_born_in(e, t, ROLE_RESTORING);
    bool is_consumed = t->end > number + 1 && t->end != TENSOR_NEVER_DIES;
    return lifetimes_follow_batch(e->table, t) && t->role != HOLDS_INPUTS &&
           t->role != HOLDS_CACHE && e->piles.at[t->place] < LEAST_PILE &&
           (is_consumed || e->table->has_model || e->trains ||
            (number && t[-1].place == t->place && t[-1].end > number));
}

// Whether what follows the batch at the peak is mostly maps of an image or a volume.
static bool has_large_image(const memory_editor *e) {
    int64_t balance_bytes = 0;
    EACH_TENSOR(t, i, e) {
        const tensor_shape *shape = editor_shape_of(e, t);
        if (!shape->count || !editor_is_live_at_peak(e, i) || !lifetimes_follow_batch(e->table, t))
            continue;
        const int64_t *last = shape->sizes + shape->count;
        bool is_map = shape->count >= 4 && min64(last[-1], last[-2]) >= LARGE_SIDE &&
                      !editor_is_born_in(e, t, ROLE_PAIRING) &&
                      !editor_is_born_in(e, t, ROLE_SCORING);
        balance_bytes += is_map ? t->size_bytes : -t->size_bytes;
    }
    return balance_bytes > 0;
}

static bool work_in_pieces(memory_editor *e) {
    if (e->batch == 1 && e->table->has_model && has_large_image(e)) return false;
    int64_t saved_bytes = 0, saved = 0;
    EACH_TENSOR(t, i, e) {
        if (t->role != HOLDS_ACTIVATIONS || !editor_is_live_at_peak(e, i) ||
            t->size_bytes < ROUNDING_BYTES || t->size_bytes >= e->peak_bytes / OUTSIZED_ONE_IN)
            continue;
        saved_bytes += t->size_bytes;
        saved++;
    }
    int64_t least_bytes =
        max64(e->peak_bytes / OUTSIZED_ONE_IN, OUTSIZED_TIMES * saved_bytes / max64(saved, 1));
    map places = {0};
    int64_t source_bytes = 0; // the largest so far that stays as it is
    EACH_TENSOR(t, i, e) {
        if (t->size_bytes < least_bytes || !is_intermediate(e, t, i, source_bytes)) {
            source_bytes = max64(source_bytes, t->size_bytes);
            continue;
        }
        editor_scale(e, i, 1.0 / PIECES);
        if (t->is_in_model && t->step == e->m->tensors.at[e->peak].step)
            editor_put(e, &places, t->place + 1, 1);
        if (editor_is_born_in(e, t, ROLE_LOSS)) e->words = "large_logits";
        if (e->evaluates && editor_is_born_in(e, t, ROLE_PROJECTING)) e->words = "all_logits";
    }
    // What every layer makes is a matter of the batch.
    bool is_local = places.count < LEAST_GRAPH;
    map_free(&places);
    return is_local;
}

static bool is_checkpointed(const memory_editor *e, const tensor *t) {
    return t->role == HOLDS_ACTIVATIONS && t->pass == PASS_FORWARD && t->is_in_model &&
           !editor_is_born_in(e, t, ROLE_LOSS) && (t->is_released || e->table->refusal);
}

// A layer's own sums and functions have its path, without the dot.
static bool is_in_layer(const char *path, const char *layer, size_t size) {
    return size && !strncmp(path, layer, size - 1) && (!path[size - 1] || path[size - 1] == '.');
}

// Each layer keeps one tensor, its smallest large one, and the backward pass makes the rest again.
// A model with no such layers is cut into as many runs as each has tensors.
static void checkpoint_step(memory_editor *e, const tensor_step *step) {
    const tensor *all = e->m->tensors.at;
    size_t count = 0, layered = 0;
    for (uint32_t i = step->first; i < step->backward; i++) {
        count += is_checkpointed(e, &all[i]);
        layered += is_checkpointed(e, &all[i]) && editor_layer_in(editor_module_of(e, &all[i]));
    }
    size_t run = layered > count / 2 ? 0 : (size_t)ceil(sqrt((double)count));
    for (uint32_t first = step->first, end; first < step->backward; first = end) {
        const char *layer = editor_module_of(e, &all[first]);
        size_t size = editor_layer_in(layer), members = 0;
        int64_t layer_bytes = 0, largest_bytes = 0;
        for (end = first;
             end < step->backward &&
             (run ? members < run : is_in_layer(editor_module_of(e, &all[end]), layer, size));
             end++) {
            if (!is_checkpointed(e, &all[end])) continue;
            members++;
            layer_bytes += all[end].size_bytes;
            largest_bytes = max64(largest_bytes, all[end].size_bytes);
        }
        uint32_t kept = end;
        for (uint32_t i = first; i < end; i++)
            if (is_checkpointed(e, &all[i]) && all[i].size_bytes >= largest_bytes / PIECES)
                kept = i;
        for (uint32_t i = first; i < end; i++)
            if (is_checkpointed(e, &all[i]) && i != kept) editor_end_by(e, i, i + BRIEF_BIRTHS / 2);
        if (kept < end)
            e->m->backward_bytes = max64(e->m->backward_bytes, layer_bytes - all[kept].size_bytes);
        end += end == first;
    }
}

static bool checkpoint(memory_editor *e) {
    if (calls_in_graph(e) >= LEAST_CALLS) return false;
    EACH_TENSOR(t, i, e)
        if (t->role == HOLDS_ACTIVATIONS && t->pass == PASS_BACKWARD) return false;
    for (size_t i = 0; i < e->m->steps.count && e->trains; i++)
        checkpoint_step(e, &e->m->steps.at[i]);
    return e->trains;
}

// In training, each weight has a narrow copy as long as the activations last.
static bool lower_precision(memory_editor *e) {
    if (!is_wide(e, e->trains ? HOLDS_ACTIVATIONS : HOLDS_WEIGHTS)) return false;
    if (!e->trains) e->words = "wide_weights";
    EACH_TENSOR(t, i, e) {
        if (lifetimes_follow_batch(e->table, t) && t->role != HOLDS_INPUTS)
            editor_scale(e, i, e->trains ? MIXED_SHARE : 0.5);
        if (!e->trains && t->role == HOLDS_WEIGHTS) editor_scale(e, i, 0.5);
    }
    if (e->trains) e->m->early_bytes = editor_role_bytes(e, HOLDS_WEIGHTS) / 2;
    return true;
}

// Weights with no gradient need no 32 bits. If that is nearly all, the activations narrow too.
static bool narrow_frozen_weights(memory_editor *e) {
    if (!e->table->has_backward || !is_wide(e, HOLDS_WEIGHTS)) return false;
    int64_t trained_bytes = 0;
    for (const tensor_step *step = e->m->steps.at; step <= &vec_last(&e->m->steps); step++) {
        int64_t made_bytes = 0;
        for (const tensor *t = &e->m->tensors.at[step->first]; t < e->m->tensors.at + step->end;
             t++)
            if (t->role == HOLDS_GRADIENTS) made_bytes += t->size_bytes;
        trained_bytes = max64(trained_bytes, made_bytes);
    }
    double trained = (double)trained_bytes / (double)editor_role_bytes(e, HOLDS_WEIGHTS);
    bool is_all = trained < 1.0 / TRAINED_ONE_IN;
    EACH_TENSOR(t, i, e) {
        if (t->role == HOLDS_WEIGHTS) editor_scale(e, i, (1 + trained) / 2);
        if (is_all && lifetimes_follow_batch(e->table, t) && t->role != HOLDS_INPUTS &&
            has_type(e, t, "f32"))
            editor_scale(e, i, MIXED_SHARE);
    }
    // Two models that are trained in turn have half of the gradients each.
    return trained < 1.0 / 3;
}

// A contrastive loss holds each sample against each other, or does so for two views of each.
static bool is_pairwise(const memory_editor *e, const tensor *t) {
    const tensor_form *form = &e->table->forms.at[t->form];
    uint32_t module = e->p->pool_blocks.at[t->block].module;
    bool is_in_loss = !t->is_in_model || (module && module == form->pairing_module);
    return (form->is_own_square || (form->is_paired && is_in_loss)) &&
           (form->shape.sizes[0] == e->batch || form->shape.sizes[0] == 2 * e->batch);
}

// Smaller batches leave as many results in all.
void memory_edit_batch(memory_editor *e, double factor) {
    EACH_TENSOR(t, i, e) {
        bool is_piled = t->role == HOLDS_RESULTS && e->piles.at[t->place] >= LEAST_PILE;
        if (lifetimes_follow_batch(e->table, t) && (factor > 1 || !is_piled))
            editor_scale(e, i, is_pairwise(e, t) ? factor * factor : factor);
    }
}

// Accumulating keeps the gradients through the next forward pass.
static void split_batch(memory_editor *e, int64_t parts) {
    lifetimes_reset(e->m);
    e->parts = parts;
    memory_edit_batch(e, 1 / (double)parts);
    uint32_t model = editor_step_of(e, &e->m->tensors.at[e->peak])->model;
    e->m->early_bytes = e->evaluates ? 0 : editor_role_bytes(e, HOLDS_GRADIENTS);
    EACH_TENSOR(t, i, e)
        if (t->role == HOLDS_GRADIENTS && i < model && t->end > model + BRIEF_BIRTHS)
            e->m->early_bytes = 0;
}

// With no gradients to accumulate, parts cost nothing as long as each keeps the GPU busy.
static int64_t harmless_parts(const memory_editor *e) {
    if (e->batch == 1) return e->evaluates && has_large_image(e) ? TILES : 2;
    int64_t largest_bytes = 0, rows = 0, parts = 2;
    EACH_TENSOR(t, i, e) {
        const tensor_shape *shape = editor_shape_of(e, t);
        if (!e->evaluates || !editor_is_live_at_peak(e, i) || shape->count < 2 ||
            !lifetimes_follow_batch(e->table, t) || t->size_bytes <= largest_bytes)
            continue;
        largest_bytes = t->size_bytes;
        rows = shape->sizes[0];
    }
    while (parts < MOST_PARTS && largest_bytes / (2 * parts) >= BUSY_BYTES &&
           rows / (2 * parts) >= BUSY_ROWS)
        parts *= 2;
    return parts;
}

// In two or more, or after a failure into as few parts as fit.
static bool shrink_batch(memory_editor *e) {
    EACH_TENSOR(t, i, e)
        if (is_pairwise(e, t)) e->words = "large_pairwise_batch";
    if (e->evaluates) e->words = "large_inference_batch";
    if (e->batch == 1) e->words = has_large_image(e) ? "large_image" : "large_sample";
    for (int64_t parts = 2; parts <= MOST_PARTS && e->room_bytes; parts *= 2) {
        split_batch(e, parts);
        if (lifetimes_replay(e->m).size_bytes <= e->room_bytes)
            return e->table->has_model || e->trains;
    }
    split_batch(e, harmless_parts(e));
    return e->table->has_model || e->trains;
}

// States of 8 bits, in kernels that need no temporaries. One state is little to gain from.
static bool shrink_optimiser(memory_editor *e) {
    double share = is_wide(e, HOLDS_STATE) ? 0.25 : 0.5;
    EACH_TENSOR(t, i, e) {
        if (t->role == HOLDS_STATE) editor_scale(e, i, share);
        if (t->role == HOLDS_TEMPORARIES && t->pass == PASS_OPTIMISER) editor_scale(e, i, 0);
    }
    return editor_role_bytes(e, HOLDS_STATE) > editor_role_bytes(e, HOLDS_GRADIENTS) / 2 * 3 ||
           e->m->is_lower_bound;
}

// Adapters are of use only on a model that came with its weights.
static bool train_adapters(memory_editor *e) {
    bool is_pretrained = false;
    EACH_TENSOR(t, i, e) {
        if (t->role == HOLDS_GRADIENTS || t->role == HOLDS_STATE || t->pass == PASS_OPTIMISER)
            editor_scale(e, i, 0);
        is_pretrained |= t->is_in_model && editor_is_born_in(e, t, ROLE_PRETRAINED);
    }
    return is_pretrained;
}

// Four bits a value, and their scales, in place of 16.
static bool shrink_cache(memory_editor *e) {
    EACH_TENSOR(t, i, e)
        if (t->role == HOLDS_CACHE) editor_scale(e, i, has_type(e, t, "f32") ? 0.15 : 0.3);
    return e->evaluates;
}

const memory_fix memory_trades[] = {
    {"long_graph", cut_graph, true},
    {"double_precision", use_single_precision, false},
    {"large_temporaries", work_in_pieces, false},
    {"stored_activations", checkpoint, false},
    {"large_batch", shrink_batch, false},
    {"wide_activations", lower_precision, false},
    {"frozen_weights", narrow_frozen_weights, false},
    {"optimiser_state", shrink_optimiser, false},
    {"all_weights_trained", train_adapters, false},
    {"resident_data", keep_data_on_host, false},
    {"wide_data", narrow_data, false},
    {"large_cache", shrink_cache, false},
    {0},
};
