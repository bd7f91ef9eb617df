// Times, sizes and counts as people read them. Each result lasts until the end of the statement,
// so `duration_text(ns).text` can go straight into printf.
#pragma once

#include <stdint.h>

typedef struct {
    char text[32];
} short_text;

short_text duration_text(int64_t ns);  // "1.62 ms"
short_text size_text(int64_t bytes);   // "3.06 GiB"
short_text count_text(int64_t count);  // "102,620"
short_text times_text(int64_t count);  // "once", "1,200 times"
short_text percent_text(double share); // "76%", "0.4%"
