// The place of libnostall-record.so.
#include "cli/recorder_path.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

status recorder_path(char path[PATH_MAX]) {
    char program[PATH_MAX] = "", beside[PATH_MAX + 32];
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return FAIL(STATUS_UNAVAILABLE, "cannot find the recorder without /proc; mount it");
    snprintf(beside, sizeof beside, "%.*s../lib/libnostall-record.so",
             (int)(file_name_of(program) - program), program);
    if (realpath(beside, path)) return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE,
                "the recorder %s is missing; install nostall again, built with NOSTALL_RECORDER=ON",
                beside);
}
