// What a decoder holds. Nothing in it changes after its creation, but for the CPU's spare context.
#pragma once

#include "base/status.h"
#include "zstd/api/module.h"
#include "zstd/cpu.h"

struct nostall_zstd_decoder {
    int gpu; // or NOSTALL_ZSTD_NO_GPU
    char why_no_gpu[STATUS_MESSAGE_BYTES];
    nostall_zstd_route route;
    nostall_resource *scratch, *staging;
    zstd_settings settings;
    zstd_launcher *launcher; // zstd_launch_on, unless a benchmark times each launch
    zstd_cpu cpu;
    // What `cpu` and `settings` point to of a dictionary, and where the second copy was allocated.
    void *dictionary_copy, *uploaded_dictionary;
    gpu_context dictionary_context;
    CUstream dictionary_stream;
};

// Each does nothing for a decoder without one. The upload comes once the decoder has its GPU.
status zstd_keep_dictionary(nostall_zstd_decoder *decoder, const nostall_zstd_options *options);
status zstd_upload_dictionary(nostall_zstd_decoder *decoder);
void zstd_drop_dictionary(nostall_zstd_decoder *decoder);

// Copies the caller's batch, and checks that it has the arrays that are needed.
status zstd_read_batch(const nostall_zstd_decoder *decoder, const nostall_zstd_batch *given,
                       bool needs_outputs, nostall_zstd_batch *batch);

// zstd_enter, for a decoder that may have no GPU.
status zstd_enter_stream(const nostall_zstd_decoder *decoder, CUstream stream, zstd_queue *queue);

// The stream on which the batch's statuses become final.
static inline CUstream zstd_last_stream(const nostall_zstd_batch *batch, CUstream stream) {
    return batch->has_verdict_stream ? batch->verdict_stream : stream;
}

// Refuses a verdict stream of another context than the queue's, and a capture with one.
status zstd_check_verdict_stream(const nostall_zstd_batch *batch, const zstd_queue *queue);

// Queues a batch that is in the GPU's memory, with scratch of its own. Its last stream then follows
// the queue's, after a failure too.
status zstd_enqueue(const nostall_zstd_decoder *decoder, const zstd_settings *settings,
                    const nostall_zstd_batch *batch, bool only_measures, zstd_queue *queue);

// ---- For encoders too ----

status zstd_check_scratch(const nostall_resource *scratch, size_t limit_bytes);

// A reference to the resource that was given, or else to the role's.
status zstd_take_resource(nostall_resource *given, nostall_role role, nostall_resource **taken);

status zstd_allocate_scratch(nostall_resource *from, size_t size_bytes, CUstream stream,
                             void **scratch);

// Frees a block, if there is one, and returns the first failure.
status zstd_free_after(status result, nostall_resource *from, void *block, size_t size_bytes,
                       CUstream stream);
