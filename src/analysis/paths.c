// The tree of range paths.
#include "analysis/paths.h"

#include <string.h>

// Pushes that are never popped would otherwise make a path as deep as the run is long.
enum { MAX_DEPTH = 64 };

static status add_paths(path_table *table, const profile *p, map *known) {
    TRY(vec_resize(&table->paths, 1));
    TRY(vec_resize(&table->of_range, p->ranges.count));
    EACH_ROW(range, &p->ranges) {
        uint32_t parent = table->of_range.at[range->parent];
        if (table->paths.at[parent].depth == MAX_DEPTH) parent = table->paths.at[parent].parent;
        uint32_t path = map_get(known, map_key(parent, range->name));
        if (!path) {
            range_path added = {parent, range->name, range->domain,
                                table->paths.at[parent].depth + 1};
            TRY(vec_push(&table->paths, added));
            path = LAST_ROW(&table->paths);
            TRY(map_put(known, map_key(parent, range->name), path));
        }
        table->of_range.at[ROW_NUMBER(&p->ranges, range)] = path;
    }
    return STATUS_OK;
}

status paths_build(path_table *table, const profile *p) {
    map known = {0};
    status result = add_paths(table, p, &known);
    map_free(&known);
    return result;
}

void paths_free(path_table *table) {
    vec_free(&table->paths);
    vec_free(&table->of_range);
}

path_name path_text(const path_table *table, const profile *p, uint32_t path) {
    static const char cut[] = "...";
    path_name out;
    char *end = out.text + sizeof out.text - 1, *start = end;
    *end = '\0';
    for (; path; path = table->paths.at[path].parent) {
        const char *name = profile_text(p, table->paths.at[path].name);
        size_t size = strlen(name), room = (size_t)(start - out.text) - sizeof cut;
        if (start != end && size > room) {
            memcpy(start -= sizeof cut - 1, cut, sizeof cut - 1);
            break;
        }
        if (size > room) size = room;
        memcpy(start -= size, name, size);
        if (!table->paths.at[path].parent || size == room) break;
        *--start = '/';
    }
    memmove(out.text, start, (size_t)(end - start) + 1);
    return out;
}

uint32_t paths_common(const path_table *table, uint32_t a, uint32_t b) {
    while (a != b) {
        if (a > b)
            a = table->paths.at[a].parent;
        else
            b = table->paths.at[b].parent;
    }
    return a;
}
