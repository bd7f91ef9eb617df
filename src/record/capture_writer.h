// Appends records to this process's capture (base/capture.h), through file-backed chunks.
#pragma once

#include "record/capture_files.h"

// True when there is no capture and none will open by itself. For hooks that cannot be removed.
extern _Atomic bool capture_is_off;

// Under `nostall run`, creates the capture on first use, and again in a forked child. False when
// there is nowhere to write, in which case nothing below records anything. Thread safe.
bool capture_open(void);

// Opens a capture as the only one of a new run in `folder`. Sets errno.
bool capture_open_alone(const char *folder, const char *command);

// Ends such a capture. Other threads may be in any function here; what they write is lost.
void capture_close(void);

// The same, and leaves the folder empty again.
void capture_discard(void);

// The header of the open capture and its run, or scratch ones.
static inline capture_header *capture_process(void) {
    return files_header;
}

static inline capture_run *capture_job(void) {
    return files_run;
}

// Changes with the capture: at a start, a stop and a fork. Cached ids of stacks and modules are
// good only for the generation they were made in. String ids stay good.
uint32_t capture_generation(void);

// Whether a change to the log's last record may come too late for readers.
static inline bool capture_is_sealed(const capture_log *log) {
    atomic_signal_fence(memory_order_seq_cst);
    return log->segment < capture_process()->sealed_segments;
}

// Room for a record, zeroed after its tag; or NULL, with the loss counted. The memory stays
// mapped until the next capture_begin on the same log.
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
