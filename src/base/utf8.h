// UTF-8, one character at a time.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { UTF8_MAX_BYTES = 4, UTF8_REPLACEMENT = 0xFFFD };

static inline int utf8_is_character(uint32_t code) {
    return code < 0xD800 || (code >= 0xE000 && code <= 0x10FFFF);
}

// Whether it can act on a terminal: a control character, or one that breaks or reorders a line.
static inline int utf8_is_control(uint32_t code) {
    return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x2028 && code <= 0x202E) ||
           (code >= 0x2066 && code <= 0x2069);
}

// Writes a character, or U+FFFD for a number that is none, and returns its size.
static inline size_t utf8_encode(uint32_t code, char *out) {
    if (!utf8_is_character(code)) code = UTF8_REPLACEMENT;
    size_t size = code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, code >>= 6) out[i] = (char)(0x80 | (code & 0x3F));
    out[0] = (char)(size == 1 ? code : 0xFF00 >> size | code);
    return size;
}

// Reads a character from a string that ends with a NUL, and returns its size. A byte that begins
// none reads as U+FFFD.
static inline size_t utf8_decode(const char *text, uint32_t *code) {
    static const uint32_t lowest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *code = bytes[0] < 0x80 ? bytes[0] : UTF8_REPLACEMENT;
    if (bytes[0] < 0xC0 || bytes[0] >= 0xF8) return 1;
    size_t size = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    uint32_t value = bytes[0] & 0x7F >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return 1;
        value = value << 6 | (bytes[i] & 0x3F);
    }
    if (value < lowest[size] || !utf8_is_character(value)) return 1;
    *code = value;
    return size;
}
