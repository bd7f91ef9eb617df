// Turns the bounds of a batch into a size of scratch and a list of launches. It knows no CUDA.
#pragma once

#include "base/status.h"
#include "zstd/kernels/job.h"

typedef enum {
#define X(name) ZSTD_KERNEL_##name,
    ZSTD_KERNELS(X)
#undef X
        ZSTD_KERNEL_COUNT
} zstd_kernel;

extern const char *const zstd_kernel_names[ZSTD_KERNEL_COUNT];

enum { ZSTD_MIN_SCRATCH_BYTES = 8 << 20, ZSTD_DEFAULT_SCRATCH_BYTES = 1 << 30 };

// Overrides what the schedule would choose, for tests and benchmarks. 0 leaves the choice to it.
typedef struct {
    uint32_t group_blocks, execute_threads, fill_threads, jump_teams;
    uint64_t wide_bytes;
    bool has_no_rounds; // which leaves everything to `finish`
} zstd_tuning;

typedef struct {
    uint32_t multiprocessors, shared_limit_bytes;
    uint64_t memory_bytes;
    size_t scratch_limit_bytes; // 2 MiB at the very least
    bool verifies;
    gpu_dictionary dictionary;
    zstd_tuning tuning;
    late_frames *late;        // for one call: where large frames are left unverified, or NULL
    bool has_preset_statuses; // each is kept if its input passes its capacity
} zstd_settings;

typedef struct {
    zstd_kernel kernel;
    uint32_t teams, threads, shared_bytes;
} zstd_launch;

// `job` is the one argument of that kernel.
typedef status zstd_launcher(void *state, const zstd_launch *launch, const void *job);

// The batch has at least one input.
size_t zstd_scratch_bytes(const zstd_settings *settings, const nostall_zstd_batch *batch,
                          bool only_measures);

// `scratch` is of that size, and aligned to ARENA_GRAIN.
status zstd_schedule(const zstd_settings *settings, const nostall_zstd_batch *batch,
                     bool only_measures, void *scratch, zstd_launcher *launcher, void *state);

// For a kernel whose teams take the checksums of up to so many frames, in so many inputs.
zstd_launch zstd_checksum_launch(zstd_kernel kernel, uint32_t multiprocessors, uint64_t inputs,
                                 uint64_t frames);

// For a batch of LZ4 blocks, which needs no scratch. It has fewer than 2^31 inputs, and its bounds.
zstd_launch zstd_lz4_launch(const nostall_zstd_batch *batch);
