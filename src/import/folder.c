// Finds the traces in a folder. If it has none of its own, or only some of a job's ranks, those of
// the folders in it are taken, as when each rank writes to its own.
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/sort.h"
#include "base/text.h"
#include "import/import.h"
#include "import/members.h"
#include "profile/rank_set.h"

// Enough for log/plugins/profile/DATE/host.xplane.pb. It ends a loop of links, and the search of a
// whole disk.
enum { MAX_LEVELS = 4 };

typedef VEC(char *) name_list;

typedef struct {
    name_list files, folders;
} level;

static void names_free(name_list *names) {
    for (size_t i = 0; i < names->count; i++) free(names->at[i]);
    vec_free(names);
}

static status add_entry(level *found, const char *folder, const char *name) {
    char *path;
    if (asprintf(&path, "%s%s%s", folder, ends_with(folder, "/") ? "" : "/", name) < 0)
        return FAIL_NO_MEMORY();
    // A broken link is listed, so that its rank is not missed in silence. A pipe would hang.
    struct stat entry;
    mode_t mode = stat(path, &entry) ? S_IFREG : entry.st_mode;
    name_list *list = S_ISDIR(mode)                                  ? &found->folders
                      : S_ISREG(mode) && member_may_be_a_trace(name) ? &found->files
                                                                     : NULL;
    status result = list ? vec_push(list, path) : STATUS_OK;
    if (!list || result != STATUS_OK) free(path);
    return result;
}

static status list_folder(level *found, const char *folder) {
    DIR *listing = opendir(folder);
    if (!listing)
        return FAIL(STATUS_IO, "cannot read %s: %s; name the traces", folder, strerror(errno));
    status result = STATUS_OK;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (*entry->d_name != '.') result = add_entry(found, folder, entry->d_name);
        if (result != STATUS_OK) break;
    }
    closedir(listing);
    return result;
}

// rank2 comes before rank10.
static int by_number(const void *a, const void *b) {
    return strverscmp(*(char *const *)a, *(char *const *)b);
}

static const char *name_of(const void *files, size_t member) {
    return ((const name_list *)files)->at[member];
}

static status read_file(const import_source *source, void *files, size_t member) {
    return import_path(source, name_of(files, member), name_of(files, member));
}

// Imports the traces of one level, and replaces `folders` with those of the next.
static status import_level(part_list *parts, name_list *folders) {
    level found = {0};
    status result = STATUS_OK;
    for (size_t i = 0; i < folders->count && result == STATUS_OK; i++)
        result = list_folder(&found, folders->at[i]);
    vec_sort(&found.files, by_number);
    import_source source = {.parts = parts, .failure = &(import_failure){0}};
    member_list members = {found.files.count, name_of, read_file, &found.files};
    if (result == STATUS_OK) result = members_import(&source, &members);
    names_free(&found.files);
    names_free(folders);
    *folders = found.folders;
    return result;
}

static bool has_only_new_ranks(const rank_set *known, const profile *p) {
    bool has_rank = false;
    EACH_ROW(process, &p->processes) {
        if (map_get(&known->ranks, process->rank)) return false;
        has_rank |= process->rank != 0;
    }
    return has_rank;
}

// Imports a level if it holds just further ranks. Anything else there, such as an earlier run in
// old/, must not spoil what was found above: the search then ends, with a note on the part `first`.
static status import_further_ranks(part_list *parts, size_t first, const rank_set *known,
                                   name_list *folders) {
    size_t before = parts->count;
    status result = import_level(parts, folders);
    for (size_t i = before; i < parts->count && result == STATUS_OK; i++)
        if (!has_only_new_ranks(known, &parts->at[i].p))
            result =
                FAIL(STATUS_BAD_INPUT, "%s is not a further rank; name the files to choose others",
                     parts->at[i].name);
    if (result == STATUS_OK) return STATUS_OK;
    char note[STATUS_MESSAGE_BYTES + 64];
    SET_TEXT(note, "the folders further down are left out: %s", status_message());
    parts_truncate(parts, before);
    names_free(folders);
    return profile_add_note(&parts->at[first].p, note);
}

static status import_levels(part_list *parts, name_list *folders, rank_set *known) {
    size_t first = parts->count;
    for (int i = 0; i < MAX_LEVELS; i++) {
        size_t before = parts->count;
        TRY(before == first ? import_level(parts, folders)
                            : import_further_ranks(parts, first, known, folders));
        for (size_t k = before; k < parts->count; k++) TRY(rank_set_add(known, &parts->at[k].p));
        if (parts->count > first && (!known->ranks.count || rank_set_is_whole(known))) break;
    }
    return STATUS_OK;
}

status import_folder(part_list *parts, const char *path) {
    char trace[PATH_MAX];
    SET_TEXT(trace, "%s/" ARCHIVE_TRACE, path);
    if (!access(trace, F_OK)) {
        status read = import_archive(&(import_source){parts, NULL, path, path, 0, NULL});
        return read == STATUS_OK ? read : FAIL(read, "cannot read %s: %s", path, status_message());
    }
    size_t before = parts->count;
    name_list folders = {0};
    TRY(vec_resize(&folders, 1));
    folders.at[0] = strdup(path);
    rank_set known = {0};
    status result = folders.at[0] ? import_levels(parts, &folders, &known) : FAIL_NO_MEMORY();
    rank_set_free(&known);
    names_free(&folders);
    if (result != STATUS_OK || parts->count > before) return result;
    return FAIL(STATUS_BAD_INPUT,
                "%s is a folder with no nostall captures, profiles or traces; name a profile",
                path);
}
