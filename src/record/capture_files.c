// Chunks are shared mappings, so the kernel keeps what was written however the process dies. A
// mapping needs no descriptor, so each file is open only while a part of it is being mapped.
#include "record/capture_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/invariant.h"
#include "base/launcher.h"
#include "base/private.h"
#include "record/file_thread.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

// How long a writer at the bound waits for room. A pause does less harm than a lost allocation.
#define PATIENCE_NS (3 * SECOND_NS)

enum { MAP_ATTEMPTS = 4 };

// A turn of the file thread costs some tens of microseconds, or 50 ns for each call in a chunk. A
// busy process shares that among this many chunks.
enum { MOST_CHUNKS_AT_ONCE = 16 };

// What a launch-bound process fills between two turns of files_tend.
enum { TENDED_CHUNKS = 4 };

static capture_header scratch_header;
static capture_run scratch_run;
capture_header *_Atomic files_header = &scratch_header;
capture_run *_Atomic files_run = &scratch_run;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // all of these, and each log's mapping
static char path[PATH_MAX + 64];
static _Atomic bool is_worker;
static capture_log *logs;
static uint32_t list_number = 1, segments, released_segments;
static int64_t segment_bytes; // of the newest

// The end of the newest segment: mapped and counted as used, but not yet given to a writer.
static char *spare;
static size_t spare_bytes;
static size_t ready_bytes; // at its start, whose pages are present

// Full chunks that are still mapped.
static char *retired[TENDED_CHUNKS];
static size_t retired_count;

typedef struct {
    const char *name;
    int open_flags;
    int64_t offset;
    size_t size_bytes;
    bool is_new;
    void *part;
} mapping;

// Blocks are allocated first, because a store into a hole raises SIGBUS on a full disk.
static int open_and_map(void *argument) {
    mapping *m = argument;
    int file = open(m->name, O_RDWR | O_CLOEXEC | m->open_flags, PRIVATE_FILE_MODE);
    if (file < 0) return errno;
    // The program's umask might keep even its owner from opening it again.
    if (m->open_flags & O_CREAT) fchmod(file, PRIVATE_FILE_MODE);
    int error = m->is_new || lseek(file, 0, SEEK_END) >= (off_t)m->size_bytes ? 0 : EINVAL;
    while (m->is_new && (error = posix_fallocate(file, m->offset, (off_t)m->size_bytes)) == EINTR)
        continue;
    if (!error) {
        m->part = mmap(NULL, m->size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, m->offset);
        if (m->part == MAP_FAILED) error = errno;
    }
    close(file);
    return error;
}

static void *map_part(const char *name, int open_flags, int64_t offset, size_t size_bytes,
                      bool is_new) {
    struct rlimit limit;
    if (is_new && !getrlimit(RLIMIT_FSIZE, &limit) &&
        (rlim_t)offset + size_bytes > limit.rlim_cur) {
        errno = EFBIG; // going on would raise SIGXFSZ
        return NULL;
    }
    mapping m = {name, open_flags, offset, size_bytes, is_new, NULL};
    errno = file_thread_run(open_and_map, &m);
    if (errno) return NULL;
    madvise(m.part, size_bytes, MADV_DONTFORK);
    return m.part;
}

// Puts a private copy in the place of a mapping, in one step, so that a thread may be using it.
static void detach(void *part, size_t size_bytes) {
    void *copy = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return;
    memcpy(copy, part, size_bytes);
    if (mremap(copy, size_bytes, size_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, part) == MAP_FAILED)
        munmap(copy, size_bytes);
}

static void drop_spare(void) {
    if (spare_bytes) munmap(spare, spare_bytes);
    spare_bytes = ready_bytes = 0;
}

// One call costs less than a fault for each page.
static void make_ready(size_t size_bytes) {
    if (size_bytes <= ready_bytes) return;
    madvise(spare + ready_bytes, size_bytes - ready_bytes, MADV_POPULATE_WRITE);
    ready_bytes = size_bytes;
}

static void unmap_retired(void) {
    while (retired_count) munmap(retired[--retired_count], CAPTURE_CHUNK_BYTES);
}

static void retire(char *chunk) {
    if (retired_count == COUNT_OF(retired)) unmap_retired();
    retired[retired_count++] = chunk;
}

static void detach_segments(uint32_t count) {
    if (count >= segments) drop_spare();
    if (count == released_segments) return;
    released_segments = count;
    for (capture_log *log = logs; log; log = log->next) {
        if (!log->in_file || log->segment >= count) continue;
        detach(log->chunk, CAPTURE_CHUNK_BYTES);
        log->in_file = false;
    }
}

static bool open_run(const char *folder, const char *command) {
    snprintf(path, sizeof path, "%s/" CAPTURE_RUN_FILE, folder);
    capture_run *run = map_part(path, command ? O_CREAT | O_EXCL : 0, 0, sizeof *run, command);
    if (!run) return false;
    if (command) {
        capture_run_init(run, CAPTURE_DEFAULT_MAX_BYTES);
        snprintf(run->command, sizeof run->command, "%s", command);
    }
    files_run = run;
    return true;
}

static bool open_header(const char *folder) {
    // The time is in the name because exec keeps the pid.
    int64_t now_ns = clock_now_ns();
    snprintf(path, sizeof path, "%s/%020lld-%d%s", folder, (long long)now_ns, getpid(),
             is_worker ? CAPTURE_WORKER_SUFFIX : CAPTURE_SUFFIX);
    capture_header *header = map_part(path, O_CREAT | O_EXCL, 0, CAPTURE_HEADER_BYTES, true);
    if (!header) {
        if (!is_worker) files_run->capture_error = errno;
        return false;
    }
    header->version = CAPTURE_VERSION;
    header->flags = is_worker ? PROCESS_WORKER : 0;
    header->pid = (uint32_t)getpid();
    header->alive_ns = header->start_ns = now_ns;
    snprintf(header->name, sizeof header->name, "%s", program_invocation_short_name);
    gethostname(header->host, sizeof header->host - 1);
    header->place = launcher_own_place();
    memcpy(header->magic, CAPTURE_MAGIC, sizeof header->magic);
    files_run->used_bytes += CAPTURE_HEADER_BYTES;
    files_header = header;
    segments = released_segments = 0;
    return true;
}

bool files_open(const char *folder, const char *command) {
    static char absolute[PATH_MAX]; // the program may change its directory
    pthread_mutex_lock(&lock);
    bool opened =
        realpath(folder, absolute) && open_run(absolute, command) && open_header(absolute);
    pthread_mutex_unlock(&lock);
    return opened;
}

void files_expect_worker(void) {
    is_worker = true;
}

void files_close(void) {
    pthread_mutex_lock(&lock);
    detach_segments(UINT32_MAX);
    unmap_retired();
    capture_header *header = atomic_exchange(&files_header, &scratch_header);
    capture_run *run = atomic_exchange(&files_run, &scratch_run);
    if (header != &scratch_header) detach(header, CAPTURE_HEADER_BYTES);
    if (run != &scratch_run) detach(run, sizeof *run);
    pthread_mutex_unlock(&lock);
}

void files_remove(void) {
    char name[sizeof path + 16];
    for (uint32_t segment = 0; segment < segments; segment++) {
        snprintf(name, sizeof name, CAPTURE_SEGMENT_FORMAT, path, segment);
        unlink(name);
    }
    unlink(path);
    snprintf(name, sizeof name, "%.*s/" CAPTURE_RUN_FILE, (int)(strrchr(path, '/') - path), path);
    unlink(name);
}

static bool take_room(capture_run *run) {
    int64_t limit_bytes = capture_writable_bytes(run) - CAPTURE_CHUNK_BYTES;
    for (int64_t used_bytes = run->used_bytes; used_bytes <= limit_bytes;)
        if (atomic_compare_exchange_weak(&run->used_bytes, &used_bytes,
                                         used_bytes + CAPTURE_CHUNK_BYTES))
            return true;
    return false;
}

// After one wait in vain nobody waits again, until another fold shows that nostall is still there.
static bool await_room(capture_run *run) {
    int cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    int64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
    bool taken;
    while (!(taken = take_room(run)) && run->is_folding) {
        if (clock_now_ns() > deadline_ns) run->is_folding = false;
        nanosleep(&(struct timespec){0, MILLISECOND_NS}, NULL);
    }
    pthread_setcancelstate(cancel_state, NULL);
    return taken;
}

// Maps more of a segment as the spare. The caller has taken room for the first chunk. Growing by a
// quarter keeps the captures of quiet processes small.
static bool map_spare(uint32_t segment, int64_t offset) {
    static char name[sizeof path + 16];
    snprintf(name, sizeof name, CAPTURE_SEGMENT_FORMAT, path, segment);
    int64_t wanted_bytes = min64(min64(offset / 4, capture_segment_bytes(files_run) - offset),
                                 MOST_CHUNKS_AT_ONCE * CAPTURE_CHUNK_BYTES);
    int64_t size_bytes = CAPTURE_CHUNK_BYTES;
    while (size_bytes + CAPTURE_CHUNK_BYTES <= wanted_bytes && take_room(files_run))
        size_bytes += CAPTURE_CHUNK_BYTES;
    spare = map_part(name, offset ? 0 : O_CREAT, offset, (size_t)size_bytes, true);
    if (!spare && size_bytes > CAPTURE_CHUNK_BYTES) { // the disk may still have room for one
        files_run->used_bytes -= size_bytes - CAPTURE_CHUNK_BYTES;
        size_bytes = CAPTURE_CHUNK_BYTES;
        spare = map_part(name, 0, offset, (size_t)size_bytes, true);
    }
    if (!spare) return false;
    spare_bytes = (size_t)size_bytes;
    segments = segment + 1;
    segment_bytes = offset + size_bytes;
    return true;
}

static bool map_chunk(capture_log *log) {
    bool is_sealed = segments <= files_header->sealed_segments;
    if (is_sealed) drop_spare();
    bool begins_segment =
        is_sealed || (!spare_bytes && segment_bytes >= capture_segment_bytes(files_run));
    if (spare_bytes)
        files_run->used_bytes -= CAPTURE_CHUNK_BYTES; // it was counted when it was mapped
    else if (begins_segment ? !map_spare(segments, 0) : !map_spare(segments - 1, segment_bytes))
        return false;
    make_ready(CAPTURE_CHUNK_BYTES);
    log->segment = segments - 1;
    log->chunk = spare;
    log->in_file = true;
    spare += CAPTURE_CHUNK_BYTES;
    spare_bytes -= CAPTURE_CHUNK_BYTES;
    ready_bytes -= CAPTURE_CHUNK_BYTES;
    if (!begins_segment) return true;
    moment_record *first = (moment_record *)log->chunk;
    first->time_ns = clock_now_ns();
    first->tag = record_tag_of(RECORD_SEGMENT, sizeof *first);
    log->used_bytes = sizeof *first;
    return true;
}

// The segment may be sealed, folded and removed between the look at it and its opening.
static bool keep_trying_to_map(capture_log *log) {
    for (int attempt = 0; attempt < MAP_ATTEMPTS; attempt++) {
        if (map_chunk(log)) return true;
        if (errno != ENOENT) break;
    }
    return false;
}

// A reader steps from tag to tag, and must arrive where the writer did. A chunk that has left its
// file is exempt, since it was copied while its writer may have been at work.
static void check_chunk(const capture_log *log) {
    if (!log->in_file) return;
    size_t offset = 0;
    while (offset < log->used_bytes) {
        uint32_t tag = *(const record_tag *)(log->chunk + offset);
        uint32_t type = tag & 0xFFFF, size_bytes = tag >> 16;
        INVARIANT(type && type < RECORD_TYPE_COUNT && size_bytes && size_bytes % 8 == 0);
        offset += size_bytes;
    }
    INVARIANT(offset == log->used_bytes);
}

bool files_next_chunk(capture_log *log) {
    capture_run *run = files_run;
    bool has_room = await_room(run);
    pthread_mutex_lock(&lock);
    if (log->listed_in != list_number) {
        *log = (capture_log){.listed_in = list_number, .next = logs};
        logs = log;
    }
    if (CHECKS_INVARIANTS) check_chunk(log);
    if (log->chunk) retire(log->chunk);
    log->chunk = NULL;
    log->used_bytes = 0;
    log->in_file = false;
    bool is_open = files_header != &scratch_header;
    if (is_open) detach_segments(files_header->folded_segments);
    errno = is_open ? EDQUOT : ESHUTDOWN;
    bool mapped = has_room && is_open && keep_trying_to_map(log);
    if (has_room && !mapped) run->used_bytes -= CAPTURE_CHUNK_BYTES;
    pthread_mutex_unlock(&lock);
    return mapped;
}

void files_tend(void) {
    pthread_mutex_lock(&lock);
    if (files_header != &scratch_header) detach_segments(files_header->folded_segments);
    unmap_retired();
    make_ready((size_t)min64((int64_t)spare_bytes, TENDED_CHUNKS * CAPTURE_CHUNK_BYTES));
    pthread_mutex_unlock(&lock);
}

void files_before_fork(void) {
    pthread_mutex_lock(&lock);
}

// The child has none of the mappings (MADV_DONTFORK).
void files_after_fork(bool in_child) {
    if (in_child) {
        files_header = &scratch_header;
        files_run = &scratch_run;
        is_worker = false;
        logs = NULL;
        spare_bytes = ready_bytes = retired_count = 0;
        list_number++;
    }
    pthread_mutex_unlock(&lock);
}
