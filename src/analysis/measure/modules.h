// The paths of modules as a report shows them.
#pragma once

#include "analysis/measure/operators.h"

enum { MODULE_PATH_BYTES = 512 };

// Fills in the table's `homes`, from its facts.
status modules_find_homes(operator_table *table, const profile *p);

// Puts a star for the number of each repeated layer, and gives the length. `module` is a string of
// the profile.
size_t module_path_fold(char folded[MODULE_PATH_BYTES], const profile *p,
                        const operator_table *table, uint32_t module);
