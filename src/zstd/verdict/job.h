// Checksums that are taken after the decode, on a stream of their own: what the host and those
// kernels agree on.
//
// XXH64 is serial, and a core of the host is four times as fast at it as the GPU. So if a few
// frames are most of the batch, `relay` copies them to pinned memory a piece at a time, and a
// function on the host hashes each. The host cannot know the frames, so it queues pieces for the
// batch's bounds, and the kernels decide whether to use them. Then `judge` compares, and hashes
// what the host did not.
#pragma once

#include "zstd/kernels/job.h"

enum { HOST_SPEEDUP = 4, MOST_HOST_FRAMES = 8, RELAY_THREADS = 256 };

// In pinned memory, and followed by its bytes.
typedef struct __attribute__((aligned(128))) {
    uint32_t frame, size_bytes; // set by `relay`
    void *host_state;
} relayed_piece;

typedef struct {
    const late_frames *late;
    const uint32_t *host_checksums; // by frame, in pinned memory
    uint32_t piece_count, piece_bytes;
    // For `relay`:
    relayed_piece *piece;
    uint32_t piece_number;
} verdict_job;
