// Walks the records of one capture file, which may be cut off, damaged or still growing.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/capture.h"
#include "base/status.h"

typedef struct {
    const capture_header *header; // NULL for a process that died before it had written one
    size_t size_bytes;
} capture_file;

// All zeroes is the start of the file.
typedef struct {
    size_t offset;
    size_t damaged_chunks;
    record_type type;
    const void *record; // is whole, and stays valid until the file is closed
} capture_cursor;

status capture_file_open(capture_file *file, const char *path);
void capture_file_close(capture_file *file);

// Moves to the next record; false at the end.
bool capture_next(const capture_file *file, capture_cursor *cursor);

static inline record_type record_type_of(const void *record) {
    return (record_type)(*(const record_tag *)record & 0xFFFF);
}
