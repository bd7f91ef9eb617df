// Profiles that are valid and otherwise senseless: any column holds anything that it may.
#pragma once

#include "profile/profile.h"
#include "unit/support/seeded.h"

// Initialises `p`. Calls and work get up to `rows` rows, and the other tables fewer.
void random_profile(profile *p, seeded *r, size_t rows);
