// Escaping for the terminal.
#include "base/terminal.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/utf8.h"

static int put_escaped(FILE *out, const char *text, const char *end) {
    int columns = 0;
    while (text < end) {
        uint32_t code;
        size_t size = utf8_decode(text, &code);
        bool reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
        if (size == 1 && (code < 0x20 || code >= 0x7F)) {
            columns += fprintf(out, "\\x%02x", (unsigned char)*text);
        } else if ((code >= 0x80 && code < 0xA0) || reorders) {
            columns += fprintf(out, "\\u%04x", code);
        } else {
            fwrite(text, 1, size, out);
            columns++;
        }
        text += size;
    }
    return columns;
}

int terminal_printf(FILE *out, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (size < 0) return 0;
    size_t leading = strspn(format, "\n"), trailing = 0, format_size = strlen(format);
    while (leading + trailing < format_size && format[format_size - 1 - trailing] == '\n')
        trailing++;
    fwrite(text, 1, leading, out);
    int columns = put_escaped(out, text + leading, text + size - trailing);
    fwrite(text + size - trailing, 1, trailing, out);
    free(text);
    return columns;
}

void terminal_bold(FILE *out, int on) {
    const char *no_colour = getenv("NO_COLOR");
    if (isatty(fileno(out)) && !(no_colour && *no_colour)) fputs(on ? "\033[1m" : "\033[0m", out);
}
