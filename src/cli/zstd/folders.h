// Puts the outputs of `nostall zstd` in another folder: side by side, or in a copy of their tree.
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/intern.h"
#include "base/status.h"

typedef struct {
    const char *path; // or NULL, for outputs beside their inputs
    bool mirrors;
} output_folder;

// Turns the name that an output would have beside its input into its name in the folder, and makes
// the folders of a mirror. `taken` gathers the names, so that no output replaces an earlier one.
status move_to_folder(const output_folder *folder, intern_table *taken, char name[PATH_MAX]);
