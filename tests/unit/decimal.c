// Decimal numbers keep every digit, round to the nearest, and are refused when they do not fit.
#include "base/decimal.h"

#include "base/numbers.h"
#include "unit/check.h"

int main(void) {
    static const struct {
        const char *text;
        int shift;
        int64_t value;
    } good[] = {
        {"1716423322532046.001", 3, 1716423322532046001},
        {"1716423322532046.00151", 3, 1716423322532046002},
        {"7310941867356.1419999", 3, 7310941867356142},
        {"-0.0005", 3, -1},
        {"0.00049", 3, 0},
        {"+1.25E+3", 0, 1250},
        {"68.", 3, 68000},
        {"1e-99999999999", 0, 0},
        {"0e99999999999", 0, 0},
        {"9223372036854775807", 0, INT64_MAX},
    };
    static const char *const bad[] = {"",
                                      "-",
                                      ".",
                                      "1e",
                                      "e1",
                                      "1.2.3",
                                      "1 ",
                                      "inf",
                                      "0x10",
                                      "1e19",
                                      "9223372036854775808",
                                      "99999999999999999999"};
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        CHECK_THAT(decimal_parse(good[i].text, strlen(good[i].text), good[i].shift, &value),
                   "%s was refused", good[i].text);
        CHECK_EQ(value, good[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        CHECK_THAT(!decimal_parse(bad[i], strlen(bad[i]), 0, &value), "%s was read", bad[i]);
    return 0;
}
