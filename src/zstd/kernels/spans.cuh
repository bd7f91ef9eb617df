// Reads and copies bytes at any address, sixteen at a time.
#pragma once

#include "zstd/kernels/threads.cuh"

// Bytes in global memory.
typedef struct {
    const uint8_t *at;
    uint32_t size_bytes;
} byte_span;

PORTABLE byte_span span_of(const void *at, uint32_t size_bytes) {
    byte_span span = {GLOBAL(const uint8_t *, (const uint8_t *)at), size_bytes};
    return span;
}

// Sixteen bytes, the first in the lowest place.
typedef struct __attribute__((aligned(16))) {
    uint32_t words[4];
} quad;

// A quad whose loads may still be under way. A thread waits for them only in quad_of.
typedef struct {
    uint32_t words[6], skipped_bytes;
} loading_quad;

// Bytes past the end are zeros. Nothing outside the span is read.
PORTABLE loading_quad load_quad(byte_span span, uint32_t position) {
    loading_quad l = {{0, 0, 0, 0, 0, 0}, 0};
    const uint8_t *at = span.at + position;
    if (position >= 8 && position + (uint32_t)sizeof l.words <= span.size_bytes) {
        l.skipped_bytes = (uint32_t)((uintptr_t)at % 8);
        const uint64_t *pairs = GLOBAL(const uint64_t *, (const uint64_t *)(at - l.skipped_bytes));
        UNROLLED
        for (size_t i = 0; i < 3; i++) {
            l.words[2 * i] = (uint32_t)pairs[i];
            l.words[2 * i + 1] = (uint32_t)(pairs[i] >> 32);
        }
        return l;
    }
    ROLLED
    for (uint32_t end = least32(position + sizeof(quad), span.size_bytes); end > position; end--) {
        UNROLLED
        for (uint32_t i = 3; i; i--) l.words[i] = shift_in(l.words[i], l.words[i - 1], 8);
        l.words[0] = l.words[0] << 8 | span.at[end - 1];
    }
    return l;
}

PORTABLE quad quad_of(loading_quad l) {
    quad q;
    UNROLLED
    for (uint32_t i = 0; i < 5; i++) l.words[i] = l.skipped_bytes & 4 ? l.words[i + 1] : l.words[i];
    UNROLLED
    for (uint32_t i = 0; i < 4; i++)
        q.words[i] = shift_out(l.words[i + 1], l.words[i], 8 * l.skipped_bytes);
    return q;
}

PORTABLE quad quad_at(byte_span span, uint32_t position) {
    return quad_of(load_quad(span, position));
}

PORTABLE uint32_t byte_of(quad q, uint32_t index) {
    return q.words[index / 4] >> 8 * (index % 4) & 255;
}

// By the whole team.
PORTABLE void store_span(uint8_t *to, byte_span from) {
    uint32_t at = least32((uint32_t)(0 - (uintptr_t)to) % sizeof(quad), from.size_bytes);
    uint32_t end = from.size_bytes - (from.size_bytes - at) % sizeof(quad);
    if (thread_index() < at) to[thread_index()] = from.at[thread_index()];
    for (at += sizeof(quad) * thread_index(); at < end; at += sizeof(quad) * team_size())
        *(quad *)(to + at) = quad_at(from, at);
    if (end + thread_index() < from.size_bytes)
        to[end + thread_index()] = from.at[end + thread_index()];
}
