// Three threads answer short requests while a fourth runs long jobs, each on a stream of its own.
// The fourth frees its scratch memory after each job. That cudaFree waits for the job, and no
// other thread can launch meanwhile. Keeping the memory lets all four work at once.
#include <algorithm>
#include <atomic>
#include <thread>
#include <vector>

#include "timing.h"

constexpr int SERVERS = 3, JOBS = 36, REQUESTS_PER_JOB = 8;
constexpr int REQUEST_SWEEPS = 900, JOB_SWEEPS = REQUESTS_PER_JOB * REQUEST_SWEEPS;
// A block's shared memory takes a whole multiprocessor, so four kernels fill a large GPU.
constexpr int BLOCKS = 32, THREADS = 1024, CELLS = 16384;
constexpr size_t SHARED_BYTES = 2 * CELLS * sizeof(uint32_t);

// Each block lets heat spread around a ring of cells, and reports the first cell's.
__global__ void diffuse(uint32_t seed, int sweeps, uint32_t *results) {
    extern __shared__ uint32_t rings[];
    for (uint32_t cell = threadIdx.x; cell < CELLS; cell += THREADS) {
        rings[cell] = (seed + blockIdx.x + cell * cell) * 2654435761u >> 8;
    }
    __syncthreads();
    for (int sweep = 0; sweep < sweeps; sweep++) {
        const uint32_t *from = rings + sweep % 2 * CELLS;
        uint32_t *to = rings + (sweep + 1) % 2 * CELLS;
        for (uint32_t cell = threadIdx.x; cell < CELLS; cell += THREADS) {
            to[cell] = (from[(cell - 1) % CELLS] + 2 * from[cell] + from[(cell + 1) % CELLS]) / 4;
        }
        __syncthreads();
    }
    if (threadIdx.x == 0) results[blockIdx.x] = rings[sweeps % 2 * CELLS];
}

struct Worker {
    cudaStream_t stream;
    uint32_t *answers; // Pinned.
};

// Each request depends on the answer to the one before.
static uint64_t serve(const Worker &worker, int requests) {
    uint64_t sum = 0;
    for (int request = 0; request < requests; request++) {
        diffuse<<<BLOCKS, THREADS, SHARED_BYTES, worker.stream>>>(sum, REQUEST_SWEEPS,
                                                                  worker.answers);
        CHECK(cudaStreamSynchronize(worker.stream));
        sum += worker.answers[0];
    }
    return sum;
}

static uint64_t run_jobs(const Worker &worker, int jobs, bool fixed) {
    uint32_t *scratch = nullptr;
    for (int job = 0; job < jobs; job++) {
        if (!scratch) CHECK(cudaMalloc(&scratch, 16 << 20));
        diffuse<<<BLOCKS, THREADS, SHARED_BYTES, worker.stream>>>(job, JOB_SWEEPS, scratch);
        CHECK(cudaMemcpyAsync(&worker.answers[job], scratch, sizeof *scratch,
                              cudaMemcpyDeviceToHost, worker.stream));
        if (fixed) continue;
        CHECK(cudaFree(scratch)); // CULPRIT worker_threads
        scratch = nullptr;
    }
    CHECK(cudaStreamSynchronize(worker.stream));
    if (scratch) CHECK(cudaFree(scratch));
    uint64_t sum = 0;
    for (int job = 0; job < jobs; job++) sum += worker.answers[job];
    return sum;
}

int main(int argc, char **argv) {
    bool fixed = asks_for_fix(argc, argv);
    CHECK(cudaFuncSetAttribute(diffuse, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES));
    Worker workers[SERVERS + 1];
    for (Worker &worker : workers) {
        CHECK(cudaStreamCreateWithFlags(&worker.stream, cudaStreamNonBlocking));
        CHECK(cudaMallocHost(&worker.answers, std::max(BLOCKS, JOBS) * sizeof *worker.answers));
    }

    auto run = [&](int jobs) {
        std::atomic<uint64_t> sum{0};
        std::vector<std::thread> threads;
        for (int i = 0; i < SERVERS; i++) {
            threads.emplace_back([&, i] { sum += serve(workers[i], jobs * REQUESTS_PER_JOB); });
        }
        threads.emplace_back([&] { sum += run_jobs(workers[SERVERS], jobs, fixed); });
        for (std::thread &thread : threads) thread.join();
        return sum.load();
    };
    measure(run, 1, JOBS);
}
