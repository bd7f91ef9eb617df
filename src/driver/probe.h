// Asks what this machine has for recording, in plain text. This header needs no CUDA files: a
// reader-only build answers that it cannot record. Each call starts the driver in this process.
#pragma once

#include <stddef.h>

#include "base/status.h"

// Each writes what it found to `found`, or fails with the cause and the remedy.
status probe_driver(char *found, size_t size);
status probe_gpus(char *found, size_t size);
status probe_cupti(char *found, size_t size);
