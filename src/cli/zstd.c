// `nostall zstd`: decodes .zst files, with the habits of zstd's own command.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/output_file.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/zstd_stream.h"

enum { DECOMPRESS, TEST, STDOUT, OUTPUT, FORCE, KEEP, QUIET, DEVICE };

static const char *const device_names[] = {[NOSTALL_ZSTD_ROUTE_AUTO] = "auto",
                                           [NOSTALL_ZSTD_ROUTE_GPU] = "gpu",
                                           [NOSTALL_ZSTD_ROUTE_CPU] = "cpu"};

static status name_output(const char *input, char *name, size_t name_bytes) {
    static const char *const endings[][2] = {{".zst", ""}, {".zstd", ""}, {".tzst", ".tar"}};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *ending = endings[i][0];
        if (!ends_with(input, ending) || !strcmp(file_name_of(input), ending)) continue;
        snprintf(name, name_bytes, "%.*s%s", (int)(strlen(input) - strlen(ending)), input,
                 endings[i][1]);
        return STATUS_OK;
    }
    return FAIL(STATUS_BAD_INPUT, "%s does not end in .zst; name the output with -o, or use -c",
                input);
}

static status check_output(const arguments *given, const char *path, const struct stat *input) {
    struct stat found;
    if (stat(path, &found) || !S_ISREG(found.st_mode)) return STATUS_OK;
    if (found.st_dev == input->st_dev && found.st_ino == input->st_ino)
        return FAIL(STATUS_BAD_INPUT, "%s is the input itself; choose another path", path);
    if (given->values[FORCE]) return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s exists already; use -f to replace it", path);
}

// The output takes a regular input's access rights and times.
static status decode_to_file(const arguments *given, stream_decoder *decoder, stream_files *files,
                             const struct stat *input) {
    output_file output;
    TRY(check_output(given, files->output_name, input));
    bool inherits = S_ISREG(input->st_mode) && files->descriptor != STDIN_FILENO;
    TRY(output_file_open_like(&output, files->output_name, inherits ? input : NULL));
    files->out = output.stream;
    status result = decode_stream(decoder, files);
    if (result == STATUS_OK && inherits && *output.temporary && !fflush(output.stream))
        futimens(fileno(output.stream), (struct timespec[]){input->st_atim, input->st_mtim});
    return output_file_close(&output, result);
}

static status decode_opened(const arguments *given, stream_decoder *decoder, stream_files *files) {
    struct stat input;
    if (fstat(files->descriptor, &input))
        return FAIL(STATUS_IO, "cannot read %s: %s", files->input_name, strerror(errno));
    if (S_ISDIR(input.st_mode))
        return FAIL(STATUS_BAD_INPUT, "%s is a folder; name the files in it", files->input_name);
    if (given->values[TEST]) return decode_stream(decoder, files);
    const char *path = given->values[OUTPUT];
    if (path ? !strcmp(path, "-") : given->values[STDOUT] || files->descriptor == STDIN_FILENO) {
        files->out = stdout;
        files->output_name = "the output";
        return decode_stream(decoder, files);
    }
    static char name[PATH_MAX];
    if (!path) TRY(name_output(files->input_name, name, sizeof name));
    files->output_name = path ? path : name;
    return decode_to_file(given, decoder, files, &input);
}

static status decode_file(const arguments *given, stream_decoder *decoder, const char *path) {
    if (!strcmp(path, "-")) {
        if (isatty(STDIN_FILENO))
            return FAIL(STATUS_BAD_INPUT,
                        "standard input is a terminal; name a file, or pipe one in");
        return decode_opened(given, decoder,
                             &(stream_files){STDIN_FILENO, NULL, "standard input", NULL});
    }
    stream_files files = {.descriptor = open(path, O_RDONLY | O_CLOEXEC), .input_name = path};
    if (files.descriptor < 0) return FAIL(STATUS_IO, "cannot read %s: %s", path, strerror(errno));
    status result = decode_opened(given, decoder, &files);
    close(files.descriptor);
    return result;
}

// A file must not get the number of a standard stream that is closed, and be taken for it. These
// are open the wrong way round, so using them still fails.
static void reserve_standard_descriptors(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", (descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

static int run(const arguments *given) {
    const command *c = given->command;
    const char *const *values = given->values;
    if (!values[DECOMPRESS] && !values[TEST])
        return usage_error(c, "zstd only decodes, and needs -d or -t");
    if (values[OUTPUT] && (values[STDOUT] || values[TEST]))
        return usage_error(c, "-o does not go with %s", values[TEST] ? "-t" : "-c");
    if (values[OUTPUT] && given->operand_count > 1)
        return usage_error(c, "-o takes one input; join several with -c");
    stream_decoder decoder = {.route = NOSTALL_ZSTD_ROUTE_AUTO};
    while (values[DEVICE] && strcmp(values[DEVICE], device_names[decoder.route]) != 0)
        if (++decoder.route == COUNT_OF(device_names))
            return usage_error(c, "--device is auto, gpu or cpu, not '%s'", values[DEVICE]);
    reserve_standard_descriptors();
    status result = stream_decoder_start(&decoder);
    if (result != STATUS_OK) return exit_status_of(result);

    bool writes_to_terminal = isatty(STDOUT_FILENO) && (values[STDOUT] || !given->operand_count);
    if (!values[QUIET] && !writes_to_terminal) progress_enable();
    int exit_status = EXIT_DONE;
    for (int i = 0; (!i || i < given->operand_count) && !ferror(stdout); i++) {
        const char *path = given->operand_count ? given->operands[i] : "-";
        if (exit_status_of(decode_file(given, &decoder, path)) != EXIT_DONE)
            exit_status = EXIT_FAILED;
    }
    stream_decoder_free(&decoder);
    return exit_status;
}

const command zstd_command = {
    .name = "zstd",
    .operands = "[FILE...]",
    .summary = "Decode .zst files, on the GPU where that is faster",
    .details =
        "FILE.zst becomes FILE, and is kept. With no FILE, or with -, standard input goes to\n"
        "standard output. A bad file leaves no output file, and the others are still decoded.",
    .options = {[DECOMPRESS] = {"decompress", 'd', NULL, "decode"},
                [TEST] = {"test", 't', NULL, "decode, and write nothing"},
                [STDOUT] = {"stdout", 'c', NULL, "write to standard output"},
                [OUTPUT] = {"output", 'o', "OUT", "the file to write"},
                [FORCE] = {"force", 'f', NULL, "replace a file that exists"},
                [KEEP] = {"keep", 'k', NULL, "keep the input, as is always done"},
                [QUIET] = {"quiet", 'q', NULL, "show no progress"},
                [DEVICE] = {"device", 0, "NAME", "auto, gpu or cpu; auto takes the faster"}},
    .most_operands = INT_MAX,
    .run = run,
};
