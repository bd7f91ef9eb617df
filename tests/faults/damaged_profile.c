// Every truncation of a real profile, and seeded corruptions, through the door that commands use.
// Each is refused in one line, or read as it was. Behind a repaired checksum it may also be read as
// another valid profile, which must then get through the analysis and the reports.
//   faults_damaged_profile PROFILE [SEED]
#include "base/libzstd.h"
#include "base/numbers.h"
#include "import/import.h"
#include "profile/file.h"
#include "profile/schema.h"
#include "report/json.h"
#include "report/memory_csv.h"
#include "report/text.h"
#include "unit/check.h"
#include "unit/support/seeded.h"

enum { CORRUPTIONS = 10000, BODY_STRIDE = 13 };
enum { MOST_BYTES = 1 << 16, HEADER_BYTES = sizeof(profile_file_header) };

typedef struct {
    size_t size;
    uint8_t at[MOST_BYTES];
} bytes;

static bytes file, body, changed, repaired;
static profile original;
static char attempt[64];

static void copy(bytes *to, const bytes *from, size_t size) {
    memcpy(to->at, from->at, to->size = size);
}

// False when it is refused. Otherwise the caller frees `parts`.
static bool load(part_list *parts, bytes *given) {
    FILE *in = given->size ? fmemopen(given->at, given->size, "r") : fopen("/dev/null", "re");
    CHECK(in);
    *parts = (part_list){0};
    status result = import_file(parts, in, NULL, "x.nostall");
    CHECK(!fclose(in));
    if (result == STATUS_OK) return true;
    const char *message = status_message();
    CHECK_THAT(result == STATUS_BAD_INPUT && strstr(message, "x.nostall") &&
                   strstr(message, "; ") && !strchr(message, '\n'),
               "%s: \"%s\" should name the file and a remedy", attempt, message);
    parts_free(parts);
    return false;
}

static bool is_original(const profile *p) {
    if (intern_count(&p->strings) != intern_count(&original.strings)) return false;
    for (uint32_t id = 0; id < intern_count(&p->strings); id++)
        if (strcmp(profile_text(p, id), profile_text(&original, id)) != 0) return false;
    for (const table_schema *table = tables; table < tables + TABLE_COUNT; table++) {
        any_rows a = table_rows(p, table), b = table_rows(&original, table);
        if (a.count != b.count || memcmp(a.at, b.at, a.count * table->row_bytes) != 0) return false;
    }
    return true;
}

// A file with that body and a true checksum.
static bytes *repair(const bytes *inside) {
    static ZSTD_CCtx *compressor;
    if (!compressor) {
        compressor = libzstd.ZSTD_createCCtx();
        libzstd.ZSTD_CCtx_setParameter(compressor, LIBZSTD_LEVEL, -100);
        libzstd.ZSTD_CCtx_setParameter(compressor, LIBZSTD_CHECKSUM, 1);
    }
    copy(&repaired, &file, HEADER_BYTES);
    libzstd_input input = {inside->at, inside->size, 0};
    libzstd_output output = {repaired.at, MOST_BYTES, HEADER_BYTES};
    CHECK_EQ(libzstd.ZSTD_compressStream2(compressor, &output, &input, LIBZSTD_END_FRAME), 0);
    repaired.size = output.pos;
    return &repaired;
}

static void corrupt(bytes *b, seeded *r) {
    static const uint32_t edges[] = {0, 1, 0xFF, 0xFFFF, (1U << 30) - 1, INT32_MAX, UINT32_MAX};
    size_t place = draw_below(r, b->size), after = b->size - place;
    size_t run = (size_t)draw_between(r, 1, min64(32, (int64_t)after));
    switch (draw_below(r, 8)) {
    case 0: memset(b->at + place, draw_chance(r, 50) ? 0 : 0xFF, run); break;
    case 1: memmove(b->at + place, b->at + draw_below(r, b->size - run + 1), run); break;
    case 2:
        memcpy(b->at + place, &edges[draw_below(r, COUNT_OF(edges))], after < 4 ? after : 4);
        break;
    case 3:
        memmove(b->at + place, b->at + place + run, after - run);
        b->size -= run;
        break;
    case 4:
        memmove(b->at + place + run, b->at + place, after);
        b->size += run;
        break;
    case 5: b->at[place] = (uint8_t)draw_bits(r); break;
    default: b->at[place] ^= 1U << draw_below(r, 8); break;
    }
}

static void report_on(const profile *p, FILE *out) {
    analysis a;
    CHECK_THAT(profile_validate(p) == STATUS_OK && analyse(&a, p, NULL) == STATUS_OK, "%s: %s",
               attempt, status_message());
    CHECK_OK(report_text(out, &a, 10));
    report_json(out, &a);
    analysis_free(&a);
    CHECK_OK(analyse_memory(&a, p, NULL));
    CHECK_OK(report_memory_text(out, &a, 10));
    CHECK_OK(report_memory_csv(out, &a, RAFT_MERGED, MILLISECOND_NS));
    analysis_free(&a);
}

static void test_truncations(void) {
    part_list parts;
    for (size_t size = 0; size < file.size; size++) {
        snprintf(attempt, sizeof attempt, "the file cut to %zu bytes", size);
        copy(&changed, &file, size);
        CHECK_THAT(!load(&parts, &changed), "%s was read", attempt);
    }
    for (size_t size = 0; size < body.size; size += BODY_STRIDE) {
        snprintf(attempt, sizeof attempt, "the body cut to %zu bytes", size);
        copy(&changed, &body, size);
        CHECK_THAT(!load(&parts, repair(&changed)), "%s was read", attempt);
    }
}

// Half are of the file, and half of its body.
static void test_corruptions(seeded *r) {
    FILE *out = fopen("/dev/null", "we");
    CHECK(out);
    int refused_inside = 0, altered = 0;
    for (int i = 0; i < CORRUPTIONS; i++) {
        snprintf(attempt, sizeof attempt, "corruption %d", i);
        bool is_inside = i % 2;
        copy(&changed, is_inside ? &body : &file, is_inside ? body.size : file.size);
        do corrupt(&changed, r);
        while (draw_chance(r, 20));
        part_list parts;
        if (!load(&parts, is_inside ? repair(&changed) : &changed)) {
            refused_inside += is_inside;
            continue;
        }
        if (!is_original(&parts.at[0].p)) {
            CHECK_THAT(is_inside, "%s changed the profile unnoticed", attempt);
            report_on(&parts.at[0].p, out);
            altered++;
        }
        parts_free(&parts);
    }
    // Otherwise the repair does not work, or the corruptions do not reach both ends of the parser.
    CHECK_THAT(altered > CORRUPTIONS / 20 && refused_inside > CORRUPTIONS / 20,
               "%d were read and %d refused", altered, refused_inside);
    CHECK(!fclose(out));
}

static void read_original(const char *path) {
    FILE *in = fopen(path, "re");
    CHECK(in);
    file.size = fread(file.at, 1, MOST_BYTES / 2, in);
    CHECK(feof(in) && !fseek(in, 0, SEEK_SET));
    CHECK_OK(profile_init(&original));
    CHECK_OK(profile_read(&original, in, path));
    CHECK(!fclose(in));
    ZSTD_DCtx *decompressor = libzstd.ZSTD_createDCtx();
    body.size = libzstd.ZSTD_decompressDCtx(decompressor, body.at, MOST_BYTES / 2,
                                            file.at + HEADER_BYTES, file.size - HEADER_BYTES);
    CHECK(!libzstd.ZSTD_isError(body.size));
    libzstd.ZSTD_freeDCtx(decompressor);
    part_list parts;
    CHECK(load(&parts, repair(&body)) && is_original(&parts.at[0].p));
    parts_free(&parts);
}

int main(int argc, char **argv) {
    CHECK(argc > 1);
    read_original(argv[1]);
    test_truncations();
    test_corruptions(&(seeded){argc > 2 ? strtoull(argv[2], NULL, 10) : 0});
    profile_free(&original);
    return 0;
}
