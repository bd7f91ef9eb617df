// Finds a quantile of simulated losses for many portfolios, on four streams.
// Thrust's sort allocates scratch memory and frees it, and cudaFree waits for every stream, so the
// portfolios run one by one. An allocator that keeps its block lets them overlap.
#include <thrust/execution_policy.h>
#include <thrust/sort.h>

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

// Serves one stream, whose order makes it safe to hand the same block to each sort in turn.
class ScratchCache {
   public:
    using value_type = char;

    char *allocate(std::ptrdiff_t size_bytes) {
        if (size_bytes > capacity_bytes) {
            CHECK(cudaFree(block));
            CHECK(cudaMalloc(&block, size_bytes));
            capacity_bytes = size_bytes;
        }
        return block;
    }
    void deallocate(char *, size_t) {}

   private:
    char *block = nullptr;
    std::ptrdiff_t capacity_bytes = 0;
};

struct Lane {
    cudaStream_t stream;
    uint32_t *losses;
    ScratchCache cache;
};

static void sort_losses(Lane &lane, bool fixed) {
    uint32_t *first = lane.losses, *last = first + PATHS;
    if (fixed) {
        thrust::sort(thrust::cuda::par_nosync(lane.cache).on(lane.stream), first, last);
    } else {
        thrust::sort(thrust::cuda::par_nosync.on(lane.stream), first, last); // CULPRIT scratch_free
    }
}

int main(int argc, char **argv) {
    bool fixed = asks_for_fix(argc, argv);
    Lane lanes[STREAMS];
    for (Lane &lane : lanes) {
        CHECK(cudaStreamCreateWithFlags(&lane.stream, cudaStreamNonBlocking));
        CHECK(cudaMalloc(&lane.losses, PATHS * sizeof *lane.losses));
    }
    uint32_t *quantiles;
    CHECK(cudaMallocHost(&quantiles, PORTFOLIOS * sizeof *quantiles));

    auto assess = [&](int portfolios) {
        for (int portfolio = 0; portfolio < portfolios; portfolio++) {
            Lane &lane = lanes[portfolio % STREAMS];
            simulate<<<BLOCKS, THREADS, 0, lane.stream>>>(portfolio, lane.losses);
            sort_losses(lane, fixed);
            CHECK(cudaMemcpyAsync(&quantiles[portfolio], &lane.losses[PATHS * 99 / 100],
                                  sizeof *quantiles, cudaMemcpyDeviceToHost, lane.stream));
        }
        CHECK(cudaDeviceSynchronize());
        uint64_t sum = 0;
        for (int portfolio = 0; portfolio < portfolios; portfolio++) sum += quantiles[portfolio];
        return sum;
    };
    measure(assess, STREAMS, PORTFOLIOS);
}
