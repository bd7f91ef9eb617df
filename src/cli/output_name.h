// Chooses the path of the profile that `nostall run` writes.
#pragma once

#include <limits.h>

#include "base/status.h"

// Expands %p (this process's id), %h (the host's name), %q{VAR} and %%.
status output_name_expand(const char *pattern, char path[PATH_MAX]);

// "train.nostall" for `python -u train.py --fast`, "solver.nostall" for `./solver`.
void output_name_for(char *const *words, char path[PATH_MAX]);
