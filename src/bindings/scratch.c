// A block is in the list from its allocation until it goes back to the pool.
#include "bindings/scratch.h"

#include <pthread.h>

#include "base/vec.h"

typedef struct {
    nostall_resource *upstream;
    size_t most_kept_bytes;
} source;

typedef struct {
    void *address;
    size_t size_bytes;
    nostall_resource *upstream; // a reference of its own
    unsigned long long stream_id;
    const void *job; // the last to use it, or NULL while one is being queued
} block;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static VEC(block) blocks;
static _Thread_local const void *queued_job;

void scratch_keep_for(const void *job) {
    queued_job = job;
}

static status give_back(block b, CUstream stream) {
    status result = nostall_free(b.upstream, b.address, b.size_bytes, stream);
    nostall_resource_release(b.upstream);
    return result;
}

static block remove_locked(block *b) {
    block removed = *b;
    *b = blocks.at[--blocks.count];
    return removed;
}

static void *take_over(const block *wanted) {
    void *address = NULL;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < blocks.count && !address; i++) {
        block *b = &blocks.at[i];
        if (!b->job || b->stream_id != wanted->stream_id || b->upstream != wanted->upstream ||
            b->size_bytes < wanted->size_bytes || b->size_bytes / 2 > wanted->size_bytes)
            continue;
        b->job = NULL;
        address = b->address;
    }
    pthread_mutex_unlock(&lock);
    return address;
}

static status allocate(void *state, size_t size_bytes, nostall_stream stream, void **address) {
    block b = {.size_bytes = size_bytes, .upstream = ((source *)state)->upstream};
    TRY(CUDA_CALL(cuStreamGetId, stream, &b.stream_id));
    *address = take_over(&b);
    if (*address) return STATUS_OK;
    TRY(nostall_allocate(b.upstream, size_bytes, stream, &b.address));
    nostall_resource_retain(b.upstream);
    pthread_mutex_lock(&lock);
    status result = vec_push(&blocks, b);
    pthread_mutex_unlock(&lock);
    if (result == STATUS_OK)
        *address = b.address;
    else
        give_back(b, stream);
    return result;
}

static status keep(void *state, void *address, size_t size_bytes, nostall_stream stream) {
    block unkept = {0};
    size_t kept_bytes = size_bytes;
    unsigned long long stream_id; // which may be another than the one that it was taken on
    TRY(CUDA_CALL(cuStreamGetId, stream, &stream_id));
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < blocks.count; i++)
        if (blocks.at[i].job) kept_bytes += blocks.at[i].size_bytes;
    for (size_t i = 0; i < blocks.count; i++) {
        if (blocks.at[i].address != address) continue;
        blocks.at[i].stream_id = stream_id;
        if (queued_job && kept_bytes <= ((source *)state)->most_kept_bytes)
            blocks.at[i].job = queued_job;
        else
            unkept = remove_locked(&blocks.at[i]);
    }
    pthread_mutex_unlock(&lock);
    return unkept.address ? give_back(unkept, stream) : STATUS_OK;
}

void scratch_release(const void *job, CUstream idle) {
    for (;;) {
        block found = {0};
        pthread_mutex_lock(&lock);
        for (size_t i = 0; i < blocks.count && !found.address; i++)
            if (blocks.at[i].job == job) found = remove_locked(&blocks.at[i]);
        pthread_mutex_unlock(&lock);
        if (!found.address) return;
        give_back(found, idle);
    }
}

static void destroy(void *state) {
    nostall_resource_release(((source *)state)->upstream);
    free(state);
}

status scratch_create(size_t most_kept_bytes, nostall_resource **scratch) {
    static const nostall_resource_functions functions = {sizeof functions, .allocate = allocate,
                                                         .free = keep, .destroy = destroy};
    source *s = calloc(1, sizeof *s);
    if (!s) return FAIL_NO_MEMORY();
    s->most_kept_bytes = most_kept_bytes;
    status result = nostall_default_get(NOSTALL_ROLE_LARGE_WORKSPACE, &s->upstream);
    if (result == STATUS_OK)
        result = nostall_resource_create(NOSTALL_MEMORY_DEVICE, &functions, s, scratch);
    if (result != STATUS_OK) destroy(s);
    return result;
}
