// The loops of the recorder's own threads. Flushes have a thread of their own, since a flush waits
// for the driver, which a blocking copy holds for as long as a hang lasts.
#include "record/watcher.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "record/activity.h"
#include "record/calls.h"
#include "record/capture_writer.h"
#include "record/file_thread.h"
#include "record/frameworks/gauges.h"
#include "record/sampling/sampler.h"
#include "record/thread_state.h"
#include "record/topology.h"

#define PYTHON_PERIOD_NS MILLISECOND_NS
// Without Python there are only native stacks, which come at the kernel's tick, commonly 250 Hz.
#define NATIVE_PERIOD_NS (2 * MILLISECOND_NS)
// A loader may have dozens of workers, which are short of cores already. A look took about 30
// microseconds on a virtual EPYC core, so this costs each worker under 1% of one.
#define WORKER_PERIOD_NS (5 * MILLISECOND_NS)
#define RESIDENT_PERIOD_NS (10 * MILLISECOND_NS)
#define FLUSH_PERIOD_NS (200 * MILLISECOND_NS)
// A process that stands still has its threads listed after the first of these times, and then
// whenever the time has doubled, or has grown by the second.
#define FIRST_DUMP_NS SECOND_NS
#define LAST_DUMP_PERIOD_NS (10 * SECOND_NS)

static pthread_t watcher, flusher;
static _Atomic uint32_t running;
static bool has_flusher;
static capture_log records;
static sampler *samples;
static bool is_paused;
static int64_t last_bytes, last_high_bytes; // of the resident set
static _Atomic uint32_t tasks;              // watcher_task bits
static _Atomic uint32_t asked, answered;    // counts of requests, on which threads sleep

// Returns early if the word changes, or no longer has that value.
static void sleep_on(_Atomic uint32_t *word, uint32_t value, int64_t time_ns) {
    struct timespec limit = {time_ns / SECOND_NS, time_ns % SECOND_NS};
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, &limit, NULL, 0);
}

static void wake_all(_Atomic uint32_t *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void write_resident(int64_t time_ns, int64_t size_bytes) {
    resident_record record = {.time_ns = time_ns, .size_bytes = size_bytes};
    capture_append(&records, RECORD_RESIDENT, &record, sizeof record);
}

static int64_t resident_bytes(void) {
    char text[128];
    text[file_thread_read("/proc/self/statm", 0, text, sizeof text - 1)] = '\0';
    const char *second = strchr(text, ' ');
    return second ? strtoll(second, NULL, 10) * sysconf(_SC_PAGESIZE) : 0;
}

static void sample_resident(int64_t now_ns) {
    int64_t size_bytes = resident_bytes();
    // The kernel's high-water mark catches a new peak that came and went between two samples.
    struct rusage usage;
    int64_t high_bytes = getrusage(RUSAGE_SELF, &usage) ? 0 : usage.ru_maxrss * KIB;
    if (last_high_bytes && high_bytes > max64(last_high_bytes, size_bytes)) {
        write_resident(now_ns - 1, high_bytes);
        last_bytes = high_bytes;
    }
    last_high_bytes = high_bytes;
    if (size_bytes && size_bytes != last_bytes) write_resident(now_ns, size_bytes);
    last_bytes = size_bytes;
}

static void follow_run(void) {
    if (is_paused == (capture_job()->paused != 0)) return;
    is_paused = !is_paused;
    capture_process()->flags &= ~(uint32_t)PROCESS_PAUSED;
    // Calls are traced for longer than work is, so that all work has its call.
    if (!is_paused) calls_pause(false);
    activity_pause(is_paused);
    if (is_paused) calls_pause(true);
    moment_record resumed = {.time_ns = clock_now_ns()};
    if (!is_paused) capture_append(&records, RECORD_RESUMED, &resumed, sizeof resumed);
}

// The sum changes whenever a call begins or ends, or CUPTI hands in work.
static void notice_stillness(int64_t now_ns) {
    static uint64_t last_sum;
    static int64_t dump_ns;
    uint64_t sum = activity_progress();
    for (const thread_state *thread = thread_state_list(); thread; thread = thread->next)
        sum += (uint64_t)thread->idle_since_ns;
    capture_header *process = capture_process();
    if (sum != last_sum || is_paused || !process->moved_ns) {
        last_sum = sum;
        process->moved_ns = now_ns;
        dump_ns = now_ns + FIRST_DUMP_NS;
    }
    if (now_ns < dump_ns) return;
    sampler_dump_threads(samples);
    dump_ns = now_ns + min64(now_ns - process->moved_ns, LAST_DUMP_PERIOD_NS);
}

static void write_last_records(void) {
    sampler_flush(samples);
    sample_resident(clock_now_ns());
    gauges_flush();
    topology_describe_devices();
}

// Returns how many requests have now been answered.
static uint32_t do_tasks(void) {
    uint32_t count = asked, wanted = atomic_exchange(&tasks, 0);
    topology_describe_devices();
    if (wanted & WATCHER_LAST_FLUSH) write_last_records();
    if (wanted & (WATCHER_FLUSH | WATCHER_LAST_FLUSH)) activity_flush(wanted & WATCHER_LAST_FLUSH);
    if (atomic_exchange(&answered, count) != count) wake_all(&answered);
    return count;
}

static void *watch(void *unused) {
    (void)unused;
    pthread_setname_np(pthread_self(), "nostall");
    file_thread_keep(true);
    samples = sampler_create(&records, true);
    int64_t period_ns = sampler_has_python(samples) ? PYTHON_PERIOD_NS : NATIVE_PERIOD_NS;

    int64_t resident_ns = 0, flushed_ns = clock_now_ns();
    while (running) {
        follow_run();
        int64_t now_ns = clock_now_ns();
        capture_process()->alive_ns = now_ns;
        sampler_tick(samples, is_paused);
        gauges_flush();
        if (now_ns - resident_ns >= RESIDENT_PERIOD_NS) {
            sample_resident(resident_ns = now_ns);
            files_tend();
            notice_stillness(now_ns);
        }
        if (now_ns - flushed_ns >= FLUSH_PERIOD_NS) {
            if (!has_flusher) activity_flush(false);
            activity_copy_withheld();
            flushed_ns = now_ns;
            if (is_paused && activity_is_settled()) capture_process()->flags |= PROCESS_PAUSED;
        }
        sleep_on(&asked, do_tasks(), is_paused ? RESIDENT_PERIOD_NS : period_ns);
    }
    write_last_records();
    sampler_destroy(samples);
    file_thread_keep(false);
    return NULL;
}

// A flush waits for the driver, which a blocking copy keeps to itself until its stream has drained.
// Behind a kernel that never ends, that is for good.
static void *flush_periodically(void *unused) {
    pthread_setname_np(pthread_self(), "nostall-flush");
    for (sleep_on(&running, true, FLUSH_PERIOD_NS); running;
         sleep_on(&running, true, FLUSH_PERIOD_NS))
        activity_flush(false);
    return unused;
}

static void *watch_worker(void *unused) {
    pthread_setname_np(pthread_self(), "nostall");
    file_thread_keep(true);
    samples = sampler_create(&records, false);
    while (running) {
        capture_process()->alive_ns = clock_now_ns();
        sampler_tick(samples, capture_job()->paused);
        files_tend();
        sleep_on(&asked, asked, WORKER_PERIOD_NS);
    }
    sampler_flush(samples);
    sampler_destroy(samples);
    file_thread_keep(false);
    return unused;
}

static bool start_thread(pthread_t *thread, void *(*run)(void *unused)) {
    // The program's signals must reach the program's own threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool has_started = !pthread_create(thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}

void watcher_start(bool paused) {
    is_paused = paused;
    last_bytes = last_high_bytes = 0;
    running = true;
    has_flusher = start_thread(&flusher, flush_periodically);
    if (!start_thread(&watcher, watch)) running = false;
}

void watcher_start_in_worker(void) {
    running = true;
    has_flusher = false;
    if (!start_thread(&watcher, watch_worker)) running = false;
}

void watcher_stop(void) {
    if (!atomic_exchange(&running, false)) return;
    wake_all(&asked);
    wake_all(&running);
    // The limit is for an exit from inside a call that holds a lock which the flush needs.
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += 2;
    pthread_timedjoin_np(watcher, NULL, &deadline);
    if (has_flusher) pthread_timedjoin_np(flusher, NULL, &deadline);
}

bool watcher_ask(watcher_task task, int64_t patience_ns) {
    if (!running) return false;
    int saved_errno = errno;
    int64_t deadline_ns = clock_now_ns() + patience_ns;
    tasks |= task;
    uint32_t own = ++asked, seen;
    wake_all(&asked);
    for (int64_t left_ns;
         (int32_t)((seen = answered) - own) < 0 && (left_ns = deadline_ns - clock_now_ns()) > 0;)
        sleep_on(&answered, seen, left_ns);
    errno = saved_errno;
    return (int32_t)(seen - own) >= 0;
}
