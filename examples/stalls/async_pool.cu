// Takes a 1 GiB workspace from cudaMallocAsync in each step, and waits for the step's result.
// By default the driver's pool gives its free memory back at every sync, so each step maps the
// workspace anew. A higher release threshold makes the pool keep it.
#include "timing.h"

constexpr int STEPS = 150, BLOCKS = 2048, THREADS = 256;
constexpr size_t WORKSPACE_BYTES = size_t{1} << 30;
constexpr uint32_t SAMPLES = WORKSPACE_BYTES / sizeof(uint4);

__global__ void draw_samples(uint32_t seed, uint4 *samples) {
    for (uint32_t i = blockIdx.x * THREADS + threadIdx.x; i < SAMPLES; i += BLOCKS * THREADS) {
        uint32_t bits = (i + seed) * 2654435761u;
        samples[i] = make_uint4(bits, bits * 40503u, bits * 69069u, bits * 1664525u);
    }
}

__global__ void count_hits(const uint4 *samples, uint32_t *hits) {
    uint32_t mine = 0;
    for (uint32_t i = blockIdx.x * THREADS + threadIdx.x; i < SAMPLES; i += BLOCKS * THREADS) {
        uint4 sample = samples[i];
        mine += sample.x < sample.y && sample.z < sample.w;
    }
    for (int offset = 16; offset > 0; offset /= 2) mine += __shfl_down_sync(~0u, mine, offset);
    if (threadIdx.x % 32 == 0) atomicAdd(hits, mine);
}

int main(int argc, char **argv) {
    if (asks_for_fix(argc, argv)) {
        cudaMemPool_t pool;
        uint64_t threshold_bytes = UINT64_MAX;
        CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
        CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &threshold_bytes));
    }
    cudaStream_t stream;
    uint32_t *hits, *result;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    CHECK(cudaMalloc(&hits, sizeof *hits));
    CHECK(cudaMallocHost(&result, sizeof *result));

    // Each step's seed is the result of the one before, so the wait itself is needed.
    auto estimate = [&](int steps) {
        uint64_t sum = 0;
        for (int step = 0; step < steps; step++) {
            uint4 *samples;
            CHECK(cudaMallocAsync(&samples, WORKSPACE_BYTES, stream)); // CULPRIT async_pool
            CHECK(cudaMemsetAsync(hits, 0, sizeof *hits, stream));
            draw_samples<<<BLOCKS, THREADS, 0, stream>>>(sum, samples);
            count_hits<<<BLOCKS, THREADS, 0, stream>>>(samples, hits);
            CHECK(cudaMemcpyAsync(result, hits, sizeof *hits, cudaMemcpyDeviceToHost, stream));
            CHECK(cudaFreeAsync(samples, stream));
            CHECK(cudaStreamSynchronize(stream)); // CULPRIT async_pool
            sum += *result;
        }
        return sum;
    };
    measure(estimate, 2, STEPS);
}
