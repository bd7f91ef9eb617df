// Loads zlib.
#include "base/libz.h"

#include <pthread.h>

#include "base/library.h"
#include "base/numbers.h"

libz_table libz;

status libz_load(void) {
    static const library_symbol symbols[] = {
#define X(result, name, parameters) {#name, offsetof(libz_table, name), false},
        LIBZ_FUNCTIONS(X)
#undef X
    };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    if (!loaded) loaded = library_load("libz.so.1", symbols, COUNT_OF(symbols), &libz) == STATUS_OK;
    bool usable = loaded;
    pthread_mutex_unlock(&lock);
    if (usable) return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE, "%s; install zlib (zlib1g on Debian)", status_message());
}
