// The history file holds each capture's chunks from a page boundary, then the entries, then a
// trailer.
#include "pack/history.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/private.h"
#include "base/text.h"

#define HISTORY_FILE "history"
#define NEXT_HISTORY_FILE "history.next"

enum { PAGE_BYTES = 4096 };

typedef struct {
    int64_t folded_ns, entry_count;
} trailer;

typedef struct {
    char text[PATH_MAX + sizeof NEXT_HISTORY_FILE];
} file_path;

static file_path path_in(const char *folder, const char *name) {
    file_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static bool read_entries(history *h) {
    trailer end;
    if (fseeko(h->file, -(off_t)sizeof end, SEEK_END) || fread(&end, sizeof end, 1, h->file) != 1)
        return false;
    h->size_bytes = ftello(h->file);
    h->folded_ns = end.folded_ns;
    int64_t entry_bytes = sizeof(history_entry), room_bytes = h->size_bytes - (int64_t)sizeof end;
    if (end.entry_count < 1 || end.entry_count > room_bytes / entry_bytes) return false;
    room_bytes -= end.entry_count * entry_bytes;
    if (vec_resize(&h->entries, (size_t)end.entry_count) != STATUS_OK ||
        fseeko(h->file, room_bytes, SEEK_SET) ||
        fread(h->entries.at, sizeof(history_entry), h->entries.count, h->file) != h->entries.count)
        return false;
    for (history_entry *e = h->entries.at; e < h->entries.at + h->entries.count; e++) {
        e->name[sizeof e->name - 1] = '\0';
        if (e->offset < 0 || e->size_bytes < 0 || e->size_bytes > room_bytes - e->offset)
            return false;
    }
    return true;
}

status history_open(history *h, const char *folder) {
    *h = (history){.file = fopen(path_in(folder, HISTORY_FILE).text, "re")};
    if (h->file ? read_entries(h) : errno == ENOENT) return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "the history in %s cannot be read; record again", folder);
}

void history_close(history *h) {
    if (h->file) fclose(h->file);
    vec_free(&h->entries);
    h->file = NULL;
}

bool history_is_current(const history *h, const char *folder) {
    struct stat named, opened;
    if (stat(path_in(folder, HISTORY_FILE).text, &named)) return !h->file;
    return h->file && !fstat(fileno(h->file), &opened) && named.st_ino == opened.st_ino;
}

static int compare_name(const void *name, const void *entry) {
    return strcmp(name, ((const history_entry *)entry)->name);
}

capture_parts history_parts(const history *h, const char *path) {
    const history_entry *entry = h->file ? bsearch(file_name_of(path), h->entries.at,
                                                   h->entries.count, sizeof *entry, compare_name)
                                         : NULL;
    if (!entry) return (capture_parts){.end_segment = UINT32_MAX};
    return (capture_parts){fileno(h->file), entry->offset, entry->size_bytes,
                           entry->folded_segments, UINT32_MAX};
}

status history_create(history *h, const char *folder, int64_t folded_ns) {
    *h = (history){.file = private_fopen(path_in(folder, NEXT_HISTORY_FILE).text, O_TRUNC),
                   .folded_ns = folded_ns};
    if (h->file) return STATUS_OK;
    return FAIL(STATUS_IO, "cannot write in %s: %s", folder, strerror(errno));
}

static void pad(history *h, int64_t size_bytes) {
    for (int64_t i = 0; i < size_bytes; i++) putc_unlocked(0, h->file);
    h->size_bytes += size_bytes;
}

// What follows a capture's last record on its page is mapped with it, and must read as no record.
static void end_capture(history *h) {
    pad(h, (PAGE_BYTES - h->size_bytes % PAGE_BYTES) % PAGE_BYTES);
}

status history_begin_capture(history *h, const char *path, uint32_t folded_segments) {
    end_capture(h);
    history_entry entry = {.offset = h->size_bytes, .folded_segments = folded_segments};
    snprintf(entry.name, sizeof entry.name, "%s", file_name_of(path));
    return vec_push(&h->entries, entry);
}

void history_append(history *h, const void *record) {
    history_entry *entry = &vec_last(&h->entries);
    int64_t size_bytes = (int64_t)record_size_of(record);
    int64_t room_bytes = CAPTURE_CHUNK_BYTES - entry->size_bytes % CAPTURE_CHUNK_BYTES;
    if (size_bytes > room_bytes) pad(h, room_bytes);
    fwrite_unlocked(record, 1, (size_t)size_bytes, h->file);
    h->size_bytes += size_bytes;
    entry->size_bytes = h->size_bytes - entry->offset;
}

status history_commit(history *h, const char *folder) {
    end_capture(h);
    fwrite(h->entries.at, sizeof(history_entry), h->entries.count, h->file);
    fwrite(&(trailer){h->folded_ns, (int64_t)h->entries.count}, sizeof(trailer), 1, h->file);
    h->size_bytes = ftello(h->file);
    file_path next = path_in(folder, NEXT_HISTORY_FILE);
    if (!fflush(h->file) && !ferror(h->file) &&
        !rename(next.text, path_in(folder, HISTORY_FILE).text))
        return STATUS_OK;
    int error = errno;
    unlink(next.text);
    return FAIL(STATUS_IO, "cannot write in %s: %s", folder, strerror(error));
}
