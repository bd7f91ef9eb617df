// Only one kind of file is read, since the others are usually made from it: an export lies beside
// its report, and a combined profile beside its traces. A note names one that may not be.
#include "import/members.h"

#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"

// What else has such a name: settings, metrics, reports and other programs' databases.
typedef enum {
    ONLY_TRACES,
    OFTEN_TRACES, // one that is left out is looked into, and named if it is a trace
    SELDOM_TRACES,
} kind_use;

static const struct {
    const char *suffixes[5];
    kind_use use;
} kinds[] = {
    {{".pt.trace.json", ".pt.trace.json.gz"}, ONLY_TRACES},
    {{".xplane.pb", ".xplane.pb.gz"}, ONLY_TRACES},
    {{".nostall"}, ONLY_TRACES},
    {{".sqlite"}, OFTEN_TRACES},
    {{".nsys-rep", ".qdrep"}, ONLY_TRACES},
    {{".json", ".json.gz"}, SELDOM_TRACES},
    {{".csv", ".csv.gz"}, SELDOM_TRACES},
    {{".pickle", ".pickle.gz", ".pkl", ".pkl.gz"}, SELDOM_TRACES},
    {{NULL}, SELDOM_TRACES}, // RMM's logs under any other name, such as rmm_log.dev0.txt
};

typedef struct {
    size_t kind;       // COUNT_OF(kinds) for none
    size_t stem_bytes; // of the name without its suffix
} member_name;

static member_name parse_name(const char *name) {
    // Hidden files are unfinished copies, or macOS's notes on a file.
    if (*file_name_of(name) == '.') return (member_name){COUNT_OF(kinds), 0};
    for (size_t kind = 0; kind < COUNT_OF(kinds); kind++)
        for (const char *const *suffix = kinds[kind].suffixes; *suffix; suffix++)
            if (ends_with(name, *suffix))
                return (member_name){kind, strlen(name) - strlen(*suffix)};
    return (member_name){COUNT_OF(kinds) - (rmm_device_in_name(name) >= 0), strlen(name)};
}

// Runs at once with one name write FILE.2, FILE.3 and so on. Those are not read, but are named.
static bool is_numbered_profile(const char *name) {
    const char *file = file_name_of(name), *suffix = strstr(file, ".nostall.");
    if (!suffix || *file == '.') return false;
    const char *number = suffix + strlen(".nostall.");
    return *number && !number[strspn(number, "0123456789")];
}

bool member_may_be_a_trace(const char *name) {
    return parse_name(name).kind < COUNT_OF(kinds) || is_numbered_profile(name);
}

// JAX's profiler writes to plugins/profile/DATE/HOST.xplane.pb.
static const char *latest_run(const member_list *members, size_t kind) {
    const char *latest = NULL;
    for (size_t i = 0; i < members->count; i++) {
        const char *name = members->name_of(members->container, i);
        if (parse_name(name).kind == kind && strstr(name, "profile/") &&
            strstr(name, ".xplane.pb") && (!latest || strcmp(name, latest) > 0))
            latest = name;
    }
    return latest;
}

static status import_kind(const import_source *source, const member_list *members, size_t kind,
                          intern_table *stems) {
    const char *latest = latest_run(members, kind);
    for (size_t i = 0; i < members->count; i++) {
        const char *name = members->name_of(members->container, i);
        member_name parsed = parse_name(name);
        if (parsed.kind != kind ||
            (latest && strncmp(name, latest, (size_t)(file_name_of(latest) - latest)) != 0))
            continue;
        size_t count = source->parts->count;
        status result = members->read(source, members->container, i);
        uint32_t stem;
        if (result == STATUS_OK) {
            TRY(intern_bytes(stems, name, parsed.stem_bytes, &stem));
            continue;
        }
        if (kinds[kind].use == ONLY_TRACES || !source->failure->is_foreign) return result;
        parts_truncate(source->parts, count);
        *source->failure = (import_failure){0};
    }
    return STATUS_OK;
}

static bool is_foreign(const import_source *source, const member_list *members, size_t member) {
    import_source probe = *source;
    probe.parts = NULL;
    probe.failure = &(import_failure){0};
    return members->read(&probe, members->container, member) != STATUS_OK &&
           probe.failure->is_foreign;
}

static bool is_left_out(const import_source *source, const member_list *members, size_t member,
                        const intern_table *stems) {
    const char *name = members->name_of(members->container, member);
    member_name parsed = parse_name(name);
    if (parsed.kind == COUNT_OF(kinds)) return is_numbered_profile(name);
    kind_use use = kinds[parsed.kind].use;
    return use != SELDOM_TRACES && !intern_find(stems, name, parsed.stem_bytes) &&
           (use == ONLY_TRACES || !is_foreign(source, members, member));
}

static status note_left_out(const import_source *source, profile *p, const member_list *members,
                            const intern_table *stems) {
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < members->count; i++)
        if (is_left_out(source, members, i, stems) && !count++)
            first = members->name_of(members->container, i);
    if (!count) return STATUS_OK;
    char note[STATUS_MESSAGE_BYTES], more[32] = "";
    if (count > 1) snprintf(more, sizeof more, " and %zu more", count - 1);
    snprintf(note, sizeof note,
             "only the files of one kind and run were read, which leaves out %.500s%s; name the "
             "files to "
             "choose others",
             first, more);
    return profile_add_note(p, note);
}

status members_import(const import_source *source, const member_list *members) {
    part_list *parts = source->parts;
    size_t first = parts->count;
    intern_table stems = {0};
    status result = STATUS_OK;
    for (size_t kind = 0; kind < COUNT_OF(kinds) && result == STATUS_OK && parts->count == first;
         kind++)
        result = import_kind(source, members, kind, &stems);
    if (result == STATUS_OK && parts->count > first)
        result = note_left_out(source, &parts->at[first].p, members, &stems);
    intern_free(&stems);
    return result;
}
