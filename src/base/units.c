// Formats quantities to three significant digits.
#include "base/units.h"

#include <math.h>
#include <stdio.h>

#include "base/numbers.h"

static short_text with_unit(double value, const char *unit) {
    short_text out;
    int decimals = fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, value, unit);
    return out;
}

short_text duration_text(int64_t ns) {
    double seconds = (double)ns / SECOND_NS, size = fabs(seconds);
    if (!ns) return (short_text){"0"};
    if (size >= 7200) return with_unit(seconds / 3600, "h");
    if (size >= 600) return with_unit(seconds / 60, "min");
    if (size >= 0.9995) return with_unit(seconds, "s");
    if (size >= 0.9995e-3) return with_unit(seconds * 1e3, "ms");
    return with_unit(seconds * 1e6, "us");
}

short_text size_text(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    short_text out;
    if (bytes > -KIB && bytes < KIB) {
        snprintf(out.text, sizeof out.text, "%d B", (int)bytes);
        return out;
    }
    double value = (double)bytes / KIB;
    size_t unit = 0;
    for (; fabs(value) >= KIB && unit + 1 < COUNT_OF(units); unit++) value /= KIB;
    return with_unit(value, units[unit]);
}

short_text count_text(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%lld", (long long)count), used = 0;
    short_text out = {""};
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0) out.text[used++] = ',';
        out.text[used++] = digits[i];
    }
    return out;
}

short_text times_text(int64_t count) {
    short_text out = {"once"};
    if (count != 1) snprintf(out.text, sizeof out.text, "%.25s times", count_text(count).text);
    return out;
}

short_text percent_text(double share) {
    short_text out = {"under 0.1%"};
    double size = fabs(share);
    if (size == 0 || size >= 0.0005)
        snprintf(out.text, sizeof out.text, "%.*f%%", size && size < 0.0095, 100 * share);
    return out;
}
