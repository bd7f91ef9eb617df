// `nostall run`: records a command, packs its captures and prints the report.
#include <string.h>

#include "base/clock.h"
#include "base/libzstd.h"
#include "base/output_file.h"
#include "base/progress.h"
#include "base/terminal.h"
#include "base/text.h"
#include "cli/child.h"
#include "cli/command.h"
#include "cli/output_name.h"
#include "cli/recorder_path.h"
#include "driver/probe.h"
#include "pack/capture_folder.h"
#include "pack/pack.h"
#include "profile/file.h"
#include "report/text.h"

enum { OUTPUT };

typedef struct {
    char output[PATH_MAX], folder[PATH_MAX];
    capture_run run;
} recording;

static status prepare(recording *r, char **words) {
    char recorder[PATH_MAX];
    TRY(recorder_path(recorder));
    TRY(libzstd_load());
    TRY(output_file_check(r->output));
    TRY(capture_folder_create(r->output, r->folder));
    if (setenv("CUDA_INJECTION64_PATH", recorder, 1) ||
        setenv("NVTX_INJECTION64_PATH", recorder, 1) ||
        setenv(CAPTURE_FOLDER_VARIABLE, r->folder, 1))
        return FAIL_NO_MEMORY();
    capture_run_init(&r->run, CAPTURE_DEFAULT_MAX_BYTES);
    for (char **word = words; *word; word++) {
        size_t used = strlen(r->run.command);
        snprintf(r->run.command + used, sizeof r->run.command - used, used ? " %s" : "%s", *word);
    }
    return capture_folder_write_run(r->folder, &r->run);
}

// Call profile_free afterwards, whatever the result.
static status pack_and_save(const recording *r, profile *p) {
    TRY(profile_init(p));
    TRY(pack_captures(p, r->folder));
    return profile_save(p, r->output);
}

static void say_why_empty(const profile *p, const char *program) {
    EACH_ROW(note, &p->notes) {
        if (!note->loses_records) continue;
        say("nothing was recorded: %s", profile_text(p, note->text));
        return;
    }
    char found[256];
    if (probe_gpus(found, sizeof found) == STATUS_OK)
        say("nothing was recorded: %s never used CUDA", program);
    else
        say("nothing was recorded: %s never used CUDA, and there is %s", program, status_message());
}

static void print_report(const recording *r, const profile *p, const char *program) {
    if (p->calls.count == 1 && p->work.count == 1) {
        say_why_empty(p, program);
        return;
    }
    analysis a;
    if (analyse(&a, p, NULL) == STATUS_OK) {
        progress_clear();
        fputc('\n', stderr);
        report_summary(stderr, &a);
        terminal_printf(stderr, "\nProfile: %s    More: nostall report %s\n", r->output, r->output);
    } else {
        say("%s is saved, but could not be analysed: %s", r->output, status_message());
    }
    analysis_free(&a);
}

static int record(recording *r, char **words) {
    child c;
    int not_started = child_start(&c, words);
    if (not_started) {
        capture_folder_remove(r->folder);
        return not_started;
    }
    profile p;
    while (!child_wait(&c)) {
        if (pack_and_save(r, &p) != STATUS_OK) say("%s", status_message());
        profile_free(&p);
    }
    r->run.end_ns = clock_now_ns();
    r->run.exit_status = child_exit_status(&c);
    capture_folder_write_run(r->folder, &r->run); // without it, the run only reads as unfinished

    progress_enable();
    bool saved = pack_and_save(r, &p) == STATUS_OK;
    if (saved) capture_folder_remove(r->folder);
    child_release_signals(&c);
    if (saved)
        print_report(r, &p, file_name_of(words[0]));
    else
        say("%s. The captures are kept: nostall report %s", status_message(), r->folder);
    profile_free(&p);
    return saved || r->run.exit_status ? child_end_alike(&c) : EXIT_FAILED;
}

static int run(const arguments *a) {
    recording r = {0};
    if (!a->values[OUTPUT])
        output_name_for(a->operands, r.output);
    else if (output_name_expand(a->values[OUTPUT], r.output) != STATUS_OK)
        return usage_error(a->command, "%s", status_message());

    // Under another nostall, the inner one takes over its own command.
    const char *injected = getenv("CUDA_INJECTION64_PATH");
    if (injected && *injected && !starts_with(file_name_of(injected), "libnostall")) {
        say("not recording: another profiler is already attached (%s); run without it", injected);
        return child_become(a->operands);
    }
    status result = prepare(&r, a->operands);
    if (result == STATUS_OK) return record(&r, a->operands);
    if (*r.folder) capture_folder_remove(r.folder);
    return exit_status_of(result);
}

const command run_command = {
    .name = "run",
    .operands = "[--] COMMAND...",
    .summary = "Record a command and its children, and say why the GPU waited",
    .details =
        "The command needs no change. Its standard streams, signals and exit status pass\n"
        "through, and the report goes to standard error.\n"
        "In FILE, %p is nostall's process id, %h the host and %q{VAR} a variable.",
    .options = {[OUTPUT] = {"output", 'o', "FILE", "the profile to write (PROGRAM.nostall)"}},
    .least_operands = 1,
    .most_operands = INT_MAX,
    .takes_command = true,
    .run = run,
};
