// Finds CUPTI and loads its function table. The prototypes are the header's own.
#pragma once

#include <cupti.h>
#include <limits.h>

#include "base/status.h"

#define CUPTI_PATH_VARIABLE "NOSTALL_CUPTI"

#define CUPTI_FUNCTIONS(X)                    \
    X(cuptiGetVersion)                        \
    X(cuptiGetResultString)                   \
    X(cuptiSubscribe)                         \
    X(cuptiUnsubscribe)                       \
    X(cuptiEnableCallback)                    \
    X(cuptiGetContextId)                      \
    X(cuptiGetDeviceId)                       \
    X(cuptiGetStreamIdEx)                     \
    X(cuptiActivityRegisterTimestampCallback) \
    X(cuptiActivityRegisterCallbacks)         \
    X(cuptiActivitySetAttribute)              \
    X(cuptiActivityEnable)                    \
    X(cuptiActivityDisable)                   \
    X(cuptiActivityFlushAll)                  \
    X(cuptiActivityGetNextRecord)             \
    X(cuptiActivityGetNumDroppedRecords)

typedef struct {
#define X(name) __typeof__(name) *(name);
    CUPTI_FUNCTIONS(X)
#undef X
    char path[PATH_MAX];
    uint32_t version;
} cupti_table;

// Valid once cupti_load has succeeded.
extern cupti_table cupti;

// Loads the first of: the file that NOSTALL_CUPTI names; a copy that is already loaded; the Python
// environment's; the toolkit's; the one that nostall was built against. Only versions that a driver
// for CUDA `driver_version` can serve are considered; 0 allows any. Not thread safe.
status cupti_load(int driver_version);

const char *cupti_error_name(CUptiResult result);
