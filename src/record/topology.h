// Describes devices, contexts and streams in the capture, as calls first meet them.
// These functions call CUPTI and the driver, so they belong in API callbacks, where no driver lock
// is held.
#pragma once

#include <cupti.h>
#include <stdbool.h>

#include "base/status.h"

// Describes a context, its device and its legacy stream, once in each capture. Thread safe.
void topology_note_context(CUcontext context, uint32_t context_id);

// The id that activity records give this stream, or 0.
uint32_t topology_stream_id(CUcontext context, CUstream stream, bool per_thread);

void topology_note_per_thread_stream(CUcontext context, uint32_t context_id);

void topology_note_stream(uint32_t context_id, CUstream stream, unsigned flags, int priority);

// True after topology_expect_old_streams: streams may be older than the capture.
extern bool topology_has_old_streams;
status topology_expect_old_streams(void);

// Describes a stream whose creation may not have been seen, once in each capture. False when it is
// to be tried again later. Thread safe.
bool topology_note_old_stream(uint32_t context_id, CUstream stream);
