// Chooses the strategy, the number of rounds and the shape of each launch. See kernels/job.h.
#include "zstd/schedule.h"

#include "base/align.h"
#include "base/numbers.h"
#include "zstd/lz4/job.h"

const char *const zstd_kernel_names[] = {
#define X(name) "nostall_zstd_" #name,
    ZSTD_KERNELS(X)
#undef X
};

enum {
    BEST_GROUP_BLOCKS = 8,
    // What a query of sizes assumes, since it is told no bounds: 32 GiB in full blocks.
    MEASURED_BLOCKS = 65536,
    MEASURING_ROUNDS = 4,
};

#define MAX_ARENA_BYTES (3 * GIB) // its offsets have 32 bits, and its links 31

// What is the same for every slice of a batch. One with very many inputs is cut into slices, so
// that their states leave most of the scratch to the arena.
typedef struct {
    size_t slice_count, states_bytes;
    uint64_t largest_bytes, total_bytes, wide_bytes, worst_bytes;
    uint32_t arena_bytes, spare_bytes_each;
} batch_shape;

static uint64_t pieces_of(uint64_t amount, uint64_t piece) {
    return (amount + piece - 1) / piece;
}

// With its counters and lists.
static uint64_t memory_for_arena(uint64_t size_bytes) {
    uint64_t entries = pieces_of(size_bytes, MIN_BLOCK_COST);
    return round_up(entries * (MIN_BLOCK_COST + LIST_COUNT * sizeof(uint32_t)) + 3 * ARENA_GRAIN,
                    ARENA_GRAIN);
}

// A team keeps one multiprocessor busy, and jumping costs about as much again as executing. So an
// input is wide when a team would still be at it after the whole GPU could have jumped through all.
static uint64_t choose_wide_bytes(const zstd_settings *s, uint64_t total_bytes) {
    if (s->tuning.wide_bytes) return s->tuning.wide_bytes;
    return (uint64_t)max64(MAX_BLOCK_BYTES, (int64_t)(3 * total_bytes / s->multiprocessors));
}

static batch_shape shape_of(const zstd_settings *s, const nostall_zstd_batch *batch,
                            bool only_measures) {
    batch_shape shape = {.wide_bytes = UINT64_MAX};
    shape.slice_count = least64(batch->count, s->scratch_limit_bytes / 8 / sizeof(zstd_input));
    shape.slice_count = least64(shape.slice_count, 1 << 22);
    shape.states_bytes = round_up(shape.slice_count * sizeof(zstd_input), ARENA_GRAIN);
    shape.worst_bytes = shape.slice_count * INPUT_COST;
    if (only_measures) {
        shape.total_bytes = (uint64_t)MEASURED_BLOCKS * MAX_BLOCK_BYTES;
        shape.worst_bytes += (uint64_t)MEASURED_BLOCKS * MIN_BLOCK_COST;
    } else {
        // A bound that is far too high must not queue rounds without end.
        shape.largest_bytes = least64(batch->largest_bytes, s->memory_bytes);
        shape.total_bytes = least64(shape.slice_count * shape.largest_bytes, s->memory_bytes);
        if (batch->total_bytes) shape.total_bytes = least64(shape.total_bytes, batch->total_bytes);
        shape.wide_bytes = choose_wide_bytes(s, shape.total_bytes);
        if (shape.largest_bytes <= shape.wide_bytes) shape.wide_bytes = UINT64_MAX;
        shape.worst_bytes +=
            shape.total_bytes * (shape.wide_bytes == UINT64_MAX ? NARROW_COST : WIDE_COST);
    }
    uint64_t block_bytes = least64(shape.largest_bytes, MAX_BLOCK_BYTES);
    shape.spare_bytes_each =
        (uint32_t)memory_for_arena(block_bytes * NARROW_COST + (uint64_t)WARP * MIN_BLOCK_COST);
    uint64_t room_bytes = least64(s->scratch_limit_bytes - shape.states_bytes, MAX_ARENA_BYTES);
    shape.arena_bytes =
        (uint32_t)clamp64((int64_t)memory_for_arena(shape.worst_bytes), shape.spare_bytes_each,
                          (int64_t)round_down(room_bytes, ARENA_GRAIN));
    return shape;
}

size_t zstd_scratch_bytes(const zstd_settings *settings, const nostall_zstd_batch *batch,
                          bool only_measures) {
    batch_shape shape = shape_of(settings, batch, only_measures);
    return shape.states_bytes + shape.arena_bytes;
}

// The kernels that take turns are launched with about as many teams as the GPU can hold.
static uint32_t teams_for(uint32_t multiprocessors, uint64_t pieces, uint32_t threads) {
    uint64_t resident = (uint64_t)multiprocessors * least32(2048 / threads, 32);
    return (uint32_t)least64(pieces, resident);
}

// The narrowest teams that fill the GPU, since a smaller tile has shorter chains of links.
static zstd_launch team_launch(const zstd_settings *s, zstd_kernel kernel, uint64_t pieces,
                               uint32_t threads) {
    if (!threads) {
        threads = MAX_TEAM_THREADS;
        while (threads > 2 * WARP && pieces * threads > (uint64_t)s->multiprocessors * 1024)
            threads /= 2;
    }
    return (zstd_launch){kernel, teams_for(s->multiprocessors, pieces, threads), threads,
                         team_shared_bytes(threads)};
}

static uint32_t group_shared_bytes(uint32_t blocks) {
    return SHARED_HEADER_BYTES + blocks * (uint32_t)sizeof(entropy_slot);
}

// This team and the next have one busy warp, the first. With an odd number of warps, those of the
// teams on a multiprocessor fall to different schedulers.
static zstd_launch entropy_launch(const zstd_settings *s, uint64_t blocks) {
    uint64_t even = round_up(pieces_of(blocks, 2ULL * s->multiprocessors), 2);
    uint32_t size = s->tuning.group_blocks ? s->tuning.group_blocks
                                           : (uint32_t)least64(even, BEST_GROUP_BLOCKS);
    while (size > 1 && group_shared_bytes(size) > s->shared_limit_bytes) size--;
    // Blocks may be far smaller than the largest that the format allows. But a team that cannot
    // start at once would hold back a long piece of work until the end.
    uint32_t threads = (size + 1) * WARP, shared_bytes = group_shared_bytes(size);
    uint32_t resident = s->multiprocessors * (s->shared_limit_bytes / shared_bytes);
    uint32_t teams =
        least32(teams_for(s->multiprocessors, 16 * pieces_of(blocks, size), threads), resident);
    return (zstd_launch){ZSTD_KERNEL_entropy, teams, threads, shared_bytes};
}

// A wider team leaves the serial threads longer stretches between their waits for memory.
zstd_launch zstd_checksum_launch(zstd_kernel kernel, uint32_t multiprocessors, uint64_t inputs,
                                 uint64_t frames) {
    uint32_t warps = MAX_VERIFY_THREADS / WARP;
    while (warps > 1 && inputs * warps > 24ULL * multiprocessors) warps /= 2;
    uint32_t threads = warps * WARP;
    return (zstd_launch){kernel, teams_for(multiprocessors, frames, threads), threads,
                         SHARED_HEADER_BYTES + threads * VERIFY_ROWS * (uint32_t)sizeof(uint64_t)};
}

static size_t list_round(const zstd_settings *s, const batch_shape *shape, const zstd_job *job,
                         zstd_launch *launches) {
    size_t inputs = job->batch.count, count = 0;
    uint64_t blocks =
        (uint64_t)max64((int64_t)pieces_of(shape->total_bytes, MAX_BLOCK_BYTES), (int64_t)inputs);
    uint32_t input_teams = (uint32_t)pieces_of(inputs, INPUT_THREADS / WARP);
    launches[count++] = (zstd_launch){ZSTD_KERNEL_plan, input_teams, INPUT_THREADS, 0};
    launches[count++] = entropy_launch(s, blocks);
    launches[count++] = (zstd_launch){ZSTD_KERNEL_place, input_teams, INPUT_THREADS, 0};
    if (job->only_measures) return count;

    // Teams are sized for the case that a few of the largest inputs make up most of the batch.
    uint64_t narrow_bytes = least64(shape->largest_bytes, shape->wide_bytes);
    uint64_t narrow = least64(inputs, shape->total_bytes / (narrow_bytes + 1) + 1);
    launches[count] = team_launch(s, ZSTD_KERNEL_execute, narrow, s->tuning.execute_threads);
    launches[count].teams = teams_for(s->multiprocessors, inputs, launches[count].threads);
    count++;
    if (shape->wide_bytes != UINT64_MAX) {
        // Half as many blocks at once keep more of their cells in the cache.
        launches[count++] =
            team_launch(s, ZSTD_KERNEL_fill, pieces_of(blocks, 2), s->tuning.fill_threads);
        uint32_t teams = teams_for(s->multiprocessors, blocks * JUMP_PIECES, JUMP_THREADS);
        if (s->tuning.jump_teams) teams = s->tuning.jump_teams;
        launches[count++] =
            (zstd_launch){ZSTD_KERNEL_jump, teams, JUMP_THREADS, SHARED_HEADER_BYTES};
    }
    if (job->verifies)
        launches[count++] =
            zstd_checksum_launch(ZSTD_KERNEL_verify, s->multiprocessors, inputs, blocks);
    return count;
}

// A round either fills the arena, or gives each input at least half of its quota.
static uint64_t count_rounds(const zstd_settings *s, const batch_shape *shape,
                             const zstd_job *job) {
    if (s->tuning.has_no_rounds) return 0;
    if (job->only_measures) return MEASURING_ROUNDS;
    if (job->share >= 1) return 1;
    return pieces_of(2 * shape->worst_bytes, job->arena.size_bytes) + 1;
}

static status schedule_slice(const zstd_settings *s, const batch_shape *shape, zstd_job job,
                             zstd_launcher *launcher, void *state) {
    size_t inputs = job.batch.count;
    zstd_launch launches[ZSTD_KERNEL_COUNT];
    size_t launch_count = list_round(s, shape, &job, launches);
    zstd_counters *counters = job.arena.counters;
    job.next_counters = counters;
    zstd_launch begin = {ZSTD_KERNEL_begin, (uint32_t)pieces_of(inputs, INPUT_THREADS),
                         INPUT_THREADS, 0};
    TRY(launcher(state, &begin, &job));
    for (uint64_t round = 0, rounds = count_rounds(s, shape, &job); round < rounds; round++) {
        job.arena.counters = counters + round % 2;
        job.next_counters = counters + (round + 1) % 2;
        for (size_t i = 0; i < launch_count; i++) TRY(launcher(state, &launches[i], &job));
    }
    uint64_t teams = least64(least64(inputs, shape->arena_bytes / shape->spare_bytes_each),
                             4ULL * s->multiprocessors);
    zstd_launch finish = {ZSTD_KERNEL_finish, (uint32_t)teams, FINISH_THREADS,
                          group_shared_bytes(1)};
    return launcher(state, &finish, &job);
}

status zstd_schedule(const zstd_settings *settings, const nostall_zstd_batch *batch,
                     bool only_measures, void *scratch, zstd_launcher *launcher, void *state) {
    batch_shape shape = shape_of(settings, batch, only_measures);
    uint8_t *memory = (uint8_t *)scratch + shape.states_bytes;
    zstd_job job = {
        .batch = *batch,
        .dictionary = settings->dictionary,
        .late = settings->late,
        .inputs = scratch,
        .arena = arena_in(memory, shape.arena_bytes),
        .spare = memory,
        .spare_bytes_each = shape.spare_bytes_each,
        .wide_bytes = shape.wide_bytes,
        .only_measures = only_measures,
        .verifies = settings->verifies && !only_measures,
        .has_preset_statuses = settings->has_preset_statuses,
    };
    job.batch.largest_bytes = shape.largest_bytes;
    job.batch.total_bytes = shape.total_bytes;
    job.share = (float)job.arena.size_bytes / (float)shape.worst_bytes;
    for (size_t first = 0; first < batch->count; first += shape.slice_count) {
        job.is_first_slice = !first;
        job.batch.count = least64(batch->count - first, shape.slice_count);
        job.batch.inputs = batch->inputs + first;
        job.batch.input_bytes = batch->input_bytes + first;
        job.batch.outputs = only_measures ? NULL : batch->outputs + first;
        job.batch.capacity_bytes = only_measures ? NULL : batch->capacity_bytes + first;
        job.batch.decoded_bytes = batch->decoded_bytes + first;
        job.batch.statuses = batch->statuses + first;
        TRY(schedule_slice(settings, &shape, job, launcher, state));
    }
    return STATUS_OK;
}

// A team that is wider than its input is long would only wait at barriers.
zstd_launch zstd_lz4_launch(const nostall_zstd_batch *batch) {
    uint32_t threads = WARP;
    while (threads < MOST_LZ4_THREADS && (uint64_t)threads * LZ4_ROWS * 4 < batch->largest_bytes)
        threads *= 2;
    return (zstd_launch){ZSTD_KERNEL_lz4, (uint32_t)batch->count, threads,
                         lz4_shared_bytes(threads)};
}
