// The adaptor that caps its live bytes.
#include "base/numbers.h"
#include "base/units.h"
#include "memory/resource.h"

typedef struct {
    resource base;
    int64_t limit_bytes;
    _Atomic int64_t used_bytes; // counts allocations that are under way too
} limit_adaptor;

static status allocate(resource *self, size_t size_bytes, nostall_stream stream, void **block) {
    limit_adaptor *a = (limit_adaptor *)self;
    int64_t size = (int64_t)size_bytes, used_bytes = a->used_bytes;
    do {
        if (size > a->limit_bytes - used_bytes)
            return FAIL(STATUS_NO_MEMORY,
                        "over the limit on %s memory: asked for %s, in use %s, limit %s",
                        kind_name(self->kind), size_text(size).text, size_text(used_bytes).text,
                        size_text(a->limit_bytes).text);
    } while (!atomic_compare_exchange_weak(&a->used_bytes, &used_bytes, used_bytes + size));
    status result = resource_allocate(self->upstream, size_bytes, stream, block);
    if (result != STATUS_OK) a->used_bytes -= size;
    return result;
}

static status release(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    TRY(resource_free(self->upstream, block, size_bytes, stream));
    ((limit_adaptor *)self)->used_bytes -= (int64_t)size_bytes;
    return STATUS_OK;
}

static const resource_class limit_class = {allocate, .free = release};

nostall_status nostall_limit_create(resource *upstream, size_t limit_bytes, resource **made) {
    TRY(adaptor_new(&limit_class, sizeof(limit_adaptor), upstream, made));
    ((limit_adaptor *)*made)->limit_bytes =
        (int64_t)(limit_bytes < RESOURCE_MAX_BYTES ? limit_bytes : RESOURCE_MAX_BYTES);
    return STATUS_OK;
}
