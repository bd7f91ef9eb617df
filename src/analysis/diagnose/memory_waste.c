// The fixes that free what the program has no use for.
//
// Each moves the end of some tensors to when the fixed program would drop them, or leaves them
// unmade.
#include <ctype.h>

#include "analysis/diagnose/memory_edits.h"
#include "analysis/measure/gradients.h"
#include "analysis/measure/padding.h"
#include "analysis/thresholds.h"
#include "base/hash.h"

// Scores of fewer keys than this are no larger than the queries.
enum { LEAST_KEYS = 128 };

static uint32_t site_of(const memory_editor *e, const tensor *t) {
    return e->sites->of_stack.at[e->p->pool_blocks.at[t->block].stack].site;
}

static bool is_pending(const tensor *t) {
    return t->role == HOLDS_ACTIVATIONS && t->pass == PASS_FORWARD && !t->is_released;
}

// A failure cuts a forward pass off from its backward one. It had one coming if that place has had
// one before, or if none has been seen yet in a program that trains.
static bool drop_unused_graphs(memory_editor *e) {
    map trained = {0};
    EACH_TENSOR(t, i, e)
        if (t->is_released) editor_put(e, &trained, t->place, 1);
    size_t live = 0;
    EACH_TENSOR(t, i, e) {
        if (!is_pending(t) || tensor_outlives_backward(editor_step_of(e, t), t) ||
            map_get(&trained, t->place) ||
            (e->table->refusal && t->end == TENSOR_NEVER_DIES && e->trains &&
             (e->table->has_backward ? !t->place : editor_is_born_in(e, t, ROLE_MEANT_TO_TRAIN))))
            continue;
        editor_end_by(e, i, i + BRIEF_BIRTHS / 2);
        live += editor_is_live_at_peak(e, i);
    }
    map_free(&trained);
    return live >= LEAST_GRAPH;
}

// A single tensor from each step may be stored itself, and then detaching it would free nothing.
static bool drop_kept_graphs(memory_editor *e) {
    const tensor *earlier = NULL;
    bool has_several = false;
    EACH_TENSOR(t, i, e) {
        if (!is_pending(t) || !tensor_outlives_backward(editor_step_of(e, t), t)) continue;
        if (editor_is_born_in(e, t, ROLE_STORING)) e->keeper = e->p->pool_blocks.at[t->block].stack;
        if (e->piles.at[t->place] < RECURRING_ROUNDS) continue;
        editor_end_by(e, i, editor_step_of(e, t)->optimiser);
        has_several |= earlier && earlier->step == t->step;
        earlier = t;
    }
    if (!has_several) e->words = "kept_tensor";
    return earlier != NULL;
}

// A backward pass frees activations in the order in which it makes gradients. So those that it
// frees after the last gradient that is used were kept only for the others.
static bool drop_unused_gradients(memory_editor *e) {
    const tensor_step *first = e->m->steps.at;
    gradient_use use;
    if (gradients_judge(&use, e->p, e->sites, e->table, &e->m->tensors, &e->m->steps))
        e->failure = STATUS_NO_MEMORY;
    uint32_t last_used = use.last_used;
    if (!last_used) return false;
    map places = {0};
    for (uint32_t i = first->first; i < first->optimiser; i++) {
        const tensor *t = &e->m->tensors.at[i];
        if (t->role == HOLDS_GRADIENTS && gradient_is_unused(use, &e->m->tensors, t))
            editor_scale(e, i, 0);
        if (t->role == HOLDS_ACTIVATIONS && t->is_released && t->end > last_used + BRIEF_BIRTHS)
            editor_put(e, &places, t->place, 1);
    }
    EACH_TENSOR(t, i, e) {
        if (t->role == HOLDS_ACTIVATIONS && map_get(&places, t->place))
            editor_end_by(e, i, i + BRIEF_BIRTHS / 2);
        uint32_t idle_from = editor_step_of(e, t)->backward + (last_used - first->backward);
        if (t->pass == PASS_BACKWARD && i > idle_from &&
            (t->role == HOLDS_TEMPORARIES || (t->role == HOLDS_GRADIENTS && use.are_all_cleared)))
            editor_scale(e, i, 0);
    }
    map_free(&places);
    return true;
}

// What is made in one go before any model runs is the program's data, and no result.
static bool is_piled(const memory_editor *e, const tensor *t, uint32_t first, uint32_t last) {
    bool is_late = e->table->has_model ? last > e->m->steps.at[0].model
                                       : last - first > 2 * e->piles.at[t->place];
    return t->role >= HOLDS_INPUTS && t->role <= HOLDS_TEMPORARIES && t->pass == PASS_FORWARD &&
           e->piles.at[t->place] >= LEAST_PILE && is_late;
}

// A pile may also be one tensor, to which each result is joined. Gives what those hold at the peak.
static int64_t drop_growing_results(memory_editor *e) {
    map joins = {0}, latest = {0}, growths = {0};
    EACH_TENSOR(t, i, e) {
        if (t->role < HOLDS_INPUTS || t->is_in_model || t->pass != PASS_FORWARD) continue;
        if (editor_is_born_in(e, t, ROLE_JOINING)) editor_put(e, &joins, t->place, 1);
        uint32_t before = map_get(&latest, t->place);
        const tensor *earlier = &e->m->tensors.at[before ? before - 1 : i];
        if (t->size_bytes > earlier->size_bytes && earlier->end > i)
            editor_put(e, &growths, t->place, map_get(&growths, t->place) + 1);
        editor_put(e, &latest, t->place, i + 1);
    }
    int64_t held_bytes = 0;
    EACH_TENSOR(t, i, e) {
        if (!map_get(&joins, t->place) || map_get(&growths, t->place) < RECURRING_ROUNDS) continue;
        editor_scale(e, i, 0);
        if (editor_is_live_at_peak(e, i)) held_bytes += t->size_bytes;
    }
    map_free(&joins);
    map_free(&latest);
    map_free(&growths);
    return held_bytes;
}

// Each now dies as the next but one is born. What joins a whole pile goes with it, and so does
// what that line makes of the result.
static bool drop_kept_results(memory_editor *e) {
    map firsts = {0}, lasts = {0}, latest = {0};
    EACH_TENSOR(t, i, e) {
        if (!editor_is_live_at_peak(e, i)) continue;
        if (!map_get(&firsts, t->place)) editor_put(e, &firsts, t->place, i + 1);
        editor_put(e, &lasts, t->place, i + 1);
    }
    int64_t piled_bytes = drop_growing_results(e);
    EACH_TENSOR(t, i, e) {
        if (!is_piled(e, t, map_get(&firsts, t->place), map_get(&lasts, t->place))) continue;
        uint32_t before = map_get(&latest, t->place);
        if (before) editor_end_by(e, before - 1, i + 1);
        editor_put(e, &latest, t->place, i + 1);
        if (editor_is_live_at_peak(e, i)) piled_bytes += t->size_bytes;
    }
    uint32_t joiner = 0;
    EACH_TENSOR(t, i, e) {
        if (editor_is_born_in(e, t, ROLE_JOINING) && t->size_bytes > piled_bytes / 4 &&
            t->size_bytes <= 2 * piled_bytes)
            joiner = site_of(e, t) + 1;
        else if (joiner != site_of(e, t) + 1 || t->is_in_model)
            joiner = 0;
        if (joiner) editor_scale(e, i, 0);
    }
    map_free(&firsts);
    map_free(&lasts);
    map_free(&latest);
    return piled_bytes > 0;
}

// One call hands out what each of its layers made. Only the last layer's is taken to be read.
static bool drop_layer_outputs(memory_editor *e) {
    const tensor *last = NULL;
    const char *layer = "";
    size_t layers = 0;
    EACH_TENSOR(t, i, e) {
        const char *module = editor_module_of(e, t);
        size_t size = strlen(module);
        bool is_numbered = editor_layer_in(module) || (size && isdigit(module[size - 1]));
        if (t->role != HOLDS_RESULTS || !is_numbered) continue;
        if (last && module != layer) editor_end_by(e, (uint32_t)(last - e->m->tensors.at), i + 1);
        layers += editor_is_live_at_peak(e, i) && module != layer;
        last = t;
        layer = module;
    }
    return layers >= LEAST_PILE;
}

// A result that is still there when its place makes the next now goes before that call begins.
static bool free_outputs_sooner(memory_editor *e) {
    map latest = {0};
    uint32_t call = 0;
    EACH_TENSOR(t, i, e) {
        if (t->is_in_model && (!call || !t[-1].is_in_model || t[-1].pass != t->pass ||
                               t->place == e->m->tensors.at[call].place))
            call = i;
        if (e->piles.at[t->place] >= RECURRING_ROUNDS) continue;
        if (is_pending(t) && tensor_outlives_backward(editor_step_of(e, t), t))
            editor_end_by(e, i, editor_step_of(e, t)->optimiser);
        uint32_t before = map_get(&latest, t->place);
        if (before && before <= call && e->m->tensors.at[before - 1].end > i)
            editor_end_by(e, before - 1, call);
        if (t->role == HOLDS_RESULTS) editor_put(e, &latest, t->place, i + 1);
    }
    map_free(&latest);
    return true;
}

// Gradients that last through several backward passes and then go are being accumulated.
static bool free_gradients_sooner(memory_editor *e) {
    bool is_updated_each_step = true;
    for (size_t i = 0; i + 1 < e->m->steps.count; i++)
        is_updated_each_step &= e->m->steps.at[i].optimiser < e->m->steps.at[i].end;
    EACH_TENSOR(t, i, e) {
        if (t->role != HOLDS_GRADIENTS || t->pass != PASS_BACKWARD ||
            t->step + 1 == e->m->steps.count)
            continue;
        const tensor_step *next = editor_step_of(e, t) + 1;
        if (t->end <= next->backward)
            editor_end_by(e, i, next->first);
        else if (t->end == TENSOR_NEVER_DIES && is_updated_each_step && e->m->steps.count > 2)
            e->m->early_bytes -= t->size_bytes;
    }
    return true;
}

static bool is_loaded_copy(const memory_editor *e, const tensor *t, uint32_t number) {
    return t->role != HOLDS_WEIGHTS && t->weight && editor_is_live_at_peak(e, number) &&
           editor_is_born_in(e, t, ROLE_RESTORING);
}

// An optimiser that made no state of its own has taken over two tensors for each gradient.
static bool drop_loaded_copies(memory_editor *e) {
    bool is_taken = false;
    EACH_TENSOR(t, i, e) is_taken |= t->pass == PASS_OPTIMISER;
    int64_t gradient_bytes = editor_role_bytes(e, HOLDS_GRADIENTS);
    is_taken &= editor_role_bytes(e, HOLDS_STATE) < gradient_bytes / 2;
    int64_t loaded_bytes = 0;
    EACH_TENSOR(t, i, e)
        if (is_loaded_copy(e, t, i)) loaded_bytes += t->size_bytes;
    // One copy of the weights alone has no state in it.
    int64_t left_bytes =
        is_taken ? max64(loaded_bytes - 2 * gradient_bytes, editor_role_bytes(e, HOLDS_WEIGHTS))
                 : loaded_bytes;
    EACH_TENSOR(t, i, e) {
        if (!is_loaded_copy(e, t, i) || t->size_bytes > left_bytes + ROUNDING_BYTES) continue;
        left_bytes -= t->size_bytes;
        editor_scale(e, i, 0);
    }
    return true;
}

static uint32_t source_of(const memory_editor *e, const tensor *t) {
    return profile_python_part(e->p, e->p->pool_blocks.at[t->block].stack) + 1;
}

static uint32_t first_of_source(const memory_editor *e, uint32_t source) {
    EACH_TENSOR(t, i, e)
        if (t->role == HOLDS_WEIGHTS && source_of(e, t) == source) return i;
    return 0;
}

// A place that makes weights again after a model has run is building the next model. What the one
// before had, with its optimiser, now goes first.
static bool drop_earlier_models(memory_editor *e) {
    map sources = {0}; // by stack: the last weight that it made, plus 1
    uint32_t last_run = 0, first_kept = 0, building = 0;
    bool is_found = false;
    EACH_TENSOR(t, i, e) {
        if (t->role != HOLDS_WEIGHTS) {
            last_run = t->is_in_model ? i : last_run;
            continue;
        }
        uint32_t source = source_of(e, t), before = map_get(&sources, source);
        editor_put(e, &sources, source, i + 1);
        if (!before || before > last_run || building > last_run) continue;
        building = i;
        // What was made before the first of these models, such as a teacher, may still be in use.
        first_kept = first_kept ? first_kept : first_of_source(e, source) + 1;
        for (uint32_t j = first_kept - 1; j < i; j++)
            if (e->m->tensors.at[j].role <= HOLDS_STATE) editor_end_by(e, j, i);
        first_kept = i + 1;
        is_found = true;
    }
    map_free(&sources);
    return is_found;
}

// Where only adapters are trained, a line that makes half of all weights makes the base again.
static bool drop_second_base(memory_editor *e) {
    map sizes_mib = {0};
    bool is_adapted = false;
    uint32_t all_mib = 0, second = 0;
    EACH_TENSOR(t, i, e) {
        is_adapted |= editor_is_born_in(e, t, ROLE_ADAPTING);
        if (t->role != HOLDS_WEIGHTS || !editor_is_live_at_peak(e, i)) continue;
        uint32_t size_mib = (uint32_t)(t->size_bytes / MIB);
        editor_put(e, &sizes_mib, site_of(e, t), map_get(&sizes_mib, site_of(e, t)) + size_mib);
        all_mib += size_mib;
    }
    EACH_TENSOR(t, i, e) {
        int64_t off_mib = 2 * (int64_t)map_get(&sizes_mib, site_of(e, t)) - all_mib;
        if (t->role == HOLDS_WEIGHTS && llabs(off_mib) < all_mib / 50) second = site_of(e, t);
    }
    map_free(&sizes_mib);
    EACH_TENSOR(t, i, e)
        if (t->role == HOLDS_WEIGHTS && site_of(e, t) == second) editor_scale(e, i, 0);
    return second && is_adapted && e->table->has_backward;
}

// The same code frees weights when a model goes back to the host, but then makes none in their
// place.
static bool is_converted(const memory_editor *e, const tensor *t, uint32_t number) {
    return t->role == HOLDS_WEIGHTS && t->end != TENSOR_NEVER_DIES && t->end > number + 1 &&
           sites_has_role(e->sites, e->p->pool_blocks.at[t->block].free_stack,
                          ROLE_MAKING_WEIGHTS) &&
           editor_is_born_in(e, &e->m->tensors.at[t->end - 1], ROLE_MAKING_WEIGHTS);
}

static bool convert_weights_first(memory_editor *e) {
    EACH_TENSOR(t, i, e)
        if (is_converted(e, t, i)) editor_scale(e, i, 0);
    return true;
}

static uint64_t model_of(const memory_editor *e, const tensor *t) {
    const char *module = editor_module_of(e, t);
    return *module ? hash_bytes(module, strcspn(module, ".")) | 1 : 0;
}

// A model is known by the first part of its modules' paths, and its calls by their lines. It is
// idle if another has been run, and trained or run again and again, since it last was.
static bool drop_idle_models(memory_editor *e) {
    map models_by_site = {0}, last_runs = {0};
    EACH_TENSOR(t, i, e) {
        if (!t->is_in_model || t->role == HOLDS_WEIGHTS || t->pass != PASS_FORWARD) continue;
        if (model_of(e, t)) editor_put(e, &models_by_site, site_of(e, t) + 1, i + 1);
        uint32_t named = map_get(&models_by_site, site_of(e, t) + 1);
        if (named) editor_put(e, &last_runs, model_of(e, &e->m->tensors.at[named - 1]), i + 1);
    }
    const tensor *peak = &e->m->tensors.at[e->peak];
    bool is_found = false;
    EACH_TENSOR(t, i, e) {
        uint32_t last_run = t->role == HOLDS_WEIGHTS ? map_get(&last_runs, model_of(e, t)) : 0;
        if (!last_run || last_run > e->peak || e->m->tensors.at[last_run - 1].is_released) continue;
        size_t later_steps = e->m->steps.count - 1 - e->m->tensors.at[last_run - 1].step;
        if (later_steps < RECURRING_ROUNDS && !(e->table->refusal && peak->is_in_model)) continue;
        editor_end_by(e, i, last_run);
        is_found = true;
    }
    map_free(&models_by_site);
    map_free(&last_runs);
    return is_found;
}

static bool trim_padding(memory_editor *e) {
    double share = padding_needed_share(e->p, e->p->pools.at[e->table->pool].process);
    memory_edit_batch(e, share);
    return share > 0 && e->table->has_model;
}

static bool fuse_optimiser(memory_editor *e) {
    EACH_TENSOR(t, i, e)
        if (t->role == HOLDS_TEMPORARIES && editor_is_born_in(e, t, ROLE_UPDATING))
            editor_scale(e, i, 0);
    return true;
}

static uint64_t key_of_scores(const memory_editor *e, const tensor *t) {
    const tensor_shape *shape = editor_shape_of(e, t);
    // No fused kernel takes 64 bits.
    if (shape->count < 3 || t->role < HOLDS_ACTIVATIONS || !strcmp(shape->type, "f64")) return 0;
    int64_t keys = shape->sizes[shape->count - 1];
    bool is_square = keys >= LEAST_KEYS && shape->sizes[shape->count - 2] == keys;
    return is_square ? (uint64_t)shape->elements << 20 ^ (uint64_t)keys : 0;
}

// Scores are square. A product has made one of their shape, and a softmax has too, which tells them
// from the classes of a square image's pixels.
static bool fuse_attention(memory_editor *e) {
    enum { PAIRED = 1, SCORED = 2 };
    map shapes = {0};
    EACH_TENSOR(t, i, e) {
        uint64_t key = key_of_scores(e, t);
        uint32_t seen = editor_is_born_in(e, t, ROLE_PAIRING) * PAIRED |
                        editor_is_born_in(e, t, ROLE_SCORING) * SCORED;
        if (key && seen) editor_put(e, &shapes, key, map_get(&shapes, key) | seen);
    }
    EACH_TENSOR(t, i, e)
        if (map_get(&shapes, key_of_scores(e, t)) == (PAIRED | SCORED)) editor_scale(e, i, 0);
    map_free(&shapes);
    return true;
}

const memory_fix memory_waste[] = {
    // Graphs and gradients
    {"unused_graph", drop_unused_graphs, true},
    {"kept_graphs", drop_kept_graphs, true},
    {"unused_gradients", drop_unused_gradients, false},
    // Weights
    {"loaded_copy", drop_loaded_copies, false},
    {"second_base", drop_second_base, false},
    {"earlier_models", drop_earlier_models, true},
    {"idle_model", drop_idle_models, false},
    {"converted_weights", convert_weights_first, false},
    // What a step leaves behind
    {"kept_results", drop_kept_results, true},
    {"layer_outputs", drop_layer_outputs, false},
    {"late_outputs", free_outputs_sooner, false},
    {"late_gradients", free_gradients_sooner, false},
    // What it makes on the way
    {"optimiser_temporaries", fuse_optimiser, false},
    {"padding", trim_padding, false},
    {"stored_scores", fuse_attention, false},
    {0},
};
