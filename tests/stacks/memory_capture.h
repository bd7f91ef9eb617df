// A capture writer that keeps definitions in memory, for tests to read back. Thread safe.
#pragma once

#include "record/capture_writer.h"

// The stack or module with this id; NULL if this generation has not defined it.
const void *defined_record(uint32_t id);

const char *defined_string(uint32_t id);
uint32_t definition_count(void);

// The notes given to capture_problem, a line each.
const char *noted_problems(void);
