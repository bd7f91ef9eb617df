// Chooses the path of the profile that `nostall run` writes, and clears it.
#pragma once

#include <limits.h>

#include "base/status.h"

// Expands %p (this process's id), %h (the host's name), %q{VAR} and %%.
status output_name_expand(const char *pattern, char path[PATH_MAX]);

// Inside a launcher of many ranks, makes "train.nostall" into "train.rank3.nostall", unless the
// name differs from rank to rank already. `pattern` is what it was expanded from, or "".
status output_name_add_rank(const char *pattern, char path[PATH_MAX]);

// "train.nostall" for `python -u train.py --fast`, "solver.nostall" for `./solver`.
void output_name_for(char *const *words, char path[PATH_MAX]);

// Renames the file at `path` to "PATH.old", which it puts in `earlier`, or else leaves that "". An
// empty profile stays, so that it does not push a good one out.
void output_name_set_aside(const char *path, char earlier[PATH_MAX]);
