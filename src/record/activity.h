// Records what the GPU did, from CUPTI's activity buffers.
#pragma once

#include <stdbool.h>

#include "base/status.h"

status activity_start(void);

// Writes out the finished records. The last flush takes the unfinished ones too, which spoils
// their end times for good. Never call this from a CUPTI callback or in a forked child.
void activity_flush(bool is_last);
