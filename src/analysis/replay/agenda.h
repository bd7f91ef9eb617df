// When each actor of a simulation next acts: a binary heap in which an actor has one entry at most.
// Equal times go by actor, so a simulation is the same on every run.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vec.h"

typedef struct {
    int64_t time_ns;
    uint32_t actor;
} agenda_entry;

typedef struct {
    VEC(agenda_entry) heap; // begins at 1
    VEC(uint32_t) places;   // by actor; 0 when it has no entry
} agenda;

static inline status agenda_init(agenda *a, size_t actors) {
    TRY(vec_reserve(&a->heap, actors + 1));
    a->heap.count = 1;
    return vec_resize(&a->places, actors);
}

static inline void agenda_free(agenda *a) {
    vec_free(&a->heap);
    vec_free(&a->places);
}

static inline bool agenda_precedes(agenda_entry x, agenda_entry y) {
    return x.time_ns < y.time_ns || (x.time_ns == y.time_ns && x.actor < y.actor);
}

static inline void agenda_put(agenda *a, size_t place, agenda_entry entry) {
    a->heap.at[place] = entry;
    a->places.at[entry.actor] = (uint32_t)place;
}

static inline void agenda_settle(agenda *a, size_t place, agenda_entry entry) {
    for (; place > 1 && agenda_precedes(entry, a->heap.at[place / 2]); place /= 2)
        agenda_put(a, place, a->heap.at[place / 2]);
    for (size_t child; (child = 2 * place) < a->heap.count; place = child) {
        child +=
            child + 1 < a->heap.count && agenda_precedes(a->heap.at[child + 1], a->heap.at[child]);
        if (!agenda_precedes(a->heap.at[child], entry)) break;
        agenda_put(a, place, a->heap.at[child]);
    }
    agenda_put(a, place, entry);
}

// Adds the actor's entry, or moves it.
static inline void agenda_set(agenda *a, uint32_t actor, int64_t time_ns) {
    size_t place = a->places.at[actor] ? a->places.at[actor] : a->heap.count++;
    agenda_settle(a, place, (agenda_entry){time_ns, actor});
}

// False when there is none.
static inline bool agenda_take_first(agenda *a, agenda_entry *first) {
    if (a->heap.count == 1) return false;
    *first = a->heap.at[1];
    a->places.at[first->actor] = 0;
    if (--a->heap.count > 1) agenda_settle(a, 1, a->heap.at[a->heap.count]);
    return true;
}
