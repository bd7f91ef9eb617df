// How a monitor watches a statistics adaptor.
#pragma once

#include <semaphore.h>

#include "base/raft_csv.h"
#include "memory/resource.h"

// What happened since the last reading.
typedef struct {
    bool changed;
    raft_source values;
    int64_t rise_bytes; // of the peak over the value at the last reading
    unsigned range_depth;
    char range[256]; // of the allocation that set the peak, or else of the first change
} reading;

// All but the first two fields belong to the adaptor, under its lock.
typedef struct watch {
    resource *statistics;
    sem_t *wake;
    struct watch *next;
    bool is_armed;
    reading since;
} watch;

// Fails if the resource is not a statistics adaptor.
status statistics_name(resource *statistics, const char **name);

void watch_begin(watch *w);
void watch_end(watch *w);

// Whether anything has changed. If not, the next change posts the semaphore.
bool watch_changed_or_arm(watch *w);

// Gives the reading, and begins the next at the same instant.
void watch_read(watch *w, reading *out);
