// The calls that every resource takes, and its lifetime.
#include "memory/resource.h"

#include <stdlib.h>
#include <string.h>

#include "base/align.h"
#include "base/numbers.h"

enum { CACHE_LINE_BYTES = 64, MAX_STRUCT_BYTES = 4096 };

_Static_assert((int)NOSTALL_MEMORY_DEVICE == MEMORY_DEVICE &&
                   (int)NOSTALL_MEMORY_PINNED == MEMORY_PINNED &&
                   (int)NOSTALL_MEMORY_MANAGED == MEMORY_MANAGED &&
                   (int)NOSTALL_MEMORY_HOST == MEMORY_HOST,
               "accounts pass the one for the other");

const char *nostall_error_message(void) {
    return status_message();
}

nostall_status nostall_fail(nostall_status failure, const char *message) {
    return FAIL(failure, "%s", message ? message : "");
}

const char *kind_name(nostall_memory_kind kind) {
    static const char *const names[] = {NULL, "device", "pinned", "managed", "host"};
    return (unsigned)kind < COUNT_OF(names) ? names[kind] : NULL;
}

status resource_new(const resource_class *is, size_t struct_bytes, nostall_memory_kind kind,
                    resource **made) {
    if (!made) return FAIL(STATUS_BAD_INPUT, "the place for the new resource is NULL");
    *made = NULL;
    if (!kind_name(kind)) return FAIL(STATUS_BAD_INPUT, "%d is no kind of memory", (int)kind);
    struct_bytes = round_up(struct_bytes, CACHE_LINE_BYTES);
    *made = aligned_alloc(CACHE_LINE_BYTES, struct_bytes);
    if (!*made) return FAIL_NO_MEMORY();
    memset(*made, 0, struct_bytes);
    **made = (resource){.is = is, .kind = kind, .gpu = NOSTALL_CURRENT_GPU, .references = 1};
    return STATUS_OK;
}

status adaptor_new(const resource_class *is, size_t struct_bytes, resource *upstream,
                   resource **made) {
    if (made) *made = NULL;
    if (!upstream) return FAIL_NULL("upstream");
    TRY(resource_new(is, struct_bytes, upstream->kind, made));
    (*made)->upstream = nostall_resource_retain(upstream);
    (*made)->gpu = upstream->gpu;
    return STATUS_OK;
}

status resource_finish(status result, resource **made) {
    if (result == STATUS_OK) return result;
    nostall_resource_release(*made);
    *made = NULL;
    return result;
}

status adaptor_free(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    return resource_free(self->upstream, block, size_bytes, stream);
}

static status size_of_given(const void *given, size_t *size_bytes) {
    memcpy(size_bytes, given, sizeof *size_bytes);
    if (*size_bytes > sizeof *size_bytes && *size_bytes <= MAX_STRUCT_BYTES) return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "struct_bytes is %zu; set it to the struct's sizeof",
                *size_bytes);
}

status read_sized(void *ours, size_t ours_bytes, const void *given) {
    size_t given_bytes;
    memset(ours, 0, ours_bytes);
    if (!given) return STATUS_OK;
    TRY(size_of_given(given, &given_bytes));
    for (size_t i = ours_bytes; i < given_bytes; i++)
        if (((const char *)given)[i])
            return FAIL(STATUS_BAD_INPUT, "a field is set that libnostall " NOSTALL_VERSION
                                          " does not have; upgrade it");
    memcpy(ours, given, given_bytes < ours_bytes ? given_bytes : ours_bytes);
    return STATUS_OK;
}

status write_sized(void *given, const void *ours, size_t ours_bytes) {
    size_t given_bytes;
    if (!given) return FAIL(STATUS_BAD_INPUT, "the struct to fill is NULL");
    TRY(size_of_given(given, &given_bytes));
    memset(given, 0, given_bytes);
    memcpy(given, ours, given_bytes < ours_bytes ? given_bytes : ours_bytes);
    memcpy(given, &given_bytes, sizeof given_bytes);
    return STATUS_OK;
}

nostall_status nostall_allocate(resource *r, size_t size_bytes, nostall_stream stream,
                                void **block) {
    if (!block) return FAIL_NULL("block");
    *block = NULL;
    if (!r) return FAIL_NULL("resource");
    if (!size_bytes) return STATUS_OK;
    if (size_bytes > RESOURCE_MAX_BYTES)
        return FAIL(STATUS_NO_MEMORY, "asked for %zu bytes, which no memory holds", size_bytes);
    status result = resource_allocate(r, size_bytes, stream, block);
    if (result != STATUS_OK) *block = NULL;
    return result;
}

nostall_status nostall_free(resource *r, void *block, size_t size_bytes, nostall_stream stream) {
    if (!r) return FAIL_NULL("resource");
    if (!block) return STATUS_OK;
    if (!size_bytes || size_bytes > RESOURCE_MAX_BYTES)
        return FAIL(STATUS_BAD_INPUT, "cannot free %p as %zu bytes; give the size asked for", block,
                    size_bytes);
    return resource_free(r, block, size_bytes, stream);
}

// Calls the first resource from `r` upstream that has the function.
#define PASS_ON(r, function, ...)                              \
    do {                                                       \
        if (!(r)) return FAIL_NULL("resource");                \
        while ((r) && !(r)->is->function) (r) = (r)->upstream; \
        if (r) return (r)->is->function(r, __VA_ARGS__);       \
        return STATUS_OK;                                      \
    } while (0)

nostall_status nostall_mark_used(resource *r, void *block, nostall_stream stream) {
    if (r && !block) return STATUS_OK;
    PASS_ON(r, mark_used, block, stream);
}

nostall_status nostall_trim(resource *r, size_t keep_bytes) {
    PASS_ON(r, trim, keep_bytes);
}

nostall_status nostall_attach_stream(resource *r, nostall_stream stream) {
    PASS_ON(r, attach, stream, true);
}

nostall_status nostall_detach_stream(resource *r, nostall_stream stream) {
    PASS_ON(r, attach, stream, false);
}

nostall_memory_kind nostall_resource_kind(const resource *r) {
    return r ? r->kind : 0;
}

resource *nostall_resource_retain(resource *r) {
    if (r) r->references++;
    return r;
}

void nostall_resource_release(resource *r) {
    while (r && !--r->references) {
        resource *upstream = r->upstream;
        if (r->is->destroy) r->is->destroy(r);
        free(r);
        r = upstream;
    }
}
