// The thread that turns statistics into rows.
#include <errno.h>
#include <nostall/monitor.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/spin_lock.h"
#include "base/vec.h"
#include "memory/adaptors/statistics.h"

#define DEFAULT_INTERVAL_NS (10 * MILLISECOND_NS)
#define MAX_INTERVAL_NS (86400 * SECOND_NS)

typedef struct {
    resource *statistics;
    watch watch;
} column;

struct nostall_monitor {
    VEC(column) columns;
    VEC(raft_source) sources;
    FILE *file;
    bool owns_file;
    int write_error; // the first errno
    int64_t start_ns, interval_ns;
    pid_t pid;
    pthread_t thread;
    bool is_running;
    sem_t activity;
    pthread_mutex_t lock; // `is_stopping`
    pthread_cond_t stop;
    bool is_stopping;
    nostall_monitor *next_running;
};

static spin_lock running_lock;
static nostall_monitor *running;

static void flush(nostall_monitor *m) {
    errno = 0;
    if ((fflush(m->file) || ferror(m->file)) && !m->write_error)
        m->write_error = errno ? errno : EIO;
}

// Gives the row's time.
static int64_t write_row(nostall_monitor *m) {
    reading named = {.rise_bytes = -1}, each;
    for (size_t i = 0; i < m->columns.count; i++) {
        watch_read(&m->columns.at[i].watch, &each);
        m->sources.at[i] = each.values;
        if (each.changed && each.rise_bytes > named.rise_bytes) named = each;
    }
    int64_t now_ns = clock_now_ns();
    raft_row row = {now_ns - m->start_ns, m->sources.at, m->sources.count, named.range_depth,
                    named.range};
    flockfile(m->file);
    raft_csv_row(m->file, RAFT_MERGED, &row);
    flush(m);
    funlockfile(m->file);
    return now_ns;
}

// False when the monitor is stopping.
static bool sleep_until(nostall_monitor *m, int64_t time_ns) {
    struct timespec until = {time_ns / SECOND_NS, time_ns % SECOND_NS};
    pthread_mutex_lock(&m->lock);
    while (!m->is_stopping && pthread_cond_timedwait(&m->stop, &m->lock, &until) != ETIMEDOUT)
        continue;
    bool goes_on = !m->is_stopping;
    pthread_mutex_unlock(&m->lock);
    return goes_on;
}

static bool changed_or_arm(nostall_monitor *m) {
    for (size_t i = 0; i < m->columns.count; i++)
        if (watch_changed_or_arm(&m->columns.at[i].watch)) return true;
    return false;
}

// Under steady activity the watches are never armed, so allocating threads make no system call.
static void *sample(void *argument) {
    nostall_monitor *m = argument;
    pthread_setname_np(pthread_self(), "nostall-monitor");
    for (int64_t due_ns = 0; sleep_until(m, due_ns);) {
        if (changed_or_arm(m))
            due_ns = write_row(m) + m->interval_ns;
        else
            sem_wait(&m->activity);
    }
    write_row(m);
    return NULL;
}

static status write_header(nostall_monitor *m, const char *const *names,
                           const nostall_monitor_options *options) {
    m->owns_file = options->path != NULL;
    m->file = m->owns_file ? fopen(options->path, "we") : options->file;
    if (!m->file)
        return FAIL(STATUS_IO, "cannot write %s: %s; check the path", options->path,
                    strerror(errno));
    raft_csv_header(m->file, RAFT_MERGED, names, m->sources.count);
    flush(m);
    if (!m->write_error) return STATUS_OK;
    return FAIL(STATUS_IO, "cannot write the monitor's CSV: %s", strerror(m->write_error));
}

static status list_names(resource *const *statistics, size_t count, const char **names) {
    for (size_t i = 0; i < count; i++) {
        TRY(statistics_name(statistics[i], &names[i]));
        for (size_t j = 0; j < i; j++)
            if (!strcmp(names[i], names[j]))
                return FAIL(STATUS_BAD_INPUT, "two of the statistics are named \"%s\"", names[i]);
    }
    return STATUS_OK;
}

static status start_thread(nostall_monitor *m) {
    sigset_t all, before; // the program's signals must reach the program's own threads
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&m->thread, NULL, sample, m);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error) return FAIL(STATUS_IO, "cannot start the monitor's thread: %s", strerror(error));
    m->is_running = true;
    spin_acquire(&running_lock);
    m->next_running = running;
    running = m;
    spin_release(&running_lock);
    return STATUS_OK;
}

static status start(nostall_monitor *m, resource *const *statistics, size_t count,
                    const nostall_monitor_options *options) {
    VEC(const char *) names = {0};
    TRY(vec_reserve(&m->columns, count));
    TRY(vec_resize(&m->sources, count));
    TRY(vec_resize(&names, count));
    status result = list_names(statistics, count, names.at);
    if (result == STATUS_OK) result = write_header(m, names.at, options);
    vec_free(&names);
    TRY(result);
    m->interval_ns = options->interval_ns ? options->interval_ns : DEFAULT_INTERVAL_NS;
    m->start_ns = clock_now_ns();
    for (size_t i = 0; i < count; i++) {
        column *next = &m->columns.at[m->columns.count++];
        *next = (column){nostall_resource_retain(statistics[i]),
                         {statistics_counter(statistics[i]), .wake = &m->activity}};
        watch_begin(&next->watch);
    }
    return start_thread(m);
}

// A forked child has the monitor but not its thread, and leaves the file to the parent.
static void stop_thread(nostall_monitor *m) {
    if (!m->is_running || m->pid != getpid()) return;
    pthread_mutex_lock(&m->lock);
    m->is_stopping = true;
    pthread_cond_signal(&m->stop);
    pthread_mutex_unlock(&m->lock);
    sem_post(&m->activity);
    pthread_join(m->thread, NULL);
    m->is_running = false;
}

// Gives the first errno of a failed write.
static int destroy(nostall_monitor *m) {
    spin_acquire(&running_lock);
    for (nostall_monitor **link = &running; *link; link = &(*link)->next_running) {
        if (*link != m) continue;
        *link = m->next_running;
        break;
    }
    spin_release(&running_lock);
    stop_thread(m);
    for (size_t i = 0; i < m->columns.count; i++) {
        watch_end(&m->columns.at[i].watch);
        nostall_resource_release(m->columns.at[i].statistics);
    }
    int error = m->write_error;
    if (m->owns_file && m->file && fclose(m->file) && !error) error = errno;
    vec_free(&m->columns);
    vec_free(&m->sources);
    free(m);
    return error;
}

static status read_options(nostall_monitor_options *options, const nostall_monitor_options *given) {
    TRY(read_sized(options, sizeof *options, given));
    if (!options->path == !options->file)
        return FAIL(STATUS_BAD_INPUT, "a monitor needs either a `path` or a `file`");
    if (options->interval_ns < 0 || options->interval_ns > MAX_INTERVAL_NS)
        return FAIL(STATUS_BAD_INPUT, "a monitor's interval is from 1 ns to a day");
    return STATUS_OK;
}

nostall_status nostall_monitor_start(resource *const *statistics, size_t count,
                                     const nostall_monitor_options *given, nostall_monitor **made) {
    nostall_monitor_options options;
    if (!made) return FAIL_NULL("monitor");
    *made = NULL;
    if (!statistics || !count) return FAIL(STATUS_BAD_INPUT, "a monitor needs some statistics");
    TRY(read_options(&options, given));
    nostall_monitor *m = calloc(1, sizeof *m);
    if (!m) return FAIL_NO_MEMORY();
    m->pid = getpid();
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(&m->stop, &monotonic);
    pthread_condattr_destroy(&monotonic);
    pthread_mutex_init(&m->lock, NULL);
    sem_init(&m->activity, 0, 0);
    status result = start(m, statistics, count, &options);
    if (result == STATUS_OK)
        *made = m;
    else
        destroy(m);
    return result;
}

nostall_status nostall_monitor_stop(nostall_monitor *m) {
    int error = m ? destroy(m) : 0;
    return error ? FAIL(STATUS_IO, "rows of the monitor's CSV were lost: %s", strerror(error))
                 : STATUS_OK;
}

// A caller's own file may be closed by now.
__attribute__((destructor)) static void finish_at_exit(void) {
    spin_acquire(&running_lock);
    for (nostall_monitor *m = running; m; m = m->next_running)
        if (m->owns_file) stop_thread(m);
    spin_release(&running_lock);
}
