// Decodes inputs that are in host memory: it picks the route, and moves the bytes for it.
#include <stdlib.h>
#include <string.h>

#include "base/align.h"
#include "base/numbers.h"
#include "base/workers.h"
#include "memory/resource.h"
#include "zstd/api/verdict.h"

enum { STAGED_PIECE_BYTES = 1 << 20, STAGED_PIECE_NS = 100000, OUTPUT_ALIGNMENT = 32 };

typedef struct {
    nostall_zstd_decoder *decoder;
    nostall_zstd_batch batch;             // with exact bounds
    size_t *capacities;                   // the caller's, or less where the headers allow no more
    nostall_zstd_status *excess_statuses; // what it means if an input passes that capacity
    size_t packed_bytes;                  // all outputs, one after another
    zstd_survey all;
    bool is_to_host;
    zstd_queue queue;
} host_call;

static status survey_inputs(host_call *call) {
    nostall_zstd_batch *b = &call->batch;
    call->capacities = calloc(b->count, sizeof *call->capacities);
    call->excess_statuses = calloc(b->count, sizeof *call->excess_statuses);
    if (!call->capacities || !call->excess_statuses) return FAIL_NO_MEMORY();
    b->largest_bytes = b->total_bytes = 0;
    for (size_t i = 0; i < b->count; i++) {
        if (b->input_bytes[i] && !b->inputs[i])
            return FAIL(STATUS_BAD_INPUT, "input %zu is NULL, and has a size", i);
        if (b->capacity_bytes[i] && !b->outputs[i])
            return FAIL(STATUS_BAD_INPUT, "output %zu is NULL, and has a capacity", i);
        zstd_survey one;
        frame_walker walker =
            zstd_walk_with(b->inputs[i], b->input_bytes[i], call->decoder->cpu.dictionary.id);
        nostall_zstd_status fault = zstd_survey_input(&walker, &one);
        call->excess_statuses[i] =
            fault ? fault : zstd_excess_status(b->capacity_bytes[i], one.bound_bytes);
        zstd_survey_add(&call->all, &one);
        size_t capacity = call->capacities[i] = least64(b->capacity_bytes[i], one.bound_bytes);
        if (capacity > b->largest_bytes) b->largest_bytes = capacity;
        b->total_bytes += capacity;
        call->packed_bytes += round_up(capacity, OUTPUT_ALIGNMENT);
    }
    return STATUS_OK;
}

static nostall_zstd_route choose_route(const host_call *call) {
    const nostall_zstd_decoder *d = call->decoder;
    if (d->route != NOSTALL_ZSTD_ROUTE_AUTO) return d->route;
    nostall_memory_kind kind = call->is_to_host ? NOSTALL_MEMORY_HOST : NOSTALL_MEMORY_DEVICE;
    bool prefers_gpu =
        !call->all.has_long_window &&
        !zstd_dictionary_is_too_far(&d->cpu.dictionary, call->all.largest_bound_bytes) &&
        zstd_gpu_gain_ns(&call->all, d->cpu.most_threads, d->cpu.verifies, kind) > 0;
    return prefers_gpu || libzstd_load() != STATUS_OK ? NOSTALL_ZSTD_ROUTE_GPU
                                                      : NOSTALL_ZSTD_ROUTE_CPU;
}

static void pack_outputs(const host_call *call, uint8_t *memory, void **outputs) {
    for (size_t i = 0, at = 0; i < call->batch.count; i++) {
        outputs[i] = call->capacities[i] ? memory + at : NULL;
        at += round_up(call->capacities[i], OUTPUT_ALIGNMENT);
    }
}

// From packed outputs to the caller's. They may be separate allocations, which no copy may span.
static status deliver_outputs(const host_call *call, void *const *packed) {
    const nostall_zstd_batch *b = &call->batch;
    for (size_t i = 0; i < b->count; i++)
        TRY(gpu_copy(b->outputs[i], packed[i], b->decoded_bytes[i], call->queue.stream));
    return STATUS_OK;
}

// ---- The CPU's route to the GPU ----

static status decode_and_upload(host_call *call) {
    nostall_zstd_batch staged = call->batch;
    size_t size_bytes = call->packed_bytes + staged.count * sizeof(void *);
    uint8_t *pinned;
    TRY(nostall_allocate(call->decoder->staging, size_bytes, call->queue.stream, (void **)&pinned));
    void **outputs = (void **)(pinned + call->packed_bytes);
    pack_outputs(call, pinned, outputs);
    staged.outputs = outputs;
    staged.capacity_bytes = call->capacities;
    status result = zstd_cpu_decode(&call->decoder->cpu, &staged, &call->all);
    if (result == STATUS_OK) result = deliver_outputs(call, outputs);
    if (result == STATUS_OK)
        result = zstd_follow(zstd_last_stream(&staged, call->queue.stream), call->queue.stream);
    return zstd_free_after(result, call->decoder->staging, pinned, size_bytes, call->queue.stream);
}

// ---- The GPU's route ----

// One upload has five arrays with a word's room for each input, and then the inputs. The decoded
// sizes and any outputs follow it.
enum { INPUTS, INPUT_BYTES, OUTPUTS, CAPACITY_BYTES, STATUSES, ARRAY_COUNT };

typedef struct {
    const nostall_zstd_batch *batch;
    const size_t *addresses; // of the inputs on the GPU
    uint8_t *pinned;         // where the first goes
    size_t total_bytes;
    _Atomic size_t next_byte;
} staging_work;

static void stage_piece(const staging_work *work, size_t start, size_t end) {
    size_t index = 0;
    for (size_t past = work->batch->count; past - index > 1;) {
        size_t middle = (index + past) / 2;
        *(work->addresses[middle] - work->addresses[0] <= start ? &index : &past) = middle;
    }
    for (; start < end; index++) {
        size_t skipped = start - (work->addresses[index] - work->addresses[0]);
        size_t size_bytes = least64(work->batch->input_bytes[index] - skipped, end - start);
        if (size_bytes)
            memcpy(work->pinned + start, (const char *)work->batch->inputs[index] + skipped,
                   size_bytes);
        start += size_bytes;
    }
}

static void *stage_pieces(void *state) {
    staging_work *work = state;
    for (size_t at;
         (at = atomic_fetch_add(&work->next_byte, STAGED_PIECE_BYTES)) < work->total_bytes;)
        stage_piece(work, at, least64(at + STAGED_PIECE_BYTES, work->total_bytes));
    return NULL;
}

static void stage_inputs(const host_call *call, size_t *words, uint8_t *device,
                         uint8_t *device_outputs) {
    const nostall_zstd_batch *b = &call->batch;
    size_t count = b->count, array_bytes = count * sizeof *words;
    for (size_t i = 0, at = ARRAY_COUNT * array_bytes; i < count; at += b->input_bytes[i++])
        words[INPUTS * count + i] = (size_t)device + at;
    memcpy(words + INPUT_BYTES * count, b->input_bytes, array_bytes);
    memcpy(words + CAPACITY_BYTES * count, call->capacities, array_bytes);
    memcpy(words + STATUSES * count, call->excess_statuses, count * sizeof *b->statuses);
    if (call->is_to_host)
        pack_outputs(call, device_outputs, (void **)(words + OUTPUTS * count));
    else
        memcpy(words + OUTPUTS * count, (const void *)b->outputs, array_bytes);
    staging_work work = {b, words, (uint8_t *)(words + ARRAY_COUNT * count), call->all.input_bytes,
                         0};
    uint64_t pieces = work.total_bytes / STAGED_PIECE_BYTES;
    workers_run(workers_for(pieces * STAGED_PIECE_NS, pieces, call->decoder->cpu.most_threads),
                stage_pieces, &work);
}

static status decode_staged(host_call *call, const size_t *pinned, uint8_t *device,
                            size_t upload_bytes) {
    const nostall_zstd_batch *b = &call->batch;
    size_t count = b->count, *words = (size_t *)device;
    nostall_zstd_batch staged = *b;
    staged.inputs = (const void **)(words + INPUTS * count);
    staged.input_bytes = words + INPUT_BYTES * count;
    staged.outputs = (void **)(words + OUTPUTS * count);
    staged.capacity_bytes = words + CAPACITY_BYTES * count;
    staged.decoded_bytes = (size_t *)(device + upload_bytes);
    staged.statuses = (nostall_zstd_status *)(words + STATUSES * count);
    zstd_settings settings = call->decoder->settings;
    settings.has_preset_statuses = true;
    CUstream stream = call->queue.stream, last = zstd_last_stream(b, stream);
    staged.verdict_stream = last;
    staged.has_verdict_stream |=
        zstd_host_may_verify(call->all.largest_checked_bytes, b->total_bytes);
    TRY(gpu_copy(device, pinned, upload_bytes, stream));
    TRY(zstd_enqueue(call->decoder, &settings, &staged, false, &call->queue));
    TRY(gpu_copy(b->decoded_bytes, staged.decoded_bytes, count * sizeof *b->decoded_bytes, last));
    TRY(gpu_copy(b->statuses, staged.statuses, count * sizeof *b->statuses, last));
    if (!call->is_to_host) return STATUS_OK;
    TRY(CUDA_CALL(cuStreamSynchronize, call->queue.stream));
    TRY(deliver_outputs(call, (void *const *)(pinned + OUTPUTS * count)));
    return CUDA_CALL(cuStreamSynchronize, call->queue.stream);
}

static status upload_and_decode(host_call *call) {
    nostall_zstd_decoder *d = call->decoder;
    CUstream stream = call->queue.stream;
    size_t array_bytes = call->batch.count * sizeof(size_t);
    size_t upload_bytes =
        round_up(ARRAY_COUNT * array_bytes + call->all.input_bytes, sizeof(size_t));
    size_t outputs_start = round_up(upload_bytes + array_bytes, NOSTALL_ALIGNMENT);
    size_t device_bytes = outputs_start + (call->is_to_host ? call->packed_bytes : 0);
    void *pinned = NULL, *device = NULL;
    status result = nostall_allocate(d->staging, upload_bytes, stream, &pinned);
    if (result == STATUS_OK) result = nostall_allocate(d->scratch, device_bytes, stream, &device);
    if (result == STATUS_OK) {
        stage_inputs(call, pinned, device, (uint8_t *)device + outputs_start);
        result = decode_staged(call, pinned, device, upload_bytes);
    }
    result = zstd_free_after(result, d->staging, pinned, upload_bytes, stream);
    return zstd_free_after(result, d->scratch, device, device_bytes,
                           zstd_last_stream(&call->batch, stream));
}

// ---- The call ----

static status take_route(host_call *call, nostall_zstd_route route, CUstream stream) {
    if (route == NOSTALL_ZSTD_ROUTE_CPU && call->is_to_host)
        return zstd_cpu_decode(&call->decoder->cpu, &call->batch, &call->all);
    TRY(zstd_enter_stream(call->decoder, stream, &call->queue));
    status result = zstd_check_verdict_stream(&call->batch, &call->queue);
    if (!gpu_is_running(stream))
        result = FAIL(STATUS_BAD_INPUT,
                      "a decode from host memory cannot be captured; capture nostall_zstd_decode");
    if (result == STATUS_OK)
        result =
            route == NOSTALL_ZSTD_ROUTE_CPU ? decode_and_upload(call) : upload_and_decode(call);
    zstd_leave(&call->queue);
    return result;
}

nostall_status nostall_zstd_decode_host(nostall_zstd_decoder *decoder,
                                        const nostall_zstd_batch *batch,
                                        nostall_memory_kind output_kind, nostall_stream stream,
                                        nostall_zstd_route *route) {
    host_call call = {.decoder = decoder, .is_to_host = output_kind == NOSTALL_MEMORY_HOST};
    if (route) *route = NOSTALL_ZSTD_ROUTE_CPU;
    TRY(zstd_read_batch(decoder, batch, true, &call.batch));
    if (!call.is_to_host && output_kind != NOSTALL_MEMORY_DEVICE)
        return FAIL(STATUS_BAD_INPUT,
                    "`output_kind` is NOSTALL_MEMORY_DEVICE or NOSTALL_MEMORY_HOST, not %d",
                    output_kind);
    if (!call.batch.count) return STATUS_OK;
    call.batch.has_verdict_stream &= !call.is_to_host;
    status result = survey_inputs(&call);
    if (result == STATUS_OK) {
        nostall_zstd_route taken = choose_route(&call);
        result = take_route(&call, taken, stream);
        // With a full GPU, outputs for the host can still be had.
        if (result == STATUS_NO_MEMORY && call.is_to_host && taken != decoder->route &&
            taken == NOSTALL_ZSTD_ROUTE_GPU)
            result = take_route(&call, taken = NOSTALL_ZSTD_ROUTE_CPU, stream);
        if (route) *route = taken;
    }
    free(call.excess_statuses);
    free(call.capacities);
    return result;
}
