// Chooses between libzstd and the GPU, and drives libzstd. A file becomes one frame, as with zstd:
// some readers stop after the first, and a cut between two could not be told from the end.
#include "cli/zstd/compress.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/progress.h"
#include "base/workers.h"

enum {
    PIECE_BYTES = 1 << 20,
    MIN_PATCH_WINDOW_LOG = 23, // no less than any plain level has without a patch
    MAX_GPU_LEVEL = 9,         // at which its strong level has about nine tenths of libzstd's ratio
};

// Parameters of libzstd's that only this command sets.
enum { LIBZSTD_CONTENT_SIZE = 200, LIBZSTD_JOB_SIZE = 401 };
enum { LIBZSTD_RSYNCABLE = 500, LIBZSTD_SIZE_HINT = 1004 };

// In bytes a nanosecond. The first is libzstd's at levels 1 to 3 on a Xeon with all cores loaded.
// The second is that of the one thread that reads, hashes and writes for an H200.
#define CORE_RATE 0.25
#define GPU_ROUTE_RATE 1.0

// ---- libzstd ----

static status lack_memory(const stream_files *files) {
    return FAIL(STATUS_NO_MEMORY, "out of memory for %s; use fewer threads or a lower level",
                files->input_name);
}

static status check_libzstd(const stream_files *files, size_t result) {
    if (!libzstd.ZSTD_isError(result)) return STATUS_OK;
    if (libzstd.ZSTD_getErrorCode(result) == LIBZSTD_NO_MEMORY) return lack_memory(files);
    return FAIL(STATUS_BAD_INPUT, "cannot compress %s: %s", files->input_name,
                libzstd.ZSTD_getErrorName(result));
}

static status prepare_libzstd(stream_compressor *c, const stream_files *files) {
    if (c->context) return STATUS_OK;
    TRY(libzstd_load());
    if (!c->input) c->input = malloc(PIECE_BYTES);
    if (!c->output) c->output = malloc(PIECE_BYTES);
    ZSTD_CCtx *context = c->input && c->output ? libzstd.ZSTD_createCCtx() : NULL;
    if (!context) return lack_memory(files);
    libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_LEVEL, c->settings->level);
    libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_CHECKSUM, c->settings->has_checksums);
    const dictionary_file *d = c->settings->dictionary;
    size_t loaded =
        d && !d->is_prefix ? libzstd.ZSTD_CCtx_loadDictionary(context, d->bytes, d->size_bytes) : 0;
    if (libzstd.ZSTD_isError(loaded))
        libzstd.ZSTD_freeCCtx(context);
    else
        c->context = context;
    return check_libzstd(files, loaded);
}

// A patch can refer to its prefix only until it has filled its window.
static int window_log_for(const stream_settings *settings, const stream_files *files) {
    const dictionary_file *d = settings->dictionary;
    if (!d || !d->is_prefix) return settings->long_window_log;
    int64_t longer_bytes = max64((int64_t)d->size_bytes, (int64_t)files->file_bytes);
    int log = (int)max64(settings->long_window_log, MIN_PATCH_WINDOW_LOG);
    while (log < MAX_WINDOW_LOG && longer_bytes >> log) log++;
    return log;
}

static bool has_stated_size(const stream_settings *settings, const stream_files *files) {
    return settings->stated_bytes >= 0 && !files->is_named_file;
}

static status check_stated_size(const stream_settings *settings, const stream_files *files) {
    uint64_t stated_bytes = (uint64_t)settings->stated_bytes;
    if (!has_stated_size(settings, files) || files->read_bytes == stated_bytes ||
        (files->read_bytes < stated_bytes && !files->has_ended))
        return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s does not have the %" PRIu64 " bytes of --stream-size",
                files->input_name, stated_bytes);
}

// The sizes only tune, so a libzstd that refuses them may go without.
static status tune_frame(ZSTD_CCtx *context, const stream_settings *s) {
    libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_CONTENT_SIZE, !s->omits_size);
    libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_JOB_SIZE, (int)min64(s->job_bytes, INT_MAX));
    libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_SIZE_HINT, (int)min64(s->hint_bytes, INT_MAX));
    if (s->is_rsyncable &&
        libzstd.ZSTD_isError(libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_RSYNCABLE, 1)))
        return FAIL(STATUS_UNAVAILABLE, "--rsyncable needs a libzstd that was built with threads");
    return STATUS_OK;
}

static status begin_frame(const stream_compressor *c, const stream_files *files) {
    ZSTD_CCtx *context = c->context;
    libzstd.ZSTD_CCtx_reset(context, LIBZSTD_RESET_SESSION);
    int window_log = window_log_for(c->settings, files);
    if (window_log) {
        libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_LONG_MATCHES, 1);
        TRY(check_libzstd(files,
                          libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_WINDOW_LOG, window_log)));
    }
    // A libzstd that was built without threads refuses this, and works on the caller's.
    libzstd.ZSTD_CCtx_setParameter(context, LIBZSTD_WORKERS, c->thread_count);
    TRY(tune_frame(context, c->settings));
    libzstd.ZSTD_CCtx_setPledgedSrcSize(context, has_stated_size(c->settings, files)
                                                     ? (uint64_t)c->settings->stated_bytes
                                                     : stream_known_bytes(files));
    const dictionary_file *d = c->settings->dictionary;
    if (!d || !d->is_prefix) return STATUS_OK;
    return check_libzstd(files, libzstd.ZSTD_CCtx_refPrefix(context, d->bytes, d->size_bytes));
}

static status compress_with_libzstd(stream_compressor *c, stream_files *files) {
    TRY(prepare_libzstd(c, files));
    for (bool is_first = true; !files->has_ended; is_first = false) {
        libzstd_input in = {c->input, 0, 0};
        TRY(stream_read_steady(files, c->input, PIECE_BYTES, &in.size));
        TRY(check_stated_size(c->settings, files));
        if (is_first) TRY(begin_frame(c, files));
        size_t unflushed_bytes;
        do {
            libzstd_output out = {c->output, PIECE_BYTES, 0};
            unflushed_bytes = libzstd.ZSTD_compressStream2(
                c->context, &out, &in, files->has_ended ? LIBZSTD_END_FRAME : LIBZSTD_CONTINUE);
            TRY(check_libzstd(files, unflushed_bytes));
            TRY(stream_write(files, c->output, out.pos));
        } while (files->has_ended ? unflushed_bytes : in.pos < in.size);
        progress_show("Compressing", (int64_t)files->read_bytes, (int64_t)files->file_bytes);
    }
    return STATUS_OK;
}

// ---- The choice ----

// Names the option that only libzstd can honour, if there is one.
static const char *beyond_the_gpu(const stream_settings *s) {
    if (s->dictionary) return "-D or --patch-from";
    if (s->long_window_log) return "--long";
    if (s->is_rsyncable) return "--rsyncable";
    if (s->omits_size) return "--no-content-size";
    if (s->stated_bytes >= 0) return "--stream-size";
    return s->level > MAX_GPU_LEVEL ? "a level above 9" : NULL;
}

status stream_compressor_start(stream_compressor *compressor, const stream_settings *settings) {
    *compressor = (stream_compressor){
        .settings = settings,
        .route = settings->route,
        .thread_count = workers_for(UINT64_MAX, UINT64_MAX, settings->threads),
    };
    if (settings->route != NOSTALL_ZSTD_ROUTE_GPU) return STATUS_OK;
    if (beyond_the_gpu(settings))
        return FAIL(STATUS_UNAVAILABLE, "the GPU cannot compress with %s; use --device cpu",
                    beyond_the_gpu(settings));
    status result = gpu_compressor_start(settings, &compressor->gpu);
    return result == STATUS_OK ? result : FAIL(result, "%s, or use --device cpu", status_message());
}

void stream_compressor_free(stream_compressor *compressor) {
    gpu_compressor_free(compressor->gpu);
    if (compressor->context) libzstd.ZSTD_freeCCtx(compressor->context);
    free(compressor->input);
    free(compressor->output);
}

// Left to itself, it takes the GPU only for levels whose ratio that matches. The choice rests on
// this file alone, so that its bytes do not depend on which others were named with it.
static bool takes_gpu(stream_compressor *c, const stream_files *files) {
    if (c->route != NOSTALL_ZSTD_ROUTE_AUTO) return c->route == NOSTALL_ZSTD_ROUTE_GPU;
    double gain_ns =
        (double)files->file_bytes * (1 / (CORE_RATE * c->thread_count) - 1 / GPU_ROUTE_RATE);
    if (beyond_the_gpu(c->settings) || c->settings->level > DEFAULT_LEVEL || gain_ns < GPU_START_NS)
        return false;
    if (c->gpu || gpu_compressor_start(c->settings, &c->gpu) == STATUS_OK) return true;
    c->route = NOSTALL_ZSTD_ROUTE_CPU;
    return false;
}

status compress_stream(stream_compressor *compressor, stream_files *files) {
    return takes_gpu(compressor, files) ? gpu_compress_stream(compressor->gpu, files)
                                        : compress_with_libzstd(compressor, files);
}
