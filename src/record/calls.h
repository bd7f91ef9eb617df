// Records the program's driver calls, through CUPTI's callbacks.
#pragma once

#include "base/status.h"

// Subscribes to CUPTI. Fails when another profiler has, and then no other CUPTI call may be made.
status calls_start(void);
