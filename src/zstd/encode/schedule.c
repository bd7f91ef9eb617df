// Chooses the searches of each level, and the number of teams. See job.h.
#include "zstd/encode/schedule.h"

#include <string.h>

#include "base/align.h"
#include "base/numbers.h"

_Static_assert(ENCODE_SHARED_BYTES <= 64 << 10, "compute capability 7.5 gives a team no more");
_Static_assert(ENCODE_THREADS == 2 * MAX_HUFFMAN_SYMBOLS, "huffman.cuh halves the team");
_Static_assert((int)ENCODE_THREADS >= (int)MAX_FSE_STATES, "each state has a thread");

// A table forgets a place once a few times its entries have followed, so the further back a search
// looks, the fewer places it keeps. docs/benchmarks.md has the ratios.
static const match_search searches[][MOST_SEARCHES] = {
    [NOSTALL_ZSTD_LEVEL_DEFAULT] = {{5, 128 << 10, 0}},
    [NOSTALL_ZSTD_LEVEL_STRONG] = {{4, 32 << 10, 0}, {6, 128 << 10, 1}, {8, 512 << 10, 3}},
    [NOSTALL_ZSTD_LEVEL_ENTROPY] = {{0}},
};

enum { TEAMS_FOR_A_MULTIPROCESSOR = 2 }; // as the kernel's registers allow

// A batch of very many inputs is cut into slices, so that their states leave room for the slots.
typedef struct {
    size_t slice_count, teams;
} encode_shape;

static encode_shape shape_of(const encode_settings *s, const nostall_zstd_encode_batch *batch) {
    size_t room_bytes = s->scratch_limit_bytes - ARENA_GRAIN;
    encode_shape shape = {least64(batch->count, room_bytes / 8 / sizeof(encode_input)),
                          (size_t)s->multiprocessors * TEAMS_FOR_A_MULTIPROCESSOR};
    room_bytes -= shape.slice_count * sizeof(encode_input);
    shape.teams = least64(shape.teams, room_bytes / sizeof(encode_slot));
    if (batch->total_bytes)
        shape.teams = least64(shape.teams, batch->total_bytes / MAX_BLOCK_BYTES + batch->count);
    return shape;
}

size_t encode_scratch_bytes(const encode_settings *settings,
                            const nostall_zstd_encode_batch *batch) {
    encode_shape shape = shape_of(settings, batch);
    return shape.teams * sizeof(encode_slot) + ARENA_GRAIN +
           shape.slice_count * sizeof(encode_input);
}

static status schedule_slice(const encode_settings *s, const encode_shape *shape,
                             const encode_job *job, zstd_launcher *launcher, void *state) {
    // `number` uses only the start of the shared memory, so its limit need not be raised.
    zstd_launch number = {ZSTD_KERNEL_number, 1, ENCODE_THREADS,
                          SHARED_HEADER_BYTES + offsetof(encode_shared, hashes)};
    zstd_launch compress = {ZSTD_KERNEL_compress, (uint32_t)shape->teams, ENCODE_THREADS,
                            ENCODE_SHARED_BYTES};
    zstd_launch seal = zstd_checksum_launch(ZSTD_KERNEL_seal, s->multiprocessors, job->batch.count,
                                            job->batch.count);
    TRY(launcher(state, &number, job));
    TRY(launcher(state, &compress, job));
    return s->adds_checksums ? launcher(state, &seal, job) : STATUS_OK;
}

status encode_schedule(const encode_settings *settings, const nostall_zstd_encode_batch *batch,
                       void *scratch, zstd_launcher *launcher, void *state) {
    encode_shape shape = shape_of(settings, batch);
    uint8_t *after_slots = (uint8_t *)scratch + shape.teams * sizeof(encode_slot);
    encode_job job = {
        .inputs = (encode_input *)(after_slots + ARENA_GRAIN),
        .blocks = (block_counters *)after_slots,
        .slots = scratch,
        .adds_checksums = settings->adds_checksums,
    };
    memcpy(job.searches, searches[settings->level], sizeof job.searches);
    while (job.search_count < MOST_SEARCHES && job.searches[job.search_count].hashed_bytes)
        job.search_count++;
    for (size_t first = 0; first < batch->count; first += shape.slice_count) {
        job.batch = (nostall_zstd_encode_batch){
            .count = least64(batch->count - first, shape.slice_count),
            .inputs = batch->inputs + first,
            .input_bytes = batch->input_bytes + first,
            .outputs = batch->outputs + first,
            .capacity_bytes = batch->capacity_bytes + first,
            .encoded_bytes = batch->encoded_bytes + first,
            .statuses = batch->statuses + first,
        };
        TRY(schedule_slice(settings, &shape, &job, launcher, state));
    }
    return STATUS_OK;
}

size_t nostall_zstd_encode_bound(size_t input_bytes) {
    // A frame's header, a block's and a checksum, and then a header for each further block.
    size_t added_bytes = 14 + 3 + 4 + input_bytes / MAX_BLOCK_BYTES * 3;
    return input_bytes + least64(added_bytes, SIZE_MAX - input_bytes);
}
