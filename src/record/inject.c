// The two entry points of libnostall-record.so, which the CUDA driver and NVTX call.
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "driver/cupti_library.h"
#include "driver/driver.h"
#include "record/activity.h"
#include "record/calls.h"
#include "record/capture_writer.h"
#include "record/nvtx.h"
#include "record/stacks/python_stack.h"
#include "record/watcher.h"

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int InitializeInjection(void);
EXPORTED int InitializeInjectionNvtx2(const void *(*get_export_table)(unsigned table));

static pid_t recording_pid;

static void finish(void) {
    if (getpid() != recording_pid) return; // a forked child inherits exit handlers, but not CUDA
    int saved_errno = errno;
    watcher_stop();
    activity_flush(true);
    capture_process()->alive_ns = clock_now_ns();
    capture_process()->flags |= PROCESS_EXITED;
    errno = saved_errno;
}

static status attach(void) {
    capture_header *process = capture_process();
    TRY(driver_load());
    process->driver_version = (uint32_t)driver_version();
    TRY(cupti_load((int)process->driver_version));
    process->cupti_version = cupti.version;
    python_stack_init();
    TRY(calls_start());
    TRY(activity_start());
    recording_pid = getpid();
    watcher_start();
    // Registered after CUPTI has registered its own, so that it runs first.
    return atexit(finish) ? FAIL_NO_MEMORY() : STATUS_OK;
}

static void start(void) {
    if (!capture_open()) return;
    capture_process()->flags |= PROCESS_STARTED_CUDA;
    if (attach() != STATUS_OK) capture_problem(PROBLEM_GPU, "%s", status_message());
}

// Always reports success: the program is to run whether or not it can be recorded.
int InitializeInjection(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    int saved_errno = errno;
    pthread_once(&once, start);
    errno = saved_errno;
    return 1;
}

int InitializeInjectionNvtx2(const void *(*get_export_table)(unsigned table)) {
    return nvtx_attach(get_export_table);
}
