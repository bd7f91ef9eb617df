// Goes by the first tables of a profile, which are quick to read however large it is.
#include "cli/saved_profile.h"

#include <errno.h>

#include "base/numbers.h"
#include "base/text.h"
#include "profile/file.h"

// Follows the version in the column `writer`. With one recording as their input, `combine` and
// `report --save` write a profile that differs from it in nothing else.
#define COPY_MARK " copy"

// A larger profile is taken to have something in it, and is not read to the end to make sure.
#define EMPTY_MAX_BYTES MIB

typedef struct {
    bool is_profile, is_run, is_block, is_derived;
    found_file run;
} description;

bool run_went_wrong(const profile *p) {
    return profile_run(p)->exit_status || p->kernels.count == 1;
}

static description describe(FILE *file, bool reads_all) {
    description d = {0};
    profile p;
    if (profile_init(&p) == STATUS_OK &&
        (reads_all ? profile_read : profile_read_head)(&p, file, "") == STATUS_OK) {
        const run_row *run = profile_run(&p);
        bool is_recording = !profile_is_imported(&p) && p.files.count == 1;
        bool started_late = vec_last(&p.processes).flags & PROCESS_STARTED_LATE;
        d = (description){
            .is_profile = true,
            .is_run = is_recording && !started_late,
            .is_block = is_recording && started_late,
            .is_derived = !is_recording || ends_with(profile_text(&p, run->writer), COPY_MARK),
            .run = {FOUND_RUN,
                    run->start_unix_ns,
                    run->ended,
                    reads_all && profile_is_empty(&p),
                    reads_all ? run_went_wrong(&p) : run->exit_status != 0,
                    {.rank = run->rank}},
        };
        SET_TEXT(d.run.place.job, "%s", profile_text(&p, run->job));
    }
    profile_free(&p);
    return d;
}

static bool is_run(FILE *file) {
    return describe(file, false).is_run;
}

static bool is_block(FILE *file) {
    return describe(file, false).is_block;
}

static bool is_derived(FILE *file) {
    return describe(file, false).is_derived;
}

static bool is_profile(FILE *file) {
    return describe(file, false).is_profile;
}

const output_kind run_output = {"a profile from nostall run", is_run};
const output_kind block_output = {"a profile from nostall.profile()", is_block};
const output_kind derived_output = {"a profile from combine or report --save", is_derived};
const output_kind any_profile_output = {"a profile", is_profile};

status save_derived(profile *p, const char *path, const output_kind *replaces) {
    if (p->runs.count == 1) TRY(vec_resize(&p->runs, 2));
    TRY(intern_text(&p->strings, NOSTALL_VERSION COPY_MARK, &vec_last(&p->runs).writer));
    return profile_save(p, path, replaces);
}

found_file look_for_run(const char *path) {
    const found_file nothing = {.kind = FOUND_NOTHING}, other = {.kind = FOUND_OTHER};
    struct stat found;
    if (stat(path, &found)) return errno == ENOENT ? nothing : other;
    if (!S_ISREG(found.st_mode)) return other;
    if (!found.st_size) return nothing;
    FILE *file = fopen(path, "re");
    if (!file) return other;
    description d = describe(file, found.st_size < EMPTY_MAX_BYTES);
    fclose(file);
    return d.is_run ? d.run : other;
}
