// What the tests of libnostall share. A program is a table of cases. It runs the one that it is
// given, or else runs each in a process of its own.
//
// On a real GPU, NOSTALL_TEST_KERNELS names use.cu, compiled.
#pragma once

#include <cuda.h>
#include <nostall/monitor.h>

#include "base/numbers.h"
#include "unit/check.h"

typedef struct {
    const char *name;
    void (*run)(void);
    const char *fake_setting; // "NAME=VALUE"; a case that has one needs the fake
    const char *dies_of;      // for a case that the fake must stop, with these words
} test_case;

// Each program has one such table, which ends with a NULL name.
extern const test_case cases[];

// clang-format off
#define CASE(function) {#function, function, NULL, NULL}
#define FAKE_CASE(function, setting) {#function, function, setting, NULL}
// clang-format on

#define CU(call) CHECK_EQ(call, CUDA_SUCCESS)
#define OK(call) CHECK_THAT((call) == NOSTALL_OK, "%s: %s", #call, nostall_error_message())

#define FAILS(call, status, words)                                                         \
    do {                                                                                   \
        CHECK_EQ(call, status);                                                            \
        CHECK_THAT(strstr(nostall_error_message(), words), "%s", nostall_error_message()); \
    } while (0)

// Longer than any test lasts. A stream that is still busy with it has not been waited for.
enum { FOR_EVER_US = 40000000, A_WHILE_US = 50000 };

// Starts CUDA if need be, and makes the GPU current on this thread.
void use_gpu(int gpu);

bool is_fake(void);
uint64_t driver_calls(void); // by this thread; needs the fake

CUstream new_stream(void);
bool is_busy(CUstream stream);
void order_after(CUstream waiting, CUstream awaited);

// Queues a kernel that waits, checks that the block holds `expected`, and fills it with `written`.
// A tag of 0 skips its step. A race or a wrong tag ends the test, at the latest in check_uses.
void use(CUstream stream, uint32_t duration_us, void *block, size_t size_bytes, uint32_t expected,
         uint32_t written);
void use_on_host(void *block, size_t size_bytes, uint32_t expected, uint32_t written);
void keep_busy(CUstream stream, uint32_t duration_us);

// Waits for the GPU.
void check_uses(void);

nostall_resource *new_pool(nostall_memory_kind kind, size_t limit_bytes);
nostall_resource *new_host(void);
nostall_pool_usage usage_of(nostall_resource *pool);
nostall_statistics statistics_of(nostall_resource *statistics);
void *take(nostall_resource *resource, size_t size_bytes, CUstream stream);

// Allocates, writes and frees, and gives the address that the block had.
void *use_once(nostall_resource *resource, size_t size_bytes, CUstream stream,
               uint32_t duration_us);

static inline bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return (uintptr_t)a < (uintptr_t)b + b_bytes && (uintptr_t)b < (uintptr_t)a + a_bytes;
}
