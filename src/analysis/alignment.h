// Puts the profiles of a job's ranks on one clock.
#pragma once

#include "profile/merge.h"

// Sets each part's offset_ns and clock: by the collectives that it shares with another part, else
// by the wall clock. Fails if two parts are the same recording.
status parts_align(part_list *parts);
