// What the host and the kernels agree on: the one argument of every kernel, and what is in scratch.
//
// A batch is decoded in rounds. Each takes as many blocks of each input as the arena has room for:
//   plan       walks the headers, and gives each block a descriptor and room for what follows
//   entropy    decodes the literals and the sequences of all blocks at once
//   place      scans the blocks' sizes and repeat offsets
//   execute    writes the output, with a team of threads for each input
//   fill, jump do that for a wide input: a team for each block, then pointer jumping between blocks
//   verify     checks the frames that ended
// The host cannot know how many rounds the data needs, so it queues enough for any likely input,
// and an empty round costs microseconds. `finish` decodes what is left even then, and reports.
#pragma once

#include "zstd/format/frame.h"
#include "zstd/format/huffman.h"

// Those of the second line are explained in the job.h of encode/, lz4/ and verdict/.
// clang-format off
#define ZSTD_KERNELS(X)                                                                 \
    X(begin) X(plan) X(entropy) X(place) X(execute) X(fill) X(jump) X(verify) X(finish) \
    X(number) X(compress) X(seal) X(lz4) X(relay) X(judge)
// clang-format on

enum { WARP = 32 };

typedef struct zstd_block zstd_block;

// A trained dictionary's tables, described as a block would. Each has room to be read past its end.
typedef struct {
    uint8_t tree[256], modes[384];
} dictionary_tables;

// All zeroes is none.
typedef struct {
    const uint8_t *end;              // of its content
    const dictionary_tables *tables; // NULL if it is raw, and then it has no `repeats` either
    uint32_t content_bytes, id, repeats[3];
} gpu_dictionary;

// What a frame has for that table before its first block, or NULL.
PORTABLE const uint8_t *first_table(const gpu_dictionary *d, uint32_t code) {
    if (!d->tables) return NULL;
    return code == CODE_WEIGHT ? d->tables->tree : d->tables->modes;
}

PORTABLE uint32_t first_repeat(const gpu_dictionary *d, uint32_t number) {
    return d->tables ? d->repeats[number] : number ? 4 * number : 1;
}

typedef struct {
    frame_walker walker;
    const uint8_t *tables[4]; // as in zstd_block, for the next one
    uint8_t *output;
    uint64_t capacity_bytes, decoded_bytes, frame_start;
    uint32_t repeats[3];
    nostall_zstd_status status;
    uint32_t likely_block_bytes; // from the last round
    bool is_wide;
    // Of this round:
    zstd_block *first_block;
    uint64_t round_start;
    uint32_t *cells; // of a wide input, one for each byte from round_start on
    uint32_t promised_cells;
} zstd_input;

struct __attribute__((aligned(16))) zstd_block {
    zstd_input *input;
    zstd_block *next;
    const uint8_t *header;
    block_sections sections;
    // By CODE_...: the `modes` of the block that describes that table, and last the Huffman tree.
    const uint8_t *tables[4];
    uint64_t *sequences; // followed by the decoded literals
    uint64_t content_bytes, start, frame_start;
    uint32_t limit_bytes, size_bytes;
    // `entropy` leaves those after the block, and `place` swaps them for those before it.
    uint32_t repeats[3];
    uint8_t run_count; // descriptors that lie one after another from this one
    bool is_first, is_last, has_checksum, has_long_window;
};

// Where a block describes that table itself, or NULL.
PORTABLE const uint8_t *own_table(const block_sections *s, uint32_t code) {
    if (code == CODE_WEIGHT) return s->literals_type == LITERALS_HUFFMAN ? s->literals : NULL;
    return s->sequence_count && mode_of(s->modes, code) != MODE_REPEAT ? s->modes : NULL;
}

PORTABLE bool needs_table(const block_sections *s, uint32_t code) {
    return code == CODE_WEIGHT ? s->literals_type >= LITERALS_HUFFMAN : s->sequence_count > 0;
}

// A cell below this is a byte. Any other is this plus the index of an earlier cell that it equals.
enum { FIRST_LINK = 256 };

// ---- The arena ----

// Lists of blocks, from which the kernels take their work in order.
enum { LIST_SEQUENCES, LIST_LITERALS, LIST_NARROW, LIST_WIDE, LIST_CHECKSUMS, LIST_COUNT };
enum { TURN_ENTROPY, TURN_EXECUTE, TURN_FILL, TURN_JUMP, TURN_VERIFY, TURN_COUNT };

typedef struct __attribute__((aligned(128))) {
    // Blocks grow from the arena's start, and cells from its end. Both are promised beforehand.
    unsigned long long promised_bytes, block_bytes, cell_bytes;
    uint32_t lengths[LIST_COUNT], turns[TURN_COUNT];
} zstd_counters;

typedef struct {
    zstd_counters *counters;
    uint32_t *lists; // of list_capacity each, as offsets into `bytes`
    uint8_t *bytes;
    uint32_t size_bytes, list_capacity;
} zstd_arena;

enum {
    ARENA_GRAIN = 128,
    MIN_BLOCK_COST = 512, // which bounds the lists
    // Of the arena for a decoded byte, at worst: a sequence takes 8 bytes and gives 3.
    NARROW_COST = 3,
    WIDE_COST = NARROW_COST + sizeof(uint32_t),
    INPUT_COST = 2 * MIN_BLOCK_COST,
};

// Lays out two sets of counters, the lists and the arena in `size_bytes`, which is under 4 GiB.
PORTABLE zstd_arena arena_in(uint8_t *memory, uint32_t size_bytes) {
    uint32_t list_bytes = LIST_COUNT * sizeof(uint32_t);
    uint32_t capacity = (size_bytes - 3 * ARENA_GRAIN) / (MIN_BLOCK_COST + list_bytes);
    uint32_t start = (3 * ARENA_GRAIN - 1 + capacity * list_bytes) / ARENA_GRAIN * ARENA_GRAIN;
    zstd_arena arena = {(zstd_counters *)memory, (uint32_t *)((zstd_counters *)memory + 2),
                        memory + start, capacity * MIN_BLOCK_COST, capacity};
    return arena;
}

// For a batch of one input that is the next blocks of a frame, ending in one that is marked as the
// last. Its output begins with the frame's latest bytes, which count towards its decoded size.
typedef struct {
    const uint8_t *tables[4]; // as in zstd_block; they lie before the input, in its allocation
    uint64_t history_bytes;
    uint32_t block_limit_bytes;
    uint32_t repeats[3]; // those after the input are left here
} zstd_continuation;

// A frame whose checksum `verify` has left for after the decode.
typedef struct {
    const uint8_t *data;
    uint64_t size_bytes;
    uint32_t checksum;
    // Its input's, in the batch:
    nostall_zstd_status *status;
    size_t *decoded_bytes;
} late_frame;

// A smaller frame takes the GPU under half a millisecond.
enum { LEAST_LATE_BYTES = 1 << 20, MOST_LATE_FRAMES = 1024 };

typedef struct {
    uint32_t count; // with those that found no room, and were verified at once
    late_frame frames[MOST_LATE_FRAMES];
} late_frames;

typedef struct {
    nostall_zstd_batch batch;
    zstd_continuation *continuation; // or NULL
    gpu_dictionary dictionary;
    late_frames *late; // or NULL
    zstd_input *inputs;
    zstd_arena arena;
    zstd_counters *next_counters; // which this round clears
    uint8_t *spare;               // the arena's memory, which `finish` shares out anew
    uint32_t spare_bytes_each;
    uint64_t wide_bytes; // an input with a larger capacity is wide
    float share;         // how much of its worst case an input may take in one round
    bool only_measures, verifies, has_preset_statuses, is_first_slice;
} zstd_job;

// ---- Shared memory ----

// It begins with a word through which a thread hands its turn to the others.
enum { SHARED_HEADER_BYTES = 16 };

enum { MAX_GROUP_BLOCKS = 16, SEQUENCE_RING_WORDS = 256, LITERAL_RING_WORDS = 16 };

// Where a sequence's extra bits begin, and its three symbols, a byte each.
typedef struct __attribute__((aligned(8))) {
    uint32_t cursor, symbols;
} sequence_mark;

typedef struct {
    uint32_t literal_lengths[512], offsets[256], match_lengths[512];
    uint32_t ring[SEQUENCE_RING_WORDS + 4]; // the first words are repeated at the end
    union {
        sequence_mark marks[2][WARP];
        struct {
            int16_t counts[3][SYMBOL_ROOM];
            uint16_t ends[SYMBOL_ROOM];
        };
    };
    uint32_t cursors[2]; // after those marks
    uint32_t accuracies[3], starts[4], count;
} sequence_slot;

typedef struct {
    uint16_t table[1 << MAX_CODE_BITS];
    huffman_tree tree;
    uint32_t rings[4][LITERAL_RING_WORDS + 1];
    bool is_valid;
} literal_slot;

// `entropy` has one for each block of a group.
typedef union {
    sequence_slot sequences;
    literal_slot literals;
} entropy_slot;

// ---- Teams ----

enum {
    INPUT_THREADS = 128, // of the kernels that give each input a thread or a warp
    MAX_TEAM_THREADS = 1024,
    MAX_VERIFY_THREADS = 7 * WARP,
    JUMP_THREADS = 256,
    FINISH_THREADS = 2 * WARP,
};

// How many bytes, cells or words a thread has in hand at once.
enum { TILE_ROWS = 8, JUMP_ROWS = 4, VERIFY_ROWS = 4 };

enum {
    JUMP_PIECE_BYTES = JUMP_THREADS * JUMP_ROWS,
    JUMP_PIECES = MAX_BLOCK_BYTES / JUMP_PIECE_BYTES
};

PORTABLE uint32_t team_shared_bytes(uint32_t threads) {
    return SHARED_HEADER_BYTES + threads * TILE_ROWS * 4 + (threads + 1) * 8 +
           threads / WARP * (TILE_ROWS + 1) * 4;
}
