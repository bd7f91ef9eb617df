// Faults that other pools have had, each under the number of its report.
#include "harness.h"

// Pools with work that never ends are kept, since releasing one would wait for that.
static nostall_resource *pool;

static void rmm_1957_an_empty_pool_gives_its_whole_limit(void) {
    const size_t limits[] = {2 * MIB, 100 * MIB, 106 * MIB, 256 * MIB};
    for (size_t i = 0; i < 2 * COUNT_OF(limits); i++) {
        size_t limit_bytes = limits[i / 2];
        pool = new_pool(i % 2 ? NOSTALL_MEMORY_PINNED : NOSTALL_MEMORY_DEVICE, limit_bytes);
        CUstream streams[] = {new_stream(), new_stream()};
        for (size_t part = 8; part > 1; part /= 2) {
            void *block = take(pool, limit_bytes / part, streams[0]);
            use(streams[0], 1000, block, limit_bytes / part, 0, 1);
            OK(nostall_free(pool, block, limit_bytes / part, streams[0]));
        }
        void *all = take(pool, limit_bytes, streams[1]);
        use(streams[1], 0, all, limit_bytes, 0, 2);
        CHECK_EQ(usage_of(pool).peak_reserved_bytes, limit_bytes);
        OK(nostall_free(pool, all, limit_bytes, streams[1]));
        check_uses();
        nostall_resource_release(pool);
    }
}

static void rmm_2251_a_recreated_stream_inherits_nothing(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream old = new_stream();
    void *block = take(pool, MIB, old);
    use(old, FOR_EVER_US, block, MIB, 0, 1);
    OK(nostall_free(pool, block, MIB, old));
    CU(cuStreamDestroy(old));
    CUstream fresh = new_stream();
    CHECK(!is_fake() || fresh == old);
    CHECK(!overlap(take(pool, MIB, fresh), MIB, block, MIB));
}

static void rmm_510_memory_is_taken_from_a_destroyed_stream(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 32 * MIB);
    CUstream thief = new_stream(), gone = new_stream();
    void *block = take(pool, 32 * MIB, gone);
    use(gone, A_WHILE_US, block, 32 * MIB, 0, 1);
    OK(nostall_free(pool, block, 32 * MIB, gone));
    CU(cuStreamDestroy(gone));
    block = take(pool, 32 * MIB, thief);
    use(thief, 0, block, 32 * MIB, 0, 2);
    use(thief, A_WHILE_US, block, 32 * MIB, 2, 0);
    OK(nostall_free(pool, block, 32 * MIB, thief));
    check_uses();
    nostall_resource_release(pool);
}

// Were a stream made to wait for an earlier one's memory, it would never become idle.
static void rmm_841_a_cold_pool_keeps_streams_apart(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream streams[4];
    for (int i = 0; i < 4; i++) streams[i] = new_stream();
    for (int i = 0; i < 4; i++) {
        void *block = take(pool, 64 * MIB, streams[i]);
        use(streams[i], 0, block, 64 * MIB, 0, 1);
        CU(cuStreamSynchronize(streams[i]));
        use(streams[i], FOR_EVER_US, block, 64 * MIB, 1, 0);
        OK(nostall_free(pool, block, 64 * MIB, streams[i]));
    }
    for (int i = 0; i < 4; i++) CHECK(is_busy(streams[i]));
}

// A small block must not keep the large one that it was cut from.
static void cupy_7678_a_limit_is_not_reached_with_nothing_in_use(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 256 * MIB);
    CUstream streams[] = {new_stream(), new_stream(), NULL};
    for (size_t size_bytes = 100 * MIB; size_bytes <= 240 * MIB; size_bytes += 7 * MIB) {
        CUstream stream = streams[size_bytes / MIB % 3];
        void *large = take(pool, size_bytes, stream);
        use(stream, 1000, large, size_bytes, 0, 1);
        OK(nostall_free(pool, large, size_bytes, stream));
        void *small = take(pool, 512, stream);
        OK(nostall_free(pool, take(pool, size_bytes, stream), size_bytes, stream));
        OK(nostall_free(pool, small, 512, stream));
    }
    check_uses();
    nostall_resource_release(pool);
}

static void cupy_8068_short_lived_streams_strand_nothing(void) {
    enum { STREAMS = 500 };
    void *results[STREAMS];
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    for (int i = 0; i < STREAMS; i++) {
        CUstream stream = new_stream();
        void *scratch = take(pool, 64 * MIB, stream);
        results[i] = take(pool, 1024, stream);
        use(stream, 0, results[i], 1024, 0, 1);
        OK(nostall_free(pool, scratch, 64 * MIB, stream));
        CU(cuStreamSynchronize(stream));
        CU(cuStreamDestroy(stream));
    }
    size_t peak_bytes = usage_of(pool).peak_reserved_bytes;
    CHECK_THAT(peak_bytes <= 256 * MIB, "it reserved %zu MiB", peak_bytes >> 20);
    for (int i = 0; i < STREAMS; i++) OK(nostall_free(pool, results[i], 1024, NULL));
    OK(nostall_trim(pool, 0));
    CHECK_EQ(usage_of(pool).reserved_bytes, 0);
    nostall_resource_release(pool);
}

static void pytorch_150517_pinning_is_not_rounded_to_a_power_of_two(void) {
    pool = new_pool(NOSTALL_MEMORY_PINNED, 0);
    take(pool, 129 * MIB + MIB / 2, NULL);
    CHECK_EQ(usage_of(pool).reserved_bytes, 130 * MIB);
    nostall_resource_release(pool);
}

const test_case cases[] = {
    CASE(rmm_1957_an_empty_pool_gives_its_whole_limit),
    CASE(rmm_2251_a_recreated_stream_inherits_nothing),
    CASE(rmm_510_memory_is_taken_from_a_destroyed_stream),
    CASE(rmm_841_a_cold_pool_keeps_streams_apart),
    CASE(cupy_7678_a_limit_is_not_reached_with_nothing_in_use),
    CASE(cupy_8068_short_lived_streams_strand_nothing),
    CASE(pytorch_150517_pinning_is_not_rounded_to_a_power_of_two),
    {0},
};
