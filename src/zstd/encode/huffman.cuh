// Makes a Huffman code from the counts of bytes, and describes it: RFC 8878, 4.2.1.
//
// The lengths are the best that the format's limit allows, by Larmore and Hirschberg's
// package-merge: each list is the symbols by their counts, merged with the pairs of the list before
// it. A symbol's length is the number of lists in which it is among the items that are chosen.
#pragma once

#include "zstd/encode/tables.cuh"

// By the whole team. It ranks the bytes that occur from the rarest, and gives their number. It ends
// with a barrier.
PORTABLE uint32_t rank_bytes(void) {
    encode_shared *shared = team_memory();
    huffman_encoder *e = &shared->huffman;
    uint32_t symbol = thread_index();
    uint32_t count = symbol < MAX_HUFFMAN_SYMBOLS ? shared->byte_counts[symbol] : 0;
    if (symbol < MAX_HUFFMAN_SYMBOLS) e->weights[symbol] = 0;
    if (count) {
        // Without a count, the key wraps round to one that is greater than all.
        uint32_t key = (count - 1) << 8 | symbol, rank = 0;
        for (uint32_t other = 0; other < MAX_HUFFMAN_SYMBOLS; other++)
            rank += ((shared->byte_counts[other] - 1) << 8 | other) < key;
        e->ranked[rank] = (uint8_t)symbol;
        e->ranked_counts[rank] = e->lists[0][rank] = count;
    }
    return team_sum(count != 0);
}

// How many of so many ascending sums of `width` neighbours are less than the value.
PORTABLE uint32_t count_less(const uint32_t *values, uint32_t width, uint32_t count,
                             uint32_t value) {
    uint32_t less = 0;
    UNROLLED
    for (uint32_t stride = MAX_HUFFMAN_SYMBOLS; stride; stride /= 2) {
        if (less + stride > count) continue;
        const uint32_t *item = values + (size_t)(less + stride - 1) * width;
        if (item[0] + (width == 2 ? item[1] : 0) < value) less += stride;
    }
    return less;
}

// The team's first half places the symbols, and its second the pairs. It ends with a barrier.
PORTABLE void merge_lists(huffman_encoder *e, uint32_t used) {
    uint32_t own = thread_index() % MAX_HUFFMAN_SYMBOLS;
    ROLLED
    for (uint32_t level = 1, pairs = used / 2; level < MAX_CODE_BITS; level++) {
        const uint32_t *before = e->lists[(level - 1) % 2];
        uint32_t *list = e->lists[level % 2];
        if (thread_index() < used) {
            uint32_t place = own + count_less(before, 2, pairs, e->ranked_counts[own]);
            list[place] = e->ranked_counts[own];
            e->places[level][own] = (uint16_t)place;
        } else if (own != thread_index() && own < pairs) {
            uint32_t sum = before[2 * (size_t)own] + before[2 * own + 1];
            list[own + count_less(e->ranked_counts, 1, used, sum + 1)] = sum;
        }
        pairs = (used + pairs) / 2;
        team_sync();
    }
}

// By the whole team, for two ranked bytes or more. It ends with a barrier.
PORTABLE void choose_weights(huffman_encoder *e, uint32_t used) {
    merge_lists(e, used);
    uint32_t rank = thread_index(), length = 0, max_bits = 0;
    ROLLED
    for (uint32_t level = MAX_CODE_BITS, chosen = 2 * used - 2; chosen; max_bits++) {
        level--;
        bool is_chosen = rank < used && (level ? e->places[level][rank] : rank) < chosen;
        length += is_chosen;
        chosen = 2 * (chosen - team_sum(is_chosen));
    }
    if (rank < used) e->weights[e->ranked[rank]] = (uint8_t)(max_bits + 1 - length);
    if (!rank) e->max_bits = max_bits;
    team_sync();
}

// A symbol's code above the lowest four bits, and its length in those: 4.2.1.3.
PORTABLE uint32_t huffman_code(const huffman_encoder *e, uint32_t symbol) {
    uint32_t weight = e->weights[symbol], first = 0;
    if (!weight) return 0;
    for (uint32_t other = 0; other < MAX_HUFFMAN_SYMBOLS; other++)
        if (e->weights[other] < weight + (other < symbol)) first += 1U << e->weights[other] >> 1;
    return first >> (weight - 1) << 4 | (e->max_bits + 1 - weight);
}

// ---- The description, by one warp ----

PORTABLE void share_weight_states(huffman_encoder *e, uint32_t count) {
    uint32_t *counts = e->weight_counts, lane = lane_index();
    counts[lane] = counts[WARP + lane] = 0;
    warp_sync();
    for (uint32_t i = lane; i < count; i += WARP) (void)atomic_add(&counts[e->weights[i]], 1U);
    warp_sync();
    // A decoder stops at a state that wants bits, and in a table of one symbol none does.
    bool are_alike = warp_ballot(counts[lane] == count);
    if (are_alike && !lane) counts[!*e->weights] = 1;
    warp_sync();
    share_states(&e->table, counts, count + are_alike, WEIGHT_ACCURACY);
}

// 4.2.1.2. Two states take turns, so each has a lane. The stream is the fields from the last to
// the first, which is the mark of its end. The next two are the states that a decoder starts with.
PORTABLE void encode_weights(huffman_encoder *e, uint32_t count) {
    uint32_t lane = lane_index();
    if (lane < 2) {
        uint32_t i = count - 1 - lane, state = first_fse_state(&e->table, e->weights[i]);
        while (i >= 2) {
            i -= 2;
            e->fields[i + 3] = encode_symbol(&e->table, &state, e->weights[i]);
        }
        e->fields[i + 1] = low_bits(state, WEIGHT_ACCURACY);
    }
    bit_field mark = {1, 1};
    if (!lane) e->fields[0] = mark;
    warp_sync();
}

// For two weights or more. Gives the size.
PORTABLE uint32_t write_coded_weights(huffman_encoder *e, uint32_t count) {
    uint32_t lane = lane_index(), *words = e->description;
    for (uint32_t i = lane; i < TREE_ROOM_BYTES / 4; i += WARP) words[i] = 0;
    share_weight_states(e, count);
    uint32_t end_bit = 8 + 8 * describe_shares(&e->table, (uint8_t *)words + 1);
    build_fse_encoder(&e->table, CODE_WEIGHT);
    encode_weights(e, count);
    for (uint32_t first = 0; first <= count; first += WARP) {
        bit_field field = {0, 0};
        if (first + lane <= count) field = e->fields[count - first - lane];
        end_bit += warp_running_sum(field.count);
        uint32_t bit = end_bit - field.count;
        uint64_t placed = (uint64_t)field.value << bit % 32;
        (void)atomic_or(&words[bit / 32], (uint32_t)placed);
        (void)atomic_or(&words[bit / 32 + 1], (uint32_t)(placed >> 32));
        end_bit = warp_read(end_bit, WARP - 1);
    }
    warp_sync();
    return (end_bit + 7) / 8 - 1;
}

// The last symbol's weight is implied.
PORTABLE void describe_tree(huffman_encoder *e) {
    uint32_t lane = lane_index(), count = 0;
    for (uint32_t symbol = lane; symbol < MAX_HUFFMAN_SYMBOLS; symbol += WARP)
        if (e->weights[symbol]) count = symbol;
    count = warp_greatest(count);
    uint32_t coded_bytes = count < 2 ? UINT32_MAX : write_coded_weights(e, count);
    uint32_t direct_bytes = (count + 1) / 2;
    bool is_direct = count <= MOST_DIRECT_WEIGHTS && direct_bytes <= coded_bytes;
    uint8_t *bytes = (uint8_t *)e->description;
    for (uint32_t i = 2 * lane; is_direct && i < count; i += 2 * WARP)
        bytes[1 + i / 2] = (uint8_t)(e->weights[i] << 4 | (i + 1 < count ? e->weights[i + 1] : 0));
    if (lane) return;
    *bytes = (uint8_t)(is_direct ? 127 + count : coded_bytes);
    e->description_bytes = is_direct                                ? 1 + direct_bytes
                           : coded_bytes <= MOST_CODED_WEIGHT_BYTES ? 1 + coded_bytes
                                                                    : 0;
}
