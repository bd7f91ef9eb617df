// Loads SQLite.
#include "base/libsqlite.h"

#include <pthread.h>

#include "base/library.h"
#include "base/numbers.h"

libsqlite_table libsqlite;

status libsqlite_load(void) {
    static const library_symbol symbols[] = {
#define X(result, name, parameters) {#name, offsetof(libsqlite_table, name), false},
        LIBSQLITE_FUNCTIONS(X)
#undef X
    };
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool loaded;
    pthread_mutex_lock(&lock);
    if (!loaded)
        loaded =
            library_load("libsqlite3.so.0", symbols, COUNT_OF(symbols), &libsqlite) == STATUS_OK;
    bool usable = loaded;
    pthread_mutex_unlock(&lock);
    if (usable) return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE, "%s; install SQLite (libsqlite3-0 on Debian)",
                status_message());
}
