// Records the program's driver calls, through CUPTI's callbacks.
#pragma once

#include <stdbool.h>

#include "base/status.h"

// Subscribes to CUPTI. Fails when another profiler has, and then no other CUPTI call may be made.
status calls_start(bool paused);

// Whether calls_start has succeeded, and calls_stop has not followed.
bool calls_are_traced(void);

// While paused, only the calls that memory figures depend on have callbacks.
void calls_pause(bool paused);

// Unsubscribes. Other threads may still be inside a callback afterwards.
void calls_stop(void);
