// The kernel of the memory tests on a real GPU. tests/fake/uses.c is its twin.
#include <cstdint>

// It dawdles first, so that a use which is not ordered after this one gets in before it.
extern "C" __global__ void use(uint32_t duration_us, uint32_t *words, uint64_t size_bytes,
                               uint32_t expected, uint32_t written, unsigned *errors) {
    uint64_t start_ns, now_ns;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start_ns));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now_ns));
    } while (now_ns - start_ns < duration_us * 1000ull);
    bool is_wrong = false;
    for (uint64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size_bytes / sizeof *words;
         i += gridDim.x * blockDim.x) {
        is_wrong |= expected && words[i] != expected;
        if (written) words[i] = written;
    }
    if (is_wrong) atomicAdd(errors, 1);
}
