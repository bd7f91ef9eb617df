// Commas, indentation and escapes.
#include "report/json_writer.h"

#include <inttypes.h>
#include <math.h>

#include "base/utf8.h"

static void begin_value(json_writer *w, const char *key) {
    if (w->depth) fprintf(w->out, "%s\n%*s", w->needs_comma ? "," : "", 2 * w->depth, "");
    if (key) fprintf(w->out, "\"%s\": ", key);
    w->needs_comma = true;
}

void json_open(json_writer *w, const char *key, char bracket) {
    begin_value(w, key);
    putc(bracket, w->out);
    w->depth++;
    w->needs_comma = false;
}

void json_close(json_writer *w, char bracket) {
    w->depth--;
    if (w->needs_comma) fprintf(w->out, "\n%*s", 2 * w->depth, "");
    putc(bracket, w->out);
    w->needs_comma = true;
    if (!w->depth) putc('\n', w->out);
}

void json_null(json_writer *w, const char *key) {
    begin_value(w, key);
    fputs("null", w->out);
}

void json_bool(json_writer *w, const char *key, bool value) {
    begin_value(w, key);
    fputs(value ? "true" : "false", w->out);
}

void json_integer(json_writer *w, const char *key, int64_t value) {
    begin_value(w, key);
    fprintf(w->out, "%" PRId64, value);
}

void json_real(json_writer *w, const char *key, double value) {
    begin_value(w, key);
    if (isfinite(value))
        fprintf(w->out, "%.6g", value);
    else
        fputs("null", w->out);
}

void json_measured(json_writer *w, const char *key, int64_t value) {
    if (value < 0)
        json_null(w, key);
    else
        json_integer(w, key, value);
}

void json_text(json_writer *w, const char *key, const char *text) {
    if (!text || !*text) {
        json_null(w, key);
        return;
    }
    begin_value(w, key);
    putc('"', w->out);
    while (*text) {
        uint32_t code;
        size_t size = utf8_decode(text, &code);
        if (code == '"' || code == '\\') putc('\\', w->out);
        if (code < 0x20 || (code >= 0x7F && code <= 0xFFFF))
            fprintf(w->out, "\\u%04x", code);
        else
            fwrite(text, 1, size, w->out);
        text += size;
    }
    putc('"', w->out);
}
