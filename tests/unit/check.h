// Assertions for the C tests. A failed one prints its place and ends the test program.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/status.h"

enum { EXIT_SKIPPED = 77 };

#define CHECK_THAT(condition, ...)                          \
    do {                                                    \
        if (!(condition)) {                                 \
            fprintf(stderr, "%s:%d: ", __FILE__, __LINE__); \
            fprintf(stderr, __VA_ARGS__);                   \
            fputc('\n', stderr);                            \
            abort();                                        \
        }                                                   \
    } while (0)

#define CHECK(condition) CHECK_THAT(condition, "failed: %s", #condition)
#define CHECK_OK(call) CHECK_THAT((call) == STATUS_OK, "%s: %s", #call, status_message())

#define CHECK_EQ(got, want)                                                   \
    do {                                                                      \
        long long got_ = (long long)(got), want_ = (long long)(want);         \
        CHECK_THAT(got_ == want_, "%s is %lld, not %lld", #got, got_, want_); \
    } while (0)

#define CHECK_TEXT(got, want)                                                            \
    do {                                                                                 \
        const char *got_ = (got), *want_ = (want);                                       \
        CHECK_THAT(!strcmp(got_, want_), "%s is \"%s\", not \"%s\"", #got, got_, want_); \
    } while (0)
