// Finds the traces in a zip, and imports each from a temporary copy.
// The layout is that of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
#include <errno.h>
#include <string.h>

#include "base/numbers.h"
#include "base/sort.h"
#include "base/text.h"
#include "import/members.h"
#include "import/scratch.h"

enum { END_BYTES = 22, LOCATOR_BYTES = 20, END64_BYTES = 56, ENTRY_BYTES = 46, LOCAL_BYTES = 30 };
enum { STORED = 0, DEFLATED = 8, ENCRYPTED = 1, ZIP64_FIELD = 1 };
enum { FIELD_MAX_BYTES = 65535, MAX_MEMBERS = 1 << 22, NAME_BYTES = 512 };

typedef struct {
    int64_t offset;
    uint64_t size_bytes, packed_bytes;
    uint32_t checksum;
    uint16_t flags, method;
    char name[NAME_BYTES];
} member;

typedef struct {
    FILE *file;
    VEC(member) members;
    bool is_spreadsheet, has_jax_trace, has_jax_dump, has_tables;
    uint8_t bytes[ENTRY_BYTES + 3 * FIELD_MAX_BYTES];
} archive;

#define DAMAGED() FAIL(STATUS_BAD_INPUT, "the zip is cut short or damaged; copy it again")

static uint64_t number_at(const uint8_t *at, size_t size) {
    uint64_t value = 0;
    while (size--) value = value << 8 | at[size];
    return value;
}

static bool read_at(archive *z, int64_t offset, size_t size, const char *signature) {
    return !fseeko(z->file, offset, SEEK_SET) && fread(z->bytes, 1, size, z->file) == size &&
           !memcmp(z->bytes, signature, strlen(signature));
}

static status find_directory(archive *z, int64_t *offset, uint64_t *count) {
    int64_t file_bytes = fseeko(z->file, 0, SEEK_END) ? 0 : ftello(z->file);
    int64_t tail_bytes = min64(file_bytes, END_BYTES + FIELD_MAX_BYTES),
            at = tail_bytes - END_BYTES;
    if (at < 0 || !read_at(z, file_bytes - tail_bytes, (size_t)tail_bytes, "")) return DAMAGED();
    while (at >= 0 && memcmp(z->bytes + at, "PK\x05\x06", 4) != 0) at--;
    if (at < 0) return DAMAGED();
    *count = number_at(z->bytes + at + 10, 2);
    *offset = (int64_t)number_at(z->bytes + at + 16, 4);
    if (!read_at(z, file_bytes - tail_bytes + at - LOCATOR_BYTES, LOCATOR_BYTES, "PK\x06\x07"))
        return STATUS_OK;
    if (!read_at(z, (int64_t)number_at(z->bytes + 8, 8), END64_BYTES, "PK\x06\x06"))
        return DAMAGED();
    *count = number_at(z->bytes + 32, 8);
    *offset = (int64_t)number_at(z->bytes + 48, 8);
    return STATUS_OK;
}

// The sizes that did not fit in 32 bits follow each other in an extra field.
static void widen(uint64_t *values, size_t count, const uint8_t *at, const uint8_t *end) {
    while (end - at >= 4 && number_at(at, 2) != ZIP64_FIELD)
        at += min64(4 + (int64_t)number_at(at + 2, 2), end - at);
    if (end - at < 4) return;
    at += 4;
    for (size_t i = 0; i < count && end - at >= 8; i++) {
        if (values[i] != UINT32_MAX) continue;
        values[i] = number_at(at, 8);
        at += 8;
    }
}

static status read_entry(archive *z) {
    const uint8_t *entry = z->bytes;
    if (fread(z->bytes, 1, ENTRY_BYTES, z->file) != ENTRY_BYTES || memcmp(entry, "PK\1\2", 4) != 0)
        return DAMAGED();
    size_t name_bytes = number_at(entry + 28, 2), extra_bytes = number_at(entry + 30, 2);
    size_t rest_bytes = name_bytes + extra_bytes + number_at(entry + 32, 2);
    if (fread(z->bytes + ENTRY_BYTES, 1, rest_bytes, z->file) != rest_bytes) return DAMAGED();
    const uint8_t *extra = entry + ENTRY_BYTES + name_bytes;
    uint64_t wide[] = {number_at(entry + 24, 4), number_at(entry + 20, 4),
                       number_at(entry + 42, 4)};
    widen(wide, COUNT_OF(wide), extra, extra + extra_bytes);
    member m = {.offset = (int64_t)wide[2],
                .size_bytes = wide[0],
                .packed_bytes = wide[1],
                .checksum = (uint32_t)number_at(entry + 16, 4),
                .flags = (uint16_t)number_at(entry + 8, 2),
                .method = (uint16_t)number_at(entry + 10, 2)};
    size_t kept = name_bytes < NAME_BYTES ? name_bytes : NAME_BYTES - 1;
    memcpy(m.name, extra - kept, kept);
    z->is_spreadsheet |= !strcmp(m.name, "xl/workbook.xml") || !strcmp(m.name, "content.xml");
    z->has_jax_trace |= strstr(m.name, ARCHIVE_TRACE) != NULL;
    z->has_tables |= ends_with(m.name, ".parquet");
    z->has_jax_dump |= starts_with(m.name, "dump/module_");
    return member_may_be_a_trace(m.name) ? vec_push(&z->members, m) : STATUS_OK;
}

static status extract(archive *z, const member *m, const scratch_file *to) {
    if (m->flags & ENCRYPTED || (m->method != STORED && m->method != DEFLATED))
        return FAIL(STATUS_BAD_INPUT, "its %s is %s; unzip it first", m->name,
                    m->flags & ENCRYPTED ? "encrypted" : "compressed in an unusual way");
    if (m->packed_bytes > PROFILE_MAX_BYTES || !read_at(z, m->offset, LOCAL_BYTES, "PK\3\4") ||
        fseeko(z->file, (off_t)(number_at(z->bytes + 26, 2) + number_at(z->bytes + 28, 2)),
               SEEK_CUR))
        return DAMAGED();
    stream packed, inflated = {0}, *bytes = m->method == DEFLATED ? &inflated : &packed;
    stream_open_file(&packed, z->file, (int64_t)m->packed_bytes);
    status result = bytes == &packed ? STATUS_OK : stream_open_inflated(&inflated, &packed, false);
    uint32_t checksum = 0;
    if (result == STATUS_OK) result = scratch_fill(to, bytes, &checksum);
    if (result == STATUS_OK &&
        (checksum != m->checksum || (uint64_t)bytes->pulled_bytes != m->size_bytes))
        result = DAMAGED();
    stream_close(&inflated);
    stream_close(&packed);
    return result;
}

static const char *name_of(const void *container, size_t number) {
    return ((const archive *)container)->members.at[number].name;
}

static status import_member(const import_source *source, void *container, size_t number) {
    archive *z = container;
    const member *m = &z->members.at[number];
    char name[PATH_MAX + NAME_BYTES];
    snprintf(name, sizeof name, "%s:%s", source->name, m->name);
    scratch_file copy;
    status result = scratch_open(&copy, "member");
    if (result == STATUS_OK) result = extract(z, m, &copy);
    if (result == STATUS_OK) result = import_path(source, copy.path, name);
    scratch_close(&copy);
    return result;
}

static status import_members(const import_source *source, archive *z) {
    int64_t offset;
    uint64_t count;
    TRY(find_directory(z, &offset, &count));
    if (count > MAX_MEMBERS)
        return FAIL(STATUS_BAD_INPUT, "the zip has more than %d members; unzip it first",
                    MAX_MEMBERS);
    if (fseeko(z->file, offset, SEEK_SET)) return DAMAGED();
    for (uint64_t i = 0; i < count; i++) TRY(read_entry(z));
    TRY(vec_sort_by_key(&z->members));
    if (z->is_spreadsheet) return FAIL(STATUS_BAD_INPUT, "it is a spreadsheet; save it as CSV");
    // Members that overlap would let a small zip be unpacked over and over.
    for (const member *m = z->members.at; m && m + 1 < z->members.at + z->members.count; m++)
        if ((uint64_t)(m[1].offset - m->offset) <= m->packed_bytes) return DAMAGED();
    if (z->has_jax_trace) return import_archive(source);
    size_t before = source->parts->count;
    TRY(members_import(source, &(member_list){z->members.count, name_of, import_member, z}));
    if (source->parts->count > before) return STATUS_OK;
    if (z->has_jax_dump)
        return FAIL(STATUS_BAD_INPUT, "the archive lacks " ARCHIVE_TRACE
                                      "; see whether nsys-jax ended with an error");
    return FAIL(STATUS_BAD_INPUT,
                "the zip holds no .nsys-rep, .sqlite, .nostall, .xplane.pb, .json, .csv or .pickle "
                "file that is a trace; %s",
                z->has_tables ? "read exported Parquet tables with nostall.load"
                              : "unzip it and name the trace");
}

status import_zip(const import_source *source) {
    archive *z = calloc(1, sizeof *z);
    if (!z) return FAIL_NO_MEMORY();
    z->file = fopen(source->path, "re");
    status result = z->file ? import_members(source, z) : FAIL(STATUS_IO, "%s", strerror(errno));
    if (z->file) fclose(z->file);
    vec_free(&z->members);
    free(z);
    return result;
}
