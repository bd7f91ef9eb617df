// Makes each kind of call that the recorder traces, with sizes that tell the calls apart.
//   nvcc -g -lineinfo -arch=native -o every_call every_call.cu
// Each part runs in an NVTX range named after its function.
#include <cuda.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#define CHECK(call) check((call), __LINE__)
#define DRIVER(function) driver_function<decltype(function)>(#function)

constexpr size_t KiB = 1 << 10, MiB = 1 << 20, TiB = MiB * MiB;

static void check(int status, int line) {
    if (status == 0) return;
    fprintf(stderr, "every_call.cu:%d: CUDA error %d\n", line, status);
    exit(1);
}

// Asking the runtime spares the link to libcuda, which a build machine may not have.
template <typename Function>
static Function *driver_function(const char *name) {
    void *address = nullptr;
    CHECK(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault));
    CHECK(address ? cudaSuccess : cudaErrorSymbolNotFound);
    return reinterpret_cast<Function *>(address);
}

struct Range {
    explicit Range(const char *name) {
        nvtxRangePushA(name);
    }
    ~Range() {
        nvtxRangePop();
    }
};

__device__ unsigned kernels_run;

// About a millisecond, so that a wait for a kernel is plain to see.
__device__ void work() {
    for (long long start = clock64(); clock64() - start < 2000000;) continue;
    bool first_block = blockIdx.x + blockIdx.y + blockIdx.z == 0;
    if (first_block && threadIdx.x + threadIdx.y + threadIdx.z == 0) atomicAdd(&kernels_run, 1);
}

// One kernel per purpose, so that a profile tells them apart by name.
#define KERNEL(name)         \
    __global__ void name() { \
        work();              \
    }
KERNEL(shaped)
KERNEL(extended)
KERNEL(cooperative)
KERNEL(in_pool_loop)
KERNEL(on_legacy)
KERNEL(on_blocking)
KERNEL(on_non_blocking)
KERNEL(on_urgent)
KERNEL(on_per_thread)
KERNEL(producer)
KERNEL(consumer)
KERNEL(graph_root)
KERNEL(graph_left)
KERNEL(graph_right)
KERNEL(graph_join)

static cudaStream_t new_stream(unsigned flags = cudaStreamNonBlocking) {
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

static cudaEvent_t new_event() {
    cudaEvent_t event;
    CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    return event;
}

// Device 101 + 8 MiB, pinned 5 + 7 MiB, registered 9 MiB and managed 3 MiB, all live at once.
static void allocations() {
    Range range(__func__);
    void *device, *pitched, *pinned, *mapped, *managed;
    void *registered = aligned_alloc(4 * KiB, 9 * MiB);
    size_t pitch_bytes;
    CHECK(cudaMalloc(&device, 101 * MiB));
    CHECK(cudaMallocPitch(&pitched, &pitch_bytes, 4000, 2048)); // Rows are padded to 4 KiB.
    CHECK(cudaMallocHost(&pinned, 5 * MiB));
    CHECK(cudaHostAlloc(&mapped, 7 * MiB, cudaHostAllocMapped | cudaHostAllocPortable));
    CHECK(cudaMallocManaged(&managed, 3 * MiB));
    // Some virtual machines cannot pin memory that the program already has.
    cudaError_t registering = cudaHostRegister(registered, 9 * MiB, cudaHostRegisterDefault);
    printf("registered=%d\n", registering == cudaSuccess);
    cudaGetLastError();

    if (registering == cudaSuccess) CHECK(cudaHostUnregister(registered));
    CHECK(cudaFree(managed));
    CHECK(cudaFreeHost(mapped));
    CHECK(cudaFreeHost(pinned));
    CHECK(cudaFree(pitched));
    CHECK(cudaFree(device));
    free(registered);
}

static void failed_allocation() {
    Range range(__func__);
    void *block;
    cudaError_t status = cudaMalloc(&block, 1 * TiB);
    CHECK(status == cudaErrorMemoryAllocation ? cudaSuccess : cudaErrorUnknown);
    cudaGetLastError();
}

// Five blocks of 37 MiB that the pool gives back at each sync, then 41 MiB held until a trim.
static void async_pool() {
    Range range(__func__);
    cudaStream_t stream = new_stream();
    cudaMemPool_t pool;
    void *block;
    CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
    uint64_t threshold_bytes = 0;
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold_bytes));
    for (int step = 0; step < 5; step++) {
        CHECK(cudaMallocAsync(&block, 37 * MiB, stream));
        in_pool_loop<<<1, 32, 0, stream>>>();
        CHECK(cudaFreeAsync(block, stream));
        CHECK(cudaStreamSynchronize(stream));
    }

    threshold_bytes = UINT64_MAX;
    CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold_bytes));
    CHECK(cudaMallocFromPoolAsync(&block, 41 * MiB, pool, stream));
    CHECK(cudaFreeAsync(block, stream));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemPoolTrimTo(pool, 0));
    CHECK(cudaStreamDestroy(stream));
}

// 22 MiB whose handle is released while mapped, so that the unmap is what frees it.
static void mapped_memory() {
    Range range(__func__);
    constexpr size_t size_bytes = 22 * MiB;
    CUmemAllocationProp properties = {};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    CHECK(DRIVER(cuMemAddressReserve)(&address, size_bytes, 0, 0, 0));
    CHECK(DRIVER(cuMemCreate)(&handle, size_bytes, &properties, 0));
    CHECK(DRIVER(cuMemMap)(address, size_bytes, 0, handle, 0));
    CHECK(DRIVER(cuMemSetAccess)(address, size_bytes, &access, 1));
    CHECK(DRIVER(cuMemRelease)(handle));
    CHECK(cudaMemset(reinterpret_cast<void *>(address), 0, size_bytes));
    CHECK(cudaDeviceSynchronize());
    CHECK(DRIVER(cuMemUnmap)(address, size_bytes));
    CHECK(DRIVER(cuMemAddressFree)(address, size_bytes));
}

// Copies of 101 to 111 KiB and memsets of 121 to 123 KiB, one of each size.
static void copies_and_memsets() {
    Range range(__func__);
    cudaStream_t stream = new_stream();
    std::vector<char> storage(MiB);
    char *pageable = storage.data(), *pinned, *device, *other;
    CHECK(cudaMallocHost(&pinned, MiB));
    CHECK(cudaMalloc(&device, MiB));
    CHECK(cudaMalloc(&other, MiB));

    CHECK(cudaMemcpy(device, pageable, 101 * KiB, cudaMemcpyHostToDevice));
    CHECK(cudaMemcpy(pageable, device, 102 * KiB, cudaMemcpyDeviceToHost));
    CHECK(cudaMemcpy(other, device, 103 * KiB, cudaMemcpyDeviceToDevice));
    CHECK(cudaMemcpy(device, pinned, 104 * KiB, cudaMemcpyDefault));
    CHECK(cudaMemcpyAsync(device, pageable, 105 * KiB, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(pageable, device, 106 * KiB, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaMemcpyAsync(device, pinned, 107 * KiB, cudaMemcpyHostToDevice, stream));
    CHECK(cudaMemcpyAsync(pinned, device, 108 * KiB, cudaMemcpyDeviceToHost, stream));
    CHECK(cudaMemcpyAsync(other, device, 109 * KiB, cudaMemcpyDeviceToDevice, stream));
    CHECK(cudaMemcpy2DAsync(device, 2 * KiB, pinned, KiB, KiB, 110, cudaMemcpyDefault, stream));
    CHECK(cudaMemcpyPeerAsync(other, 0, device, 0, 111 * KiB, stream));

    CHECK(cudaMemset(device, 1, 121 * KiB));
    CHECK(cudaMemsetAsync(device, 2, 122 * KiB, stream));
    CHECK(cudaMemset2DAsync(device, 2 * KiB, 3, KiB, 123, stream));

    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaFree(other));
    CHECK(cudaFree(device));
    CHECK(cudaFreeHost(pinned));
    CHECK(cudaStreamDestroy(stream));
}

static void launches() {
    Range range(__func__);
    shaped<<<dim3(7, 3, 2), dim3(16, 4, 2), 3 * KiB>>>();
    cudaLaunchConfig_t config = {};
    config.gridDim = 11;
    config.blockDim = 96;
    CHECK(cudaLaunchKernelEx(&config, extended));
    CHECK(cudaLaunchCooperativeKernel(reinterpret_cast<void *>(cooperative), 13, 64, nullptr));
    CHECK(cudaDeviceSynchronize());
}

static void streams() {
    Range range(__func__);
    cudaStream_t blocking = new_stream(cudaStreamDefault), non_blocking = new_stream(), urgent;
    int lowest, highest;
    CHECK(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    CHECK(cudaStreamCreateWithPriority(&urgent, cudaStreamNonBlocking, highest));
    on_blocking<<<1, 32, 0, blocking>>>();
    on_legacy<<<1, 32, 0, cudaStreamLegacy>>>();
    on_non_blocking<<<1, 32, 0, non_blocking>>>();
    on_urgent<<<1, 32, 0, urgent>>>();

    // One handle, but a different stream in each thread.
    auto use_own_stream = [] {
        on_per_thread<<<1, 32, 0, cudaStreamPerThread>>>();
        CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    };
    std::thread other(use_own_stream);
    use_own_stream();
    other.join();
    CHECK(cudaDeviceSynchronize());
    for (cudaStream_t stream : {blocking, non_blocking, urgent}) CHECK(cudaStreamDestroy(stream));
}

static void events() {
    Range range(__func__);
    cudaStream_t first = new_stream(), second = new_stream();
    cudaEvent_t produced = new_event(), consumed = new_event();
    producer<<<1, 32, 0, first>>>();
    CHECK(cudaEventRecord(produced, first));
    CHECK(cudaStreamWaitEvent(second, produced));
    consumer<<<1, 32, 0, second>>>();
    CHECK(cudaEventRecord(consumed, second));
    CHECK(cudaEventSynchronize(consumed));
    CHECK(cudaEventQuery(produced));
    CHECK(cudaStreamQuery(first));
    for (cudaEvent_t event : {produced, consumed}) CHECK(cudaEventDestroy(event));
    for (cudaStream_t stream : {first, second}) CHECK(cudaStreamDestroy(stream));
}

// A diamond of four kernels, captured once and launched three times.
static void graphs() {
    Range range(__func__);
    cudaStream_t left = new_stream(), right = new_stream();
    cudaEvent_t forked = new_event(), joined = new_event();
    CHECK(cudaStreamBeginCapture(left, cudaStreamCaptureModeGlobal));
    graph_root<<<1, 32, 0, left>>>();
    CHECK(cudaEventRecord(forked, left));
    CHECK(cudaStreamWaitEvent(right, forked));
    graph_left<<<2, 32, 0, left>>>();
    graph_right<<<3, 32, 0, right>>>();
    CHECK(cudaEventRecord(joined, right));
    CHECK(cudaStreamWaitEvent(left, joined));
    graph_join<<<1, 32, 0, left>>>();
    cudaGraph_t graph;
    CHECK(cudaStreamEndCapture(left, &graph));

    cudaGraphExec_t executable;
    CHECK(cudaGraphInstantiate(&executable, graph));
    for (int launch = 0; launch < 3; launch++) CHECK(cudaGraphLaunch(executable, left));
    CHECK(cudaStreamSynchronize(left));
    CHECK(cudaGraphExecDestroy(executable));
    CHECK(cudaGraphDestroy(graph));
    for (cudaEvent_t event : {forked, joined}) CHECK(cudaEventDestroy(event));
    for (cudaStream_t stream : {left, right}) CHECK(cudaStreamDestroy(stream));
}

static nvtxEventAttributes_t registered_message(nvtxDomainHandle_t domain, const char *text) {
    nvtxEventAttributes_t attributes = {};
    attributes.version = NVTX_VERSION;
    attributes.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
    attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
    attributes.message.registered = nvtxDomainRegisterStringA(domain, text);
    return attributes;
}

// 13 MiB is allocated in a domain's range, and 17 MiB by a thread that is outside that range.
static void annotations() {
    Range range(__func__);
    nvtxMarkA("plain mark");
    nvtxRangePushW(L"wide range");
    nvtxRangePop();
    nvtxRangeId_t handed_over = nvtxRangeStartA("ended by another thread");

    nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
    nvtxEventAttributes_t pushed = registered_message(domain, "registered range");
    nvtxEventAttributes_t started = registered_message(domain, "registered start");
    nvtxEventAttributes_t mark = registered_message(domain, "registered mark");
    nvtxRangeId_t overlapping = nvtxDomainRangeStartEx(domain, &started);
    nvtxDomainRangePushEx(domain, &pushed);
    nvtxDomainRangeEnd(domain, overlapping);
    nvtxDomainMarkEx(domain, &mark);
    void *mine, *theirs;
    CHECK(cudaMalloc(&mine, 13 * MiB));
    std::thread([&] {
        nvtxRangeEnd(handed_over);
        Range own("worker");
        CHECK(cudaMalloc(&theirs, 17 * MiB));
    }).join();
    nvtxDomainRangePop(domain);
    nvtxDomainDestroy(domain);
    CHECK(cudaFree(theirs));
    CHECK(cudaFree(mine));
}

int main() {
    // Creates the context outside every range.
    CHECK(cudaSetDevice(0));
    allocations();
    failed_allocation();
    async_pool();
    mapped_memory();
    copies_and_memsets();
    launches();
    streams();
    events();
    graphs();
    annotations();
    CHECK(cudaGetLastError());

    unsigned kernels;
    CHECK(cudaMemcpyFromSymbol(&kernels, kernels_run, sizeof kernels));
    printf("kernels=%u\n", kernels); // 28

    void *never_freed;
    CHECK(cudaMalloc(&never_freed, 19 * MiB));
    CHECK(cudaDeviceReset());
    return 0;
}
