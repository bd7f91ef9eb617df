// Recognises the pages, CSV files and exports that nostall writes, among other people's files of
// the same formats.
#pragma once

#include "base/output_file.h"

extern const output_kind page_output, parquet_output, perfetto_output, speedscope_output,
    pgle_output;

// RAFT's monitor and nostall's own write logs in the very format of `memory --csv`, and a log
// cannot be made again. The first kind leaves out a file that ends as a log does, which that of a
// killed job need not. The second takes only a file that has the mark, and has not changed since.
extern const output_kind csv_output, marked_csv_output;

// Marks a file that is written in full. The mark is an extended attribute, since the format has no
// room for one. False where the file system has none.
bool mark_csv(FILE *file);
