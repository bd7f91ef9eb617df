// What a framework's pool held at one moment, in the program's own terms.
#pragma once

#include "analysis/measure/tensors.h"

enum { LARGEST_TENSORS = 10 };

typedef struct {
    uint32_t name; // in `names`
    int64_t size_bytes, role_bytes[HOLDS_COUNT];
} layer_contents;

// Tensors of one line, role and shape.
typedef struct {
    int64_t size_bytes; // of each
    int64_t count;
    uint32_t block, stack, form; // of one of them; the form is a string of the profile, or 0
    uint8_t role;                // tensor_role
} tensor_group;

typedef struct {
    int64_t time_ns, used_bytes, reserved_bytes;
    int64_t followed_bytes;   // the part of what is in use that is in tensors' blocks
    int64_t fragmented_bytes; // the part of what is idle that lies beside blocks in use
    int64_t role_bytes[HOLDS_COUNT];
    VEC(layer_contents) layers; // the largest first; repeated ones are folded
    intern_table names;
    VEC(tensor_group) largest; // by the size of each, LARGEST_TENSORS at most
} pool_contents;

// As in the JSON.
extern const char *const tensor_role_names[HOLDS_COUNT];

// Call contents_free afterwards, whatever the result.
status contents_measure(pool_contents *contents, const tensor_inputs *in,
                        const tensor_table *tensors, int64_t time_ns);
void contents_free(pool_contents *contents);

// Whether the role of anything in it is known.
static inline bool contents_have_roles(const pool_contents *contents) {
    return contents->role_bytes[HOLDS_UNKNOWN] < contents->used_bytes;
}
