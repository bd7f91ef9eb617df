// Codes a block's literals (RFC 8878, 3.1.1.3.1), by the whole team. A quarter of it has each of
// the four Huffman streams: its threads add up the lengths of their codes, and then know where to
// write.
#pragma once

#include "zstd/encode/huffman.cuh"

// Fewer literals than this cannot pay for a tree and four streams.
enum { LEAST_CODED_LITERALS = 32, STREAM_THREADS = ENCODE_THREADS / 4, JUMP_TABLE_BYTES = 6 };

typedef struct {
    byte_span bytes;
    uint32_t type, header_bytes, stored_bytes;
    uint64_t header;
    // Of this thread, with Huffman's code: its literals, and its place in their stream.
    uint32_t first, end, bit;
} literals_section;

PORTABLE bool wants_huffman(byte_span literals, uint32_t different) {
    return different > 1 && literals.size_bytes >= LEAST_CODED_LITERALS;
}

// With the bit that marks its end.
PORTABLE uint32_t stream_bytes(uint32_t stream) {
    const uint32_t *ends = team_memory()->stream_ends;
    return (ends[stream] - (stream ? ends[stream - 1] : 0)) / 8 + 1;
}

// A stream is read backwards, so its first thread has its last literals.
PORTABLE void share_out_literals(literals_section *s) {
    uint32_t quarter = (s->bytes.size_bytes + 3) / 4;
    uint32_t each = ((quarter - 1) / (sizeof(quad) * STREAM_THREADS) + 1) * sizeof(quad);
    uint32_t start = thread_index() / STREAM_THREADS * quarter;
    uint32_t count = least32(quarter, s->bytes.size_bytes - start);
    uint32_t first = (STREAM_THREADS - 1 - thread_index() % STREAM_THREADS) * each;
    s->first = start + least32(first, count);
    s->end = start + least32(first + each, count);
}

// Gives the size of the tree and the streams.
PORTABLE uint32_t measure_streams(literals_section *s) {
    encode_shared *shared = team_memory();
    share_out_literals(s);
    uint32_t bits = 0, stream = thread_index() / STREAM_THREADS;
    loading_quad next = load_quad(s->bytes, s->first);
    for (uint32_t at = s->first; at < s->end; at += sizeof(quad)) {
        quad own = quad_of(next);
        next = load_quad(s->bytes, at + sizeof(quad));
        UNROLLED
        for (uint32_t i = 0; i < sizeof own; i++)
            if (at + i < s->end) bits += shared->huffman_codes[byte_of(own, i)] & 15U;
    }
    s->bit = sum_over_encoder(bits).before;
    if ((thread_index() + 1) % STREAM_THREADS == 0) shared->stream_ends[stream] = s->bit + bits;
    team_sync();
    if (stream) s->bit -= shared->stream_ends[stream - 1];
    uint32_t size_bytes = shared->huffman.description_bytes + JUMP_TABLE_BYTES;
    for (uint32_t i = 0; i < 4; i++) size_bytes += stream_bytes(i);
    return size_bytes;
}

// Takes the smallest type. If wants_huffman, the code is built.
PORTABLE literals_section measure_literals(byte_span literals, uint32_t different) {
    uint32_t count = literals.size_bytes, type = different == 1 ? LITERALS_RLE : LITERALS_RAW;
    uint32_t header_bytes = count < 32 ? 1 : count < 4096 ? 2 : 3;
    uint32_t header = count < 32 ? count << 3 : count << 4 | (2 * header_bytes - 3) << 2;
    literals_section s = {
        literals, type, header_bytes, different == 1 ? 1 : count, header | type, 0, 0, 0};
    if (!wants_huffman(literals, different) || !team_memory()->huffman.description_bytes) return s;
    uint32_t coded_bytes = measure_streams(&s), format = count < 1024 ? 1 : count < 16384 ? 2 : 3;
    if (2 + format + coded_bytes >= s.header_bytes + s.stored_bytes) return s;
    s.type = LITERALS_HUFFMAN;
    s.header_bytes = 2 + format;
    s.stored_bytes = coded_bytes;
    s.header = s.type | format << 2 | count << 4 | (uint64_t)coded_bytes << (10 + 4 * format);
    return s;
}

PORTABLE void write_stream(const literals_section *s, uint32_t at, encode_slot *slot) {
    const uint16_t *codes = team_memory()->huffman_codes;
    bit_writer w = writer_at(slot, 8 * at + s->bit);
    for (uint32_t quads = (s->end - s->first + sizeof(quad) - 1) / sizeof(quad); quads--;) {
        uint32_t first = s->first + sizeof(quad) * quads;
        quad own = quad_at(s->bytes, first);
        UNROLLED
        for (uint32_t pair = sizeof own / 2; pair--;) {
            uint32_t i = 2 * pair;
            uint32_t low = first + i + 1 < s->end ? codes[byte_of(own, i + 1)] : 0;
            uint32_t high = first + i < s->end ? codes[byte_of(own, i)] : 0;
            put_bits(&w, low >> 4 | high >> 4 << (low & 15), (low & 15) + (high & 15));
        }
    }
    if ((thread_index() + 1) % STREAM_THREADS == 0) put_bits(&w, 1, 1);
    end_bits(&w);
}

PORTABLE void write_literals(const literals_section *s, encode_slot *slot) {
    const huffman_encoder *huffman = &team_memory()->huffman;
    uint32_t at = put_number(slot, 0, s->header, s->header_bytes);
    if (s->type != LITERALS_HUFFMAN) {
        put_bytes(slot, at, s->bytes.at, s->stored_bytes);
        return;
    }
    at = put_bytes(slot, at, (const uint8_t *)huffman->description, huffman->description_bytes);
    for (uint32_t stream = 0; stream < 3; stream++)
        at = put_number(slot, at, stream_bytes(stream), 2);
    for (uint32_t stream = 0; stream < thread_index() / STREAM_THREADS; stream++)
        at += stream_bytes(stream);
    write_stream(s, at, slot);
}
