// Takes one measurement of one allocator, and prints it. run.py calls it for each in turn.
//
//   pool_measure ALLOCATOR churn THREADS LIVE_BLOCKS LARGEST_BYTES PAIRS   nanoseconds a pair
//   pool_measure ALLOCATOR replay LOG           the peak of reserved over that of live; seconds
//   pool_measure ALLOCATOR overlap KERNELS      four streams' time, over one kernel's
//
// ALLOCATOR is attached, any, tracked (attached, under statistics, a notifier and a monitor),
// async, or the path of a library that has `peer_create`.
#include <cuda.h>
#include <dlfcn.h>
#include <math.h>
#include <nostall/monitor.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/map.h"
#include "base/vec.h"
#include "unit/check.h"
#include "unit/support/seeded.h"

#define CU(call) CHECK_EQ(call, CUDA_SUCCESS)
#define OK(call) CHECK_THAT((call) == NOSTALL_OK, "%s", nostall_error_message())

enum { MAX_THREADS = 64, OVERLAP_STREAMS = 4, OVERLAP_KERNEL_US = 50000 };

typedef struct {
    void *at;
    size_t size_bytes;
} block;

typedef struct {
    uint32_t slot, size_bytes;
} replacement;

static CUcontext context;
static nostall_resource *resource;
static bool attaches;
static size_t live_count, largest_bytes, pair_count;
static pthread_barrier_t barrier;

static nostall_status async_allocate(void *state, size_t size_bytes, CUstream stream, void **at) {
    (void)state;
    return cuMemAllocAsync((CUdeviceptr *)at, size_bytes, stream) ? NOSTALL_CUDA_FAILED
                                                                  : NOSTALL_OK;
}

static nostall_status async_free(void *state, void *at, size_t size_bytes, CUstream stream) {
    (void)state, (void)size_bytes;
    return cuMemFreeAsync((CUdeviceptr)at, stream) ? NOSTALL_CUDA_FAILED : NOSTALL_OK;
}

// Straight to the driver, without the checks of nostall_async_create.
static void use_async(void) {
    CUmemoryPool pool;
    CU(cuDeviceGetDefaultMemPool(&pool, 0));
    CU(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(cuuint64_t){UINT64_MAX}));
    nostall_resource_functions functions = {sizeof functions, async_allocate, .free = async_free};
    OK(nostall_resource_create(NOSTALL_MEMORY_DEVICE, &functions, NULL, &resource));
}

// It writes only when the flag is down, or the threads would queue for this callback's cache line.
static void raise_flag(void *flag, void *at, int64_t change_bytes, CUstream stream) {
    (void)at, (void)change_bytes, (void)stream;
    if (!atomic_load_explicit((_Atomic bool *)flag, memory_order_relaxed))
        atomic_store_explicit((_Atomic bool *)flag, true, memory_order_relaxed);
}

static void add_tracking(void) {
    static _Atomic bool flag;
    static nostall_monitor *monitor;
    nostall_resource *counted;
    nostall_monitor_options options = {sizeof options, NULL, tmpfile(), MILLISECOND_NS};
    OK(nostall_statistics_create(resource, "device", &counted));
    OK(nostall_notifying_create(counted, raise_flag, (void *)&flag, &resource));
    OK(nostall_monitor_start(&counted, 1, &options, &monitor));
}

static void choose(const char *allocator) {
    attaches = !strcmp(allocator, "attached") || !strcmp(allocator, "tracked");
    if (attaches || !strcmp(allocator, "any")) {
        OK(nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, NULL, &resource));
        if (!strcmp(allocator, "tracked")) add_tracking();
    } else if (!strcmp(allocator, "async")) {
        use_async();
    } else {
        // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): loading it is the purpose
        void *library = dlopen(allocator, RTLD_NOW);
        CHECK_THAT(library, "%s", dlerror());
        resource = ((nostall_resource * (*)(void)) dlsym(library, "peer_create"))();
    }
}

static CUstream new_stream(void) {
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    if (attaches) OK(nostall_attach_stream(resource, stream));
    return stream;
}

static void replace_all(block *blocks, const replacement *steps, size_t first, size_t end,
                        CUstream stream) {
    for (const replacement *step = steps + first; step < steps + end; step++) {
        block *b = &blocks[step->slot];
        OK(nostall_free(resource, b->at, b->size_bytes, stream));
        b->size_bytes = step->size_bytes;
        OK(nostall_allocate(resource, b->size_bytes, stream, &b->at));
    }
}

// Sizes are log-uniform. The first pass warms the allocator, and the second has other draws.
static void *churn(void *result) {
    seeded random = {(uint64_t)*(double *)result};
    size_t warm_count = live_count + pair_count, count = warm_count + pair_count;
    block *blocks = calloc(live_count, sizeof *blocks);
    replacement *steps = calloc(count, sizeof *steps);
    CHECK(blocks && steps && warm_count < count);
    for (size_t i = 0; i < count; i++) {
        double share = (double)draw_bits(&random) / (double)UINT64_MAX;
        steps[i] = (replacement){i < live_count ? (uint32_t)i : draw_below(&random, live_count),
                                 (uint32_t)(256 * pow((double)largest_bytes / 256, share))};
    }
    CU(cuCtxSetCurrent(context));
    CUstream stream = new_stream();
    pthread_barrier_wait(&barrier);
    replace_all(blocks, steps, 0, warm_count, stream);
    pthread_barrier_wait(&barrier);
    int64_t start_ns = clock_now_ns();
    replace_all(blocks, steps, warm_count, count, stream);
    *(double *)result = (double)(clock_now_ns() - start_ns) / (double)pair_count;
    free(blocks);
    free(steps);
    return NULL;
}

static void measure_churn(char **words) {
    size_t thread_count = strtoul(words[0], NULL, 10);
    live_count = strtoul(words[1], NULL, 10);
    largest_bytes = strtoul(words[2], NULL, 10);
    pair_count = strtoul(words[3], NULL, 10);
    CHECK(thread_count && thread_count <= MAX_THREADS && live_count && pair_count);
    pthread_t threads[MAX_THREADS];
    double results[MAX_THREADS], sum = 0;
    pthread_barrier_init(&barrier, NULL, (unsigned)thread_count);
    for (size_t i = 0; i < thread_count; i++) {
        results[i] = (double)i; // its seed, to begin with
        CHECK(!pthread_create(&threads[i], NULL, churn, &results[i]));
    }
    for (size_t i = 0; i < thread_count; i++) {
        pthread_join(threads[i], NULL);
        sum += results[i];
    }
    printf("%.1f\n", sum / (double)thread_count);
}

static int64_t free_bytes_now(void) {
    size_t free_bytes, total_bytes;
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    return (int64_t)free_bytes;
}

typedef struct {
    bool is_free;
    uint32_t block;
    size_t size_bytes;
    CUstream stream;
} action;

typedef VEC(action) action_list;

// Reads RMM's layout. Gives the number of blocks.
static uint32_t read_log(const char *path, action_list *actions) {
    FILE *file = fopen(path, "re");
    CHECK_THAT(file, "cannot read %s", path);
    VEC(CUstream) streams = {0};
    map stream_numbers = {0}, live = {0};
    uint32_t blocks = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        char *at = strstr(line, ",allocate,") ? strstr(line, ",allocate,") : strstr(line, ",free,");
        if (!at) continue;
        action next = {.is_free = at[1] == 'f'};
        uint64_t address = strtoull(strchr(at + 1, ',') + 1, &at, 16);
        next.size_bytes = strtoull(at + 1, &at, 10);
        uint64_t stream = strtoull(at + 1, NULL, 16);
        if (!map_get(&stream_numbers, stream)) {
            status added = vec_push(&streams, new_stream());
            CHECK_OK(added);
            CHECK_OK(map_put(&stream_numbers, stream, (uint32_t)streams.count));
        }
        CHECK(streams.at);
        next.stream = streams.at[map_get(&stream_numbers, stream) - 1];
        next.block = next.is_free ? map_take(&live, address) : ++blocks;
        if (!next.is_free) CHECK_OK(map_put(&live, address, next.block));
        status added = next.block ? vec_push(actions, next) : STATUS_OK;
        CHECK_OK(added);
    }
    fclose(file);
    vec_free(&streams);
    map_free(&stream_numbers);
    map_free(&live);
    return blocks;
}

// What is reserved is taken from the GPU's free memory, so that all are measured alike.
static void measure_replay(const char *allocator, const char *path) {
    action_list actions = {0};
    void **blocks = (void **)calloc(read_log(path, &actions) + 1, sizeof *blocks);
    int64_t before_bytes = free_bytes_now(), least_free_bytes = before_bytes;
    int64_t live_bytes = 0, peak_bytes = 1, spent_ns = 0;
    CHECK(blocks);
    choose(allocator);
    for (const action *a = actions.at; a < actions.at + actions.count; a++) {
        int64_t start_ns = clock_now_ns();
        OK(a->is_free ? nostall_free(resource, blocks[a->block], a->size_bytes, a->stream)
                      : nostall_allocate(resource, a->size_bytes, a->stream, &blocks[a->block]));
        spent_ns += clock_now_ns() - start_ns;
        live_bytes += a->is_free ? -(int64_t)a->size_bytes : (int64_t)a->size_bytes;
        peak_bytes = max64(peak_bytes, live_bytes);
        if (!a->is_free) least_free_bytes = min64(least_free_bytes, free_bytes_now());
    }
    printf("%.4f %.4f\n", (double)(before_bytes - least_free_bytes) / (double)peak_bytes,
           (double)spent_ns / SECOND_NS);
    free((void *)blocks);
    vec_free(&actions);
}

static void launch(CUfunction use, uint32_t duration_us, CUstream stream) {
    uint64_t zero = 0;
    void *arguments[] = {&duration_us, &zero, &zero, &zero, &zero, &zero};
    CU(cuLaunchKernel(use, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

static void measure_overlap(const char *kernels) {
    static char image[1 << 20];
    FILE *file = fopen(kernels, "re");
    CHECK_THAT(file && fread(image, 1, sizeof image - 1, file), "cannot read %s", kernels);
    fclose(file);
    CUmodule module;
    CUfunction use;
    CUstream streams[OVERLAP_STREAMS];
    CU(cuModuleLoadData(&module, image));
    CU(cuModuleGetFunction(&use, module, "use"));
    for (int i = 0; i < OVERLAP_STREAMS; i++) launch(use, 0, streams[i] = new_stream());
    CU(cuCtxSynchronize());
    int64_t start_ns = clock_now_ns();
    for (int i = 0; i < OVERLAP_STREAMS; i++) {
        void *scratch;
        OK(nostall_allocate(resource, 64 * MIB, streams[i], &scratch));
        launch(use, OVERLAP_KERNEL_US, streams[i]);
        OK(nostall_free(resource, scratch, 64 * MIB, streams[i]));
    }
    CU(cuCtxSynchronize());
    printf("%.2f\n", (double)(clock_now_ns() - start_ns) / (OVERLAP_KERNEL_US * MICROSECOND_NS));
}

int main(int argc, char **argv) {
    bool is_churn = argc == 7 && !strcmp(argv[2], "churn");
    bool is_replay = argc == 4 && !strcmp(argv[2], "replay");
    CHECK_THAT(is_churn || is_replay || (argc == 4 && !strcmp(argv[2], "overlap")),
               "bench/pool/run.py runs this; its source has the usage");
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    if (is_replay) {
        measure_replay(argv[1], argv[3]);
        return 0;
    }
    choose(argv[1]);
    if (is_churn) measure_churn(argv + 3);
    if (!is_churn) measure_overlap(argv[3]);
    return 0;
}
