// The CUDA driver's function table, loaded at run time. The prototypes are the header's own.
#pragma once

#include <cuda.h>

#include "base/status.h"

#define DRIVER_FUNCTIONS(X) \
    X(cuInit)               \
    X(cuDriverGetVersion)   \
    X(cuGetErrorName)       \
    X(cuDeviceGet)          \
    X(cuDeviceGetCount)     \
    X(cuDeviceGetName)      \
    X(cuDeviceGetAttribute) \
    X(cuDeviceGetUuid_v2)   \
    X(cuDeviceTotalMem_v2)

typedef struct {
#define X(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(X)
#undef X
} driver_table;

// Valid once driver_load has succeeded.
extern driver_table driver;

// Loads the driver without starting it. Not thread safe.
status driver_load(void);

// The newest CUDA version that the loaded driver supports, as 13000 for 13.0.
int driver_version(void);
