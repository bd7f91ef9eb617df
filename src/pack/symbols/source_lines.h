// Asks addr2line for the source lines of addresses in one file, through inlined functions.
#pragma once

#include "base/subprocess.h"
#include "pack/symbols/elf_file.h"

// The strings are "" when unknown.
typedef struct {
    size_t index;         // of its address
    const char *function; // mangled, if it has such a name
    const char *file;
    uint32_t line;
} source_line;

typedef struct {
    VEC(source_line) lines; // by address, then innermost first
    subprocess_output text; // holds the strings
} source_lines;

// Fills `found`, which starts as all zeroes, with whatever can be had. Sets `*note` if no tool was
// there or it did not finish. Fails only for want of memory.
status source_lines_find(const char *path, const elf_function *functions, size_t count,
                         source_lines *found, const char **note);

void source_lines_free(source_lines *found);
