// PyTorch's caching allocator, for measure.c.
#include <c10/cuda/CUDACachingAllocator.h>
#include <nostall/memory.h>

namespace allocator = c10::cuda::CUDACachingAllocator;

extern "C" nostall_resource *peer_create() {
    allocator::init(1);
    nostall_resource_functions functions{};
    functions.struct_bytes = sizeof functions;
    functions.allocate = [](void *, size_t size_bytes, nostall_stream stream, void **block) {
        *block = allocator::raw_alloc_with_stream(size_bytes, stream);
        return nostall_status{NOSTALL_OK};
    };
    functions.free = [](void *, void *block, size_t, nostall_stream) {
        allocator::raw_delete(block);
        return nostall_status{NOSTALL_OK};
    };
    nostall_resource *resource = nullptr;
    nostall_resource_create(NOSTALL_MEMORY_DEVICE, &functions, nullptr, &resource);
    return resource;
}
