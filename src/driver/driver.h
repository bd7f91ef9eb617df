// The CUDA driver's function table, loaded at run time. The prototypes are the header's own.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include "base/status.h"

enum { MAX_GPUS = 64 };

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

// CUDA 13's header has only the third version, which drivers before 12.3 lack.
extern __typeof__(*(PFN_cuStreamGetCaptureInfo_v11030)0) cuStreamGetCaptureInfo_v2;

// All are in CUDA 12.0.
#define DRIVER_MEMORY_FUNCTIONS(X)       \
    X(cuCtxEnablePeerAccess)             \
    X(cuCtxGetCurrent)                   \
    X(cuCtxGetDevice)                    \
    X(cuCtxGetId)                        \
    X(cuCtxPopCurrent_v2)                \
    X(cuCtxPushCurrent_v2)               \
    X(cuCtxSynchronize)                  \
    X(cuDeviceCanAccessPeer)             \
    X(cuDevicePrimaryCtxRelease_v2)      \
    X(cuDevicePrimaryCtxRetain)          \
    X(cuEventCreate)                     \
    X(cuEventDestroy_v2)                 \
    X(cuEventQuery)                      \
    X(cuEventRecord)                     \
    X(cuGraphRetainUserObject)           \
    X(cuMemAddressFree)                  \
    X(cuMemAddressReserve)               \
    X(cuMemAllocFromPoolAsync)           \
    X(cuMemAllocManaged)                 \
    X(cuMemAlloc_v2)                     \
    X(cuMemCreate)                       \
    X(cuMemFreeAsync)                    \
    X(cuMemFreeHost)                     \
    X(cuMemFree_v2)                      \
    X(cuMemGetAllocationGranularity)     \
    X(cuMemGetInfo_v2)                   \
    X(cuMemHostAlloc)                    \
    X(cuMemMap)                          \
    X(cuMemPoolCreate)                   \
    X(cuMemPoolDestroy)                  \
    X(cuMemPoolSetAttribute)             \
    X(cuMemPoolTrimTo)                   \
    X(cuMemRelease)                      \
    X(cuMemSetAccess)                    \
    X(cuMemUnmap)                        \
    X(cuStreamCreate)                    \
    X(cuStreamDestroy_v2)                \
    X(cuStreamGetCaptureInfo_v2)         \
    X(cuStreamGetCtx)                    \
    X(cuStreamGetId)                     \
    X(cuStreamIsCapturing)               \
    X(cuStreamSynchronize)               \
    X(cuStreamWaitEvent)                 \
    X(cuThreadExchangeStreamCaptureMode) \
    X(cuUserObjectCreate)                \
    X(cuUserObjectRelease)

#define DRIVER_KERNEL_FUNCTIONS(X) \
    X(cuEventSynchronize)          \
    X(cuFuncSetAttribute)          \
    X(cuLaunchHostFunc)            \
    X(cuLaunchKernel)              \
    X(cuMemcpyAsync)               \
    X(cuModuleGetFunction)         \
    X(cuModuleLoadData)

typedef struct {
#define X(name) __typeof__(name) *(name);
    DRIVER_FUNCTIONS(X)
    DRIVER_MEMORY_FUNCTIONS(X)
    DRIVER_KERNEL_FUNCTIONS(X)
    X(cuGraphNodeGetDependencies_v2) // NULL before CUDA 12.3
    X(cuDevicePrimaryCtxGetState)
    X(cuCtxRecordEvent) // NULL before CUDA 12.5
#undef X
} driver_table;

// Valid once driver_load has succeeded.
extern driver_table driver;

// Loads the driver without starting it. Not thread safe.
status driver_load(void);

// The same, with the functions that the memory library needs.
status driver_load_memory(void);

// Adds the functions that run the Zstd kernels, and touches no others.
status driver_load_kernels(void);

// The newest CUDA version that the loaded driver supports, as 13000 for 13.0.
int driver_version(void);
