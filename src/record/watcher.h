// The recorder's own thread. It samples the resident set and the Python stacks of threads that
// are away from CUDA, and flushes CUPTI often enough that a killed process loses little. It also
// pauses and resumes the recording when the run says so.
#pragma once

#include <stdbool.h>

void watcher_start(bool paused);

// Takes the last samples and waits for the thread to end.
void watcher_stop(void);
