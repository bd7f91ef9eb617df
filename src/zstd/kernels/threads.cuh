// The threads' means of working together. The kernels are written in what C and CUDA have in
// common, and use the GPU only through the first half of this file, so that tests can run them on
// the host.
#pragma once

#include "zstd/kernels/job.h"

#ifdef __CUDACC__
#define KERNEL_OF(job_type, name, most_threads, resident)                \
    extern "C" __global__ void __launch_bounds__(most_threads, resident) \
        nostall_zstd_##name(const __grid_constant__ job_type job)
#define UNROLLED _Pragma("unroll")
#define UNROLLED_BY_4 _Pragma("unroll 4")
#define ROLLED _Pragma("unroll 1")

// A team is what CUDA calls a block, a word that Zstandard has taken.
#define thread_index() threadIdx.x
#define team_size() blockDim.x
#define team_index() blockIdx.x
#define team_count() gridDim.x
#define team_sync() __syncthreads()
#define team_any(condition) (__syncthreads_or(condition) != 0)
#define team_sum(condition) ((uint32_t)__syncthreads_count(condition))

#define warp_sync() __syncwarp()
#define warp_ballot(condition) __ballot_sync(~0U, condition)
#define warp_alike(value) __match_any_sync(~0U, value) // the lanes that have this one's
#define warp_read(value, lane) __shfl_sync(~0U, (uint32_t)(value), (int)(lane))
#define warp_read_below(value, distance) __shfl_up_sync(~0U, (uint32_t)(value), distance)

#define atomic_add atomicAdd
#define atomic_max atomicMax
#define atomic_or atomicOr
// For a word that other teams write meanwhile.
#define load_racing(address) __ldcg(address)
#define store_racing(address, value) __stcg(address, value)
#define prefetch(address) asm volatile("prefetch.global.L2 [%0];" ::"l"(address))

// Tells the compiler that a pointer is not to shared memory, and hides how it was computed, so that
// it is computed once and not for each access.
#define GLOBAL(type, address) ((type)as_global(address))
PORTABLE void *as_global(const void *address) {
    size_t value = (size_t)address;
    asm("" : "+l"(value));
    return __cvta_global_to_generic(value);
}

#define count_ones(value) ((uint32_t)__popc(value))
// The high word of high:low after a shift to the left by `bits` modulo 32.
#define shift_in(high, low, bits) __funnelshift_l(low, high, bits)
#define shift_in_at_most_32(high, low, bits) __funnelshift_lc(low, high, bits)
// The low word of high:low after a shift to the right by `bits` modulo 32.
#define shift_out(high, low, bits) __funnelshift_r(low, high, bits)
#define greatest(a, b) max(a, b)
#define pick_bytes(low, high, selector) __byte_perm(low, high, selector)

extern __shared__ __align__(16) uint8_t dynamic_shared[];
#define shared_memory() dynamic_shared
#endif

#define KERNEL(name, most_threads, resident) KERNEL_OF(zstd_job, name, most_threads, resident)

PORTABLE uint32_t lane_index(void) {
    return thread_index() % WARP;
}

PORTABLE uint32_t lanes_below(uint32_t lane) {
    return (1U << lane) - 1;
}

PORTABLE uint64_t warp_read64(uint64_t value, uint32_t lane) {
    uint64_t high = warp_read(value >> 32, lane);
    return high << 32 | warp_read(value, lane);
}

// Over this lane and those below it.
PORTABLE uint32_t warp_running_sum(uint32_t value) {
    UNROLLED
    for (uint32_t distance = 1; distance < WARP; distance *= 2) {
        uint32_t below = warp_read_below(value, distance);
        if (lane_index() >= distance) value += below;
    }
    return value;
}

typedef struct {
    uint32_t before, total;
} team_sums;

// Over the threads before this one, and over all. `warp_sums` is shared memory for each of the
// team's warps. It is a barrier too.
PORTABLE team_sums sum_over_team(uint32_t value, uint32_t *warp_sums, uint32_t warps) {
    uint32_t running = warp_running_sum(value);
    team_sums sums = {running - value, 0};
    team_sync();
    if (lane_index() == WARP - 1) warp_sums[thread_index() / WARP] = running;
    team_sync();
    for (uint32_t warp = 0; warp < warps; warp++) {
        sums.total += warp_sums[warp];
        if (warp < thread_index() / WARP) sums.before += warp_sums[warp];
    }
    return sums;
}

PORTABLE void *shared_body(void) {
    return shared_memory() + SHARED_HEADER_BYTES;
}

// Gives the whole team the next number. It is also a barrier between two pieces of work.
PORTABLE uint32_t take_turn(const zstd_arena *arena, uint32_t kind) {
    uint32_t *turn = (uint32_t *)shared_memory();
    team_sync();
    if (!thread_index()) *turn = atomic_add(&arena->counters->turns[kind], 1U);
    team_sync();
    return *turn;
}

// By a whole warp. Its lanes' blocks stay in order.
PORTABLE void list_append(const zstd_arena *arena, uint32_t list, const zstd_block *block,
                          bool is_wanted) {
    uint32_t wanted = warp_ballot(is_wanted), first = 0;
    if (!wanted) return;
    if (!lane_index()) first = atomic_add(&arena->counters->lengths[list], count_ones(wanted));
    uint32_t index = warp_read(first, 0) + count_ones(wanted & lanes_below(lane_index()));
    if (is_wanted)
        arena->lists[list * arena->list_capacity + index] =
            (uint32_t)((const uint8_t *)block - arena->bytes);
}

PORTABLE uint32_t list_length(const zstd_arena *arena, uint32_t list) {
    return arena->counters->lengths[list];
}

// NULL past the end.
PORTABLE zstd_block *list_block(const zstd_arena *arena, uint32_t list, uint32_t index) {
    if (index >= list_length(arena, list)) return NULL;
    return (zstd_block *)(arena->bytes + arena->lists[list * arena->list_capacity + index]);
}

// The greatest status stays, so that it does not depend on which block's fault was seen first.
PORTABLE void fail_input(zstd_input *input, nostall_zstd_status fault) {
    atomic_max(&input->status, fault);
}
