// Names outputs as zstd's --output-dir-flat and --output-dir-mirror do.
#include "cli/zstd/folders.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/zstd/io.h"

static status make_folder(const char *path, mode_t mode) {
    return mkdir(path, mode) && errno != EEXIST ? cannot_write(path, errno) : STATUS_OK;
}

static status append_part(char path[PATH_MAX], const char *part, size_t size) {
    size_t used = strlen(path), room = PATH_MAX - used;
    if ((size_t)snprintf(path + used, room, "/%.*s", (int)size, part) < room) return STATUS_OK;
    return cannot_write(path, ENAMETOOLONG);
}

// Adds the folders of `name` to `path`. Each is open to no more users than the one that it copies.
static status mirror_folders(const char *name, char path[PATH_MAX]) {
    if (starts_with(name, "../") || strstr(name, "/../"))
        return FAIL(STATUS_BAD_INPUT, "%s would lie outside %s; name its input without ..", name,
                    path);
    TRY(make_folder(path, 0777));
    for (const char *part = name, *slash; (slash = strchr(part, '/')); part = slash + 1) {
        if (slash == part || starts_with(part, "./")) continue;
        char original[PATH_MAX];
        SET_TEXT(original, "%.*s", (int)(slash - name), name);
        struct stat found;
        if (stat(original, &found)) return cannot_read(original);
        TRY(append_part(path, part, (size_t)(slash - part)));
        TRY(make_folder(path, (found.st_mode & 0777) | S_IRWXU));
    }
    return STATUS_OK;
}

status move_to_folder(const output_folder *folder, intern_table *taken, char name[PATH_MAX]) {
    char path[PATH_MAX];
    SET_TEXT(path, "%s", folder->path);
    if (folder->mirrors) TRY(mirror_folders(name, path));
    TRY(append_part(path, file_name_of(name), strlen(file_name_of(name))));
    if (intern_find(taken, path, strlen(path)))
        return FAIL(STATUS_BAD_INPUT, "%s is the output of an earlier input too; rename one", path);
    memcpy(name, path, strlen(path) + 1);
    return intern_text(taken, name, &(uint32_t){0});
}
