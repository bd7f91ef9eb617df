// The demo: builds an index, then decodes batches on four streams that ought to overlap.
//   nvcc -O2 -g -lineinfo -arch=native -o pipeline pipeline.cu && nostall run ./pipeline
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#define CHECK(call) check((call), __LINE__)

constexpr size_t MiB = 1 << 20, INDEX_BYTES = 256 * MiB, SPIKE_BYTES = 512 * MiB;
constexpr int STREAMS = 4, BATCHES = 40;
constexpr int BLOCKS = 16, THREADS = 128, FRAMES = BLOCKS * THREADS, SYMBOLS = 2800000;
constexpr size_t BATCH_BYTES = FRAMES * sizeof(uint32_t);

static void check(cudaError_t status, int line) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "pipeline.cu:%d: %s\n", line, cudaGetErrorString(status));
    exit(1);
}

__global__ void merge_pairs(const uint32_t *pairs, uint32_t *index) {
    uint32_t entry = blockIdx.x * blockDim.x + threadIdx.x;
    index[entry] = pairs[2 * entry] + pairs[2 * entry + 1] + entry;
}

// Like an entropy decoder, it has one thread to a frame and needs each symbol to find the next.
__global__ void decode_frames(const uint32_t *frames, const uint32_t *index, uint32_t *checksum) {
    uint32_t state = frames[blockIdx.x * blockDim.x + threadIdx.x];
    for (int symbol = 0; symbol < SYMBOLS; symbol++) {
        state = state * 747796405u + 2891336453u;
        state ^= state >> 15;
    }
    atomicAdd(checksum, index[state % (INDEX_BYTES / sizeof *index)]);
}

static uint32_t *build_index() {
    nvtxRangePushA("build");
    uint32_t *index, *pairs;
    CHECK(cudaMalloc(&index, INDEX_BYTES));

    nvtxRangePushA("merge");
    CHECK(cudaMalloc(&pairs, SPIKE_BYTES));
    CHECK(cudaMemset(pairs, 1, SPIKE_BYTES));
    merge_pairs<<<INDEX_BYTES / sizeof *index / 256, 256>>>(pairs, index);
    CHECK(cudaFree(pairs));
    nvtxRangePop();

    nvtxRangePop();
    return index;
}

struct Decoder {
    cudaStream_t stream;
    uint32_t *frames;
};

static void decode(int batch, const Decoder &decoder, const uint32_t *index, uint32_t *checksum) {
    nvtxRangePushA("decode");
    uint32_t *staging;
    CHECK(cudaMallocHost(&staging, BATCH_BYTES));
    for (int frame = 0; frame < FRAMES; frame++) staging[frame] = batch * FRAMES + frame;
    CHECK(cudaMemcpyAsync(decoder.frames, staging, BATCH_BYTES, cudaMemcpyDefault, decoder.stream));
    decode_frames<<<BLOCKS, THREADS, 0, decoder.stream>>>(decoder.frames, index, checksum);
    CHECK(cudaFreeHost(staging));
    nvtxRangePop();
}

int main() {
    uint32_t *checksum, result;
    CHECK(cudaMalloc(&checksum, sizeof *checksum));
    CHECK(cudaMemset(checksum, 0, sizeof *checksum));
    Decoder decoders[STREAMS];
    for (Decoder &decoder : decoders) {
        CHECK(cudaStreamCreate(&decoder.stream));
        CHECK(cudaMalloc(&decoder.frames, BATCH_BYTES));
    }
    uint32_t *index = build_index();

    for (int batch = 0; batch < BATCHES; batch++) {
        decode(batch, decoders[batch % STREAMS], index, checksum);
    }
    CHECK(cudaGetLastError());
    CHECK(cudaMemcpy(&result, checksum, sizeof result, cudaMemcpyDeviceToHost));
    printf("decoded %d batches, checksum %08x\n", BATCHES, result);

    for (Decoder &decoder : decoders) {
        CHECK(cudaFree(decoder.frames));
        CHECK(cudaStreamDestroy(decoder.stream));
    }
    CHECK(cudaFree(index));
    CHECK(cudaFree(checksum));
    return 0;
}
