// A resource's account with the recorder, when the process is under `nostall run`.
#pragma once

#include <stddef.h>

#include "base/kinds.h"
#include "base/pool_events.h"

// The number of a new account, or 0 when nothing is being recorded.
uint32_t account_open(const char *name, int device, memory_kind memory, pool_layer layer);

// `account` is not 0.
void account_note(uint32_t account, pool_action action, const void *block, size_t size_bytes);
