// Makes one profile of several.
#pragma once

#include "profile/profile.h"

// A profile, and where it goes in the whole.
typedef struct {
    profile p;
    char *name;
    int64_t offset_ns; // of its time 0; at least 0
    file_row clock;    // how that was found; the name is not used
} profile_part;

typedef VEC(profile_part) part_list;

// Appends an empty part, with a copy of the name. It stays in place until the next is added.
status parts_add(part_list *parts, const char *name, profile_part **added);
void parts_free(part_list *parts);

// `whole` is fresh from profile_init. Each part's profile is freed as soon as it is copied.
status profile_merge(profile *whole, part_list *parts);
