// What build_fse_table makes, by one warp. A lane has the symbol of its own number, and the one
// that is a warp's width above it.
#pragma once

#include "zstd/kernels/threads.cuh"

// Gives the symbols whose count is -1 the last states, and then a count of 1. Leaves in `ends` how
// many of the other states go to each symbol and those before it, and gives their number.
PORTABLE uint32_t lay_out_symbols(uint32_t *table, uint32_t code, int16_t *counts, uint16_t *ends,
                                  uint32_t size) {
    uint32_t sums = 0; // of those states, and in the upper half of the last ones
    for (uint32_t symbol = lane_index(); symbol < SYMBOL_ROOM; symbol += WARP) {
        int count = symbol < symbol_limits[code] ? counts[symbol] : 0;
        sums += warp_running_sum(count < 0 ? 1U << 16 : (uint32_t)count);
        ends[symbol] = (uint16_t)sums;
        if (count < 0) table[size - (sums >> 16)] = symbol, counts[symbol] = 1;
        sums = warp_read(sums, WARP - 1);
    }
    warp_sync();
    return size - (sums >> 16);
}

PORTABLE void spread_symbols(uint32_t *table, const uint16_t *ends, uint32_t size,
                             uint32_t spread_size) {
    uint32_t step = size / 2 + size / 8 + 3;
    for (uint32_t first = 0, taken = 0; first < size; first += WARP) {
        uint32_t turn = first + lane_index(), state = turn * step & (size - 1);
        bool is_free = turn < size && state < spread_size;
        uint32_t takers = warp_ballot(is_free), symbol = 0;
        uint32_t place = taken + count_ones(takers & lanes_below(lane_index()));
        UNROLLED
        for (uint32_t stride = SYMBOL_ROOM / 2; stride; stride /= 2)
            if (ends[symbol + stride - 1] <= place) symbol += stride;
        if (is_free) table[state] = symbol;
        taken += count_ones(takers);
    }
    warp_sync();
}

// The counts add up to the table's size, and are used up. `ends` is room for SYMBOL_ROOM.
PORTABLE void build_table_by_warp(uint32_t *table, uint32_t code, int16_t *counts, uint16_t *ends,
                                  uint32_t accuracy) {
    uint32_t size = 1U << accuracy, lane = lane_index();
    spread_symbols(table, ends, size, lay_out_symbols(table, code, counts, ends, size));
    for (uint32_t first = 0; first < size; first += WARP) {
        uint32_t state = first + lane, symbol = table[state & (size - 1)];
        uint32_t alike = warp_alike(symbol) & warp_ballot(state < size);
        uint32_t number = (uint32_t)counts[symbol] + count_ones(alike & lanes_below(lane));
        warp_sync();
        if (state < size) table[state] = numbered_entry(entry_for(code, symbol), number, accuracy);
        if (alike >> lane == 1) counts[symbol] = (int16_t)(number + 1);
        warp_sync();
    }
}
