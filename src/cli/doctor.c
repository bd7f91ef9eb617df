// `nostall doctor`: what this machine has for recording, and what to do about what it lacks.
#include <string.h>
#include <unistd.h>

#include "base/libzstd.h"
#include "base/numbers.h"
#include "base/terminal.h"
#include "cli/command.h"
#include "cli/recorder_path.h"
#include "driver/probe.h"

static bool find_program(const char *name, char *found, size_t size) {
    const char *folder = getenv("PATH");
    while (folder && *folder) {
        size_t length = strcspn(folder, ":");
        snprintf(found, size, "%.*s/%s", (int)length, folder, name);
        if (!access(found, X_OK)) return true;
        folder += length + (folder[length] == ':');
    }
    return false;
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

static const struct {
    const char *name;
    status (*probe)(char *found, size_t size);
    bool needed;
} checks[] = {
    {"driver", probe_driver, true},   {"GPU", probe_gpus, true},
    {"CUPTI", probe_cupti, true},     {"recorder", probe_recorder, true},
    {"libzstd", probe_libzstd, true}, {"addr2line", probe_line_tool, false},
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
