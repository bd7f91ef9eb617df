// Lists the inputs, and then handles one after another. A failure costs only its own file.
#include "cli/zstd/files.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "base/vec.h"
#include "cli/command.h"
#include "cli/zstd/compress.h"
#include "cli/zstd/decode.h"
#include "cli/zstd/list.h"
#include "cli/zstd/outputs.h"

typedef struct {
    const file_settings *settings;
    VEC(char *) inputs;
    size_t operand_count, skipped_links;
    intern_table outputs; // those in the folder for outputs
    stream_compressor compressor;
    stream_decoder decoder;
    frame_totals listed;
    output_queue queue;
    bool has_failed;
} file_job;

static void report(file_job *job, status result) {
    progress_clear();
    if (exit_status_of(result) != EXIT_DONE) job->has_failed = true;
}

// ---- Finding the inputs ----

static bool looks_compressed(const char *path) {
    static const char *const endings[] = {".zst", ".zstd", ".tzst", ".gz",  ".tgz",
                                          ".xz",  ".txz",  ".lzma", ".lz4", ".tlz4"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(path, endings[i])) return true;
    return false;
}

static status add_input(file_job *job, const char *path) {
    const file_settings *s = job->settings;
    if (s->task == TASK_COMPRESS && s->skips_compressed && looks_compressed(path)) return STATUS_OK;
    char *copy = strdup(path);
    if (!copy) return FAIL_NO_MEMORY();
    status result = vec_push(&job->inputs, copy);
    if (result != STATUS_OK) free(copy);
    return result;
}

static void skip_link(file_job *job, const char *path) {
    if (!job->settings->is_quiet)
        say("%s is a symbolic link, and is skipped; use -f to follow it", path);
}

static int compare_names(const FTSENT **a, const FTSENT **b) {
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

// A link to a folder is never followed, so that --rm stays inside the tree.
static status add_entry(file_job *job, const FTSENT *entry) {
    struct stat target;
    if (entry->fts_info == FTS_DNR || entry->fts_info == FTS_ERR || entry->fts_info == FTS_NS) {
        errno = entry->fts_errno;
        return cannot_read(entry->fts_path);
    }
    if (entry->fts_info == FTS_F) return add_input(job, entry->fts_path);
    if (entry->fts_info != FTS_SL || stat(entry->fts_path, &target) || !S_ISREG(target.st_mode))
        return STATUS_OK;
    if (job->settings->forces) return add_input(job, entry->fts_path);
    skip_link(job, entry->fts_path);
    return STATUS_OK;
}

static status add_folder(file_job *job, char *path) {
    FTS *tree =
        fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_names);
    if (!tree) return cannot_read(path);
    for (const FTSENT *entry; (entry = fts_read(tree));) report(job, add_entry(job, entry));
    status result = errno ? cannot_read(path) : STATUS_OK;
    fts_close(tree);
    return result;
}

static status add_operand(file_job *job, char *path) {
    const file_settings *s = job->settings;
    job->operand_count++;
    struct stat found;
    if (is_standard(path) || stat(path, &found)) return add_input(job, path);
    if (s->recurses && S_ISDIR(found.st_mode)) return add_folder(job, path);
    // `nostall zstd *` would store a link's file twice, and --rm would remove only the link.
    bool minds_links = s->task == TASK_COMPRESS ? !s->output || s->removes : s->removes;
    if (!minds_links || s->forces || !S_ISREG(found.st_mode) || lstat(path, &found) ||
        !S_ISLNK(found.st_mode))
        return add_input(job, path);
    skip_link(job, path);
    job->skipped_links++;
    return STATUS_OK;
}

static status add_list(file_job *job, const char *path) {
    FILE *list = fopen(path, "re");
    if (!list) return cannot_read(path);
    size_t count_before = job->operand_count, capacity_bytes = 0;
    char *line = NULL;
    status result = STATUS_OK;
    for (ssize_t size; result == STATUS_OK && (size = getline(&line, &capacity_bytes, list)) > 0;) {
        if (line[size - 1] == '\n') line[--size] = '\0';
        if (strlen(line) < (size_t)size)
            result = FAIL(STATUS_BAD_INPUT, "%s has a NUL; give one name on each line", path);
        else if (size)
            report(job, add_operand(job, line));
    }
    if (result == STATUS_OK && !feof(list)) result = cannot_read(path);
    if (result == STATUS_OK && job->operand_count == count_before)
        result = FAIL(STATUS_BAD_INPUT, "%s names no file", path);
    free(line);
    fclose(list);
    return result;
}

// ---- One input ----

static status name_output(zstd_task task, const output_source *source, char name[PATH_MAX]) {
    static const char *const endings[][2] = {{".zst", ""}, {".zstd", ""}, {".tzst", ".tar"}};
    const char *input = source->path;
    if (task == TASK_COMPRESS) {
        if (S_ISCHR(source->file.st_mode) || S_ISBLK(source->file.st_mode))
            return FAIL(STATUS_BAD_INPUT, "%s is a device; name the output with -o, or use -c",
                        input);
        if (snprintf(name, PATH_MAX, "%s.zst", input) < PATH_MAX) return STATUS_OK;
        return FAIL(STATUS_BAD_INPUT, "the path is too long to take .zst: %s", input);
    }
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        const char *ending = endings[i][0];
        if (!ends_with(input, ending) || !strcmp(file_name_of(input), ending)) continue;
        snprintf(name, PATH_MAX, "%.*s%s", (int)(strlen(input) - strlen(ending)), input,
                 endings[i][1]);
        return STATUS_OK;
    }
    return FAIL(STATUS_BAD_INPUT, "%s does not end in .zst; name the output with -o, or use -c",
                input);
}

// Nothing can be decoded without its dictionary, so that must survive compressing. A decoded patch
// may take the place of the file that it was made from.
static bool is_needed_dictionary(const file_settings *s, const struct stat *file) {
    return s->task == TASK_COMPRESS && s->stream.dictionary &&
           is_same_inode(file, &s->stream.dictionary->file);
}

static status check_output(const file_settings *s, const char *name, const struct stat *output,
                           const struct stat *input) {
    if (!S_ISREG(output->st_mode)) return STATUS_OK;
    if (is_same_inode(output, input))
        return FAIL(STATUS_BAD_INPUT, "%s is the input itself; choose another path", name);
    if (is_needed_dictionary(s, output))
        return FAIL(STATUS_BAD_INPUT, "%s is needed for decoding; choose another path", name);
    return STATUS_OK;
}

static status convert(file_job *job, stream_files *files) {
    bool compresses = job->settings->task == TASK_COMPRESS;
    return stream_finish(files, compresses ? compress_stream(&job->compressor, files)
                                           : decode_stream(&job->decoder, files));
}

static status convert_to_stdout(file_job *job, stream_files *files, const struct stat *input) {
    const file_settings *s = job->settings;
    files->out = stdout;
    files->output_name = "the output";
    if (s->task == TASK_COMPRESS && !s->forces && isatty(STDOUT_FILENO))
        return FAIL(
            STATUS_BAD_INPUT,
            "standard output is a terminal; redirect it, or use -f to write compressed data there");
    struct stat output = {0};
    if (!fstat(STDOUT_FILENO, &output)) TRY(check_output(s, "standard output", &output, input));
    files->passes_through |= s->forces && s->pass_through == CHOICE_DEFAULT;
    // A seek would leave old bytes in the middle of a file, and does nothing when appending.
    files->is_sparse = s->task == TASK_DECODE && s->sparse == CHOICE_YES &&
                       S_ISREG(output.st_mode) && !(fcntl(STDOUT_FILENO, F_GETFL) & O_APPEND) &&
                       lseek(STDOUT_FILENO, 0, SEEK_CUR) >= output.st_size;
    return convert(job, files);
}

static status convert_to_file(file_job *job, stream_files *files, const output_source *source) {
    const file_settings *s = job->settings;
    output_queue_settle_for(&job->queue, files->output_name);
    struct stat found;
    if (!stat(files->output_name, &found))
        TRY(check_output(s, files->output_name, &found, &source->file));
    output_file *output;
    TRY(output_queue_open(&job->queue, files->output_name, source, s->forces, &output));
    files->out = output->stream;
    files->is_sparse = s->task == TASK_DECODE && s->sparse != CHOICE_NO && *output->temporary;
    return output_queue_close(&job->queue, convert(job, files));
}

static status process_opened(file_job *job, const char *path, int descriptor) {
    const file_settings *s = job->settings;
    output_source source = {.path = is_standard(path) ? "standard input" : path};
    if (fstat(descriptor, &source.file)) return cannot_read(source.path);
    if (S_ISDIR(source.file.st_mode))
        return FAIL(STATUS_BAD_INPUT, "%s is a folder; name the files in it, or use -r",
                    source.path);
    bool is_regular = S_ISREG(source.file.st_mode);
    source.is_named_file = is_regular && !is_standard(path);
    source.is_removed = s->removes && source.is_named_file;
    if (source.is_removed && is_needed_dictionary(s, &source.file))
        return FAIL(STATUS_BAD_INPUT, "%s is needed for decoding, so --rm must not remove it",
                    path);
    stream_files files = {
        .input_name = source.path,
        .descriptor = descriptor,
        .file_bytes = is_regular ? (uint64_t)source.file.st_size : 0,
        .is_named_file = source.is_named_file,
        .passes_through = s->task == TASK_DECODE && s->pass_through == CHOICE_YES,
    };
    char name[PATH_MAX];
    if (s->task == TASK_LIST) return list_file(&files, s->is_verbose, &job->listed);
    if (s->task == TASK_TEST) {
        TRY(convert(job, &files));
    } else if (is_standard(s->output ? s->output : path)) {
        TRY(convert_to_stdout(job, &files, &source.file));
    } else {
        if (!s->output) TRY(name_output(s->task, &source, name));
        if (!s->output && s->folder.path) TRY(move_to_folder(&s->folder, &job->outputs, name));
        files.output_name = s->output ? s->output : name;
        TRY(convert_to_file(job, &files, &source));
    }
    if (s->is_verbose)
        say("%s: %s to %s%s%s", source.path, size_text((int64_t)files.read_bytes).text,
            size_text((int64_t)files.written_bytes).text, files.output_name ? " in " : "",
            files.output_name ? files.output_name : "");
    return STATUS_OK;
}

static status process_input(file_job *job, const char *path) {
    if (is_standard(path)) {
        if (!job->settings->forces && isatty(STDIN_FILENO))
            return FAIL(STATUS_BAD_INPUT,
                        "standard input is a terminal; name a file, or pipe one in");
        return process_opened(job, path, STDIN_FILENO);
    }
    output_queue_settle_for(&job->queue, path);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return cannot_read(path);
    status result = process_opened(job, path, descriptor);
    close(descriptor);
    return result;
}

// ---- All of them ----

// The list is whole before anything is written, so that no output is taken for an input.
static status process_inputs(file_job *job, char *const *operands) {
    const file_settings *s = job->settings;
    for (; *operands; operands++) report(job, add_operand(job, *operands));
    for (size_t i = 0; i < s->list_count; i++) TRY(add_list(job, s->lists[i]));
    job->has_failed |= job->skipped_links == job->operand_count;
    if (s->output && !is_standard(s->output) && job->inputs.count > 1)
        return FAIL(STATUS_BAD_INPUT, "-o takes one input, and more were found; join them with -c");
    if (s->task == TASK_COMPRESS) TRY(stream_compressor_start(&job->compressor, &s->stream));
    if (s->task == TASK_DECODE || s->task == TASK_TEST)
        TRY(stream_decoder_start(&job->decoder, &s->stream));
    for (size_t i = 0; i < job->inputs.count && !ferror(stdout); i++)
        report(job, process_input(job, job->inputs.at[i]));
    list_totals(&job->listed);
    return STATUS_OK;
}

bool process_operands(const file_settings *settings, char *const *operands) {
    file_job job = {.settings = settings};
    status result = process_inputs(&job, operands);
    // A failure of standard output has been said.
    if (!ferror(stdout)) report(&job, result);
    output_queue_finish(&job.queue);
    stream_decoder_free(&job.decoder);
    stream_compressor_free(&job.compressor);
    for (size_t i = 0; i < job.inputs.count; i++) free(job.inputs.at[i]);
    vec_free(&job.inputs);
    intern_free(&job.outputs);
    return !job.has_failed && !job.queue.has_failed && !ferror(stdout);
}
