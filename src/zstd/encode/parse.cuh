// Chooses the matches of one segment of a block, by one thread.
//
// At each turn it weighs what the search found for the next few positions, and what the latest
// offsets give there, since those cost almost nothing to repeat. It starts a little before its
// segment, and has then usually fallen into step with the thread before it: it has the same latest
// offsets, and takes the same match across their border. Each keeps its own piece of that.
//
// A warp takes as long as its thread with the most turns. So a long match is followed in turns
// too, since a loop of its own would hold up all the other threads.
#pragma once

#include "zstd/encode/search.cuh"

// These are tuned on source code, binaries, records and arrays of numbers. A search over the costs
// found under 0.3% more in the mean ratio, which bench/zstd/ratios.c measures.
enum {
    LEAD_IN_BYTES = 32,
    LEAST_SEGMENT_BYTES = 128,
    LOOKAHEAD = 4,
    PREFETCHED_MATCHES = 32,
    // Of a sequence: with a new offset, besides that offset's own bits; with the latest, or a bit
    // more with the one before; and with the latest when that was itself a repeat.
    SEQUENCE_COST = 10 * BIT_COST,
    REPEAT_COST = 7 * BIT_COST,
    STREAK_COST = 3 * BIT_COST,
    COVERED_EIGHTHS = 5, // of a literal's cost, which is what a byte costs on average
};

// A smaller block has smaller segments, so that it still keeps the team busy.
PORTABLE uint32_t segment_bytes_for(uint32_t block_bytes) {
    uint32_t words = (block_bytes + 32 * ENCODE_THREADS - 1) / (32 * ENCODE_THREADS);
    return greater32(32 * words, LEAST_SEGMENT_BYTES);
}

// The best match so far, and how many literals come before it.
typedef struct {
    int worth;
    uint32_t match, skipped;
} weighed_match;

typedef struct {
    byte_span window;
    uint32_t position;
    uint32_t literal_cost, covered_worth, repeat_cost;
} parser;

// A match must cost less than its bytes would as literals. Among those that do, one that ends later
// leaves less to pay for, at the price of the literals before it.
PORTABLE void weigh(const parser *p, uint32_t skipped, uint32_t match, uint32_t cost,
                    bool may_go_on, weighed_match *best) {
    uint32_t length = match_length(match);
    int worth = (int)((skipped + length) * p->covered_worth - skipped * p->literal_cost - cost);
    weighed_match better = {worth, match, skipped};
    if (((length * p->literal_cost > cost) | may_go_on) & (worth > best->worth)) *best = better;
}

// A bit for each of the next bytes that is not the one `offset` before, or is past what is known.
PORTABLE uint32_t differing_bytes(const parser *p, quad own, loading_quad loading,
                                  uint32_t offset) {
    const uint32_t low_sevens = 0x7F7F7F7F;
    quad earlier = quad_of(loading);
    uint32_t bits = 0;
    UNROLLED
    for (uint32_t i = 4; i--;) {
        uint32_t word = own.words[i] ^ earlier.words[i];
        uint32_t tops = (((word & low_sevens) + low_sevens) | word) & ~low_sevens;
        bits = shift_in(bits, tops * 0x00204081, 4);
    }
    uint32_t known = least32(p->window.size_bytes - p->position, MEASURED_BYTES);
    return bits | ~0U << (offset > p->position ? 0 : known);
}

PORTABLE loading_quad load_earlier(const parser *p, uint32_t offset) {
    return load_quad(p->window, p->position - least32(offset, p->position));
}

PORTABLE void weigh_repeat(const parser *p, uint32_t differing, uint32_t offset, uint32_t cost,
                           weighed_match *best) {
    uint32_t starts = ~(differing | differing >> 1 | differing >> 2) & ((1U << LOOKAHEAD) - 1);
    if (!starts) return;
    uint32_t skipped = lowest_bit(starts), length = lowest_bit(differing >> skipped);
    weigh(p, skipped, offset << LENGTH_BITS | length, cost, skipped + length == MEASURED_BYTES,
          best);
}

// What a turn goes by.
typedef struct {
    uint32_t matches[LOOKAHEAD], differing[2];
} outlook;

PORTABLE outlook look_ahead(const parser *p, const uint32_t *matches, const uint32_t *offsets) {
    outlook o;
    UNROLLED
    for (uint32_t i = 0; i < LOOKAHEAD; i++)
        o.matches[i] = p->position + i < p->window.size_bytes ? matches[i] : 0;
    prefetch(matches + PREFETCHED_MATCHES);
    loading_quad first = load_earlier(p, offsets[0]), second = load_earlier(p, offsets[1]);
    quad own = quad_at(p->window, p->position);
    o.differing[0] = differing_bytes(p, own, first, offsets[0]);
    o.differing[1] = differing_bytes(p, own, second, offsets[1]);
    return o;
}

PORTABLE weighed_match choose_match(const parser *p, const outlook *o, const uint32_t *offsets) {
    weighed_match best = {INT32_MIN, 0, 0};
    weigh_repeat(p, o->differing[0], offsets[0], p->repeat_cost, &best);
    weigh_repeat(p, o->differing[1], offsets[1], REPEAT_COST + BIT_COST, &best);
    UNROLLED
    for (uint32_t skipped = 0; skipped < LOOKAHEAD; skipped++) {
        uint32_t match = o->matches[skipped];
        weigh(p, skipped, match, SEQUENCE_COST + highest_bit(match_offset(match) + 3) * BIT_COST,
              match_length(match) == MEASURED_BYTES, &best);
    }
    return best;
}

// Makes it the first of the three latest offsets.
PORTABLE void use_offset(uint32_t *offsets, uint32_t offset) {
    if (!offset || offset == offsets[0]) return;
    if (offset != offsets[1]) offsets[2] = offsets[1];
    offsets[1] = offsets[0];
    offsets[0] = offset;
}

// The search may have known only a later part of a match.
PORTABLE uint32_t match_start(byte_span window, uint32_t start, uint32_t offset, uint32_t limit) {
    limit = greater32(limit, offset);
    while (start > limit && window.at[start - 1] == window.at[start - 1 - offset]) start--;
    return start;
}

// Leaves the pieces in the slot, and gives their number. Only the first and the last can be shorter
// than a match may be. Two that touch have different offsets, since each is as long as it can be.
PORTABLE uint32_t parse_segment(block_source source, uint32_t literal_cost, encode_slot *slot) {
    uint32_t start = source.start + thread_index() * source.segment_bytes, count = 0;
    uint32_t end = least32(start + source.segment_bytes, source.window.size_bytes);
    if (start >= end) return 0;
    // In an array of numbers, these lead all threads to the same offset, which then never changes.
    uint32_t offsets[3] = {sizeof(uint64_t), sizeof(uint32_t), 0};
    const uint32_t *matches = GLOBAL(const uint32_t *, slot->matches);
    parser p = {source.window, thread_index() ? start - LEAD_IN_BYTES : start, literal_cost,
                literal_cost * COVERED_EIGHTHS / 8, REPEAT_COST};
    bool may_go_on = false;
    for (uint32_t covered = p.position, taken_start = 0; p.position < end;) {
        outlook o = look_ahead(&p, matches + (p.position - source.start), offsets);
        uint32_t length = lowest_bit(o.differing[0]);
        if (!may_go_on) {
            weighed_match best = choose_match(&p, &o, offsets);
            p.position += best.match ? best.skipped : (uint32_t)LOOKAHEAD;
            if (!best.match || p.position >= end) continue;
            uint32_t offset = match_offset(best.match);
            taken_start = match_start(p.window, p.position, offset, covered);
            p.repeat_cost = offset == offsets[0] ? STREAK_COST : REPEAT_COST;
            use_offset(offsets, offset);
            p.position -= best.skipped;
            length = best.skipped + match_length(best.match);
        }
        p.position = covered = least32(p.position + length, end);
        may_go_on = length >= MEASURED_BYTES && covered < end;
        if (may_go_on || covered <= start) continue;
        match_piece piece = {offsets[0], (uint16_t)(greater32(taken_start, start) - start),
                             (uint16_t)(covered - start)};
        slot->pieces[count++][thread_index()] = piece;
    }
    return count;
}
