// A job's memory is freed only once it has ended, when its stream may be gone. So the frees go to a
// stream that never has any work.
#include "bindings/job.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/align.h"
#include "bindings/scratch.h"
#include "zstd/api/encoder.h"

// The arrays of a nostall_zstd_batch, each as long as one of words.
enum { INPUTS, INPUT_BYTES, OUTPUTS, CAPACITIES, DECODED, STATUSES, ARRAY_COUNT };

enum { KEPT_SCRATCH_SHARE = 16 }; // of the GPU's memory

struct queued_job {
    gpu_context context;
    CUstream idle;
    CUevent end, written; // the second only if the verdicts come later
    CUstream verdict_stream;
    nostall_resource *pinned, *device;
    size_t count, *table; // pinned
    void *outputs;
    size_t output_bytes;
    uint8_t *uploads; // pinned copies of an encode's inputs
    size_t upload_bytes;
};

typedef struct idle_stream {
    unsigned long long context_id;
    CUstream handle;
    struct idle_stream *next;
} idle_stream;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static idle_stream *idle_streams;

static status find_idle_locked(queued_job *job) {
    for (const idle_stream *s = idle_streams; s; s = s->next)
        if (s->context_id == job->context.id) job->idle = s->handle;
    if (job->idle) return STATUS_OK;
    TRY(CUDA_CALL(cuStreamCreate, &job->idle, CU_STREAM_NON_BLOCKING));
    idle_stream *added = malloc(sizeof *added);
    if (!added) return FAIL_NO_MEMORY();
    *added = (idle_stream){job->context.id, job->idle, idle_streams};
    idle_streams = added;
    return STATUS_OK;
}

static bool is_special(CUstream stream) {
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

status nostall_private_job_gpu(nostall_stream stream, int *gpu) {
    *gpu = NOSTALL_CURRENT_GPU;
    TRY(gpu_choose(gpu));
    if (is_special(stream)) return STATUS_OK;
    gpu_context context;
    TRY(gpu_context_of(stream, &context));
    bool has_pushed = gpu_push(context);
    status result = CUDA_CALL(cuCtxGetDevice, gpu);
    gpu_pop(has_pushed);
    return result;
}

status nostall_private_job_create(int gpu, const nostall_zstd_options *options,
                                  nostall_zstd_decoder **decoder) {
    nostall_zstd_options with_scratch = *options;
    size_t memory_bytes;
    TRY(gpu_choose(&gpu));
    TRY(CUDA_CALL(cuDeviceTotalMem_v2, &memory_bytes, gpu));
    TRY(scratch_create(memory_bytes / KEPT_SCRATCH_SHARE, &with_scratch.scratch));
    status result = nostall_zstd_create(gpu, &with_scratch, decoder);
    nostall_resource_release(with_scratch.scratch);
    return result;
}

static size_t table_bytes(const queued_job *job) {
    return (ARRAY_COUNT * job->count + 1) * sizeof(size_t); // never 0, which would give NULL
}

// The inputs from `first` to `end`, as a table in either memory has them.
static nostall_zstd_batch batch_in(const queued_job *job, size_t *table, size_t first, size_t end) {
    size_t count = job->count;
    nostall_zstd_batch batch = {
        .struct_bytes = sizeof batch,
        .count = end - first,
        .inputs = (const void *const *)(table + INPUTS * count + first),
        .input_bytes = table + INPUT_BYTES * count + first,
        .outputs = (void *const *)(table + OUTPUTS * count + first),
        .capacity_bytes = table + CAPACITIES * count + first,
        .decoded_bytes = table + DECODED * count + first,
        .statuses = (nostall_zstd_status *)(table + STATUSES * count) + first,
        .has_verdict_stream = job->verdict_stream,
        .verdict_stream = job->verdict_stream,
    };
    for (size_t i = first; i < end; i++) {
        size_t capacity = job->table[CAPACITIES * count + i];
        if (capacity > batch.largest_bytes) batch.largest_bytes = capacity;
        batch.total_bytes += capacity;
    }
    return batch;
}

typedef enum { MEASURE, DECODE, ENCODE } batch_work;

static status queue_batch(batch_work work, nostall_zstd_decoder *decoder, const job_request *r,
                          const nostall_zstd_batch *b, CUstream stream) {
    if (work == MEASURE) return nostall_zstd_get_sizes(decoder, b, stream);
    if (work == DECODE) return nostall_zstd_decode(decoder, b, stream);
    nostall_zstd_encoder encoder = zstd_encoder_beside(decoder, r->level, r->adds_checksums);
    nostall_zstd_encode_batch batch = {
        .struct_bytes = sizeof batch,
        .count = b->count,
        .inputs = b->inputs,
        .input_bytes = b->input_bytes,
        .outputs = b->outputs,
        .capacity_bytes = b->capacity_bytes,
        .encoded_bytes = b->decoded_bytes,
        .statuses = b->statuses,
    };
    for (size_t i = 0; i < r->count; i++) batch.total_bytes += r->input_bytes[i];
    return nostall_zstd_encode(&encoder, &batch, stream);
}

// Does that to the inputs that are on the GPU, and brings the results to the pinned table.
static status call_on_gpu(batch_work work, nostall_zstd_decoder *decoder, const job_request *r,
                          const queued_job *job, CUstream stream) {
    size_t first = work == ENCODE ? 0 : r->host_count;
    if (first == job->count) return STATUS_OK;
    size_t *table, count = job->count - first;
    TRY(nostall_allocate(job->device, table_bytes(job), stream, (void **)&table));
    nostall_zstd_batch there = batch_in(job, table, first, job->count);
    nostall_zstd_batch here = batch_in(job, job->table, first, job->count);
    status result = gpu_copy(table, job->table, DECODED * job->count * sizeof *table, stream);
    if (result == STATUS_OK) result = queue_batch(work, decoder, r, &there, stream);
    if (work == DECODE) stream = zstd_last_stream(&there, stream);
    if (result == STATUS_OK)
        result = gpu_copy(here.decoded_bytes, there.decoded_bytes, count * sizeof(size_t), stream);
    if (result == STATUS_OK)
        result = gpu_copy(here.statuses, there.statuses, count * sizeof *here.statuses, stream);
    return zstd_free_after(result, job->device, table, table_bytes(job), stream);
}

// Says whether that is the very size, which it is if every frame states its own.
static bool find_bound(frame_walker walker, size_t *bound_bytes) {
    frame_walker surveyed = walker;
    zstd_survey survey;
    *bound_bytes = 0;
    if (zstd_survey_input(&surveyed, &survey)) return false;
    *bound_bytes = survey.bound_bytes;
    for (block_header block; !has_ended(&walker);)
        if (next_block(&walker, &block) || walker.content_bytes == UNKNOWN_SIZE) return false;
    return true;
}

static status find_sizes(nostall_zstd_decoder *decoder, const job_request *r, const queued_job *job,
                         CUstream stream) {
    bool measures = !r->has_outputs && r->host_count < r->count;
    if (measures) {
        TRY(call_on_gpu(MEASURE, decoder, r, job, stream));
        TRY(CUDA_CALL(cuStreamSynchronize, stream));
    }
    for (size_t i = 0; i < r->count; i++) {
        size_t bound = job->table[DECODED * r->count + i];
        bool is_exact = measures;
        if (i < r->host_count)
            is_exact = find_bound(
                zstd_walk_with(r->inputs[i], r->input_bytes[i], decoder->cpu.dictionary.id),
                &bound);
        if (!r->has_outputs) r->capacity_bytes[i] = bound;
        r->expected_bytes[i] = is_exact && bound <= r->capacity_bytes[i] ? bound : SIZE_UNKNOWN;
    }
    return STATUS_OK;
}

static status allocate_outputs(const job_request *r, queued_job *job, CUstream stream) {
    size_t total_bytes = NOSTALL_ALIGNMENT; // so that an empty output too has an address
    for (size_t i = 0; i < r->count; i++) {
        if (r->has_sizes) r->capacity_bytes[i] = r->expected_bytes[i];
        if (r->capacity_bytes[i] > INT64_MAX || total_bytes + r->capacity_bytes[i] > INT64_MAX)
            return FAIL(STATUS_NO_MEMORY, "the outputs add up to more than any GPU has");
        total_bytes += round_up(r->capacity_bytes[i], NOSTALL_ALIGNMENT);
    }
    TRY(nostall_allocate(job->device, total_bytes, stream, &job->outputs));
    job->output_bytes = total_bytes;
    for (size_t i = 0, at = 0; i < r->count; i++) {
        r->outputs[i] = (char *)job->outputs + at;
        at += round_up(r->capacity_bytes[i], NOSTALL_ALIGNMENT);
    }
    return STATUS_OK;
}

static void fill_array(const queued_job *job, size_t which, const void *words) {
    if (job->count) memcpy(job->table + which * job->count, words, job->count * sizeof(size_t));
}

static void find_bounds(const job_request *r) {
    for (size_t i = 0; i < r->count; i++) {
        if (!r->has_outputs) r->capacity_bytes[i] = nostall_zstd_encode_bound(r->input_bytes[i]);
        r->expected_bytes[i] = SIZE_UNKNOWN;
    }
}

static status upload_and_encode(nostall_zstd_decoder *decoder, const job_request *r,
                                queued_job *job, CUstream stream) {
    for (size_t i = 0; i < r->host_count; i++) job->upload_bytes += r->input_bytes[i];
    if (!job->upload_bytes) return call_on_gpu(ENCODE, decoder, r, job, stream);
    uint8_t *device;
    TRY(nostall_allocate(job->pinned, job->upload_bytes, stream, (void **)&job->uploads));
    TRY(nostall_allocate(job->device, job->upload_bytes, stream, (void **)&device));
    for (size_t i = 0, at = 0; i < r->host_count; at += r->input_bytes[i++]) {
        if (r->input_bytes[i]) memcpy(job->uploads + at, r->inputs[i], r->input_bytes[i]);
        job->table[INPUTS * r->count + i] = (size_t)device + at;
    }
    status result = gpu_copy(device, job->uploads, job->upload_bytes, stream);
    if (result == STATUS_OK) result = call_on_gpu(ENCODE, decoder, r, job, stream);
    return zstd_free_after(result, job->device, device, job->upload_bytes, stream);
}

static status decode_all(nostall_zstd_decoder *decoder, const job_request *r, const queued_job *job,
                         CUstream stream) {
    nostall_zstd_batch on_host = batch_in(job, job->table, 0, r->host_count);
    TRY(nostall_zstd_decode_host(decoder, &on_host, NOSTALL_MEMORY_DEVICE, stream, NULL));
    return call_on_gpu(DECODE, decoder, r, job, stream);
}

static status queue_job(nostall_zstd_decoder *decoder, const job_request *r, queued_job *job,
                        CUstream stream) {
    TRY(nostall_allocate(job->pinned, table_bytes(job), stream, (void **)&job->table));
    memset(job->table, 0, table_bytes(job));
    fill_array(job, INPUTS, (const void *)r->inputs);
    fill_array(job, INPUT_BYTES, r->input_bytes);
    if (r->encodes)
        find_bounds(r);
    else if (!r->has_sizes)
        TRY(find_sizes(decoder, r, job, stream));
    if (!r->has_outputs) TRY(allocate_outputs(r, job, stream));
    fill_array(job, OUTPUTS, (const void *)r->outputs);
    fill_array(job, CAPACITIES, r->capacity_bytes);
    TRY(r->encodes ? upload_and_encode(decoder, r, job, stream)
                   : decode_all(decoder, r, job, stream));
    if (!job->verdict_stream) return CUDA_CALL(cuEventRecord, job->end, stream);
    TRY(gpu_create_event(job->context, &job->written));
    TRY(CUDA_CALL(cuEventRecord, job->written, stream));
    TRY(CUDA_CALL(cuStreamWaitEvent, job->verdict_stream, job->written, 0));
    return CUDA_CALL(cuEventRecord, job->end, job->verdict_stream);
}

static status open_job(const nostall_zstd_decoder *decoder, queued_job *job, CUstream stream) {
    TRY(gpu_context_of(stream, &job->context));
    pthread_mutex_lock(&lock);
    status result = find_idle_locked(job);
    pthread_mutex_unlock(&lock);
    TRY(result);
    job->pinned = nostall_resource_retain(decoder->staging);
    TRY(nostall_default_get(NOSTALL_ROLE_DEVICE, &job->device));
    return gpu_create_event(job->context, &job->end);
}

static status start_job(nostall_zstd_decoder *decoder, const job_request *request, CUstream stream,
                        queued_job **started) {
    const char *name = request->encodes ? "encode" : "decode";
    if (!gpu_is_running(stream) ||
        (request->verdict_stream && !gpu_is_running(request->verdict_stream)))
        return FAIL(STATUS_BAD_INPUT,
                    "nostall.zstd.%s cannot be captured in a graph; nostall_zstd_%s can", name,
                    name);
    queued_job *job = calloc(1, sizeof *job);
    if (!job) return FAIL_NO_MEMORY();
    job->count = request->count;
    job->verdict_stream = request->verdict_stream;
    status result = open_job(decoder, job, stream);
    scratch_keep_for(job);
    if (result == STATUS_OK) result = queue_job(decoder, request, job, stream);
    scratch_keep_for(NULL);
    if (result == STATUS_OK) {
        *started = job;
        return STATUS_OK;
    }
    driver.cuStreamSynchronize(stream);
    if (job->verdict_stream) driver.cuStreamSynchronize(job->verdict_stream);
    nostall_private_job_free(job, false);
    return result;
}

status nostall_private_job_start(nostall_zstd_decoder *decoder, const job_request *request,
                                 nostall_stream stream, queued_job **job) {
    zstd_queue queue;
    TRY(zstd_enter_stream(decoder, stream, &queue));
    status result = start_job(decoder, request, stream, job);
    zstd_leave(&queue);
    return result;
}

status nostall_private_job_follow(nostall_zstd_decoder *decoder, nostall_stream later,
                                  nostall_stream earlier) {
    zstd_queue queue;
    TRY(zstd_enter_stream(decoder, earlier, &queue));
    status result = zstd_follow(later, earlier);
    zstd_leave(&queue);
    return result;
}

status nostall_private_job_precede(queued_job *job, nostall_stream stream) {
    if (gpu_is_gone) return gpu_gone();
    bool has_pushed = gpu_push(job->context);
    status result = CUDA_CALL(cuStreamWaitEvent, stream, job->written ? job->written : job->end, 0);
    gpu_pop(has_pushed);
    return result;
}

status nostall_private_job_poll(queued_job *job, bool waits, bool *has_ended) {
    if (gpu_is_gone) return gpu_gone();
    // Or else the question would spoil a capture that any thread has open.
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool has_pushed = gpu_push(job->context);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    CUresult result = waits ? driver.cuEventSynchronize(job->end) : driver.cuEventQuery(job->end);
    driver.cuThreadExchangeStreamCaptureMode(&mode);
    gpu_pop(has_pushed);
    *has_ended = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? STATUS_OK : gpu_result(result, "the Zstd kernels");
}

static void free_all_but_outputs(queued_job *job) {
    scratch_release(job, job->idle);
    if (job->table) nostall_free(job->pinned, job->table, table_bytes(job), job->idle);
    if (job->uploads) nostall_free(job->pinned, job->uploads, job->upload_bytes, job->idle);
    job->table = NULL;
    job->uploads = NULL;
}

void nostall_private_job_collect(queued_job *job, size_t *decoded_bytes,
                                 nostall_zstd_status *statuses) {
    if (!job->count) return;
    memcpy(decoded_bytes, job->table + DECODED * job->count, job->count * sizeof *decoded_bytes);
    memcpy(statuses, job->table + STATUSES * job->count, job->count * sizeof *statuses);
    bool has_pushed = gpu_push(job->context);
    free_all_but_outputs(job);
    gpu_pop(has_pushed);
}

void nostall_private_job_free(queued_job *job, bool was_lent) {
    if (gpu_is_alive(job->context)) {
        bool has_pushed = gpu_push(job->context);
        free_all_but_outputs(job);
        if (job->outputs)
            nostall_free(job->device, job->outputs, job->output_bytes,
                         was_lent ? EVERY_STREAM : job->idle);
        if (job->end) driver.cuEventDestroy_v2(job->end);
        if (job->written) driver.cuEventDestroy_v2(job->written);
        gpu_pop(has_pushed);
    }
    nostall_resource_release(job->pinned);
    nostall_resource_release(job->device);
    free(job);
}
