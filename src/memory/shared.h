// The resources that a process has one of.
#pragma once

#include "memory/resource.h"

// A resource that allocates from the shared one of whichever GPU is current: the pool for device
// and pinned memory, and a plain resource for managed memory. It touches no GPU until then.
status shared_for_current_gpu(nostall_memory_kind kind, resource **made);
