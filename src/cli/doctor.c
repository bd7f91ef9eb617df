// `nostall doctor`: what this machine has for recording, and what to do about what it lacks.
#include <string.h>
#include <unistd.h>

#include "base/libzstd.h"
#include "base/numbers.h"
#include "base/subprocess.h"
#include "base/terminal.h"
#include "cli/command.h"
#include "cli/recorder_path.h"
#include "driver/probe.h"

static bool find_program(const char *name, char *found, size_t size) {
    for (const char *folder = getenv("PATH"), *end; folder && *folder;
         folder = *end ? end + 1 : end) {
        end = strchrnul(folder, ':');
        snprintf(found, size, "%.*s/%s", (int)(end - folder), folder, name);
        if (!access(found, X_OK)) return true;
    }
    return false;
}

// The driver's row has given the cause and the remedy.
static status probe_gpus_briefly(char *found, size_t size) {
    if (probe_driver(found, size) != STATUS_OK)
        return FAIL(STATUS_UNAVAILABLE, "none can be found without the driver");
    return probe_gpus(found, size);
}

static status probe_recorder(char *found, size_t size) {
    (void)size;
    return recorder_path(found);
}

static status probe_libzstd(char *found, size_t size) {
    TRY(libzstd_load());
    snprintf(found, size, "%s", libzstd.ZSTD_versionString());
    return STATUS_OK;
}

static status probe_line_tool(char *found, size_t size) {
    if (find_program("addr2line", found, size) || find_program("llvm-addr2line", found, size) ||
        find_program("eu-addr2line", found, size))
        return STATUS_OK;
    return FAIL(STATUS_UNAVAILABLE, "C and C++ sites will have no lines; install binutils");
}

// Only a check: the recorder reads whichever interpreter the program itself runs in.
static status probe_python(char *found, size_t size) {
    static char script[] =
        "import sys, sysconfig\n"
        "odd = sysconfig.get_config_var('Py_GIL_DISABLED') or "
        "sysconfig.get_config_var('Py_DEBUG')\n"
        "known = sys.implementation.name == 'cpython' and (3, 10) <= sys.version_info[:2] <= (3, "
        "14)\n"
        "print('+' if known and not odd else '-', sys.version.split()[0], end='')";
    char path[PATH_MAX];
    if (!find_program("python3", path, sizeof path) && !find_program("python", path, sizeof path))
        return FAIL(STATUS_UNAVAILABLE, "none on PATH; only Python programs need one");
    subprocess_output answer = {0};
    status result = subprocess_filter((char *[]){path, "-I", "-c", script, NULL}, environ, "", 0,
                                      10 * SECOND_NS, &answer);
    if (result != STATUS_OK || answer.count < 3)
        result = FAIL(STATUS_UNAVAILABLE, "%s does not run; check that installation", path);
    else if (answer.at[0] != '+')
        result = FAIL(STATUS_UNAVAILABLE,
                      "%s is %s, whose lines are not recorded; use a standard CPython 3.10 to 3.14",
                      path, answer.at + 2);
    else
        snprintf(found, size, "%.2000s (%.100s)", path, answer.at + 2);
    vec_free(&answer);
    return result;
}

static const struct {
    const char *name;
    status (*probe)(char *found, size_t size);
    bool needed;
} checks[] = {
    {"driver", probe_driver, true},   {"GPU", probe_gpus_briefly, true},
    {"CUPTI", probe_cupti, true},     {"recorder", probe_recorder, true},
    {"libzstd", probe_libzstd, true}, {"addr2line", probe_line_tool, false},
    {"Python", probe_python, false},
};

static int run(const arguments *a) {
    (void)a;
    bool ready = true;
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        char found[PATH_MAX];
        bool ok = checks[i].probe(found, sizeof found) == STATUS_OK;
        terminal_printf(stdout, "%-10s %-8s %s\n", checks[i].name,
                        ok                 ? "ok"
                        : checks[i].needed ? "MISSING"
                                           : "note",
                        ok ? found : status_message());
        ready &= ok || !checks[i].needed;
    }
    puts(ready ? "\nReady to record."
               : "\nThis machine cannot record. Reading profiles needs only libzstd.");
    return exit_status_of(STATUS_OK) || !ready ? EXIT_FAILED : EXIT_DONE;
}

const command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Check the driver, GPU, CUPTI and Python",
    .details =
        "Says what to do about anything that is missing. The exit status is 0 when this\n"
        "machine can record, and 1 when it cannot.",
    .run = run,
};
