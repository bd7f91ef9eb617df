// Decodes the Huffman-coded literals of a group of blocks (RFC 8878, 4.2), a thread for each
// stream.
#pragma once

#include "zstd/kernels/plan.cuh"
#include "zstd/kernels/sequences.cuh"

// A step decodes one aligned store's worth, which takes up to six words of the stream.
enum { STEP_LITERALS = 16, STEP_WORDS = 6 };

typedef struct __attribute__((aligned(STEP_LITERALS))) {
    uint32_t words[STEP_LITERALS / 4];
} literal_step;

typedef struct {
    bitstream stream;
    const uint16_t *table; // a symbol in the high byte, and the length of its code in the low one
    uint32_t *ring;
    uint32_t max_bits, cursor, loaded_words;
} literal_reader;

// By one warp.
PORTABLE void fill_huffman_table(literal_slot *slot) {
    const huffman_tree *tree = &slot->tree;
    for (uint32_t symbol = lane_index(); symbol < tree->symbol_count; symbol += WARP) {
        uint32_t weight = tree->weights[symbol];
        uint16_t *entries = slot->table + tree->first_entries[symbol];
        uint16_t entry = (uint16_t)(symbol << 8 | (tree->max_bits + 1 - weight));
        for (uint32_t i = 0; i < (1U << weight) / 2; i++) entries[i] = entry;
    }
}

// By one warp, if it is a block with RLE literals.
PORTABLE void repeat_literal(const zstd_block *block) {
    if (!block || block->sections.literals_type != LITERALS_RLE) return;
    uint32_t *words = (uint32_t *)decoded_literals(block),
             word = *block->sections.literals * 0x01010101U;
    for (uint32_t i = lane_index(); 4 * i < block->sections.literal_count; i += WARP)
        words[i] = word;
}

// Up to four literals, the first in the lowest byte.
PORTABLE uint32_t read_literals(literal_reader *r, uint32_t count) {
    uint32_t word = r->cursor / 32, middle = r->ring[(word + 1) % LITERAL_RING_WORDS];
    uint32_t high = shift_in(r->ring[word % LITERAL_RING_WORDS], middle, r->cursor);
    uint32_t low = shift_in(middle, r->ring[(word + 2) % LITERAL_RING_WORDS], r->cursor);
    uint32_t literals = 0, sum = 0;
    UNROLLED
    for (uint32_t i = 0; i < count; i++) {
        uint32_t entry = r->table[shift_in(0, high, r->max_bits)];
        high = shift_in(high, low, entry);
        low = shift_in(low, 0, entry);
        literals |= entry >> 8 << 8 * i;
        sum += entry;
    }
    r->cursor += sum & 255;
    return literals;
}

// The loads for the next step are under way during this one. If each thread loaded only when it ran
// out, one or another of them would stall the warp at every literal.
PORTABLE void decode_step(literal_reader *r, uint8_t *out, uint32_t count) {
    uint32_t room = r->cursor / 32 + LITERAL_RING_WORDS - r->loaded_words, ahead[STEP_WORDS];
    const uint32_t *next = GLOBAL(const uint32_t *, r->stream.top - r->loaded_words);
    UNROLLED
    for (uint32_t i = 0; i < STEP_WORDS; i++)
        ahead[i] = ((i < room) & has_word(&r->stream, r->loaded_words + i)) ? *(next - i) : 0;
    if (count == STEP_LITERALS) {
        literal_step step;
        UNROLLED
        for (uint32_t i = 0; i < STEP_LITERALS / 4; i++) step.words[i] = read_literals(r, 4);
        *(literal_step *)out = step;
    } else {
        ROLLED
        for (uint32_t i = 0; i < count; i++) out[i] = (uint8_t)read_literals(r, 1);
    }
    UNROLLED
    for (uint32_t i = 0; i < STEP_WORDS; i++)
        if (i < room) r->ring[(r->loaded_words + i) % LITERAL_RING_WORDS] = ahead[i];
    r->loaded_words += least32(room, STEP_WORDS);
}

// 3.1.1.3.1.6
PORTABLE bool open_literal_stream(const block_sections *s, uint32_t number, bitstream *stream) {
    uint32_t size_bytes = (uint32_t)(s->literals_end - s->literals);
    uint32_t start =
        s->literals_type == LITERALS_HUFFMAN ? tree_description_bytes(*s->literals) : 0;
    uint32_t end = size_bytes;
    if (s->stream_count == 4) {
        if (start + 6 > size_bytes || s->literal_count < 6) return false;
        const uint8_t *sizes = s->literals + start;
        start += 6;
        for (uint32_t i = 0; i < number; i++, sizes += 2) start += (uint32_t)read_number(sizes, 2);
        if (number < 3) end = start + (uint32_t)read_number(sizes, 2);
    }
    return start < end && end <= size_bytes &&
           open_bitstream(stream, s->literals + start, end - start);
}

PORTABLE bool decode_literal_stream(literal_slot *slot, const zstd_block *block, uint32_t number) {
    const block_sections *s = &block->sections;
    literal_reader r;
    if (!slot->is_valid || !open_literal_stream(s, number, &r.stream)) return false;
    r.table = slot->table;
    r.ring = slot->rings[number];
    r.max_bits = slot->tree.max_bits;
    r.cursor = r.stream.first_cursor;
    r.loaded_words = LITERAL_RING_WORDS;
    for (uint32_t i = 0; i < LITERAL_RING_WORDS; i++) r.ring[i] = stream_word(&r.stream, i);

    uint32_t share = s->stream_count == 4 ? (s->literal_count + 3) / 4 : s->literal_count;
    uint32_t at = number * share, end = least32(at + share, s->literal_count);
    uint8_t *out = GLOBAL(uint8_t *, decoded_literals(block));
    while (at < end) {
        uint32_t count = least32(STEP_LITERALS - at % STEP_LITERALS, end - at);
        decode_step(&r, out + at, count);
        at += count;
    }
    return r.cursor == r.stream.end_cursor;
}

// By the whole team, for the blocks of the list from `first` on.
PORTABLE void decode_literals(const zstd_arena *arena, uint32_t first) {
    entropy_slot *slots = (entropy_slot *)shared_body();
    uint32_t thread = thread_index();
    if (thread < group_size()) {
        const zstd_block *block = list_block(arena, LIST_LITERALS, first + thread);
        literal_slot *slot = &slots[thread].literals;
        slot->is_valid = false;
        if (block && block->sections.literals_type != LITERALS_RLE) {
            const uint8_t *tree = block->tables[CODE_WEIGHT];
            uint64_t size_bytes = (uint64_t)(block->sections.literals_end - tree);
            slot->is_valid =
                read_tree(&slot->tree, tree, (uint32_t)least64(size_bytes, MAX_BLOCK_BYTES));
        }
    }
    team_sync();
    if (thread >= WARP) {
        uint32_t member = thread / WARP - 1;
        if (slots[member].literals.is_valid) fill_huffman_table(&slots[member].literals);
        repeat_literal(list_block(arena, LIST_LITERALS, first + member));
    }
    team_sync();
    if (thread >= 4 * group_size()) return;
    const zstd_block *block = list_block(arena, LIST_LITERALS, first + thread / 4);
    if (block && thread % 4 < block->sections.stream_count &&
        !decode_literal_stream(&slots[thread / 4].literals, block, thread % 4))
        fail_input(block->input, NOSTALL_ZSTD_CORRUPT);
}
