// Reduces stacks to sites: the user's own line, and the library code that the line had reached.
#pragma once

#include "profile/profile.h"

typedef enum {
    FRAMEWORK_NONE, // CUDA itself, from C or C++
    FRAMEWORK_PYTORCH,
    FRAMEWORK_CUPY,
    FRAMEWORK_JAX,
    FRAMEWORK_NUMBA,
    FRAMEWORK_RAPIDS,
    FRAMEWORK_THRUST,
    FRAMEWORK_PYTHON, // some other Python library
    FRAMEWORK_COUNT,
} framework;

typedef struct {
    uint32_t site;       // the same for all stacks that reach one line of the user's
    uint32_t library;    // the innermost library frame inside that line, or 0
    uint32_t api;        // the name of the runtime function, such as cudaFree, or 0
    uint32_t caller;     // the site of the user's line that called this one, or 0
    uint8_t framework;   // the outermost, which the user chose
    uint8_t allocator;   // the innermost, unless some other GPU library lies inside that
    bool has_cupy;       // anywhere, since it may call an allocator of the user's
    bool is_pool_growth; // it is inside one of RMM's pools
    bool is_tuning;      // the library that the line reached is timing its own kernels
} stack_site;

// Site 0 is "unknown".
typedef struct {
    VEC(stack_site) of_stack; // filled in for the stacks of calls, samples, pools' blocks and swaps
    VEC(uint32_t) frames;     // by site
} site_table;

status sites_build(site_table *table, const profile *p);
void sites_free(site_table *table);

static inline bool sites_call_is_tuning(const site_table *table, const call_row *call) {
    return table->of_stack.at[call->stack].is_tuning;
}

// The name by which the user knows a call: the runtime's, or else the driver's.
const char *sites_call_name(const site_table *table, const profile *p, const call_row *call);

// Whether any function on a stack has one of these in its name. The list ends with NULL.
bool stack_has_function(const profile *p, uint32_t stack, const char *const *parts);

// Whether a stack has a frame with these parts in its file's and its function's name.
bool stack_has_frame(const profile *p, uint32_t stack, const char *file, const char *function);
