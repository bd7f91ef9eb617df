// Turns a place in a code object into a file, function and line, without calling the interpreter.
#pragma once

#include <stdbool.h>

#include "base/capture.h"
#include "record/stacks/python_runtime.h"

// What one frame is executing.
typedef struct {
    uintptr_t code;
    uintptr_t instruction; // as the frame has it: see python_layout
    uint64_t identity;     // python_code_identity(code) when the frame was read
} python_site;

typedef enum {
    SITE_RUNNING,
    SITE_NOT_STARTED, // the interpreter's own tracebacks leave such frames out
    SITE_UNREADABLE,
} site_state;

// Fills `frame` for a running site. With `foreign`, the site is another thread's and may be stale
// or garbage: every read is then checked.
site_state python_site_describe(const python_runtime *python, const python_site *site, bool foreign,
                                python_frame *frame);
