// Turns a run's captures into a profile, with symbols and source lines resolved.
#pragma once

#include "profile/profile.h"

// Fills a profile fresh from profile_init. The captures are left as they are, and may belong to
// processes that were killed or are still running.
status pack_captures(profile *p, const char *folder);

// The same, but quicker: calls and GPU work come only from about the latest `detail_bytes`.
status pack_latest(profile *p, const char *folder, int64_t detail_bytes);
