// The segment files of all of a run's captures, in order of creation.
#pragma once

#include "pack/capture_folder.h"
#include "pack/history.h"

typedef struct {
    int64_t start_ns; // no record in it is much older
    int64_t size_bytes;
    uint32_t capture; // in the list of paths
    uint32_t number;
} segment;

typedef VEC(segment) segment_list;

// Lists those that are not folded yet.
status segments_list(segment_list *segments, const path_list *paths, const history *h);

// Stops the writers of the capture at `path` from adding to its first `count` segments.
status segments_seal(const char *path, uint32_t count);

// Removes sealed segments from `first` to before `end`, and gives their size.
int64_t segments_remove(const char *path, uint32_t first, uint32_t end);
