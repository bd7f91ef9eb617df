// `nostall run`: records a command, packs its captures and prints the report.
#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/libzstd.h"
#include "base/progress.h"
#include "base/terminal.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/env_command.h"
#include "cli/output_name.h"
#include "cli/pool.h"
#include "cli/python_hook.h"
#include "cli/recorder_path.h"
#include "cli/rerun.h"
#include "cli/supervisor.h"
#include "cli/trials.h"
#include "driver/probe.h"
#include "pack/capture_folder.h"
#include "profile/secrets/secrets.h"
#include "report/text.h"
#include "report/trials.h"

enum {
    OUTPUT,
    DELAY,
    DURATION,
    TOGGLE,
    PAUSED,
    CUDA_PROFILER,
    MAX_SIZE,
    POOL,
    ALLOCATIONS,
    NO_OPERATORS,
    HANG_AFTER,
    KILL_HUNG,
    TRY_SWITCH,
    FORCE
};

// NCCL in PyTorch gives up after ten minutes.
#define HANG_NOTICE_NS (120 * SECOND_NS)

static status note_command(capture_run *run, char **words) {
    text_buffer text = {0};
    status result = secrets_mask_command(words, &text);
    if (result == STATUS_OK) snprintf(run->command, sizeof run->command, "%s", text.at);
    vec_free(&text);
    return result;
}

typedef struct {
    const char *folder;
    bool wants_blocks, skips_operators, wants_pool;
    char cupti[PATH_MAX]; // the user's choice, or empty
    const trial_list *trials;
} settings;

static bool is_other_profiler(const char *injected) {
    return injected && *injected && !starts_with(file_name_of(injected), "libnostall");
}

static int set_switch(const char *name, bool is_on) {
    return is_on ? setenv(name, "1", 1) : unsetenv(name);
}

static status set_variables(const void *context) {
    const settings *s = context;
    char recorder[PATH_MAX];
    if (s->wants_pool) TRY(pool_prepare());
    if (is_other_profiler(getenv("CUDA_INJECTION64_PATH"))) return STATUS_OK;
    TRY(recorder_path(recorder));
    if (trials_need_pool(s->trials)) TRY(pool_prepare());
    TRY(trials_set_variables(s->trials));
    if (setenv("CUDA_INJECTION64_PATH", recorder, 1) ||
        setenv("NVTX_INJECTION64_PATH", recorder, 1) ||
        set_switch(CAPTURE_BLOCKS_VARIABLE, s->wants_blocks) ||
        set_switch(CAPTURE_NO_OPERATORS_VARIABLE, s->skips_operators) ||
        (*s->cupti && setenv("NOSTALL_CUPTI", s->cupti, 0)) ||
        setenv(CAPTURE_FOLDER_VARIABLE, s->folder, 1))
        return FAIL_NO_MEMORY();
    return python_hook_add();
}

// Gives the words to start in `launched`, which the caller frees.
static status prepare(recording *r, const arguments *a, const trial_list *trials, int64_t max_bytes,
                      char ***launched) {
    char recorder[PATH_MAX], **words = a->operands;
    TRY(recorder_path(recorder));
    TRY(libzstd_load());
    TRY(destination_prepare(&r->output));
    TRY(capture_folder_create(r->output.path, r->folder));
    settings s = {r->folder, a->values[ALLOCATIONS], a->values[NO_OPERATORS], a->values[POOL], "",
                  trials};
    const char *cupti = getenv("NOSTALL_CUPTI");
    if (cupti) snprintf(s.cupti, sizeof s.cupti, "%s", cupti);
    TRY(set_variables(&s));
    TRY(env_command_keep_variables(words, set_variables, &s, launched));
    TRY(capture_folder_map_run(r->folder, &r->run));
    TRY(note_command(r->run, words));
    rerun_note(r->run, a, 1U << OUTPUT | 1U << TRY_SWITCH | 1U << FORCE);
    TRY(trials_note_asked(trials, r->folder));
    capture_run_init(r->run, max_bytes);
    r->output.own_start_ns = r->run->start_unix_ns;
    return supervise_prepare(r);
}

// `ending` says what became of the profile of the run before.
static void say_why_empty(const profile *p, const char *program, const char *ending) {
    EACH_ROW(note, &p->notes) {
        if (!note->loses_records) continue;
        say("nothing was recorded: %s%s", profile_text(p, note->text), ending);
        return;
    }
    // A process that lacks the recorder's variables reports nothing, and may have been too brief
    // to be noticed, so whether it used CUDA is not known.
    char found[256];
    if (probe_gpus(found, sizeof found) == STATUS_OK)
        say("nothing was recorded: no CUDA call was seen in %s, or in children that kept its "
            "environment%s",
            program, ending);
    else
        say("nothing was recorded: no CUDA call was seen in %s, and there is %s%s", program,
            status_message(), ending);
}

static void print_report(const destination *d, const profile *p, const char *program,
                         const char *saved) {
    char earlier[PATH_MAX];
    bool has_moved = *saved && destination_find_earlier(d, earlier);
    if (profile_is_empty(p)) {
        char ending[PATH_MAX + 64] = "";
        if (has_moved || !*saved)
            snprintf(ending, sizeof ending, ". The earlier profile is kept as %s",
                     has_moved ? earlier : d->path);
        say_why_empty(p, program, ending);
        for (trial_cursor at = {0}; trials_next(p, &at);) say("%s", trial_phrase(&at).text);
        return;
    }
    analysis a;
    if (analyse(&a, p, NULL) == STATUS_OK) {
        struct stat found;
        if (!stat(saved, &found) && S_ISREG(found.st_mode)) a.file = saved;
        progress_clear();
        fputc('\n', stderr);
        report_summary(stderr, &a);
        terminal_printf(stderr, "\nProfile: %s    More: nostall report %s\n", saved, saved);
        if (has_moved)
            terminal_printf(stderr, "Against the run before: nostall diff %s %s\n", earlier, saved);
    } else {
        say("%s is saved, but could not be analysed: %s", saved, status_message());
    }
    analysis_free(&a);
    if (!strcmp(saved, d->ranked_path))
        say("other ranks were given the name %s too, so this profile is %s", d->path, saved);
    else if (strcmp(saved, d->path) != 0)
        say("%s was taken while the command ran, so this profile is %s", d->path, saved);
}

static int record(recording *r, char **words) {
    child c;
    int not_started = child_start(&c, words, r->toggle_signal);
    if (not_started) {
        capture_folder_remove(r->folder);
        return not_started;
    }
    supervise(r, &c);

    profile p;
    progress_enable();
    char name[PATH_MAX];
    bool saved = recording_save(r, &p, INT64_MAX, name) == STATUS_OK;
    if (saved) capture_folder_remove(r->folder);
    child_release_signals(&c);
    if (saved)
        print_report(&r->output, &p, file_name_of(words[0]), name);
    else
        say("%s. The captures are kept: nostall report %s", status_message(), r->folder);
    profile_free(&p);
    return saved || r->run->exit_status ? child_end_alike(&c) : EXIT_FAILED;
}

static bool seconds_option(const arguments *a, int index, double least, int64_t *time_ns) {
    double seconds = 0;
    if (!number_option(a, index, least, &seconds)) return false;
    *time_ns = (int64_t)fmin(seconds * SECOND_NS, (double)PROFILE_MAX_NS);
    return true;
}

static bool read_window_options(const arguments *a, recording *r) {
    if (!seconds_option(a, DELAY, 0, &r->delay_ns) ||
        !seconds_option(a, DURATION, 0.001, &r->duration_ns))
        return false;
    const char *name = a->values[TOGGLE], *problem = NULL;
    if (name && !strncasecmp(name, "SIG", 3)) name += 3;
    if (name && !strcasecmp(name, "USR1")) r->toggle_signal = SIGUSR1;
    if (name && !strcasecmp(name, "USR2")) r->toggle_signal = SIGUSR2;
    if (name && !r->toggle_signal) problem = "--toggle takes USR1 or USR2";
    if (a->values[PAUSED]) {
        r->delay_ns = INT64_MAX;
        if (!name) problem = "--paused needs --toggle, or nothing could start the recording";
        if (a->values[DELAY]) problem = "--delay starts paused already, so leave out --paused";
    }
    if (a->values[CUDA_PROFILER]) {
        r->follows_profiler = true;
        r->delay_ns = INT64_MAX;
        if (a->values[DELAY] || a->values[DURATION] || name || a->values[PAUSED])
            problem =
                "--cuda-profiler lets the program choose the window, so leave out --delay, "
                "--duration, --toggle and --paused";
    }
    if (problem) usage_error(a->command, "%s", problem);
    return !problem;
}

static int run(const arguments *a) {
    trial_list trials = {0};
    int exit_status;
    if (!trials_choose(&trials, a, &exit_status)) return exit_status;
    if (!a->operand_count) return usage_error(a->command, "run needs %s", a->command->operands);
    recording r = {.on_hang = {HANG_NOTICE_NS, a->values[KILL_HUNG] != NULL}};
    int64_t max_bytes = CAPTURE_DEFAULT_MAX_BYTES;
    if (!read_window_options(a, &r) ||
        (a->values[HANG_AFTER] && !seconds_option(a, HANG_AFTER, 2, &r.on_hang.after_ns)) ||
        !size_option(a, MAX_SIZE, CAPTURE_LEAST_MAX_BYTES, &max_bytes))
        return EXIT_USAGE;
    const char *pattern = a->values[OUTPUT] ? a->values[OUTPUT] : "";
    r.output.is_default = !*pattern;
    r.output.is_forced = a->values[FORCE] != NULL;
    if (!*pattern) output_name_for(a->operands, r.output.path);
    if ((*pattern && output_name_expand(pattern, r.output.path) != STATUS_OK) ||
        output_name_add_rank(pattern, r.output.path, r.output.ranked_path) != STATUS_OK)
        return usage_error(a->command, "%s", status_message());
    if (a->values[POOL] && pool_prepare() != STATUS_OK) return exit_status_of(STATUS_UNAVAILABLE);

    // Under another nostall, the inner one takes over its own command.
    const char *injected = getenv("CUDA_INJECTION64_PATH");
    if (is_other_profiler(injected)) {
        say("not recording: another profiler is already attached (%s); run without it", injected);
        if (trials.count) say("--try is not applied either");
        return child_become(a->operands);
    }
    char **launched = NULL;
    status result = prepare(&r, a, &trials, max_bytes, &launched);
    if (result != STATUS_OK && *r.folder) capture_folder_remove(r.folder);
    exit_status = result == STATUS_OK ? record(&r, launched) : exit_status_of(result);
    free((void *)launched);
    return exit_status;
}

const command run_command = {
    .name = "run",
    .operands = "[--] COMMAND...",
    .summary = "Record a command and its children, and say why the GPU waited",
    .details =
        "The command needs no change. Its standard streams, signals and exit status pass\n"
        "through, and the report goes to standard error.\n"
        "Outside the window, only memory and NVTX ranges are followed. Past --max-size,\n"
        "the latest part is kept in full, with the peaks and every live allocation.\n"
        "--try may be repeated. Its switch holds even if the program sets it the other way.\n"
        "Without -o, the profile of the run before is kept as PROGRAM.nostall.old.\n"
        "Of several runs at once with one name, the later to end write FILE.2, FILE.3...\n"
        "In FILE, %p is nostall's process id, %h the host and %q{VAR} a variable.\n"
        "Inside torchrun, mpirun or srun, each rank writes NAME.rankN.nostall.",
    .options =
        {
            [OUTPUT] = {"output", 'o', "FILE", "the profile to write (PROGRAM.nostall)"},
            [DELAY] = {"delay", 0, "S", "start recording after this many seconds"},
            [DURATION] = {"duration", 0, "S", "stop after this many, and write the profile"},
            [TOGGLE] = {"toggle", 0, "SIGNAL",
                        "USR1 or USR2 to nostall stops and starts recording"},
            [PAUSED] = {"paused", 0, NULL, "wait for that signal before recording"},
            [CUDA_PROFILER] = {"cuda-profiler", 0, NULL,
                               "record from cudaProfilerStart to cudaProfilerStop"},
            [MAX_SIZE] = {"max-size", 0, "SIZE", "bound on the captures (1GiB; at least 16M)"},
            [POOL] = {"pool", 0, NULL, "run it as `nostall pool` does"},
            [ALLOCATIONS] = {"allocations", 0, NULL, "also record tensors and arrays under 1 MiB"},
            [NO_OPERATORS] = {"no-operators", 0, NULL,
                              "leave out PyTorch's operators, shapes and modules"},
            [HANG_AFTER] = {"hang-after", 0, "S", "say so if it hangs for this many seconds (120)"},
            [KILL_HUNG] = {"kill-hung", 0, NULL, "and then end it"},
            [TRY_SWITCH] = {"try", 0, "NAME",
                            "apply a fix that is a switch; `--try list` lists them",
                            .repeats = true},
            [FORCE] = FORCE_OPTION,
        },
    .least_operands = 0, // for `--try list`
    .most_operands = INT_MAX,
    .takes_command = true,
    .run = run,
};
