// Decimal numbers as exact integers. A time in microseconds since 1970, with three decimals, has
// more digits than a double.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Reads "-12.5" or "1.25e+3", times ten to the power `shift`, rounded to the nearest integer.
// False unless all of the text is such a number, and the result fits.
bool decimal_parse(const char *text, size_t size, int shift, int64_t *value);
