// Lists, seals and removes segments.
#include "pack/segments.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sort.h"

// False too for a segment that is so new that it has no first record.
static bool describe(segment *s, const char *path) {
    char name[PATH_MAX + 16];
    snprintf(name, sizeof name, CAPTURE_SEGMENT_FORMAT, path, s->number);
    int file = open(name, O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    moment_record first;
    struct stat found;
    bool begun = read(file, &first, sizeof first) == sizeof first && !fstat(file, &found) &&
                 record_type_of(&first) == RECORD_SEGMENT;
    close(file);
    if (begun) *s = (segment){first.time_ns, found.st_size, s->capture, s->number};
    return begun;
}

status segments_list(segment_list *segments, const path_list *paths, const history *h) {
    for (uint32_t i = 0; i < paths->count; i++) {
        segment s = {.capture = i, .number = history_parts(h, paths->at[i]).first_segment};
        for (; describe(&s, paths->at[i]); s.number++) TRY(vec_push(segments, s));
    }
    return vec_sort_by_key(segments);
}

// Through a mapping, because a write() need not change a word in one step.
static status store_in_header(const char *path, size_t offset, uint32_t value) {
    int file = open(path, O_RDWR | O_CLOEXEC);
    char *header = file < 0 || lseek(file, 0, SEEK_END) < CAPTURE_HEADER_BYTES
                       ? MAP_FAILED
                       : mmap(NULL, CAPTURE_HEADER_BYTES, PROT_WRITE, MAP_SHARED, file, 0);
    int error = errno;
    if (file >= 0) close(file);
    if (header == MAP_FAILED) return FAIL(STATUS_IO, "cannot write %s: %s", path, strerror(error));
    *(_Atomic uint32_t *)(header + offset) = value;
    munmap(header, CAPTURE_HEADER_BYTES);
    return STATUS_OK;
}

status segments_seal(const char *path, uint32_t count) {
    return store_in_header(path, offsetof(capture_header, sealed_segments), count);
}

int64_t segments_remove(const char *path, uint32_t first, uint32_t end) {
    int64_t size_bytes = 0;
    for (uint32_t number = first; number < end; number++) {
        char name[PATH_MAX + 16];
        struct stat found;
        snprintf(name, sizeof name, CAPTURE_SEGMENT_FORMAT, path, number);
        if (!stat(name, &found) && !unlink(name)) size_bytes += found.st_size;
    }
    // Without this an idle writer holds on to a removed segment, and no worse.
    if (first < end) store_in_header(path, offsetof(capture_header, folded_segments), end);
    return size_bytes;
}
