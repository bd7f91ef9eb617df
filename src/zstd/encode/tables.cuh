// Chooses and builds the FSE tables of the encoder (RFC 8878, 4.1), each by one warp. A lane has
// the symbol of its own number, and the one that is a warp's width above it.
#pragma once

#include "zstd/encode/team.cuh"
#include "zstd/kernels/fse_table.cuh"

enum { LEAST_MEETING_SYMBOLS = 512 }; // fewer are soon coded, even by one thread

PORTABLE uint32_t warp_total(uint32_t value) {
    return warp_read(warp_running_sum(value), WARP - 1);
}

PORTABLE uint32_t warp_greatest(uint32_t value) {
    UNROLLED
    for (uint32_t distance = 1; distance < WARP; distance *= 2)
        value = greater32(value, warp_read(value, lane_index() ^ distance));
    return value;
}

// A key is a share above its symbol.
PORTABLE uint32_t share_of(uint32_t key) {
    return key >> 8;
}

// After a symbol with a single state, the encoder is in that state whatever came before, which is
// what lets the threads of sequences.cuh settle. So the rarest symbols get one state each, until
// one of them comes often enough. That costs a sequence a few hundredths of a bit.
PORTABLE void add_meeting_points(uint32_t *keys, const uint32_t *counts, uint32_t total) {
    enum { MEETING_INTERVAL = 96, MOST_GIVEN_UP = 16 };
    uint32_t lane = lane_index();
    uint32_t meetings = warp_total((share_of(keys[0]) == 1 ? counts[lane] : 0) +
                                   (share_of(keys[1]) == 1 ? counts[WARP + lane] : 0));
    while (meetings * MEETING_INTERVAL < total) {
        uint32_t rarest = ~warp_greatest(
            greater32(share_of(keys[0]) > 1 ? ~keys[0] : 0, share_of(keys[1]) > 1 ? ~keys[1] : 0));
        if (share_of(rarest) > MOST_GIVEN_UP) return;
        meetings += counts[rarest & 255];
        UNROLLED
        for (uint32_t half = 0; half < 2; half++)
            if (keys[half] == rarest) keys[half] = 1 << 8 | (rarest & 255);
    }
}

// Shares out 2^accuracy states, of which every symbol that occurs gets one at least.
PORTABLE void share_states(fse_encoder *e, const uint32_t *counts, uint32_t total,
                           uint32_t accuracy) {
    uint32_t lane = lane_index(), keys[2];
    UNROLLED
    for (uint32_t half = 0; half < 2; half++) {
        uint32_t symbol = half * WARP + lane, count = counts[symbol];
        keys[half] = greater32(((count << accuracy) + total / 2) / total, count != 0) << 8 | symbol;
    }
    if (total > LEAST_MEETING_SYMBOLS) add_meeting_points(keys, counts, total);
    // What rounding left over or lacks matters least to the commonest symbols.
    int left = (1 << accuracy) - (int)warp_total(share_of(keys[0]) + share_of(keys[1]));
    uint32_t commonest = warp_greatest(greater32(keys[0], keys[1]));
    for (; left; commonest = warp_greatest(greater32(keys[0], keys[1]))) {
        int most_taken = (int)(share_of(commonest) + 7) / 8;
        int change = left < -most_taken ? -most_taken : left;
        UNROLLED
        for (uint32_t half = 0; half < 2; half++)
            if (keys[half] == commonest) keys[half] += (uint32_t)change << 8;
        left -= change;
    }
    warp_sync();
    e->shares[lane] = (int16_t)share_of(keys[0]);
    e->shares[WARP + lane] = (int16_t)share_of(keys[1]);
    if (!lane) e->accuracy = accuracy, e->commonest = commonest & 255;
    warp_sync();
}

// Every symbol that occurs has a share.
PORTABLE uint32_t coded_cost(const uint32_t *counts, const int16_t *shares, uint32_t accuracy) {
    uint32_t cost = 0;
    for (uint32_t symbol = lane_index(); symbol < SYMBOL_ROOM; symbol += WARP)
        if (counts[symbol])
            cost += counts[symbol] * (accuracy * BIT_COST - log2_cost(states_of(shares[symbol])));
    return warp_total(cost) + accuracy * BIT_COST;
}

// Gives the size.
PORTABLE uint32_t describe_shares(const fse_encoder *e, uint8_t *to) {
    byte_writer w = {to, 0, 0, 0};
    if (!lane_index()) write_distribution(&w, e->shares, e->accuracy);
    return warp_read(w.size_bytes, 0);
}

// From `accuracy` and `shares`, which are used up. It inverts the table that a decoder will make.
PORTABLE void build_fse_encoder(fse_encoder *e, uint32_t code) {
    for (uint32_t symbol = lane_index(), end = 0; symbol < SYMBOL_ROOM; symbol += WARP) {
        uint32_t count = states_of(e->shares[symbol]);
        end += warp_running_sum(count);
        if (count) e->rules[symbol] = fse_rule_for(count, end - count, e->accuracy);
        end = warp_read(end, WARP - 1);
    }
    build_table_by_warp(e->decoding, code, e->shares, e->ends, e->accuracy);
    for (uint32_t state = lane_index(), size = 1U << e->accuracy; state < size; state += WARP) {
        uint32_t entry = e->decoding[state];
        uint32_t number = (size >> (entry & 255)) + (entry >> ENTRY_PREFIX_SHIFT);
        e->states[e->rules[entry_symbol(entry)].start + (int)number] = (uint16_t)(size + state);
    }
    warp_sync();
}

// ---- The tables of sequences: 3.1.1.3.2.1 ----

PORTABLE uint32_t accuracy_for(uint32_t code, uint32_t total, uint32_t used) {
    if (used == 1) return 0;
    // More states than a quarter of the symbols cost more to describe than they save.
    uint32_t enough = greater32(highest_bit(total / 4 + 32), highest_bit(used) + 1);
    return least32(enough, accuracy_limits[code]);
}

// Takes the cheapest mode for `total` symbols with those counts.
PORTABLE void choose_sequence_table(fse_encoder *e, table_description *d, uint32_t code,
                                    const uint32_t *counts, uint32_t total) {
    uint32_t lane = lane_index();
    uint32_t low = warp_ballot(counts[lane]), high = warp_ballot(counts[WARP + lane]);
    uint32_t used = count_ones(low) + count_ones(high);
    uint32_t accuracy = accuracy_for(code, total, used);
    share_states(e, counts, total, accuracy);
    uint32_t size_bytes = used == 1 ? 1 : describe_shares(e, d->bytes);
    bool is_predefined = coded_cost(counts, predefined_counts[code], predefined_accuracies[code]) <=
                         coded_cost(counts, e->shares, accuracy) + 8 * BIT_COST * size_bytes;
    warp_sync();
    for (uint32_t symbol = lane; is_predefined && symbol < MAX_FSE_SYMBOLS; symbol += WARP)
        e->shares[symbol] = predefined_counts[code][symbol];
    if (!lane) {
        if (is_predefined) e->accuracy = predefined_accuracies[code];
        if (used == 1) *d->bytes = (uint8_t)(low ? highest_bit(low) : WARP + highest_bit(high));
        d->mode = is_predefined ? MODE_PREDEFINED : used == 1 ? MODE_RLE : MODE_DESCRIBED;
        d->size_bytes = is_predefined ? 0 : size_bytes;
    }
    warp_sync();
    build_fse_encoder(e, code);
}
