// Loads the kernels once for each context, and launches them.
#include "zstd/api/module.h"

#include <pthread.h>
#include <stdlib.h>

#include "zstd/encode/job.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for all that changes these three
static zstd_module *_Atomic modules;
static gpu_context primaries[MAX_GPUS]; // never released: the last release would wait
static bool has_functions;

static status get_attribute(int gpu, CUdevice_attribute attribute, uint32_t *value) {
    return CUDA_CALL(cuDeviceGetAttribute, (int *)value, attribute, gpu);
}

static status get_shared_limit(int gpu, uint32_t *size_bytes) {
    return get_attribute(gpu, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, size_bytes);
}

static status load_functions(zstd_module *m) {
    CUmodule loaded;
    uint32_t shared_bytes;
    TRY(CUDA_CALL(cuCtxGetDevice, &m->gpu));
    TRY(get_shared_limit(m->gpu, &shared_bytes));
    status result = CUDA_CALL(cuModuleLoadData, &loaded, zstd_image);
    if (result != STATUS_OK)
        return FAIL(result == STATUS_NO_MEMORY ? result : STATUS_UNAVAILABLE,
                    "cannot load the Zstd kernels (%s); they need driver 580 or later, and a GPU "
                    "of compute capability 7.5 or more",
                    status_message());
    for (int i = 0; i < ZSTD_KERNEL_COUNT; i++)
        TRY(CUDA_CALL(cuModuleGetFunction, &m->functions[i], loaded, zstd_kernel_names[i]));
    TRY(CUDA_CALL(cuFuncSetAttribute, m->functions[ZSTD_KERNEL_compress],
                  CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, ENCODE_SHARED_BYTES));
    return CUDA_CALL(cuFuncSetAttribute, m->functions[ZSTD_KERNEL_entropy],
                     CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)shared_bytes);
}

static const zstd_module *find_module(unsigned long long context_id) {
    const zstd_module *m = modules;
    while (m && m->context_id != context_id) m = m->next;
    return m;
}

static status add_module(unsigned long long context_id) {
    zstd_module *m = malloc(sizeof *m);
    if (!m) return FAIL_NO_MEMORY();
    *m = (zstd_module){.context_id = context_id, .next = modules};
    status result = load_functions(m);
    if (result == STATUS_OK)
        modules = m;
    else
        free(m);
    return result;
}

// The context is current.
static status module_for(unsigned long long context_id, const zstd_module **found) {
    *found = find_module(context_id);
    if (*found) return STATUS_OK;
    pthread_mutex_lock(&lock);
    status result = find_module(context_id) ? STATUS_OK : add_module(context_id);
    pthread_mutex_unlock(&lock);
    *found = find_module(context_id);
    return result;
}

static status primary_context(int gpu, gpu_context *context) {
    pthread_mutex_lock(&lock);
    status result = has_functions ? STATUS_OK : driver_load_kernels();
    has_functions = result == STATUS_OK;
    if (has_functions && !gpu_is_alive(primaries[gpu])) result = gpu_retain(gpu, &primaries[gpu]);
    *context = primaries[gpu];
    pthread_mutex_unlock(&lock);
    return result;
}

status zstd_open_gpu(int *gpu, zstd_settings *settings) {
    if (!zstd_image)
        return FAIL(STATUS_UNAVAILABLE,
                    "this build has no Zstd kernels; build it again with nvcc and a C++ compiler");
    gpu_context context;
    size_t memory_bytes;
    TRY(gpu_choose(gpu));
    TRY(primary_context(*gpu, &context));
    TRY(get_attribute(*gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &settings->multiprocessors));
    TRY(get_shared_limit(*gpu, &settings->shared_limit_bytes));
    TRY(CUDA_CALL(cuDeviceTotalMem_v2, &memory_bytes, *gpu));
    // Managed and pinned outputs can be larger than the GPU's own memory.
    settings->memory_bytes = 4 * memory_bytes;
    const zstd_module *module;
    bool has_pushed = gpu_push(context);
    status result = module_for(context.id, &module);
    gpu_pop(has_pushed);
    return result;
}

status zstd_own_stream(int gpu, gpu_context *context, CUstream *stream) {
    static struct {
        unsigned long long context_id;
        CUstream handle;
    } own[MAX_GPUS];
    TRY(primary_context(gpu, context));
    status result = STATUS_OK;
    bool has_pushed = gpu_push(*context);
    pthread_mutex_lock(&lock);
    if (!own[gpu].handle || own[gpu].context_id != context->id)
        result = CUDA_CALL(cuStreamCreate, &own[gpu].handle, CU_STREAM_NON_BLOCKING);
    if (result == STATUS_OK) own[gpu].context_id = context->id;
    *stream = own[gpu].handle;
    pthread_mutex_unlock(&lock);
    gpu_pop(has_pushed);
    return result;
}

status zstd_enter(int gpu, CUstream stream, zstd_queue *queue) {
    *queue = (zstd_queue){.stream = stream};
    if (gpu_is_gone) return gpu_gone();
    CUcontext current = NULL;
    gpu_context context;
    TRY(CUDA_CALL(cuCtxGetCurrent, &current));
    bool is_special = !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    TRY(is_special && !current ? primary_context(gpu, &context) : gpu_context_of(stream, &context));
    queue->has_pushed = context.handle != current && gpu_push(context);
    status result = module_for(context.id, &queue->module);
    if (result == STATUS_OK && queue->module->gpu != gpu)
        result = FAIL(
            STATUS_BAD_INPUT,
            "the stream is of GPU %d, and the decoder or encoder of GPU %d; make one for each GPU",
            queue->module->gpu, gpu);
    if (result != STATUS_OK) zstd_leave(queue);
    return result;
}

void zstd_leave(const zstd_queue *queue) {
    gpu_pop(queue->has_pushed);
}

status zstd_follow(CUstream later, CUstream earlier) {
    if (later == earlier) return STATUS_OK;
    CUevent event;
    TRY(CUDA_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING));
    status result = CUDA_CALL(cuEventRecord, event, earlier);
    if (result == STATUS_OK) result = CUDA_CALL(cuStreamWaitEvent, later, event, 0);
    driver.cuEventDestroy_v2(event);
    return result;
}

status zstd_launch_on(void *queue, const zstd_launch *launch, const void *job) {
    const zstd_queue *q = queue;
    void *parameters[] = {(void *)job};
    return CUDA_CALL(cuLaunchKernel, q->module->functions[launch->kernel], launch->teams, 1, 1,
                     launch->threads, 1, 1, launch->shared_bytes, q->stream, parameters, NULL);
}
