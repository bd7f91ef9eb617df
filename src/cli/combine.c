// `nostall combine`: not written yet.
#include "cli/command.h"

static int run(const arguments *given) {
    return usage_error(given->command, "this command is not written yet");
}

const command combine_command = {.name = "combine", .operands = "", .summary = "", .run = run};
