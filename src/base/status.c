// Holds each thread's last error message. The library's users print it as it is, so the paths and
// names in it are escaped here.
#include "base/status.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/terminal.h"

static _Thread_local char message[STATUS_MESSAGE_BYTES];

void status_set_message(const char *format, ...) {
    char next[sizeof message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next, sizeof next, format, arguments);
    va_end(arguments);
    char *end = message;
    for (const char *at = next; *at;) {
        char spelt[TERMINAL_CHARACTER_BYTES];
        at += terminal_spell(at, spelt);
        if (strlen(spelt) >= (size_t)(message + sizeof message - end)) break;
        end = stpcpy(end, spelt);
    }
    *end = '\0';
}

const char *status_message(void) {
    return message;
}
