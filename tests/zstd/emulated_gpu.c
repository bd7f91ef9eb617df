// Puts the emulator behind the driver's table, and host memory behind the default resources, when
// the driver is the fake. Programs that are linked with --wrap=driver_load_kernels get this.
#include "emulator.h"
#include "support.h"
#include "zstd/api/module.h"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)
status __real_driver_load_kernels(void);
status __wrap_driver_load_kernels(void);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,misc-use-internal-linkage)

enum { MULTIPROCESSORS = 4, SHARED_LIMIT_BYTES = 227 << 10 };

bool is_emulated(void) {
    return !getenv("NOSTALL_TEST_ON_GPU");
}

static CUresult get_attribute(int *value, CUdevice_attribute attribute, CUdevice gpu) {
    (void)gpu;
    *value = attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? MULTIPROCESSORS
                                                                   : SHARED_LIMIT_BYTES;
    return CUDA_SUCCESS;
}

static CUresult load_module(CUmodule *module, const void *image) {
    *module = (CUmodule)image;
    return CUDA_SUCCESS;
}

static CUresult get_function(CUfunction *function, CUmodule module, const char *name) {
    (void)module;
    for (int i = 0; i < ZSTD_KERNEL_COUNT; i++) {
        *function = (CUfunction)&zstd_kernel_names[i];
        if (!strcmp(name, zstd_kernel_names[i])) return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}

static unsigned raised_limits[ZSTD_KERNEL_COUNT]; // of shared memory

static zstd_kernel kernel_of(CUfunction function) {
    return (zstd_kernel)((const char *const *)function - zstd_kernel_names);
}

static CUresult set_attribute(CUfunction function, CUfunction_attribute attribute, int value) {
    CHECK_EQ(attribute, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    raised_limits[kernel_of(function)] = (unsigned)value;
    return value <= SHARED_LIMIT_BYTES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult launch(CUfunction function, unsigned teams, unsigned teams_y, unsigned teams_z,
                       unsigned threads, unsigned threads_y, unsigned threads_z,
                       unsigned shared_bytes, CUstream stream, void **parameters, void **extra) {
    (void)stream;
    zstd_kernel kernel = kernel_of(function);
    CHECK(teams_y * teams_z * threads_y * threads_z == 1 && !extra);
    CHECK(shared_bytes <= (raised_limits[kernel] ? raised_limits[kernel] : 48 << 10));
    emulate_launch(NULL, &(zstd_launch){kernel, teams, threads, shared_bytes}, parameters[0]);
    return CUDA_SUCCESS;
}

static CUresult call_on_host(CUstream stream, CUhostFn function, void *state) {
    (void)stream;
    function(state);
    return CUDA_SUCCESS;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size_bytes, CUstream stream) {
    (void)stream;
    memcpy((void *)to, (const void *)from, size_bytes);
    return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
status __wrap_driver_load_kernels(void) {
    if (!is_emulated()) return __real_driver_load_kernels();
    driver.cuDeviceGetAttribute = get_attribute;
    driver.cuModuleLoadData = load_module;
    driver.cuModuleGetFunction = get_function;
    driver.cuFuncSetAttribute = set_attribute;
    driver.cuLaunchKernel = launch;
    driver.cuLaunchHostFunc = call_on_host;
    driver.cuMemcpyAsync = copy;
    return STATUS_OK;
}

static nostall_status allocate(void *state, size_t size_bytes, nostall_stream stream,
                               void **block) {
    (void)state, (void)stream;
    if (getenv("NOSTALL_TEST_FULL_GPU")) return FAIL_NO_MEMORY();
    if (posix_memalign(block, NOSTALL_ALIGNMENT, size_bytes)) return FAIL_NO_MEMORY();
    memset(*block, 0xCD, size_bytes);
    return STATUS_OK;
}

static nostall_status release(void *state, void *block, size_t size_bytes, nostall_stream stream) {
    (void)state, (void)size_bytes, (void)stream;
    free(block);
    return STATUS_OK;
}

static void replace_default(nostall_role role, nostall_memory_kind kind) {
    nostall_resource_functions functions = {
        .struct_bytes = sizeof functions, .allocate = allocate, .free = release};
    nostall_resource *resource;
    CHECK_OK(nostall_resource_create(kind, &functions, NULL, &resource));
    CHECK_OK(nostall_default_set(role, resource));
    nostall_resource_release(resource);
}

__attribute__((constructor)) static void set_up(void) {
    if (!is_emulated()) return;
    zstd_image = "emulated";
    replace_default(NOSTALL_ROLE_LARGE_WORKSPACE, NOSTALL_MEMORY_DEVICE);
    replace_default(NOSTALL_ROLE_PINNED, NOSTALL_MEMORY_PINNED);
}
