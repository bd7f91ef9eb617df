// Loads libzstd.
#include "base/libzstd.h"

#include <pthread.h>

#include "base/library.h"
#include "base/numbers.h"

libzstd_table libzstd;

status libzstd_load(void) {
    static const library_symbol symbols[] = {
#define X(result, name, parameters) {#name, offsetof(libzstd_table, name), false},
        LIBZSTD_FUNCTIONS(X)
#undef X
    };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    if (!loaded)
        loaded = library_load("libzstd.so.1", symbols, COUNT_OF(symbols), &libzstd) == STATUS_OK;
    bool usable = loaded;
    pthread_mutex_unlock(&lock);
    if (usable) return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE, "%s; install libzstd 1.4 or later (libzstd1 on Debian)",
                status_message());
}
