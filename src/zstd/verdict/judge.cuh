// The kernels that verify frames after their decode. See job.h.
#pragma once

#include "zstd/kernels/spans.cuh"
#include "zstd/kernels/verify.cuh"
#include "zstd/verdict/job.h"

// Each frame begins a new piece.
PORTABLE uint64_t pieces_of_frame(const verdict_job *job, const late_frame *frame) {
    return (frame->size_bytes + job->piece_bytes - 1) / job->piece_bytes;
}

// The host has one frame after another, and the GPU all at once.
PORTABLE bool is_for_the_host(const verdict_job *job) {
    if (!job->piece_count || job->late->count > MOST_HOST_FRAMES) return false;
    uint64_t pieces = 0, total_bytes = 0, largest_bytes = 0;
    for (uint32_t i = 0; i < job->late->count; i++) {
        const late_frame *frame = &job->late->frames[i];
        pieces += pieces_of_frame(job, frame);
        total_bytes += frame->size_bytes;
        if (frame->size_bytes > largest_bytes) largest_bytes = frame->size_bytes;
    }
    return pieces <= job->piece_count && total_bytes < HOST_SPEEDUP * largest_bytes;
}

// Each team has an equal share of the piece.
KERNEL_OF(verdict_job, relay, RELAY_THREADS, 1) {
    uint32_t count = is_for_the_host(&job) ? job.late->count : 0, index = 0;
    uint64_t number = job.piece_number;
    for (; index < count && number >= pieces_of_frame(&job, &job.late->frames[index]); index++)
        number -= pieces_of_frame(&job, &job.late->frames[index]);
    const late_frame *frame = &job.late->frames[index];
    uint64_t start = number * job.piece_bytes;
    uint32_t size_bytes =
        index < count ? (uint32_t)least64(frame->size_bytes - start, job.piece_bytes) : 0;
    if (!team_index() && !thread_index())
        job.piece->frame = index, job.piece->size_bytes = size_bytes;
    uint32_t share_bytes = job.piece_bytes / team_count(), at = team_index() * share_bytes;
    if (at < size_bytes)
        store_span((uint8_t *)(job.piece + 1) + at,
                   span_of(frame->data + start + at, least32(size_bytes - at, share_bytes)));
}

KERNEL_OF(verdict_job, judge, MAX_VERIFY_THREADS, 1) {
    bool is_hashed = is_for_the_host(&job);
    uint32_t count = least32(job.late->count, MOST_LATE_FRAMES);
    for (uint32_t i = team_index(); i < count; i += team_count()) {
        const late_frame *frame = &job.late->frames[i];
        uint32_t checksum =
            is_hashed ? job.host_checksums[i] : team_checksum(frame->data, frame->size_bytes);
        if (!thread_index() && checksum != frame->checksum) {
            atomic_max(frame->status, (nostall_zstd_status)NOSTALL_ZSTD_BAD_CHECKSUM);
            *frame->decoded_bytes = 0;
        }
        team_sync();
    }
}
