// Writing beside the target, then renaming into place.
#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/private.h"
#include "base/text.h"

enum { MAX_LINKS = 40 }; // Linux follows no more in one path

static status cannot_write(const char *path, int error) {
    return FAIL(STATUS_IO, "cannot write %s: %s; choose another path", path, strerror(error));
}

static bool is_pipe_or_device(const struct stat *found) {
    return !S_ISREG(found->st_mode) && !S_ISDIR(found->st_mode);
}

// /dev/stdout and /dev/fd/3 lead to a link in /proc, which stands for a file that is open already.
static bool names_descriptor(const char *path) {
    char link[PATH_MAX], target[PATH_MAX];
    SET_TEXT(link, "%s", path);
    for (int i = 0; i < MAX_LINKS; i++) {
        ssize_t size = readlink(link, target, sizeof target - 1);
        if (size < 0) break;
        target[size] = '\0';
        size_t folder_size = (size_t)(file_name_of(link) - link);
        link[folder_size] = '\0';
        struct statfs system;
        if (!statfs(folder_size ? link : ".", &system) && system.f_type == PROC_SUPER_MAGIC)
            return true;
        if (*target == '/') folder_size = 0;
        if (folder_size + (size_t)size >= sizeof link) break;
        memcpy(link + folder_size, target, (size_t)size + 1);
    }
    return false;
}

static status check_kind(const char *path, const output_kind *kind) {
    struct stat found;
    if (!kind || stat(path, &found) || !S_ISREG(found.st_mode) || !found.st_size) return STATUS_OK;
    FILE *existing = fopen(path, "re");
    bool fits = existing && kind->fits(existing);
    if (existing) fclose(existing);
    if (fits) return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT,
                "%s exists and is not %s; name another output, or replace it with --force", path,
                kind->name);
}

// Where the model's group cannot be had, the one that it gets may do no more than everyone.
static mode_t take_access(int descriptor, const struct stat *model) {
    mode_t mode = model->st_mode & 0777;
    return fchown(descriptor, (uid_t)-1, model->st_gid) ? mode & (0707 | mode << 3) : mode;
}

// Only the kernel knows what the umask or the folder's default ACL makes of a mode, so it is asked
// with a file that stays empty. Whoever opens that one does not get the next.
static int find_mode(const char *path, mode_t *mode) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, *mode);
    if (descriptor < 0) return -1;
    struct stat found;
    *mode = fstat(descriptor, &found) ? PRIVATE_FILE_MODE : found.st_mode & 0777;
    close(descriptor);
    return unlink(path);
}

// `found` is the file that has the name now, or NULL.
static int create_beside(output_file *file, const struct stat *found, const struct stat *model) {
    if (found ? S_ISDIR(found->st_mode) : ends_with(file->path, "/")) {
        errno = EISDIR;
        return -1;
    }
    if (found && file->kind && access(file->path, W_OK)) return -1;
    snprintf(file->temporary, sizeof file->temporary, "%.*s.nostall-%d-%llx",
             (int)(file_name_of(file->path) - file->path), file->path, getpid(),
             (long long)clock_now_ns());
    temp_cleanup_add(&file->watch, file->temporary, NULL);
    file->mode = found ? found->st_mode & 0777 : 0666;
    if (!model && find_mode(file->temporary, &file->mode)) return -1;
    int descriptor = private_open(file->temporary, O_WRONLY | O_EXCL);
    if (descriptor >= 0 && model) file->mode = take_access(descriptor, model);
    return descriptor;
}

static status open_stream(output_file *file, const char *path, const struct stat *model,
                          bool follows_links) {
    if (strlen(path) >= sizeof file->path) return cannot_write(path, ENAMETOOLONG);
    TRY(check_kind(path, file->kind));
    struct stat found;
    bool exists = !stat(path, &found), direct = exists && is_pipe_or_device(&found);
    if (!exists && (errno != ENOENT || !*path)) return cannot_write(path, errno);
    bool is_followed = exists && !direct && follows_links && realpath(path, file->path);
    if (!is_followed) memcpy(file->path, path, strlen(path) + 1);
    // Such a link must never be replaced. The shell has emptied its file, unless that is to grow.
    bool appends = exists && S_ISREG(found.st_mode) && !is_followed && names_descriptor(path);
    direct |= appends;
    int descriptor = direct ? open(path, O_WRONLY | O_CLOEXEC | (appends ? O_APPEND : 0))
                            : create_beside(file, exists ? &found : NULL, model);
    if (descriptor < 0) return cannot_write(path, errno);
    file->stream = fdopen(descriptor, "w");
    if (file->stream) return STATUS_OK;
    close(descriptor);
    if (!direct) unlink(file->temporary);
    return FAIL_NO_MEMORY();
}

static status open_output(output_file *file, const char *path, const output_kind *kind,
                          const struct stat *model, bool follows_links) {
    *file = (output_file){.kind = kind};
    status result = open_stream(file, path, model, follows_links);
    if (result != STATUS_OK && *file->temporary) temp_cleanup_forget(&file->watch);
    return result;
}

status output_file_open(output_file *file, const char *path, const output_kind *kind) {
    return open_output(file, path, kind, NULL, true);
}

status output_file_open_like(output_file *file, const char *path, const struct stat *model) {
    return open_output(file, path, NULL, model, false);
}

status output_file_finish(output_file *file, status written) {
    bool direct = !*file->temporary;
    bool syncs = !direct && !file->skips_sync;
    if (written == STATUS_OK &&
        (fflush(file->stream) || ferror(file->stream) || (syncs && fsync(fileno(file->stream)))))
        written = cannot_write(file->path, errno);
    if (written == STATUS_OK && !direct) fchmod(fileno(file->stream), file->mode);
    if (fclose(file->stream) && written == STATUS_OK) written = cannot_write(file->path, errno);
    file->stream = NULL;
    return written;
}

status output_file_place(output_file *file, status finished, const char *path) {
    if (!*file->temporary) return finished;
    if (finished == STATUS_OK && path && rename(file->temporary, path))
        finished = cannot_write(path, errno);
    if (finished != STATUS_OK || !path) unlink(file->temporary);
    temp_cleanup_forget(&file->watch);
    return finished;
}

status output_file_close(output_file *file, status written) {
    status result = output_file_finish(file, written);
    // Writing can take minutes, in which something else may have got the name.
    if (result == STATUS_OK) result = check_kind(file->path, file->kind);
    return output_file_place(file, result, file->path);
}

status output_file_check(const char *path, const output_kind *kind) {
    // Opening a pipe and closing it again would end its reader.
    struct stat found;
    if (!stat(path, &found) && is_pipe_or_device(&found))
        return access(path, W_OK) ? cannot_write(path, errno) : STATUS_OK;
    output_file file;
    TRY(output_file_open(&file, path, kind));
    output_file_close(&file, STATUS_IO);
    return STATUS_OK;
}
