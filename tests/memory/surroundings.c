// The pool among threads, processes and GPUs.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

// A pool with work that never ends is kept, since releasing it would wait for that.
static nostall_resource *pool;

static void *use_own_stream(void *block) {
    use_gpu(0);
    *(void *_Atomic *)block = use_once(pool, MIB, CU_STREAM_PER_THREAD, FOR_EVER_US);
    pause(); // a thread's end might wait for its stream
    return NULL;
}

static void per_thread_streams_are_told_apart(void) {
    static void *_Atomic theirs;
    pthread_t thread;
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CHECK(!pthread_create(&thread, NULL, use_own_stream, (void *)&theirs));
    while (!theirs) sched_yield();
    CHECK(!overlap(take(pool, MIB, CU_STREAM_PER_THREAD), MIB, theirs, MIB));
}

static void a_reset_voids_every_block(void) {
    for (nostall_memory_kind kind = NOSTALL_MEMORY_DEVICE; kind <= NOSTALL_MEMORY_PINNED; kind++) {
        pool = new_pool(kind, 0);
        void *block = take(pool, MIB, NULL);
        use_once(pool, 40 * MIB, new_stream(), 1000);
        CU(cuDevicePrimaryCtxReset(0));
        use_gpu(0);
        FAILS(nostall_free(pool, block, MIB, NULL), NOSTALL_BAD_POINTER, "reserved 0 B");
        use_once(pool, MIB, NULL, 0);
        check_uses();
        nostall_resource_release(pool);
    }
}

static void *late_block;

static void free_at_exit(void) {
    uint64_t calls = driver_calls();
    OK(nostall_free(pool, late_block, MIB, NULL));
    OK(nostall_trim(pool, 0));
    FAILS(nostall_allocate(pool, MIB, NULL, &late_block), NOSTALL_UNAVAILABLE, "exits");
    CHECK_EQ(driver_calls(), calls);
}

static void the_driver_is_left_alone_at_exit_and_after_a_fork(void) {
    CHECK(!atexit(free_at_exit));
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    late_block = take(pool, MIB, NULL);
    pid_t child = fork();
    if (!child) {
        free_at_exit();
        _exit(0);
    }
    int ending;
    CHECK(waitpid(child, &ending, 0) == child && !ending);
}

static void each_gpu_has_one_shared_pool(void) {
    nostall_resource *pools[2], *again, *any;
    nostall_pool_options options = {sizeof options, .limit_bytes = GIB};
    OK(nostall_pool_shared(NOSTALL_MEMORY_DEVICE, 1, &options, &pools[1]));
    OK(nostall_pool_shared(NOSTALL_MEMORY_DEVICE, NOSTALL_CURRENT_GPU, NULL, &pools[0]));
    use_gpu(1);
    OK(nostall_pool_shared(NOSTALL_MEMORY_DEVICE, NOSTALL_CURRENT_GPU, NULL, &again));
    CHECK(again == pools[1] && again != pools[0]);
    FAILS(nostall_pool_shared(NOSTALL_MEMORY_DEVICE, 0, &options, &again), NOSTALL_BAD_INPUT,
          "other options");
    OK(nostall_default_get(NOSTALL_ROLE_DEVICE, &any));
    void *block = take(any, MIB, NULL);
    CHECK(usage_of(pools[1]).used_bytes == MIB && usage_of(pools[0]).used_bytes == 0);
    CHECK_EQ(usage_of(any).limit_bytes, GIB);
    use_gpu(0);
    OK(nostall_free(any, block, MIB, NULL));
    CHECK_EQ(usage_of(pools[1]).used_bytes, 0);
}

static void a_peer_reaches_old_and_new_blocks(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    void *old = take(pool, MIB, NULL);
    OK(nostall_pool_allow_peer(pool, 1));
    void *fresh = take(pool, 64 * MIB, NULL);
    use_gpu(1);
    CUstream stream = new_stream();
    use(stream, 0, old, MIB, 0, 1);
    use(stream, A_WHILE_US, fresh, 64 * MIB, 0, 1);
    OK(nostall_free(pool, fresh, 64 * MIB, stream));
    CU(cuDevicePrimaryCtxReset(1)); // which takes the fence's event with it
    use_gpu(0);
    CHECK(use_once(pool, 64 * MIB, NULL, 0) == fresh);
    nostall_resource_release(pool);
}

static void another_gpus_stream_notices_a_reset(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    OK(nostall_pool_allow_peer(pool, 1));
    use_gpu(1);
    CUstream stream = new_stream();
    use_once(pool, MIB, stream, 0);
    check_uses();
    CU(cuDevicePrimaryCtxReset(0));
    void *block = take(pool, MIB, stream);
    use(stream, A_WHILE_US, block, MIB, 0, 1);
    use_once(pool, 64 * MIB, stream, 0);
    OK(nostall_free(pool, block, MIB, stream));
    nostall_resource_release(pool);
}

static void *trim(void *unused) {
    OK(nostall_trim(pool, 0));
    return unused;
}

static void *ask_too_much(void *stream) {
    void *block;
    nostall_allocate(pool, GIB, stream, &block);
    return NULL;
}

// The other thread waits for the endless kernel, with a block or a slab that it could give back.
static void check_frees_pass(nostall_memory_kind kind, void *(*wait_for_ever)(void *)) {
    enum { COUNT = 100 };
    void *blocks[COUNT];
    pthread_t thread;
    pool = new_pool(kind, 256 * MIB);
    CUstream busy = new_stream(), stream = new_stream();
    for (int i = 0; i < COUNT; i++) blocks[i] = take(pool, 256, busy);
    use_once(pool, 8 * MIB, busy, kind == NOSTALL_MEMORY_DEVICE ? FOR_EVER_US : 0);
    keep_busy(busy, FOR_EVER_US);
    CHECK(!pthread_create(&thread, NULL, wait_for_ever, stream));
    for (int i = 0; i < COUNT; i++) {
        usleep(1000);
        OK(nostall_free(pool, blocks[i], 256, stream));
    }
    CHECK(is_busy(busy) && pthread_tryjoin_np(thread, NULL));
    _exit(0);
}

static void frees_pass_a_thread_that_is_out_of_memory(void) {
    check_frees_pass(NOSTALL_MEMORY_DEVICE, ask_too_much);
}

// On a real GPU, the driver's own lock may hold them up.
static void frees_pass_a_thread_that_gives_slabs_back(void) {
    check_frees_pass(NOSTALL_MEMORY_PINNED, trim);
}

const test_case cases[] = {
    CASE(per_thread_streams_are_told_apart),
    CASE(a_reset_voids_every_block),
    FAKE_CASE(the_driver_is_left_alone_at_exit_and_after_a_fork, "FAKE_CUDA_DEVICES=1"),
    FAKE_CASE(each_gpu_has_one_shared_pool, "FAKE_CUDA_DEVICES=2"),
    FAKE_CASE(a_peer_reaches_old_and_new_blocks, "FAKE_CUDA_DEVICES=2"),
    FAKE_CASE(another_gpus_stream_notices_a_reset, "FAKE_CUDA_DEVICES=2"),
    CASE(frees_pass_a_thread_that_is_out_of_memory),
    FAKE_CASE(frees_pass_a_thread_that_gives_slabs_back, "FAKE_CUDA_DEVICES=1"),
    {0},
};
