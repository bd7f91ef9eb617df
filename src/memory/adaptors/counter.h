// Counts of memory in use with exact peaks, which many threads can change without taking turns.
#pragma once

#include <nostall/memory.h>
#include <semaphore.h>

#include "base/raft_csv.h"
#include "base/spin_lock.h"
#include "memory/ranges.h"

// What happened since the last reading.
typedef struct {
    bool changed;
    raft_source values;
    int64_t rise_bytes; // of the peak over the value at the last reading
    unsigned range_depth;
    char range[256]; // of the allocation that set the peak, or else of the first change
} reading;

// All but the first two fields belong to the counter, under its lock.
typedef struct watch {
    struct counter *counter;
    sem_t *wake;
    struct watch *next;
    bool is_armed;
    reading since;
} watch;

typedef struct {
    int64_t bytes, blocks;
} amount;

typedef struct {
    amount allocated, freed;
} turnover;

// Where a thread counts for as long as no peak can be passed. Threads beyond these many share them.
enum { COUNTER_SHARDS = 32 };

// Intel's cores fetch cache lines in pairs, so each shard has two.
typedef struct {
    _Alignas(64) spin_lock lock;
    bool is_open; // changes under this lock and the counter's
    amount allowance;
    turnover counted;
    char second_line[64];
} counter_shard;

// All zeroes is an empty one. Its lock is taken before a shard's, and both before those of `sum`.
typedef struct counter {
    _Alignas(64) _Atomic bool is_crowded;
    struct counter *sum; // includes this one, and changes only while no shard is open
    _Alignas(64) spin_lock lock;
    uint32_t used_shards, open_shards; // a bit for each
    turnover counted;                  // but for what the open shards have
    amount lent, peak;
    watch *watches;
    counter_shard shards[COUNTER_SHARDS];
} counter;

// One block, in the calling thread's range.
void counter_allocate(counter *c, int64_t size_bytes);
void counter_free(counter *c, int64_t size_bytes);

// A `range` of NULL stands for the calling thread's.
void counter_add(counter *c, turnover change, const open_range *range);

// The values of one instant.
nostall_statistics counter_read(counter *c);

// Takes what it has in use out of its sum, and puts that into `sum`, which may be NULL.
void counter_move_to(counter *c, counter *sum);

void watch_begin(watch *w);
void watch_end(watch *w);

// Whether anything has changed. If not, the next change posts the semaphore.
bool watch_changed_or_arm(watch *w);

// Gives the reading, and begins the next at the same instant.
void watch_read(watch *w, reading *out);
