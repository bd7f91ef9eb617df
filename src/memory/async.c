// The resource over one of the driver's stream-ordered pools.
#include <pthread.h>
#include <stdlib.h>

#include "base/units.h"
#include "memory/gpu.h"
#include "memory/live_blocks.h"
#include "memory/resource.h"

// A use on a further stream, which the free waits for. A block's detail is a list of these.
typedef struct mark {
    struct mark *next;
    unsigned long long stream_id;
    CUevent event;
} mark;

typedef struct {
    resource base;
    pthread_mutex_t lock;
    gpu_context context;
    CUmemoryPool pool;
    live_blocks blocks;
} async_resource;

static void drop_marks(live_block *block, bool events_exist) {
    for (mark *m = block->detail, *next; m; m = next) {
        next = m->next;
        if (events_exist) driver.cuEventDestroy_v2(m->event);
        free(m);
    }
    block->detail = NULL;
}

static void drop_all_marks(async_resource *r, bool events_exist) {
    for (size_t i = 0; i < r->blocks.all.count; i++) drop_marks(&r->blocks.all.at[i], events_exist);
}

// The driver's pools and their blocks outlive a reset, but events do not.
static status enter(async_resource *r, bool *pushed) {
    if (gpu_is_gone) return gpu_gone();
    pthread_mutex_lock(&r->lock);
    status result = STATUS_OK;
    if (!gpu_is_alive(r->context)) {
        drop_all_marks(r, false);
        result = gpu_retain(r->base.gpu, &r->context);
    }
    if (result == STATUS_OK)
        *pushed = gpu_push_if_none(r->context);
    else
        pthread_mutex_unlock(&r->lock);
    return result;
}

static status leave(async_resource *r, bool pushed, status result) {
    gpu_pop(pushed);
    pthread_mutex_unlock(&r->lock);
    return result;
}

static status allocate_entered(async_resource *r, size_t size_bytes, CUstream stream,
                               void **block) {
    CUdeviceptr address;
    status result = CUDA_CALL(cuMemAllocFromPoolAsync, &address, size_bytes, r->pool, stream);
    if (result != STATUS_OK)
        return FAIL(result, "cannot allocate %s of device memory: %s",
                    size_text((int64_t)size_bytes).text, status_message());
    *block = (void *)address;
    result = live_add(&r->blocks, (live_block){*block, size_bytes, NULL});
    if (result != STATUS_OK) driver.cuMemFreeAsync(address, stream);
    return result;
}

static status free_entered(async_resource *r, void *block, size_t size_bytes, CUstream stream) {
    live_block *found, taken;
    TRY(live_find(&r->blocks, block, size_bytes, &found));
    for (const mark *m = found->detail; m; m = m->next)
        TRY(CUDA_CALL(cuStreamWaitEvent, stream, m->event, 0));
    TRY(CUDA_CALL(cuMemFreeAsync, (CUdeviceptr)block, stream));
    drop_marks(found, true);
    return live_take(&r->blocks, block, size_bytes, &taken);
}

static status mark_entered(async_resource *r, void *block, CUstream stream) {
    live_block *found;
    mark fresh;
    gpu_context context;
    TRY(live_find(&r->blocks, block, 0, &found));
    TRY(gpu_refuse_captured_mark(stream));
    TRY(CUDA_CALL(cuStreamGetId, stream, &fresh.stream_id));
    mark *m = found->detail;
    while (m && m->stream_id != fresh.stream_id) m = m->next;
    if (!m) {
        TRY(gpu_context_of(stream, &context));
        TRY(gpu_create_event(context, &fresh.event));
        m = malloc(sizeof *m);
        if (!m) driver.cuEventDestroy_v2(fresh.event);
        if (!m) return FAIL_NO_MEMORY();
        fresh.next = found->detail;
        *m = fresh;
        found->detail = m;
    }
    return CUDA_CALL(cuEventRecord, m->event, stream);
}

static status allocate(resource *self, size_t size_bytes, nostall_stream stream, void **block) {
    async_resource *r = (async_resource *)self;
    bool pushed = false;
    TRY(enter(r, &pushed));
    return leave(r, pushed, allocate_entered(r, size_bytes, stream, block));
}

static status release(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    async_resource *r = (async_resource *)self;
    bool pushed = false;
    if (gpu_is_gone) return STATUS_OK;
    TRY(enter(r, &pushed));
    return leave(r, pushed, free_entered(r, block, size_bytes, stream));
}

static status mark_used(resource *self, void *block, nostall_stream stream) {
    async_resource *r = (async_resource *)self;
    bool pushed = false;
    if (gpu_is_gone) return STATUS_OK;
    TRY(enter(r, &pushed));
    return leave(r, pushed, mark_entered(r, block, stream));
}

// The driver gives back only memory whose free the host has seen finish.
static status trim(resource *self, size_t keep_bytes) {
    async_resource *r = (async_resource *)self;
    bool pushed = false;
    if (gpu_is_gone) return STATUS_OK;
    TRY(enter(r, &pushed));
    gpu_context context = r->context;
    leave(r, pushed, STATUS_OK);
    pushed = gpu_push(context);
    status result = gpu_result(driver.cuCtxSynchronize(), "cuCtxSynchronize");
    gpu_pop(pushed);
    TRY(result);
    return CUDA_CALL(cuMemPoolTrimTo, r->pool, keep_bytes);
}

static void destroy(resource *self) {
    async_resource *r = (async_resource *)self;
    drop_all_marks(r, gpu_is_alive(r->context));
    live_free(&r->blocks);
    if (r->pool && !gpu_is_gone) driver.cuMemPoolDestroy(r->pool);
    gpu_release(self->gpu, &r->context);
    pthread_mutex_destroy(&r->lock);
}

static const resource_class async_class = {allocate, release, mark_used, trim, .destroy = destroy};

static status start(async_resource *r, int gpu) {
    pthread_mutex_init(&r->lock, NULL);
    TRY(gpu_choose(&gpu));
    r->base.gpu = gpu;
    TRY(gpu_retain(gpu, &r->context));
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu}};
    TRY(CUDA_CALL(cuMemPoolCreate, &r->pool, &properties));
    cuuint64_t keep_bytes = UINT64_MAX;
    return CUDA_CALL(cuMemPoolSetAttribute, r->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                     &keep_bytes);
}

nostall_status nostall_async_create(int gpu, resource **made) {
    TRY(resource_new(&async_class, sizeof(async_resource), NOSTALL_MEMORY_DEVICE, made));
    return resource_finish(start((async_resource *)*made, gpu), made);
}
