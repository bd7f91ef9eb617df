// Keeps a run's captures within their bound, by folding the oldest segments into the history.
#pragma once

#include <stdbool.h>

#include "base/capture.h"
#include "base/status.h"

// Folds once, if the captures are near the bound; `*folded` says whether it did. `run` is the
// mapped run file. The processes may be writing, and others reading, but only one caller may fold.
status fold_captures(const char *folder, capture_run *run, bool *folded);
