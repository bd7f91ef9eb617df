// Faults that a program brings on itself: faults reset|illegal|assert|crowd|short_lived
// It prints, as JSON, how many kernels finished and what CUDA answered. They count themselves in
// the host's own memory, which outlives the context.
#include <cuda_runtime.h>

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#define CHECK(call) check((call), __LINE__)

constexpr size_t MiB = 1 << 20;
constexpr int KERNELS = 100, CROWD = 64, SHORT_LIVED = 2000;

alignas(4096) static unsigned counters[4096];
static unsigned *counters_on_gpu;
static std::vector<int> answers;

static void check(int status, int line) {
    if (status == 0) return;
    fprintf(stderr, "faults.cu:%d: CUDA error %d\n", line, status);
    exit(1);
}

__global__ void count(unsigned *counter) {
    ++*counter;
    __threadfence_system();
}

__global__ void store(unsigned *address) {
    *address = 1;
}

__global__ void insist(bool condition) {
    assert(condition);
}

static void share_counters() {
    CHECK(cudaHostRegister(counters, sizeof counters, cudaHostRegisterMapped));
    CHECK(cudaHostGetDevicePointer(&counters_on_gpu, counters, 0));
}

// All on the default stream, so that they run one at a time.
static void launch(int kernels, int counter = 0) {
    for (int i = 0; i < kernels; i++) count<<<1, 1>>>(counters_on_gpu + counter);
    CHECK(cudaGetLastError());
}

// Three lives of the context, which leak 20, 48 and 10 MiB. A single block would pass for freed as
// soon as the next life took its address.
static void reset() {
    for (size_t size_mib : {20, 48, 10}) {
        void *leaked;
        share_counters();
        for (size_t i = 0; i < size_mib / 2; i++) CHECK(cudaMalloc(&leaked, 2 * MiB));
        launch(KERNELS);
        CHECK(cudaDeviceSynchronize());
        if (size_mib != 10) CHECK(cudaDeviceReset());
    }
}

// The second hundred kernels are not waited for before the one that fails.
static void spoil_context(bool by_assertion) {
    void *held, *refused;
    share_counters();
    CHECK(cudaMalloc(&held, 48 * MiB));
    launch(KERNELS);
    CHECK(cudaDeviceSynchronize());
    launch(KERNELS);
    if (by_assertion)
        insist<<<1, 1>>>(false);
    else
        store<<<1, 1>>>(nullptr);
    answers.push_back(cudaDeviceSynchronize());
    answers.push_back(cudaMalloc(&refused, 512 * MiB));
    count<<<1, 1>>>(counters_on_gpu);
    answers.push_back(cudaGetLastError());
    answers.push_back(cudaFree(held));
}

static void run_threads(int total, int at_once, int kernels) {
    share_counters();
    for (int started = 0; started < total; started += at_once) {
        std::vector<std::thread> threads;
        for (int i = 0; i < at_once; i++) threads.emplace_back(launch, kernels, i);
        for (std::thread &thread : threads) thread.join();
    }
    CHECK(cudaDeviceSynchronize());
}

int main(int argc, char **argv) {
    std::string fault = argc > 1 ? argv[1] : "";
    if (fault == "reset")
        reset();
    else if (fault == "illegal" || fault == "assert")
        spoil_context(fault == "assert");
    else if (fault == "crowd")
        run_threads(CROWD, CROWD, KERNELS);
    else if (fault == "short_lived")
        run_threads(SHORT_LIVED, 4, 1);
    else
        return 2;
    unsigned finished = 0;
    for (unsigned counter : counters) finished += counter;
    printf("{\"finished\": %u, \"answers\": [", finished);
    for (size_t i = 0; i < answers.size(); i++) printf("%s%d", i ? ", " : "", answers[i]);
    puts("]}");
    return 0;
}
