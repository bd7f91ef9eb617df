// The pool and graph capture.
#include <pthread.h>

#include "harness.h"

#define SIZE (32 * (size_t)MIB)

static nostall_resource *pool;

static CUstream begin(CUstream stream) {
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    return stream;
}

static CUgraphExec end(CUstream stream) {
    CUgraph graph;
    CUgraphExec exec;
    CU(cuStreamEndCapture(stream, &graph));
    CU(cuGraphInstantiate(&exec, graph, 0));
    CU(cuGraphDestroy(graph));
    return exec;
}

static void *use_scratch(CUstream stream, uint32_t tag) {
    void *block = take(pool, SIZE, stream);
    use(stream, 0, block, SIZE, 0, tag);
    use(stream, 1000, block, SIZE, tag, 0);
    OK(nostall_free(pool, block, SIZE, stream));
    return block;
}

// The driver tells of a graph's end in its own time.
static void check_all_comes_back(void) {
    check_uses();
    for (int tries = 0; usage_of(pool).reserved_bytes && tries < 1000; tries++) {
        nanosleep(&(struct timespec){0, MILLISECOND_NS}, NULL);
        OK(nostall_trim(pool, 0));
    }
    CHECK_EQ(usage_of(pool).reserved_bytes, 0);
    nostall_resource_release(pool);
}

static void check_is_kept_until_destroyed(CUgraphExec exec, CUstream stream, void *block) {
    for (uint32_t i = 0; i < 3; i++) {
        CU(cuGraphLaunch(exec, stream));
        OK(nostall_trim(pool, 0));
        CHECK(!overlap(use_scratch(stream, 50 + i), SIZE, block, SIZE));
    }
    CU(cuGraphLaunch(exec, stream));
    CU(cuGraphExecDestroy(exec));
    OK(nostall_trim(pool, 0));
    check_all_comes_back();
}

static void scratch_is_reused_within_the_graph_and_nowhere_else(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream stream = begin(new_stream());
    void *block = use_scratch(stream, 1);
    CHECK(use_scratch(stream, 2) == block);
    check_is_kept_until_destroyed(end(stream), stream, block);
}

static void pinned_scratch_is_not_reused_within_the_graph(void) {
    pool = new_pool(NOSTALL_MEMORY_PINNED, 0);
    CUstream stream = begin(new_stream());
    void *block = use_scratch(stream, 1);
    CHECK(!overlap(use_scratch(stream, 2), SIZE, block, SIZE));
    check_is_kept_until_destroyed(end(stream), stream, block);
}

static void an_output_freed_later_stays_the_graphs(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream stream = begin(new_stream());
    void *block = take(pool, SIZE, stream);
    use(stream, 0, block, SIZE, 0, 1);
    CUgraphExec exec = end(stream);
    OK(nostall_free(pool, block, SIZE, stream));
    check_is_kept_until_destroyed(exec, stream, block);
}

static void a_marked_input_stays_the_graphs(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream stream = new_stream();
    void *block = take(pool, SIZE, stream);
    use(stream, 0, block, SIZE, 0, 1);
    use(begin(stream), 0, block, SIZE, 1, 0);
    OK(nostall_mark_used(pool, block, stream));
    CUgraphExec exec = end(stream);
    OK(nostall_free(pool, block, SIZE, stream));
    check_is_kept_until_destroyed(exec, stream, block);
}

// The graph is never launched, so its end says nothing of the work from before the capture.
static void a_block_freed_in_a_capture_outlasts_its_earlier_work(void) {
    for (int is_own = 0; is_own < 2; is_own++) {
        pool = new_pool(NOSTALL_MEMORY_DEVICE, SIZE);
        CUstream stream = new_stream(), other = new_stream();
        void *block = take(pool, SIZE, is_own ? stream : other);
        use(stream, 0, block, SIZE, 0, 1);
        use(stream, A_WHILE_US, block, SIZE, 1, 0);
        keep_busy(begin(stream), 0);
        OK(nostall_free(pool, block, SIZE, stream));
        CU(cuGraphExecDestroy(end(stream)));
        CU(cuStreamDestroy(stream));
        block = take(pool, SIZE, other);
        use(other, 0, block, SIZE, 0, 2);
        OK(nostall_free(pool, block, SIZE, other));
        check_all_comes_back();
    }
}

static void a_capture_takes_no_memory_that_is_in_use(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, SIZE);
    CUstream busy = new_stream(), stream = new_stream();
    keep_busy(busy, A_WHILE_US);
    use_scratch(busy, 1);
    use_scratch(begin(stream), 2);
    CUgraphExec exec = end(stream);
    CU(cuGraphLaunch(exec, stream));
    CU(cuGraphExecDestroy(exec));
    check_all_comes_back();
}

static void forked_streams_do_not_share_scratch(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream side = new_stream(), stream = begin(new_stream());
    order_after(side, stream);
    void *block = use_scratch(stream, 1);
    CHECK(!overlap(use_scratch(side, 2), SIZE, block, SIZE));
    order_after(stream, side);
    check_is_kept_until_destroyed(end(stream), stream, block);
}

static void *churn(void *streams) {
    use_gpu(0);
    for (uint32_t i = 0; i < 20; i++) use_scratch(((CUstream *)streams)[i % 2], 10 + i);
    return NULL;
}

static void other_threads_do_not_spoil_a_capture(void) {
    pthread_t thread;
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 4 * SIZE);
    CUstream others[] = {new_stream(), new_stream()}, stream = begin(new_stream());
    void *block = use_scratch(stream, 1);
    CHECK(!pthread_create(&thread, NULL, churn, (void *)others));
    pthread_join(thread, NULL);
    check_is_kept_until_destroyed(end(stream), stream, block);
}

// As when a garbage collector runs in the middle of a capture.
static void the_legacy_stream_does_not_spoil_a_blocking_streams_capture(void) {
    CUstream blocking;
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CU(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    CUstream other = new_stream();
    void *block = take(pool, SIZE, NULL);
    use(NULL, A_WHILE_US, block, SIZE, 0, 1);
    keep_busy(begin(blocking), 0);
    OK(nostall_free(pool, block, SIZE, NULL));
    OK(nostall_free(pool, take(pool, SIZE, NULL), SIZE, NULL));
    CU(cuGraphExecDestroy(end(blocking)));
    use_scratch(other, 2);
    check_all_comes_back();
}

static void a_spoilt_capture_loses_nothing(void) {
    CUgraph graph;
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream stream = begin(new_stream());
    void *block = take(pool, SIZE, stream);
    FAILS(nostall_attach_stream(pool, stream), NOSTALL_BAD_INPUT, "during a graph capture");
    CHECK(cuStreamSynchronize(stream) != CUDA_SUCCESS);
    OK(nostall_free(pool, block, SIZE, stream));
    CHECK_EQ(cuStreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    check_all_comes_back();
}

static void a_recycled_handle_in_a_capture_is_another_branch(void) {
    CUevent fork;
    void *blocks[2];
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CU(cuEventCreate(&fork, CU_EVENT_DISABLE_TIMING));
    CUstream stream = new_stream();
    keep_busy(begin(stream), 1);
    CU(cuEventRecord(fork, stream));
    for (uint32_t i = 0; i < 2; i++) {
        CUstream side = new_stream();
        CU(cuStreamWaitEvent(side, fork, 0));
        blocks[i] = use_scratch(side, i + 1);
        order_after(stream, side);
        CU(cuStreamDestroy(side));
    }
    CHECK(!overlap(blocks[0], SIZE, blocks[1], SIZE));
    check_is_kept_until_destroyed(end(stream), stream, blocks[1]);
}

static void a_release_waits_for_a_destroyed_graphs_launch(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream stream = new_stream();
    keep_busy(begin(stream), A_WHILE_US);
    use_scratch(stream, 1);
    CUgraphExec exec = end(stream);
    CU(cuGraphLaunch(exec, stream));
    CU(cuGraphExecDestroy(exec));
    nostall_resource_release(pool);
    CHECK(!is_busy(stream));
    check_uses();
}

static void a_free_in_a_capture_strands_only_its_block(void) {
    void *refused;
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 2 * SIZE);
    CUstream stream = new_stream(), other = new_stream();
    void *small = take(pool, 256, stream);
    use_scratch(stream, 1);
    keep_busy(begin(stream), 0);
    OK(nostall_free(pool, small, 256, stream));
    CUgraphExec exec = end(stream);
    use_scratch(other, 2);
    FAILS(nostall_allocate(pool, 2 * SIZE, other, &refused), NOSTALL_OUT_OF_MEMORY,
          "in use 0 B, kept for graphs 256 B");
    CU(cuGraphExecDestroy(exec));
    check_all_comes_back();
}

static void a_lasting_graph_strands_nothing_of_later_ones(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 2 * SIZE);
    CUstream stream = new_stream(), other = new_stream();
    use_scratch(begin(stream), 1);
    CUgraphExec lasting = end(stream);
    for (int i = 0; i < 5; i++) {
        void *block = take(pool, SIZE, other);
        keep_busy(begin(stream), 0);
        OK(nostall_free(pool, block, SIZE, stream));
        CU(cuGraphExecDestroy(end(stream)));
    }
    CU(cuGraphExecDestroy(lasting));
    check_all_comes_back();
}

static void a_shortage_does_not_spoil_a_blocking_streams_capture(void) {
    CUstream blocking;
    void *refused;
    pool = new_pool(NOSTALL_MEMORY_DEVICE, SIZE);
    CU(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    CUstream other = new_stream();
    void *block = take(pool, SIZE, NULL);
    keep_busy(begin(blocking), 0);
    OK(nostall_free(pool, block, SIZE, NULL));
    CHECK_EQ(nostall_allocate(pool, SIZE, other, &refused), NOSTALL_OUT_OF_MEMORY);
    CU(cuGraphExecDestroy(end(blocking)));
    use_scratch(other, 1);
    check_all_comes_back();
}

static void graphs_do_not_use_up_the_streams_room_to_grow(void) {
    pool = new_pool(NOSTALL_MEMORY_DEVICE, 0);
    CUstream stream = new_stream(), busy = new_stream(), idle = new_stream();
    static CUgraphExec kept[32];
    for (size_t i = 0; i < COUNT_OF(kept); i++) {
        use_scratch(begin(stream), 1);
        kept[i] = end(stream);
    }
    keep_busy(busy, FOR_EVER_US);
    use_scratch(busy, 2);
    use_scratch(idle, 3);
    CU(cuStreamSynchronize(idle));
    CHECK(is_busy(busy));
}

static void other_resources_refuse_a_mark_and_leave_the_capture_whole(void) {
    use_gpu(0);
    OK(nostall_async_create(0, &pool));
    CUstream stream = new_stream();
    void *block = take(pool, SIZE, stream);
    keep_busy(begin(stream), 0);
    FAILS(nostall_mark_used(pool, block, stream), NOSTALL_BAD_INPUT, "only a pool");
    CU(cuGraphExecDestroy(end(stream)));
    OK(nostall_free(pool, block, SIZE, stream));
    nostall_resource_release(pool);
}

const test_case cases[] = {
    CASE(scratch_is_reused_within_the_graph_and_nowhere_else),
    CASE(pinned_scratch_is_not_reused_within_the_graph),
    CASE(an_output_freed_later_stays_the_graphs),
    CASE(a_marked_input_stays_the_graphs),
    CASE(a_block_freed_in_a_capture_outlasts_its_earlier_work),
    CASE(a_capture_takes_no_memory_that_is_in_use),
    CASE(forked_streams_do_not_share_scratch),
    CASE(other_threads_do_not_spoil_a_capture),
    CASE(the_legacy_stream_does_not_spoil_a_blocking_streams_capture),
    CASE(a_spoilt_capture_loses_nothing),
    CASE(a_recycled_handle_in_a_capture_is_another_branch),
    CASE(a_release_waits_for_a_destroyed_graphs_launch),
    CASE(a_free_in_a_capture_strands_only_its_block),
    CASE(a_lasting_graph_strands_nothing_of_later_ones),
    CASE(a_shortage_does_not_spoil_a_blocking_streams_capture),
    CASE(graphs_do_not_use_up_the_streams_room_to_grow),
    CASE(other_resources_refuse_a_mark_and_leave_the_capture_whole),
    {0},
};
