// Says whose recording each of several files is, and puts those of one process together.
#pragma once

#include "profile/merge.h"

// What a file says of its origin. Its main process is the one of the lowest rank that ran GPU work.
typedef struct {
    int64_t start_ns, end_ns; // on its wall clock; both 0 for a file with no date
    // The numbers of the main process's first and last step, plus 1; 0 if its steps have none.
    int64_t first_step, last_step;
    uint32_t host, job; // ids in `names`, so that they can be compared between files
    uint32_t pid, rank, world_size;
    uint32_t ordinal;    // of the main process's first GPU
    bool is_imported;    // from another tool
    bool may_be_a_cycle; // its process may have been recorded at other times too
    VEC(uint32_t) ranks; // plus 1: of all its processes that ran work, in a job of several
} recording;

typedef struct {
    VEC(recording) of_part;
    intern_table names;
} recording_table;

// Reorders the parts so that the cycles of a process follow its first in order of time, and sets
// their `continues`. Fails if two are the same recording, or one was combined from another. `table`
// is all zeroes; call recordings_free, whatever the result.
status recordings_arrange(recording_table *table, part_list *parts);
void recordings_free(recording_table *table);
