// The recorder's own thread. It samples the resident set and the Python stacks of threads that
// are away from CUDA, and flushes CUPTI often enough that a killed process loses little.
#pragma once

void watcher_start(void);

// Takes the last samples and waits for the thread to end.
void watcher_stop(void);
