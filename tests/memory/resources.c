// One suite, over every resource, bare and under all the adaptors at once.
#include <pthread.h>

#include "harness.h"

static CUstream first, second;

static bool is_for_gpu(nostall_resource *r) {
    return nostall_resource_kind(r) != NOSTALL_MEMORY_HOST;
}

static void fill(nostall_resource *r, CUstream stream, void *block, size_t size_bytes,
                 uint32_t expected, uint32_t written) {
    if (is_for_gpu(r)) use(stream, 200, block, size_bytes, expected, written);
    for (uint32_t *word = block; !is_for_gpu(r) && word < (uint32_t *)block + size_bytes / 4;
         word++) {
        CHECK(!expected || *word == expected);
        if (written) *word = written;
    }
}

static void blocks_are_apart_and_keep_their_contents(nostall_resource *r) {
    const size_t sizes[] = {1, 4, 255, 256, 260, 70000, 2 * MIB, 17 * MIB + 4};
    void *blocks[COUNT_OF(sizes)];
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        blocks[i] = take(r, sizes[i], first);
        for (uint32_t j = 0; j < i; j++) CHECK(!overlap(blocks[i], sizes[i], blocks[j], sizes[j]));
        fill(r, first, blocks[i], sizes[i], 0, i + 1);
    }
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        fill(r, first, blocks[i], sizes[i], i + 1, 0);
        OK(nostall_free(r, blocks[i], sizes[i], first));
    }
}

static void nothing_is_null(nostall_resource *r) {
    void *block = &block;
    OK(nostall_allocate(r, 0, first, &block));
    CHECK(!block);
    OK(nostall_free(r, NULL, 0, first));
    OK(nostall_mark_used(r, NULL, first));
}

static void bad_frees_are_refused(nostall_resource *r) {
    char foreign[512];
    char *block = take(r, 4096, first), *kept = take(r, 4096, first);
    FAILS(nostall_free(r, foreign, 4096, first), NOSTALL_BAD_POINTER, "is not");
    FAILS(nostall_mark_used(r, foreign, first), NOSTALL_BAD_POINTER, "is not");
    FAILS(nostall_free(r, block + 256, 256, first), NOSTALL_BAD_POINTER, "is not");
    FAILS(nostall_free(r, block, 8192, first), NOSTALL_BAD_INPUT, "as 8192 bytes");
    FAILS(nostall_free(r, block, 0, first), NOSTALL_BAD_INPUT, "as 0 bytes");
    OK(nostall_free(r, block, 4096, first));
    FAILS(nostall_free(r, block, 4096, first), NOSTALL_BAD_POINTER, "freed already");
    FAILS(nostall_free(r, block, 4096, second), NOSTALL_BAD_POINTER, "freed already");
    OK(nostall_free(r, kept, 4096, first));
}

// Managed memory is not tried: the driver lets it be oversubscribed.
static void too_much_is_refused(nostall_resource *r) {
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 255, (size_t)1 << 63, (size_t)1 << 50};
    bool asks_driver = nostall_resource_kind(r) == NOSTALL_MEMORY_DEVICE;
    for (size_t i = 0; i < COUNT_OF(sizes) - !asks_driver; i++) {
        void *block = &block;
        CHECK_EQ(nostall_allocate(r, sizes[i], first, &block), NOSTALL_OUT_OF_MEMORY);
        CHECK(!block && *nostall_error_message());
    }
}

static void a_marked_block_outlasts_its_reader(nostall_resource *r) {
    if (!is_for_gpu(r)) return;
    CUstream reader = new_stream();
    void *block = take(r, MIB, first);
    use(first, 0, block, MIB, 0, 7);
    order_after(reader, first);
    use(reader, 10000, block, MIB, 7, 0);
    OK(nostall_mark_used(r, block, reader));
    CU(cuStreamDestroy(reader));
    OK(nostall_free(r, block, MIB, first));
    block = take(r, MIB, first);
    use(first, 0, block, MIB, 0, 8);
    order_after(second, first);
    OK(nostall_free(r, block, MIB, second));
}

// The thread never makes a context current, as with the runtime API before its first call.
static void *churn(void *resource) {
    for (size_t i = 1; i <= 20; i++)
        OK(nostall_free(resource, take(resource, i * 1000, NULL), i * 1000, NULL));
    CUcontext current;
    CU(cuCtxGetCurrent(&current));
    CHECK(!current);
    return NULL;
}

static void any_thread_may_call(nostall_resource *r) {
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        CHECK(!pthread_create(&threads[i], NULL, churn, r));
    for (size_t i = 0; i < COUNT_OF(threads); i++) pthread_join(threads[i], NULL);
}

static void streams_attach_and_it_trims(nostall_resource *r) {
    OK(nostall_attach_stream(r, first));
    blocks_are_apart_and_keep_their_contents(r);
    OK(nostall_trim(r, 0));
    OK(nostall_detach_stream(r, first));
    OK(nostall_detach_stream(r, first));
}

static void run_suite(nostall_resource *r) {
    static void (*const suite[])(nostall_resource *) = {
        nothing_is_null,
        bad_frees_are_refused,
        too_much_is_refused,
        blocks_are_apart_and_keep_their_contents,
        a_marked_block_outlasts_its_reader,
        any_thread_may_call,
        streams_attach_and_it_trims,
    };
    for (size_t i = 0; i < COUNT_OF(suite); i++) suite[i](r);
    check_uses();
}

static void add_change(void *sum, void *block, int64_t change_bytes, nostall_stream stream) {
    (void)block, (void)stream;
    *(_Atomic int64_t *)sum += change_bytes;
}

static bool give_up(void *state, size_t size_bytes) {
    return (void)state, (void)size_bytes, false;
}

static void check_resource(nostall_resource *r) {
    use_gpu(0);
    first = new_stream();
    second = new_stream();
    run_suite(r);

    _Atomic int64_t sum = 0;
    FILE *log = tmpfile();
    nostall_resource *stack[7] = {r};
    OK(nostall_failure_create(stack[0], give_up, NULL, &stack[1]));
    OK(nostall_limit_create(stack[1], SIZE_MAX, &stack[2]));
    OK(nostall_leaks_create(stack[2], false, &stack[3]));
    OK(nostall_log_create(stack[3], log, &stack[4]));
    OK(nostall_notifying_create(stack[4], add_change, &sum, &stack[5]));
    OK(nostall_statistics_create(stack[5], "all", &stack[6]));
    CHECK_EQ(nostall_resource_kind(stack[6]), nostall_resource_kind(r));
    for (int i = 0; i < 6; i++) nostall_resource_release(stack[i]);
    run_suite(stack[6]);
    nostall_statistics values = statistics_of(stack[6]);
    CHECK(values.allocated_count > 90 && values.freed_count == values.allocated_count);
    CHECK_EQ(values.current_bytes, 0);
    CHECK_EQ(sum, 0);
    nostall_resource_release(stack[6]);
    fclose(log);
}

static nostall_resource *made;

#define RESOURCE(name, creation) \
    static void name(void) {     \
        OK(creation);            \
        check_resource(made);    \
    }

static const nostall_pool_options with_ipc = {sizeof with_ipc, .legacy_ipc = true};

RESOURCE(device, nostall_plain_create(NOSTALL_MEMORY_DEVICE, 0, &made))
RESOURCE(pinned, nostall_plain_create(NOSTALL_MEMORY_PINNED, NOSTALL_CURRENT_GPU, &made))
RESOURCE(managed, nostall_plain_create(NOSTALL_MEMORY_MANAGED, 0, &made))
RESOURCE(host, nostall_plain_create(NOSTALL_MEMORY_HOST, 0, &made))
RESOURCE(async, nostall_async_create(0, &made))
RESOURCE(device_pool, nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, NULL, &made))
RESOURCE(ipc_pool, nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, &with_ipc, &made))
RESOURCE(pinned_pool, nostall_pool_create(NOSTALL_MEMORY_PINNED, 0, NULL, &made))
RESOURCE(default_device, nostall_default_get(NOSTALL_ROLE_DEVICE, &made))
RESOURCE(default_pinned, nostall_default_get(NOSTALL_ROLE_PINNED, &made))
RESOURCE(default_managed, nostall_default_get(NOSTALL_ROLE_MANAGED, &made))

static nostall_status pass_allocate(void *inner, size_t size_bytes, nostall_stream stream,
                                    void **block) {
    return nostall_allocate(inner, size_bytes, stream, block);
}

static nostall_status pass_free(void *inner, void *block, size_t size_bytes,
                                nostall_stream stream) {
    return nostall_free(inner, block, size_bytes, stream);
}

static nostall_status pass_mark(void *inner, void *block, nostall_stream stream) {
    return nostall_mark_used(inner, block, stream);
}

static nostall_status pass_attach(void *inner, nostall_stream stream, bool attached) {
    return (attached ? nostall_attach_stream : nostall_detach_stream)(inner, stream);
}

static void release_inner(void *inner) {
    nostall_resource_release(inner);
}

static nostall_resource_functions passing = {sizeof passing, pass_allocate, pass_free,    pass_mark,
                                             NULL,           pass_attach,   release_inner};

RESOURCE(users_own, nostall_resource_create(NOSTALL_MEMORY_DEVICE, &passing,
                                            new_pool(NOSTALL_MEMORY_DEVICE, 0), &made))

static void users_own_is_safe_without_marks(void) {
    passing.mark_used = NULL;
    OK(nostall_resource_create(NOSTALL_MEMORY_DEVICE, &passing, new_pool(NOSTALL_MEMORY_DEVICE, 0),
                               &made));
    first = new_stream();
    second = new_stream();
    a_marked_block_outlasts_its_reader(made);
    check_uses();
    nostall_resource_release(made);
}

static void without_a_gpu_only_host_memory_works(void) {
    void *block;
    FAILS(nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, NULL, &made), NOSTALL_UNAVAILABLE,
          "no usable GPU");
    CHECK(!made);
    FAILS(nostall_async_create(0, &made), NOSTALL_UNAVAILABLE, "no usable GPU");
    FAILS(nostall_plain_create(NOSTALL_MEMORY_PINNED, 0, &made), NOSTALL_UNAVAILABLE, "no usable");
    OK(nostall_default_get(NOSTALL_ROLE_WORKSPACE, &made));
    FAILS(nostall_allocate(made, 1, NULL, &block), NOSTALL_UNAVAILABLE, "no usable GPU");
    nostall_resource_release(made);
    made = new_host();
    blocks_are_apart_and_keep_their_contents(made);
    nostall_resource_release(made);
}

static void bad_arguments_are_refused(void) {
    struct {
        nostall_pool_options known;
        size_t later_bytes;
    } newer = {{.struct_bytes = sizeof newer}, 1};
    void *block;
    FAILS(nostall_allocate(NULL, 1, NULL, &block), NOSTALL_BAD_INPUT, "`resource` is NULL");
    FAILS(nostall_plain_create(9, 0, &made), NOSTALL_BAD_INPUT, "no kind of memory");
    FAILS(nostall_plain_create(NOSTALL_MEMORY_DEVICE, 99, &made), NOSTALL_UNAVAILABLE, "no GPU 99");
    FAILS(nostall_pool_create(NOSTALL_MEMORY_HOST, 0, NULL, &made), NOSTALL_BAD_INPUT, "or pinned");
    FAILS(nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, &(nostall_pool_options){0}, &made),
          NOSTALL_BAD_INPUT, "struct_bytes");
    FAILS(nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, &newer.known, &made), NOSTALL_BAD_INPUT,
          "upgrade");
    FAILS(nostall_resource_create(NOSTALL_MEMORY_HOST, NULL, NULL, &made), NOSTALL_BAD_INPUT,
          "needs both");
    FAILS(nostall_limit_create(NULL, 1, &made), NOSTALL_BAD_INPUT, "`upstream` is NULL");
    newer.later_bytes = 0;
    OK(nostall_pool_create(NOSTALL_MEMORY_DEVICE, 0, &newer.known, &made));
    size_t older[3] = {2 * sizeof(size_t), 1, 1}; // a caller that knows only the first field
    OK(nostall_pool_get_usage(made, (nostall_pool_usage *)older));
    CHECK(older[0] == 2 * sizeof(size_t) && older[1] == 0 && older[2] == 1);
    nostall_resource_release(made);
}

const test_case cases[] = {
    CASE(device),
    CASE(pinned),
    CASE(managed),
    CASE(host),
    CASE(async),
    CASE(device_pool),
    CASE(ipc_pool),
    CASE(pinned_pool),
    CASE(default_device),
    CASE(default_pinned),
    CASE(default_managed),
    CASE(users_own),
    CASE(users_own_is_safe_without_marks),
    FAKE_CASE(without_a_gpu_only_host_memory_works, "FAKE_CUDA_DEVICES=0"),
    CASE(bad_arguments_are_refused),
    {0},
};
