// The report as one self-contained HTML page.
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

status report_html(FILE *out, const analysis *a);
