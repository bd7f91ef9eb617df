// Finds a quantile of simulated losses for many portfolios, on four streams.
// The sorting library allocates scratch memory and frees it, and cudaFree waits for every stream,
// so the portfolios run one by one. A workspace that the caller keeps lets them overlap.
#include <cub/device/device_radix_sort.cuh>

#include "timing.h"

constexpr int STREAMS = 4, PORTFOLIOS = 120;
constexpr int BLOCKS = 16, THREADS = 128, PATHS = BLOCKS * THREADS, TICKS = 600000;

__global__ void simulate(uint32_t portfolio, uint32_t *losses) {
    uint32_t path = blockIdx.x * blockDim.x + threadIdx.x;
    uint32_t random = portfolio * PATHS + path, loss = 0;
    for (int tick = 0; tick < TICKS; tick++) {
        random = random * 747796405u + 2891336453u;
        random ^= random >> 15;
        loss += random >> 24;
    }
    losses[path] = loss;
}

namespace sorting {

// With no workspace given, it makes one for the length of the call.
static void sort(const uint32_t *keys, uint32_t *sorted, cudaStream_t stream, void **workspace) {
    size_t size_bytes;
    CHECK(cub::DeviceRadixSort::SortKeys(nullptr, size_bytes, keys, sorted, PATHS));
    void *own = nullptr, **scratch = workspace ? workspace : &own;
    if (!*scratch) CHECK(cudaMalloc(scratch, size_bytes));
    CHECK(cub::DeviceRadixSort::SortKeys(*scratch, size_bytes, keys, sorted, PATHS, 0, 32, stream));
    if (own) CHECK(cudaFree(own)); // CULPRIT scratch_free
}

} // namespace sorting

struct Lane {
    cudaStream_t stream;
    uint32_t *losses, *sorted;
    void *workspace = nullptr;
};

int main(int argc, char **argv) {
    bool fixed = asks_for_fix(argc, argv);
    Lane lanes[STREAMS];
    for (Lane &lane : lanes) {
        CHECK(cudaStreamCreateWithFlags(&lane.stream, cudaStreamNonBlocking));
        CHECK(cudaMalloc(&lane.losses, PATHS * sizeof *lane.losses));
        CHECK(cudaMalloc(&lane.sorted, PATHS * sizeof *lane.sorted));
    }
    uint32_t *quantiles;
    CHECK(cudaMallocHost(&quantiles, PORTFOLIOS * sizeof *quantiles));

    auto assess = [&](int portfolios) {
        for (int portfolio = 0; portfolio < portfolios; portfolio++) {
            Lane &lane = lanes[portfolio % STREAMS];
            simulate<<<BLOCKS, THREADS, 0, lane.stream>>>(portfolio, lane.losses);
            sorting::sort(lane.losses, lane.sorted, lane.stream, fixed ? &lane.workspace : nullptr);
            CHECK(cudaMemcpyAsync(&quantiles[portfolio], &lane.sorted[PATHS * 99 / 100],
                                  sizeof *quantiles, cudaMemcpyDeviceToHost, lane.stream));
        }
        CHECK(cudaDeviceSynchronize());
        uint64_t sum = 0;
        for (int portfolio = 0; portfolio < portfolios; portfolio++) sum += quantiles[portfolio];
        return sum;
    };
    measure(assess, STREAMS, PORTFOLIOS);
}
