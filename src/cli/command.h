// What a command of the `nostall` program is, and what the commands share.
#pragma once

#include <stdbool.h>

#include "base/output_file.h"
#include "profile/profile.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

enum { MAX_OPTIONS = 48, MAX_REPEATS = 32 };

// The letter of an option whose short form is its value alone, as in -19.
enum { BARE_NUMBER = '#' };

typedef struct {
    const char *name;  // without the dashes
    char letter;       // of its short form, or 0
    const char *value; // what --help calls its value; NULL for a switch
    const char *help;
    bool repeats; // every value counts, and not only the last; for at most one of a command's
                  // options
    const char *implied; // its value if none is attached with "="; the next word is never taken
    bool is_whole;       // in the short form its value ends with its digits, as in -T0c
} option;

// clang-format off
#define JSON_OPTION {"json", 0, NULL, "print JSON instead of text"}
#define RANGE_OPTION {"range", 0, "NAME", "only the time inside NVTX ranges of this name"}
#define TOP_OPTION {"top", 0, "N", "rows in each table of the text (10)"}
#define FORCE_OPTION {"force", 'f', NULL, "replace a file that this command did not write"}
// clang-format on

typedef struct command command;

typedef struct {
    const command *command;
    const char *values[MAX_OPTIONS]; // by option: NULL when absent, "" for a switch
    int places[MAX_OPTIONS];         // rises in the order given; 0 when absent
    int option_count;
    char digits[MAX_OPTIONS][16]; // holds the values that are cut out of a word
    char **operands;              // ends with NULL
    int operand_count;
    const char *repeated[MAX_REPEATS]; // the values of the option that repeats
    size_t repeat_count;
} arguments;

struct command {
    const char *name, *operands, *summary, *details;
    option options[MAX_OPTIONS];
    int least_operands, most_operands;
    bool takes_command;             // options end at the first operand
    int (*run)(const arguments *a); // returns the exit status
};

extern const command run_command, report_command, memory_command, diff_command, combine_command,
    export_command, pool_command, zstd_command, doctor_command;

// Parses the words after the command's name and runs it, or prints its help.
int command_main(const command *c, int argc, char **argv);

// Each prints one line on standard error. The last two return the exit status to leave with.
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
int usage_error(const command *c, const char *format, ...) __attribute__((format(printf, 2, 3)));
int exit_status_of(status result);

// Reads an option's value as a finite number of at least `least`. False after a usage error.
bool number_option(const arguments *a, int index, double least, double *number);

// The same for a whole number in a range.
bool whole_option(const arguments *a, int index, int least, int most, int *number);

// The same for a size. K, M, G and T count in 1024s, with or without "B" or "iB".
bool size_option(const arguments *a, int index, int64_t least_bytes, int64_t *size_bytes);

// The same for TOP_OPTION.
bool rows_option(const arguments *a, int index, size_t *rows);

// Whether an option was given, and later than the one that undoes it, as --keep undoes --rm.
static inline bool overrides(const arguments *a, int index, int opposite) {
    return a->places[index] > a->places[opposite];
}

// What an output may replace: `kind`, or with FORCE_OPTION anything.
static inline const output_kind *unless_forced(const arguments *a, int index,
                                               const output_kind *kind) {
    return a->values[index] ? NULL : kind;
}

// Whether both paths name one existing file, so that writing the one would destroy the other.
bool is_same_file(const char *a, const char *b);

bool is_an_operand(const arguments *a, const char *path);

// Reads a profile, captures that were never packed, or another tool's trace; "-" is standard input.
// Call profile_free whatever the result.
status open_profile(profile *p, const char *path);

// The same for one or more, which are combined.
status open_profiles(profile *p, char *const *paths, size_t count);
