// The decoder's kernels: how each shares out its work. job.h says how they follow one another. The
// encoder's and all others are compiled with them, into one module.
#include "zstd/encode/frames.cuh"
#include "zstd/kernels/execute.cuh"
#include "zstd/kernels/jump.cuh"
#include "zstd/kernels/literals.cuh"
#include "zstd/kernels/place.cuh"
#include "zstd/kernels/verify.cuh"
#include "zstd/lz4/decode.cuh"
#include "zstd/verdict/judge.cuh"

PORTABLE void clear_counters(zstd_counters *counters) {
    if (thread_index() < sizeof *counters / sizeof(uint32_t))
        ((uint32_t *)counters)[thread_index()] = 0;
}

PORTABLE void continue_frame(zstd_input *input, const zstd_continuation *from) {
    input->walker.is_in_frame = true;
    input->walker.content_bytes = UNKNOWN_SIZE;
    input->walker.block_limit_bytes = from->block_limit_bytes;
    input->decoded_bytes = from->history_bytes;
    for (uint32_t i = 0; i < 4; i++) input->tables[i] = from->tables[i];
    for (uint32_t i = 0; i < 3; i++) input->repeats[i] = from->repeats[i];
}

KERNEL(begin, INPUT_THREADS, 1) {
    if (!team_index()) clear_counters(job.next_counters);
    size_t index = (size_t)team_index() * team_size() + thread_index();
    if (!index && job.late && job.is_first_slice) job.late->count = 0;
    if (index >= job.batch.count) return;
    zstd_input *input = &job.inputs[index];
    input->walker = walk_from(job.batch.inputs[index], job.batch.input_bytes[index]);
    input->walker.dictionary_id = job.dictionary.id;
    input->status = has_ended(&input->walker) ? NOSTALL_ZSTD_TRUNCATED : NOSTALL_ZSTD_OK;
    input->output = job.only_measures ? NULL : (uint8_t *)job.batch.outputs[index];
    input->capacity_bytes = job.only_measures
                                ? INT64_MAX
                                : least64(job.batch.capacity_bytes[index], job.batch.largest_bytes);
    input->is_wide = input->capacity_bytes > job.wide_bytes;
    input->likely_block_bytes = MAX_BLOCK_BYTES;
    input->decoded_bytes = input->frame_start = 0;
    for (uint32_t i = 0; i < 4; i++) input->tables[i] = NULL;
    for (uint32_t i = 0; i < 3; i++) input->repeats[i] = 0;
    if (job.continuation) continue_frame(input, job.continuation);
}

PORTABLE size_t warp_index(void) {
    return ((size_t)team_index() * team_size() + thread_index()) / WARP;
}

KERNEL(plan, INPUT_THREADS, 1) {
    if (!team_index()) clear_counters(job.next_counters);
    if (warp_index() < job.batch.count) plan_input(&job, &job.arena, &job.inputs[warp_index()]);
}

// A team's first piece of work goes by its index, which spreads a few pieces over all
// multiprocessors. The rest are taken in turn.
PORTABLE const zstd_block *take_block(const zstd_arena *arena, uint32_t list, uint32_t kind,
                                      uint32_t teams) {
    return list_block(arena, list, teams + take_turn(arena, kind));
}

// Sequences take longest, so they go first.
PORTABLE void decode_entropy(const zstd_arena *arena, uint32_t team, uint32_t teams) {
    uint32_t size = group_size();
    uint32_t sequence_groups = (list_length(arena, LIST_SEQUENCES) + size - 1) / size;
    uint32_t groups = sequence_groups + (list_length(arena, LIST_LITERALS) + size - 1) / size;
    for (uint32_t turn = team; turn < groups; turn = teams + take_turn(arena, TURN_ENTROPY)) {
        if (turn < sequence_groups)
            decode_sequences(arena, turn * size);
        else
            decode_literals(arena, (turn - sequence_groups) * size);
    }
}

KERNEL(entropy, (MAX_GROUP_BLOCKS + 1) * WARP, 2) {
    decode_entropy(&job.arena, team_index(), team_count());
}

KERNEL(place, INPUT_THREADS, 1) {
    if (warp_index() < job.batch.count) place_input(&job, &job.arena, &job.inputs[warp_index()]);
}

PORTABLE void execute_inputs(const zstd_arena *arena, const gpu_dictionary *dictionary) {
    const zstd_block *first = list_block(arena, LIST_NARROW, team_index());
    for (; first; first = take_block(arena, LIST_NARROW, TURN_EXECUTE, team_count()))
        execute_blocks(first, dictionary);
}

KERNEL(execute, MAX_TEAM_THREADS, 1) {
    if (job.dictionary.content_bytes)
        execute_inputs(&job.arena, &job.dictionary);
    else
        execute_inputs(&job.arena, NULL);
}

PORTABLE void fill_blocks(const zstd_arena *arena, const gpu_dictionary *dictionary) {
    const zstd_block *block = list_block(arena, LIST_WIDE, team_index());
    for (; block; block = take_block(arena, LIST_WIDE, TURN_FILL, team_count())) {
        if (team_any(block->input->status)) continue;
        nostall_zstd_status fault = execute_block(block, dictionary, true);
        if (fault && !thread_index()) fail_input(block->input, fault);
    }
}

KERNEL(fill, MAX_TEAM_THREADS, 1) {
    if (job.dictionary.content_bytes)
        fill_blocks(&job.arena, &job.dictionary);
    else
        fill_blocks(&job.arena, NULL);
}

// Every piece is taken in turn, so that none is left to a team that has yet to start.
KERNEL(jump, JUMP_THREADS, 4) {
    uint32_t pieces = list_length(&job.arena, LIST_WIDE) * JUMP_PIECES;
    for (uint32_t turn; pieces && (turn = take_turn(&job.arena, TURN_JUMP)) < pieces;)
        jump_piece(list_block(&job.arena, LIST_WIDE, turn / JUMP_PIECES), turn % JUMP_PIECES);
}

PORTABLE void verify_frames(const zstd_job *job, const zstd_arena *arena, uint32_t team,
                            uint32_t teams) {
    const zstd_block *last = list_block(arena, LIST_CHECKSUMS, team);
    for (; last; last = take_block(arena, LIST_CHECKSUMS, TURN_VERIFY, teams))
        verify_frame(job, last);
}

KERNEL(verify, MAX_VERIFY_THREADS, 1) {
    verify_frames(&job, &job.arena, team_index(), team_count());
}

// Runs as many rounds as one input needs, by one team and in an arena of the team's own.
PORTABLE void decode_rest(const zstd_job *job, zstd_input *input) {
    uint8_t *memory = job->spare + (size_t)team_index() * job->spare_bytes_each;
    zstd_arena arena = arena_in(memory, job->spare_bytes_each);
    while (team_any(is_unfinished(input))) {
        clear_counters(arena.counters);
        if (!thread_index()) input->is_wide = false;
        team_sync();
        if (thread_index() < WARP) plan_input(job, &arena, input);
        team_sync();
        decode_entropy(&arena, 0, 1);
        team_sync();
        if (thread_index() < WARP) place_input(job, &arena, input);
        team_sync();
        if (!job->only_measures)
            execute_blocks(list_block(&arena, LIST_NARROW, 0), &job->dictionary);
        verify_frames(job, &arena, 0, 1);
        team_sync();
    }
}

// A team has every team_count()-th input, and looks at as many at once as it has threads.
KERNEL(finish, FINISH_THREADS, 1) {
    size_t count = job.batch.count, stride = team_count();
    for (size_t first = team_index(); first < count; first += stride * team_size()) {
        size_t own = first + stride * thread_index();
        if (team_any(own < count && is_unfinished(&job.inputs[own])))
            for (size_t i = 0; i < team_size() && first + stride * i < count; i++)
                decode_rest(&job, &job.inputs[first + stride * i]);
        if (own >= count) continue;
        const zstd_input *input = &job.inputs[own];
        if (!job.has_preset_statuses || input->status != NOSTALL_ZSTD_OUTPUT_TOO_SMALL)
            job.batch.statuses[own] = input->status;
        job.batch.decoded_bytes[own] = input->status ? 0 : input->decoded_bytes;
        for (uint32_t i = 0; job.continuation && i < 3; i++)
            job.continuation->repeats[i] = input->repeats[i];
    }
}
