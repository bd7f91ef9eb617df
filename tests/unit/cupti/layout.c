// The fields and enumerators of CUPTI that src/record uses. It is compiled once for each version.
#include "unit/cupti/layout.h"

#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_version.h>

#include "base/numbers.h"

// clang-format off
#define FIELD(type, field) \
    {#type "." #field, offsetof(type, field), sizeof(__typeof__(((type *)0)->field))}
#define VALUE(name) {#name, name, 0}

#if CUPTI_API_VERSION >= 22
#define VALUE_SINCE_12_4(name) VALUE(name)
#else
#define VALUE_SINCE_12_4(name) {#name, NOT_IN_THIS_VERSION, 0}
#endif

#define WORK(type) \
    FIELD(type, correlationId), FIELD(type, start), FIELD(type, end), FIELD(type, deviceId), \
    FIELD(type, contextId), FIELD(type, streamId), FIELD(type, graphNodeId)
#define COPY(type) WORK(type), FIELD(type, bytes), FIELD(type, srcKind), FIELD(type, dstKind)

typedef NEWEST_KERNEL kernel;
typedef NEWEST_MEMCPY copy;
typedef NEWEST_MEMCPYPTOP peer_copy;
typedef NEWEST_MEMSET fill;
typedef NEWEST_OVERHEAD overhead;
typedef NEWEST_MEMORY memory;
typedef NEWEST_MEMORYPOOL pool;

static const cupti_fact facts[] = {
    FIELD(CUpti_Activity, kind),
    WORK(kernel), FIELD(kernel, name), FIELD(kernel, registersPerThread),
    FIELD(kernel, staticSharedMemory), FIELD(kernel, dynamicSharedMemory),
    FIELD(kernel, gridX), FIELD(kernel, gridY), FIELD(kernel, gridZ),
    FIELD(kernel, blockX), FIELD(kernel, blockY), FIELD(kernel, blockZ),
    COPY(copy),
    COPY(peer_copy),
    WORK(fill), FIELD(fill, bytes), FIELD(fill, memoryKind),
    FIELD(overhead, start), FIELD(overhead, end), FIELD(overhead, overheadKind),
    FIELD(overhead, objectKind), FIELD(overhead, objectId.pt.threadId),
    FIELD(memory, deviceId), FIELD(memory, timestamp),
    FIELD(memory, memoryPoolConfig.memoryPoolType), FIELD(memory, memoryPoolConfig.address),
    FIELD(memory, memoryPoolConfig.pool.size), FIELD(memory, memoryPoolConfig.releaseThreshold),
    FIELD(pool, memoryPoolType), FIELD(pool, memoryPoolOperationType), FIELD(pool, deviceId),
    FIELD(pool, timestamp), FIELD(pool, address), FIELD(pool, size), FIELD(pool, releaseThreshold),

    FIELD(CUpti_CallbackData, callbackSite), FIELD(CUpti_CallbackData, functionParams),
    FIELD(CUpti_CallbackData, functionReturnValue), FIELD(CUpti_CallbackData, context),
    FIELD(CUpti_CallbackData, contextUid), FIELD(CUpti_CallbackData, correlationId),
    FIELD(CUpti_ResourceData, context),

    VALUE(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL), VALUE(CUPTI_ACTIVITY_KIND_MEMCPY),
    VALUE(CUPTI_ACTIVITY_KIND_MEMSET), VALUE(CUPTI_ACTIVITY_KIND_MEMCPY2),
    VALUE(CUPTI_ACTIVITY_KIND_OVERHEAD), VALUE(CUPTI_ACTIVITY_KIND_MEMORY2),
    VALUE(CUPTI_ACTIVITY_KIND_MEMORY_POOL),
    VALUE(CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE), VALUE(CUPTI_ACTIVITY_MEMORY_KIND_PINNED),
    VALUE(CUPTI_ACTIVITY_MEMORY_KIND_DEVICE), VALUE(CUPTI_ACTIVITY_MEMORY_KIND_ARRAY),
    VALUE(CUPTI_ACTIVITY_MEMORY_KIND_MANAGED), VALUE(CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC),
    VALUE(CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC),
    VALUE(CUPTI_ACTIVITY_OVERHEAD_DRIVER_COMPILER),
    VALUE_SINCE_12_4(CUPTI_ACTIVITY_OVERHEAD_RUNTIME_TRIGGERED_MODULE_LOADING),
    VALUE_SINCE_12_4(CUPTI_ACTIVITY_OVERHEAD_LAZY_FUNCTION_LOADING),
    VALUE_SINCE_12_4(CUPTI_ACTIVITY_OVERHEAD_COMMAND_BUFFER_FULL),
    VALUE(CUPTI_ACTIVITY_OBJECT_THREAD), VALUE(CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL),
    VALUE(CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED),
    VALUE(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED),
    VALUE(CUPTI_API_ENTER), VALUE(CUPTI_CB_DOMAIN_DRIVER_API), VALUE(CUPTI_CB_DOMAIN_RESOURCE),
    VALUE(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING),
    VALUE(CUPTI_SUCCESS), VALUE(CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED),
};
// clang-format on

_Static_assert(LAYOUT_INDEX < MAX_CUPTI_LAYOUTS, "too many versions");

__attribute__((constructor)) static void add_layout(void) {
    cupti_layouts[LAYOUT_INDEX] =
        (cupti_layout){LAYOUT_FOLDER, CUPTI_API_VERSION, facts, COUNT_OF(facts)};
}
