// Codes a block's sequences (RFC 8878, 3.1.1.3.2), by the whole team.
//
// Each FSE state follows from the one before, which makes one chain of a whole block. But two
// chains over the same symbols become one at a rare symbol, if not sooner. So each thread codes a
// run of sequences from guessed states, and then again from those that the thread before it ended
// with, until none of those changes. The result is the serial one.
//
// Where one symbol is nearly all, chains hardly ever meet. A run with no other symbol is called
// plain. All such runs do the same to a state, so one thread takes it across them by a table.
#pragma once

#include "zstd/encode/join.cuh"

typedef struct {
    uint32_t of[3]; // each CODE_...
} fse_states;

typedef struct {
    uint32_t count, size_bytes;
    // Of this thread: its sequences, the three states before them, and its place in the stream.
    uint32_t rows;
    fse_states states;
    uint32_t bit;
} sequences_section;

PORTABLE fse_states starting_states(uint32_t symbols) {
    fse_states states;
    UNROLLED
    for (uint32_t code = 0; code < 3; code++)
        states.of[code] = first_fse_state(&team_memory()->tables[code], symbols >> 8 * code & 255);
    return states;
}

PORTABLE bit_field append_field(bit_field low, bit_field high) {
    bit_field both = {low.value | high.value << low.count, low.count + high.count};
    return both;
}

PORTABLE bit_field encode_symbols(fse_states *states, uint32_t symbols) {
    bit_field shed[3];
    UNROLLED
    for (uint32_t code = 0; code < 3; code++)
        shed[code] = encode_symbol(&team_memory()->tables[code], &states->of[code],
                                   symbols >> 8 * code & 255);
    return append_field(append_field(shed[CODE_OFFSET], shed[CODE_MATCH_LENGTH]),
                        shed[CODE_LITERAL_LENGTH]);
}

// The first sequence to be coded only sets the states.
PORTABLE bool sheds_bits(uint32_t row) {
    return row || thread_index();
}

PORTABLE uint32_t place_of_row(uint32_t row) {
    return row * ENCODE_THREADS + thread_index();
}

// Finds the runs that are plain, and where they lead. It ends with a barrier.
PORTABLE void find_plain_runs(const sequences_section *s, const uint32_t *symbols) {
    encode_shared *shared = team_memory();
    uint32_t own = thread_index(), rows = rows_for(s->count), commonest = 0;
    for (uint32_t code = 0; code < 3; code++)
        commonest |= shared->tables[code].commonest << 8 * code;
    uint32_t others = own && s->rows == rows ? 0 : ~0U;
    UNROLLED_BY_4
    for (uint32_t row = 0; row < s->rows; row++) others |= symbols[place_of_row(row)] ^ commonest;
    for (uint32_t code = 0; code < 3; code++) {
        const fse_encoder *table = &shared->tables[code];
        bool is_plain = shared->is_plain[code][own] = !(others >> 8 * code & 255);
        if (!own) shared->is_plain[code][ENCODE_THREADS] = false;
        uint32_t size = 1U << table->accuracy, state = size + own;
        if (!team_any(is_plain) || own >= size) continue;
        for (uint32_t row = 0; row < rows; row++) encode_symbol(table, &state, table->commonest);
        shared->leaps[code][own] = (uint16_t)state;
    }
    team_sync();
}

// Sets the states after this thread's run, and after the plain ones that follow it.
PORTABLE void hand_on_states(fse_states states, bool is_first_pass) {
    encode_shared *shared = team_memory();
    UNROLLED
    for (uint32_t code = 0; code < 3; code++) {
        uint32_t run = thread_index(), state = states.of[code];
        uint16_t *ends = shared->end_states[code];
        if (shared->is_plain[code][run] || (!is_first_pass && ends[run] == state)) continue;
        uint32_t size = 1U << shared->tables[code].accuracy;
        for (ends[run++] = (uint16_t)state; shared->is_plain[code][run]; run++)
            state = ends[run] = shared->leaps[code][state - size];
    }
}

// Takes the states after the run before this thread's, and says whether they are new.
PORTABLE bool take_states(fse_states *states) {
    bool has_changed = false;
    UNROLLED
    for (uint32_t code = 0; code < 3; code++) {
        uint32_t state = team_memory()->end_states[code][thread_index() - 1];
        has_changed |= state != states->of[code];
        states->of[code] = state;
    }
    return has_changed;
}

// Finds this thread's true states, and gives the number of bits that they shed.
PORTABLE uint32_t settle_states(sequences_section *s, const encode_slot *slot) {
    const uint32_t *symbols = GLOBAL(const uint32_t *, slot->symbols);
    find_plain_runs(s, symbols);
    uint32_t bits = 0;
    bool is_due = s->rows, is_first_pass = true;
    if (is_due) s->states = starting_states(symbols[thread_index()]);
    do {
        if (is_due) {
            fse_states states = s->states;
            bits = 0;
            UNROLLED_BY_4
            for (uint32_t row = !sheds_bits(0); row < s->rows; row++)
                bits += encode_symbols(&states, symbols[place_of_row(row)]).count;
            hand_on_states(states, is_first_pass);
        }
        is_first_pass = false;
        team_sync();
        is_due = s->rows && thread_index() && take_states(&s->states);
    } while (team_any(is_due));
    return bits;
}

PORTABLE uint32_t count_header_bytes(uint32_t count) {
    return count < 128 ? 1 : count < 0x7F00 ? 2 : 3;
}

// The tables are chosen.
PORTABLE sequences_section measure_sequences(uint32_t count, const encode_slot *slot) {
    encode_shared *shared = team_memory();
    sequences_section s = {count, count_header_bytes(count), 0, {{0, 0, 0}}, 0};
    if (!count) return s;
    uint32_t rows = rows_for(count), last_bits = 0;
    s.rows = least32(count - least32(count, thread_index() * rows), rows);
    for (uint32_t code = 0; code < 3; code++) {
        last_bits += shared->tables[code].accuracy;
        s.size_bytes += shared->descriptions[code].size_bytes;
    }
    uint32_t bits = settle_states(&s, slot);
    for (uint32_t row = 0; row < s.rows; row++)
        bits += (uint32_t)(slot->extra_bits[place_of_row(row)] >> 56);
    team_sums sums = sum_over_encoder(bits);
    s.bit = sums.before;
    s.size_bytes += 1 + (sums.total + last_bits) / 8 + 1; // the modes, and the stream with its mark
    return s;
}

PORTABLE void put_state(bit_writer *w, fse_states states, uint32_t code) {
    bit_field state = low_bits(states.of[code], team_memory()->tables[code].accuracy);
    put_bits(w, state.value, state.count);
}

PORTABLE void write_rows(const sequences_section *s, uint32_t at, encode_slot *slot) {
    bit_writer w = writer_at(slot, 8 * at + s->bit);
    fse_states states = s->states;
    uint64_t next_extra = s->rows ? slot->extra_bits[thread_index()] : 0;
    uint32_t next_symbols = s->rows ? slot->symbols[thread_index()] : 0;
    for (uint32_t row = 0; row < s->rows; row++) {
        uint64_t extra = next_extra;
        uint32_t symbols = next_symbols, next = place_of_row(least32(row + 1, s->rows - 1));
        next_extra = slot->extra_bits[next];
        next_symbols = slot->symbols[next];
        if (sheds_bits(row)) {
            bit_field shed = encode_symbols(&states, symbols);
            put_bits(&w, shed.value, shed.count);
        }
        uint32_t count = (uint32_t)(extra >> 56);
        put_bits(&w, (uint32_t)extra, least32(count, 32));
        if (count > 32) put_bits(&w, (uint32_t)(extra << 8 >> 40), count - 32);
    }
    if (thread_index() == (s->count - 1) / rows_for(s->count)) {
        put_state(&w, states, CODE_MATCH_LENGTH);
        put_state(&w, states, CODE_OFFSET);
        put_state(&w, states, CODE_LITERAL_LENGTH);
        put_bits(&w, 1, 1);
    }
    end_bits(&w);
}

PORTABLE void write_sequences(const sequences_section *s, uint32_t at, encode_slot *slot) {
    const table_description *d = team_memory()->descriptions;
    uint32_t count = s->count, header_bytes = count_header_bytes(count);
    uint32_t header = header_bytes == 1   ? count
                      : header_bytes == 2 ? (128 + (count >> 8)) | (count & 255) << 8
                                          : 255 | (count - 0x7F00) << 8;
    at = put_number(slot, at, header, header_bytes);
    if (!count) return;
    at = put_number(slot, at, d[0].mode << 6 | d[1].mode << 4 | d[2].mode << 2, 1);
    for (uint32_t code = 0; code < 3; code++)
        at = put_bytes(slot, at, d[code].bytes, d[code].size_bytes);
    write_rows(s, at, slot);
}
