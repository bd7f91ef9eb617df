// Runs the first addr2line that works, and parses the output that all three kinds share.
#include "pack/symbols/source_lines.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"

#define TIME_LIMIT_NS (30 * SECOND_NS)

static const char *const TOOLS[] = {"addr2line", "llvm-addr2line", "eu-addr2line"};

typedef VEC(char *) variable_list;

// With DEBUGINFOD_URLS, which some distributions set for everyone, the tools go to the network.
static status copy_environment(variable_list *variables) {
    for (char **at = environ; at && *at; at++)
        if (strncmp(*at, "DEBUGINFOD_URLS=", strlen("DEBUGINFOD_URLS=")) != 0)
            TRY(vec_push(variables, *at));
    return vec_push(variables, NULL);
}

// Cuts off the next whole line, or gives NULL.
static char *take_line(char **text) {
    char *line = *text, *end = strchr(line, '\n');
    if (!end) return NULL;
    *end = '\0';
    *text = end + 1;
    return line;
}

// "file:line", then perhaps ":column" or " (discriminator 2)". Question marks stand for unknowns.
static void parse_place(char *place, source_line *line) {
    char *remark = strstr(place, " (discriminator ");
    if (remark) *remark = '\0';
    for (int field = 0; field < 2; field++) {
        char *colon = strrchr(place, ':');
        if (!colon || colon[1 + strspn(colon + 1, "0123456789?")]) break;
        line->line = (uint32_t)strtoul(colon + 1, NULL, 10);
        *colon = '\0';
    }
    // With no line, the "file" is only a guess from the symbol table.
    line->file = line->line && strcmp(place, "??") != 0 ? place : "";
}

// Each address is echoed, and followed by two lines for each frame: the function and the place.
// The last address of an unfinished run may lack its outer frames, and is left out.
static status parse(source_lines *found, size_t count, bool finished) {
    char *text = found->text.at, *first;
    size_t seen = 0, whole_lines = 0;
    while ((first = take_line(&text))) {
        if (!strncmp(first, "0x", 2)) {
            whole_lines = found->lines.count;
            seen++;
            continue;
        }
        char *place = take_line(&text), *remark = strstr(first, " inlined at ");
        if (!place || !seen || seen > count) break;
        if (remark) *remark = '\0';
        source_line line = {.index = seen - 1, .function = strcmp(first, "??") != 0 ? first : ""};
        parse_place(place, &line);
        TRY(vec_push(&found->lines, line));
    }
    if (!finished) found->lines.count = whole_lines;
    return STATUS_OK;
}

static status ask_tools(const char *path, char *const *environment, const char *input, size_t count,
                        source_lines *found, const char **note) {
    const char *trouble = "no source lines, because addr2line is missing; install binutils";
    for (size_t i = 0; i < COUNT_OF(TOOLS); i++) {
        const char *arguments[] = {TOOLS[i], "-a", "-f", "-i", "-e", path, NULL};
        found->text.count = 0;
        status ran = subprocess_filter((char *const *)arguments, environment, input, strlen(input),
                                       TIME_LIMIT_NS, &found->text);
        if (ran == STATUS_NO_MEMORY) return ran;
        if (ran == STATUS_UNAVAILABLE) continue;
        TRY(parse(found, count, ran == STATUS_OK));
        if (ran == STATUS_OK) return STATUS_OK;
        trouble = "source lines are missing, because addr2line failed or took too long";
        if (found->lines.count) break;
    }
    *note = trouble;
    return STATUS_OK;
}

status source_lines_find(const char *path, const elf_function *functions, size_t count,
                         source_lines *found, const char **note) {
    const size_t line_bytes = sizeof "0x0123456789abcdef\n";
    char *input = calloc(count + 1, line_bytes);
    if (!input) return FAIL_NO_MEMORY();
    for (size_t i = 0, used = 0; i < count; i++)
        used += (size_t)snprintf(input + used, line_bytes, "0x%" PRIx64 "\n", functions[i].address);
    variable_list environment = {0};
    status result = copy_environment(&environment);
    if (result == STATUS_OK) result = ask_tools(path, environment.at, input, count, found, note);
    vec_free(&environment);
    free(input);
    return result;
}

void source_lines_free(source_lines *found) {
    vec_free(&found->lines);
    vec_free(&found->text);
}
