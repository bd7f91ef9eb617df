// Takes steps under one fault or another. A step is a range that holds an allocation of 1 KiB,
// which is never freed, and a launch. Every process counts its steps in the file that LEDGER names,
// which is what the tests hold a report against.
#include <cupti.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recording/programs/scenario.h"

static struct {
    _Atomic int64_t begun, done;
} *ledger;

__attribute__((constructor)) static void open_ledger(void) {
    const char *path = getenv("LEDGER");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    CHECK(file >= 0);
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    CHECK(ledger != MAP_FAILED && !close(file));
}

static void take_steps(long count) {
    use_device(0);
    CUfunction kernel = kernel_named("tiny");
    for (; count > 0; count--) {
        CUdeviceptr block;
        ledger->begun++;
        nvtxRangePushA("step");
        CU(cuMemAllocAsync(&block, KIB, NULL));
        LAUNCH(kernel, NULL, 0);
        nvtxRangePop();
        ledger->done++;
    }
}

static void plain(const char *count) {
    take_steps(parse_number(count));
    CU(cuCtxSynchronize());
}

static void deliver(void) {
    CU(cuCtxSynchronize());
    CHECK(!cuptiActivityFlushAll(0));
}

static void *step_in_thread(void *count) {
    take_steps(*(const long *)count);
    return NULL;
}

// "N,US" is that many microseconds after N steps of the main thread, half of which CUPTI has
// delivered. With none, CUDA is starting.
static void die(const char *moment) {
    static long many = 100000;
    long steps = parse_number(moment), delay_us = parse_number(strchr(moment, ',') + 1);
    timer_t timer;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    CHECK(!timer_create(CLOCK_MONOTONIC, &death, &timer));
    if (steps) {
        take_steps(steps / 2);
        deliver();
        start_thread(step_in_thread, &many);
        take_steps(steps - steps / 2);
    }
    CHECK(!timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000 * delay_us}}, NULL));
    take_steps(many);
    pause();
}

// "N,M" kills nostall after N steps, and takes M more.
static void kill_nostall(const char *counts) {
    long before = parse_number(counts);
    if (before) take_steps(before);
    CHECK(!kill(getppid(), SIGKILL));
    plain(strchr(counts, ',') + 1);
    puts("done");
}

// Takes 1,000 steps, removes a file, and takes 500 more once the recorder tries the disk again.
static void make_room(const char *path) {
    take_steps(1000);
    deliver();
    CHECK(!unlink(path));
    sleep_ms(110);
    plain("500");
}

static pthread_barrier_t everyone;

static void *step_with_everyone(void *count) {
    pthread_barrier_wait(&everyone);
    step_in_thread(count);
    pthread_barrier_wait(&everyone);
    return NULL;
}

static void run_threads(unsigned count, long steps) {
    pthread_t threads[64];
    CHECK(count <= COUNT_OF(threads) && !pthread_barrier_init(&everyone, NULL, count));
    for (unsigned i = 0; i < count; i++) threads[i] = start_thread(step_with_everyone, &steps);
    for (unsigned i = 0; i < count; i++) pthread_join(threads[i], NULL);
    pthread_barrier_destroy(&everyone);
}

static void crowd(const char *steps) {
    take_steps(1);
    run_threads(64, parse_number(steps));
    CU(cuCtxSynchronize());
}

static long measure_folder(const char *path, bool in_bytes) {
    DIR *listing = path ? opendir(path) : NULL;
    CHECK(listing);
    long total = 0;
    struct stat found;
    for (struct dirent *entry; (entry = readdir(listing));)
        total += !in_bytes                                           ? 1
                 : fstatat(dirfd(listing), entry->d_name, &found, 0) ? 0
                                                                     : found.st_size;
    closedir(listing);
    return total;
}

// Prints the numbers of descriptors and mappings, and the size of the captures.
static void print_resources(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    CHECK(maps);
    long mappings = 0;
    for (int each; (each = getc(maps)) != EOF;) mappings += each == '\n';
    fclose(maps);
    printf("%ld %ld %ld\n", measure_folder("/proc/self/fd", false), mappings,
           measure_folder(getenv("NOSTALL_CAPTURES"), true));
}

static void short_lived(const char *count) {
    take_steps(1);
    for (long started = 0; started < parse_number(count); started += 4) {
        run_threads(4, 1);
        if (!started) print_resources();
    }
    print_resources();
    CU(cuCtxSynchronize());
}

static void await_ending(pid_t child, int expected) {
    int outcome;
    CHECK(child > 0 && waitpid(child, &outcome, 0) == child);
    CHECK_EQ(outcome, expected);
}

// A program that a recorded one starts must get none of the recorder's descriptors.
static void as_child(const char *count) {
    CHECK_EQ(measure_folder("/proc/self/fd", false), 6); // with ".", ".." and the listing's own
    plain(count);
}

// Starts children in every way while another thread takes steps, and fails an exec of its own.
static void family(const char *rounds) {
    static long many = 2000;
    char *words[] = {"steps", "as_child", "10", NULL};
    take_steps(1);
    pthread_t busy = start_thread(step_in_thread, &many);
    for (long round = parse_number(rounds); round > 0; round--) {
        pid_t child = fork();
        if (!child) _exit(execv("/proc/self/exe", words));
        await_ending(child, 0);
        CHECK(!posix_spawn(&child, "/proc/self/exe", NULL, NULL, words, environ));
        await_ending(child, 0);
        child = fork();
        if (!child) {
            nvtxMarkA("about to be killed");
            raise(SIGKILL);
        }
        await_ending(child, SIGKILL);
        CHECK(execv("/", words));
        take_steps(10);
    }
    pthread_join(busy, NULL);
    CU(cuCtxSynchronize());
}

// Ten steps in each of that many programs, which all have one pid.
static void chain(const char *count) {
    char rest[32];
    as_child("10");
    snprintf(rest, sizeof rest, "%ld", parse_number(count) - 1);
    if (parse_number(rest)) CHECK(!execl("/proc/self/exe", "steps", "chain", rest, NULL));
}

// Each life of the context leaks that many blocks of 1 MiB, and none waits for its kernels.
static void resets(const char *sizes) {
    for (char *at = (char *)sizes; *at;) {
        take_steps(100);
        for (long blocks = strtol(at, &at, 10); blocks > 0; blocks--) allocate(MIB);
        if (*at) CU(cuDevicePrimaryCtxReset(0));
    }
    CU(cuCtxSynchronize());
}

// A kernel fails after 100 steps that were delivered and 50 that need not be. Then the program
// `exits`, `dies`, or `recovers` by a reset and takes 30 more.
static void spoil_context(const char *ending) {
    CUdeviceptr block;
    take_steps(100);
    deliver();
    take_steps(50);
    CUfunction kernel = kernel_named("tiny");
    LAUNCH(kernel_named("crash"), NULL, 0);
    CHECK_EQ(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK_EQ(cuMemAlloc(&block, GIB), CUDA_ERROR_ILLEGAL_ADDRESS);
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    if (!strcmp(ending, "dies")) raise(SIGKILL);
    if (strcmp(ending, "recovers") != 0) return;
    CU(cuDevicePrimaryCtxReset(0));
    plain("30");
}

static void ignore_call(void *state, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *data) {
    CHECK_THAT(false, "got %p, %d, %u and %p without subscribing", state, domain, id, data);
}

static void lend_buffer(uint8_t **buffer, size_t *size, size_t *max_records) {
    *buffer = malloc(*size = 64 * KIB);
    *max_records = 0;
}

static void discard_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
                           size_t used) {
    CHECK(!context && !stream && used <= size);
    free(buffer);
}

static uint64_t read_wall_clock(void) {
    return (uint64_t)clock_read_ns(CLOCK_REALTIME);
}

// After 100 steps another profiler is refused as a subscriber. It goes on to take CUPTI's `buffers`
// or `clock`, to turn its `tracing` off, or to do `nothing`. Then come 50 more.
static void second_profiler(const char *takes) {
    CUpti_SubscriberHandle subscriber;
    take_steps(100);
    deliver();
    CHECK_EQ(cuptiSubscribe(&subscriber, ignore_call, NULL),
             CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED);
    if (!strcmp(takes, "buffers"))
        CHECK(!cuptiActivityRegisterCallbacks(lend_buffer, discard_buffer));
    if (!strcmp(takes, "clock")) CHECK(!cuptiActivityRegisterTimestampCallback(read_wall_clock));
    if (!strcmp(takes, "tracing"))
        CHECK(!cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    plain("50");
}

const scenario scenarios[] = {
    {"plain", plain},
    {"die", die},
    {"kill_nostall", kill_nostall},
    {"make_room", make_room},
    {"crowd", crowd},
    {"short_lived", short_lived},
    {"as_child", as_child},
    {"family", family},
    {"chain", chain},
    {"resets", resets},
    {"spoil_context", spoil_context},
    {"second_profiler", second_profiler},
    {NULL, NULL},
};
