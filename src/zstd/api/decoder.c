// Makes decoders, and decodes batches that are in the GPU's memory.
#include "zstd/api/decoder.h"

#include <stdlib.h>

#include "memory/resource.h"
#include "zstd/api/verdict.h"

status zstd_check_scratch(const nostall_resource *scratch, size_t limit_bytes) {
    if (limit_bytes && limit_bytes < ZSTD_MIN_SCRATCH_BYTES)
        return FAIL(STATUS_BAD_INPUT, "`scratch_limit_bytes` is %zu; give at least 8 MiB, or 0",
                    limit_bytes);
    if (scratch && scratch->kind != NOSTALL_MEMORY_DEVICE &&
        scratch->kind != NOSTALL_MEMORY_MANAGED)
        return FAIL(STATUS_BAD_INPUT, "`scratch` has %s memory, and must have device memory",
                    kind_name(scratch->kind));
    return STATUS_OK;
}

static status check_options(const nostall_zstd_options *o) {
    TRY(zstd_check_scratch(o->scratch, o->scratch_limit_bytes));
    if ((unsigned)o->route > NOSTALL_ZSTD_ROUTE_CPU)
        return FAIL(STATUS_BAD_INPUT, "`route` is %d, which is no nostall_zstd_route", o->route);
    if (o->cpu_threads < 0)
        return FAIL(STATUS_BAD_INPUT, "`cpu_threads` is %d; give 0 for all", o->cpu_threads);
    if (o->staging && o->staging->kind != NOSTALL_MEMORY_PINNED)
        return FAIL(STATUS_BAD_INPUT, "`staging` has %s memory, and must have pinned memory",
                    kind_name(o->staging->kind));
    return STATUS_OK;
}

status zstd_take_resource(nostall_resource *given, nostall_role role, nostall_resource **taken) {
    *taken = nostall_resource_retain(given);
    return given ? STATUS_OK : nostall_default_get(role, taken);
}

static status attach_gpu(nostall_zstd_decoder *d, int gpu, const nostall_zstd_options *o) {
    d->gpu = gpu;
    status result = gpu == NOSTALL_ZSTD_NO_GPU
                        ? FAIL(STATUS_UNAVAILABLE, "the decoder was made with NOSTALL_ZSTD_NO_GPU")
                        : zstd_open_gpu(&d->gpu, &d->settings);
    if (result == STATUS_OK) {
        TRY(zstd_take_resource(o->scratch, NOSTALL_ROLE_LARGE_WORKSPACE, &d->scratch));
        return zstd_take_resource(o->staging, NOSTALL_ROLE_PINNED, &d->staging);
    }
    bool may_do_without = gpu == NOSTALL_CURRENT_GPU || gpu == NOSTALL_ZSTD_NO_GPU;
    if (result != STATUS_UNAVAILABLE || !may_do_without || d->route == NOSTALL_ZSTD_ROUTE_GPU)
        return result;
    d->gpu = NOSTALL_ZSTD_NO_GPU;
    d->route = NOSTALL_ZSTD_ROUTE_CPU;
    snprintf(d->why_no_gpu, sizeof d->why_no_gpu, "%s", status_message());
    return STATUS_OK;
}

nostall_status nostall_zstd_create(int gpu, const nostall_zstd_options *options,
                                   nostall_zstd_decoder **decoder) {
    if (!decoder) return FAIL_NULL("decoder");
    *decoder = NULL;
    nostall_zstd_options o;
    TRY(read_sized(&o, sizeof o, options));
    TRY(check_options(&o));
    nostall_zstd_decoder *d = calloc(1, sizeof *d);
    if (!d) return FAIL_NO_MEMORY();
    d->route = o.route;
    d->launcher = zstd_launch_on;
    d->settings.scratch_limit_bytes =
        o.scratch_limit_bytes ? o.scratch_limit_bytes : ZSTD_DEFAULT_SCRATCH_BYTES;
    d->settings.verifies = d->cpu.verifies = !o.skip_checksums;
    d->cpu.most_threads = o.cpu_threads;
    status result = zstd_keep_dictionary(d, &o);
    if (result == STATUS_OK) result = attach_gpu(d, gpu, &o);
    if (result == STATUS_OK) result = zstd_upload_dictionary(d);
    if (result == STATUS_OK)
        *decoder = d;
    else
        nostall_zstd_destroy(d);
    return result;
}

void nostall_zstd_destroy(nostall_zstd_decoder *decoder) {
    if (!decoder) return;
    zstd_cpu_free(&decoder->cpu);
    zstd_drop_dictionary(decoder);
    nostall_resource_release(decoder->scratch);
    nostall_resource_release(decoder->staging);
    free(decoder);
}

status zstd_read_batch(const nostall_zstd_decoder *decoder, const nostall_zstd_batch *given,
                       bool needs_outputs, nostall_zstd_batch *batch) {
    if (!decoder) return FAIL_NULL("decoder");
    if (!given) return FAIL_NULL("batch");
    TRY(read_sized(batch, sizeof *batch, given));
    if (!batch->count) return STATUS_OK;
    if (!batch->inputs) return FAIL_NULL("inputs");
    if (!batch->input_bytes) return FAIL_NULL("input_bytes");
    if (needs_outputs && !batch->outputs) return FAIL_NULL("outputs");
    if (needs_outputs && !batch->capacity_bytes) return FAIL_NULL("capacity_bytes");
    if (!batch->decoded_bytes) return FAIL_NULL("decoded_bytes");
    return batch->statuses ? STATUS_OK : FAIL_NULL("statuses");
}

status zstd_enter_stream(const nostall_zstd_decoder *decoder, CUstream stream, zstd_queue *queue) {
    if (decoder->gpu == NOSTALL_ZSTD_NO_GPU)
        return FAIL(STATUS_UNAVAILABLE, "%s", decoder->why_no_gpu);
    return zstd_enter(decoder->gpu, stream, queue);
}

status zstd_free_after(status result, nostall_resource *from, void *block, size_t size_bytes,
                       CUstream stream) {
    if (result == STATUS_OK) return nostall_free(from, block, size_bytes, stream);
    char message[STATUS_MESSAGE_BYTES];
    snprintf(message, sizeof message, "%s", status_message());
    nostall_free(from, block, size_bytes, stream);
    return FAIL(result, "%s", message);
}

status zstd_allocate_scratch(nostall_resource *from, size_t size_bytes, CUstream stream,
                             void **scratch) {
    status result = nostall_allocate(from, size_bytes, stream, scratch);
    if (result != STATUS_NO_MEMORY) return result;
    return FAIL(result, "no scratch for the batch (%s); lower `scratch_limit_bytes`",
                status_message());
}

static status enqueue_now(const nostall_zstd_decoder *decoder, const zstd_settings *settings,
                          const nostall_zstd_batch *batch, bool only_measures, zstd_queue *queue) {
    void *scratch;
    size_t size_bytes = zstd_scratch_bytes(settings, batch, only_measures);
    TRY(zstd_allocate_scratch(decoder->scratch, size_bytes, queue->stream, &scratch));
    status result =
        zstd_schedule(settings, batch, only_measures, scratch, decoder->launcher, queue);
    return zstd_free_after(result, decoder->scratch, scratch, size_bytes, queue->stream);
}

status zstd_check_verdict_stream(const nostall_zstd_batch *batch, const zstd_queue *queue) {
    if (!batch->has_verdict_stream) return STATUS_OK;
    gpu_context context;
    TRY(gpu_context_of(batch->verdict_stream, &context));
    if (context.id != queue->module->context_id)
        return FAIL(STATUS_BAD_INPUT, "`verdict_stream` is of another context than the stream");
    if (!gpu_is_running(queue->stream) || !gpu_is_running(batch->verdict_stream))
        return FAIL(STATUS_BAD_INPUT, "a decode with a `verdict_stream` cannot be captured");
    return STATUS_OK;
}

status zstd_enqueue(const nostall_zstd_decoder *decoder, const zstd_settings *settings,
                    const nostall_zstd_batch *batch, bool only_measures, zstd_queue *queue) {
    zstd_settings own = *settings;
    zstd_queue last = {queue->module, zstd_last_stream(batch, queue->stream), false};
    status result = STATUS_OK;
    if (batch->has_verdict_stream && own.verifies && batch->largest_bytes >= LEAST_LATE_BYTES)
        result = zstd_allocate_scratch(decoder->scratch, sizeof *own.late, queue->stream,
                                       (void **)&own.late);
    if (result == STATUS_OK) result = enqueue_now(decoder, &own, batch, only_measures, queue);
    status followed = zstd_follow(last.stream, queue->stream);
    if (result == STATUS_OK) result = followed;
    if (!own.late) return result;
    if (result == STATUS_OK) result = zstd_queue_verdicts(decoder, batch, own.late, &last);
    return zstd_free_after(result, decoder->scratch, own.late, sizeof *own.late, last.stream);
}

static status decode_or_measure(const nostall_zstd_decoder *decoder,
                                const nostall_zstd_batch *given, bool only_measures,
                                CUstream stream) {
    nostall_zstd_batch batch;
    zstd_queue queue;
    TRY(zstd_read_batch(decoder, given, !only_measures, &batch));
    if (!batch.count) return STATUS_OK;
    TRY(zstd_enter_stream(decoder, stream, &queue));
    batch.has_verdict_stream &= !only_measures;
    status result = zstd_check_verdict_stream(&batch, &queue);
    if (result == STATUS_OK)
        result = zstd_enqueue(decoder, &decoder->settings, &batch, only_measures, &queue);
    zstd_leave(&queue);
    return result;
}

nostall_status nostall_zstd_decode(nostall_zstd_decoder *decoder, const nostall_zstd_batch *batch,
                                   nostall_stream stream) {
    return decode_or_measure(decoder, batch, false, stream);
}

nostall_status nostall_zstd_get_sizes(nostall_zstd_decoder *decoder,
                                      const nostall_zstd_batch *batch, nostall_stream stream) {
    return decode_or_measure(decoder, batch, true, stream);
}
