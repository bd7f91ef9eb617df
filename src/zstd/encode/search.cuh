// Finds a match for every position of a block, in steps of one position for each thread.
//
// An entry of the hash table is a position and more bits of the hash. Threads put theirs in by
// taking the maximum, so the result does not depend on their order. A position's lowest bits are
// inverted there: a later step wins, but within a step the first position does. A thread looks up
// before its step is put in, for a match in an earlier step, and again after, for one in its own.
// It measures the nearer of the two, whose bytes are loaded while the next step uses the table.
#pragma once

#include "zstd/encode/team.cuh"

enum { TAG_BITS = 32 - FRAME_WINDOW_LOG, LENGTH_BITS = 8 };

// A match of this length may be longer, which the parse finds out if it takes it.
enum { MEASURED_BYTES = sizeof(quad) };

// A match is a word: its offset above its length, or 0 for none.
PORTABLE uint32_t match_length(uint32_t match) {
    return match & ((1U << LENGTH_BITS) - 1);
}

PORTABLE uint32_t match_offset(uint32_t match) {
    return match >> LENGTH_BITS;
}

// A byte more is worth about as much as an offset with four bits less.
PORTABLE uint32_t better_match(uint32_t a, uint32_t b) {
    if (!a || !b) return a | b;
    return 4 * match_length(b) + highest_bit(a) > 4 * match_length(a) + highest_bit(b) ? b : a;
}

typedef struct {
    uint32_t *place, entry;
    bool is_kept;
} hashed_position;

// `low` and `high` are the eight bytes from that position on.
PORTABLE hashed_position hash_position(const match_search *search, uint32_t low, uint32_t high,
                                       uint32_t position) {
    uint32_t high_mask = (uint32_t)((1ULL << 8 * (search->hashed_bytes - 4)) - 1);
    uint32_t hash = low * 0x9E3779B1U + (high & high_mask) * 0x85EBCA77U;
    hashed_position hashed = {
        &team_memory()->hashes[(uint64_t)hash * HASH_ENTRIES >> 32],
        (position ^ (ENCODE_THREADS - 1)) << TAG_BITS | (hash >> 6 & ((1U << TAG_BITS) - 1)),
        position * 0x9E3779B1U <= ~0U >> search->sparseness,
    };
    return hashed;
}

// The order does not matter here, so a thread has eight neighbouring positions from one load.
PORTABLE void hash_history(const match_search *search, block_source source) {
    uint32_t at = source.start - least32(source.start, search->history_bytes) + 8 * thread_index();
    for (loading_quad next = load_quad(source.window, at); at < source.start;
         at += 8 * ENCODE_THREADS) {
        quad own = quad_of(next);
        next = load_quad(source.window, at + 8 * ENCODE_THREADS);
        UNROLLED
        for (uint32_t i = 0; i < 8; i++) {
            const uint32_t *words = own.words + i / 4;
            hashed_position hashed = hash_position(search, shift_out(words[1], words[0], 8 * i),
                                                   shift_out(words[2], words[1], 8 * i), at + i);
            if (hashed.is_kept) atomic_max(hashed.place, hashed.entry);
        }
    }
}

// Gives `otherwise` unless the entry is of an earlier position with the same hash.
PORTABLE uint32_t offset_to(uint32_t entry, uint32_t own, uint32_t position, uint32_t otherwise) {
    uint32_t earlier = entry >> TAG_BITS ^ (ENCODE_THREADS - 1);
    return (entry ^ own) << FRAME_WINDOW_LOG || earlier >= position ? otherwise
                                                                    : position - earlier;
}

// One step, by the whole team. Gives the offset of a likely match, or 0.
PORTABLE uint32_t look_up(const match_search *search, quad own, uint32_t position, uint32_t end) {
    hashed_position hashed = hash_position(search, own.words[0], own.words[1], position);
    uint32_t before = *hashed.place;
    team_sync();
    if (hashed.is_kept && position < end) atomic_max(hashed.place, hashed.entry);
    uint32_t offset = offset_to(before, hashed.entry, position, 0);
    team_sync();
    return offset_to(*hashed.place, hashed.entry, position, offset);
}

typedef struct {
    quad own;
    loading_quad earlier;
    uint32_t position, offset;
} likely_match;

// A search after the first keeps the better of two matches.
PORTABLE void keep_match(const likely_match *m, block_source source, bool is_first,
                         uint32_t *matches) {
    if (m->position >= source.window.size_bytes) return;
    uint32_t length =
        least32(equal_bytes(m->own, quad_of(m->earlier)), source.window.size_bytes - m->position);
    uint32_t match = m->offset && length >= MIN_MATCH_BYTES ? m->offset << LENGTH_BITS | length : 0;
    uint32_t *kept = &matches[m->position - source.start];
    *kept = is_first ? match : better_match(*kept, match);
}

// It begins with a barrier.
PORTABLE void search_block(const match_search *search, block_source source, bool is_first,
                           encode_slot *slot) {
    byte_span window = source.window;
    uint32_t *matches = GLOBAL(uint32_t *, slot->matches);
    team_sync();
    clear_words(team_memory()->hashes, HASH_ENTRIES);
    team_sync();
    hash_history(search, source);
    team_sync();
    loading_quad next = load_quad(window, source.start + thread_index());
    likely_match last = {{{0, 0, 0, 0}}, next, window.size_bytes, 0};
    ROLLED
    for (uint32_t step = source.start; step < window.size_bytes; step += ENCODE_THREADS) {
        uint32_t position = step + thread_index();
        quad own = quad_of(next);
        next = load_quad(window, position + ENCODE_THREADS);
        uint32_t offset = look_up(search, own, position, window.size_bytes);
        keep_match(&last, source, is_first, matches);
        likely_match found = {own, load_quad(window, position - offset), position, offset};
        last = found;
    }
    keep_match(&last, source, is_first, matches);
}
