// Describes the FSE tables that fse.h reads, and encodes with them (RFC 8878, 4.1).
#pragma once

#include "zstd/format/frame.h"
#include "zstd/format/fse.h"

// Costs are in 256ths of a bit. They are integers so that every machine makes the same choices.
enum { BIT_COST = 256, MAX_FSE_STATES = 512, MAX_DESCRIPTION_BYTES = 80 };

// Within 0.01 of the logarithm to base 2. The value is not 0.
PORTABLE uint32_t log2_cost(uint32_t value) {
    uint32_t top = highest_bit(value), fraction = value << (31 - top) >> 23 & 255;
    return top * BIT_COST + fraction + (fraction * (256 - fraction) * 89 >> 16);
}

// Appends bits to bytes, from the lowest bit upwards, for one thread.
typedef struct {
    uint8_t *bytes;
    uint32_t size_bytes, held, held_bits;
} byte_writer;

PORTABLE void write_bits(byte_writer *w, uint32_t value, uint32_t count) {
    w->held |= value << w->held_bits;
    for (w->held_bits += count; w->held_bits >= 8; w->held_bits -= 8, w->held >>= 8)
        w->bytes[w->size_bytes++] = (uint8_t)w->held;
}

PORTABLE void end_byte(byte_writer *w) {
    write_bits(w, 0, (8 - w->held_bits) % 8);
}

// A share of -1 is one state.
PORTABLE uint32_t states_of(int16_t share) {
    return share < 0 ? 1 : (uint32_t)share;
}

// 4.1.1, for shares of which none is -1.
PORTABLE void write_distribution(byte_writer *w, const int16_t *shares, uint32_t accuracy) {
    write_bits(w, accuracy - 5, 4);
    for (uint32_t left = 1U << accuracy; left;) {
        uint32_t share = (uint32_t)*shares++, value = share + 1;
        uint32_t short_bits = highest_bit(left + 1), half = 1U << short_bits;
        uint32_t short_values = 2 * half - 2 - left;
        write_bits(w, value < half ? value : value + short_values,
                   short_bits + (value >= short_values));
        left -= share;
        for (uint32_t zeros = share ? 0 : 3; zeros == 3; write_bits(w, zeros, 2))
            for (zeros = 0; zeros < 3 && !*shares; zeros++) shares++;
    }
    end_byte(w);
}

// An encoder's state is the decoder's plus the table's size. A symbol with n states has them under
// the numbers n to 2n - 1, so to encode it is to shed bits until the state is such a number.
typedef struct __attribute__((aligned(8))) {
    uint32_t bias; // added to a state, it leaves the number of bits to shed in the upper half
    int32_t start; // in `states`, of where the number 0 would be
} fse_rule;

typedef struct {
    fse_rule rules[SYMBOL_ROOM];
    uint16_t states[MAX_FSE_STATES];
    uint32_t accuracy, commonest; // the second is a symbol
    // Only while it is being built:
    int16_t shares[SYMBOL_ROOM];
    uint16_t ends[SYMBOL_ROOM];
    uint32_t decoding[MAX_FSE_STATES];
} fse_encoder;

// For a symbol that has `count` of `states`, from `first` on.
PORTABLE fse_rule fse_rule_for(uint32_t count, uint32_t first, uint32_t accuracy) {
    uint32_t most_bits = accuracy - highest_bit(count);
    fse_rule rule = {(most_bits << 16) - (count << most_bits), (int32_t)(first - count)};
    return rule;
}

// Of the symbol's states, the one that leads on by the most bits.
PORTABLE uint32_t first_fse_state(const fse_encoder *e, uint32_t symbol) {
    fse_rule rule = e->rules[symbol];
    uint32_t most_bits = (rule.bias + 0xFFFF) >> 16;
    return e->states[rule.start + (int)(((most_bits << 16) - rule.bias) >> most_bits)];
}

typedef struct {
    uint32_t value, count;
} bit_field;

PORTABLE bit_field low_bits(uint32_t value, uint32_t count) {
    bit_field field = {value & ((1U << count) - 1), count};
    return field;
}

// Gives the bits that lead a decoder from the new state to the old one.
PORTABLE bit_field encode_symbol(const fse_encoder *e, uint32_t *state, uint32_t symbol) {
    fse_rule rule = e->rules[symbol];
    bit_field shed = low_bits(*state, (*state + rule.bias) >> 16);
    *state = e->states[rule.start + (int)(*state >> shed.count)];
    return shed;
}

// ---- The tables of sequences: 3.1.1.3.2.1 ----

typedef struct {
    uint32_t mode, size_bytes;
    uint8_t bytes[MAX_DESCRIPTION_BYTES];
} table_description;

// 3.1.1.3.2.1.1. Each range of lengths here has codes of one width, or of doubling widths.
PORTABLE uint32_t literal_length_code(uint32_t length) {
    if (length < 16) return length;
    if (length < 24) return length / 2 + 8;
    if (length < 32) return length / 4 + 14;
    if (length < 48) return length / 8 + 18;
    return highest_bit(length) + 19;
}

PORTABLE uint32_t match_length_code(uint32_t length) {
    uint32_t excess = length - MIN_MATCH_BYTES;
    if (excess < 32) return excess;
    if (excess < 40) return excess / 2 + 16;
    if (excess < 48) return excess / 4 + 26;
    if (excess < 64) return excess / 8 + 32;
    if (excess < 96) return excess / 16 + 36;
    return highest_bit(excess) + 36;
}
