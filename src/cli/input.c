// Opens what a command is given to read, telling the kinds of input apart by content.
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/progress.h"
#include "cli/command.h"
#include "pack/capture_folder.h"
#include "pack/pack.h"
#include "profile/file.h"

bool is_same_file(const char *a, const char *b) {
    struct stat x, y;
    return !stat(a, &x) && !stat(b, &y) && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

status open_profile(profile *p, const char *path) {
    TRY(profile_init(p));
    progress_enable();
    struct stat found;
    if (!stat(path, &found) && S_ISDIR(found.st_mode)) return pack_captures(p, path);
    FILE *file = strcmp(path, "-") ? fopen(path, "re") : stdin;
    if (file) {
        status result = profile_read(p, file, file == stdin ? "the input" : path);
        if (file != stdin) fclose(file);
        return result;
    }
    int error = errno;
    char folder[PATH_MAX];
    if (error != ENOENT || !capture_folder_find(path, folder))
        return FAIL(STATUS_IO, "cannot open %s: %s; check the path", path, strerror(error));
    say("%s is not written yet; reading the captures in %s", path, folder);
    return pack_captures(p, folder);
}
