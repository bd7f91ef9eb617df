// Loads the frames that prepare.py wrote.
#include "batches.h"

#include <limits.h>

#include "base/align.h"
#include "base/workers.h"

enum { MOST_FRAMES = 16384, INPUT_ALIGNMENT = 16 }; // nvCOMP wants its inputs aligned

typedef struct {
    const void *inputs[MOST_FRAMES];
    void *outputs[MOST_FRAMES];
    size_t input_bytes[MOST_FRAMES], capacity_bytes[MOST_FRAMES], decoded_bytes[MOST_FRAMES];
    nostall_zstd_status statuses[MOST_FRAMES];
} batch_arrays;

// One batch exists at a time, and these serve them all.
static batch_arrays *host_arrays, *gpu_arrays;
static uint8_t *gpu_outputs, *pinned_outputs;

uint8_t *host_outputs(void) {
    if (pinned_outputs) return pinned_outputs;
    CU(cuMemHostAlloc((void **)&pinned_outputs, MOST_OUTPUT_BYTES, 0));
    CU(cuMemHostAlloc((void **)&host_arrays, sizeof *host_arrays, 0));
    CU(cuMemAlloc((CUdeviceptr *)&gpu_arrays, sizeof *gpu_arrays));
    CU(cuMemAlloc((CUdeviceptr *)&gpu_outputs, MOST_OUTPUT_BYTES));
    return pinned_outputs;
}

static void copy(void *to, const void *from, size_t size_bytes) {
    CU(cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, size_bytes));
}

static nostall_zstd_batch batch_of(batch_arrays *a, const batch_row *row) {
    return (nostall_zstd_batch){
        sizeof(nostall_zstd_batch),
        row->count,
        a->inputs,
        a->input_bytes,
        a->outputs,
        a->capacity_bytes,
        a->decoded_bytes,
        a->statuses,
        .largest_bytes = row->frame_bytes,
        .total_bytes = row->count * row->frame_bytes,
    };
}

bench_batch load_batch(const char *data_set, const uint8_t *plain, const batch_row *row,
                       bool has_checksums) {
    char path[PATH_MAX];
    size_t file_bytes, packed_bytes = 0;
    snprintf(path, sizeof path, "%s.%zu%s.zst", data_set, row->frame_bytes,
             has_checksums ? ".checked" : "");
    uint8_t *packed = host_outputs(), *frames = read_file(path, &file_bytes);
    batch_arrays *a = host_arrays;
    frame_walker walker = walk_from(frames, file_bytes);
    zstd_survey frame;
    for (size_t i = 0; i < row->first_frame; i++) CHECK(!zstd_survey_frame(&walker, &frame));
    plain += row->first_frame * row->frame_bytes;
    for (size_t i = 0; i < row->count; i++) {
        if (has_ended(&walker)) walker = walk_from(frames, file_bytes);
        a->inputs[i] = walker.at;
        CHECK(!zstd_survey_frame(&walker, &frame));
        a->input_bytes[i] = frame.input_bytes;
        a->outputs[i] = gpu_outputs + i * row->frame_bytes;
        a->capacity_bytes[i] = row->frame_bytes;
        CHECK(packed_bytes + frame.input_bytes <= MOST_OUTPUT_BYTES);
        memcpy(packed + packed_bytes, a->inputs[i], frame.input_bytes);
        packed_bytes += round_up(frame.input_bytes, INPUT_ALIGNMENT);
    }
    bench_batch b = {batch_of(gpu_arrays, row), batch_of(a, row), plain, frames, NULL};
    CU(cuMemAlloc((CUdeviceptr *)&b.frames_on_gpu, packed_bytes));
    copy(b.frames_on_gpu, packed, packed_bytes);
    copy(gpu_arrays, a, sizeof *a);
    const void **inputs = (const void **)packed;
    for (size_t i = 0, at = 0; i < row->count; at += round_up(a->input_bytes[i++], INPUT_ALIGNMENT))
        inputs[i] = b.frames_on_gpu + at;
    copy((void *)gpu_arrays->inputs, packed, row->count * sizeof *inputs);
    return b;
}

void free_batch(bench_batch *batch) {
    CU(cuMemFree((CUdeviceptr)batch->frames_on_gpu));
    free(batch->frames);
}

void spoil_results(const bench_batch *batch) {
    size_t results_bytes = sizeof *host_arrays - offsetof(batch_arrays, decoded_bytes);
    CU(cuMemsetD8((CUdeviceptr)gpu_outputs, 0xA5, batch->on_gpu.total_bytes));
    CU(cuMemsetD8((CUdeviceptr)gpu_arrays->decoded_bytes, 0xA5, results_bytes));
    memset((char *)host_arrays + offsetof(batch_arrays, decoded_bytes), 0xA5, results_bytes);
    CU(cuCtxSynchronize());
}

typedef struct {
    const bench_batch *batch;
    _Atomic size_t next, wrong;
} comparison;

static void *compare_pieces(void *state) {
    enum { PIECE_BYTES = 1 << 20 };
    comparison *c = state;
    size_t total_bytes = c->batch->on_gpu.total_bytes;
    for (size_t at; (at = PIECE_BYTES * c->next++) < total_bytes;)
        c->wrong += memcmp(pinned_outputs + at, c->batch->plain + at % DATA_BYTES,
                           least64(PIECE_BYTES, total_bytes - at)) != 0;
    return NULL;
}

bool is_right(const bench_batch *batch, const nostall_zstd_batch *decoded) {
    batch_arrays *a = host_arrays;
    CU(cuCtxSynchronize());
    if (decoded->statuses != a->statuses) {
        copy(a->statuses, decoded->statuses, sizeof a->statuses);
        copy(a->decoded_bytes, decoded->decoded_bytes, sizeof a->decoded_bytes);
    }
    for (size_t i = 0; i < decoded->count; i++)
        if (a->statuses[i] || a->decoded_bytes[i] != decoded->largest_bytes) return false;
    copy(pinned_outputs, gpu_outputs, decoded->total_bytes);
    comparison c = {.batch = batch};
    workers_run(8, compare_pieces, &c);
    return !c.wrong;
}
