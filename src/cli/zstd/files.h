// Takes the operands of `nostall zstd` from file to file: finds the inputs, names the outputs, and
// refuses what would cost the user a file.
#pragma once

#include <string.h>

#include "cli/zstd/folders.h"
#include "cli/zstd/settings.h"

typedef enum { TASK_COMPRESS, TASK_DECODE, TASK_TEST, TASK_LIST } zstd_task;

// Of a pair of options such as --sparse and --no-sparse.
typedef enum { CHOICE_DEFAULT, CHOICE_YES, CHOICE_NO } zstd_choice;

typedef struct {
    zstd_task task;
    stream_settings stream;
    const char *output;       // NULL to name each after its input, and "-" for standard output
    output_folder folder;     // where the outputs go that are named after their inputs
    const char *const *lists; // files that name more inputs, one on a line
    size_t list_count;
    bool forces, removes, recurses, skips_compressed, is_quiet, is_verbose;
    zstd_choice sparse, pass_through;
} file_settings;

static inline bool is_standard(const char *path) {
    return path && !strcmp(path, "-");
}

// `operands` ends with NULL, and "-" is standard input. Says each failure, and returns whether
// there was none.
bool process_operands(const file_settings *settings, char *const *operands);
