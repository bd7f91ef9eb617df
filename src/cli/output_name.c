// The profile's path, from a pattern or from the command.
#include "cli/output_name.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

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
