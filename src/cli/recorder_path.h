// Finds the recorder's library, which is installed at ../lib from the program.
#pragma once

#include <limits.h>

#include "base/status.h"

status recorder_path(char path[PATH_MAX]);
