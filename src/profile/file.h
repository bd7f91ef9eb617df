// The profile file, as docs/formats.md describes it: a header in a Zstandard skippable
// frame, then the strings and columns in one Zstandard frame with a checksum.
#pragma once

#include <stdio.h>

#include "profile/profile.h"

#define PROFILE_MAGIC "\x5E\x2A\x4D\x18\x10\0\0\0nostall"

enum {
    PROFILE_FORMAT_VERSION = 1,
    PROFILE_GROUP_ROWS = 65536,
    PROFILE_MAX_STRING_BYTES = 1 << 24,
};

typedef struct {
    char magic[16];
    uint32_t version;
    uint32_t features; // a reader refuses a file with a bit that it does not know
} profile_file_header;

// Replaces an existing file only by a whole new one.
status profile_save(const profile *p, const char *path);

// Reads and validates a file into a profile fresh from profile_init. `name` is for messages.
status profile_read(profile *p, FILE *file, const char *name);
