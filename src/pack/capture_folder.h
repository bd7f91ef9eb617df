// The folder that holds a run's captures until they are packed. It is private to the user.
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/capture.h"
#include "base/vec.h"

#define CAPTURE_FOLDER_INFIX ".captures-"

typedef VEC(char *) path_list;

// Makes a new folder beside `output`, and gives its absolute path.
status capture_folder_create(const char *output, char folder[PATH_MAX]);

status capture_folder_write_run(const char *folder, const capture_run *run);
status capture_folder_read_run(const char *folder, capture_run *run);

// The paths of the captures, oldest first. Call path_list_free afterwards, whatever the result.
status capture_folder_list(const char *folder, path_list *paths);
void path_list_free(path_list *paths);

void capture_folder_remove(const char *folder);

// Finds the newest folder that an interrupted run left beside `output`.
bool capture_folder_find(const char *output, char folder[PATH_MAX]);
