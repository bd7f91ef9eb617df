// Four threads each stretch a set of keys through many rounds of hashing, and name no stream.
// So all their small kernels share the legacy default stream and run one at a time. With a stream
// for each thread they run side by side.
#include <thread>
#include <vector>

#include "timing.h"

constexpr int WORKERS = 4, PASSES = 32;
constexpr int BLOCKS = 16, THREADS = 128, KEYS = BLOCKS * THREADS, ROUNDS = 600000;

__global__ void stretch(uint32_t *keys, uint32_t salt) {
    uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t key = keys[index] + index;
    for (int round = 0; round < ROUNDS; round++) {
        key = key * 2246822519u + salt;
        key ^= key >> 13;
    }
    keys[index] = key;
}

static void work(uint32_t *keys, uint32_t salt, int passes, cudaStream_t stream) {
    for (int pass = 0; pass < passes; pass++) {
        stretch<<<BLOCKS, THREADS, 0, stream>>>(keys, salt); // CULPRIT shared_default
    }
    CHECK(cudaStreamSynchronize(stream));
}

int main(int argc, char **argv) {
    cudaStream_t streams[WORKERS] = {};
    if (asks_for_fix(argc, argv)) {
        for (cudaStream_t &stream : streams) CHECK(cudaStreamCreate(&stream));
    }
    constexpr size_t size_bytes = WORKERS * KEYS * sizeof(uint32_t);
    uint32_t *keys, *results;
    CHECK(cudaMalloc(&keys, size_bytes));
    CHECK(cudaMemset(keys, 0, size_bytes));
    CHECK(cudaMallocHost(&results, size_bytes));

    auto run = [&](int passes) {
        std::vector<std::thread> threads;
        for (int i = 0; i < WORKERS; i++) {
            threads.emplace_back(work, keys + i * KEYS, 2 * i + 1, passes, streams[i]);
        }
        for (std::thread &thread : threads) thread.join();
        CHECK(cudaMemcpy(results, keys, size_bytes, cudaMemcpyDeviceToHost));
        uint64_t sum = 0;
        for (int i = 0; i < WORKERS * KEYS; i++) sum += results[i];
        return sum;
    };
    measure(run, 1, PASSES);
}
