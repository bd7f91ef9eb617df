// What the host and the encoder's kernels agree on: their one argument, scratch and shared memory.
//
//   number   counts the blocks of each input, so that a block's number leads to its input
//   compress has each team take one block after another, and do all of this to it:
//              search.cuh     finds a match for every position, in the block or the bytes before it
//              parse.cuh      chooses among them, with a thread for each segment of the block
//              join.cuh       joins the segments' choices into sequences and literals
//              literals.cuh   codes the literals, with a code from huffman.cuh
//              sequences.cuh  codes the sequences, with tables from tables.cuh
//              frames.cuh     copies the result to its place after the block before it
//   seal     adds the checksums
//
// No block depends on how another was encoded, and no step on the order in which threads run. That
// is why the output is always the same.
#pragma once

#include "zstd/format/frame_encoding.h"
#include "zstd/format/fse_encoding.h"
#include "zstd/format/huffman.h"
#include "zstd/kernels/job.h"

enum {
    ENCODE_THREADS = 512,
    MOST_SEGMENT_BYTES = MAX_BLOCK_BYTES / ENCODE_THREADS,
    MOST_PIECES = MOST_SEGMENT_BYTES / MIN_MATCH_BYTES + 2, // the first and the last may be shorter
    MOST_SEQUENCES = MAX_BLOCK_BYTES / MIN_MATCH_BYTES + ENCODE_THREADS,
    MOST_SEARCHES = 3,
};

// One pass over a block with a hash table.
typedef struct {
    uint32_t hashed_bytes;  // 4 to 8
    uint32_t history_bytes; // before the block; a multiple of ENCODE_THREADS
    uint32_t sparseness;    // one place in 2^sparseness goes into the table
} match_search;

typedef struct {
    uint64_t first_block; // among all of the batch
    // How many of its blocks have their place, modulo 2^PLACED_BITS, and above that where they end.
    uint64_t placed;
} encode_input;

enum { PLACED_BITS = 16 }; // far more blocks than there are teams

// What a segment has of a match. The places count from the segment's start.
typedef struct __attribute__((aligned(8))) {
    uint32_t offset;
    uint16_t start, end;
} match_piece;

// A team's scratch. Arrays with an entry for each thread and row have the rows outermost, so that a
// warp's accesses fall together.
typedef struct __attribute__((aligned(128))) {
    union {
        uint32_t matches[MAX_BLOCK_BYTES];
        struct {
            uint64_t extra_bits[MOST_SEQUENCES]; // with their number in the highest byte
            uint32_t symbols[MOST_SEQUENCES];    // a byte for each CODE_...
        };
    };
    union {
        match_piece pieces[MOST_PIECES][ENCODE_THREADS];
        uint32_t coded[MAX_BLOCK_BYTES / 4];
    };
    uint8_t literals[MAX_BLOCK_BYTES];
} encode_slot;

typedef struct {
    unsigned long long taken, total;
} block_counters;

typedef struct {
    nostall_zstd_encode_batch batch;
    encode_input *inputs;
    block_counters *blocks;
    encode_slot *slots; // one for each team
    match_search searches[MOST_SEARCHES];
    uint32_t search_count;
    bool adds_checksums;
} encode_job;

// ---- Shared memory ----

// Where a segment's pieces touch its neighbours'. An offset of 0 says that none does.
typedef struct {
    uint32_t head_offset, tail_offset;
    uint16_t head_bytes, tail_bytes;
} segment_edges;

// What some neighbouring segments come to.
typedef struct {
    uint32_t sequences, literals;
    uint32_t end;        // of the last match, or 0
    uint32_t offsets[3]; // the latest that differ, or 0
} segment_total;

enum {
    MOST_DIRECT_WEIGHTS = 128,
    MOST_CODED_WEIGHT_BYTES = 127,
    WEIGHT_ACCURACY = 6,
    // Coded weights are written out before it is known whether they fit.
    TREE_ROOM_BYTES = MAX_DESCRIPTION_BYTES + MAX_HUFFMAN_SYMBOLS * WEIGHT_ACCURACY / 8,
};

typedef struct {
    uint8_t weights[MAX_HUFFMAN_SYMBOLS];
    uint32_t max_bits;
    uint32_t description_bytes; // 0 if the format cannot describe it
    uint32_t description[TREE_ROOM_BYTES / 4];
    // Only while the weights are being chosen. `places` are the ranked symbols' in each list.
    uint8_t ranked[MAX_HUFFMAN_SYMBOLS];
    uint32_t ranked_counts[MAX_HUFFMAN_SYMBOLS], lists[2][2 * MAX_HUFFMAN_SYMBOLS];
    uint16_t places[MAX_CODE_BITS][MAX_HUFFMAN_SYMBOLS];
    // Only while they are being described:
    uint32_t weight_counts[SYMBOL_ROOM];
    fse_encoder table;
    bit_field fields[MAX_HUFFMAN_SYMBOLS];
} huffman_encoder;

// As many as leave all within the 64 KiB that every GPU gives a team.
enum { HASH_ENTRIES = 15872 };

typedef struct {
    uint32_t byte_counts[MAX_HUFFMAN_SYMBOLS], symbol_counts[3][SYMBOL_ROOM];
    uint32_t warp_sums[ENCODE_THREADS / WARP];
    uint64_t handed[2]; // by one thread to the others
    union {
        uint32_t hashes[HASH_ENTRIES];
        struct {
            segment_edges edges[ENCODE_THREADS + 1];
            segment_total totals[ENCODE_THREADS];
            // A bit for each byte that is a literal, and a word more to spread the banks.
            uint32_t literal_bits[ENCODE_THREADS][MOST_SEGMENT_BYTES / 32 + 1];
        };
        struct {
            huffman_encoder huffman;
            uint16_t huffman_codes[MAX_HUFFMAN_SYMBOLS];
            uint32_t stream_ends[4];
            fse_encoder tables[3];
            table_description descriptions[3];
            // Of each thread's run of sequences: the states after it, and whether it is plain.
            uint16_t end_states[3][ENCODE_THREADS];
            bool is_plain[3][ENCODE_THREADS + 1];
            uint16_t leaps[3][MAX_FSE_STATES]; // where a plain run leads each state
        };
    };
} encode_shared;

enum { ENCODE_SHARED_BYTES = SHARED_HEADER_BYTES + sizeof(encode_shared) };
