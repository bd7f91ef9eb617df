// Jobs that outgrow their captures, and one that does as its standard input says.
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "scenario.h"

enum { LAUNCHES_PER_STEP = 8 };

static void say_pid(void) {
    printf("%d\n", getpid());
    fflush(stdout);
}

// Twenty events, under a name that never repeats. It holds 1 MiB for its length.
static void step(CUfunction kernel, long number, bool registers_name) {
    char name[64];
    snprintf(name, sizeof name, registers_name ? "step %-50ld" : "step %ld", number);
    if (registers_name)
        nvtxRangePushEx(
            &(nvtxEventAttributes_t){.version = NVTX_VERSION,
                                     .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                     .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                     .message.registered = nvtxDomainRegisterStringA(NULL, name)});
    else
        nvtxRangePushA(name);
    CUdeviceptr scratch;
    CU(cuMemAllocAsync(&scratch, MIB, NULL));
    if (number % 10000 == 5000) allocate(KIB);
    for (int i = 0; i < LAUNCHES_PER_STEP; i++) LAUNCH(kernel, NULL, 0);
    CU(cuStreamSynchronize(NULL));
    CU(cuMemFreeAsync(scratch, NULL));
    nvtxRangePop();
}

static pthread_barrier_t meeting;

// Writes at the start and at the end only, inside a range that is open all the while.
static void *idle(void *unused) {
    use_device(0);
    nvtxRangePushA("idler");
    CUdeviceptr block = allocate(7 * MIB);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    CU(cuMemFree(block));
    void *pinned;
    CU(cuMemAllocHost(&pinned, 3 * MIB));
    return unused;
}

static void spike(void) {
    nvtxRangePushA("spike");
    CUdeviceptr block;
    CU(cuMemAlloc(&block, GIB)); // [spike]
    CU(cuMemFree(block));
    nvtxRangePop();
}

// A handle that is released while it is mapped lives on.
static void map_for_good(void) {
    CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address;
    CU(cuMemCreate(&handle, 2 * MIB, &where, 0));
    CU(cuMemAddressReserve(&address, 2 * MIB, 0, 0, 0));
    CU(cuMemMap(address, 2 * MIB, 0, handle, 0));
    CU(cuMemRelease(handle));
}

static void swell_host(void) {
    nvtxRangePushA("loading");
    char *pages = mmap(NULL, 200 * MIB, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(pages != MAP_FAILED);
    sleep_ms(200);
    munmap(pages, 200 * MIB);
    sleep_ms(200);
    nvtxRangePop();
}

// Holds 109 MiB at a spike of 1 GiB. Prints its pid after the spike. With 0 steps it never ends.
static void train_as(long steps, bool registers_names) {
    use_device(0);
    CUfunction kernel = kernel_named("work");
    nvtxRangePushA("job");
    nvtxRangePushA("weights");
    CUdeviceptr weights;
    CU(cuMemAlloc(&weights, 100 * MIB)); // [weights]
    map_for_good();
    nvtxRangePop();
    pthread_barrier_init(&meeting, NULL, 2);
    pthread_t idler = start_thread(idle, NULL);
    pthread_barrier_wait(&meeting);
    for (long number = 0; number < steps || !steps; number++) {
        step(kernel, number, registers_names);
        if (number == 100) spike();
        if (number == 100) say_pid();
    }
    pthread_barrier_wait(&meeting);
    pthread_join(idler, NULL);
}

static void train(const char *steps) {
    train_as(parse_number(steps), false);
}

static void train_registering(const char *steps) {
    train_as(parse_number(steps), true);
}

static void train_deaf(const char *steps) {
    signal(SIGTERM, SIG_IGN);
    train(steps);
}

static void load_train_and_run_out(const char *steps) {
    use_device(0);
    swell_host();
    train(steps);
    CUdeviceptr block;
    CHECK_EQ(cuMemAlloc(&block, 1000 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
}

static void *wait_for_slow_kernel(void *kernel) {
    use_device(0);
    CUstream stream = new_stream();
    LAUNCH(kernel, stream, 1000000);
    CU(cuStreamSynchronize(stream));
    return NULL;
}

// The kernel's record and the end of the wait come long after their segments were folded.
static void outwait_folds(const char *unused) {
    (void)unused;
    use_device(0);
    pthread_t waiter = start_thread(wait_for_slow_kernel, kernel_named("slow"));
    while (pthread_tryjoin_np(waiter, NULL)) nvtxMarkA("a mark that takes up room");
    sleep_ms(500);
}

// Answers each character with a line: k after a kernel, s after a slow one, a after keeping 1 MiB,
// and m after many steps.
static void obey(const char *unused) {
    (void)unused;
    use_device(0);
    CUfunction kernel = kernel_named("work");
    say_pid();
    for (int order; (order = getchar()) != EOF; say_pid()) {
        if (order == 'k') LAUNCH(kernel, NULL, 100);
        if (order == 's') LAUNCH(kernel, NULL, 1000000);
        nvtxRangePushA("asked");
        if (order == 'a') allocate(MIB);
        nvtxRangePop();
        for (long number = 0; order == 'm' && number < 100000; number++) step(kernel, 0, false);
        CU(cuCtxSynchronize());
    }
}

const scenario scenarios[] = {
    {"train", train},
    {"train_registering", train_registering},
    {"train_deaf", train_deaf},
    {"load_train_and_run_out", load_train_and_run_out},
    {"outwait_folds", outwait_folds},
    {"obey", obey},
    {NULL, NULL},
};
