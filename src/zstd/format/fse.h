// Finite State Entropy tables (RFC 8878, 4.1), and the three that code sequences (3.1.1.3.2).
#pragma once

#include "zstd/format/portable.h"

// What an FSE table codes. The first three are in the order of their descriptions.
enum { CODE_LITERAL_LENGTH, CODE_OFFSET, CODE_MATCH_LENGTH, CODE_WEIGHT };
enum { MODE_PREDEFINED, MODE_RLE, MODE_DESCRIBED, MODE_REPEAT };
enum { MAX_FSE_SYMBOLS = 53, SYMBOL_ROOM = 64 }; // the second is two for each lane of a warp

PORTABLE_TABLE uint8_t symbol_limits[] = {36, 32, 53, 12};
PORTABLE_TABLE uint8_t accuracy_limits[] = {9, 8, 9, 6};
PORTABLE_TABLE uint8_t predefined_accuracies[] = {6, 5, 6};
PORTABLE_TABLE int16_t predefined_counts[3][MAX_FSE_SYMBOLS] = {
    {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1,  1,  2,  2,
     2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1},
    {1, 1, 1, 1, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1},
    {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,  1,  1,  1,  1,  1,  1, 1,
     1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1},
};

// A length is its code's baseline plus so many extra bits.
#define L(baseline, extra_bits) ((baseline) << 8 | (extra_bits))
PORTABLE_TABLE uint32_t literal_length_codes[] = {
    L(0, 0),     L(1, 0),     L(2, 0),     L(3, 0),      L(4, 0),      L(5, 0),
    L(6, 0),     L(7, 0),     L(8, 0),     L(9, 0),      L(10, 0),     L(11, 0),
    L(12, 0),    L(13, 0),    L(14, 0),    L(15, 0),     L(16, 1),     L(18, 1),
    L(20, 1),    L(22, 1),    L(24, 2),    L(28, 2),     L(32, 3),     L(40, 3),
    L(48, 4),    L(64, 6),    L(128, 7),   L(256, 8),    L(512, 9),    L(1024, 10),
    L(2048, 11), L(4096, 12), L(8192, 13), L(16384, 14), L(32768, 15), L(65536, 16),
};
PORTABLE_TABLE uint32_t match_length_codes[] = {
    L(3, 0),     L(4, 0),      L(5, 0),      L(6, 0),      L(7, 0),     L(8, 0),     L(9, 0),
    L(10, 0),    L(11, 0),     L(12, 0),     L(13, 0),     L(14, 0),    L(15, 0),    L(16, 0),
    L(17, 0),    L(18, 0),     L(19, 0),     L(20, 0),     L(21, 0),    L(22, 0),    L(23, 0),
    L(24, 0),    L(25, 0),     L(26, 0),     L(27, 0),     L(28, 0),    L(29, 0),    L(30, 0),
    L(31, 0),    L(32, 0),     L(33, 0),     L(34, 0),     L(35, 1),    L(37, 1),    L(39, 1),
    L(41, 1),    L(43, 2),     L(47, 2),     L(51, 3),     L(59, 3),    L(67, 4),    L(83, 4),
    L(99, 5),    L(131, 7),    L(259, 8),    L(515, 9),    L(1027, 10), L(2051, 11), L(4099, 12),
    L(8195, 13), L(16387, 14), L(32771, 15), L(65539, 16),
};
#undef L

// A table entry is one word. Byte 0 is how many bits the next state takes from the stream, and byte
// 1 the symbol's extra bits, so one addition sums both over three entries. Byte 2 has the symbol.
// The top nine bits are those of the next state that stand before the ones from the stream.
enum { ENTRY_SYMBOL_SHIFT = 16, ENTRY_SYMBOL_MASK = 63, ENTRY_PREFIX_SHIFT = 23 };

PORTABLE uint32_t entry_symbol(uint32_t entry) {
    return entry >> ENTRY_SYMBOL_SHIFT & ENTRY_SYMBOL_MASK;
}

PORTABLE uint32_t entry_for(uint32_t code, uint32_t symbol) {
    uint32_t extra_bits = code == CODE_LITERAL_LENGTH ? literal_length_codes[symbol] & 255
                          : code == CODE_MATCH_LENGTH ? match_length_codes[symbol] & 255
                                                      : symbol;
    return symbol << ENTRY_SYMBOL_SHIFT | extra_bits << 8;
}

// A symbol's states are numbered upwards from its count, and the number gives the other two fields.
PORTABLE uint32_t numbered_entry(uint32_t entry, uint32_t number, uint32_t accuracy) {
    uint32_t top = highest_bit(number);
    return entry | (accuracy - top) | (number - (1U << top)) << ENTRY_PREFIX_SHIFT;
}

// Reads a table's description (4.1.1), and gives its size in bytes, or 0 for a corrupt one.
// `counts` may be NULL.
PORTABLE uint32_t read_distribution(const uint8_t *at, uint32_t size_bytes, uint32_t code,
                                    int16_t *counts, uint32_t *accuracy) {
    uint32_t symbol_limit = symbol_limits[code], position = 4, symbol = 0;
    *accuracy = 5 + read_bits(at, size_bytes, 0, 4);
    if (*accuracy > accuracy_limits[code]) return 0;
    for (uint32_t i = 0; counts && i < symbol_limit; i++) counts[i] = 0;
    uint32_t left = 1U << *accuracy;
    bool follows_zero = false;
    while (left && symbol < symbol_limit) {
        uint32_t value = read_bits(at, size_bytes, position, 10);
        if (follows_zero) {
            position += 2;
            symbol += value & 3;
            follows_zero = (value & 3) == 3;
            continue;
        }
        // Values run from 0 to left + 1, and the smallest take one bit less than the others.
        uint32_t short_bits = highest_bit(left + 1), half = 1U << short_bits;
        uint32_t short_values = 2 * half - 2 - left, low = value & (half - 1);
        position += short_bits + (low >= short_values);
        value = low >= short_values && value & half ? low + half - short_values : low;
        if (counts) counts[symbol] = (int16_t)((int)value - 1);
        symbol++;
        left -= value ? value - 1 : 1;
        follows_zero = value == 1;
    }
    uint32_t used_bytes = (position + 7) / 8;
    return !left && used_bytes <= size_bytes ? used_bytes : 0;
}

// The counts add up to the table's size, and are used up.
PORTABLE void build_fse_table(uint32_t *table, uint32_t code, int16_t *counts, uint32_t accuracy) {
    uint32_t size = 1U << accuracy, symbol_limit = symbol_limits[code], spread_size = size;
    for (uint32_t symbol = 0; symbol < symbol_limit; symbol++)
        if (counts[symbol] < 0) table[--spread_size] = entry_for(code, symbol);
    uint32_t step = size / 2 + size / 8 + 3, state = 0;
    for (uint32_t symbol = 0; symbol < symbol_limit; symbol++) {
        uint32_t entry = entry_for(code, symbol);
        int count = counts[symbol];
        if (count < 0) counts[symbol] = 1;
        for (; count > 0; state = (state + step) & (size - 1)) {
            if (state >= spread_size) continue;
            table[state] = entry;
            count--;
        }
    }
    for (state = 0; state < size; state++)
        table[state] =
            numbered_entry(table[state], (uint32_t)counts[entry_symbol(table[state])]++, accuracy);
}

PORTABLE uint32_t mode_of(const uint8_t *modes, uint32_t code) {
    return *modes >> (6 - 2 * code) & 3;
}

// Passes the first `count` descriptions of a sequences section. All three lead to the bitstream.
// Gives how many bytes that is from `modes`, or 0 if they are corrupt.
PORTABLE uint32_t skip_descriptions(const uint8_t *modes, uint32_t size_bytes, uint32_t count) {
    uint32_t passed = 1, accuracy;
    for (uint32_t code = 0; code < count && passed < size_bytes; code++) {
        uint32_t mode = mode_of(modes, code), used = mode == MODE_RLE;
        if (mode == MODE_DESCRIBED) {
            used = read_distribution(modes + passed, size_bytes - passed, code, NULL, &accuracy);
            if (!used) return 0;
        }
        passed += used;
    }
    return passed < size_bytes ? passed : 0;
}

// For a table whose mode is not MODE_REPEAT. `counts` is room for MAX_FSE_SYMBOLS.
PORTABLE bool read_sequence_counts(uint32_t code, uint32_t mode, const uint8_t *at,
                                   uint32_t size_bytes, int16_t *counts, uint32_t *accuracy) {
    if (mode == MODE_DESCRIBED) return read_distribution(at, size_bytes, code, counts, accuracy);
    uint32_t only = mode == MODE_RLE ? *at : 0;
    *accuracy = mode == MODE_RLE ? 0 : predefined_accuracies[code];
    for (uint32_t i = 0; i < MAX_FSE_SYMBOLS; i++)
        counts[i] = (int16_t)(mode == MODE_RLE ? i == only : predefined_counts[code][i]);
    return only < symbol_limits[code];
}
