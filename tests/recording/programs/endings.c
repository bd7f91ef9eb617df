// Ways for a program to end. Each first allocates 2000 blocks of 1 KiB, more than a chunk of the
// capture holds, and the last of them in a range that it never closes.
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "scenario.h"

static void hold_memory(void) {
    CUdeviceptr block;
    CHECK(!setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    use_device(0);
    for (int i = 1; i < 2000; i++) CU(cuMemAllocAsync(&block, KIB, NULL));
    nvtxRangePushA("last");
    CU(cuMemAlloc(&block, KIB)); // [last]
}

static void say_ready(void) {
    printf("%d\n", getpid());
    fflush(stdout);
}

static void raise_signal(const char *number) {
    hold_memory();
    raise((int)parse_number(number));
}

static void exit_with(const char *code) {
    hold_memory();
    exit((int)parse_number(code));
}

static void exit_at_once(const char *code) {
    hold_memory();
    _exit((int)parse_number(code));
}

// Prints its pid, and then lives until its standard input ends.
static void wait_for_input(const char *unused) {
    (void)unused;
    hold_memory();
    say_ready();
    while (getchar() != EOF) continue;
}

// Prints its pid, and then waits for a minute inside the driver.
static void wait_for_gpu(const char *unused) {
    (void)unused;
    hold_memory();
    LAUNCH(kernel_named("endless"), NULL, 60000000);
    say_ready();
    CU(cuCtxSynchronize());
}

// Takes a signal as the request to stop in good order, and prints how many came.
static void stop_politely(const char *number) {
    sigset_t awaited;
    int count = 0;
    hold_memory();
    sigemptyset(&awaited);
    sigaddset(&awaited, (int)parse_number(number));
    CHECK(!pthread_sigmask(SIG_BLOCK, &awaited, NULL));
    say_ready();
    for (struct timespec patience = {60, 0}; sigtimedwait(&awaited, NULL, &patience) > 0; count++)
        patience = (struct timespec){0, 200 * MILLISECOND_NS};
    printf("%d\n", count);
    exit(7);
}

static void *launch_forever(void *kernel) {
    use_device(0);
    for (;;) LAUNCH(kernel, CU_STREAM_PER_THREAD, 10);
}

static void exit_among_threads(const char *unused) {
    (void)unused;
    hold_memory();
    for (int i = 0; i < 3; i++) start_thread(launch_forever, kernel_named("busy"));
    sleep_ms(30);
}

static CUdeviceptr global_block;

static void free_global(void) {
    CU(cuMemFree(global_block));
}

// As a static object's destructor does, this frees after the recorder's own exit handler has run.
static void free_at_exit(const char *unused) {
    (void)unused;
    CHECK(!atexit(free_global));
    hold_memory();
    global_block = allocate(MIB);
}

const scenario scenarios[] = {
    {"raise_signal", raise_signal},
    {"exit_with", exit_with},
    {"exit_at_once", exit_at_once},
    {"wait_for_input", wait_for_input},
    {"wait_for_gpu", wait_for_gpu},
    {"stop_politely", stop_politely},
    {"exit_among_threads", exit_among_threads},
    {"free_at_exit", free_at_exit},
    {NULL, NULL},
};
