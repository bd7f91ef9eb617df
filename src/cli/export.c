// `nostall export`: not written yet.
#include "cli/command.h"

static int run(const arguments *given) {
    return usage_error(given->command, "this command is not written yet");
}

const command export_command = {.name = "export", .operands = "", .summary = "", .run = run};
