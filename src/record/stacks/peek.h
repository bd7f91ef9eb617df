// Reads this process's memory through the kernel, so that a bad address is an error, not a crash.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// False unless every byte was read. Thread safe; may change errno.
bool peek(uintptr_t address, void *to, size_t size_bytes);
