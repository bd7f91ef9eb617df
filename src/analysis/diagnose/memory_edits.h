// The fixes that would lower a pool's peak, each as an edit of its tensors' lifetimes.
#pragma once

#include <math.h>
#include <string.h>

#include "analysis/replay/lifetimes.h"

// One graph has at least so many blocks, and so many results of one place are a pile.
enum { LEAST_GRAPH = 6, LEAST_PILE = 6 };

typedef struct {
    lifetime_model *m;
    const profile *p;
    const site_table *sites;
    const tensor_table *table;
    uint32_t peak; // the tensor that sets it, with nothing changed
    int64_t peak_bytes;
    VEC(uint32_t) piles; // by place: how many of its tensors are live then
    bool trains;         // or was about to, when it failed
    bool evaluates;      // at the peak, whatever it does elsewhere
    int64_t batch;       // its size, or 0 if that is not known
    int64_t room_bytes;  // that a failed step must fit in, or 0
    int64_t parts;       // that the fix of a smaller batch cuts it into
    uint32_t keeper;     // the stack that keeps what the fix frees, if its edit can tell
    const char *words;   // the rows of advice for the fix under way; its edit may choose others
    status failure;
} memory_editor;

// Into how many chunks an outsized tensor is taken to be cut.
enum { PIECES = 8 };

typedef struct {
    const char *cause;              // and the name of its rows of advice
    bool (*edit)(memory_editor *e); // false if it does not apply
    bool is_pile;                   // what it frees is kept by some line of the program
} memory_fix;

// The least invasive first. The last of each has no cause.
extern const memory_fix memory_waste[], memory_trades[];

// Makes the batch that many times as large.
void memory_edit_batch(memory_editor *e, double factor);

static inline bool editor_is_live_at_peak(const memory_editor *e, uint32_t number) {
    return number <= e->peak && e->m->tensors.at[number].end > e->peak;
}

// Loops over the tensors with their numbers. `break` only goes on to the next.
#define EACH_TENSOR(t, i, e)                                  \
    for (uint32_t(i) = 0; (i) < (e)->m->tensors.count; (i)++) \
        for (const tensor *(t) = &(e)->m->tensors.at[i]; (t); (t) = NULL)

static inline const char *editor_module_of(const memory_editor *e, const tensor *t) {
    return profile_text(e->p, e->p->pool_blocks.at[t->block].module);
}

// The length of the part of a module's path that names one of a list of layers, or 0.
static inline size_t editor_layer_in(const char *path) {
    for (const char *dot = strchr(path, '.'); dot; dot = strchr(dot + 1, '.')) {
        size_t digits = strspn(dot + 1, "0123456789");
        if (digits && dot[1 + digits] == '.') return (size_t)(dot - path) + 1 + digits + 1;
    }
    return 0;
}

static inline const tensor_step *editor_step_of(const memory_editor *e, const tensor *t) {
    return &e->m->steps.at[t->step];
}

static inline const tensor_shape *editor_shape_of(const memory_editor *e, const tensor *t) {
    return &e->table->forms.at[t->form].shape;
}

static inline bool editor_is_born_in(const memory_editor *e, const tensor *t, role wanted) {
    return sites_has_role(e->sites, e->p->pool_blocks.at[t->block].stack, wanted);
}

static inline void editor_end_by(memory_editor *e, uint32_t number, uint32_t end) {
    lifetime *each = &e->m->edited.at[number];
    each->end = (uint32_t)min64(each->end, end);
}

static inline void editor_scale(memory_editor *e, uint32_t number, double share) {
    lifetime *each = &e->m->edited.at[number];
    each->size_bytes = (int64_t)fmin((double)each->size_bytes * share, 0x1p50);
}

static inline void editor_put(memory_editor *e, map *table, uint64_t key, uint32_t value) {
    if (map_put(table, key, value) != STATUS_OK) e->failure = STATUS_NO_MEMORY;
}

// Of one role, in the step of the peak: all that it made, or else all that was live then.
static inline int64_t editor_role_bytes(const memory_editor *e, tensor_role holds) {
    int64_t made_bytes = 0, live_bytes = 0;
    EACH_TENSOR(t, i, e) {
        if (t->role != holds) continue;
        if (t->step == e->m->tensors.at[e->peak].step) made_bytes += t->size_bytes;
        if (editor_is_live_at_peak(e, i)) live_bytes += t->size_bytes;
    }
    return max64(made_bytes, live_bytes);
}
