// Takes one block through the encoder's steps, by the whole team, and picks its type.
#pragma once

#include "zstd/encode/literals.cuh"
#include "zstd/encode/sequences.cuh"

typedef struct {
    uint32_t type, stated_bytes; // as in its header
    byte_span content;
} encoded_block;

// What a literal will cost, as far as the counts of the whole block's bytes tell. Huffman's codes
// take a bit at least.
PORTABLE uint32_t likely_literal_cost(uint32_t block_bytes) {
    uint32_t symbol = thread_index(), cost = 0;
    uint32_t count = symbol < MAX_HUFFMAN_SYMBOLS ? team_memory()->byte_counts[symbol] : 0;
    if (count) cost = count * greater32(log2_cost(block_bytes) - log2_cost(count), BIT_COST);
    return sum_over_encoder(cost).total / block_bytes;
}

// Each FSE table has a warp to itself, while the team's second half has the bytes' codes. It ends
// with a barrier.
PORTABLE void build_tables(byte_span literals, uint32_t different, uint32_t sequence_count) {
    encode_shared *shared = team_memory();
    uint32_t code = thread_index() / WARP, byte = thread_index() - MAX_HUFFMAN_SYMBOLS;
    if (wants_huffman(literals, different)) {
        choose_weights(&shared->huffman, different);
        if (code == CODE_WEIGHT) describe_tree(&shared->huffman);
        if (byte < MAX_HUFFMAN_SYMBOLS)
            shared->huffman_codes[byte] = (uint16_t)huffman_code(&shared->huffman, byte);
    }
    if (code < CODE_WEIGHT && sequence_count)
        choose_sequence_table(&shared->tables[code], &shared->descriptions[code], code,
                              shared->symbol_counts[code], sequence_count);
    team_sync();
}

// Gives the number of sequences. If there are any, the literals and their counts are replaced.
PORTABLE uint32_t find_sequences(const encode_job *job, block_source source, byte_span *literals,
                                 encode_slot *slot) {
    uint32_t literal_cost = likely_literal_cost(literals->size_bytes);
    ROLLED
    for (uint32_t i = 0; i < job->search_count; i++)
        search_block(&job->searches[i], source, !i, slot);
    team_sync();
    uint32_t piece_count = parse_segment(source, literal_cost, slot);
    team_sync();
    segment_total all = join_segments(source, piece_count, slot);
    team_sync();
    if (!all.sequences) return 0;
    *literals = span_of(slot->literals, all.literals);
    count_bytes(*literals);
    return all.sequences;
}

// The content is the input's own bytes, or is in the slot. A barrier is due before it is read.
PORTABLE encoded_block encode_block(const encode_job *job, block_source source, bool may_be_run,
                                    encode_slot *slot) {
    uint32_t size_bytes = source.window.size_bytes - source.start;
    byte_span bytes = span_of(source.window.at + source.start, size_bytes), left = bytes;
    encoded_block raw = {BLOCK_RAW, size_bytes, bytes};
    if (!size_bytes) return raw;
    prefetch_span(bytes);
    count_bytes(bytes);
    bool is_run = team_memory()->byte_counts[*bytes.at] == size_bytes;
    encoded_block run = {BLOCK_RLE, size_bytes, span_of(bytes.at, 1)};
    if (is_run && may_be_run) return run;

    uint32_t count = job->search_count && !is_run ? find_sequences(job, source, &left, slot) : 0;
    uint32_t different = rank_bytes();
    build_tables(left, different, count);
    literals_section literals = measure_literals(left, different);
    sequences_section sequences = measure_sequences(count, slot);
    uint32_t literal_bytes = literals.header_bytes + literals.stored_bytes;
    uint32_t coded_bytes = literal_bytes + sequences.size_bytes;
    if (coded_bytes >= size_bytes) return raw;

    clear_words(slot->coded, (coded_bytes + 3) / 4);
    team_sync();
    write_literals(&literals, slot);
    write_sequences(&sequences, literal_bytes, slot);
    encoded_block coded = {BLOCK_COMPRESSED, coded_bytes, span_of(slot->coded, coded_bytes)};
    return coded;
}
