// Times each kind of CUDA call from the caller's side, to be run with and without the recorder.
// Between calls it walks through memory as an interpreter does, so that the caches are not warmer
// than in a real program. It prints the mean of each kind, in nanoseconds.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstdio>
#include <vector>

namespace {

constexpr int CALLS = 2000, GRAPH_KERNELS = 50, ALLOCATIONS = 150;
constexpr size_t WALKED_BYTES = 96 << 10, LINE_BYTES = 64;
constexpr size_t MEDIUM_BYTES = 1 << 20, LARGE_BYTES = 64 << 20;

__global__ void nothing() {}

void walk_through_memory() {
    static std::vector<char> memory(16 * WALKED_BYTES);
    static size_t start;
    start = (start + WALKED_BYTES) % memory.size();
    for (size_t i = 0; i < WALKED_BYTES; i += LINE_BYTES)
        static_cast<volatile char *>(memory.data())[start + i] = 1;
}

template <typename Call>
void measure(const char *name, int count, int walks, Call call) {
    for (int i = 0; i < count / 10; i++) call();
    cudaDeviceSynchronize();
    std::chrono::nanoseconds spent{0};
    nvtxRangePushA(name);
    for (int i = 0; i < count; i++) {
        for (int walk = 0; walk < walks; walk++) walk_through_memory();
        auto start = std::chrono::steady_clock::now();
        call();
        spent += std::chrono::steady_clock::now() - start;
    }
    nvtxRangePop();
    std::printf("%s %lld\n", name, static_cast<long long>(spent.count() / count));
}

cudaGraphExec_t make_graph(cudaStream_t stream, int kernels) {
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    for (int i = 0; i < kernels; i++) nothing<<<1, 1, 0, stream>>>();
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph);
    return ready;
}

void measure_allocations(cudaStream_t stream) {
    auto pair = [](size_t size_bytes) {
        void *block = nullptr;
        cudaMalloc(&block, size_bytes);
        cudaFree(block);
    };
    // A small block comes from memory that the driver has already mapped.
    measure("small_allocation_and_free", CALLS, 1, [&] { pair(LINE_BYTES); });
    measure("large_allocation_and_free", ALLOCATIONS, 1, [&] { pair(LARGE_BYTES); });
    measure("pooled_allocation_and_free", CALLS, 1, [&] {
        void *block = nullptr;
        cudaMallocAsync(&block, MEDIUM_BYTES, stream);
        cudaFreeAsync(block, stream);
    });
}

void measure_long_copies(cudaStream_t stream) {
    std::vector<char> pageable(LARGE_BYTES, 1);
    char *host = pageable.data(), *device = nullptr;
    cudaMalloc(&device, LARGE_BYTES);
    auto copy = [&](void *to, const void *from, size_t size_bytes) {
        cudaMemcpyAsync(to, from, size_bytes, cudaMemcpyDefault, stream);
        cudaStreamSynchronize(stream);
    };
    measure("medium_upload", CALLS / 10, 1, [&] { copy(device, host, MEDIUM_BYTES); });
    measure("medium_download", CALLS / 10, 1, [&] { copy(host, device, MEDIUM_BYTES); });
    measure("large_upload", CALLS / 100, 1, [&] { copy(device, host, LARGE_BYTES); });
    measure("large_download", CALLS / 100, 1, [&] { copy(host, device, LARGE_BYTES); });
    cudaFree(device);
}

} // namespace

int main() {
    cudaStream_t stream;
    cudaEvent_t event;
    char *device, *pinned, pageable[64] = {};
    cudaStreamCreate(&stream);
    cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
    cudaMalloc(&device, 2 * sizeof pageable);
    cudaMallocHost(&pinned, sizeof pageable);
    auto launch = [&] { nothing<<<1, 1, 0, stream>>>(); };
    auto copy = [&](void *to, const void *from) {
        cudaMemcpyAsync(to, from, sizeof pageable, cudaMemcpyDefault, stream);
    };
    cudaGraphExec_t small = make_graph(stream, 2), large = make_graph(stream, GRAPH_KERNELS);

    measure("launch", CALLS, 1, launch);
    measure("memset", CALLS, 1, [&] { cudaMemsetAsync(device, 0, sizeof pageable, stream); });
    measure("device_copy", CALLS, 1, [&] { copy(device, device + sizeof pageable); });
    measure("pinned_upload", CALLS, 1, [&] { copy(device, pinned); });
    measure("pageable_upload", CALLS, 1, [&] { copy(device, pageable); });
    measure("pageable_download", CALLS, 1, [&] { copy(pageable, device); });
    measure("event_record", CALLS, 1, [&] { cudaEventRecord(event, stream); });
    measure("idle_sync", CALLS, 1, [&] { cudaStreamSynchronize(stream); });
    measure("launch_and_sync", CALLS, 1, [&] { launch(), cudaStreamSynchronize(stream); });
    measure("small_graph", CALLS, 4, [&] { cudaGraphLaunch(small, stream); });
    measure("large_graph", CALLS / 10, 40, [&] { cudaGraphLaunch(large, stream); });
    measure("untraced", CALLS, 1, [&] {
        cudaStreamCaptureStatus status;
        cudaStreamIsCapturing(stream, &status);
    });
    measure("range", CALLS, 1, [] { nvtxRangePushA("inner"), nvtxRangePop(); });
    measure_allocations(stream);
    measure_long_copies(stream);
    cudaError_t error = cudaDeviceSynchronize();
    if (error != cudaSuccess) std::fprintf(stderr, "%s\n", cudaGetErrorString(error));
    return error != cudaSuccess;
}
