// One call of nostall.zstd.decode or encode. It is exported, but private: it changes with
// python/nostall/zstd. An encode borrows a decoder's GPU and memory.
#pragma once

#include <nostall/zstd.h>

#include "memory/gpu.h"

#define SIZE_UNKNOWN SIZE_MAX

// Each array has `count` entries. The inputs in host memory come first.
typedef struct {
    size_t count, host_count;
    const void *const *inputs;
    const size_t *input_bytes;
    bool has_outputs, has_sizes;
    void **outputs;         // set, unless `has_outputs`
    size_t *capacity_bytes; // the same
    size_t *expected_bytes; // set, unless `has_sizes`; SIZE_UNKNOWN where only the GPU will tell
    bool encodes, adds_checksums;
    nostall_zstd_level level;
    nostall_stream verdict_stream; // or NULL for none
} job_request;

typedef struct queued_job queued_job;

// nostall_zstd_create, with the scratch of scratch.h.
NOSTALL_API status nostall_private_job_create(int gpu, const nostall_zstd_options *options,
                                              nostall_zstd_decoder **decoder);

// The GPU of a stream, which for the special ones is the current GPU.
NOSTALL_API status nostall_private_job_gpu(nostall_stream stream, int *gpu);

// Waits only to decode inputs on the GPU that come with neither outputs nor sizes, or after a
// failure.
NOSTALL_API status nostall_private_job_start(nostall_zstd_decoder *decoder,
                                             const job_request *request, nostall_stream stream,
                                             queued_job **job);

// Makes `later` wait for what is queued on `earlier` now. Both are streams of the decoder's GPU.
NOSTALL_API status nostall_private_job_follow(nostall_zstd_decoder *decoder, nostall_stream later,
                                              nostall_stream earlier);

// Makes a stream wait for the job's outputs.
NOSTALL_API status nostall_private_job_precede(queued_job *job, nostall_stream stream);

NOSTALL_API status nostall_private_job_poll(queued_job *job, bool waits, bool *has_ended);

// Once, after the job has ended. It gives back all memory but the outputs.
NOSTALL_API void nostall_private_job_collect(queued_job *job, size_t *decoded_bytes,
                                             nostall_zstd_status *statuses);

// After the job has ended. Outputs that were lent may still be in use, on any stream.
NOSTALL_API void nostall_private_job_free(queued_job *job, bool was_lent);
