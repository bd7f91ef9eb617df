// The files of this process's capture, and the chunks that writers map from them. Thread safe.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/capture.h"

// One writer's place in its current chunk. All zeroes is a new one. One thread uses it at a time,
// and once used it is never freed.
typedef struct capture_log {
    char *chunk;
    size_t used_bytes;
    uint32_t generation; // of the capture that `chunk` belongs to
    uint32_t segment;
    uint32_t listed_in; // tells a forked child, which has none of the chunks, from its parent
    bool in_file;
    struct capture_log *next;
} capture_log;

// Those of the open capture, or scratch ones. A pointer to either stays safe to use for good.
extern capture_header *_Atomic files_header;
extern capture_run *_Atomic files_run;

// Starts a capture in the folder of a run. With a `command`, starts the run too. Sets errno.
bool files_open(const char *folder, const char *command);

// Makes the next capture that this process opens a worker's.
void files_expect_worker(void);

// Nothing reaches the files after this, though threads may still be writing to their chunks.
void files_close(void);

// Removes the files of the capture that was closed last, and of its run.
void files_remove(void);

// Gives up the log's chunk and maps a new one. May wait for old segments to be folded. Sets errno,
// to EDQUOT at the run's bound, and to ESHUTDOWN once the files are closed.
bool files_next_chunk(capture_log *log);

// For the recorder's own thread. Unmaps full chunks and faults the next ones in, so that writers
// need not. Lets go of folded segments, whose disk space an idle writer would otherwise hold.
void files_tend(void);

void files_before_fork(void);
void files_after_fork(bool in_child);
