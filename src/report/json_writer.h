// Writes indented JSON. Inside an array, `key` is NULL.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct {
    FILE *out;
    int depth;
    bool needs_comma;
} json_writer;

// `bracket` is one of { [ for open, and } ] for close.
void json_open(json_writer *w, const char *key, char bracket);
void json_close(json_writer *w, char bracket);

void json_null(json_writer *w, const char *key);
void json_bool(json_writer *w, const char *key, bool value);
void json_integer(json_writer *w, const char *key, int64_t value);
void json_real(json_writer *w, const char *key, double value);

// null for a negative value.
void json_measured(json_writer *w, const char *key, int64_t value);

// null for NULL or "". Bytes that are not UTF-8 become U+FFFD, and everything that could act on a
// terminal is escaped.
void json_text(json_writer *w, const char *key, const char *text);
