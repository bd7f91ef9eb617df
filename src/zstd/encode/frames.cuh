// The encoder's kernels, which share out the blocks and put them together into frames.
#pragma once

#include "zstd/encode/block.cuh"
#include "zstd/kernels/verify.cuh"

enum { MOST_HISTORY_BYTES = (1 << FRAME_WINDOW_LOG) - MAX_BLOCK_BYTES };

// An empty frame has one too.
PORTABLE uint64_t blocks_of(uint64_t input_bytes) {
    return input_bytes ? (input_bytes - 1) / MAX_BLOCK_BYTES + 1 : 1;
}

// One team. The inputs of one step have far fewer than 2^32 blocks, which would be 512 TiB.
KERNEL_OF(encode_job, number, ENCODE_THREADS, 1) {
    uint64_t total = 0;
    for (size_t first = 0; first < job.batch.count; first += ENCODE_THREADS) {
        size_t index = first + thread_index();
        bool is_input = index < job.batch.count;
        team_sums sums =
            sum_over_encoder(is_input ? (uint32_t)blocks_of(job.batch.input_bytes[index]) : 0);
        encode_input input = {total + sums.before, 0};
        if (is_input) job.inputs[index] = input;
        total += sums.total;
    }
    block_counters counters = {0, total};
    if (!thread_index()) *job.blocks = counters;
}

// Gives the whole team the next block, as the number of its input and its own number in that.
PORTABLE bool take_next_block(const encode_job *job, size_t *index, uint64_t *number) {
    uint64_t *handed = team_memory()->handed;
    team_sync();
    if (!thread_index()) {
        uint64_t turn = atomic_add(&job->blocks->taken, 1ULL);
        size_t found = 0;
        for (size_t past = job->batch.count; past - found > 1;) {
            size_t middle = (found + past) / 2;
            if (job->inputs[middle].first_block <= turn)
                found = middle;
            else
                past = middle;
        }
        handed[0] = turn < job->blocks->total ? found : job->batch.count;
        handed[1] = turn - job->inputs[found].first_block;
    }
    team_sync();
    *index = handed[0];
    *number = handed[1];
    return *index < job->batch.count;
}

// Waits until the block before has its place, and gives where that ends. Blocks are taken in order,
// so that one is in the hands of a team that runs. It begins and ends with a barrier.
PORTABLE uint64_t take_place(encode_input *input, uint64_t number, uint32_t size_bytes) {
    const uint64_t count_mask = (1U << PLACED_BITS) - 1;
    uint64_t *handed = team_memory()->handed;
    team_sync();
    if (!thread_index()) {
        volatile uint64_t *placed = &input->placed;
        uint64_t found = *placed;
        while ((found ^ number) & count_mask) found = *placed;
        *handed = found >> PLACED_BITS;
        *placed = (*handed + size_bytes) << PLACED_BITS | ((number + 1) & count_mask);
    }
    team_sync();
    return *handed;
}

// By the whole team. Gives the place after what it wrote.
PORTABLE uint8_t *store_number(uint8_t *to, uint64_t value, uint32_t size_bytes) {
    if (thread_index() < size_bytes) to[thread_index()] = (uint8_t)(value >> 8 * thread_index());
    return to + size_bytes;
}

PORTABLE block_source source_of(const uint8_t *input, uint64_t input_bytes, uint64_t number) {
    uint64_t start = number * MAX_BLOCK_BYTES;
    uint32_t history_bytes = (uint32_t)least64(start, MOST_HISTORY_BYTES);
    uint32_t size_bytes = (uint32_t)least64(input_bytes - start, MAX_BLOCK_BYTES);
    block_source source = {span_of(input + (start - history_bytes), history_bytes + size_bytes),
                           history_bytes, segment_bytes_for(size_bytes)};
    return source;
}

PORTABLE void add_block(const encode_job *job, size_t index, uint64_t number) {
    const nostall_zstd_encode_batch *batch = &job->batch;
    uint64_t input_bytes = batch->input_bytes[index];
    bool is_last = number + 1 == blocks_of(input_bytes);
    // The zstd program up to 1.4.3 refuses a frame that begins with a full RLE block and goes on.
    encoded_block block =
        encode_block(job, source_of((const uint8_t *)batch->inputs[index], input_bytes, number),
                     number || is_last, &job->slots[team_index()]);
    frame_header header = header_for(input_bytes, job->adds_checksums);
    if (number) header.start_bytes = header.size_bytes = 0;
    uint32_t size_bytes = header.start_bytes + header.size_bytes + 3 + block.content.size_bytes;
    uint64_t start = take_place(&job->inputs[index], number, size_bytes);
    uint64_t end = start + size_bytes + (job->adds_checksums ? CHECKSUM_BYTES : 0);
    bool fits = end <= batch->capacity_bytes[index];
    if (is_last && !thread_index()) {
        batch->encoded_bytes[index] = fits ? end : 0;
        batch->statuses[index] = fits ? NOSTALL_ZSTD_OK : NOSTALL_ZSTD_OUTPUT_TOO_SMALL;
    }
    if (!fits) return;
    uint8_t *to = (uint8_t *)batch->outputs[index] + start;
    to = store_number(to, header.start, header.start_bytes);
    to = store_number(to, header.size, header.size_bytes);
    to = store_number(to, block.stated_bytes << 3 | block.type << 1 | is_last, 3);
    store_span(to, block.content);
}

KERNEL_OF(encode_job, compress, ENCODE_THREADS, 2) {
    size_t index;
    for (uint64_t number; take_next_block(&job, &index, &number);) add_block(&job, index, number);
}

KERNEL_OF(encode_job, seal, MAX_VERIFY_THREADS, 1) {
    const nostall_zstd_encode_batch *batch = &job.batch;
    for (size_t index = team_index(); index < batch->count; index += team_count()) {
        if (batch->statuses[index]) continue;
        uint32_t checksum =
            team_checksum((const uint8_t *)batch->inputs[index], batch->input_bytes[index]);
        uint8_t *end = (uint8_t *)batch->outputs[index] + batch->encoded_bytes[index];
        for (uint32_t i = 0; !thread_index() && i < CHECKSUM_BYTES; i++)
            *(end - CHECKSUM_BYTES + i) = (uint8_t)(checksum >> 8 * i);
        team_sync();
    }
}
