// The profile's path, from a pattern or from the command.
#include "cli/output_name.h"

#include <ctype.h>
#include <dirent.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/launcher.h"
#include "base/text.h"

#define RANK_MARK ".rank"

// Expands the field after a %, and moves `at` to its last character.
static status expand_field(const char **at, char *field, size_t size) {
    const char *close = strchr(*at, '}');
    if (**at == 'p') {
        snprintf(field, size, "%d", getpid());
    } else if (**at == 'h') {
        gethostname(field, size - 1);
    } else if (**at == '%') {
        snprintf(field, size, "%%");
    } else if (starts_with(*at, "q{") && close) {
        snprintf(field, size, "%.*s", (int)(close - *at - 2), *at + 2);
        const char *value = getenv(field);
        if (!value)
            return FAIL(STATUS_BAD_INPUT, "the output's name uses $%s, which is not set", field);
        snprintf(field, size, "%s", value);
        *at = close;
    } else {
        return FAIL(STATUS_BAD_INPUT, "the output's name may use only %%p, %%h, %%q{VAR} and %%%%");
    }
    return STATUS_OK;
}

status output_name_expand(const char *pattern, char path[PATH_MAX]) {
    size_t used = 0;
    *path = '\0';
    for (const char *at = pattern; *at; at++) {
        char field[PATH_MAX] = {*at};
        if (*at == '%') {
            at++;
            TRY(expand_field(&at, field, sizeof field));
        }
        used += (size_t)snprintf(path + used, PATH_MAX - used, "%s", field);
        if (used >= PATH_MAX) return FAIL(STATUS_BAD_INPUT, "the output's name is too long");
    }
    return STATUS_OK;
}

static bool has_own_field(const char *pattern) {
    for (const char *at = strchr(pattern, '%'); at && at[1]; at = strchr(at + 2, '%'))
        if (at[1] == 'p' || at[1] == 'q') return true;
    return false;
}

// Of the ranks that are given one name, at most one can find itself there.
static bool last_number_is(const char *name, int64_t rank) {
    const char *end = name + strlen(name);
    while (end > name && !isdigit((unsigned char)end[-1])) end--;
    const char *start = end;
    while (start > name && isdigit((unsigned char)start[-1])) start--;
    return start < end && strtoll(start, NULL, 10) == rank;
}

// Of the path up to the name's suffix.
static int stem_bytes(const char *path) {
    const char *name = file_name_of(path), *dot = strrchr(name, '.');
    return (int)(dot && dot != name ? dot - path : (ptrdiff_t)strlen(path));
}

status output_name_add_rank(const char *pattern, char path[PATH_MAX], char ranked[PATH_MAX]) {
    int64_t rank = launcher_own_rank();
    const char *name = file_name_of(path);
    struct stat found;
    *ranked = '\0';
    if (rank < 0 || !*name || (!stat(path, &found) && !S_ISREG(found.st_mode))) return STATUS_OK;
    int stem = stem_bytes(path);
    if (snprintf(ranked, PATH_MAX, "%.*s" RANK_MARK "%" PRId64 "%s", stem, path, rank,
                 path + stem) >= PATH_MAX)
        return FAIL(STATUS_BAD_INPUT, "the output's name is too long");
    if (has_own_field(pattern) || (*pattern && last_number_is(name, rank))) return STATUS_OK;
    memcpy(path, ranked, strlen(ranked) + 1);
    *ranked = '\0';
    return STATUS_OK;
}

// A rank that is still running has a folder of captures, whose name begins with its profile's.
bool output_name_is_shared(const char *path) {
    const char *name = file_name_of(path), *suffix = path + stem_bytes(path);
    char folder[PATH_MAX], start[PATH_MAX];
    SET_TEXT(folder, "%.*s.", (int)(name - path), path);
    SET_TEXT(start, "%.*s" RANK_MARK, (int)(suffix - name), name);
    DIR *listing = opendir(folder);
    if (!listing) return false;
    bool is_shared = false;
    for (struct dirent *entry; (entry = readdir(listing));) {
        if (!starts_with(entry->d_name, start)) continue;
        const char *number = entry->d_name + strlen(start);
        size_t digits = strspn(number, "0123456789");
        is_shared |= digits && starts_with(number + digits, suffix);
    }
    closedir(listing);
    return is_shared;
}

void output_name_for(char *const *words, char path[PATH_MAX]) {
    const char *name = file_name_of(words[0]);
    for (char *const *word = words; *word; word++) {
        bool is_module = starts_with(name, "python") && !strcmp(*word, "-m") && word[1];
        if (!is_module && !ends_with(*word, ".py")) continue;
        name = file_name_of(word[is_module]);
        break;
    }
    size_t size = strlen(name) - (ends_with(name, ".py") ? strlen(".py") : 0);
    snprintf(path, PATH_MAX, "%.*s.nostall", size < 200 ? (int)size : 200, name);
}
