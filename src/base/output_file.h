// Writes a file so that an existing one is replaced only by a whole new one. Until then the new one
// is private, and a signal that ends the program removes it. For one thread only.
#pragma once

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/leftovers.h"
#include "base/status.h"

typedef struct {
    FILE *stream;
    char path[PATH_MAX];      // with symbolic links followed
    char temporary[PATH_MAX]; // "" for a pipe or a device, which is written directly
    mode_t mode;              // that it gets once it is whole
    leftover watch;
} output_file;

// Fails as output_file_open would, without leaving anything behind.
status output_file_check(const char *path);

// Close files in the reverse order of opening, and do not move an open one.
status output_file_open(output_file *file, const char *path);

// The same, but it also replaces a read-only file. With a `model` the new file has that one's group
// and permissions, and is at no time open to more users than it.
status output_file_open_like(output_file *file, const char *path, const struct stat *model);

// Closes the file. It takes its place if `written` is STATUS_OK and all of it reached the disk,
// and is removed otherwise. Returns the first failure.
status output_file_close(output_file *file, status written);
