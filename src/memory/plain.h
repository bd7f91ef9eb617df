// One block straight from the driver, or from malloc.
#pragma once

#include "memory/gpu.h"
#include "memory/resource.h"

status plain_allocate(nostall_memory_kind kind, gpu_context context, size_t size_bytes,
                      void **block);

// Waits for all of the context's work, unless it is host memory.
status plain_free(nostall_memory_kind kind, gpu_context context, void *block);
