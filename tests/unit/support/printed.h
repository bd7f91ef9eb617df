// Catches what is written to a stream.
#pragma once

#include "unit/check.h"

typedef struct {
    FILE *out;
    char *text; // valid after printed_end; the caller frees it
    size_t size;
} printed;

static inline FILE *printed_begin(printed *p) {
    *p = (printed){0};
    p->out = open_memstream(&p->text, &p->size);
    CHECK(p->out);
    return p->out;
}

static inline void printed_end(printed *p) {
    CHECK(!fclose(p->out));
}

// Runs a statement that writes to `out`.
#define CHECK_PRINTS(statement, want)     \
    do {                                  \
        printed seen;                     \
        FILE *out = printed_begin(&seen); \
        statement;                        \
        printed_end(&seen);               \
        CHECK_TEXT(seen.text, want);      \
        free(seen.text);                  \
    } while (0)
