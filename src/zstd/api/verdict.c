// Queues the pieces that the host hashes, and the kernel that gives the verdicts.
#include "zstd/api/verdict.h"

#include "base/align.h"
#include "base/numbers.h"
#include "zstd/checksum.h"
#include "zstd/verdict/job.h"

// A piece costs about 50 µs besides its bytes, and too many would fill the driver's launch queue.
enum { BEST_PIECE_BYTES = 8 << 20, FEWEST_PIECES = 8, MOST_PIECES = 128, RELAY_TEAMS = 64 };

// A batch's bounds may be far above its frames, so they get no more pinned memory than two of
// these.
enum { LARGEST_PIECE_BYTES = 64 << 20 };

// In pinned memory, and followed by two pieces.
typedef struct __attribute__((aligned(sizeof(relayed_piece)))) {
    running_checksum sums[MOST_HOST_FRAMES];
    uint32_t checksums[MOST_HOST_FRAMES];
} host_state;

bool zstd_host_may_verify(uint64_t largest_bytes, uint64_t total_bytes) {
    return largest_bytes >= 2 * LEAST_LATE_BYTES && total_bytes / HOST_SPEEDUP < largest_bytes;
}

// On a thread of the driver's.
static void hash_piece(void *given) {
    const relayed_piece *piece = given;
    host_state *state = piece->host_state;
    if (!piece->size_bytes) return;
    checksum_add(&state->sums[piece->frame], (const uint8_t *)(piece + 1), piece->size_bytes);
    state->checksums[piece->frame] = checksum_value(&state->sums[piece->frame]);
}

static relayed_piece *piece_in(host_state *state, const verdict_job *job, size_t half) {
    return (relayed_piece *)((char *)(state + 1) +
                             half * (sizeof(relayed_piece) + job->piece_bytes));
}

// Two streams take turns, so that one piece is copied while the one before is hashed.
static status queue_in_turns(host_state *state, verdict_job job, zstd_queue *queues,
                             CUevent hashed) {
    const zstd_launch relay = {ZSTD_KERNEL_relay, RELAY_TEAMS, RELAY_THREADS, 0};
    TRY(CUDA_CALL(cuEventRecord, hashed, queues[0].stream));
    TRY(CUDA_CALL(cuStreamWaitEvent, queues[1].stream, hashed, 0));
    for (; job.piece_number < job.piece_count; job.piece_number++) {
        zstd_queue *queue = &queues[job.piece_number % 2];
        job.piece = piece_in(state, &job, job.piece_number % 2);
        TRY(zstd_launch_on(queue, &relay, &job));
        TRY(CUDA_CALL(cuStreamWaitEvent, queue->stream, hashed, 0));
        TRY(CUDA_CALL(cuLaunchHostFunc, queue->stream, hash_piece, job.piece));
        TRY(CUDA_CALL(cuEventRecord, hashed, queue->stream));
    }
    return STATUS_OK;
}

static status queue_pieces(host_state *state, const verdict_job *job, const zstd_queue *queue) {
    for (size_t i = 0; i < MOST_HOST_FRAMES; i++) state->sums[i] = checksum_start();
    for (size_t half = 0; half < 2; half++) piece_in(state, job, half)->host_state = state;
    zstd_queue queues[2] = {*queue, *queue};
    TRY(CUDA_CALL(cuStreamCreate, &queues[1].stream, CU_STREAM_NON_BLOCKING));
    CUevent hashed = NULL;
    status result = CUDA_CALL(cuEventCreate, &hashed, CU_EVENT_DISABLE_TIMING);
    if (result == STATUS_OK) result = queue_in_turns(state, *job, queues, hashed);
    // Also after a failure, since the pinned memory is freed on the first.
    status joined = zstd_follow(queue->stream, queues[1].stream);
    if (hashed) driver.cuEventDestroy_v2(hashed);
    driver.cuStreamDestroy_v2(queues[1].stream);
    return result == STATUS_OK ? joined : result;
}

// Each frame may leave its last piece nearly empty.
static void cut_into_pieces(uint64_t total_bytes, verdict_job *job) {
    total_bytes = least64(total_bytes, (uint64_t)MOST_PIECES * LARGEST_PIECE_BYTES);
    uint64_t size_bytes = least64(total_bytes / FEWEST_PIECES, BEST_PIECE_BYTES);
    size_bytes = (uint64_t)max64((int64_t)(total_bytes / MOST_PIECES), (int64_t)size_bytes);
    job->piece_bytes = (uint32_t)round_up(size_bytes, RELAY_TEAMS * sizeof(relayed_piece));
    job->piece_count = (uint32_t)(total_bytes / job->piece_bytes +
                                  least64(total_bytes / LEAST_LATE_BYTES, MOST_HOST_FRAMES));
}

status zstd_queue_verdicts(const nostall_zstd_decoder *decoder, const nostall_zstd_batch *batch,
                           const late_frames *late, zstd_queue *queue) {
    const zstd_settings *s = &decoder->settings;
    verdict_job job = {.late = late};
    uint64_t largest_bytes = least64(batch->largest_bytes, s->memory_bytes);
    uint64_t total_bytes = least64(batch->count, HOST_SPEEDUP) * largest_bytes;
    if (batch->total_bytes) total_bytes = least64(total_bytes, batch->total_bytes);
    if (total_bytes < largest_bytes) total_bytes = largest_bytes;
    host_state *state = NULL;
    size_t state_bytes = 0;
    status result = STATUS_OK;
    if (zstd_host_may_verify(largest_bytes, total_bytes)) {
        cut_into_pieces(total_bytes, &job);
        state_bytes = sizeof *state + 2 * (sizeof(relayed_piece) + job.piece_bytes);
        result = nostall_allocate(decoder->staging, state_bytes, queue->stream, (void **)&state);
    }
    if (result == STATUS_NO_MEMORY) {
        job.piece_count = 0; // the GPU hashes them, which is only slower
        result = STATUS_OK;
    } else if (state) {
        job.host_checksums = state->checksums;
        result = queue_pieces(state, &job, queue);
    }
    zstd_launch judge =
        zstd_checksum_launch(ZSTD_KERNEL_judge, s->multiprocessors, 1, MOST_LATE_FRAMES);
    if (result == STATUS_OK) result = zstd_launch_on(queue, &judge, &job);
    return zstd_free_after(result, decoder->staging, state, state_bytes, queue->stream);
}
