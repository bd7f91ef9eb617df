// Describes the driver, the GPUs and CUPTI.
#include "driver/probe.h"

#ifdef NOSTALL_RECORDER

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "driver/cupti_library.h"
#include "driver/driver.h"

status probe_driver(char *found, size_t size) {
    TRY(driver_load());
    int version = driver_version();
    snprintf(found, size, "for CUDA %d.%d", version / 1000, version % 1000 / 10);
    return STATUS_OK;
}

status probe_gpus(char *found, size_t size) {
    if (driver_load() != STATUS_OK) return FAIL(STATUS_UNAVAILABLE, "no GPU: %s", status_message());
    int count = 0;
    CUresult result = driver.cuInit(0);
    if (result == CUDA_SUCCESS) result = driver.cuDeviceGetCount(&count);
    if (result != CUDA_SUCCESS || !count) {
        const char *name = NULL;
        driver.cuGetErrorName(result ? result : CUDA_ERROR_NO_DEVICE, &name);
        return FAIL(STATUS_UNAVAILABLE, "no GPU (%s); check nvidia-smi and CUDA_VISIBLE_DEVICES",
                    name ? name : "the driver did not start");
    }
    *found = '\0';
    for (int i = 0; i < count; i++) {
        char name[128] = "";
        size_t bytes = 0, used = strlen(found);
        CUdevice device = 0;
        driver.cuDeviceGet(&device, i);
        driver.cuDeviceGetName(name, sizeof name, device);
        driver.cuDeviceTotalMem_v2(&bytes, device);
        snprintf(found + used, size - used, "%s%s (%.0f GiB)", i ? ", " : "", name,
                 (double)bytes / GIB);
    }
    return STATUS_OK;
}

status probe_cupti(char *found, size_t size) {
    TRY(cupti_load(driver_load() == STATUS_OK ? driver_version() : 0));
    snprintf(found, size, "%s (API version %u)", cupti.path, cupti.version);
    return STATUS_OK;
}

#else

status probe_driver(char *found, size_t size) {
    if (size) *found = '\0';
    return FAIL(STATUS_UNAVAILABLE,
                "this build only reads profiles; rebuild with -DNOSTALL_RECORDER=ON to record");
}

status probe_gpus(char *found, size_t size) {
    return probe_driver(found, size);
}

status probe_cupti(char *found, size_t size) {
    return probe_driver(found, size);
}

#endif
