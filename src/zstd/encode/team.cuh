// What all steps of the encoder use: comparing bytes, sums over a team, and writing bits.
#pragma once

#include "zstd/encode/job.h"
#include "zstd/kernels/spans.cuh"

// A block, at the end of as much of its input as its matches may reach. Positions count from there.
typedef struct {
    byte_span window;
    uint32_t start;
    uint32_t segment_bytes; // of the block, for each thread; a multiple of 32
} block_source;

PORTABLE encode_shared *team_memory(void) {
    return (encode_shared *)shared_body();
}

PORTABLE uint32_t lowest_bit(uint32_t value) {
    return highest_bit(value & (0 - value));
}

// How many bytes from the first on are the same in both.
PORTABLE uint32_t equal_bytes(quad a, quad b) {
    uint32_t passed = sizeof(quad), differing = 1;
    UNROLLED
    for (uint32_t i = 4; i--;)
        if (a.words[i] != b.words[i]) passed = 4 * i, differing = a.words[i] ^ b.words[i];
    return passed + lowest_bit(differing) / 8;
}

// Where the bytes from `position` on stop being those `offset` before, or `limit` if that is first.
PORTABLE uint32_t match_end(byte_span window, uint32_t position, uint32_t offset, uint32_t limit) {
    ROLLED
    for (uint32_t equal = sizeof(quad); equal == sizeof(quad) && position < limit;
         position += equal)
        equal = equal_bytes(quad_at(window, position), quad_at(window, position - offset));
    return least32(position, limit);
}

// By the whole team. The steps that follow then wait for the cache, and not for the GPU's memory.
PORTABLE void prefetch_span(byte_span span) {
    enum { LINE_BYTES = 128 };
    uint32_t at = (uint32_t)(0 - (uintptr_t)span.at) % LINE_BYTES + LINE_BYTES * thread_index();
    for (; at + 4 <= span.size_bytes; at += LINE_BYTES * ENCODE_THREADS) prefetch(span.at + at);
}

PORTABLE team_sums sum_over_encoder(uint32_t value) {
    return sum_over_team(value, team_memory()->warp_sums, ENCODE_THREADS / WARP);
}

PORTABLE void clear_words(uint32_t *words, uint32_t count) {
    for (uint32_t i = thread_index(); i < count; i += ENCODE_THREADS) words[i] = 0;
}

// Leaves them in `byte_counts`. It begins and ends with a barrier.
PORTABLE void count_bytes(byte_span span) {
    uint32_t *counts = team_memory()->byte_counts;
    team_sync();
    clear_words(counts, MAX_HUFFMAN_SYMBOLS);
    team_sync();
    const uint32_t stride = sizeof(quad) * ENCODE_THREADS;
    uint32_t at = sizeof(quad) * thread_index();
    for (loading_quad next = load_quad(span, at); at < span.size_bytes; at += stride) {
        quad own = quad_of(next);
        next = load_quad(span, at + stride);
        UNROLLED
        for (uint32_t i = 0; i < sizeof own; i++)
            if (at + i < span.size_bytes) (void)atomic_add(&counts[byte_of(own, i)], 1U);
    }
    team_sync();
}

// One thread's stretch of a stream of bits, in words that began as zeros. Its first and last words
// may be another thread's too.
typedef struct {
    uint32_t *word;
    uint64_t held;
    uint32_t held_bits;
    bool shares_word;
} bit_writer;

PORTABLE bit_writer writer_at(encode_slot *slot, uint32_t bit) {
    bit_writer w = {GLOBAL(uint32_t *, slot->coded + bit / 32), 0, bit % 32, bit % 32 != 0};
    return w;
}

// Up to 32 bits, with none set above them.
PORTABLE void put_bits(bit_writer *w, uint32_t value, uint32_t count) {
    w->held |= (uint64_t)value << w->held_bits;
    w->held_bits += count;
    if (w->held_bits < 32) return;
    if (w->shares_word)
        (void)atomic_or(w->word, (uint32_t)w->held);
    else
        *w->word = (uint32_t)w->held;
    w->word++;
    w->held >>= 32;
    w->held_bits -= 32;
    w->shares_word = false;
}

PORTABLE void end_bits(bit_writer *w) {
    if (w->held) (void)atomic_or(w->word, (uint32_t)w->held);
}

PORTABLE void put_byte(encode_slot *slot, uint32_t at, uint32_t byte) {
    (void)atomic_or(&slot->coded[at / 4], (byte & 255) << 8 * (at % 4));
}

// These two are by the whole team, and give the place after what they wrote.
PORTABLE uint32_t put_number(encode_slot *slot, uint32_t at, uint64_t value, uint32_t size_bytes) {
    uint32_t i = thread_index();
    if (i < size_bytes) put_byte(slot, at + i, (uint32_t)(value >> 8 * i));
    return at + size_bytes;
}

PORTABLE uint32_t put_bytes(encode_slot *slot, uint32_t at, const uint8_t *bytes, uint32_t count) {
    for (uint32_t i = thread_index(); i < count; i += ENCODE_THREADS)
        put_byte(slot, at + i, bytes[i]);
    return at + count;
}
