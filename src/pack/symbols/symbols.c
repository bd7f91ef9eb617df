// Joins the names in a module's symbol tables with the lines that addr2line finds.
#include "pack/symbols/symbols.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/demangle.h"
#include "base/text.h"
#include "pack/symbols/elf_file.h"
#include "pack/symbols/source_lines.h"

typedef struct {
    elf_file file, debug_file;
    VEC(elf_function) functions; // one for each distinct address, sorted
    VEC(symbol_query) answers;   // in the same order
    source_lines found;
    intern_table *strings;
    place_list *places;
} resolver;

static int compare_addresses(const void *a, const void *b) {
    uint64_t x = ((const elf_function *)a)->address, y = ((const elf_function *)b)->address;
    return (x > y) - (x < y);
}

static status list_addresses(resolver *work, const symbol_query *queries, size_t count) {
    TRY(vec_resize(&work->functions, count));
    elf_function *functions = work->functions.at;
    for (size_t i = 0; i < count; i++) functions[i].address = queries[i].address;
    vec_sort(&work->functions, compare_addresses);
    size_t distinct = 1;
    for (size_t i = 1; i < count; i++)
        if (functions[i].address != functions[distinct - 1].address)
            functions[distinct++] = functions[i];
    work->functions.count = distinct;
    return vec_resize(&work->answers, distinct);
}

static status add_place(resolver *work, const char *function, const char *file, uint32_t line) {
    if (!*function && !*file) return STATUS_OK;
    source_place place = {.line = *file ? line : 0};
    char *name;
    TRY(demangle_qualified(function, &name));
    status result = intern_text(work->strings, name, &place.function);
    free(name);
    TRY(result);
    TRY(intern_text(work->strings, file, &place.file));
    return vec_push(work->places, place);
}

// `symbol` is the function that really holds the address, or NULL.
static status add_places(resolver *work, const char *symbol, const source_line *lines,
                         size_t count) {
    if (!count) return add_place(work, symbol ? symbol : "", "", 0);
    size_t first = work->places->count;
    for (size_t i = 0; i < count; i++) {
        // Where it has no line, addr2line names the nearest symbol, however far away that ended.
        const char *function = lines[i].line || count > 1 ? lines[i].function : "";
        if (i == count - 1 && symbol) function = symbol;
        TRY(add_place(work, function, lines[i].file, lines[i].line));
    }
    // Where it has seen the symbols, binutils gives an innermost inlined static function the name
    // of the function that holds it all. Its file and line are right.
    place_list *places = work->places;
    if (places->count > first + 1 && places->at[first].function == vec_last(places).function)
        places->at[first].function = 0;
    return STATUS_OK;
}

static status join(resolver *work) {
    const source_line *lines = work->found.lines.at;
    size_t next = 0;
    for (size_t i = 0; i < work->functions.count; i++) {
        size_t first_line = next, first_place = work->places->count;
        while (next < work->found.lines.count && lines[next].index == i) next++;
        TRY(add_places(work, work->functions.at[i].name, lines ? lines + first_line : NULL,
                       next - first_line));
        work->answers.at[i] = (symbol_query){work->functions.at[i].address, (uint32_t)first_place,
                                             (uint32_t)(work->places->count - first_place)};
    }
    return STATUS_OK;
}

// binutils trusts the symbol table over the debug information for a function with no linkage name,
// and so misnames an inlined static one. It is therefore shown a copy without symbols. Libraries
// are spared the copying: their inlined functions are nobody's sites.
static status find_lines(resolver *work, const elf_file *file, const char *path,
                         const char **note) {
    enum { LARGEST_COPY_BYTES = 256 << 20 };
    bool is_library = strstr(path, "-packages/") || starts_with(path, "/usr/lib");
    int copy =
        is_library || file->size_bytes > LARGEST_COPY_BYTES ? -1 : elf_copy_without_symbols(file);
    char copy_path[64];
    snprintf(copy_path, sizeof copy_path, "/proc/%d/fd/%d", getpid(), copy);
    // In a new pid namespace, /proc may still be the outer one's.
    struct stat ours, theirs;
    bool usable = copy >= 0 && !fstat(copy, &ours) && !stat(copy_path, &theirs) &&
                  ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
    status result = source_lines_find(usable ? copy_path : path, work->functions.at,
                                      work->functions.count, &work->found, note);
    if (copy >= 0) close(copy);
    return result;
}

static status resolve(resolver *work, const char *path, symbol_query *queries, size_t count,
                      const char **note) {
    TRY(list_addresses(work, queries, count));
    elf_function *functions = work->functions.at;
    size_t distinct = work->functions.count;

    char debug_path[PATH_MAX];
    const char *lines_path = elf_has_lines(&work->file) ? path : NULL;
    if (!lines_path && elf_open_debug_file(&work->file, path, &work->debug_file, debug_path))
        lines_path = debug_path;
    elf_name_functions(&work->file, functions, distinct);
    elf_name_functions(&work->debug_file, functions, distinct);
    if (lines_path)
        TRY(find_lines(work, lines_path == path ? &work->file : &work->debug_file, lines_path,
                       note));
    TRY(join(work));

    for (size_t i = 0; i < count; i++) {
        elf_function wanted = {.address = queries[i].address};
        const elf_function *at =
            bsearch(&wanted, functions, distinct, sizeof wanted, compare_addresses);
        queries[i] = work->answers.at[at - functions];
    }
    return STATUS_OK;
}

static bool begins_with(build_id id, const uint8_t *bytes, size_t size) {
    return !size || (id.size >= size && !memcmp(id.bytes, bytes, size));
}

status symbols_resolve(const char *path, const uint8_t *recorded_id, size_t recorded_id_bytes,
                       symbol_query *queries, size_t count, intern_table *strings,
                       place_list *places, const char **note) {
    *note = NULL;
    for (size_t i = 0; i < count; i++) queries[i].first = queries[i].count = 0;
    if (!count) return STATUS_OK;
    resolver work = {.strings = strings, .places = places};
    status opened = elf_open(path, &work.file), result = STATUS_OK;
    if (opened == STATUS_IO)
        *note = "no names, because the file is gone or cannot be read";
    else if (opened != STATUS_OK)
        *note = "no names, because the file is damaged";
    else if (!begins_with(elf_build_id(&work.file), recorded_id, recorded_id_bytes))
        *note = "no names, because the file has changed since it was loaded";
    else
        result = resolve(&work, path, queries, count, note);
    source_lines_free(&work.found);
    vec_free(&work.answers);
    vec_free(&work.functions);
    elf_close(&work.debug_file);
    elf_close(&work.file);
    return result;
}
