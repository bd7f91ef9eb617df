// The reports as text for a terminal.
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

// The verdict, the findings and the longest waits.
void report_summary(FILE *out, const analysis *a);

// The summary, then tables of devices, memory, kernels, lines and ranges, each of `rows` at most.
status report_text(FILE *out, const analysis *a, size_t rows);

void report_notes(FILE *out, const analysis *a);
void report_memory_table(FILE *out, const analysis *a, size_t rows);
status report_memory_text(FILE *out, const analysis *a, size_t rows);

// Ends a table that has more rows than were shown.
void report_more_rows(FILE *out, size_t count, size_t rows);

// Bold on a terminal.
void report_heading(FILE *out, const char *heading);
