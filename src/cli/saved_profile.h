// Tells which command wrote the profile in a file, so that no other command replaces it. A
// recording cannot be made again, whereas a combined or converted profile can.
#pragma once

#include "base/launcher.h"
#include "base/output_file.h"
#include "profile/profile.h"

extern const output_kind run_output;     // a recording of `nostall run`, or a copy of one
extern const output_kind block_output;   // a recording of `nostall.profile()`, or a copy of one
extern const output_kind derived_output; // what `combine` and `report --save` write
extern const output_kind any_profile_output;

// Saves what was read from other files, marked so that it fits derived_output.
status save_derived(profile *p, const char *path, const output_kind *replaces);

typedef enum {
    FOUND_NOTHING, // no file, or one of no bytes
    FOUND_RUN,     // what fits run_output
    FOUND_OTHER,
} found_kind;

// The members after the first are set for FOUND_RUN only.
typedef struct {
    found_kind kind;
    int64_t start_unix_ns; // tells one run from another
    bool has_ended;        // false if it was written while its command ran
    bool is_empty;         // as profile_is_empty says
    bool went_wrong;       // as run_went_wrong says
    launcher_place place;  // its rank and job, as in run_row
} found_file;

// Whether its command failed, or launched no kernel.
bool run_went_wrong(const profile *p);

found_file look_for_run(const char *path);
