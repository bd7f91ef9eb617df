// Reads what symbolising needs from a 64-bit ELF file, which may be damaged.
#pragma once

#include <elf.h>
#include <limits.h>
#include <stdbool.h>

#include "base/build_id.h"
#include "base/status.h"

// All zeroes is a closed file, which has no sections.
typedef struct {
    const uint8_t *bytes; // the whole file, mapped
    size_t size_bytes;
    const Elf64_Shdr *sections;
    size_t section_count, names_section;
} elf_file;

// STATUS_IO if it cannot be read, and STATUS_BAD_INPUT if it is not such a file.
status elf_open(const char *path, elf_file *file);
void elf_close(elf_file *file);

build_id elf_build_id(const elf_file *file);
bool elf_has_lines(const elf_file *file);

// Opens the separate debug file of the module at `path`, if one with its build id is installed.
bool elf_open_debug_file(const elf_file *file, const char *path, elf_file *debug,
                         char debug_path[PATH_MAX]);

typedef struct {
    uint64_t address;
    const char *name; // NULL until found; points into the file
    uint64_t size_bytes;
    bool is_global;
} elf_function;

// Names the function that covers each address, where the file has a better symbol for it than the
// one already there. `functions` is sorted by address.
void elf_name_functions(const elf_file *file, elf_function *functions, size_t count);

// A descriptor for a copy in memory whose symbol tables are empty, or -1.
int elf_copy_without_symbols(const elf_file *file);
