// Writes a file so that an existing one is replaced only by a whole new one.
#pragma once

#include <limits.h>
#include <stdio.h>

#include "base/status.h"

typedef struct {
    FILE *stream;
    char path[PATH_MAX];      // with symbolic links followed
    char temporary[PATH_MAX]; // "" for a pipe or a device, which is written directly
} output_file;

// Fails as output_file_open would, without leaving anything behind.
status output_file_check(const char *path);

status output_file_open(output_file *file, const char *path);

// Closes the file. It takes its place if `written` is STATUS_OK and all of it reached the disk,
// and is removed otherwise. Returns the first failure.
status output_file_close(output_file *file, status written);
