// What the recorded programs share. Each is run as PROGRAM SCENARIO [ARGUMENT], and the tests find
// a line of its source by the word in brackets at its end.
#pragma once

#include <cuda.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdbool.h>

#include "../../unit/check.h"
#include "base/clock.h"

typedef struct {
    const char *name;
    void (*run)(const char *argument); // "" when none was given
} scenario;

// Each program has one such table, which ends with a NULL name.
extern const scenario scenarios[];

// Macros, so that the driver is called from the line that uses them.
#define CU(call) CHECK_EQ(call, CUDA_SUCCESS)
#define LAUNCH(kernel, stream, duration_us)                                                        \
    CU(cuLaunchKernel(kernel, 4, 1, 1, 128, 1, 1, 0, stream, (void *[]){&(uint32_t){duration_us}}, \
                      0))

// Starts CUDA if need be, and makes the device current in this thread.
void use_device(int device);

CUfunction kernel_named(const char *name);
CUstream new_stream(void);
CUdeviceptr allocate(size_t size_bytes);
pthread_t start_thread(void *(*run)(void *argument), void *argument);
long parse_number(const char *text);
void sleep_ms(int64_t duration_ms);
