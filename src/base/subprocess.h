// Runs a tool as a filter: bytes in, bytes out, no shell.
#pragma once

#include <stdint.h>

#include "base/vec.h"

typedef VEC(char) subprocess_output;

// Runs `arguments` (ending with NULL; the first is searched for in PATH) in `environment`, and
// appends what it prints to `output`, followed by a NUL that is not counted. Its standard error is
// discarded. STATUS_UNAVAILABLE if it cannot be started. STATUS_IO if it fails, or is killed after
// `limit_ns`; `output` then has what it printed until then.
status subprocess_filter(char *const *arguments, char *const *environment, const void *input,
                         size_t input_bytes, int64_t limit_ns, subprocess_output *output);
