// A run's history file: for each capture, the records that outlast its folded segments. One file
// serves all captures and is replaced whole, so that it is consistent whenever nostall is killed.
#pragma once

#include <stdio.h>

#include "base/vec.h"
#include "pack/capture_reader.h"

typedef struct {
    char name[64]; // of the capture's header file
    int64_t offset, size_bytes;
    uint32_t folded_segments, unused;
} history_entry;

typedef struct {
    FILE *file;        // NULL when nothing has been folded
    int64_t folded_ns; // records from before this are either here or gone
    int64_t size_bytes;
    VEC(history_entry) entries; // in order of name
} history;

// Call history_close afterwards, whatever the result.
status history_open(history *h, const char *folder);
void history_close(history *h);

// False when another history has taken its place, and segments may have gone.
bool history_is_current(const history *h, const char *folder);

// All that is left of the capture at `path`.
capture_parts history_parts(const history *h, const char *path);

// Writing: create, then for each capture in order one begin and its records, then commit. Write
// errors show at the commit. Call history_close afterwards, whatever the result.
status history_create(history *h, const char *folder, int64_t folded_ns);
status history_begin_capture(history *h, const char *path, uint32_t folded_segments);
void history_append(history *h, const void *record);
status history_commit(history *h, const char *folder);
