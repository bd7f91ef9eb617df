// Writes memory over time in the CSV layouts of RAFT's resource monitor.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef enum {
    RAFT_MERGED, // current, peak, total allocated and total freed for each source
    RAFT_TOTALS, // the earlier layout: current and total allocated
} raft_layout;

typedef struct {
    int64_t current_bytes;
    int64_t peak_bytes; // since the previous row
    int64_t allocated_bytes, freed_bytes;
} raft_source;

typedef struct {
    int64_t time_ns;
    const raft_source *sources;
    size_t source_count;
    unsigned range_depth;
    const char *range;
} raft_row;

void raft_csv_header(FILE *out, raft_layout layout, const char *const *names, size_t count);

// Whether a spreadsheet might take a cell that begins so for a formula.
bool raft_csv_is_formula(const char *text);

// The range is always quoted. A formula at its start or after a semicolon gets a leading ', and
// control characters become spaces, so that a row is one line.
void raft_csv_row(FILE *out, raft_layout layout, const raft_row *row);
