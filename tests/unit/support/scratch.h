// An empty working directory for a test that writes files.
#pragma once

#include <unistd.h>

#include "unit/check.h"

typedef struct {
    char name[32];
} scratch_folder;

static inline scratch_folder scratch_enter(void) {
    scratch_folder folder = {"nostall-test-XXXXXX"};
    const char *parent = getenv("TMPDIR");
    CHECK(!chdir(parent ? parent : "/tmp") && mkdtemp(folder.name) && !chdir(folder.name));
    return folder;
}

// Fails if anything was left behind.
static inline void scratch_leave(scratch_folder folder) {
    CHECK(!chdir("..") && !rmdir(folder.name));
}
