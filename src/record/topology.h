// Describes devices, contexts and streams in the capture, as calls first meet them.
// These functions call CUPTI and the driver, so they belong in API callbacks, where no driver lock
// is held.
#pragma once

#include <cupti.h>
#include <stdbool.h>

// Describes a context, its device and its legacy stream, once. Thread safe.
void topology_note_context(CUcontext context, uint32_t context_id);

// The id that activity records give this stream, or 0.
uint32_t topology_stream_id(CUcontext context, CUstream stream, bool per_thread);

void topology_note_per_thread_stream(CUcontext context, uint32_t context_id);

void topology_note_stream(uint32_t context_id, CUstream stream, unsigned flags, int priority);
