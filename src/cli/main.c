// The `nostall` program: the table of commands.
#include <stdio.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "cli/command.h"

static const command *const commands[] = {
    &run_command,    &report_command, &memory_command, &diff_command,   &combine_command,
    &export_command, &pool_command,   &zstd_command,   &doctor_command,
};

static int print_help(void) {
    puts(
        "Usage: nostall COMMAND [OPTION]...\n\n"
        "Finds out why a GPU is waiting and where its memory went.\n\nCommands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-9s%s\n", commands[i]->name, commands[i]->summary);
    puts(
        "\nStart with: nostall run python train.py\n"
        "nostall COMMAND --help describes a command; nostall --version gives the version.");
    return exit_status_of(STATUS_OK);
}

static int run_named(const char *name, int argc, char **argv) {
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (!strcmp(name, commands[i]->name)) return command_main(commands[i], argc, argv);
    if (ends_with(name, ".nostall"))
        return usage_error(NULL, "unknown command '%s'; to read a profile, put report before it",
                           name);
    if (starts_with(file_name_of(name), "python") || strchr(name, '/'))
        return usage_error(NULL, "unknown command '%s'; to record it, put run before it", name);
    return usage_error(NULL, "unknown command '%s'", name);
}

int main(int argc, char **argv) {
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    if (argc < 2) return usage_error(NULL, "no command given");
    bool is_help = !strcmp(argv[1], "help");
    if (is_help && argc > 2) return run_named(argv[2], 1, (char *[]){"--help", NULL});
    if (is_help || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")) return print_help();
    if (!strcmp(argv[1], "--version")) {
        puts("nostall " NOSTALL_VERSION);
        return exit_status_of(STATUS_OK);
    }
    return run_named(argv[1], argc - 2, argv + 2);
}
