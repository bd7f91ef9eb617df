// The capture file of this process. Chunks are shared mappings, so the kernel keeps what was
// written however the process dies. No descriptor stays open: programs close and reuse them.
#include "record/capture_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/intern.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

// Past this size the table stops growing, and each further string is written out at every use.
#define STRING_TABLE_MAX_BYTES (32 * MIB)
#define STRING_ENTRY_BYTES 80
#define FIRST_UNTABLED_STRING (UINT32_C(1) << 31)
#define DISK_RETRY_NS (100 * MILLISECOND_NS)

enum { CLOSED, OPEN, FAILED };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // opening, `definitions` and `strings`
static _Atomic int state;
static char path[PATH_MAX];
static capture_header scratch_header, *header = &scratch_header;
static uint32_t generation = 1;
static _Atomic int64_t file_bytes, next_attempt_ns;
static _Atomic uint32_t last_id;
static capture_log definitions;
static intern_table strings;
static uint32_t untabled_strings;

// Blocks are allocated first, because a store into a hole raises SIGBUS on a full disk.
static void *map_new_part(int open_flags, int64_t offset, size_t size_bytes) {
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)offset + size_bytes > limit.rlim_cur) {
        errno = EFBIG; // going on would raise SIGXFSZ
        return NULL;
    }
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    void *part = MAP_FAILED;
    int file = open(path, O_RDWR | O_CLOEXEC | open_flags, 0600), error = errno;
    if (file >= 0) {
        do error = posix_fallocate(file, offset, (off_t)size_bytes);
        while (error == EINTR);
        if (!error) part = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, offset);
        if (!error) error = errno;
        close(file);
    }
    pthread_setcancelstate(cancel_state, NULL);
    errno = error;
    if (part == MAP_FAILED) return NULL;
    madvise(part, size_bytes, MADV_DONTFORK);
    madvise(part, size_bytes, MADV_POPULATE_WRITE); // one call instead of a fault for each page
    return part;
}

static bool next_chunk(capture_log *log) {
    if (log->chunk && log->generation == generation) munmap(log->chunk, CAPTURE_CHUNK_BYTES);
    *log = (capture_log){.generation = generation};
    if (state != OPEN || clock_now_ns() < next_attempt_ns) return false;
    log->chunk =
        map_new_part(0, atomic_fetch_add(&file_bytes, CAPTURE_CHUNK_BYTES), CAPTURE_CHUNK_BYTES);
    if (log->chunk) return true;
    capture_problem(PROBLEM_DISK, "the capture could not grow (%s); give -o a place with more room",
                    strerror(errno));
    next_attempt_ns = clock_now_ns() + DISK_RETRY_NS;
    return false;
}

static size_t padded(size_t size_bytes) {
    return (size_bytes + 7) & ~(size_t)7;
}

void *capture_begin(capture_log *log, size_t size_bytes) {
    bool fits = log->chunk && log->generation == generation &&
                log->used_bytes + padded(size_bytes) <= CAPTURE_CHUNK_BYTES;
    if (fits || next_chunk(log)) return log->chunk + log->used_bytes;
    header->dropped_records++;
    return NULL;
}

void capture_commit(capture_log *log, record_type type, size_t size_bytes) {
    record_tag *tag = (record_tag *)(log->chunk + log->used_bytes);
    atomic_store_explicit(tag, type | (uint32_t)padded(size_bytes) << 16, memory_order_release);
    log->used_bytes += padded(size_bytes);
}

void capture_append(capture_log *log, record_type type, const void *record, size_t size_bytes) {
    char *room = capture_begin(log, size_bytes);
    if (!room) return;
    memcpy(room + sizeof(record_tag), (const char *)record + sizeof(record_tag),
           size_bytes - sizeof(record_tag));
    capture_commit(log, type, size_bytes);
}

void capture_define(record_type type, const void *record, size_t size_bytes) {
    pthread_mutex_lock(&lock);
    capture_append(&definitions, type, record, size_bytes);
    pthread_mutex_unlock(&lock);
}

static void define_string(uint32_t id, const char *text, size_t size) {
    string_record *record = capture_begin(&definitions, sizeof *record + size + 1);
    if (!record) return;
    record->id = id;
    memcpy(record->text, text, size);
    capture_commit(&definitions, RECORD_STRING, sizeof *record + size + 1);
}

uint32_t capture_string(const char *text, size_t size) {
    if (!size) return 0;
    if (size > CAPTURE_TEXT_MAX_BYTES) size = CAPTURE_TEXT_MAX_BYTES;
    pthread_mutex_lock(&lock);
    uint32_t id = intern_find(&strings, text, size);
    if (!id) {
        size_t table_bytes = strings.total_bytes + STRING_ENTRY_BYTES * intern_count(&strings);
        if (table_bytes > STRING_TABLE_MAX_BYTES ||
            intern_bytes(&strings, text, size, &id) != STATUS_OK)
            id = FIRST_UNTABLED_STRING | untabled_strings++;
        define_string(id, text, size);
    }
    pthread_mutex_unlock(&lock);
    return id;
}

static bool create_file(void) {
    const char *folder = getenv(CAPTURE_FOLDER_VARIABLE);
    if (!folder) return false;
    // The time is in the name because exec keeps the pid.
    int64_t now_ns = clock_now_ns();
    snprintf(path, sizeof path, "%s/%020lld-%d" CAPTURE_SUFFIX, folder, (long long)now_ns,
             getpid());
    capture_header *created = map_new_part(O_CREAT | O_EXCL, 0, CAPTURE_HEADER_BYTES);
    if (!created) return false;
    created->version = CAPTURE_VERSION;
    created->pid = (uint32_t)getpid();
    created->alive_ns = created->start_ns = now_ns;
    snprintf(created->name, sizeof created->name, "%s", program_invocation_short_name);
    memcpy(created->magic, CAPTURE_MAGIC, sizeof created->magic);
    header = created;
    file_bytes = CAPTURE_HEADER_BYTES;
    return true;
}

bool capture_open(void) {
    if (state != CLOSED) return state == OPEN;
    pthread_mutex_lock(&lock);
    if (state == CLOSED) {
        state = create_file() ? OPEN : FAILED;
        // A forked child still holds its parent's NVTX handles, which are string ids.
        for (uint32_t id = 1; id < intern_count(&strings); id++)
            define_string(id, intern_get(&strings, id), strings.entries.at[id - 1].size);
    }
    pthread_mutex_unlock(&lock);
    return state == OPEN;
}

capture_header *capture_process(void) {
    return header;
}

uint32_t capture_generation(void) {
    return generation;
}

uint32_t capture_next_id(void) {
    return ++last_id;
}

void capture_problem(problem_kind kind, const char *format, ...) {
    char *note = header->problems[kind];
    if (*note) return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof header->problems[kind], format, arguments);
    va_end(arguments);
}

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void) {
    pthread_mutex_unlock(&lock);
}

// The child has none of the mappings (MADV_DONTFORK); the new generation tells each log so.
static void after_fork_in_child(void) {
    generation++;
    header = &scratch_header;
    state = CLOSED;
    pthread_mutex_unlock(&lock);
}

// Registered before any other handler here, so that a fork takes this innermost lock last.
__attribute__((constructor(101))) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
