// Symbolises this program's own addresses, also in damaged copies of it.
#include "pack/symbols/symbols.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/numbers.h"
#include "pack/symbols/elf_file.h"
#include "record/stacks/native_stack.h"
#include "stacks/memory_capture.h"
#include "unit/check.h"

static intern_table strings;
static place_list places;
static const char *note;
static uint32_t inner_line, outer_line;
static const module_record *module;
static uint64_t address;

__attribute__((always_inline)) static inline uint32_t inner(native_cache *cache) {
    inner_line = __LINE__ + 1;
    volatile uint32_t id = native_stack_take(cache, 0);
    return id;
}

__attribute__((noinline)) static uint32_t outer(native_cache *cache) {
    outer_line = __LINE__ + 1;
    return inner(cache);
}

static void check_place(size_t index, const char *function, uint32_t line) {
    CHECK(index < places.count);
    CHECK_TEXT(intern_get(&strings, places.at[index].function), function);
    CHECK_EQ(places.at[index].line, line);
    CHECK_TEXT(basename(intern_get(&strings, places.at[index].file)), line ? "symbols_test.c" : "");
}

static symbol_query resolve_one(const char *path, const uint8_t *id) {
    symbol_query query = {address, 7, 7};
    CHECK_OK(
        symbols_resolve(path, id, module->build_id_bytes, &query, 1, &strings, &places, &note));
    return query;
}

static void test_inlined_frames(const char *path) {
    symbol_query queries[] = {
        {.address = UINT64_MAX}, {.address = address}, {.address = 1}, {.address = address}};
    CHECK_OK(symbols_resolve(path, module->build_id, module->build_id_bytes, queries,
                             COUNT_OF(queries), &strings, &places, &note));
    CHECK(!note);
    CHECK_EQ(queries[0].count + queries[2].count, 0);
    for (size_t i = 1; i < COUNT_OF(queries); i += 2) {
        CHECK_EQ(queries[i].address, address);
        CHECK_EQ(queries[i].count, 2);
        check_place(queries[i].first, "inner", inner_line);
        check_place(queries[i].first + 1, "outer", outer_line);
    }
}

static void test_wrong_file_gives_no_names(const char *path) {
    const uint8_t other_id[CAPTURE_BUILD_ID_MAX_BYTES] = {1};
    CHECK_EQ(resolve_one(path, other_id).count, 0);
    CHECK(note && strstr(note, "changed"));
    CHECK_EQ(resolve_one("/no/such/file", module->build_id).count, 0);
    CHECK(note && strstr(note, "gone"));
    CHECK_EQ(resolve_one("/", module->build_id).count, 0);
    CHECK(note && strstr(note, "damaged"));
}

static void test_names_without_addr2line(const char *path) {
    symbol_query query = resolve_one(path, module->build_id);
    CHECK(note && strstr(note, "install binutils"));
    CHECK_EQ(query.count, 1);
    check_place(query.first, "outer", 0);
}

// Sets each word of the file's header and section table to extremes in turn.
static void test_damaged_files(const char *path) {
    elf_file file;
    CHECK_OK(elf_open(path, &file));
    char copy_path[] = "/tmp/nostall-symbols-XXXXXX";
    int copy = mkstemp(copy_path);
    CHECK(copy >= 0 && write(copy, file.bytes, file.size_bytes) == (ssize_t)file.size_bytes);
    size_t table = (size_t)((const uint8_t *)file.sections - file.bytes), lost = 0, tried = 0;
    const uint32_t extremes[] = {UINT32_MAX, 1, (uint32_t)file.size_bytes - 8};
    for (size_t at = 0; at + 4 <= file.size_bytes;
         at = at + 4 == sizeof(Elf64_Ehdr) ? table : at + 4) {
        for (size_t i = 0; i < COUNT_OF(extremes); i++, tried++) {
            CHECK(pwrite(copy, &extremes[i], 4, (off_t)at) == 4);
            lost += !resolve_one(copy_path, module->build_id).count;
        }
        CHECK(pwrite(copy, file.bytes + at, 4, (off_t)at) == 4);
    }
    CHECK(lost > 0 && lost < tried / 2);
    for (size_t size = file.size_bytes / 2; size; size /= 2) {
        CHECK(ftruncate(copy, (off_t)size - 1) == 0);
        CHECK_EQ(resolve_one(copy_path, module->build_id).count, 0);
        CHECK(note && strstr(note, "damaged"));
    }
    close(copy);
    unlink(copy_path);
    elf_close(&file);
}

int main(void) {
    native_cache *cache = native_cache_create();
    const native_stack_record *stack = defined_record(outer(cache));
    native_cache_destroy(cache);
    CHECK(stack);
    address = stack->frames[0].address;
    module = defined_record(stack->frames[0].module);
    CHECK(module && module->build_id_bytes);
    const char *path = defined_string(module->path);

    test_inlined_frames(path);
    test_wrong_file_gives_no_names(path);
    CHECK(setenv("PATH", "/no/such/folder", 1) == 0);
    test_names_without_addr2line(path);
    test_damaged_files(path);
    vec_free(&places);
    intern_free(&strings);
    return 0;
}
