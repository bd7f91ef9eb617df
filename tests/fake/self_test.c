// Checks that the fakes keep the rules that other tests rely on. Times come from the timetable, so
// they are exact however busy the machine is.
#include <sys/wait.h>
#include <unistd.h>

#include "../unit/check.h"
#include "base/clock.h"
#include "tracer.h"

#define CU(call) CHECK_EQ(call, 0)

enum { MAX_KERNELS = 4096, BUFFER_BYTES = 16384, LONG_US = 20000, ENDLESS_US = 1000000000 };

// A kernel's grid says where it goes here.
static CUpti_ActivityKernel10 kernels[MAX_KERNELS];
static int launched, delivered, overtaken;
static bool refuse_buffers;
static CUfunction function;

static void lend(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = refuse_buffers ? NULL : malloc(BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void take(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
    CHECK(!context && !stream && used <= size);
    int previous = 0;
    for (CUpti_Activity *record = NULL; !cuptiActivityGetNextRecord(buffer, used, &record);) {
        const CUpti_ActivityKernel10 *kernel = (const void *)record;
        kernels[kernel->gridX] = *kernel;
        overtaken += kernel->gridX < previous;
        previous = kernel->gridX;
        delivered++;
    }
    free(buffer);
}

static uint64_t read_clock(void) {
    return clock_now_ns();
}

static const CUpti_ActivityKernel10 *launch(CUstream stream, uint32_t duration_us) {
    void *arguments[] = {&duration_us};
    CU(cuLaunchKernel(function, ++launched, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
    return &kernels[launched];
}

static CUstream new_stream(unsigned flags) {
    CUstream stream;
    CU(cuStreamCreate(&stream, flags));
    return stream;
}

static void drain(void) {
    CU(cuCtxSynchronize());
    CU(cuptiActivityFlushAll(0));
}

static void test_order(void) {
    CUstream blocking = new_stream(CU_STREAM_DEFAULT), apart = new_stream(CU_STREAM_NON_BLOCKING);
    CUevent event;
    CU(cuEventCreate(&event, 0));
    const CUpti_ActivityKernel10 *first = launch(blocking, LONG_US);
    const CUpti_ActivityKernel10 *legacy = launch(NULL, LONG_US);
    const CUpti_ActivityKernel10 *own = launch(CU_STREAM_PER_THREAD, LONG_US);
    CU(cuEventRecord(event, CU_STREAM_PER_THREAD));
    CU(cuStreamWaitEvent(apart, event, 0));
    const CUpti_ActivityKernel10 *last = launch(apart, 1);
    drain();
    CHECK_EQ(first->end - first->start, LONG_US * MICROSECOND_NS);
    CHECK(legacy->start >= first->end && own->start >= legacy->end && last->start >= own->end);
    CHECK(read_clock() >= last->end);
    CU(cuEventDestroy(event));
}

static void test_calls_that_wait(void) {
    CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
    CUdeviceptr block;
    char pageable[8];
    CU(cuMemAlloc(&block, sizeof pageable));
    launch(stream, LONG_US);
    CU(cuMemcpyDtoHAsync(pageable, block, sizeof pageable, stream));
    CU(cuStreamQuery(stream));
    launch(stream, LONG_US);
    CU(cuMemFree(block));
    CU(cuStreamQuery(stream));

    const CUpti_ActivityKernel10 *head = launch(stream, LONG_US);
    for (int i = 0; i < 1024; i++) launch(stream, 0);
    uint64_t accepted_ns = read_clock();
    drain();
    CHECK(accepted_ns >= head->end);
    CHECK_EQ(delivered, launched);
    CHECK(overtaken > 0);
}

static void test_capacity(void) {
    CUdeviceptr block;
    size_t free_bytes, total_bytes;
    CU(cuMemAllocAsync(&block, 1, NULL));
    CU(cuMemFreeAsync(block, NULL));
    CU(cuMemGetInfo(&free_bytes, &total_bytes));
    CHECK_EQ(cuMemAlloc(&block, total_bytes), CUDA_ERROR_OUT_OF_MEMORY);
    CU(cuCtxSynchronize()); // empties the pool
    CU(cuMemAlloc(&block, total_bytes));
    CU(cuMemFree(block));
}

static void test_fork(void) {
    pid_t child = fork();
    if (!child) _exit(cuInit(0) == CUDA_ERROR_NOT_INITIALIZED && cuCtxSynchronize() ? 0 : 1);
    int outcome;
    CHECK(waitpid(child, &outcome, 0) == child && outcome == 0);
}

static void test_dropping(void) {
    size_t dropped;
    refuse_buffers = true;
    launch(NULL, 0);
    refuse_buffers = false;
    CU(cuptiActivityGetNumDroppedRecords(NULL, 0, &dropped));
    CHECK_EQ(dropped, 1);
}

// Leaves a kernel running, so it comes last.
static void test_unfinished_work(void) {
    CUstream apart = new_stream(CU_STREAM_NON_BLOCKING);
    const CUpti_ActivityKernel10 *endless = launch(NULL, ENDLESS_US);
    const CUpti_ActivityKernel10 *beside = launch(apart, LONG_US);
    CU(cuStreamSynchronize(apart));
    CHECK_EQ(cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
    CU(cuptiActivityFlushAll(0));
    CHECK(!endless->name && !beside->name);
    CU(cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    CHECK(endless->start && !endless->end && beside->end);
}

int main(void) {
    CUcontext context;
    CUmodule module;
    CU(cuptiActivityRegisterTimestampCallback(read_clock));
    CU(cuptiActivityRegisterCallbacks(lend, take));
    CU(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    CU(cuModuleLoadData(&module, ""));
    CU(cuModuleGetFunction(&function, module, "kernel"));
    test_order();
    test_calls_that_wait();
    test_capacity();
    test_fork();
    test_dropping();
    test_unfinished_work();
    CU(cuModuleUnload(module));
    return 0;
}
