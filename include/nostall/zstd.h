// Decodes and encodes batches of Zstandard data (RFC 8878) on the GPU.
//
// Every function is thread safe, and one decoder or encoder serves any number of threads and
// streams at once. What a function returns is about the call itself. Each input has a status of its
// own. One that fails gets a size of 0, and anything at all in its own output. Nothing is read or
// written outside its buffers, and the rest of the batch is done as usual.
//
// Buffers may be at any address. A decoder's input is any number of whole frames, skippable ones
// included.
//
// Structs that begin with `struct_bytes` may gain fields. Zero them and set it to their sizeof.
#ifndef NOSTALL_ZSTD_H
#define NOSTALL_ZSTD_H

#include <nostall/memory.h>

#ifdef __cplusplus
extern "C" {
#endif

// ---- The status of one input ----

// One of the values below. Later versions may add more, so test for NOSTALL_ZSTD_OK.
typedef int32_t nostall_zstd_status;

enum {
    NOSTALL_ZSTD_OK = 0,
    NOSTALL_ZSTD_BAD_CHECKSUM = 1,
    NOSTALL_ZSTD_OUTPUT_TOO_SMALL = 2,
    NOSTALL_ZSTD_CORRUPT = 3,
    NOSTALL_ZSTD_TRUNCATED = 4,        // it ends inside a frame, or is empty
    NOSTALL_ZSTD_NOT_ZSTD = 5,         // no frame begins where one should
    NOSTALL_ZSTD_NEEDS_DICTIONARY = 6, // a frame names one that the decoder lacks
    NOSTALL_ZSTD_WINDOW_TOO_LARGE = 7, // 4 GiB or more, or see NOSTALL_ZSTD_MAX_DISTANCE
    // A frame names no dictionary, but uses bytes or tables from before its start. It may be
    // corrupt.
    NOSTALL_ZSTD_MAY_NEED_DICTIONARY = 8,
};

// How far back a match may reach on the GPU. Only a frame that, with its dictionary, is larger than
// this, and was written with `--long=30` or more or as a patch, can pass it. Sizes have no limit.
#define NOSTALL_ZSTD_MAX_DISTANCE (1023 << 20)

// A phrase for a message, such as "the checksum does not match". Never NULL.
NOSTALL_API const char *nostall_zstd_status_text(nostall_zstd_status input_status);

// ---- The decoder ----

typedef struct nostall_zstd_decoder nostall_zstd_decoder;

typedef enum {
    NOSTALL_ZSTD_ROUTE_AUTO = 0,
    NOSTALL_ZSTD_ROUTE_GPU = 1,
    NOSTALL_ZSTD_ROUTE_CPU = 2,
} nostall_zstd_route;

typedef struct {
    size_t struct_bytes;
    // The most scratch that one call takes: at least 8 MiB, or 0 for 1 GiB. A batch that needs more
    // is decoded in several rounds. A decode needs 3.1 times `total_bytes`, or 7.3 times if an
    // input is large enough to be spread over the GPU, and a query of sizes needs 33 MiB. Under a
    // tenth of `total_bytes`, the rounds can fill the driver's launch queue, and the call waits.
    size_t scratch_limit_bytes;
    nostall_resource *scratch; // device memory; NULL for NOSTALL_ROLE_LARGE_WORKSPACE
    bool skip_checksums;
    // These three are for nostall_zstd_decode_host.
    nostall_zstd_route route;
    int cpu_threads;           // the most that one call uses; 0 for all that the process may
    nostall_resource *staging; // pinned memory; NULL for NOSTALL_ROLE_PINNED
    // For every frame: a trained or raw dictionary, in host memory. The decoder keeps a copy there,
    // and one in `scratch`, so it must outlive the graphs that it was captured in.
    const void *dictionary;
    size_t dictionary_bytes;
    bool is_prefix; // it is raw whatever it begins with, as the old file of `zstd --patch-from` is
} nostall_zstd_options;

// In place of a GPU's number: leave CUDA alone, and decode from host memory to host memory only.
#define NOSTALL_ZSTD_NO_GPU (-2)

// `options` may be NULL. The first decoder for a GPU loads the kernels, which may wait for that
// GPU, and so may one with a dictionary. If NOSTALL_CURRENT_GPU finds none that can run them, the
// decoder is as with NOSTALL_ZSTD_NO_GPU, unless the route is NOSTALL_ZSTD_ROUTE_GPU.
NOSTALL_API nostall_status nostall_zstd_create(int gpu, const nostall_zstd_options *options,
                                               nostall_zstd_decoder **decoder);

// Accepts NULL. Work that is queued or captured goes on, and is not waited for, provided that the
// decoder does not hold the last reference to a resource of yours.
NOSTALL_API void nostall_zstd_destroy(nostall_zstd_decoder *decoder);

// ---- Decoding ----

// Each array has `count` entries. Outputs must not overlap each other or any input.
typedef struct {
    size_t struct_bytes;
    size_t count;
    const void *const *inputs;
    const size_t *input_bytes;
    void *const *outputs;
    const size_t *capacity_bytes;
    size_t *decoded_bytes;         // written
    nostall_zstd_status *statuses; // written
    // Bounds on the decoded sizes, for nostall_zstd_decode. No capacity counts for more than the
    // first. The second may be 0 for `count` times the first; a wrong one costs only time. Less
    // than the sum of the capacities can cost much of it, if large frames have small blocks.
    size_t largest_bytes, total_bytes;
    // A checksum is serial, and on a large frame takes far longer than the decode. With these,
    // frames of 1 MiB or more are verified afterwards, on that stream, which may be the call's own.
    // The outputs may be read as soon as the call's stream has them, but not changed or freed until
    // the verdict's has `decoded_bytes` and `statuses`. If a few frames are most of the batch, a
    // function on the host hashes them, several times faster, through up to 128 MiB of `staging` if
    // that can be had. Such a decode cannot be captured.
    bool has_verdict_stream;
    nostall_stream verdict_stream;
} nostall_zstd_batch;

// Queues the decode on a stream of the decoder's GPU, and never waits. The arrays and the buffers
// are in memory that the GPU can reach, and are used in stream order. It can be captured in a
// graph, which may then be launched on other contents within the same bounds.
NOSTALL_API nostall_status nostall_zstd_decode(nostall_zstd_decoder *decoder,
                                               const nostall_zstd_batch *batch,
                                               nostall_stream stream);

// The same, but it only finds `decoded_bytes` and `statuses`, and needs no outputs, capacities or
// bounds. A frame that states its size is believed, and any other is measured exactly. An input
// that passes here may still fail to decode. It is slow beyond a batch's first 262,144 blocks.
NOSTALL_API nostall_status nostall_zstd_get_sizes(nostall_zstd_decoder *decoder,
                                                  const nostall_zstd_batch *batch,
                                                  nostall_stream stream);

// Decodes inputs in host memory by the faster route, and sets *route, unless that is NULL, to the
// one taken. The arrays are in host memory too, and the bounds are not needed. The inputs and the
// arrays that describe them are yours again when it returns. It cannot be captured.
//
// With NOSTALL_MEMORY_DEVICE the outputs, `decoded_bytes` and `statuses` are complete when the
// stream gets to this point. The call does not wait for that if those two arrays are pinned. It may
// also write them at once, so no work that is still queued may use them.
// With NOSTALL_MEMORY_HOST all is complete on return, and no GPU is needed.
//
// It has a few large frames hashed on the host even without a verdict stream.
//
// Besides scratch it takes pinned memory for what it uploads and, on the GPU's route, device memory
// for the inputs and for any outputs that go to the host.
NOSTALL_API nostall_status nostall_zstd_decode_host(nostall_zstd_decoder *decoder,
                                                    const nostall_zstd_batch *batch,
                                                    nostall_memory_kind output_kind,
                                                    nostall_stream stream,
                                                    nostall_zstd_route *route);

// Reads the headers of one input in host memory, for a capacity that is enough. That is the decoded
// size if every frame states its own, and otherwise up to 128 KiB a block more. It is 0 after a
// fault, but for NOSTALL_ZSTD_NEEDS_DICTIONARY.
NOSTALL_API nostall_zstd_status nostall_zstd_get_bound(const void *input, size_t input_bytes,
                                                       size_t *capacity_bytes);

// ---- The encoder ----

typedef struct nostall_zstd_encoder nostall_zstd_encoder;

typedef enum {
    NOSTALL_ZSTD_LEVEL_DEFAULT = 0, // searches once, at least 128 KiB back
    NOSTALL_ZSTD_LEVEL_STRONG = 1,  // searches three times, at least 512 KiB back
    NOSTALL_ZSTD_LEVEL_ENTROPY = 2, // looks for no matches: for weights and noisy floats
} nostall_zstd_level;

typedef struct {
    size_t struct_bytes;
    // The most scratch that one call takes: at least 8 MiB, or 0 for 1 GiB. With less than 2 MiB
    // for each multiprocessor (262 MiB on an H100), part of the GPU stays idle.
    size_t scratch_limit_bytes;
    nostall_resource *scratch; // device memory; NULL for NOSTALL_ROLE_LARGE_WORKSPACE
    nostall_zstd_level level;
    bool adds_checksums; // each is serial over its input, so few large inputs take far longer
} nostall_zstd_encoder_options;

// `options` may be NULL. The first decoder or encoder for a GPU loads the kernels, which may wait
// for that GPU. Without one that can run them it gives NOSTALL_UNAVAILABLE.
NOSTALL_API nostall_status nostall_zstd_encoder_create(int gpu,
                                                       const nostall_zstd_encoder_options *options,
                                                       nostall_zstd_encoder **encoder);

// As nostall_zstd_destroy.
NOSTALL_API void nostall_zstd_encoder_destroy(nostall_zstd_encoder *encoder);

// ---- Encoding ----

// Each array has `count` entries. Outputs must not overlap each other or any input.
typedef struct {
    size_t struct_bytes;
    size_t count;
    const void *const *inputs;
    const size_t *input_bytes;
    void *const *outputs;
    const size_t *capacity_bytes;
    size_t *encoded_bytes;         // written
    nostall_zstd_status *statuses; // written: NOSTALL_ZSTD_OK or NOSTALL_ZSTD_OUTPUT_TOO_SMALL
    // About the sum of the inputs' sizes, or 0 if that is not known. It spares a small batch the
    // scratch of a large one, and a wrong one costs only time.
    size_t total_bytes;
} nostall_zstd_encode_batch;

// Makes one frame of each input, which states its size and has a window of 1 MiB at most. Its bytes
// depend on the input's bytes, the level and `adds_checksums`, and on nothing else.
//
// It queues that on a stream of the encoder's GPU, and never waits. The arrays and the buffers are
// in memory that the GPU can reach, pinned memory included, and are used in stream order. It can be
// captured in a graph, which may then be launched on other contents and sizes.
NOSTALL_API nostall_status nostall_zstd_encode(nostall_zstd_encoder *encoder,
                                               const nostall_zstd_encode_batch *batch,
                                               nostall_stream stream);

// A capacity that is enough for any input of that size: 3 bytes more for each 128 KiB, and 21.
NOSTALL_API size_t nostall_zstd_encode_bound(size_t input_bytes);

#ifdef __cplusplus
}
#endif

#endif
