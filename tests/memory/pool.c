// What the pool promises about sizes and waiting.
#include <pthread.h>

#include "harness.h"

#define GRANULE_BYTES (16 * (size_t)MIB)

// A pool with work that never ends is kept, since releasing it would wait for that.
static nostall_resource *pool;

static size_t gpu_free_bytes(void) {
    size_t free_bytes, total_bytes;
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    return free_bytes;
}

static void it_starts_empty_and_trims_to_what_is_asked(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CHECK_EQ(usage_of(pool).reserved_bytes, 0);
    void *kept = take(pool, 1000, NULL);
    use_once(pool, GIB, new_stream(), A_WHILE_US);
    size_t free_bytes = gpu_free_bytes();
    OK(nostall_trim(pool, 256 * MIB));
    CHECK_EQ(usage_of(pool).reserved_bytes, 256 * MIB);
    OK(nostall_trim(pool, 0));
    CHECK_EQ(usage_of(pool).reserved_bytes, GRANULE_BYTES);
    CHECK_EQ(usage_of(pool).used_bytes, 1024);
    CHECK(gpu_free_bytes() >= free_bytes + GIB - 64 * MIB);
    OK(nostall_free(pool, kept, 1000, NULL));
    nostall_resource_release(pool);
}

static void an_initial_size_is_taken_at_once(void) {
    nostall_pool_options options = {sizeof options, 64 * MIB, 128 * MIB, false};
    use_gpu(0);
    for (nostall_memory_kind kind = NOSTALL_MEMORY_DEVICE; kind <= NOSTALL_MEMORY_PINNED; kind++) {
        OK(nostall_pool_create(kind, 0, &options, &pool));
        CHECK_EQ(usage_of(pool).reserved_bytes, 64 * MIB);
        use_once(pool, 64 * MIB, NULL, 0);
        CHECK_EQ(usage_of(pool).peak_reserved_bytes, 64 * MIB);
        nostall_resource_release(pool);
    }
    options.initial_bytes = 130 * MIB;
    FAILS(nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, &options, &pool), NOSTALL_BAD_INPUT,
          "limit");
    options = (nostall_pool_options){sizeof options, .initial_bytes = SIZE_MAX};
    FAILS(nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, &options, &pool), NOSTALL_OUT_OF_MEMORY,
          "initial size");
}

// Every other granule is freed, on two streams that are still using them.
static void scattered_granules_make_one_block_without_waiting(void) {
    enum { COUNT = 16 };
    void *blocks[COUNT];
    pool = new_pool(NOSTALL_MEMORY_DEVICE, COUNT * GRANULE_BYTES);
    CUstream streams[] = {new_stream(), new_stream()}, taker = new_stream();
    for (uint32_t i = 0; i < COUNT; i++) blocks[i] = take(pool, GRANULE_BYTES, streams[i / 2 % 2]);
    for (uint32_t i = 0; i < COUNT; i++) {
        use(streams[i / 2 % 2], i < 4 ? FOR_EVER_US : 0, blocks[i], GRANULE_BYTES, 0, i + 1);
        if (i % 2) OK(nostall_free(pool, blocks[i], GRANULE_BYTES, streams[i / 2 % 2]));
    }
    void *whole = take(pool, COUNT / 2 * GRANULE_BYTES, taker);
    use(taker, 0, whole, COUNT / 2 * GRANULE_BYTES, 0, 99);
    CHECK(is_busy(streams[0]) && is_busy(streams[1]) && is_busy(taker));
    CHECK_EQ(usage_of(pool).peak_reserved_bytes, COUNT * GRANULE_BYTES);
}

static void moved_granules_leave_their_neighbours_intact(void) {
    enum { COUNT = 12 };
    const size_t size_bytes = 40 * MIB; // so that blocks share granules
    void *blocks[COUNT];
    pool = new_pool(NOSTALL_MEMORY_DEVICE, COUNT * size_bytes);
    CUstream stream = new_stream();
    for (uint32_t i = 0; i < COUNT; i++) {
        blocks[i] = take(pool, size_bytes, stream);
        use(stream, 2000, blocks[i], size_bytes, 0, i + 1);
    }
    for (uint32_t i = 0; i < COUNT; i += 2) OK(nostall_free(pool, blocks[i], size_bytes, stream));
    use_once(pool, COUNT * GRANULE_BYTES, stream, 0);
    for (uint32_t i = 1; i < COUNT; i += 2) {
        use(stream, 0, blocks[i], size_bytes, i + 1, 0);
        OK(nostall_free(pool, blocks[i], size_bytes, stream));
    }
    check_uses();
    nostall_resource_release(pool);
}

static void a_stream_reuses_its_own_memory_at_once(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream stream = new_stream();
    void *block = use_once(pool, 100 * MIB, stream, FOR_EVER_US);
    for (int i = 0; i < 100; i++) CHECK(use_once(pool, 100 * MIB, stream, 0) == block);
    CHECK(is_busy(stream));
}

static void finished_memory_passes_between_streams(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream streams[] = {new_stream(), new_stream(), NULL};
    OK(nostall_attach_stream(pool, streams[1]));
    OK(nostall_attach_stream(pool, NULL));
    for (int i = 0; i < 30; i++) {
        use_once(pool, 128 * MIB, streams[i % 3], 0);
        CU(cuCtxSynchronize());
    }
    // The fence of an attached stream is recorded on demand, and may take the GPU a moment.
    CHECK(usage_of(pool).peak_reserved_bytes <= (is_fake() ? 128 : 256) * MIB);
    nostall_resource_release(pool);
}

// A producer allocates and a consumer frees, and neither has finished anything.
static void a_host_far_ahead_is_bounded_and_never_waits(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream producer = new_stream(), consumer = new_stream();
    keep_busy(producer, FOR_EVER_US);
    size_t size_bytes = 0;
    for (uint32_t i = 1; i <= 100; i++) {
        size_bytes = 100 * MIB + (size_t)i * 123456; // no size repeats
        void *block = take(pool, size_bytes, producer);
        use(producer, 0, block, size_bytes, 0, i);
        order_after(consumer, producer);
        use(consumer, 100, block, size_bytes, i, 0);
        OK(nostall_free(pool, block, size_bytes, consumer));
    }
    CHECK(is_busy(producer));
    CHECK(usage_of(pool).peak_reserved_bytes <= size_bytes * 3 / 2 + 512 * MIB + GRANULE_BYTES);
}

static void pinned_memory_in_use_is_not_handed_to_the_host(void) {
    pool = new_pool(NOSTALL_MEMORY_PINNED, 0);
    CUstream stream = new_stream();
    keep_busy(stream, FOR_EVER_US);
    for (uint32_t i = 1; i <= 300; i++) {
        void *block = take(pool, 64 * KIB, stream);
        use_on_host(block, 64 * KIB, 0, i);
        use(stream, 0, block, 64 * KIB, i, 0);
        OK(nostall_free(pool, block, 64 * KIB, stream));
    }
    CHECK(is_busy(stream));
    CHECK(usage_of(pool).reserved_bytes >= 300 * 64 * KIB);
}

static void pinned_memory_at_its_limit_waits_and_is_reused(void) {
    pool = new_pool(NOSTALL_MEMORY_PINNED, 4 * MIB);
    CUstream stream = new_stream();
    for (uint32_t i = 1; i <= 20; i++) {
        void *block = take(pool, MIB, stream);
        use_on_host(block, MIB, 0, i);
        use(stream, 2000, block, MIB, i, 0);
        OK(nostall_free(pool, block, MIB, stream));
    }
    check_uses();
    nostall_resource_release(pool);
}

static void failures_give_the_figures(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 64 * MIB);
    void *kept = take(pool, 20 * MIB, NULL), *freed = use_once(pool, 30 * MIB, NULL, 1000), *block;
    FAILS(nostall_allocate(pool, 50 * MIB, NULL, &block), NOSTALL_OUT_OF_MEMORY,
          "out of device memory on GPU 0 (asked for 50.0 MiB, in use 20.0 MiB, reserved 32.0 MiB, "
          "limit 64.0 MiB)");
    FAILS(nostall_free(pool, freed, 30 * MIB, NULL), NOSTALL_BAD_POINTER,
          "freed already (asked for 30.0 MiB, in use 20.0 MiB, reserved 32.0 MiB, limit 64.0 MiB)");
    FAILS(nostall_free(pool, &block, 8, NULL), NOSTALL_BAD_POINTER, "is not in the pool");
    use_once(pool, 44 * MIB, NULL, 0);
    OK(nostall_free(pool, kept, 20 * MIB, NULL));
    nostall_resource_release(pool);
}

static void a_full_gpu_gets_its_idle_memory_back(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    size_t free_bytes = gpu_free_bytes();
    void *block;
    use_once(pool, free_bytes / 2, new_stream(), A_WHILE_US);
    FAILS(nostall_allocate(pool, free_bytes + 1, NULL, &block), NOSTALL_OUT_OF_MEMORY,
          "in use 0 B, reserved 0 B, limit none");
    CHECK_EQ(gpu_free_bytes(), free_bytes);
    use_once(pool, free_bytes - GRANULE_BYTES, NULL, 0);
    nostall_resource_release(pool);
}

static void small_holes_serve_other_streams_at_the_limit(void) {
    enum { COUNT = 512, SIZE = 4096 };
    void *blocks[COUNT];
    pool = new_pool(NOSTALL_MEMORY_DEVICE, (size_t)COUNT * SIZE);
    CUstream first = new_stream(), second = new_stream();
    for (int i = 0; i < COUNT; i++) blocks[i] = take(pool, SIZE, first);
    for (int i = 0; i < COUNT; i += 2) OK(nostall_free(pool, blocks[i], SIZE, first));
    for (int i = 0; i < COUNT; i += 2) take(pool, SIZE, second);
    CHECK_EQ(usage_of(pool).used_bytes, COUNT * SIZE);
    nostall_resource_release(pool);
}

static void an_attached_stream_does_not_call_the_driver(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream stream = new_stream();
    void *others = take(pool, MIB, NULL);
    OK(nostall_attach_stream(pool, stream));
    use_once(pool, 8 * MIB, stream, 0);
    uint64_t calls = driver_calls();
    for (size_t size_bytes = 1; size_bytes < 8 * MIB; size_bytes *= 3)
        OK(nostall_free(pool, take(pool, size_bytes, stream), size_bytes, stream));
    OK(nostall_free(pool, others, MIB, stream));
    CHECK_EQ(driver_calls(), calls);
    OK(nostall_detach_stream(pool, stream));
    calls = driver_calls();
    OK(nostall_free(pool, take(pool, MIB, stream), MIB, stream));
    CHECK_EQ(driver_calls() - calls, 5); // the capture status and the id twice, and one event
    FAILS(nostall_attach_stream(pool, CU_STREAM_PER_THREAD), NOSTALL_BAD_INPUT, "per-thread");
    nostall_resource_release(pool);
}

// Each result lands in the last granule of its scratch, and so splits the vacant addresses.
static void holes_do_not_use_up_the_addresses(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 4 * GIB);
    for (size_t i = 0; i < 60; i++) {
        size_t size_bytes = 1537 * MIB + i * GRANULE_BYTES;
        void *scratch = take(pool, size_bytes, NULL);
        take(pool, 15 * MIB, NULL);
        OK(nostall_free(pool, scratch, size_bytes, NULL));
    }
    nostall_resource_release(pool);
}

static void short_lived_producers_are_bounded_too(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream consumer = new_stream();
    keep_busy(consumer, FOR_EVER_US);
    for (uint32_t i = 1; i <= 24; i++) {
        CUstream producer = new_stream();
        void *block = take(pool, 100 * MIB, producer);
        use(producer, 0, block, 100 * MIB, 0, i);
        order_after(consumer, producer);
        use(consumer, 100, block, 100 * MIB, i, 0);
        OK(nostall_free(pool, block, 100 * MIB, consumer));
        CU(cuStreamDestroy(producer));
    }
    CHECK(is_busy(consumer));
    CHECK(usage_of(pool).peak_reserved_bytes <= (150 + 512) * MIB);
}

static void holes_of_streams_long_gone_are_used(void) {
    enum { COUNT = 500 };
    void *blocks[COUNT];
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    for (int round = 0; round < 8; round++) {
        CUstream stream = new_stream();
        for (int i = 0; i < COUNT; i++) {
            blocks[i] = take(pool, 900 * KIB, stream);
            take(pool, 256, stream);
        }
        for (int i = 0; i < COUNT; i++) OK(nostall_free(pool, blocks[i], 900 * KIB, stream));
        CU(cuStreamSynchronize(stream));
        CU(cuStreamDestroy(stream));
    }
    CHECK(usage_of(pool).peak_reserved_bytes <= 2 * (COUNT * 900 * KIB));
    nostall_resource_release(pool);
}

// Far more than a stream's queue has room for launches.
static void any_number_of_frees_pass_a_busy_stream(void) {
    static nostall_resource *pools[2];
    pools[0] = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    pools[1] = new_pool(NOSTALL_MEMORY_PINNED, 0);
    CUstream stream = new_stream();
    keep_busy(stream, FOR_EVER_US);
    for (int i = 0; i < 10000; i++)
        OK(nostall_free(pools[i % 2], take(pools[i % 2], 256, stream), 256, stream));
    CHECK(is_busy(stream));
}

// Such a pool merges a freed block one free later.
static void the_last_free_among_very_many_blocks_counts_at_once(void) {
    enum { COUNT = 1 << 16, EACH_BYTES = GRANULE_BYTES / COUNT };
    static void *blocks[COUNT];
    pool = new_pool(NOSTALL_MEMORY_DEVICE, GRANULE_BYTES);
    CUstream stream = new_stream();
    for (int i = 0; i < COUNT; i++) blocks[i] = take(pool, EACH_BYTES, stream);
    OK(nostall_free(pool, blocks[7], EACH_BYTES, stream));
    CHECK(take(pool, EACH_BYTES, stream) == blocks[7]);
    OK(nostall_free(pool, blocks[7], EACH_BYTES, stream));
    FAILS(nostall_free(pool, blocks[7], EACH_BYTES, stream), NOSTALL_BAD_POINTER, "freed already");
    blocks[7] = take(pool, EACH_BYTES, stream);
    for (int i = 0; i < COUNT; i++)
        OK(nostall_free(pool, blocks[i * 5 % COUNT], EACH_BYTES, stream));
    use_once(pool, GRANULE_BYTES, new_stream(), 0);
    nostall_resource_release(pool);
}

static void *use_and_leave(void *stream) {
    use_gpu(0);
    return use_once(pool, 4 * GRANULE_BYTES, stream, 0);
}

// Gives whether this thread's stream got the memory that another thread's has just freed.
static bool takes_from_another_thread(size_t limit_bytes, bool attaches) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, limit_bytes);
    CUstream streams[] = {new_stream(), new_stream()};
    for (int i = 0; i < 2 && attaches; i++) OK(nostall_attach_stream(pool, streams[i]));
    pthread_t thread;
    void *theirs;
    CHECK(!pthread_create(&thread, NULL, use_and_leave, streams[0]));
    CHECK(!pthread_join(thread, &theirs));
    check_uses();
    void *own = use_once(pool, GRANULE_BYTES, streams[1], 0);
    for (int i = 0; i < 2 && attaches; i++) OK(nostall_detach_stream(pool, streams[i]));
    nostall_resource_release(pool);
    return overlap(own, GRANULE_BYTES, theirs, 4 * GRANULE_BYTES);
}

static void another_threads_attached_stream_keeps_its_memory_until_the_bound(void) {
    CHECK(!takes_from_another_thread(0, true));
    CHECK(takes_from_another_thread(4 * GRANULE_BYTES, true));
    CHECK(takes_from_another_thread(0, false));
}

const test_case cases[] = {
    CASE(it_starts_empty_and_trims_to_what_is_asked),
    CASE(an_initial_size_is_taken_at_once),
    CASE(scattered_granules_make_one_block_without_waiting),
    CASE(moved_granules_leave_their_neighbours_intact),
    CASE(a_stream_reuses_its_own_memory_at_once),
    CASE(finished_memory_passes_between_streams),
    CASE(another_threads_attached_stream_keeps_its_memory_until_the_bound),
    CASE(the_last_free_among_very_many_blocks_counts_at_once),
    CASE(a_host_far_ahead_is_bounded_and_never_waits),
    CASE(pinned_memory_in_use_is_not_handed_to_the_host),
    CASE(pinned_memory_at_its_limit_waits_and_is_reused),
    CASE(failures_give_the_figures),
    FAKE_CASE(a_full_gpu_gets_its_idle_memory_back, "FAKE_CUDA_MEMORY_MIB=2048"),
    CASE(small_holes_serve_other_streams_at_the_limit),
    FAKE_CASE(an_attached_stream_does_not_call_the_driver, "FAKE_CUDA_DEVICES=1"),
    CASE(holes_do_not_use_up_the_addresses),
    CASE(short_lived_producers_are_bounded_too),
    CASE(holes_of_streams_long_gone_are_used),
    CASE(any_number_of_frees_pass_a_busy_stream),
    {0},
};
