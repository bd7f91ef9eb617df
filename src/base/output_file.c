// Writing beside the target, then renaming into place.
#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

static status cannot_write(const char *path, int error) {
    return FAIL(STATUS_IO, "cannot write %s: %s; choose another path", path, strerror(error));
}

static bool is_pipe_or_device(const char *path) {
    struct stat found;
    return !stat(path, &found) && !S_ISREG(found.st_mode) && !S_ISDIR(found.st_mode);
}

static int create_beside(output_file *file) {
    struct stat found;
    bool exists = !stat(file->path, &found);
    if (!exists && (errno != ENOENT || !*file->path)) return -1;
    if (exists ? S_ISDIR(found.st_mode) : ends_with(file->path, "/")) {
        errno = EISDIR;
        return -1;
    }
    if (exists && access(file->path, W_OK)) return -1;
    snprintf(file->temporary, sizeof file->temporary, "%.*s.nostall-%d-%llx",
             (int)(file_name_of(file->path) - file->path), file->path, getpid(),
             (long long)clock_now_ns());
    return open(file->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                exists ? found.st_mode & 0777 : 0666);
}

status output_file_open(output_file *file, const char *path) {
    *file = (output_file){0};
    if (strlen(path) >= sizeof file->path) return cannot_write(path, ENAMETOOLONG);
    bool direct = is_pipe_or_device(path);
    if (direct || !realpath(path, file->path)) memcpy(file->path, path, strlen(path) + 1);
    int descriptor = direct ? open(path, O_WRONLY | O_CLOEXEC) : create_beside(file);
    if (descriptor < 0) return cannot_write(path, errno);
    file->stream = fdopen(descriptor, "w");
    if (file->stream) return STATUS_OK;
    close(descriptor);
    if (!direct) unlink(file->temporary);
    return FAIL_NO_MEMORY();
}

status output_file_close(output_file *file, status written) {
    bool direct = !*file->temporary;
    if (written == STATUS_OK &&
        (fflush(file->stream) || ferror(file->stream) || (!direct && fsync(fileno(file->stream)))))
        written = cannot_write(file->path, errno);
    if (fclose(file->stream) && written == STATUS_OK) written = cannot_write(file->path, errno);
    file->stream = NULL;
    if (direct) return written;
    if (written == STATUS_OK && rename(file->temporary, file->path))
        written = cannot_write(file->path, errno);
    if (written != STATUS_OK) unlink(file->temporary);
    return written;
}

status output_file_check(const char *path) {
    // Opening a pipe and closing it again would end its reader.
    if (is_pipe_or_device(path)) return access(path, W_OK) ? cannot_write(path, errno) : STATUS_OK;
    output_file file;
    TRY(output_file_open(&file, path));
    output_file_close(&file, STATUS_IO);
    return STATUS_OK;
}
