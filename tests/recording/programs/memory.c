// Allocations of every kind, with peaks that are known exactly.
#include <sys/mman.h>

#include "scenario.h"

static CUresult get_device(CUdeviceptr *block, size_t size_bytes) {
    return cuMemAlloc(block, size_bytes);
}

// Rows of 1000 bytes are padded to 1024.
static CUresult get_pitched(CUdeviceptr *block, size_t size_bytes) {
    size_t pitch_bytes;
    return cuMemAllocPitch(block, &pitch_bytes, 1000, size_bytes / 1024, 4);
}

static CUresult get_managed(CUdeviceptr *block, size_t size_bytes) {
    return cuMemAllocManaged(block, size_bytes, CU_MEM_ATTACH_GLOBAL);
}

static CUresult get_host_alloc(CUdeviceptr *block, size_t size_bytes) {
    return cuMemHostAlloc((void **)block, size_bytes, CU_MEMHOSTALLOC_PORTABLE);
}

static CUresult get_alloc_host(CUdeviceptr *block, size_t size_bytes) {
    return cuMemAllocHost((void **)block, size_bytes);
}

static CUresult get_registered(CUdeviceptr *block, size_t size_bytes) {
    void *memory = mmap(NULL, size_bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    *block = (CUdeviceptr)memory;
    return cuMemHostRegister(memory, size_bytes, 0);
}

static CUresult get_stream_ordered(CUdeviceptr *block, size_t size_bytes) {
    return cuMemAllocAsync(block, size_bytes, CU_STREAM_PER_THREAD);
}

static CUresult create_on(CUmemLocationType place, int id, CUdeviceptr *handle, size_t size_bytes) {
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {.type = place, .id = id}};
    return cuMemCreate(handle, size_bytes, &properties, 0);
}

static CUresult get_mapped(CUdeviceptr *handle, size_t size_bytes) {
    return create_on(CU_MEM_LOCATION_TYPE_DEVICE, 0, handle, size_bytes);
}

static CUresult get_mapped_host(CUdeviceptr *handle, size_t size_bytes) {
    return create_on(CU_MEM_LOCATION_TYPE_HOST_NUMA, 0, handle, size_bytes);
}

static CUresult put_host(CUdeviceptr block) {
    return cuMemFreeHost((void *)block);
}

static CUresult put_registered(CUdeviceptr block) {
    return cuMemHostUnregister((void *)block);
}

static CUresult put_stream_ordered(CUdeviceptr block) {
    return cuMemFreeAsync(block, CU_STREAM_PER_THREAD);
}

typedef struct {
    const char *name;
    CUresult (*get)(CUdeviceptr *block, size_t size_bytes);
    CUresult (*put)(CUdeviceptr block);
} allocator;

static const allocator *allocator_named(const char *name) {
    static const allocator allocators[] = {
        {"device", get_device, cuMemFree},
        {"pitched", get_pitched, cuMemFree},
        {"managed", get_managed, cuMemFree},
        {"host_alloc", get_host_alloc, put_host},
        {"alloc_host", get_alloc_host, put_host},
        {"registered", get_registered, put_registered},
        {"stream_ordered", get_stream_ordered, put_stream_ordered},
        {"stream_ordered_plain_free", get_stream_ordered, cuMemFree},
        {"mapped", get_mapped, cuMemRelease},
        {"mapped_host", get_mapped_host, cuMemRelease},
    };
    for (size_t i = 0; i < COUNT_OF(allocators); i++)
        if (!strcmp(allocators[i].name, name)) return &allocators[i];
    abort();
}

// Holds 4, 12, 8 and then 10 MiB.
static void three_blocks(const char *name) {
    const allocator *with = allocator_named(name);
    CUdeviceptr first, second, third;
    use_device(0);
    CU(with->get(&first, 4 * MIB));
    nvtxRangePushA("second");
    CU(with->get(&second, 8 * MIB));
    nvtxRangePop();
    CU(with->put(first));
    CU(with->get(&third, 2 * MIB));
}

// Holds 4 MiB throughout.
static void failures(const char *name) {
    const allocator *with = allocator_named(name);
    CUdeviceptr kept, refused;
    use_device(0);
    CU(with->get(&kept, 4 * MIB));
    refused = kept; // a failed call leaves this as it was
    CHECK_EQ(with->get(&refused, GIB * GIB), CUDA_ERROR_OUT_OF_MEMORY);
    CHECK_EQ(with->put(kept + 8), CUDA_ERROR_INVALID_VALUE);
    // The right address, but the wrong call.
    CHECK((with->put == put_host ? cuMemFree(kept) : put_host(kept)) != CUDA_SUCCESS);
}

static void one_block(const char *size_bytes) {
    use_device(0);
    allocate(parse_number(size_bytes));
}

// The steps in the life of one handle of 2 MiB: Map, Unmap the last, unmap All, Release, reTain.
static void handle_steps(const char *steps) {
    const size_t size_bytes = 2 * MIB;
    CUdeviceptr base, handle;
    size_t mapped_bytes = 0;
    use_device(0);
    CU(cuMemAddressReserve(&base, GIB, 0, 0, 0));
    CU(get_mapped(&handle, size_bytes));
    for (; *steps; steps++) {
        if (*steps == 'M') CU(cuMemMap(base + mapped_bytes, size_bytes, 0, handle, 0));
        if (*steps == 'M') mapped_bytes += size_bytes;
        if (*steps == 'U') CU(cuMemUnmap(base + (mapped_bytes -= size_bytes), size_bytes));
        if (*steps == 'A') CU(cuMemUnmap(base, mapped_bytes));
        if (*steps == 'R') CU(cuMemRelease(handle));
        if (*steps == 'T') CU(cuMemRetainAllocationHandle(&handle, (void *)base));
    }
}

// The pool holds 96 MiB for 70 MiB in use, and is then trimmed to 32.
static void pool(const char *unused) {
    (void)unused;
    CUdeviceptr small, large;
    CUmemoryPool handle;
    use_device(0);
    CU(cuDeviceGetDefaultMemPool(&handle, 0));
    CU(cuMemPoolSetAttribute(handle, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX}));
    CU(get_stream_ordered(&small, 6 * MIB));
    CU(get_stream_ordered(&large, 64 * MIB));
    CU(put_stream_ordered(large));
    CU(cuCtxSynchronize());
    CU(cuMemPoolTrimTo(handle, 0));
}

static void release_context(const char *unused) {
    (void)unused;
    use_device(0);
    allocate(8 * MIB);
    CU(cuDevicePrimaryCtxRelease(0));
}

// The second block gets other addresses than the large one, so only the reset can have freed that.
static void reset_context(const char *unused) {
    (void)unused;
    use_device(0);
    allocate(MIB);
    allocate(7 * MIB);
    CU(cuDevicePrimaryCtxReset(0));
    use_device(0);
    allocate(6 * MIB);
}

// Device 0 holds 6 MiB. Device 1 holds 8, half of it allocated while device 0 is current.
static void two_devices(const char *unused) {
    (void)unused;
    CUdeviceptr handle;
    use_device(1);
    allocate(4 * MIB);
    use_device(0);
    allocate(6 * MIB);
    CU(create_on(CU_MEM_LOCATION_TYPE_DEVICE, 1, &handle, 4 * MIB));
}

// A spike of 64 MiB, far shorter than the pauses around it, on top of 1 MiB and later 3.
static void spike(const char *unused) {
    (void)unused;
    CUdeviceptr base, brief, late, managed;
    void *pinned;
    use_device(0);
    nvtxRangePushA("build");
    CU(cuMemAlloc(&base, MIB)); // [base]
    CU(cuMemAllocHost(&pinned, 5 * MIB));
    CU(get_managed(&managed, 7 * MIB));
    sleep_ms(60);
    nvtxRangePushA("spike");
    CU(cuMemAlloc(&brief, 64 * MIB)); // [spike]
    CU(cuMemFree(brief));
    nvtxRangePop();
    sleep_ms(60);
    nvtxRangePop();
    nvtxRangePushA("search");
    CU(cuMemAlloc(&late, 2 * MIB)); // [late]
    CU(cuMemFreeHost(pinned));
    sleep_ms(60);
    nvtxRangePop();
}

static void resident(const char *size_mib) {
    size_t size_bytes = parse_number(size_mib) * MIB;
    use_device(0);
    allocate(MIB);
    sleep_ms(30);
    void *memory = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(memory != MAP_FAILED && !munmap(memory, size_bytes));
}

static void *churn(void *kept) {
    use_device(0);
    for (int i = 0; i < 300; i++) CU(cuMemFree(allocate(MIB)));
    *(CUdeviceptr *)kept = allocate(MIB);
    return NULL;
}

// Four threads trade the same few addresses, and each keeps 1 MiB. Another thread frees one.
static void threads(const char *unused) {
    (void)unused;
    pthread_t workers[4];
    CUdeviceptr kept[COUNT_OF(workers)];
    use_device(0);
    for (size_t i = 0; i < COUNT_OF(workers); i++) workers[i] = start_thread(churn, &kept[i]);
    for (size_t i = 0; i < COUNT_OF(workers); i++) pthread_join(workers[i], NULL);
    CU(cuMemFree(kept[0]));
}

const scenario scenarios[] = {
    {"three_blocks", three_blocks},
    {"failures", failures},
    {"one_block", one_block},
    {"handle_steps", handle_steps},
    {"pool", pool},
    {"release_context", release_context},
    {"reset_context", reset_context},
    {"two_devices", two_devices},
    {"spike", spike},
    {"resident", resident},
    {"threads", threads},
    {NULL, NULL},
};
