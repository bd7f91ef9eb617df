// The calling thread's ranges from nostall_range_push.
#pragma once

#include <stddef.h>

typedef struct {
    const char *name; // "" outside any; valid until the thread's next push or pop
    size_t size;
    unsigned depth;
} open_range;

open_range range_innermost(void);
