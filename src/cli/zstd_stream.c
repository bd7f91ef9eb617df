// Cuts a stream into batches of whole frames, which are decoded side by side. A frame that is too
// large for a batch, or alone in one, is decoded piece by piece.
#include "cli/zstd_stream.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/progress.h"
#include "cli/zstd_pieces.h"

enum {
    BATCH_FRAMES = 1 << 16,
    BATCH_INPUT_BYTES = 64 << 20,
    BATCH_OUTPUT_BYTES = 256 << 20,
    PIECE_BYTES = 1 << 20, // for libzstd, which is faster on what stays in the cache
};

#define GPU_START_NS SECOND_NS // to make a context and its pools

typedef struct {
    const void *inputs[BATCH_FRAMES];
    void *outputs[BATCH_FRAMES];
    size_t input_bytes[BATCH_FRAMES], capacity_bytes[BATCH_FRAMES], decoded_bytes[BATCH_FRAMES];
    nostall_zstd_status statuses[BATCH_FRAMES];
} batch_arrays;

typedef struct {
    stream_decoder *decoder;
    const stream_files *files;
    uint8_t *buffer, *output;
    size_t start, end; // of what is read and not yet decoded
    bool has_ended;
    uint64_t position, file_bytes; // of `start` in the file; 0 if it is no regular file
    batch_arrays *arrays;
} stream_state;

// ---- Reading and writing ----

static void advance(stream_state *s, size_t size_bytes) {
    s->start += size_bytes;
    s->position += size_bytes;
    if (s->file_bytes) progress_show("Decoding", (int64_t)s->position, (int64_t)s->file_bytes);
}

// Until that much is at hand, or the input ends.
static status read_ahead(stream_state *s, size_t wanted_bytes) {
    if (s->has_ended || s->end - s->start >= wanted_bytes) return STATUS_OK;
    memmove(s->buffer, s->buffer + s->start, s->end - s->start);
    s->end -= s->start;
    s->start = 0;
    while (!s->has_ended && s->end < wanted_bytes) {
        ssize_t got = read(s->files->descriptor, s->buffer + s->end, wanted_bytes - s->end);
        if (got < 0 && errno != EINTR)
            return FAIL(STATUS_IO, "cannot read %s: %s", s->files->input_name, strerror(errno));
        s->has_ended = !got;
        s->end += got > 0 ? (size_t)got : 0;
    }
    return STATUS_OK;
}

static status write_out(const stream_state *s, const void *bytes, size_t size_bytes) {
    FILE *out = s->files->out;
    if (!out || fwrite(bytes, 1, size_bytes, out) == size_bytes) return STATUS_OK;
    return FAIL(STATUS_IO, "cannot write %s: %s", s->files->output_name, strerror(errno));
}

static status refuse_frame(const stream_state *s, uint64_t position, nostall_zstd_status fault) {
    // Outputs have the size that the headers allow.
    if (fault == NOSTALL_ZSTD_OUTPUT_TOO_SMALL) fault = NOSTALL_ZSTD_CORRUPT;
    const char *remedy = fault == NOSTALL_ZSTD_NEEDS_DICTIONARY   ? "decode it with zstd -D"
                         : fault == NOSTALL_ZSTD_WINDOW_TOO_LARGE ? "compress it with a smaller one"
                         : fault == NOSTALL_ZSTD_NOT_ZSTD         ? "check what wrote it"
                                                                  : "get another copy";
    return FAIL(STATUS_BAD_INPUT, "%s, frame at byte %llu: %s; %s", s->files->input_name,
                (unsigned long long)position, nostall_zstd_status_text(fault), remedy);
}

// ---- One large frame, through libzstd ----

static status feed_libzstd(stream_state *s, ZSTD_DCtx *context) {
    uint64_t position = s->position, decoded_bytes = 0;
    frame_walker header = walk_from(s->buffer + s->start, s->end - s->start);
    bool states_size =
        !open_frame(&header) && header.is_in_frame && header.content_bytes != UNKNOWN_SIZE;
    for (size_t wanted = 1; wanted;) {
        if (s->start == s->end) TRY(read_ahead(s, PIECE_BYTES));
        libzstd_input in = {s->buffer + s->start, s->end - s->start, 0};
        libzstd_output out = {s->output, PIECE_BYTES, 0};
        wanted = libzstd.ZSTD_decompressStream(context, &out, &in);
        if (libzstd.ZSTD_getErrorCode(wanted) == LIBZSTD_NO_MEMORY) return FAIL_NO_MEMORY();
        if (libzstd.ZSTD_isError(wanted)) return refuse_frame(s, position, zstd_status_of(wanted));
        if (wanted && !in.size && !out.pos)
            return refuse_frame(s, position, NOSTALL_ZSTD_TRUNCATED);
        TRY(write_out(s, s->output, out.pos));
        advance(s, in.pos);
        decoded_bytes += out.pos;
    }
    // libzstd does not check this when the last block is empty.
    if (states_size && decoded_bytes != header.content_bytes)
        return refuse_frame(s, position, NOSTALL_ZSTD_CORRUPT);
    return STATUS_OK;
}

static status stream_through_libzstd(stream_state *s) {
    TRY(libzstd_load());
    ZSTD_DCtx *context = libzstd.ZSTD_createDCtx();
    if (!context) return FAIL_NO_MEMORY();
    libzstd.ZSTD_DCtx_setParameter(context, LIBZSTD_MAX_WINDOW_LOG, 31);
    status result = feed_libzstd(s, context);
    libzstd.ZSTD_freeDCtx(context);
    return result;
}

// ---- The GPU ----

#ifdef NOSTALL_RECORDER
static status start_gpu(stream_decoder *d) {
    nostall_zstd_options options = {.struct_bytes = sizeof options, .route = d->route};
    return nostall_zstd_create(NOSTALL_CURRENT_GPU, &options, &d->gpu);
}

static status decode_batch(stream_decoder *d, const nostall_zstd_batch *batch,
                           const zstd_survey *all) {
    if (!d->gpu) return zstd_cpu_decode(&d->cpu, batch, all);
    return nostall_zstd_decode_host(d->gpu, batch, NOSTALL_MEMORY_HOST, NULL, NULL);
}

// The frame's header stays at hand until the first piece is done.
static status feed_gpu(stream_state *s, frame_pieces *pieces, frame_walker walker) {
    uint64_t position = s->position;
    size_t header_bytes = (size_t)(walker.at - (s->buffer + s->start));
    for (; walker.is_in_frame; header_bytes = 0) {
        if (s->end - s->start < BATCH_INPUT_BYTES / 2) TRY(read_ahead(s, BATCH_INPUT_BYTES));
        walker.at = s->buffer + s->start + header_bytes;
        walker.end = s->buffer + s->end;
        decoded_piece piece;
        TRY(pieces_decode(pieces, &walker, &piece));
        if (piece.fault) return refuse_frame(s, position, piece.fault);
        TRY(write_out(s, piece.bytes, piece.size_bytes));
        advance(s, (size_t)(walker.at - (s->buffer + s->start)));
    }
    return STATUS_OK;
}

static status stream_through_gpu(stream_state *s) {
    frame_walker walker = walk_from(s->buffer + s->start, s->end - s->start);
    if (open_frame(&walker) || !walker.is_in_frame || walker.has_long_window)
        return stream_through_libzstd(s);
    frame_pieces pieces;
    uint64_t position = s->position;
    status result = pieces_start(&pieces, s->decoder->gpu);
    if (result == STATUS_OK) result = pieces_end(&pieces, feed_gpu(s, &pieces, walker));
    // Other programs may have filled the GPU.
    bool may_start_again = s->decoder->route == NOSTALL_ZSTD_ROUTE_AUTO && s->position == position;
    return result == STATUS_NO_MEMORY && may_start_again ? stream_through_libzstd(s) : result;
}

void stream_decoder_free(stream_decoder *decoder) {
    nostall_zstd_destroy(decoder->gpu);
    zstd_cpu_free(&decoder->cpu);
}
#else
static status start_gpu(stream_decoder *d) {
    (void)d;
    return FAIL(STATUS_UNAVAILABLE, "this build was made without CUDA");
}

static status decode_batch(stream_decoder *d, const nostall_zstd_batch *batch,
                           const zstd_survey *all) {
    return zstd_cpu_decode(&d->cpu, batch, all);
}

static status stream_through_gpu(stream_state *s) {
    return stream_through_libzstd(s);
}

void stream_decoder_free(stream_decoder *decoder) {
    zstd_cpu_free(&decoder->cpu);
}
#endif

status stream_decoder_start(stream_decoder *decoder) {
    decoder->cpu.verifies = true;
    status result = decoder->route == NOSTALL_ZSTD_ROUTE_GPU ? start_gpu(decoder) : STATUS_OK;
    return result == STATUS_OK ? result : FAIL(result, "%s, or use --device cpu", status_message());
}

// Starts the GPU once the rest of the file looks worth it, if it is like this part. A frame that
// is streamed has its checksum verified on the host.
static bool takes_gpu(stream_state *s, const zstd_survey *part, bool is_streamed) {
    stream_decoder *d = s->decoder;
    if (d->route != NOSTALL_ZSTD_ROUTE_AUTO) return d->gpu;
    // A pipe is taken to go on for as long again.
    uint64_t rest_bytes =
        s->file_bytes > s->position ? s->file_bytes - s->position : s->position + part->input_bytes;
    double gain_ns = (double)zstd_gpu_gain_ns(part, 0, !is_streamed, NOSTALL_MEMORY_HOST);
    if (!d->gpu &&
        gain_ns * (double)rest_bytes > (double)GPU_START_NS * (double)part->input_bytes &&
        start_gpu(d) != STATUS_OK)
        d->route = NOSTALL_ZSTD_ROUTE_CPU;
    return d->gpu && gain_ns > 0;
}

// ---- Batches ----

// Lists whole frames, up to one that is bad, is not all at hand or does not fit. Gives that frame's
// fault, and its survey in `frame`.
static nostall_zstd_status list_frames(stream_state *s, zstd_survey *all, zstd_survey *frame) {
    frame_walker walker = walk_from(s->buffer + s->start, s->end - s->start);
    batch_arrays *a = s->arrays;
    *all = (zstd_survey){0};
    for (size_t i = 0; i < BATCH_FRAMES && (!i || !has_ended(&walker)); i++) {
        a->inputs[i] = walker.at;
        nostall_zstd_status fault = zstd_survey_frame(&walker, frame);
        if (fault) return fault;
        if (all->bound_bytes + frame->bound_bytes > BATCH_OUTPUT_BYTES) break;
        a->input_bytes[i] = frame->input_bytes;
        a->outputs[i] = s->output + all->bound_bytes;
        a->capacity_bytes[i] = frame->bound_bytes;
        zstd_survey_add(all, frame);
    }
    return NOSTALL_ZSTD_OK;
}

static status decode_frames(stream_state *s, const zstd_survey *all) {
    batch_arrays *a = s->arrays;
    nostall_zstd_batch batch = {
        .struct_bytes = sizeof batch,
        .count = all->input_count,
        .inputs = a->inputs,
        .input_bytes = a->input_bytes,
        .outputs = a->outputs,
        .capacity_bytes = a->capacity_bytes,
        .decoded_bytes = a->decoded_bytes,
        .statuses = a->statuses,
    };
    TRY(decode_batch(s->decoder, &batch, all));
    for (size_t i = 0; i < batch.count; i++) {
        if (a->statuses[i]) return refuse_frame(s, s->position, a->statuses[i]);
        TRY(write_out(s, a->outputs[i], a->decoded_bytes[i]));
        advance(s, a->input_bytes[i]);
    }
    return STATUS_OK;
}

static status decode_some(stream_state *s) {
    zstd_survey all, next;
    nostall_zstd_status fault = list_frames(s, &all, &next);
    if (!all.input_count) {
        bool may_go_on = fault == NOSTALL_ZSTD_TRUNCATED && !s->has_ended;
        if (may_go_on && s->end - s->start < BATCH_INPUT_BYTES)
            return read_ahead(s, BATCH_INPUT_BYTES);
        if (fault && !may_go_on) return refuse_frame(s, s->position, fault);
    }
    bool is_streamed = !all.input_count || (all.input_count == 1 && all.bound_bytes > PIECE_BYTES);
    bool is_for_gpu = takes_gpu(s, all.input_count ? &all : &next, is_streamed);
    if (!is_streamed) return decode_frames(s, &all);
    return is_for_gpu ? stream_through_gpu(s) : stream_through_libzstd(s);
}

status decode_stream(stream_decoder *decoder, const stream_files *files) {
    stream_state s = {.decoder = decoder, .files = files};
    struct stat found;
    if (!fstat(files->descriptor, &found) && S_ISREG(found.st_mode))
        s.file_bytes = (uint64_t)found.st_size;
    // Only the pages that are used cost memory.
    s.buffer = malloc(BATCH_INPUT_BYTES);
    s.output = malloc(BATCH_OUTPUT_BYTES);
    s.arrays = malloc(sizeof *s.arrays);
    status result = s.buffer && s.output && s.arrays ? STATUS_OK : FAIL_NO_MEMORY();
    while (result == STATUS_OK && !(s.position && s.has_ended && s.start == s.end))
        result = decode_some(&s);
    progress_clear();
    free(s.arrays);
    free(s.output);
    free(s.buffer);
    return result;
}
