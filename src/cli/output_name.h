// Chooses the path of the profile that `nostall run` writes.
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/status.h"

// Expands %p (this process's id), %h (the host's name), %q{VAR} and %%.
status output_name_expand(const char *pattern, char path[PATH_MAX]);

// Inside a launcher of many ranks, makes "train.nostall" into "train.rank3.nostall". `pattern` is
// what it was expanded from, or "". A name that may differ from rank to rank already is left alone,
// and `ranked` gets the other form, in case it does not: a rank cannot tell "run.$RANK" from
// "exp1", or its own variable from the whole job's. Otherwise `ranked` is "".
status output_name_add_rank(const char *pattern, char path[PATH_MAX], char ranked[PATH_MAX]);

// Whether some rank has added its number to this name.
bool output_name_is_shared(const char *path);

// "train.nostall" for `python -u train.py --fast`, "solver.nostall" for `./solver`.
void output_name_for(char *const *words, char path[PATH_MAX]);
