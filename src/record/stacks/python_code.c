// Decodes code objects: their strings, and both formats of line table.
#include "record/stacks/python_code.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/utf8.h"
#include "record/capture_writer.h"
#include "record/stacks/peek.h"

enum {
    UNIT_BYTES = 2, // of bytecode
    MAX_NAME_CHARACTERS = 4096,
    MAX_LINE_TABLE_BYTES = 16 << 20,
};

static bool fetch(bool foreign, uintptr_t address, void *to, size_t size_bytes) {
    if (foreign) return peek(address, to, size_bytes);
    memcpy(to, (const void *)address, size_bytes);
    return true;
}

// A freed object keeps its type, but its first word is then zero or a link in a free list. Links
// have some of bits 32 to 47 set, which no reference count has, not even an immortal one.
static bool is_live(const void *object, uintptr_t type) {
    uintptr_t count = python_word(object, 0);
    return count && !(uint16_t)(count >> 32) && python_word(object, PYTHON_OBJECT_TYPE) == type;
}

static bool read_string(const python_layout *layout, bool foreign, uintptr_t string, uint32_t *id) {
    uint8_t head[PYTHON_STRING_STATE + 1];
    if (!fetch(foreign, string, head, sizeof head)) return false;
    unsigned state = head[PYTHON_STRING_STATE];
    size_t width = state >> PYTHON_STRING_KIND_SHIFT & 7;
    size_t length = python_word(head, PYTHON_OBJECT_LENGTH);
    if (width != 1 && width != 2 && width != 4) return false;
    if (length > MAX_NAME_CHARACTERS) length = MAX_NAME_CHARACTERS;
    *id = 0;
    if (!length) return true;

    uintptr_t data =
        string + (state & PYTHON_STRING_ASCII ? layout->ascii_data : layout->compact_data);
    // An instance of a subclass of str has a pointer where the others have their characters.
    if (!(state & PYTHON_STRING_COMPACT) &&
        !fetch(foreign, string + layout->compact_data, &data, sizeof data))
        return false;

    uint8_t *characters = malloc(length * (width + UTF8_MAX_BYTES));
    bool readable = characters && fetch(foreign, data, characters, length * width);
    if (readable) {
        char *text = (char *)characters + length * width;
        size_t size = 0;
        for (size_t i = 0; i < length; i++) {
            uint32_t character = 0;
            memcpy(&character, characters + i * width, width);
            size += utf8_encode(character, text + size);
        }
        *id = capture_string(text, size);
    }
    free(characters);
    return readable;
}

// 3.10: pairs of a count of bytecode bytes and a signed change of line, where -128 is "no line".
static int64_t line_from_pairs(const uint8_t *table, size_t size, int64_t line, int64_t unit) {
    int64_t end = 0;
    for (size_t at = 0; at + 1 < size; at += 2) {
        int change = table[at + 1] < 128 ? table[at + 1] : table[at + 1] - 256;
        if (change != -128) line += change;
        end += table[at];
        if (end > unit * UNIT_BYTES) return change == -128 ? 0 : line;
    }
    return 0;
}

// Six bits to a byte, lowest first, with bit 6 for "more". The number's lowest bit is its sign.
static int64_t read_signed(const uint8_t *at, const uint8_t *end) {
    int64_t value = 0;
    for (int shift = 0; at < end && shift < 36; shift += 6) {
        value |= (int64_t)(*at & 63) << shift;
        if (!(*at++ & 64)) break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

// From 3.11: only the first byte of an entry has bit 7 set. It holds the entry's form in bits 3 to
// 6, and one less than the units it covers below them. Forms under 10 stay on the same line.
static int64_t line_from_locations(const uint8_t *table, size_t size, int64_t line, int64_t unit) {
    enum { FORM_SAME_LINE = 10, FORM_NO_COLUMNS = 13, FORM_LONG = 14, FORM_NO_LINE = 15 };
    int64_t end = 0;
    for (size_t at = 0; at < size; at++) {
        if (!(table[at] & 128)) continue;
        int form = table[at] >> 3 & 15;
        if (form == FORM_NO_COLUMNS || form == FORM_LONG)
            line += read_signed(table + at + 1, table + size);
        else if (form > FORM_SAME_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_SAME_LINE;
        end += (table[at] & 7) + 1;
        if (end > unit) return form == FORM_NO_LINE ? 0 : line;
    }
    return 0;
}

static bool read_line(const python_runtime *python, bool foreign, const void *code, int64_t unit,
                      uint32_t *line) {
    uintptr_t bytes = python_word(code, python->layout.code_lines);
    uint8_t head[PYTHON_BYTES_DATA], *copy = NULL;
    if (!fetch(foreign, bytes, head, sizeof head)) return false;
    size_t size = python_word(head, PYTHON_OBJECT_LENGTH);
    const uint8_t *table = (const uint8_t *)(bytes + PYTHON_BYTES_DATA);
    if (foreign) {
        if (!is_live(head, python->bytes_type) || size > MAX_LINE_TABLE_BYTES) return false;
        table = copy = malloc(size + 1);
        if (!copy || !peek(bytes + PYTHON_BYTES_DATA, copy, size)) {
            free(copy);
            return false;
        }
    }
    int64_t first = python_int(code, python->layout.code_first_line);
    int64_t found = python->layout.minor == 10 ? line_from_pairs(table, size, first, unit)
                                               : line_from_locations(table, size, first, unit);
    *line = (uint32_t)clamp64(found, 0, INT32_MAX);
    free(copy);
    return true;
}

site_state python_site_describe(const python_runtime *python, const python_site *site, bool foreign,
                                python_frame *frame) {
    const python_layout *layout = &python->layout;
    uint8_t code[PYTHON_CODE_READ_BYTES];
    if (!site->code || !fetch(foreign, site->code, code, (size_t)layout->code_size) ||
        !is_live(code, python->code_type))
        return SITE_UNREADABLE;

    int64_t unit = (int32_t)site->instruction, first_unit = 0;
    if (layout->code_bytecode >= 0) {
        unit = (int64_t)(site->instruction - site->code - layout->code_bytecode) / UNIT_BYTES;
        first_unit = python_int(code, layout->code_first_traceable);
        if (unit >= (int64_t)python_word(code, PYTHON_OBJECT_LENGTH)) return SITE_UNREADABLE;
    }
    if (unit < -1) return SITE_UNREADABLE;
    if (unit < first_unit) return SITE_NOT_STARTED;

    if (!read_line(python, foreign, code, unit, &frame->line) ||
        !read_string(layout, foreign, python_word(code, layout->code_file), &frame->file) ||
        !read_string(layout, foreign, python_word(code, layout->code_name), &frame->function))
        return SITE_UNREADABLE;
    // Another thread's code may have been freed while it was being read.
    if (foreign && python_code_identity(site->code) != site->identity) return SITE_UNREADABLE;
    return SITE_RUNNING;
}
