// The order that survives a crash at any moment: the content reaches the disk, the file gets its
// name, the name reaches the disk, and the input is removed.
#include "cli/zstd/outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"
#include "base/workers.h"
#include "cli/command.h"
#include "cli/zstd/io.h"

enum {
    QUEUE_FILES = 256,
    QUEUE_BYTES = 64 << 20, // what is queued takes room on the disk beside what it will free
    // Syncs that wait at the same time share one flush of the disk. syncfs would do that too, but
    // it also waits for what other programs have written, and does nothing on most FUSE mounts.
    SYNC_THREADS = 16,
};

struct queued_output {
    output_file file;
    output_source source;
    bool may_replace, is_placed;
    struct stat target; // the file that the output's name leads to at present
    int descriptor;     // outlives the file's stream, for the sync
    int error;          // the errno of a sync that failed
    bool is_lost;       // and that has been said
};

static status refuse_existing(const char *path) {
    return FAIL(STATUS_BAD_INPUT, "%s exists already; use -f to replace it", path);
}

// ---- Emptying the queue ----

typedef struct {
    output_queue *queue;
    _Atomic size_t next;
} shared_queue;

static void *sync_outputs(void *state) {
    shared_queue *shared = state;
    for (size_t i; (i = shared->next++) < shared->queue->count;) {
        queued_output *o = &shared->queue->outputs[i];
        o->error = fsync(o->descriptor) ? errno : 0;
    }
    return NULL;
}

// `synced` is the folder of the last success, which is skipped.
static status sync_folder_of(const queued_output *o, char synced[PATH_MAX]) {
    char folder[PATH_MAX];
    SET_TEXT(folder, "%.*s.", (int)(file_name_of(o->file.path) - o->file.path), o->file.path);
    if (!strcmp(folder, synced)) return STATUS_OK;
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    // EINVAL is from a file system that has nothing to sync in a folder.
    int error = descriptor < 0 || (fsync(descriptor) && errno != EINVAL) ? errno : 0;
    if (descriptor >= 0) close(descriptor);
    if (error)
        return FAIL(STATUS_IO, "%s is kept, since the folder of %s cannot be synced: %s",
                    o->source.path, o->file.path, strerror(error));
    memcpy(synced, folder, strlen(folder) + 1);
    return STATUS_OK;
}

static status remove_source(const queued_output *o, char synced[PATH_MAX]) {
    TRY(sync_folder_of(o, synced));
    const struct stat *then = &o->source.file;
    struct stat now;
    if (!stat(o->source.path, &now) &&
        (!is_same_inode(&now, then) || now.st_size != then->st_size ||
         now.st_mtim.tv_sec != then->st_mtim.tv_sec ||
         now.st_mtim.tv_nsec != then->st_mtim.tv_nsec))
        return FAIL(STATUS_IO, "%s is kept, since it has changed since it was opened",
                    o->source.path);
    if (!unlink(o->source.path)) return STATUS_OK;
    return FAIL(STATUS_IO, "cannot remove %s: %s", o->source.path, strerror(errno));
}

static void report(output_queue *queue, queued_output *o, status result) {
    if (result == STATUS_OK) return;
    say("%s", status_message());
    queue->has_failed = o->is_lost = true;
}

static void settle(output_queue *queue) {
    for (size_t i = 0; i < queue->count; i++)
        sync_file_range(queue->outputs[i].descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    workers_run((int)min64((int64_t)queue->count, SYNC_THREADS), sync_outputs,
                &(shared_queue){.queue = queue});
    // Files are placed in the reverse order of opening. No two of them have one name.
    for (size_t i = queue->count; i--;) {
        queued_output *o = &queue->outputs[i];
        close(o->descriptor);
        status result = o->error ? cannot_write(o->file.path, o->error) : STATUS_OK;
        report(queue, o, o->is_placed ? result : output_file_place(&o->file, result, o->file.path));
    }
    char synced[PATH_MAX] = "";
    for (queued_output *o = queue->outputs; o < queue->outputs + queue->count; o++)
        if (o->source.is_removed && !o->is_lost) report(queue, o, remove_source(o, synced));
    queue->count = 0;
    queue->size_bytes = 0;
}

void output_queue_settle_for(output_queue *queue, const char *path) {
    struct stat found;
    if (!queue->count || (stat(path, &found) && lstat(path, &found))) return;
    for (size_t i = 0; i < queue->count; i++) {
        const queued_output *o = &queue->outputs[i];
        if (is_same_inode(&found, &o->target) ||
            (o->source.is_removed && is_same_inode(&found, &o->source.file)))
            settle(queue);
    }
}

void output_queue_finish(output_queue *queue) {
    if (queue->count) settle(queue);
    free(queue->outputs);
}

// ---- One output ----

status output_queue_open(output_queue *queue, const char *path, const output_source *source,
                         bool may_replace, output_file **file) {
    if (!queue->outputs) queue->outputs = malloc(QUEUE_FILES * sizeof *queue->outputs);
    if (!queue->outputs) return FAIL_NO_MEMORY();
    // A link that leads nowhere counts as a file, since it is the link that would be replaced.
    struct stat found;
    if (!may_replace && !lstat(path, &found) && (stat(path, &found) || S_ISREG(found.st_mode)))
        return refuse_existing(path);
    queued_output *o = &queue->outputs[queue->count];
    TRY(output_file_open_like(&o->file, path, source->is_named_file ? &source->file : NULL));
    o->file.skips_sync = true;
    o->source = *source;
    o->may_replace = may_replace;
    o->is_lost = false;
    *file = &o->file;
    return STATUS_OK;
}

// Closes the stream of a whole output, and keeps its descriptor.
static status enqueue(output_queue *queue, queued_output *o, bool replaces) {
    struct stat made;
    o->descriptor = fcntl(fileno(o->file.stream), F_DUPFD_CLOEXEC, 0);
    bool is_open = o->descriptor >= 0 && !fstat(o->descriptor, &made);
    status result =
        output_file_finish(&o->file, is_open ? STATUS_OK : cannot_write(o->file.path, errno));
    o->is_placed = !replaces || result != STATUS_OK;
    if (o->is_placed) result = output_file_place(&o->file, result, o->file.path);
    if (!is_open || result != STATUS_OK) {
        if (o->descriptor >= 0) close(o->descriptor);
        return result;
    }
    if (!replaces) o->target = made;
    queue->count++;
    queue->size_bytes += made.st_size;
    // Each holds a descriptor, of which the process may have few.
    if ((int64_t)queue->count >= min64(QUEUE_FILES, sysconf(_SC_OPEN_MAX) / 4) ||
        queue->size_bytes >= QUEUE_BYTES)
        settle(queue);
    return STATUS_OK;
}

status output_queue_close(output_queue *queue, status written) {
    queued_output *o = &queue->outputs[queue->count];
    if (written != STATUS_OK || !*o->file.temporary) return output_file_close(&o->file, written);
    const struct stat *input = &o->source.file;
    if (o->source.is_named_file && !fflush(o->file.stream))
        futimens(fileno(o->file.stream), (struct timespec[]){input->st_atim, input->st_mtim});
    // Writing can take minutes, in which something else may have got the name.
    bool replaces = !stat(o->file.path, &o->target) || !lstat(o->file.path, &o->target);
    if (replaces && !o->may_replace)
        return output_file_close(&o->file, refuse_existing(o->file.path));
    if (replaces || o->source.is_removed || !o->source.is_named_file)
        return enqueue(queue, o, replaces);
    return output_file_close(&o->file, STATUS_OK);
}
