// Appends records to this process's capture (base/capture.h), through file-backed chunks.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/capture.h"

// One writer's place in its current chunk. All zeroes is a new one. One thread uses it at a time.
typedef struct {
    char *chunk;
    size_t used_bytes;
    uint32_t generation; // of the capture that `chunk` belongs to
} capture_log;

// Creates the capture on first use, and again in a forked child. False when there is nowhere to
// write, in which case nothing below records anything. Thread safe.
bool capture_open(void);

// The header of the open capture, or a scratch one.
capture_header *capture_process(void);

// Changes in a forked child, whose capture is a new file. Cached ids of stacks and modules are good
// only for the generation they were made in. String ids stay good.
uint32_t capture_generation(void);

// Room for a record, all zeroes; or NULL, with the loss counted. The memory stays mapped until the
// next capture_begin on the same log.
void *capture_begin(capture_log *log, size_t size_bytes);

// Makes the record from capture_begin visible to readers.
void capture_commit(capture_log *log, record_type type, size_t size_bytes);

// Copies in a whole record; its own tag is ignored.
void capture_append(capture_log *log, record_type type, const void *record, size_t size_bytes);

// The same for a definition (a module, a stack, a stream), on a log that all threads share.
void capture_define(record_type type, const void *record, size_t size_bytes);

// The id of a string, defined on first use; 0 for an empty one. Thread safe.
uint32_t capture_string(const char *text, size_t size);

// A new id for a stack, module or thread. Thread safe.
uint32_t capture_next_id(void);

// Notes why something cannot be recorded, for the report. The first note of each kind stays.
void capture_problem(problem_kind kind, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
