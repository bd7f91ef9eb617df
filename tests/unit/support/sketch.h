// Builds profiles by hand. Each function appends a row and returns its number, or ends the test.
#pragma once

#include "profile/profile.h"
#include "unit/check.h"

#define SKETCH_ROW(table, ...) (sketch_require(vec_push(table, __VA_ARGS__)), LAST_ROW(table))

void sketch_require(status result);

uint32_t sketch_text(profile *p, const char *format, ...) __attribute__((format(printf, 2, 3)));

uint32_t sketch_process(profile *p);
uint32_t sketch_thread(profile *p, uint32_t process);

// Devices with the same `gpu` are the same card.
uint32_t sketch_h100(profile *p, uint32_t process, uint32_t gpu);

uint32_t sketch_stream(profile *p, uint32_t device, stream_kind kind);

// A line of the user's Python, called from `parent`.
uint32_t sketch_line(profile *p, uint32_t parent, uint32_t line);

// This many blocks of sketch_kernel fill an H100.
enum { H100_BLOCKS = 264 };
uint32_t sketch_kernel(profile *p, const char *name, uint32_t blocks);

// Sorts the work, ends the run and its processes, and checks that the profile is valid.
void sketch_finish(profile *p, int64_t duration_ns);
