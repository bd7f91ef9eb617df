// Opens an export, and selects columns by name.
#include "import/nsight/database.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "base/progress.h"
#include "profile/file.h"

// A global id has 24 bits for the thread, 24 for the process, and the machine above them.
enum { ID_BITS = 24, ID_MASK = (1 << ID_BITS) - 1, SQL_BYTES = 1024 };

static status damaged(const nsight_export *x) {
    return FAIL(STATUS_BAD_INPUT, "SQLite finds it damaged (%s); copy or export it again",
                libsqlite.sqlite3_errmsg(x->database));
}

static status each_row(nsight_export *x, const char *sql, status (*read)(nsight_row r)) {
    nsight_row r = {x, NULL};
    if (libsqlite.sqlite3_prepare_v2(x->database, sql, -1, &r.row, NULL) != LIBSQLITE_OK)
        return damaged(x);
    status result = STATUS_OK;
    int outcome = LIBSQLITE_DONE;
    while (result == STATUS_OK && (outcome = libsqlite.sqlite3_step(r.row)) == LIBSQLITE_ROW)
        result = read(r);
    if (result == STATUS_OK && outcome != LIBSQLITE_DONE) result = damaged(x);
    libsqlite.sqlite3_finalize(r.row);
    return result;
}

static status add_table(nsight_row r) {
    uint32_t id;
    return intern_text(&r.x->tables, nsight_text(r, 0), &id);
}

static status add_string(nsight_row r) {
    uint32_t id;
    TRY(intern_text(&r.x->strings, nsight_text(r, 1), &id));
    return id ? map_put(&r.x->string_ids, (uint64_t)nsight_number(r, 0), id) : STATUS_OK;
}

// The header gives the size of a page, and how many there are. SQLite notices missing ones only if
// it comes to need them.
static status check_size(const char *path) {
    uint8_t header[100];
    struct stat found;
    FILE *file = fopen(path, "re");
    if (!file) return FAIL(STATUS_IO, "%s", strerror(errno));
    bool is_whole =
        fread(header, 1, sizeof header, file) == sizeof header && !fstat(fileno(file), &found);
    fclose(file);
    if (is_whole) {
        int64_t page_bytes = header[16] << 8 | header[17] << 16, pages = 0;
        for (size_t i = 28; i < 32; i++) pages = pages << 8 | header[i];
        bool count_is_valid = !memcmp(header + 24, header + 92, 4);
        if (!count_is_valid || found.st_size >= pages * page_bytes) return STATUS_OK;
    }
    return FAIL(STATUS_BAD_INPUT, "it is cut short; copy it again, or let nsys export finish");
}

status nsight_open(nsight_export *x, const char *path) {
    TRY(check_size(path));
    TRY(libsqlite_load());
    // As an immutable file it needs no lock and no journal, so it may lie in a read-only folder.
    char uri[3 * PATH_MAX + 32], *to = stpcpy(uri, "file:");
    for (const char *at = path; *at && at < path + PATH_MAX; at++)
        to += sprintf(to, "%%%02X", (uint8_t)*at);
    stpcpy(to, "?immutable=1");
    int flags = LIBSQLITE_READONLY | LIBSQLITE_URI | LIBSQLITE_NOMUTEX;
    if (libsqlite.sqlite3_open_v2(uri, &x->database, flags, NULL) != LIBSQLITE_OK)
        return damaged(x);
    // Views and virtual tables could compute without end.
    TRY(each_row(x, "SELECT lower(name) FROM sqlite_master WHERE type = 'table' AND rootpage > 0",
                 add_table));
    return nsight_read(x, &(nsight_reader){"StringIds", "!id !value", add_string, NULL}, 1);
}

void nsight_close(nsight_export *x) {
    if (x->database) libsqlite.sqlite3_close(x->database);
    intern_free(&x->tables);
    intern_free(&x->strings);
    map *maps[] = {&x->string_ids,   &x->callchains, &x->domains,  &x->working_streams,
                   &x->stream_kinds, &x->gpus,       &x->variables};
    for (size_t i = 0; i < COUNT_OF(maps); i++) map_free(maps[i]);
}

bool nsight_has_table(const nsight_export *x, const char *table) {
    char lower[SQL_BYTES];
    size_t size = 0;
    for (; table[size]; size++) lower[size] = (char)tolower((unsigned char)table[size]);
    return intern_find(&x->tables, lower, size);
}

static bool has_column(sqlite3_stmt *all, const char *name, size_t size) {
    for (int i = 0; i < libsqlite.sqlite3_column_count(all); i++) {
        const char *column = libsqlite.sqlite3_column_name(all, i);
        if (column && !strncasecmp(column, name, size) && !column[size]) return true;
    }
    return false;
}

static status write_select(const nsight_reader *reader, sqlite3_stmt *all, char sql[SQL_BYTES]) {
    char *to = stpcpy(sql, "SELECT");
    for (const char *at = reader->columns; *at; at += strspn(at, " ")) {
        bool is_needed = *at == '!';
        at += is_needed;
        int size = (int)strcspn(at, " ");
        bool is_there = has_column(all, at, (size_t)size);
        if (is_needed && !is_there)
            return FAIL(STATUS_BAD_INPUT,
                        "its table %s has no column %.*s; export it again with nsys export --type "
                        "sqlite",
                        reader->table, size, at);
        to += sprintf(to, is_there ? " [%.*s]," : " NULL AS [%.*s],", size, at);
        at += size;
    }
    sprintf(to - 1, " FROM %s %s", reader->table, reader->ending ? reader->ending : "");
    return STATUS_OK;
}

status nsight_read(nsight_export *x, const nsight_reader *readers, size_t count) {
    for (const nsight_reader *reader = readers; reader < readers + count; reader++) {
        if (!nsight_has_table(x, reader->table)) continue;
        progress_show("Reading", reader - readers, (int64_t)count);
        char sql[SQL_BYTES];
        snprintf(sql, sizeof sql, "SELECT * FROM %s", reader->table);
        sqlite3_stmt *all;
        if (libsqlite.sqlite3_prepare_v2(x->database, sql, -1, &all, NULL) != LIBSQLITE_OK)
            return damaged(x);
        status result = write_select(reader, all, sql);
        libsqlite.sqlite3_finalize(all);
        TRY(result);
        TRY(each_row(x, sql, reader->read));
    }
    return STATUS_OK;
}

const char *nsight_text(nsight_row r, int column) {
    const char *text = (const char *)libsqlite.sqlite3_column_text(r.row, column);
    return text ? text : "";
}

const char *nsight_string(nsight_row r, int column) {
    if (nsight_is_null(r, column)) return "";
    return intern_get(&r.x->strings, map_get(&r.x->string_ids, (uint64_t)nsight_number(r, column)));
}

status nsight_intern(nsight_export *x, const char *text, size_t size, uint32_t *id) {
    return intern_bytes(
        &x->b.p->strings, text,
        strnlen(text, size < PROFILE_MAX_STRING_BYTES ? size : PROFILE_MAX_STRING_BYTES), id);
}

status nsight_process(nsight_row r, int column, uint32_t *process) {
    uint32_t pid = (uint64_t)nsight_number(r, column) >> ID_BITS & ID_MASK;
    return builder_process(&r.x->b, pid, pid, process);
}

status nsight_thread(nsight_row r, int column, uint32_t *thread) {
    uint64_t id = (uint64_t)nsight_number(r, column);
    *thread = map_get(&r.x->b.threads, id);
    if (*thread) return STATUS_OK;
    uint32_t process;
    TRY(nsight_process(r, column, &process));
    return builder_thread(&r.x->b, process, id, id & ID_MASK, thread);
}
