// Remembers which stacks and modules this capture has defined, so that all threads share their ids.
// Thread safe, and starts afresh in a forked child.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/capture.h"

// The id defined under `key`, a 64-bit hash of whatever identifies the thing; or 0.
uint32_t definition_find(uint64_t key);

// The id under `key`. If there is none yet, stores a new one in `*id`, which is the id field of
// `record`, and defines the record.
uint32_t definition_add(uint64_t key, record_type type, const void *record, size_t size_bytes,
                        uint32_t *id);
