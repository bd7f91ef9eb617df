// Turns a run's captures into a profile, with symbols and source lines resolved.
#pragma once

#include "profile/profile.h"

// Fills a profile fresh from profile_init. The captures are left as they are, and may belong to
// processes that were killed or are still running.
status pack_captures(profile *p, const char *folder);
