// Writes a file so that an existing one is replaced only by a whole new one, and only if the writer
// could have written it. Until then the new one is private, and a signal that ends the program
// removes it. For one thread only.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/status.h"
#include "base/temp_cleanup.h"

// What a writer could have written, and so may replace. A slip such as `--html rank*.json` names
// one of the user's own files as the output, and this is what saves that file.
// Where a function takes NULL for a kind, any file is replaced, even a read-only one.
typedef struct {
    const char *name;         // for messages, after "is not"
    bool (*fits)(FILE *file); // is given a regular file that is not empty, open at its start
} output_kind;

typedef struct {
    FILE *stream;
    char path[PATH_MAX];      // the name that it will take
    char temporary[PATH_MAX]; // "" for a pipe, a device or a descriptor, which is written directly
    mode_t mode;              // that it gets once it is whole
    bool skips_sync;          // set it to take over the task of getting the file to the disk
    const output_kind *kind;
    temp_cleanup watch;
} output_file;

// Fails as output_file_open would, without leaving anything behind.
status output_file_check(const char *path, const output_kind *kind);

// Empty files, pipes and devices are written whatever the kind. A symbolic link is followed.
// Close files in the reverse order of opening, and do not move an open one.
status output_file_open(output_file *file, const char *path, const output_kind *kind);

// The same for any kind. No kind protects the file behind a symbolic link, so the link itself is
// replaced, unless it names a descriptor as /dev/stdout does. With a `model` the new file has that
// one's group and permissions, and is at no time open to more users than it.
status output_file_open_like(output_file *file, const char *path, const struct stat *model);

// Closes the file. It takes its place if `written` is STATUS_OK and all of it reached the disk,
// and is removed otherwise. Returns the first failure.
status output_file_close(output_file *file, status written);

// The two halves of closing, for a caller that chooses the name only when the file is whole. The
// first gets it to the disk. The second renames it to `path`, which is in the same folder, or
// removes it after a failure or if `path` is NULL.
status output_file_finish(output_file *file, status written);
status output_file_place(output_file *file, status finished, const char *path);
