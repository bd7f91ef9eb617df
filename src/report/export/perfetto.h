// A profile as Perfetto's native trace, which docs/perfetto.md describes.
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

status export_perfetto(FILE *out, const analysis *a);
