// The recorder is built against one CUPTI and loads whichever the program has, so all that it reads
// must be the same in every version. Records and enumerators are listed in cupti/layout.c.
//
// Callback ids, arguments and prototypes are taken from the recorder's own tables and compared as
// the headers' text, since an old header has no name for a new call and needs an old cuda.h.
#include "base/numbers.h"
#include "driver/cupti_library.h"
#include "record/traced_calls.h"
#include "unit/cupti/layout.h"
#include "unit/support/printed.h"

cupti_layout cupti_layouts[MAX_CUPTI_LAYOUTS];

static const cupti_layout *const own = &cupti_layouts[0];

static void compare_facts(const cupti_layout *other) {
    for (size_t i = 0; i < own->fact_count; i++) {
        cupti_fact want = own->facts[i], got = other->facts[i];
        if (got.value == NOT_IN_THIS_VERSION) {
            printf("CUPTI %u has no %s\n", other->version, got.name);
            continue;
        }
        CHECK_THAT(got.value == want.value && got.size_bytes == want.size_bytes,
                   "%s is %lld (%zu bytes) in CUPTI %u, not %lld (%zu bytes)", got.name, got.value,
                   got.size_bytes, other->version, want.value, want.size_bytes);
    }
}

// The text of the headers that matter, without white space. The caller frees it.
static char *read_headers(const cupti_layout *layout) {
    static const char *const names[] = {"cupti_driver_cbid.h", "generated_cuda_meta.h",
                                        "cupti_activity.h",    "cupti_callbacks.h",
                                        "cupti_result.h",      "cupti_version.h"};
    printed all;
    FILE *out = printed_begin(&all);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", layout->folder, names[i]);
        FILE *file = fopen(path, "re");
        CHECK_THAT(file, "cannot open %s", path);
        for (int c; (c = getc(file)) != EOF;)
            if (c > ' ') putc(c, out);
        fclose(file);
    }
    printed_end(&all);
    return all.text;
}

typedef struct {
    char text[1024];
} excerpt;

// What lies between `before`, `name` and `after` in a row, and the next `end`. Empty if nothing.
static excerpt find(const char *headers, const char *before, const char *name, const char *after,
                    const char *end) {
    excerpt start, found = {""};
    snprintf(start.text, sizeof start.text, "%s%.200s%s", before, name, after);
    const char *at = strstr(headers, start.text);
    if (!at) return found;
    at += strlen(start.text);
    snprintf(found.text, sizeof found.text, "%.*s", (int)strcspn(at, end), at);
    return found;
}

static excerpt name_of_callback(const char *headers, unsigned id) {
    char value[32];
    snprintf(value, sizeof value, "=%u,", id);
    const char *end = strstr(strstr(headers, "CUPTI_DRIVER_TRACE_CBID_INVALID"), value);
    CHECK(end);
    const char *start = end;
    while (start[-1] != ',') start--;
    start += strlen("CUPTI_DRIVER_TRACE_CBID_");
    excerpt name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)(end - start), start);
    return name;
}

static void compare_callbacks(const char *ours, const char *theirs, unsigned version) {
    unsigned long size =
        strtoul(find(theirs, "CUPTI_DRIVER_TRACE_CBID_", "SIZE", "=", ",").text, NULL, 10);
    size_t with_arguments = 0;
    for (unsigned id = 0; id < COUNT_OF(traced_calls); id++) {
        if (!traced_calls[id].name) continue;
        excerpt name = name_of_callback(ours, id);
        if (id >= size) {
            printf("CUPTI %u has no %s\n", version, name.text);
            continue;
        }
        excerpt other_name = name_of_callback(theirs, id);
        CHECK_THAT(!strcmp(other_name.text, name.text), "callback %u is %s in CUPTI %u, not %s", id,
                   other_name.text, version, name.text);
        excerpt want = find(ours, "struct", name.text, "_params_st{", "}");
        excerpt got = find(theirs, "struct", name.text, "_params_st{", "}");
        // The headers leave out the arguments of a few superseded calls.
        if (!*want.text || !*got.text) continue;
        CHECK_THAT(!strcmp(got.text, want.text), "%s takes {%s} in CUPTI %u, not {%s}", name.text,
                   got.text, version, want.text);
        with_arguments++;
    }
    CHECK_THAT(with_arguments >= 100, "only %zu calls' arguments were found", with_arguments);
}

static void compare_function(const char *ours, const char *theirs, unsigned version,
                             const char *name) {
    excerpt want = find(ours, "CUptiResultCUPTIAPI", name, "(", ")");
    excerpt got = find(theirs, "CUptiResultCUPTIAPI", name, "(", ")");
    CHECK_THAT(*want.text && !strcmp(got.text, want.text), "%s takes (%s) in CUPTI %u, not (%s)",
               name, got.text, version, want.text);
}

int main(void) {
    if (!cupti_layouts[1].folder) {
        puts("skipped: give CMake other versions' headers in NOSTALL_OTHER_CUPTI_INCLUDES");
        return EXIT_SKIPPED;
    }
    char *ours = read_headers(own);
    for (size_t i = 1; i < MAX_CUPTI_LAYOUTS && cupti_layouts[i].folder; i++) {
        const cupti_layout *other = &cupti_layouts[i];
        CHECK_THAT(other->version != own->version, "%s is not another version", other->folder);
        char *theirs = read_headers(other);
        compare_facts(other);
        compare_callbacks(ours, theirs, other->version);
#define X(name) compare_function(ours, theirs, other->version, #name);
        CUPTI_FUNCTIONS(X)
#undef X
        free(theirs);
    }
    free(ours);
    return 0;
}
