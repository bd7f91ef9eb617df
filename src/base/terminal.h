// Prints text that may hold a program's own names, so that none can act on the terminal.
#pragma once

#include <stdio.h>

enum { TERMINAL_CHARACTER_BYTES = sizeof "\\u0000" };

// Spells the first character of `text` as terminal_printf would, and returns its size there.
size_t terminal_spell(const char *text, char spelt[TERMINAL_CHARACTER_BYTES]);

// printf, except that control characters, direction overrides and bytes that are not UTF-8 come out
// as escapes such as \x1b. Only the newlines that begin or end `format` stay newlines.
// Returns the number of characters printed.
int terminal_printf(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Switches bold on or off, on a terminal only and unless NO_COLOR is set.
void terminal_bold(FILE *out, int on);
