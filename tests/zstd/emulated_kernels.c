// The kernels, compiled as C, with what src/zstd/kernels/threads.cuh otherwise takes from CUDA.
#include "emulator.h"

#define KERNEL_OF(job_type, name, most_threads, resident) \
    static void body_##name(job_type job);                \
    static void kernel_##name(const void *job) {          \
        body_##name(*(const job_type *)job);              \
    }                                                     \
    static void body_##name(const job_type job)
#define UNROLLED
#define UNROLLED_BY_4
#define ROLLED

#define thread_index() emulated.thread
#define team_size() emulated.team_size
#define team_index() emulated.team
#define team_count() emulated.team_count
#define team_sync() ((void)emulated_barrier(false, __LINE__))
#define team_any(condition) (emulated_barrier(condition, __LINE__) != 0)
#define team_sum(condition) emulated_barrier(condition, __LINE__)

#define warp_sync() ((void)emulated_exchange(0, __LINE__))
#define warp_ballot(condition) ballot(condition, __LINE__)
#define warp_alike(value) lanes_with(value, __LINE__)
#define warp_read(value, lane) read_lane((uint32_t)(value), lane, __LINE__)
#define warp_read_below(value, distance) read_below(value, distance, __LINE__)

#define atomic_add(address, value) ((*(address) += (value)) - (value))
#define atomic_max(address, value) (*(address) = *(address) > (value) ? *(address) : (value))
#define atomic_or(address, value) (*(address) |= (value))
#define load_racing(address) (*(address))
#define store_racing(address, value) (*(address) = (value))
#define prefetch(address) ((void)*(const volatile uint32_t *)(address))
#define GLOBAL(type, address) (address)

#define count_ones(value) ((uint32_t)__builtin_popcount(value))
#define shift_in_at_most_32(high, low, bits) ((bits) < 32 ? shift_in(high, low, bits) : (low))
#define greatest(a, b) ((a) > (b) ? (a) : (b))
#define shared_memory() emulated.shared

static uint32_t ballot(bool condition, int site) {
    const uint32_t *all = emulated_exchange((uint32_t)condition << emulated.thread % WARP, site);
    uint32_t bits = 0;
    for (int lane = 0; lane < WARP; lane++) bits |= all[lane];
    return bits;
}

static uint32_t lanes_with(uint32_t value, int site) {
    const uint32_t *all = emulated_exchange(value, site);
    uint32_t bits = 0;
    for (int lane = 0; lane < WARP; lane++) bits |= (uint32_t)(all[lane] == value) << lane;
    return bits;
}

static uint32_t read_lane(uint32_t value, uint32_t lane, int site) {
    return emulated_exchange(value, site)[lane % WARP];
}

static uint32_t read_below(uint32_t value, uint32_t distance, int site) {
    uint32_t lane = emulated.thread % WARP;
    return read_lane(value, lane < distance ? lane : lane - distance, site);
}

static uint32_t shift_in(uint32_t high, uint32_t low, uint32_t bits) {
    return (uint32_t)(((uint64_t)high << 32 | low) << bits % 32 >> 32);
}

static uint32_t shift_out(uint32_t high, uint32_t low, uint32_t bits) {
    return (uint32_t)(((uint64_t)high << 32 | low) >> bits % 32);
}

static uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selector) {
    uint64_t both = (uint64_t)high << 32 | low;
    uint32_t picked = 0;
    for (int i = 0; i < 4; i++)
        picked |= (uint32_t)(both >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
    return picked;
}

#include "zstd/kernels/kernels.cu"

void (*const emulated_kernels[])(const void *job) = {
#define X(name) kernel_##name,
    ZSTD_KERNELS(X)
#undef X
};
