// Times the CUDA programs of this folder, which all run as `PROGRAM [NAME] [fixed]`.
// Each has one stall, on the lines marked CULPRIT, and `fixed` removes it. The timed part is the
// NVTX range "measured". Both forms print the same checksum.
#pragma once

#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define CHECK(call) check((call), __FILE__, __LINE__)

inline void check(cudaError_t status, const char *file, int line) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s:%d: %s\n", file, line, cudaGetErrorString(status));
    exit(1);
}

inline bool asks_for_fix(int argc, char **argv) {
    return argc > 1 && strcmp(argv[argc - 1], "fixed") == 0;
}

// `run(steps)` does that many steps and returns a checksum of their results.
template <typename Steps>
void measure(Steps run, int warm_up_steps, int steps) {
    run(warm_up_steps);
    CHECK(cudaDeviceSynchronize());
    nvtxRangePushA("measured");
    auto start = std::chrono::steady_clock::now();
    unsigned long long checksum = run(steps);
    CHECK(cudaDeviceSynchronize());
    std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    nvtxRangePop();
    CHECK(cudaGetLastError());
    printf("seconds=%.4f checksum=%llu\n", elapsed.count(), checksum);
}
