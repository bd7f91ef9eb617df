// Takes and checks a frame's checksum, with a team of one warp or more.
//
// XXH64 is four serial chains, which four threads follow. All else is kept out of their way: the
// whole team loads and multiplies the next stretch meanwhile.
#pragma once

#include "zstd/format/xxh64.h"
#include "zstd/kernels/threads.cuh"

PORTABLE void load_words(const uint8_t *data, uint64_t first, uint64_t count, uint64_t *words) {
    data = GLOBAL(const uint8_t *, data);
    bool is_aligned = (uintptr_t)data % 8 == 0;
    UNROLLED
    for (uint32_t row = 0; row < VERIFY_ROWS; row++) {
        uint64_t index = first + (uint64_t)row * team_size() + thread_index();
        words[row] = index >= count ? 0
                     : is_aligned   ? ((const uint64_t *)data)[index]
                                    : read_number(data + 8 * index, 8);
    }
}

PORTABLE uint64_t follow_chain(uint64_t value, const uint64_t *products, uint32_t count) {
    size_t at = thread_index();
    for (; at + 4 * 31 < count; at += 4 * 32) {
        UNROLLED
        for (size_t i = 0; i < 32; i++) value = xxh_accumulate(value, products[at + 4 * i]);
    }
    for (; at < count; at += 4) value = xxh_accumulate(value, products[at]);
    return value;
}

// Only the first thread gets it. A barrier is due before the next.
PORTABLE uint32_t team_checksum(const uint8_t *data, uint64_t size_bytes) {
    uint64_t count = size_bytes / XXH_STRIPE_BYTES * 4, words[VERIFY_ROWS];
    uint64_t *products = (uint64_t *)shared_body(), value = xxh_first_value(thread_index() % 4);
    uint32_t stretch = team_size() * VERIFY_ROWS;
    load_words(data, 0, count, words);
    for (uint64_t first = 0; first < count; first += stretch) {
        UNROLLED
        for (uint32_t row = 0; row < VERIFY_ROWS; row++)
            products[row * team_size() + thread_index()] = words[row] * XXH_PRIME_2;
        team_sync();
        load_words(data, first + stretch, count, words);
        if (thread_index() < 4)
            value = follow_chain(value, products, (uint32_t)least64(count - first, stretch));
        team_sync();
    }
    if (thread_index() < 4) products[thread_index()] = value;
    team_sync();
    return thread_index() ? 0 : xxh_finish(products, data + 8 * count, size_bytes);
}

// By one thread. Says whether there was room for it.
PORTABLE bool leave_for_later(const zstd_job *job, const zstd_input *input, late_frame frame) {
    uint32_t place = atomic_add(&job->late->count, 1U);
    frame.status = job->batch.statuses + (input - job->inputs);
    frame.decoded_bytes = job->batch.decoded_bytes + (input - job->inputs);
    if (place < MOST_LATE_FRAMES) job->late->frames[place] = frame;
    return place < MOST_LATE_FRAMES;
}

// `block` is the frame's last.
PORTABLE void verify_frame(const zstd_job *job, const zstd_block *block) {
    if (team_any(block->input->status)) return;
    uint64_t size_bytes = block->start + block->size_bytes - block->frame_start;
    late_frame frame = {
        size_bytes ? block->input->output + block->frame_start : block->sections.end, size_bytes,
        (uint32_t)read_number(block->sections.end, CHECKSUM_BYTES), NULL, NULL};
    if (job->late && size_bytes >= LEAST_LATE_BYTES &&
        team_any(!thread_index() && leave_for_later(job, block->input, frame)))
        return;
    uint32_t checksum = team_checksum(frame.data, size_bytes);
    if (!thread_index() && checksum != frame.checksum)
        fail_input(block->input, NOSTALL_ZSTD_BAD_CHECKSUM);
}
