// Checksums that are verified after the decode, on a stream of their own.
#include "base/numbers.h"
#include "support.h"
#include "zstd/verdict/job.h"

enum { LARGE_BYTES = 2 * MIB + 77, LATE_BYTES = MIB };

static __typeof__(cuLaunchHostFunc) *launch_on_host;
static CUhostFn hash_piece;
static size_t host_calls;
static _Atomic size_t hashed_bytes;

static void count_piece(void *piece) {
    hashed_bytes += ((const relayed_piece *)piece)->size_bytes;
    hash_piece(piece);
}

static CUresult count_host_call(CUstream stream, CUhostFn function, void *piece) {
    host_calls++;
    hash_piece = function;
    return launch_on_host(stream, count_piece, piece);
}

// Mostly zeros, which the emulator is quick at, and different at both ends.
static void add_checked_frame(sample *s, size_t size_bytes, bool is_damaged) {
    byte_list plain = {0};
    append_data(&plain, SHAPE_NOISE, 100);
    CHECK_OK(vec_resize(&plain, size_bytes - 100));
    memset(plain.at + 100, 0, plain.count - 100);
    append_data(&plain, SHAPE_NOISE, 100);
    add_frame_of(s, plain.at, plain.count, &(packing){.level = 1, .has_checksum = true});
    vec_free(&plain);
    if (!is_damaged) return;
    vec_last(&s->packed) ^= 1;
    s->status = NOSTALL_ZSTD_BAD_CHECKSUM;
}

// Says whether pieces were queued for the host. It frees the samples.
static bool check_with(nostall_zstd_decoder *decoder, sample_list *samples, const strategy *how,
                       size_t total_bytes) {
    placed_batch placed = place_samples(samples, true);
    nostall_zstd_batch batch = placed.batch;
    batch.has_verdict_stream = true;
    batch.verdict_stream = new_stream();
    if (total_bytes) batch.total_bytes = total_bytes;
    launch_on_host = driver.cuLaunchHostFunc;
    driver.cuLaunchHostFunc = count_host_call;
    host_calls = hashed_bytes = 0;
    CHECK_OK(nostall_zstd_decode(decoder, &batch, new_stream()));
    driver.cuLaunchHostFunc = launch_on_host;
    check_placed(&placed, how->name);
    free_placed(&placed);
    nostall_zstd_destroy(decoder);
    free_samples(samples);
    return host_calls;
}

static bool check_verdicts(sample_list *samples, const strategy *how, size_t total_bytes) {
    return check_with(new_decoder(how), samples, how, total_bytes);
}

static void the_host_verifies_a_few_frames(void) {
    for (size_t damaged = 0; damaged < 4; damaged++) {
        sample_list samples = {0};
        add_checked_frame(add_sample(&samples, "large"), scaled(LARGE_BYTES), damaged == 1);
        sample *s = add_sample(&samples, "a small frame and a late one");
        add_checked_frame(s, 1000, damaged == 2);
        add_checked_frame(s, LATE_BYTES, damaged == 3);
        CHECK(check_verdicts(&samples, &strategies[damaged ? 0 : STRATEGY_COUNT - 1], 0));
    }
}

static void they_may_be_in_one_input(void) {
    enum { FRAME_BYTES = 2197229 };
    sample_list samples = {0};
    sample *s = add_sample(&samples, "three frames");
    for (size_t i = 0; i < 3; i++) add_checked_frame(s, FRAME_BYTES, false);
    CHECK(check_verdicts(&samples, strategies, 0));
    CHECK_EQ(hashed_bytes, 3 * FRAME_BYTES);
}

static void without_pinned_memory_the_gpu_verifies(void) {
    nostall_resource *pinned, *limited;
    CHECK_OK(nostall_default_get(NOSTALL_ROLE_PINNED, &pinned));
    CHECK_OK(nostall_limit_create(pinned, 1000, &limited));
    for (int is_damaged = 0; is_damaged < 2; is_damaged++) {
        sample_list samples = {0};
        add_checked_frame(add_sample(&samples, "large"), LARGE_BYTES, is_damaged);
        nostall_zstd_options options = {.staging = limited};
        CHECK(!check_with(new_decoder_with(strategies, options), &samples, strategies, 0));
    }
    nostall_resource_release(limited);
    nostall_resource_release(pinned);
}

static void the_gpu_verifies_many(void) {
    sample_list samples = {0};
    for (size_t i = 0; i < 5; i++)
        add_checked_frame(add_sample(&samples, "one of many"), LATE_BYTES + i, i == 3);
    CHECK(!check_verdicts(&samples, strategies, 0));
}

// Pieces are queued for both, but there are too many frames for the host, or too few pieces.
static void what_the_bounds_hide_is_left_to_the_gpu(void) {
    sample_list samples = {0};
    sample *s = add_sample(&samples, "many frames");
    for (size_t i = 0; i < 9; i++) add_checked_frame(s, LATE_BYTES, i == 8);
    CHECK(check_verdicts(&samples, strategies, 0));
    samples = (sample_list){0};
    for (size_t i = 0; i < 2; i++)
        add_checked_frame(add_sample(&samples, "a wrong total"), LARGE_BYTES, i);
    CHECK(check_verdicts(&samples, strategies, 1));
}

static void frames_beyond_the_list_are_verified_at_once(void) {
    sample_list samples = {0};
    while (samples.count < MOST_LATE_FRAMES + 100)
        add_checked_frame(add_sample(&samples, "one of very many"), LATE_BYTES, draw(2));
    check_verdicts(&samples, strategies, 0);
}

static void inputs_from_the_host_need_no_verdict_stream(void) {
    for (int is_damaged = 0; is_damaged < 2; is_damaged++) {
        sample_list samples = {0};
        add_checked_frame(add_sample(&samples, "large"), LARGE_BYTES, is_damaged);
        nostall_zstd_options options = {.route = NOSTALL_ZSTD_ROUTE_GPU};
        check_from_host(&samples, new_decoder_with(strategies, options),
                        is_damaged ? NOSTALL_MEMORY_DEVICE : NOSTALL_MEMORY_HOST);
        free_samples(&samples);
    }
}

static void a_capture_is_refused(void) {
    sample_list samples = {0};
    add_checked_frame(add_sample(&samples, "small"), 1000, false);
    nostall_zstd_decoder *decoder = new_decoder(strategies);
    placed_batch placed = place_samples(&samples, false);
    placed.batch.has_verdict_stream = true;
    CUstream stream = placed.batch.verdict_stream = begin_capture();
    FAILS(nostall_zstd_decode(decoder, &placed.batch, stream), NOSTALL_BAD_INPUT, "be captured");
    CUgraph graph;
    CU(cuStreamEndCapture(stream, &graph));
    free_placed(&placed);
    nostall_zstd_destroy(decoder);
    free_samples(&samples);
}

const test_case cases[] = {
    CASE(the_host_verifies_a_few_frames),
    CASE(they_may_be_in_one_input),
    CASE(without_pinned_memory_the_gpu_verifies),
    CASE(the_gpu_verifies_many),
    CASE(what_the_bounds_hide_is_left_to_the_gpu),
    CASE(inputs_from_the_host_need_no_verdict_stream),
    GPU_CASE(frames_beyond_the_list_are_verified_at_once),
    GPU_CASE(a_capture_is_refused),
    {0},
};
