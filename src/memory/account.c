// Finds the recorder's entry point.
#include "memory/account.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/capture.h"
#include "base/library.h"

static pool_event_function *tell_recorder;

// Host memory may be tracked before CUDA starts, when the driver has not loaded the recorder yet.
static void find_recorder(void) {
    static const library_symbol symbol = {POOL_EVENT_FUNCTION, 0, false};
    const char *path = secure_getenv("CUDA_INJECTION64_PATH");
    if (path && getenv(CAPTURE_FOLDER_VARIABLE))
        library_load(path, &symbol, 1, (void *)&tell_recorder);
}

uint32_t account_open(const char *name, int device, memory_kind memory, pool_layer layer) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_recorder);
    pool_event event = {POOL_DEFINED, .name = name, .device = device, .memory = (uint8_t)memory,
                        .layer = (uint8_t)layer};
    if (tell_recorder) tell_recorder(&event);
    return event.pool;
}

void account_note(uint32_t account, pool_action action, const void *block, size_t size_bytes) {
    tell_recorder(
        &(pool_event){action, account, .address = (uintptr_t)block, .size_bytes = size_bytes});
}
