// A progress bar on standard error, for work that turns out to be long. For one thread only.
#pragma once

#include <stdint.h>

// Bars are off until this is called, and stay off unless standard error is a terminal.
void progress_enable(void);

// Cheap enough to call for every chunk of work.
void progress_show(const char *task, int64_t done, int64_t total);

// Erases the bar, before anything else is printed.
void progress_clear(void);
