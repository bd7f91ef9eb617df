// The kernels as loaded into a context. They stay there, since unloading waits for the GPU.
#pragma once

#include "memory/gpu.h"
#include "zstd/schedule.h"

// NULL in a build without kernels, unless a test has put an emulator in their place.
extern const void *zstd_image;

typedef struct zstd_module {
    unsigned long long context_id;
    int gpu;
    CUfunction functions[ZSTD_KERNEL_COUNT];
    struct zstd_module *next;
} zstd_module;

// Starts CUDA, turns NOSTALL_CURRENT_GPU into a number, loads the kernels into the GPU's primary
// context, and fills in what `settings` say of the GPU.
status zstd_open_gpu(int *gpu, zstd_settings *settings);

// A stream of the GPU's primary context that no caller knows. It is never destroyed.
status zstd_own_stream(int gpu, gpu_context *context, CUstream *stream);

// A stream's context, made current until zstd_leave.
typedef struct {
    const zstd_module *module;
    CUstream stream;
    bool has_pushed;
} zstd_queue;

// Refuses a stream of another GPU.
status zstd_enter(int gpu, CUstream stream, zstd_queue *queue);
void zstd_leave(const zstd_queue *queue);

// Makes `later` wait for what is queued on `earlier` now, whose context is current.
status zstd_follow(CUstream later, CUstream earlier);

// A zstd_launcher, whose state is a zstd_queue.
status zstd_launch_on(void *queue, const zstd_launch *launch, const void *job);
