// Physical memory by handle, mapped into reserved addresses. None of these calls waits for the GPU.
#include "driver.h"

#define MAP_GRAIN (2 * MIB)

// It lives until every reference is released and every mapping is gone.
typedef struct {
    uint64_t size_bytes;
    uint32_t references, mappings;
    int device; // -1 for pinned host memory
} physical;

typedef struct {
    uint64_t address, size_bytes;
    CUmemGenericAllocationHandle handle;
    uint32_t access; // a bit for each GPU
    int64_t busy_until_ns;
} mapping;

static VEC(physical) physicals; // handle N is at N - 1, and dead handles are reused
static VEC(mapping) mappings;

static bool is_whole(uint64_t size_bytes) {
    return size_bytes && size_bytes % MAP_GRAIN == 0;
}

static bool is_alive(const physical *memory) {
    return memory->references || memory->mappings;
}

static physical *find_physical(CUmemGenericAllocationHandle handle) {
    if (!handle || handle > physicals.count || !physicals.at[handle - 1].references) return NULL;
    return &physicals.at[handle - 1];
}

// Above every address.
static uint64_t place_of_physical(const physical *memory) {
    return UINT64_C(1) << 62 | (uint64_t)(memory - physicals.at) << 40;
}

static void free_if_dead(const physical *memory) {
    if (is_alive(memory)) return;
    uses_end(place_of_physical(memory), memory->size_bytes, clock_now_ns());
    if (memory->device >= 0) device_give_back(memory->device, memory->size_bytes);
}

// Any mapping that overlaps the span.
static mapping *find_mapping(uint64_t address, uint64_t size_bytes) {
    for (size_t i = 0; i < mappings.count; i++) {
        mapping *each = &mappings.at[i];
        if (each->address < address + size_bytes && address < each->address + each->size_bytes)
            return each;
    }
    return NULL;
}

// Whether the span is whole mappings, side by side.
static CUresult check_tiled(uint64_t address, uint64_t size_bytes) {
    uint64_t at = address;
    while (at < address + size_bytes) {
        const mapping *next = find_mapping(at, 1);
        if (!next || next->address != at) return CUDA_ERROR_INVALID_VALUE;
        at += next->size_bytes;
    }
    return size_bytes && at == address + size_bytes ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

uint64_t mapped_use(uint64_t address, uint64_t *size_bytes, int64_t end_ns) {
    mapping *found = find_mapping(address, 1);
    uint32_t device = current_context ? current_context->device : 0;
    if (!found || !(found->access >> device & 1)) fake_abort("a use is of an inaccessible address");
    uint64_t offset = address - found->address;
    if (*size_bytes > found->size_bytes - offset) *size_bytes = found->size_bytes - offset;
    found->busy_until_ns = max64(found->busy_until_ns, end_ns);
    return place_of_physical(&physicals.at[found->handle - 1]) + offset;
}

static CUresult set_access(uint64_t address, uint64_t size_bytes, const CUmemAccessDesc *access,
                           size_t count) {
    TRY_CUDA(check_tiled(address, size_bytes));
    for (size_t i = 0; i < count; i++) {
        TRY_CUDA(device_check(access[i].location.id));
        for (mapping *each = mappings.at; each < mappings.at + mappings.count; each++)
            if (each->address - address < size_bytes) each->access |= 1U << access[i].location.id;
    }
    return CUDA_SUCCESS;
}

static CUresult create(CUmemGenericAllocationHandle *handle, size_t size_bytes,
                       const CUmemAllocationProp *properties) {
    if (!handle || !properties || !is_whole(size_bytes)) return CUDA_ERROR_INVALID_VALUE;
    size_t at = 0;
    while (at < physicals.count && is_alive(&physicals.at[at])) at++;
    if (at == physicals.count) TRY_CUDA(as_result(vec_resize(&physicals, at + 1)));
    physical fresh = {.size_bytes = size_bytes, .references = 1, .device = -1};
    if (properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE) {
        fresh.device = properties->location.id;
        TRY_CUDA(device_check(fresh.device));
        if (current_context) TRY_CUDA(streams_refuse_captures(current_context, false));
        TRY_CUDA(device_take(fresh.device, size_bytes));
    }
    physicals.at[at] = fresh;
    return ANSWER(handle, at + 1);
}

static CUresult release(CUmemGenericAllocationHandle handle) {
    physical *memory = find_physical(handle);
    if (!memory) return CUDA_ERROR_INVALID_VALUE;
    memory->references--;
    free_if_dead(memory);
    return CUDA_SUCCESS;
}

static CUresult retain(CUmemGenericAllocationHandle *handle, uint64_t address) {
    const mapping *found = find_mapping(address, 1);
    if (!found) return CUDA_ERROR_INVALID_VALUE;
    TRY_CUDA(ANSWER(handle, found->handle));
    physicals.at[found->handle - 1].references++;
    return CUDA_SUCCESS;
}

static CUresult reserve(const api_call *call, CUdeviceptr *address, size_t size_bytes) {
    if (!address || !is_whole(size_bytes)) return CUDA_ERROR_INVALID_VALUE;
    block fresh = {0, size_bytes, BLOCK_RESERVED, call->current, NULL};
    TRY_CUDA(block_add(&fresh));
    return ANSWER(address, fresh.address);
}

static CUresult unreserve(CUdeviceptr address, size_t size_bytes) {
    const block *found = block_at(address);
    if (!found || found->kind != BLOCK_RESERVED || found->address != address ||
        found->size_bytes != size_bytes || find_mapping(address, size_bytes))
        return CUDA_ERROR_INVALID_VALUE;
    block_remove(found);
    return CUDA_SUCCESS;
}

static CUresult map_handle(CUdeviceptr address, size_t size_bytes, size_t offset,
                           CUmemGenericAllocationHandle handle) {
    physical *memory = find_physical(handle);
    const block *room = block_at(address);
    if (!memory || offset || size_bytes != memory->size_bytes || !is_whole(address) || !room ||
        room->kind != BLOCK_RESERVED || address + size_bytes > room->address + room->size_bytes ||
        find_mapping(address, size_bytes))
        return CUDA_ERROR_INVALID_VALUE;
    TRY_CUDA(as_result(vec_push(&mappings, (mapping){address, size_bytes, handle, 0, 0})));
    memory->mappings++;
    return CUDA_SUCCESS;
}

static CUresult unmap(CUdeviceptr address, size_t size_bytes) {
    TRY_CUDA(check_tiled(address, size_bytes));
    for (mapping *found; (found = find_mapping(address, size_bytes));) {
        if (found->busy_until_ns > clock_now_ns()) fake_abort("memory was unmapped while in use");
        physical *memory = &physicals.at[found->handle - 1];
        memory->mappings--;
        free_if_dead(memory);
        *found = mappings.at[--mappings.count];
    }
    return CUDA_SUCCESS;
}

ENTRY(cuMemGetAllocationGranularity, NEEDS_INIT,
      (size_t *grain, const CUmemAllocationProp *properties, CUmemAllocationGranularity_flags how),
      (grain, properties, how), ANSWER(grain, MAP_GRAIN))
ENTRY(cuMemCreate, NEEDS_INIT,
      (CUmemGenericAllocationHandle * handle, size_t size, const CUmemAllocationProp *properties,
       unsigned long long flags),
      (handle, size, properties, flags), create(handle, size, properties))
ENTRY(cuMemRelease, NEEDS_INIT, (CUmemGenericAllocationHandle handle), (handle), release(handle))
ENTRY(cuMemRetainAllocationHandle, NEEDS_INIT,
      (CUmemGenericAllocationHandle * handle, void *address), (handle, address),
      retain(handle, (uint64_t)address))
ENTRY(cuMemAddressReserve, NEEDS_CONTEXT,
      (CUdeviceptr * address, size_t size, size_t alignment, CUdeviceptr hint,
       unsigned long long flags),
      (address, size, alignment, hint, flags), reserve(&call, address, size))
ENTRY(cuMemAddressFree, NEEDS_INIT, (CUdeviceptr address, size_t size), (address, size),
      unreserve(address, size))
ENTRY(cuMemMap, NEEDS_INIT,
      (CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
       unsigned long long flags),
      (address, size, offset, handle, flags), map_handle(address, size, offset, handle))
ENTRY(cuMemUnmap, NEEDS_INIT, (CUdeviceptr address, size_t size), (address, size),
      unmap(address, size))
ENTRY(cuMemSetAccess, NEEDS_INIT,
      (CUdeviceptr address, size_t size, const CUmemAccessDesc *access, size_t count),
      (address, size, access, count), set_access(address, size, access, count))
