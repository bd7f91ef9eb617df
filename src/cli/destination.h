// Puts the profile of `nostall run` where it costs no other run its own.
//
// A run replaces only the profile that it found when it started. If another run has written there
// since, it takes the first free one of FILE.2, FILE.3 and so on. Nothing is moved or reserved
// until there is a whole profile, so a run that fails or is killed disturbs no file. Each function
// works out from the files themselves where things are, so a forked process may call it.
//
// A rank replaces only a profile of the same rank. Where its name turns out to be another rank's
// too it takes `ranked_path`, and any other earlier profile becomes FILE.old.
#pragma once

#include <limits.h>

#include "base/launcher.h"
#include "profile/profile.h"

typedef struct {
    char path[PATH_MAX];
    char ranked_path[PATH_MAX]; // from output_name_add_rank; may be ""
    launcher_place place;       // of this process
    bool is_default;            // the user did not name it
    bool is_forced;
    // A run is known by the time of its start. The last two are of the profiles that were found at
    // `path` and `ranked_path`, or 0.
    int64_t own_start_ns, earlier_start_ns, ranked_start_ns;
} destination;

// Before the command starts: refuses a path that must not be written, and notes what is there.
status destination_prepare(destination *d);

// Gives the name that the profile got. That is "" if it was empty, and gave way to a better one.
status destination_save(const destination *given, const profile *p, char saved[PATH_MAX]);

// Finds the profile of the run before, if saving has moved it to FILE.old.
bool destination_find_earlier(const destination *d, char earlier[PATH_MAX]);

// Keeps what this run has saved so far as FILE.window, where the next save leaves it alone.
bool destination_keep_window(const destination *d, char window[PATH_MAX]);
