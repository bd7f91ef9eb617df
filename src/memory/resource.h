// What every resource begins with, and how one resource calls another.
#pragma once

#include <nostall/memory.h>
#include <stdatomic.h>

#include "base/status.h"
#include "memory/account.h"

typedef nostall_resource resource;

// The first two are never given zero bytes or NULL. A call whose function is NULL goes to the
// upstream, or does nothing where there is none.
typedef struct {
    status (*allocate)(resource *self, size_t size_bytes, nostall_stream stream, void **block);
    status (*free)(resource *self, void *block, size_t size_bytes, nostall_stream stream);
    status (*mark_used)(resource *self, void *block, nostall_stream stream);
    status (*trim)(resource *self, size_t keep_bytes);
    status (*attach)(resource *self, nostall_stream stream, bool attached);
    void (*destroy)(resource *self); // all but the struct itself and the upstream
    status (*choose)(resource *self, resource **chosen); // the one that it now allocates from
} resource_class;

struct nostall_resource {
    const resource_class *is;
    resource *upstream;
    uint32_t account; // with the recorder, or 0
    nostall_memory_kind kind;
    int gpu; // NOSTALL_CURRENT_GPU when it has no one GPU
    _Atomic size_t references;
};

// No block is larger, so sums of a few sizes cannot overflow.
#define RESOURCE_MAX_BYTES ((size_t)1 << 56)

// Makes a zeroed struct that begins with a resource, and stores it in *made, or else NULL.
status resource_new(const resource_class *is, size_t struct_bytes, nostall_memory_kind kind,
                    resource **made);
status adaptor_new(const resource_class *is, size_t struct_bytes, resource *upstream,
                   resource **made);

// Ends a creation: after a failure it releases *made and clears it.
status resource_finish(status result, resource **made);

// Copy a struct that begins with its size, from or to a caller of any version. `given` may be NULL.
status read_sized(void *ours, size_t ours_bytes, const void *given);
status write_sized(void *given, const void *ours, size_t ours_bytes);

// "device", "pinned", "managed" or "host"; NULL for any other value.
const char *kind_name(nostall_memory_kind kind);

#define FAIL_NULL(name) FAIL(STATUS_BAD_INPUT, "`%s` is NULL", name)

static inline status resource_allocate(resource *r, size_t size_bytes, nostall_stream stream,
                                       void **block) {
    status result = r->is->allocate(r, size_bytes, stream, block);
    if (r->account && result == STATUS_OK)
        account_note(r->account, POOL_ALLOCATED, *block, size_bytes);
    if (r->account && result == STATUS_NO_MEMORY)
        account_note(r->account, POOL_REFUSED, NULL, size_bytes);
    return result;
}

static inline status resource_free(resource *r, void *block, size_t size_bytes,
                                   nostall_stream stream) {
    if (r->account) account_note(r->account, POOL_FREEING, block, size_bytes);
    return r->is->free(r, block, size_bytes, stream);
}

// For an adaptor that has nothing to add to a free.
status adaptor_free(resource *self, void *block, size_t size_bytes, nostall_stream stream);
