// Copies and memsets: how long they take and whether the caller waits. No bytes move.
#include "driver.h"

enum { DEVICE_BYTES_PER_NS = 1500, PINNED_BYTES_PER_NS = 45, PAGEABLE_BYTES_PER_NS = 8 };

// An upload of up to this much pageable memory is staged, so its call returns at once.
#define STAGING_BYTES MIB

static bool is_pageable(memory_place place) {
    return place.kind == CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE;
}

static bool on_host(memory_place place) {
    return is_pageable(place) || place.kind == CUPTI_ACTIVITY_MEMORY_KIND_PINNED;
}

static int64_t duration_ns(const gpu_work *work) {
    int64_t bytes_per_ns = DEVICE_BYTES_PER_NS;
    if (on_host(work->from) || on_host(work->to)) bytes_per_ns = PINNED_BYTES_PER_NS;
    if (is_pageable(work->from) || is_pageable(work->to)) bytes_per_ns = PAGEABLE_BYTES_PER_NS;
    return MICROSECOND_NS + (int64_t)work->size_bytes / bytes_per_ns;
}

static bool caller_waits(const gpu_work *work) {
    if (!work->async) return on_host(work->from) || on_host(work->to);
    return is_pageable(work->to) || (is_pageable(work->from) && work->size_bytes > STAGING_BYTES);
}

static CUresult check_span(uint64_t address, uint64_t size_bytes) {
    const block *found = block_at(address);
    if (found && size_bytes > found->address + found->size_bytes - address)
        return CUDA_ERROR_INVALID_VALUE;
    return address && place_of(address).kind != CUPTI_ACTIVITY_MEMORY_KIND_UNKNOWN
               ? CUDA_SUCCESS
               : CUDA_ERROR_INVALID_VALUE;
}

static CUresult transfer(const api_call *call, gpu_work *work, CUstream handle) {
    stream *queue;
    TRY_CUDA(stream_find(call, handle, &queue));
    bool waits = caller_waits(work) && !queue->capture;
    TRY_CUDA(stream_submit(call, queue, work, duration_ns(work)));
    if (waits) wait_until(work->end_ns);
    return CUDA_SUCCESS;
}

static CUresult copy(const api_call *call, uint64_t to, uint64_t from, size_t size_bytes,
                     CUstream handle, bool async) {
    if (!size_bytes) return CUDA_SUCCESS;
    TRY_CUDA(check_span(to, size_bytes));
    TRY_CUDA(check_span(from, size_bytes));
    gpu_work work = {
        .kind = GPU_COPY,
        .size_bytes = size_bytes,
        .from = place_of(from),
        .to = place_of(to),
        .async = async,
    };
    return transfer(call, &work, handle);
}

static CUresult fill(const api_call *call, uint64_t to, size_t size_bytes, CUstream handle,
                     bool async) {
    if (!size_bytes) return CUDA_SUCCESS;
    TRY_CUDA(check_span(to, size_bytes));
    gpu_work work = {
        .kind = GPU_MEMSET, .size_bytes = size_bytes, .to = place_of(to), .async = async};
    return is_pageable(work.to) ? CUDA_ERROR_INVALID_VALUE : transfer(call, &work, handle);
}

#define COPY_ENTRIES(name, async_name, to_type, from_type)                                      \
    STREAM_ENTRY(name, _ptds, (to_type to, from_type from, size_t size), (to, from, size),      \
                 copy(&call, (uint64_t)to, (uint64_t)from, size, NULL, false))                  \
    STREAM_ENTRY(async_name, _ptsz, (to_type to, from_type from, size_t size, CUstream handle), \
                 (to, from, size, handle),                                                      \
                 copy(&call, (uint64_t)to, (uint64_t)from, size, handle, true))

COPY_ENTRIES(cuMemcpy, cuMemcpyAsync, CUdeviceptr, CUdeviceptr)
COPY_ENTRIES(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *)
COPY_ENTRIES(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, void *, CUdeviceptr)
COPY_ENTRIES(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, CUdeviceptr, CUdeviceptr)

#define MEMSET_ENTRIES(name, async_name, type)                                                   \
    STREAM_ENTRY(name, _ptds, (CUdeviceptr to, type value, size_t count), (to, value, count),    \
                 fill(&call, to, count * sizeof value, NULL, false))                             \
    STREAM_ENTRY(async_name, _ptsz, (CUdeviceptr to, type value, size_t count, CUstream handle), \
                 (to, value, count, handle), fill(&call, to, count * sizeof value, handle, true))

MEMSET_ENTRIES(cuMemsetD8_v2, cuMemsetD8Async, unsigned char)
MEMSET_ENTRIES(cuMemsetD16_v2, cuMemsetD16Async, unsigned short)
MEMSET_ENTRIES(cuMemsetD32_v2, cuMemsetD32Async, unsigned)
