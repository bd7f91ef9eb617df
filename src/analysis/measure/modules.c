// A checkpointed layer is run again by the backward pass, with no model around it, so the recorder
// names it by its class. Its home is the place in a model that the forward pass had that class in.
#include "analysis/measure/modules.h"

#include <string.h>

#define NO_HOME UINT32_MAX

// How much of one part of a path comes before its number, or all of it if it has none. Flax and
// imported traces name a module by its class and a number, as "Linear_3".
static size_t size_before_number(const profile *p, const char *part, size_t size) {
    const char *underscore =
        profile_is_imported(p) || p->programs.count > 1 ? memrchr(part, '_', size) : NULL;
    size_t stem = underscore ? (size_t)(underscore + 1 - part) : 0;
    return stem + strspn(part + stem, "0123456789") == size ? stem : size;
}

// Appends to the `size` bytes that are there.
static size_t fold(char folded[MODULE_PATH_BYTES], size_t size, const profile *p,
                   const char *path) {
    for (const char *at = path + (*path == '.'); *at; at += *at == '.') {
        size_t length = strcspn(at, ".");
        if (size + length + 3 > MODULE_PATH_BYTES) break;
        if (size) folded[size++] = '.';
        size_t kept = size_before_number(p, at, length);
        memcpy(folded + size, at, kept);
        size += kept;
        if (kept < length) folded[size++] = '*';
        at += length;
    }
    folded[size] = '\0';
    return size;
}

static bool fold_alike(const profile *p, uint32_t module, uint32_t other) {
    char first[MODULE_PATH_BYTES], second[MODULE_PATH_BYTES];
    fold(first, 0, p, profile_text(p, module));
    fold(second, 0, p, profile_text(p, other));
    return !strcmp(first, second);
}

static uint32_t root_of(const profile *p, const char *path) {
    return intern_find(&p->strings, path, strcspn(path, "."));
}

// A class that is in several places, or is a model itself, has no home.
status modules_find_homes(operator_table *table, const profile *p) {
    if (!table->sources.count) return STATUS_OK;
    EACH_ROW(row, &p->operators) {
        if (!row->module || table->facts.at[ROW_NUMBER(&p->operators, row)].is_backward) continue;
        TRY(map_put(&table->homes, root_of(p, profile_text(p, row->module)), NO_HOME));
        uint32_t home = map_get(&table->homes, row->module_type);
        if (home == NO_HOME || home == row->module || !row->module_type) continue;
        bool is_only_place = !home || fold_alike(p, home, row->module);
        TRY(map_put(&table->homes, row->module_type, is_only_place ? row->module : NO_HOME));
    }
    return STATUS_OK;
}

size_t module_path_fold(char folded[MODULE_PATH_BYTES], const profile *p,
                        const operator_table *table, uint32_t module) {
    const char *path = profile_text(p, module);
    uint32_t home = map_get(&table->homes, root_of(p, path));
    if (!home || home == NO_HOME) return fold(folded, 0, p, path);
    return fold(folded, fold(folded, 0, p, profile_text(p, home)), p, path + strcspn(path, "."));
}
