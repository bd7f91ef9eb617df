// The bridge against the real RMM. `counting` calls no CUDA runtime, so it runs on the fake driver.
#include <nostall/monitor.h>

#include <cstdlib>
#include <cstring>
#include <nostall/rmm.hpp>
#include <rmm/cuda_stream.hpp>
#include <rmm/device_buffer.hpp>
#include <rmm/mr/callback_memory_resource.hpp>
#include <rmm/mr/limiting_resource_adaptor.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>
#include <rmm/mr/statistics_resource_adaptor.hpp>
#include <vector>

#define CHECK(condition)                                                     \
    do {                                                                     \
        if (condition) break;                                                \
        std::fprintf(stderr, "line %d: failed: %s\n", __LINE__, #condition); \
        std::abort();                                                        \
    } while (0)

namespace {

namespace mr = cuda::mr;

static_assert(mr::resource_with<nostall::device_resource, mr::device_accessible>);
static_assert(!mr::resource_with<nostall::device_resource, mr::host_accessible>);
static_assert(
    mr::resource_with<nostall::host_device_resource, mr::host_accessible, mr::device_accessible>);

template <class Error, class Call>
bool throws(Call call, const char *words) {
    try {
        call();
    } catch (const Error &error) {
        return std::strstr(error.what(), words);
    }
    return false;
}

size_t used_bytes_of_shared_pool() {
    nostall_resource *pool;
    nostall_pool_usage usage{};
    usage.struct_bytes = sizeof usage;
    CHECK(nostall_pool_shared(NOSTALL_MEMORY_DEVICE, 0, nullptr, &pool) == NOSTALL_OK);
    CHECK(nostall_pool_get_usage(pool, &usage) == NOSTALL_OK);
    nostall_resource_release(pool);
    return usage.used_bytes;
}

void counting() {
    cuda::stream_ref stream{cudaStreamLegacy};
    rmm::mr::statistics_resource_adaptor counted{nostall::default_resource()};
    void *block = counted.allocate(stream, 4096, 256);
    CHECK(counted.get_bytes_counter().value == 4096 && used_bytes_of_shared_pool() == 4096);
    counted.deallocate(stream, block, 4096, 256);
    CHECK(used_bytes_of_shared_pool() == 0);
    CHECK(throws<rmm::out_of_memory>([&] { (void)counted.allocate(stream, 1ull << 45, 256); },
                                     "in use 0 B"));
    CHECK(throws<rmm::bad_alloc>([&] { (void)counted.allocate(stream, 1, 512); }, "256 bytes"));
    CHECK(throws<std::invalid_argument>([] { nostall::default_resource(NOSTALL_ROLE_HOST); },
                                        "wrong kind"));
    CHECK(nostall::default_resource() == nostall::default_resource());

    auto back = nostall::from_rmm(rmm::mr::limiting_resource_adaptor{counted, 1024});
    CHECK(nostall_allocate(back.get(), 1024, nullptr, &block) == NOSTALL_OK);
    CHECK(counted.get_bytes_counter().value == 1024);
    void *refused;
    CHECK(nostall_allocate(back.get(), 1, nullptr, &refused) == NOSTALL_OUT_OF_MEMORY);
    CHECK(std::strstr(nostall_error_message(), "limit"));
    CHECK(nostall_free(back.get(), block, 1024, nullptr) == NOSTALL_OK);
    CHECK(counted.get_bytes_counter().value == 0);

    auto failing = nostall::from_rmm(rmm::mr::callback_memory_resource{
        [](size_t, auto, void *) -> void * { throw std::runtime_error("broken"); },
        [](void *, size_t, auto, void *) {}});
    CHECK(nostall_allocate(failing.get(), 1, nullptr, &block) == NOSTALL_CUDA_FAILED);
    CHECK(!std::strcmp(nostall_error_message(), "broken"));
}

void round_trip(size_t size_bytes) {
    rmm::cuda_stream stream;
    std::vector<char> sent(size_bytes, 'x'), received(size_bytes);
    rmm::device_buffer buffer(sent.data(), size_bytes, stream);
    CHECK(cudaMemcpyAsync(received.data(), buffer.data(), size_bytes, cudaMemcpyDefault,
                          stream.value()) == cudaSuccess);
    stream.synchronize();
    CHECK(sent == received);
}

void buffers() {
    auto pool = nostall::default_resource();
    rmm::mr::set_current_device_resource(pool);
    round_trip(50 << 20);
    rmm::device_buffer kept(1024, cuda::stream_ref{cudaStreamLegacy});
    void *block = pool.allocate_sync(2048);
    CHECK(used_bytes_of_shared_pool() == 1024 + 2048);
    pool.deallocate_sync(block, 2048);
}

void tracked_pool() {
    auto pool =
        nostall::from_rmm(rmm::mr::pool_memory_resource{rmm::mr::cuda_memory_resource{}, 1 << 28});
    nostall_monitor_options options{};
    options.struct_bytes = sizeof options;
    options.file = stdout;
    CHECK(nostall_default_set(NOSTALL_ROLE_DEVICE, pool.get()) == NOSTALL_OK);
    CHECK(nostall_tracking_start(&options) == NOSTALL_OK);
    rmm::mr::set_current_device_resource(nostall::default_resource());
    nostall_range_push("trip");
    round_trip(1000000);
    nostall_range_pop();
    CHECK(nostall_tracking_stop() == NOSTALL_OK);
}

} // namespace

int main(int argc, char **argv) {
    CHECK(argc == 2);
    if (!std::strcmp(argv[1], "counting")) return counting(), 0;
    if (!std::strcmp(argv[1], "buffers")) return buffers(), 0;
    if (!std::strcmp(argv[1], "tracked_pool")) return tracked_pool(), 0;
    return 2;
}
