// A library's workspace: a counted and limited share of the GPU's one pool.
//   c++ workspace.cpp $(pkg-config --cflags --libs nostall)
#include <nostall/memory.h>

#include <iostream>
#include <memory>
#include <stdexcept>

namespace {

using resource = std::unique_ptr<nostall_resource, decltype(&nostall_resource_release)>;

void check(nostall_status status) {
    if (status != NOSTALL_OK) throw std::runtime_error(nostall_error_message());
}

template <class Create, class... Arguments>
resource make(Create create, Arguments... arguments) {
    nostall_resource *made;
    check(create(arguments..., &made));
    return {made, nostall_resource_release};
}

void run() {
    resource pool = make(nostall_pool_shared, NOSTALL_MEMORY_DEVICE, NOSTALL_CURRENT_GPU, nullptr);
    resource limited = make(nostall_limit_create, pool.get(), 64 << 20);
    resource workspace = make(nostall_statistics_create, limited.get(), "workspace");

    for (size_t size_bytes = 1 << 20;; size_bytes *= 4) {
        void *scratch;
        if (nostall_allocate(workspace.get(), size_bytes, nullptr, &scratch) != NOSTALL_OK) break;
        // Queue kernels that use the scratch here. The free does not wait for them.
        check(nostall_free(workspace.get(), scratch, size_bytes, nullptr));
    }
    std::cout << nostall_error_message() << '\n';

    nostall_statistics counts{};
    counts.struct_bytes = sizeof counts;
    check(nostall_statistics_get(workspace.get(), &counts));
    std::cout << counts.allocated_count << " allocations, peak " << counts.peak_bytes << '\n';
}

} // namespace

int main() try { run(); } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
