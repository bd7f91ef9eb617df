// Loads the CUDA driver.
#include "driver/driver.h"

#include "base/library.h"
#include "base/numbers.h"

driver_table driver;

status driver_load(void) {
    static const library_symbol symbols[] = {
#define X(name) {#name, offsetof(driver_table, name), false},
        DRIVER_FUNCTIONS(X)
#undef X
    };
    if (library_load("libcuda.so.1", symbols, COUNT_OF(symbols), &driver) == STATUS_OK)
        return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE,
                "no NVIDIA driver (%s); install one, or start the container with its GPUs",
                status_message());
}

int driver_version(void) {
    int version = 0;
    return driver.cuDriverGetVersion(&version) == CUDA_SUCCESS ? version : 0;
}
