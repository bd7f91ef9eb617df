// The build id of an ELF file: the linker's hash of its contents.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *bytes;
    size_t size; // 0 when there is none
} build_id;

// Searches a note segment or section, which may be damaged. The result points into it.
build_id build_id_in_notes(const void *notes, size_t size_bytes, size_t alignment);
