// The mode at creation keeps others out from the start. The second one undoes the umask, and may
// fail on a file system that has no modes.
#include "base/private.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int private_open(const char *path, int flags) {
    int file = open(path, flags | O_CREAT | O_CLOEXEC, PRIVATE_FILE_MODE);
    if (file >= 0) fchmod(file, PRIVATE_FILE_MODE);
    return file;
}

FILE *private_fopen(const char *path, int flags) {
    int file = private_open(path, O_WRONLY | flags);
    FILE *stream = file >= 0 ? fdopen(file, "w") : NULL;
    if (file < 0 || stream) return stream;
    close(file);
    errno = ENOMEM;
    return NULL;
}

char *private_mkdtemp(char *pattern) {
    if (!mkdtemp(pattern)) return NULL;
    // A shared folder's set-group-ID bit is inherited, and decides whose quota the files take.
    struct stat found;
    if (!stat(pattern, &found) && (found.st_mode & 0777) != PRIVATE_FOLDER_MODE)
        chmod(pattern, PRIVATE_FOLDER_MODE | (found.st_mode & S_ISGID));
    return pattern;
}
