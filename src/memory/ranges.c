// A stack of names for each thread, mirrored to NVTX.
#include "memory/ranges.h"

#include <nostall/monitor.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <string.h>

#include "base/vec.h"
#include "memory/resource.h"

static _Thread_local struct {
    VEC(char) names; // end to end, each with its NUL
    VEC(size_t) starts;
} stack;

static pthread_key_t exit_key;

static void free_stack(void *unused) {
    (void)unused;
    vec_free(&stack.names);
    vec_free(&stack.starts);
}

__attribute__((constructor)) static void watch_exits(void) {
    pthread_key_create(&exit_key, free_stack);
}

open_range range_innermost(void) {
    if (!stack.starts.count) return (open_range){"", 0, 0};
    size_t start = vec_last(&stack.starts);
    return (open_range){stack.names.at + start, stack.names.count - start - 1,
                        (unsigned)stack.starts.count};
}

// NVTX would start itself, but without any lock.
static void start_nvtx(void) {
    nvtxInitialize(NULL);
}

nostall_status nostall_range_push(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_nvtx);
    if (!name) return FAIL_NULL("name");
    if (!stack.names.at) pthread_setspecific(exit_key, &stack);
    size_t start = stack.names.count, size = strlen(name) + 1;
    TRY(vec_reserve(&stack.names, start + size));
    TRY(vec_push(&stack.starts, start));
    memcpy(stack.names.at + start, name, size);
    stack.names.count += size;
    nvtxRangePushA(name);
    return STATUS_OK;
}

nostall_status nostall_range_pop(void) {
    if (!stack.starts.count) return FAIL(STATUS_BAD_INPUT, "this thread has no range to end");
    stack.names.count = stack.starts.at[--stack.starts.count];
    nvtxRangePop();
    return STATUS_OK;
}
