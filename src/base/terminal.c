// Escaping for the terminal.
#include "base/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/utf8.h"

size_t terminal_spell(const char *text, char spelt[TERMINAL_CHARACTER_BYTES]) {
    uint32_t code;
    size_t size = utf8_decode(text, &code);
    if (size == 1 && (code < 0x20 || code >= 0x7F))
        snprintf(spelt, TERMINAL_CHARACTER_BYTES, "\\x%02x", (unsigned char)*text);
    else if (utf8_is_control(code))
        snprintf(spelt, TERMINAL_CHARACTER_BYTES, "\\u%04x", (uint16_t)code);
    else
        spelt[utf8_encode(code, spelt)] = '\0';
    return size;
}

static int put_escaped(FILE *out, const char *text, const char *end) {
    int columns = 0;
    while (text < end) {
        char spelt[TERMINAL_CHARACTER_BYTES];
        text += terminal_spell(text, spelt);
        fputs(spelt, out);
        columns += *spelt == '\\' ? (int)strlen(spelt) : 1;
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
