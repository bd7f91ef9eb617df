// A resource whose functions the user supplies.
#include "memory/gpu.h"
#include "memory/resource.h"

typedef struct {
    resource base;
    nostall_resource_functions functions;
    void *state;
} custom_resource;

static status allocate(resource *self, size_t size_bytes, nostall_stream stream, void **block) {
    custom_resource *r = (custom_resource *)self;
    *block = NULL;
    TRY(r->functions.allocate(r->state, size_bytes, stream, block));
    if (*block) return STATUS_OK;
    return FAIL(STATUS_NO_MEMORY, "the resource gave NULL for %zu bytes", size_bytes);
}

static status release(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    custom_resource *r = (custom_resource *)self;
    return r->functions.free(r->state, block, size_bytes, stream);
}

static status mark_used(resource *self, void *block, nostall_stream stream) {
    custom_resource *r = (custom_resource *)self;
    if (r->functions.mark_used) return r->functions.mark_used(r->state, block, stream);
    if (self->kind == NOSTALL_MEMORY_HOST) return STATUS_OK;
    int gpu = NOSTALL_CURRENT_GPU;
    TRY(gpu_choose(&gpu));
    TRY(gpu_refuse_captured_mark(stream));
    return CUDA_CALL(cuStreamSynchronize, stream);
}

static status trim(resource *self, size_t keep_bytes) {
    custom_resource *r = (custom_resource *)self;
    return r->functions.trim ? r->functions.trim(r->state, keep_bytes) : STATUS_OK;
}

static status attach(resource *self, nostall_stream stream, bool attached) {
    custom_resource *r = (custom_resource *)self;
    return r->functions.attach ? r->functions.attach(r->state, stream, attached) : STATUS_OK;
}

static void destroy(resource *self) {
    custom_resource *r = (custom_resource *)self;
    if (r->functions.destroy) r->functions.destroy(r->state);
}

static const resource_class custom_class = {allocate, release, mark_used, trim,
                                            attach,   destroy, NULL};

nostall_status nostall_resource_create(nostall_memory_kind kind,
                                       const nostall_resource_functions *given, void *state,
                                       resource **made) {
    TRY(resource_new(&custom_class, sizeof(custom_resource), kind, made));
    nostall_resource_functions functions;
    status result = read_sized(&functions, sizeof functions, given);
    if (result == STATUS_OK && (!functions.allocate || !functions.free))
        result = FAIL(STATUS_BAD_INPUT, "a resource needs both `allocate` and `free`");
    TRY(resource_finish(result, made));
    ((custom_resource *)*made)->functions = functions;
    ((custom_resource *)*made)->state = state;
    return STATUS_OK;
}
