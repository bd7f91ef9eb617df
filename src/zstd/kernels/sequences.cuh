// Decodes the sequences of a group of blocks (RFC 8878, 3.1.1.3.2), a warp's worth at each step.
//
// Only the three states and the cursor are serial. The team's first warp follows them, with a lane
// for each block, and leaves marks. Each block also has a helper warp, which is a step behind: it
// turns the marks into sequences, a lane for each, and keeps the block's ring of bits filled.
#pragma once

#include "zstd/kernels/bitstream.cuh"
#include "zstd/kernels/fse_table.cuh"

// A sequence is stored as its offset, and where its literals and its output end within the block.
enum { POSITION_BITS = 17, POSITION_MASK = (1 << POSITION_BITS) - 1 };

PORTABLE uint64_t pack_sequence(uint32_t offset, uint32_t literals_end, uint32_t end) {
    return (uint64_t)offset << 2 * POSITION_BITS | (uint64_t)literals_end << POSITION_BITS |
           (end - 1);
}

// The repeat offsets before a block are not known yet. An offset from INHERITED on stands for one
// of them: its number is in bits 16 and 17, and the low bits count down from 0xFFFF as it is
// lessened.
enum { INHERITED = (1 << 30) - (1 << 18) };

PORTABLE uint32_t inherited_offset(uint32_t number) {
    return INHERITED + (number << 16) + 0xFFFF;
}

PORTABLE uint32_t actual_offset(uint32_t offset, const uint32_t *repeats) {
    if (offset < INHERITED) return offset;
    uint32_t repeat = offset & 1 << 17 ? repeats[2] : offset & 1 << 16 ? repeats[1] : repeats[0];
    return repeat - (~offset & 0xFFFF);
}

// ---- The serial part ----

typedef struct {
    uint32_t cursor, literal_length, offset, match_length;
} sequence_states;

PORTABLE uint32_t ring_bits(const sequence_slot *slot, uint32_t cursor) {
    const uint32_t *words = slot->ring + cursor / 32 % SEQUENCE_RING_WORDS;
    return shift_in(words[0], words[1], cursor);
}

PORTABLE sequence_states first_states(const sequence_slot *slot) {
    const uint32_t *widths = slot->accuracies;
    uint32_t bits = ring_bits(slot, slot->cursors[1]);
    sequence_states s = {
        slot->cursors[1] + widths[0] + widths[1] + widths[2],
        shift_in(0, bits, widths[0]),
        shift_in(0, bits << widths[0], widths[1]),
        shift_in(0, bits << widths[0] << widths[1], widths[2]),
    };
    return s;
}

// The entries and the bits are loaded side by side, so a sequence waits for memory once. Any bits
// lead to states within the tables, so running past the last sequence does no harm.
PORTABLE void mark_sequences(sequence_slot *slot, sequence_states *s, uint32_t half) {
    UNROLLED
    for (uint32_t i = 0; i < WARP; i++) {
        uint32_t literal = slot->literal_lengths[s->literal_length];
        uint32_t match = slot->match_lengths[s->match_length];
        uint32_t offset = slot->offsets[s->offset];
        const uint32_t *words = slot->ring + s->cursor / 32 % SEQUENCE_RING_WORDS;
        uint32_t first = shift_in(words[0], words[1], s->cursor);
        uint32_t second = shift_in(words[1], words[2], s->cursor);
        uint32_t third = shift_in(words[2], words[3], s->cursor);

        uint32_t sums = literal + match + offset, extra_bits = pick_bytes(sums, 0, 0x4441);
        uint32_t bits = shift_in(shift_in_at_most_32(first, second, extra_bits),
                                 shift_in_at_most_32(second, third, extra_bits),
                                 (uint32_t)greatest((int32_t)extra_bits - 32, 0));
        s->literal_length = shift_in(literal >> ENTRY_PREFIX_SHIFT, bits, literal);
        s->match_length = shift_in(match >> ENTRY_PREFIX_SHIFT, shift_in(bits, 0, literal), match);
        s->offset =
            shift_in(offset >> ENTRY_PREFIX_SHIFT, shift_in(bits, 0, literal + match), offset);

        sequence_mark mark = {s->cursor,
                              pick_bytes(pick_bytes(literal, offset, 0x0062), match, 0x0610)};
        slot->marks[half][i] = mark;
        s->cursor += extra_bits + (sums & 255);
    }
    slot->cursors[half] = s->cursor;
}

// ---- The helpers ----

typedef struct {
    bitstream stream;
    uint64_t *sequences;
    uint32_t loaded_words, literals_end, end, repeats[3];
    uint32_t literal_count, limit_bytes;
    bool is_corrupt, is_too_far;
} sequence_helper;

// Enough for the step that is under way and the next, at 89 bits a sequence, and for the first
// states and the words that are loaded ahead.
enum { RING_LEAD_WORDS = 2 * 89 + 6 };

PORTABLE void fill_ring(sequence_slot *slot, sequence_helper *h, uint32_t cursor) {
    ROLLED
    for (; h->loaded_words < cursor / 32 + RING_LEAD_WORDS; h->loaded_words += WARP) {
        uint32_t index = h->loaded_words + lane_index(), place = index % SEQUENCE_RING_WORDS;
        if (has_word(&h->stream, index + 2 * WARP)) prefetch(h->stream.top - (index + 2 * WARP));
        uint32_t word = stream_word(&h->stream, index);
        slot->ring[place] = word;
        if (place < 3) slot->ring[SEQUENCE_RING_WORDS + place] = word;
    }
}

// What a sequence does with the repeat offsets: it takes one of the three, or the first less one.
enum { REPEAT_FIRST_LESS_ONE = 3, REPEAT_NONE = 4 };

// Until it is known, an offset has this bit, the lane that it copies, and a byte that counts down.
#define COPIES_LANE 0x80000000U

// 3.1.1.5 for a warp's worth at once. The first repeat offset is always the latest sequence's. The
// second is what the first was before the latest sequence that changed any, and the third is what
// the second was before the latest that moved all. So two ballots tell each lane what it copies.
PORTABLE uint32_t resolve_repeats(uint32_t *repeats, uint32_t choice, uint32_t offset) {
    uint32_t changers = warp_ballot(choice > 0), movers = warp_ballot(choice > 1);
    if (choice != REPEAT_NONE) {
        uint32_t wanted = choice == REPEAT_FIRST_LESS_ONE ? 0 : choice;
        uint32_t earlier = lanes_below(lane_index());
        if (wanted == 2 && movers & earlier) {
            earlier = lanes_below(highest_bit(movers & earlier));
            wanted = 1;
        }
        if (wanted == 1 && changers & earlier) {
            earlier = lanes_below(highest_bit(changers & earlier));
            wanted = 0;
        }
        offset = wanted == 2 ? repeats[2] : wanted == 1 ? repeats[1] : repeats[0];
        if (!wanted && changers & earlier)
            offset = COPIES_LANE | highest_bit(changers & earlier) << 8 | 255;
        offset -= choice == REPEAT_FIRST_LESS_ONE;
    }
    ROLLED
    for (uint32_t reach = 1; reach < WARP && warp_ballot(offset >= COPIES_LANE); reach *= 2) {
        uint32_t copied = warp_read(offset, offset >> 8 & 31);
        if (offset >= COPIES_LANE) offset = copied - (~offset & 255);
    }

    uint32_t first_before = warp_read_below(offset, 1);
    if (!lane_index()) first_before = repeats[0];
    uint32_t before_mover = changers & lanes_below(highest_bit(movers | 1));
    uint32_t third = warp_read(first_before, highest_bit(before_mover | 1));
    uint32_t second = warp_read(first_before, highest_bit(changers | 1));
    if (movers) repeats[2] = before_mover ? third : repeats[1];
    if (changers) repeats[1] = second;
    repeats[0] = warp_read(offset, WARP - 1);
    return offset;
}

PORTABLE void expand_marks(const sequence_slot *slot, sequence_helper *h, uint32_t step,
                           uint32_t count) {
    uint32_t index = step * WARP + lane_index();
    sequence_mark mark = slot->marks[step % 2][lane_index()];
    uint32_t literal_code = literal_length_codes[mark.symbols & ENTRY_SYMBOL_MASK];
    uint32_t offset_bits = mark.symbols >> 8 & ENTRY_SYMBOL_MASK;
    uint32_t match_code = match_length_codes[mark.symbols >> 16 & ENTRY_SYMBOL_MASK];
    uint32_t value = shift_in(1, ring_bits(slot, mark.cursor), offset_bits);
    uint32_t bits = ring_bits(slot, mark.cursor + offset_bits);
    uint32_t match_length = (match_code >> 8) + shift_in(0, bits, match_code);
    uint32_t literal_length =
        (literal_code >> 8) + shift_in(0, shift_in(bits, 0, match_code), literal_code);
    uint32_t end_cursor = mark.cursor + offset_bits + ((match_code + literal_code) & 255);
    if (index + 1 == count && end_cursor != h->stream.end_cursor) h->is_corrupt = true;

    uint32_t choice = value > 3 ? (uint32_t)REPEAT_NONE : value - (literal_length != 0);
    if (index >= count) literal_length = match_length = choice = value = 0;
    if (value > NOSTALL_ZSTD_MAX_DISTANCE + 3) h->is_too_far = true;
    uint32_t offset = resolve_repeats(h->repeats, choice, value - 3);
    uint32_t literals_end = h->literals_end + warp_running_sum(literal_length);
    uint32_t end = h->end + warp_running_sum(literal_length + match_length);
    h->literals_end = warp_read(literals_end, WARP - 1);
    h->end = warp_read(end, WARP - 1);
    if (offset - 1 >= 1U << 30 || end > h->limit_bytes) h->is_corrupt = true;
    if (index < count && h->sequences)
        GLOBAL(uint64_t *, h->sequences)[index] = pack_sequence(offset, literals_end, end);
}

// Builds the tables, and sets the slot's count, which is 0 for a missing or corrupt block.
PORTABLE void start_helper(sequence_slot *slot, sequence_helper *h, const zstd_block *block) {
    if (!lane_index()) slot->count = 0;
    if (!block) return;
    const block_sections *s = &block->sections;
    uint32_t start = slot->starts[3];
    h->is_corrupt =
        !slot->starts[0] || !slot->starts[1] || !slot->starts[2] || !start ||
        !open_bitstream(&h->stream, s->modes + start, (uint32_t)(s->end - s->modes) - start);
    if (h->is_corrupt) return;
    ROLLED
    for (uint32_t code = 0; code < 3; code++) {
        uint32_t *table = code == CODE_LITERAL_LENGTH ? slot->literal_lengths
                          : code == CODE_OFFSET       ? slot->offsets
                                                      : slot->match_lengths;
        build_table_by_warp(table, code, slot->counts[code], slot->ends, slot->accuracies[code]);
    }
    h->sequences = block->sequences;
    h->literal_count = s->literal_count;
    h->limit_bytes = block->limit_bytes;
    UNROLLED
    for (uint32_t i = 0; i < 3; i++) h->repeats[i] = inherited_offset(i);
    fill_ring(slot, h, h->stream.first_cursor);
    if (lane_index()) return;
    slot->count = s->sequence_count;
    slot->cursors[1] = h->stream.first_cursor;
}

PORTABLE void finish_helper(const sequence_helper *h, zstd_block *block) {
    uint32_t size_bytes = h->end + h->literal_count - h->literals_end;
    if (h->is_too_far && block->has_long_window)
        fail_input(block->input, NOSTALL_ZSTD_WINDOW_TOO_LARGE);
    else if (h->is_corrupt || h->is_too_far || h->literals_end > h->literal_count ||
             size_bytes > h->limit_bytes)
        fail_input(block->input, NOSTALL_ZSTD_CORRUPT);
    if (lane_index()) return;
    block->size_bytes = size_bytes;
    UNROLLED
    for (uint32_t i = 0; i < 3; i++) block->repeats[i] = h->repeats[i];
}

// ---- The group ----

// Parts 0 to 2 read that table's counts, and part 3 finds the bitstream. A start of 0 tells of a
// failure.
PORTABLE void prepare_part(sequence_slot *slot, const zstd_block *block, uint32_t part) {
    const uint8_t *modes = part < 3 ? block->tables[part] : block->sections.modes;
    // A description in an earlier block is held to that block's end when that is decoded.
    uint32_t size_bytes =
        (uint32_t)least64((uint64_t)(block->sections.end - modes), MAX_BLOCK_BYTES);
    uint32_t start = skip_descriptions(modes, size_bytes, part);
    if (start && part < 3 &&
        !read_sequence_counts(part, mode_of(modes, part), modes + start, size_bytes - start,
                              slot->counts[part], &slot->accuracies[part]))
        start = 0;
    slot->starts[part] = start;
}

PORTABLE uint32_t group_size(void) {
    return team_size() / WARP - 1;
}

// By the whole team, for the blocks of the list from `first` on.
PORTABLE void decode_sequences(const zstd_arena *arena, uint32_t first) {
    entropy_slot *slots = (entropy_slot *)shared_body();
    uint32_t thread = thread_index();
    if (thread < 4 * group_size()) {
        const zstd_block *block = list_block(arena, LIST_SEQUENCES, first + thread / 4);
        if (block) prepare_part(&slots[thread / 4].sequences, block, thread % 4);
    }
    team_sync();

    bool is_helper = thread >= WARP;
    uint32_t member = is_helper ? thread / WARP - 1 : least32(thread, group_size() - 1);
    sequence_slot *slot = &slots[member].sequences;
    zstd_block *block = is_helper ? list_block(arena, LIST_SEQUENCES, first + member) : NULL;
    sequence_helper helper = {{NULL, 0, 0, 0}, NULL, 0, 0, 0, {0, 0, 0}, 0, 0, false, false};
    if (is_helper) start_helper(slot, &helper, block);
    team_sync();

    uint32_t count = is_helper || thread == member ? slot->count : 0, most = 0;
    for (uint32_t i = 0; i < group_size(); i++)
        if (slots[i].sequences.count > most) most = slots[i].sequences.count;
    sequence_states states = {0, 0, 0, 0};
    if (!is_helper && count) states = first_states(slot);
    for (uint32_t step = 0; step * WARP < most + WARP; step++) {
        if (!is_helper) {
            if (step * WARP < count) mark_sequences(slot, &states, step % 2);
        } else if (step && (step - 1) * WARP < count) {
            expand_marks(slot, &helper, step - 1, count);
            warp_sync();
            fill_ring(slot, &helper, slot->cursors[(step - 1) % 2]);
        }
        team_sync();
    }
    if (block) finish_helper(&helper, block);
}
