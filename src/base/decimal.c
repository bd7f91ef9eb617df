// Gathers up to 19 digits, and then moves the point.
#include "base/decimal.h"

enum { LARGEST_EXPONENT = 9999 };

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static bool read_exponent(const char *at, const char *end, int64_t *exponent) {
    bool negative = at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (at == end) return false;
    for (; at < end && is_digit(*at); at++)
        if (*exponent <= LARGEST_EXPONENT) *exponent = 10 * *exponent + (*at - '0');
    if (negative) *exponent = -*exponent;
    return at == end;
}

bool decimal_parse(const char *text, size_t size, int shift, int64_t *value) {
    const char *at = text, *end = text + size;
    bool negative = at < end && *at == '-', has_digit = false, in_fraction = false;
    at += at < end && (*at == '-' || *at == '+');
    uint64_t digits = 0;
    int64_t power = shift, exponent = 0;
    int next_digit = -1; // the first that did not fit
    for (; at < end; at++) {
        if (is_digit(*at)) {
            has_digit = true;
            if (digits < UINT64_C(1000000000000000000)) {
                digits = 10 * digits + (uint64_t)(*at - '0');
                power -= in_fraction;
            } else {
                if (next_digit < 0) next_digit = *at - '0';
                power += !in_fraction;
            }
        } else if (*at == '.' && !in_fraction) {
            in_fraction = true;
        } else if ((*at == 'e' || *at == 'E') && read_exponent(at + 1, end, &exponent)) {
            break;
        } else {
            return false;
        }
    }
    for (power += exponent; power < 0; power++, digits /= 10) next_digit = (int)(digits % 10);
    for (; power > 0 && digits; power--)
        if (__builtin_mul_overflow(digits, 10, &digits)) return false;
    digits += next_digit >= 5;
    if (!has_digit || digits > INT64_MAX) return false;
    *value = negative ? -(int64_t)digits : (int64_t)digits;
    return true;
}
