// RMM's pool, for measure.c. It starts empty, as the others do, unless RMM_INITIAL_BYTES is set.
#include <cstdlib>
#include <nostall/rmm.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

extern "C" nostall_resource *peer_create() {
    const char *initial = std::getenv("RMM_INITIAL_BYTES");
    rmm::mr::pool_memory_resource pool{rmm::mr::cuda_memory_resource{},
                                       initial ? std::strtoull(initial, nullptr, 10) : 0};
    return nostall_resource_retain(nostall::from_rmm(pool).get());
}
