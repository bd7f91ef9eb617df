// A CUDA driver whose one GPU is the host, so that bytes really move, which in tests/fake they do
// not. Work runs as late as the rules of streams and events allow: only when something waits for
// it. The gather, shuffle and LZ4 kernels are their own source, compiled as C. libzstd stands in
// for the Zstd kernels, which are slow to emulate, unless there is a dictionary.
#include <cuda.h>
#include <pthread.h>
#include <string.h>

#include "base/numbers.h"
#include "base/vec.h"
#include "chunks/shuffle.h"
#include "zstd/cpu.h"
#include "zstd/emulator.h"
#include "zstd/encode/job.h"
#include "zstd/lz4/job.h"

#define EXPORTED __attribute__((visibility("default")))

typedef enum { MARK, MARK_ALL, COPY, GATHER, SHUFFLE, DECODE, ENCODE, EMULATED } step_kind;

// Steps are numbered from 1, and 0 is one that has always been done.
typedef struct {
    step_kind kind;
    size_t after[2];
    bool is_done, is_needed;
    void *to;
    const void *from;
    size_t size_bytes;
    unsigned tiles;
    zstd_launch launch;
    union {
        gather_job gather;
        shuffle_job shuffle;
        zstd_job decode;
        encode_job encode;
        lz4_job lz4;
    };
} step;

struct CUstream_st {
    size_t last;
};

struct CUevent_st {
    size_t last;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(step) steps;
static size_t forgotten; // steps before those in `steps`
static struct CUstream_st legacy;
static _Thread_local int context_depth;
static bool is_held;
static _Atomic int waits, last_search_count;
static char the_context;

static void measure_input(const nostall_zstd_batch *b, size_t i) {
    size_t bound;
    b->decoded_bytes[i] = 0;
    b->statuses[i] = nostall_zstd_get_bound(b->inputs[i], b->input_bytes[i], &bound);
    if (b->statuses[i]) return;
    void *output = malloc(bound + 1);
    nostall_zstd_batch one = {.count = 1,
                              .inputs = &b->inputs[i],
                              .input_bytes = &b->input_bytes[i],
                              .outputs = &output,
                              .capacity_bytes = &bound,
                              .decoded_bytes = &b->decoded_bytes[i],
                              .statuses = &b->statuses[i]};
    zstd_cpu cpu = {0};
    if (!output || zstd_cpu_decode(&cpu, &one, &(zstd_survey){0})) abort();
    zstd_cpu_free(&cpu);
    free(output);
}

static void decode(const zstd_job *job) {
    memset(job->spare, 0xee, job->spare_bytes_each);
    for (size_t i = 0; i < job->batch.count; i++)
        if (job->only_measures)
            measure_input(&job->batch, i);
        else if (job->batch.capacity_bytes[i] > job->batch.largest_bytes)
            abort();
    zstd_cpu cpu = {.verifies = job->verifies};
    if (!job->only_measures && zstd_cpu_decode(&cpu, &job->batch, &(zstd_survey){0})) abort();
    zstd_cpu_free(&cpu);
}

static void encode(const encode_job *job) {
    const nostall_zstd_encode_batch *b = &job->batch;
    memset(job->slots, 0xee, sizeof *job->slots);
    if (libzstd_load()) abort();
    last_search_count = (int)job->search_count;
    for (size_t i = 0; i < b->count; i++) {
        ZSTD_CCtx *context = libzstd.ZSTD_createCCtx();
        libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_CHECKSUM, job->adds_checksums);
        libzstd_input in = {b->inputs[i], b->input_bytes[i], 0};
        libzstd_output out = {b->outputs[i], b->capacity_bytes[i], 0};
        bool fits = !libzstd.ZSTD_compressStream2(context, &out, &in, LIBZSTD_END_FRAME);
        b->encoded_bytes[i] = fits ? out.pos : 0;
        b->statuses[i] = fits ? NOSTALL_ZSTD_OK : NOSTALL_ZSTD_OUTPUT_TOO_SMALL;
        libzstd.ZSTD_freeCCtx(context);
    }
}

static void run_step(const step *s) {
    if (s->kind == COPY) memcpy(s->to, s->from, s->size_bytes);
    if (s->kind == DECODE) decode(&s->decode);
    if (s->kind == ENCODE) encode(&s->encode);
    if (s->kind == EMULATED && emulate_launch(NULL, &s->launch, &s->decode)) abort();
    for (uint32_t tile = 0; tile < s->tiles; tile++) {
        for (uint32_t thread = 0; thread < GATHER_THREADS; thread++) {
            if (s->kind == GATHER) gather_as_thread(&s->gather, tile, thread);
            if (s->kind == SHUFFLE) shuffle_as_thread(&s->shuffle, tile, thread);
        }
    }
}

static bool is_done(size_t number) {
    return number <= forgotten || steps.at[number - forgotten - 1].is_done;
}

static void need(size_t number) {
    if (!is_done(number)) steps.at[number - forgotten - 1].is_needed = true;
}

static void run_until(size_t number) {
    need(number);
    bool needs_all = false, all_are_done = true;
    for (size_t i = steps.count; i--;) {
        step *s = &steps.at[i];
        s->is_needed |= needs_all;
        if (!s->is_needed || s->is_done) continue;
        needs_all |= s->kind == MARK_ALL;
        need(s->after[0]);
        need(s->after[1]);
    }
    for (step *s = steps.at; s < steps.at + steps.count; s++) {
        if (s->is_needed && !s->is_done) {
            run_step(s);
            s->is_done = true;
        }
        all_are_done &= s->is_done;
    }
    if (!all_are_done) return;
    forgotten += steps.count;
    steps.count = 0;
}

static CUstream resolve(CUstream stream) {
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD ? &legacy
                                                                                   : stream;
}

// Without a stream, the step is in none.
static size_t queue(CUstream stream, step added) {
    pthread_mutex_lock(&lock);
    if (stream) added.after[0] = stream->last;
    status pushed = vec_push(&steps, added);
    if (pushed != STATUS_OK) abort();
    size_t number = forgotten + steps.count;
    if (stream) stream->last = number;
    pthread_mutex_unlock(&lock);
    return number;
}

static CUresult wait_for(const size_t *number) {
    pthread_mutex_lock(&lock);
    waits += !is_done(*number);
    run_until(*number);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static CUresult query(const struct CUevent_st *event) {
    pthread_mutex_lock(&lock);
    bool was_done = is_done(event->last);
    if (!is_held) run_until(event->last);
    pthread_mutex_unlock(&lock);
    return was_done ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

static CUresult record(CUevent event, CUstream stream) {
    pthread_mutex_lock(&lock);
    event->last = resolve(stream)->last;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

static CUresult launch(const char *name, unsigned blocks, unsigned threads, unsigned shared_bytes,
                       CUstream stream, void **parameters) {
    zstd_kernel kernel = 0;
    while (kernel < ZSTD_KERNEL_COUNT && strcmp(name, zstd_kernel_names[kernel]) != 0) kernel++;
    if (!strcmp(name, "nostall_chunks_gather"))
        queue(stream, (step){GATHER, .tiles = blocks, .gather = *(gather_job *)parameters[0]});
    if (!strcmp(name, "nostall_chunks_shuffle"))
        queue(stream, (step){SHUFFLE, .tiles = blocks, .shuffle = *(shuffle_job *)parameters[0]});
    if (kernel == ZSTD_KERNEL_compress)
        queue(stream, (step){ENCODE, .encode = *(encode_job *)parameters[0]});
    // The narrowest team is the quickest to emulate.
    if (kernel == ZSTD_KERNEL_lz4)
        queue(stream, (step){EMULATED, .launch = {kernel, blocks, WARP, lz4_shared_bytes(WARP)},
                             .lz4 = *(lz4_job *)parameters[0]});
    const zstd_job *job = parameters[0];
    if (kernel <= ZSTD_KERNEL_finish && job->dictionary.content_bytes)
        queue(stream,
              (step){EMULATED, .launch = {kernel, blocks, threads, shared_bytes}, .decode = *job});
    else if (kernel == ZSTD_KERNEL_finish)
        queue(stream, (step){DECODE, .decode = *job});
    return blocks ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult allocate(void **block, size_t size_bytes) {
    *block = size_bytes > 4 * GIB ? NULL : aligned_alloc(4096, (size_bytes + 4095) / 4096 * 4096);
    return *block ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static CUresult wait_for_all(void) {
    size_t all = queue(NULL, (step){.kind = MARK_ALL});
    return wait_for(&all);
}

static int attribute(CUdevice_attribute which) {
    if (which == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) return 227 << 10;
    return which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 132 : 0;
}

// Each is a function's name, its parameters, and an expression that it evaluates.
#define RESULT(name, parameters, ...)   \
    EXPORTED CUresult name parameters { \
        return (__VA_ARGS__);           \
    }
#define SUCCEEDS(name, parameters, ...) RESULT(name, parameters, (void)(__VA_ARGS__), CUDA_SUCCESS)

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, misc-unused-parameters)
// clang-format off
SUCCEEDS(cuInit, (unsigned flags), 0)
SUCCEEDS(cuDriverGetVersion, (int *version), *version = CUDA_VERSION)
SUCCEEDS(cuGetErrorName, (CUresult error, const char **name), *name = "an error")
SUCCEEDS(cuDeviceGetCount, (int *count), *count = 1)
SUCCEEDS(cuDeviceGetAttribute, (int *value, CUdevice_attribute which, CUdevice gpu),
         *value = attribute(which))
SUCCEEDS(cuDeviceTotalMem, (size_t *size_bytes, CUdevice gpu), *size_bytes = 4 * GIB)
SUCCEEDS(cuDevicePrimaryCtxRetain, (CUcontext *context, CUdevice gpu),
         *context = (CUcontext)&the_context)
SUCCEEDS(cuDevicePrimaryCtxRelease, (CUdevice gpu), 0)
SUCCEEDS(cuCtxGetCurrent, (CUcontext *context),
         *context = context_depth ? (CUcontext)&the_context : NULL)
RESULT(cuCtxGetDevice, (CUdevice *gpu),
       context_depth ? (*gpu = 0, CUDA_SUCCESS) : CUDA_ERROR_INVALID_CONTEXT)
SUCCEEDS(cuCtxGetId, (CUcontext context, unsigned long long *id), *id = 1)
SUCCEEDS(cuCtxPushCurrent, (CUcontext context), context_depth++)
SUCCEEDS(cuCtxPopCurrent, (CUcontext *context), context_depth--)
SUCCEEDS(cuCtxRecordEvent, (CUcontext context, CUevent event),
         event->last = queue(NULL, (step){.kind = MARK_ALL}))
RESULT(cuCtxSynchronize, (void), wait_for_all())
RESULT(cuMemAlloc, (CUdeviceptr *block, size_t size_bytes), allocate((void **)block, size_bytes))
RESULT(cuMemHostAlloc, (void **block, size_t size_bytes, unsigned flags),
       allocate(block, size_bytes))
SUCCEEDS(cuMemFree, (CUdeviceptr block), wait_for_all(), free((void *)block))
SUCCEEDS(cuMemFreeHost, (void *block), wait_for_all(), free(block))
SUCCEEDS(cuMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t size_bytes, CUstream stream),
         queue(resolve(stream),
               (step){COPY, .to = (void *)to, .from = (void *)from, .size_bytes = size_bytes}))
SUCCEEDS(cuModuleLoadData, (CUmodule *module, const void *image), *module = (CUmodule)&the_context)
SUCCEEDS(cuModuleGetFunction, (CUfunction *function, CUmodule module, const char *name),
         *function = (CUfunction)name)
SUCCEEDS(cuFuncSetAttribute, (CUfunction function, CUfunction_attribute which, int value), 0)
RESULT(cuLaunchKernel, (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared_bytes, CUstream stream,
                        void **parameters, void **extra),
       launch((const char *)function, gx, bx, shared_bytes, resolve(stream), parameters))
// DECODE verifies every frame, so none is left for the host.
SUCCEEDS(cuLaunchHostFunc, (CUstream stream, CUhostFn function, void *state), 0)
SUCCEEDS(cuStreamDestroy, (CUstream stream), 0)
SUCCEEDS(cuStreamCreate, (CUstream *stream, unsigned flags), *stream = calloc(1, sizeof **stream))
RESULT(cuStreamGetCtx, (CUstream stream, CUcontext *context),
       resolve(stream) == &legacy && !context_depth
           ? CUDA_ERROR_INVALID_CONTEXT : (*context = (CUcontext)&the_context, CUDA_SUCCESS))
SUCCEEDS(cuStreamGetId, (CUstream stream, unsigned long long *id), *id = (size_t)resolve(stream))
SUCCEEDS(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *capture),
         *capture = CU_STREAM_CAPTURE_STATUS_NONE)
RESULT(cuStreamSynchronize, (CUstream stream), wait_for(&resolve(stream)->last))
SUCCEEDS(cuStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
         queue(resolve(stream), (step){MARK, .after[1] = event->last}))
SUCCEEDS(cuThreadExchangeStreamCaptureMode, (CUstreamCaptureMode *mode), 0)
SUCCEEDS(cuEventCreate, (CUevent *event, unsigned flags), *event = calloc(1, sizeof **event))
SUCCEEDS(cuEventDestroy, (CUevent event), free(event))
RESULT(cuEventRecord, (CUevent event, CUstream stream), record(event, stream))
RESULT(cuEventQuery, (CUevent event), query(event))
RESULT(cuEventSynchronize, (CUevent event), wait_for(&event->last))
// clang-format on
// NOLINTEND(readability-inconsistent-declaration-parameter-name, misc-unused-parameters)

// While it is held, asking about an event runs nothing.
EXPORTED void host_driver_hold(bool holds); // NOLINT(misc-use-internal-linkage)
void host_driver_hold(bool holds) {
    pthread_mutex_lock(&lock);
    is_held = holds;
    pthread_mutex_unlock(&lock);
}

// How often the host has waited for work that was not done.
EXPORTED int host_driver_waits(void); // NOLINT(misc-use-internal-linkage)
int host_driver_waits(void) {
    return waits;
}

// Of the last encode, which tells its level.
EXPORTED int host_driver_searches(void); // NOLINT(misc-use-internal-linkage)
int host_driver_searches(void) {
    return last_search_count;
}
