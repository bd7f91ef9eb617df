// Loads libzstd.
#include "base/libzstd.h"

#include "base/library.h"
#include "base/numbers.h"

libzstd_table libzstd;

status libzstd_load(void) {
    static const library_symbol symbols[] = {
#define X(result, name, parameters) {#name, offsetof(libzstd_table, name), false},
        LIBZSTD_FUNCTIONS(X)
#undef X
    };
    static bool loaded;
    if (library_load_once(&loaded, "libzstd.so.1", symbols, COUNT_OF(symbols), &libzstd) ==
        STATUS_OK)
        return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE, "%s; install libzstd 1.4 or later (libzstd1 on Debian)",
                status_message());
}
