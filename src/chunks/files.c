// A writer may replace a file at any moment, so each opening checks that it is still the same one.
#include "chunks/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/vec.h"
#include "base/workers.h"

enum {
    SPAN_BYTES = 1 << 20, // what a thread takes at a time
    // Costs that decide the number of threads. They are those of the page cache, and anything
    // slower only gains more from threads.
    CALL_NS = 5000,
    BYTES_PER_NS = 2,
};

static uint64_t modified_ns(const struct stat *file) {
    return (uint64_t)file->st_mtim.tv_sec * SECOND_NS + (uint64_t)file->st_mtim.tv_nsec;
}

static void measure_file(chunk_source *source) {
    struct stat file;
    if (stat(source->path, &file)) {
        source->form = errno == ENOENT || errno == ENOTDIR ? CHUNK_MISSING : CHUNK_DECLINED;
        return;
    }
    if (!S_ISREG(file.st_mode)) source->form = CHUNK_DECLINED;
    source->size_bytes = (uint64_t)file.st_size;
    source->inode = file.st_ino;
    source->modified_ns = modified_ns(&file);
}

typedef struct {
    const chunk_request *request;
    _Atomic size_t next;
} measuring;

static void *measure_files(void *state) {
    measuring *m = state;
    for (size_t i; (i = m->next++) < m->request->count;) {
        chunk_source *source = &m->request->sources[i];
        if (is_stored(source) && source->size_bytes == WHOLE_FILE) measure_file(source);
        if (is_stored(source) && source->size_bytes > 2 * m->request->chunk_bytes + 4 * KIB)
            source->form = CHUNK_DECLINED;
    }
    return NULL;
}

void files_measure(const chunk_request *request) {
    uint64_t files = 0;
    for (size_t i = 0; i < request->count; i++)
        files += request->sources[i].size_bytes == WHOLE_FILE;
    measuring m = {.request = request};
    workers_run(workers_for(files * CALL_NS, files, (int)request->threads), measure_files, &m);
}

typedef struct {
    size_t chunk;
    uint64_t skipped_bytes;
    bool is_read;
} span;

typedef struct {
    const chunk_request *request;
    const uint64_t *starts;
    uint8_t *buffer;
    VEC(span) spans;
    _Atomic size_t next;
} reading;

// Gives -1 unless the file is the one that the source describes.
static int open_same(const chunk_source *source) {
    struct stat file;
    int descriptor = open(source->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return -1;
    if (!fstat(descriptor, &file) && file.st_ino == source->inode &&
        modified_ns(&file) == source->modified_ns)
        return descriptor;
    close(descriptor);
    return -1;
}

static bool read_fully(int descriptor, uint8_t *to, uint64_t offset, uint64_t size_bytes) {
    for (uint64_t done = 0; done < size_bytes;) {
        ssize_t got = pread(descriptor, to + done, size_bytes - done, (off_t)(offset + done));
        if (got > 0)
            done += (uint64_t)got;
        else if (!got || errno != EINTR)
            return false;
    }
    return true;
}

static void *read_spans(void *state) {
    reading *r = state;
    const char *open_path = NULL;
    int descriptor = -1;
    for (size_t i; (i = r->next++) < r->spans.count;) {
        span *s = &r->spans.at[i];
        const chunk_source *source = &r->request->sources[s->chunk];
        uint8_t *to = r->buffer + r->starts[s->chunk] + s->skipped_bytes;
        uint64_t from = source->offset + s->skipped_bytes;
        uint64_t size_bytes = least64(source->size_bytes - s->skipped_bytes, SPAN_BYTES);
        if (!source->path) {
            memcpy(to, (const void *)from, size_bytes);
            s->is_read = true;
            continue;
        }
        if (source->path != open_path) {
            if (descriptor >= 0) close(descriptor);
            descriptor = open_same(source);
            open_path = source->path;
        }
        s->is_read = descriptor >= 0 && read_fully(descriptor, to, from, size_bytes);
    }
    if (descriptor >= 0) close(descriptor);
    return NULL;
}

static status read_all(reading *r) {
    const chunk_request *request = r->request;
    uint64_t work_ns = 0;
    for (size_t i = 0; i < request->count; i++) {
        const chunk_source *source = &request->sources[i];
        if (!is_stored(source)) continue;
        work_ns += CALL_NS + source->size_bytes / BYTES_PER_NS;
        for (uint64_t at = 0; at < source->size_bytes; at += SPAN_BYTES)
            TRY(vec_push(&r->spans, (span){i, at, false}));
    }
    workers_run(workers_for(work_ns, r->spans.count, (int)request->threads), read_spans, r);
    for (size_t i = 0; i < r->spans.count; i++)
        if (!r->spans.at[i].is_read) request->sources[r->spans.at[i].chunk].form = CHUNK_DECLINED;
    return STATUS_OK;
}

status files_read(const chunk_request *request, const uint64_t *starts, uint8_t *buffer) {
    reading r = {.request = request, .starts = starts, .buffer = buffer};
    status result = read_all(&r);
    vec_free(&r.spans);
    return result;
}
