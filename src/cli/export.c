// `nostall export`: a profile in a format that other tools read.
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/saved_profile.h"
#include "cli/saved_report.h"
#include "export/parquet.h"
#include "export/perfetto.h"
#include "export/pgle.h"
#include "export/speedscope.h"
#include "export/table_stream.h"
#include "profile/file.h"

#define FORMAT_NAMES "parquet, perfetto, speedscope or pgle"

enum { FORMAT, OUTPUT, FORCE };

static status open_input(profile *p, const arguments *given) {
    return open_profiles(p, given->operands, (size_t)given->operand_count);
}

// Each format reads the input into `p` itself, once it knows that it can write.
static status write_parquet(FILE *out, profile *p, const arguments *given) {
    parquet_writer writer;
    signal(SIGPIPE, SIG_IGN);
    status result = parquet_start(&writer, out, given->values[OUTPUT]);
    if (result == STATUS_OK) result = open_input(p, given);
    if (result == STATUS_OK) result = export_table_stream(writer.tables, p);
    return parquet_finish(&writer, result);
}

static status write_analysed(FILE *out, profile *p, const arguments *given,
                             status (*write)(FILE *out, const analysis *a)) {
    analysis a = {0};
    status result = open_input(p, given);
    if (result == STATUS_OK) result = analyse(&a, p, NULL);
    if (result == STATUS_OK) result = write(out, &a);
    analysis_free(&a);
    return result;
}

static status write_perfetto(FILE *out, profile *p, const arguments *given) {
    return write_analysed(out, p, given, export_perfetto);
}

static status write_speedscope(FILE *out, profile *p, const arguments *given) {
    return write_analysed(out, p, given, export_speedscope);
}

static status write_columns(FILE *out, profile *p, const arguments *given) {
    TRY(open_input(p, given));
    return export_table_stream(out, p);
}

static status write_block(FILE *out, profile *p, const arguments *given) {
    TRY(open_input(p, given));
    return profile_write(p, out);
}

typedef struct {
    const char *name;
    const output_kind *replaces;
    status (*write)(FILE *out, profile *p, const arguments *given); // NULL only checks the output
} export_format;

static const export_format formats[] = {
    {"parquet", &parquet_output, write_parquet},
    {"perfetto", &perfetto_output, write_perfetto},
    {"speedscope", &speedscope_output, write_speedscope},
    // The rest are private to the Python package. The first is for nostall.load(), goes only to a
    // pipe, and has a number that changes with the stream's layout. The others are for
    // nostall.profile(), which packs a block's captures and later asks where it may save them.
    {"columns-1", &parquet_output, write_columns},
    {"block", &block_output, write_block},
    {"block-check", &block_output, NULL},
};

static status export(const export_format *format, const arguments *given, bool to_stdout) {
    const output_kind *replaces = unless_forced(given, FORCE, format->replaces);
    if (!format->write) return output_file_check(given->values[OUTPUT], replaces);
    output_file output;
    if (!to_stdout) TRY(output_file_open(&output, given->values[OUTPUT], replaces));
    profile p = {0};
    status result = format->write(to_stdout ? stdout : output.stream, &p, given);
    progress_clear();
    profile_free(&p);
    return to_stdout ? result : output_file_close(&output, result);
}

// It is a folder of files, where each of the others is one.
static int export_costs(const arguments *given) {
    const char *folder = given->values[OUTPUT];
    if (!folder || !strcmp(folder, "-"))
        return usage_error(given->command, "pgle is a file for each module, and needs -o FOLDER");
    profile p = {0};
    analysis a = {0};
    status result = open_input(&p, given);
    if (result == STATUS_OK) result = analyse(&a, &p, NULL);
    progress_clear();
    if (result == STATUS_OK)
        result = export_pgle(folder, unless_forced(given, FORCE, &pgle_output), &a);
    analysis_free(&a);
    profile_free(&p);
    return exit_status_of(result);
}

static int run(const arguments *given) {
    const char *name = given->values[FORMAT], *path = given->values[OUTPUT];
    if (!name) return usage_error(given->command, "export needs --format " FORMAT_NAMES);
    if (!strcmp(name, "pgle")) return export_costs(given);
    const export_format *format = formats;
    while (strcmp(format->name, name) != 0)
        if (++format == formats + COUNT_OF(formats))
            return usage_error(given->command, "--format is " FORMAT_NAMES ", not '%s'", name);
    if (!path) return usage_error(given->command, "export needs -o OUT");
    bool to_stdout = !strcmp(path, "-");
    if (to_stdout && isatty(STDOUT_FILENO))
        return usage_error(given->command, "an export is not text; give -o a file, or redirect it");
    if (!to_stdout && is_an_operand(given, path))
        return usage_error(given->command, "-o would overwrite the input itself");
    status result = export(format, given, to_stdout);
    if (result == STATUS_OK && format->write == write_parquet && ends_with(path, ".parquet"))
        say("%s is a zip of several Parquet tables; read it with nostall.load, or unzip it", path);
    return exit_status_of(result);
}

const command export_command = {
    .name = "export",
    .operands = "FILE...",
    .summary = "Write Parquet tables, a Perfetto trace, flame graphs, or costs for XLA",
    .details =
        "FILE is anything that `nostall report` takes, and several are combined. parquet is one\n"
        "zip, with a folder for each table and a file for each rank. It needs pyarrow, in the\n"
        "Python that nostall was installed into, or else in python3; NOSTALL_PYTHON names "
        "another.\n"
        "pgle is a folder, for --xla_gpu_pgle_profile_file_or_directory_path in XLA_FLAGS.",
    .options = {[FORMAT] = {"format", 0, "NAME", FORMAT_NAMES},
                [OUTPUT] = {"output", 'o', "OUT", "the file to write; - is standard output"},
                [FORCE] = FORCE_OPTION},
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
