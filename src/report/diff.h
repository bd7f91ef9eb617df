// The difference between two profiles, as text and as JSON.
#pragma once

#include <stdio.h>

#include "analysis/difference.h"

void report_diff_text(FILE *out, const difference *d, size_t rows);

void report_diff_json(FILE *out, const difference *d, const regression *gate);
