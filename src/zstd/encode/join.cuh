// Turns the segments' pieces into a block's sequences and literals, by the whole team.
//
// Pieces of one offset that meet at a border are one match, which belongs to the segment where it
// starts. A piece that stays too short for a match is left to the literals.
#pragma once

#include "zstd/encode/parse.cuh"

// A thread codes this many sequences at least; sequences.cuh says why.
enum { LEAST_ROWS = 32 };

enum { SEGMENT_WORDS = MOST_SEGMENT_BYTES / 32 }; // of a bit for each byte

PORTABLE uint32_t rows_for(uint32_t sequence_count) {
    return greater32((sequence_count + ENCODE_THREADS - 1) / ENCODE_THREADS, LEAST_ROWS);
}

typedef struct {
    const match_piece *pieces; // ENCODE_THREADS apart
    uint32_t count, segment_bytes;
    uint32_t first;        // 1 if the first piece goes on from the segment before
    uint32_t beyond_bytes; // of the last piece's match, in later segments
} segment_pieces;

// Whether the segment's last piece goes on in the next.
PORTABLE bool goes_on(uint32_t segment) {
    const segment_edges *own = &team_memory()->edges[segment], *next = own + 1;
    return own->tail_offset && own->tail_offset == next->head_offset &&
           own->tail_bytes + next->head_bytes >= MIN_MATCH_BYTES;
}

// It ends with a barrier.
PORTABLE void show_edges(const segment_pieces *s) {
    segment_edges *edges = team_memory()->edges, own = {0, 0, 0, 0};
    if (!thread_index()) edges[ENCODE_THREADS] = own;
    if (s->count) {
        match_piece head = s->pieces[0], tail = s->pieces[(size_t)(s->count - 1) * ENCODE_THREADS];
        own.head_offset = head.start ? 0 : head.offset;
        own.head_bytes = head.end;
        own.tail_offset = tail.end == s->segment_bytes ? tail.offset : 0;
        own.tail_bytes = (uint16_t)(tail.end - tail.start);
    }
    edges[thread_index()] = own;
    team_sync();
}

// In a long repeat many offsets hold, and each thread may have found another. So a first piece
// takes that of the match which the repeat began with, if that gives the same piece.
PORTABLE void follow_earlier_match(block_source source, match_piece *head) {
    const segment_edges *edges = team_memory()->edges, *own = &edges[thread_index()];
    if (own == edges || !own->head_offset || !own[-1].tail_offset) return;
    const segment_edges *first = own - 1;
    while (first > edges && first->tail_bytes == source.segment_bytes && first[-1].tail_offset)
        first--;
    if (first->tail_offset == own->head_offset) return;
    uint32_t start = source.start + thread_index() * source.segment_bytes;
    uint32_t limit = least32(start + source.segment_bytes, source.window.size_bytes);
    if (match_end(source.window, start, first->tail_offset, limit) == start + own->head_bytes)
        head->offset = first->tail_offset;
}

PORTABLE segment_pieces meet_neighbours(block_source source, encode_slot *slot, uint32_t count) {
    const segment_edges *edges = team_memory()->edges;
    segment_pieces s = {&slot->pieces[0][thread_index()], count, source.segment_bytes, 0, 0};
    show_edges(&s);
    follow_earlier_match(source, &slot->pieces[0][thread_index()]);
    team_sync();
    show_edges(&s);
    s.first = thread_index() && goes_on(thread_index() - 1);
    for (uint32_t segment = thread_index(); s.first < count && goes_on(segment);) {
        s.beyond_bytes += edges[++segment].head_bytes;
        if (edges[segment].head_bytes < s.segment_bytes) break;
    }
    return s;
}

typedef struct {
    uint32_t start, end, offset; // the places count from the block's start
} whole_match;

// As one word, since taking it apart would wait for the load.
PORTABLE uint64_t load_piece(const segment_pieces *s, uint32_t index) {
    return index < s->count ? *(const uint64_t *)&s->pieces[(size_t)index * ENCODE_THREADS] : 0;
}

// `next` is the piece at that index, and is replaced by the one after, which loads meanwhile. The
// offset is 0 if the match is too short.
PORTABLE whole_match take_piece(const segment_pieces *s, uint32_t index, uint64_t *next) {
    match_piece piece = {(uint32_t)*next, (uint16_t)(*next >> 32), (uint16_t)(*next >> 48)};
    *next = load_piece(s, index + 1);
    uint32_t base = thread_index() * s->segment_bytes;
    whole_match m = {base + piece.start,
                     base + piece.end + (index + 1 == s->count ? s->beyond_bytes : 0),
                     piece.offset};
    if (m.end - m.start < MIN_MATCH_BYTES) m.offset = 0;
    return m;
}

// Within this thread's segment.
PORTABLE void mark_not_literal(uint32_t start, uint32_t end) {
    uint32_t *bits = team_memory()->literal_bits[thread_index()];
    for (uint32_t count; start < end; start += count) {
        count = least32(end - start, 32 - start % 32);
        bits[start / 32] &= ~(~0U >> (32 - count) << start % 32);
    }
}

// It also marks the segment's literals.
PORTABLE segment_total total_of_segment(const segment_pieces *s, uint32_t block_bytes) {
    uint32_t *bits = team_memory()->literal_bits[thread_index()];
    uint32_t base = thread_index() * s->segment_bytes;
    segment_total total = {0, 0, 0, {0, 0, 0}};
    for (uint32_t i = 0; i < SEGMENT_WORDS; i++) bits[i] = ~0U;
    mark_not_literal(least32(block_bytes - least32(base, block_bytes), s->segment_bytes),
                     MOST_SEGMENT_BYTES);
    if (s->first) mark_not_literal(0, s->pieces[0].end);
    uint64_t next = load_piece(s, s->first);
    for (uint32_t i = s->first; i < s->count; i++) {
        whole_match m = take_piece(s, i, &next);
        if (!m.offset) continue;
        mark_not_literal(m.start - base, least32(m.end - base, s->segment_bytes));
        use_offset(total.offsets, m.offset);
        total.sequences++;
        total.end = m.end;
    }
    for (uint32_t i = 0; i < SEGMENT_WORDS; i++) total.literals += count_ones(bits[i]);
    return total;
}

PORTABLE segment_total add_totals(segment_total earlier, segment_total later) {
    earlier.sequences += later.sequences;
    earlier.literals += later.literals;
    earlier.end = greater32(earlier.end, later.end);
    UNROLLED
    for (uint32_t i = 0; i < 3; i++) use_offset(earlier.offsets, later.offsets[2 - i]);
    return earlier;
}

// Leaves in `totals` what each segment comes to with all before it.
PORTABLE void scan_totals(segment_total total) {
    segment_total *totals = team_memory()->totals;
    for (uint32_t distance = 1;; distance *= 2) {
        totals[thread_index()] = total;
        team_sync();
        if (distance == ENCODE_THREADS) return;
        if (thread_index() >= distance)
            total = add_totals(totals[thread_index() - distance], total);
        team_sync();
    }
}

// RFC 8878, 3.1.1.5. An offset that is among the latest is always coded as a repeat, so these are
// simply the last three that differ. Those from before the block are unknown, and so never used.
PORTABLE uint32_t offset_value(const uint32_t *offsets, uint32_t offset, bool has_literals) {
    if (offset == offsets[0]) return 1; // which has literals, or it would be the same match
    if (offset == offsets[1]) return 1 + has_literals;
    if (offset == offsets[2]) return 2 + has_literals;
    return !has_literals && offset + 1 == offsets[0] ? 3 : offset + 3;
}

PORTABLE void store_sequence(encode_slot *slot, uint32_t place, uint32_t literal_length,
                             uint32_t length, uint32_t offset) {
    uint32_t symbols[3] = {literal_length_code(literal_length), highest_bit(offset),
                           match_length_code(length)};
    uint32_t literal_entry = literal_length_codes[symbols[CODE_LITERAL_LENGTH]];
    uint32_t match_entry = match_length_codes[symbols[CODE_MATCH_LENGTH]];
    uint32_t offset_bits = symbols[CODE_OFFSET];
    uint64_t extra = low_bits(offset, offset_bits).value;
    extra = extra << (match_entry & 255) | (length - (match_entry >> 8));
    extra = extra << (literal_entry & 255) | (literal_length - (literal_entry >> 8));
    slot->extra_bits[place] = extra | (uint64_t)(offset_bits + match_entry + literal_entry) << 56;
    slot->symbols[place] = symbols[0] | symbols[1] << 8 | symbols[2] << 16;
    UNROLLED
    for (uint32_t code = 0; code < 3; code++)
        (void)atomic_add(&team_memory()->symbol_counts[code][symbols[code]], 1U);
}

// They are stored as they are coded: from the last, with a run of rows for each thread.
PORTABLE void store_sequences(const segment_pieces *s, segment_total before, uint32_t all,
                              encode_slot *slot) {
    uint32_t rows = rows_for(all), later = all - before.sequences;
    uint32_t row = later % rows, coder = later / rows;
    uint64_t next = load_piece(s, s->first);
    for (uint32_t i = s->first; i < s->count; i++) {
        whole_match m = take_piece(s, i, &next);
        if (!m.offset) continue;
        if (!row--) row = rows - 1, coder--;
        store_sequence(slot, row * ENCODE_THREADS + coder, m.start - before.end, m.end - m.start,
                       offset_value(before.offsets, m.offset, m.start > before.end));
        use_offset(before.offsets, m.offset);
        before.end = m.end;
    }
}

// A warp goes through its threads' segments together, so that its accesses are neighbours.
PORTABLE void gather_literals(block_source source, encode_slot *slot) {
    const encode_shared *shared = team_memory();
    uint32_t lane = lane_index(), first = thread_index() - lane;
    uint32_t count = first ? shared->totals[first - 1].literals : 0;
    for (uint32_t segment = first; segment < first + WARP; segment++) {
        if (count == shared->totals[segment].literals) continue;
        const uint8_t *from =
            source.window.at + (source.start + segment * source.segment_bytes + lane);
        // All loads come first, since none may pass a store.
        uint8_t bytes[SEGMENT_WORDS];
        UNROLLED
        for (size_t i = 0; i < SEGMENT_WORDS; i++)
            bytes[i] = shared->literal_bits[segment][i] >> lane & 1 ? from[32 * i] : 0;
        UNROLLED
        for (uint32_t i = 0; i < SEGMENT_WORDS; i++) {
            uint32_t bits = shared->literal_bits[segment][i];
            if (bits >> lane & 1)
                slot->literals[count + count_ones(bits & lanes_below(lane))] = bytes[i];
            count += count_ones(bits);
        }
    }
}

// Gives what the block comes to, and counts its symbols. A barrier is due before and after.
PORTABLE segment_total join_segments(block_source source, uint32_t piece_count, encode_slot *slot) {
    encode_shared *shared = team_memory();
    for (uint32_t code = 0; code < 3; code++) clear_words(shared->symbol_counts[code], SYMBOL_ROOM);
    segment_pieces s = meet_neighbours(source, slot, piece_count);
    scan_totals(total_of_segment(&s, source.window.size_bytes - source.start));
    segment_total all = shared->totals[ENCODE_THREADS - 1], before = {0, 0, 0, {0, 0, 0}};
    if (!all.sequences) return all;
    if (thread_index()) before = shared->totals[thread_index() - 1];
    store_sequences(&s, before, all.sequences, slot);
    gather_literals(source, slot);
    return all;
}
