// Everything that turns a value into text: units, UTF-8, the terminal, JSON and RAFT's CSV.
#include <math.h>

#include "base/numbers.h"
#include "base/raft_csv.h"
#include "base/terminal.h"
#include "base/units.h"
#include "base/utf8.h"
#include "report/json_writer.h"
#include "unit/support/printed.h"

// U+202E, which makes the text after it run from right to left.
static const char reversing[] = {'\xe2', '\x80', '\xae', '\0'};

static void test_units(void) {
    CHECK_TEXT(duration_text(0).text, "0");
    CHECK_TEXT(duration_text(250).text, "0.25 us");
    CHECK_TEXT(duration_text(9996).text, "10.0 us");
    CHECK_TEXT(duration_text(99960).text, "100 us");
    CHECK_TEXT(duration_text(999400).text, "999 us");
    CHECK_TEXT(duration_text(999600).text, "1.00 ms");
    CHECK_TEXT(duration_text(-1620000).text, "-1.62 ms");
    CHECK_TEXT(duration_text(SECOND_NS - 1).text, "1.00 s");
    CHECK_TEXT(duration_text(599 * SECOND_NS).text, "599 s");
    CHECK_TEXT(duration_text(600 * SECOND_NS).text, "10.0 min");
    CHECK_TEXT(duration_text(9000 * SECOND_NS).text, "2.50 h");
    CHECK_TEXT(duration_text(INT64_MIN).text, "-2562048 h");

    CHECK_TEXT(size_text(0).text, "0 B");
    CHECK_TEXT(size_text(1023).text, "1023 B");
    CHECK_TEXT(size_text(KIB).text, "1.00 KiB");
    CHECK_TEXT(size_text(-3 * MIB / 2).text, "-1.50 MiB");
    CHECK_TEXT(size_text(80 * GIB).text, "80.0 GiB");
    CHECK_TEXT(size_text(INT64_MAX).text, "8.00 EiB");

    CHECK_TEXT(count_text(0).text, "0");
    CHECK_TEXT(count_text(-999).text, "-999");
    CHECK_TEXT(count_text(1000).text, "1,000");
    CHECK_TEXT(count_text(102620).text, "102,620");
    CHECK_TEXT(count_text(INT64_MIN).text, "-9,223,372,036,854,775,808");
    CHECK_TEXT(times_text(1).text, "once");
    CHECK_TEXT(times_text(1200).text, "1,200 times");

    CHECK_TEXT(percent_text(0).text, "0%");
    CHECK_TEXT(percent_text(0.0001).text, "under 0.1%");
    CHECK_TEXT(percent_text(0.004).text, "0.4%");
    CHECK_TEXT(percent_text(0.0096).text, "1%");
    CHECK_TEXT(percent_text(0.764).text, "76%");
}

static void test_utf8(void) {
    static const struct {
        uint32_t code;
        const char *bytes;
    } encodings[] = {
        {0x7F, "\x7f"},
        {0x80, "\xc2\x80"},
        {0x7FF, "\xdf\xbf"},
        {0x800, "\xe0\xa0\x80"},
        {0xFFFF, "\xef\xbf\xbf"},
        {0x10000, "\xf0\x90\x80\x80"},
        {0x10FFFF, "\xf4\x8f\xbf\xbf"},
        {0xD800, "\xef\xbf\xbd"},
        {0x110000, "\xef\xbf\xbd"},
    };
    for (size_t i = 0; i < COUNT_OF(encodings); i++) {
        char bytes[UTF8_MAX_BYTES + 1] = "";
        CHECK_EQ(utf8_encode(encodings[i].code, bytes), strlen(encodings[i].bytes));
        CHECK_TEXT(bytes, encodings[i].bytes);
    }
    uint32_t decoded;
    for (uint32_t code = 0; code <= 0x10FFFF; code = code == 0xD7FF ? 0xE000 : code + 1) {
        char bytes[UTF8_MAX_BYTES + 1] = "";
        size_t size = utf8_encode(code, bytes);
        CHECK_EQ(utf8_decode(bytes, &decoded), size);
        CHECK_EQ(decoded, code);
    }
    static const char *const malformed[] = {
        "\x80",         "\xc3",         "\xe2\x82",         "\xf0\x9f\x98",     "\xc3z", "\xc0\x80",
        "\xe0\x9f\xbf", "\xed\xa0\x80", "\xf0\x8f\xbf\xbf", "\xf4\x90\x80\x80", "\xff",
    };
    for (size_t i = 0; i < COUNT_OF(malformed); i++) {
        CHECK_EQ(utf8_decode(malformed[i], &decoded), 1);
        CHECK_EQ(decoded, UTF8_REPLACEMENT);
    }
}

static void test_terminal(void) {
    CHECK_PRINTS(CHECK_EQ(terminal_printf(out, "%s %d\n", "caf\xc3\xa9", 7), 6), "caf\xc3\xa9 7\n");
    CHECK_PRINTS(CHECK_EQ(terminal_printf(out, "%s", "\033[2J"), 7), "\\x1b[2J");
    CHECK_PRINTS(terminal_printf(out, "\n%s\n\n", "\na\r\n"), "\n\\x0aa\\x0d\\x0a\n\n");
    CHECK_PRINTS(terminal_printf(out, "\n\n"), "\n\n");
    CHECK_PRINTS(terminal_printf(out, "%s\n", ""), "\n");
    CHECK_PRINTS(terminal_printf(out, "%s", "\x7f\x9b\xc2\x9b"), "\\x7f\\x9b\\u009b");
    CHECK_PRINTS(terminal_printf(out, "%s", reversing), "\\u202e");
    CHECK_PRINTS(terminal_printf(out, "%.2s\n", "\xe2\x82\xac"), "\\xe2\\x82\n");
    CHECK_PRINTS(terminal_bold(out, true), "");
}

static void test_messages(void) {
    status_set_message("%s", "caf\xc3\xa9\n\033[2J");
    status_set_message("(%s)", status_message());
    CHECK_TEXT(status_message(), "(caf\xc3\xa9\\x0a\\x1b[2J)");
    char controls[STATUS_MESSAGE_BYTES] = "";
    memset(controls, '\a', sizeof controls - 1);
    status_set_message("%s", controls);
    CHECK_EQ(strlen(status_message()), (STATUS_MESSAGE_BYTES - 1) / 4 * 4);
}

static void write_document(FILE *out) {
    json_writer w = {.out = out};
    json_open(&w, NULL, '{');
    json_open(&w, "none", '[');
    json_close(&w, ']');
    json_open(&w, "some", '[');
    json_integer(&w, NULL, INT64_MIN);
    json_measured(&w, NULL, -1);
    json_measured(&w, NULL, 0);
    json_real(&w, NULL, 0.25);
    json_real(&w, NULL, NAN);
    json_close(&w, ']');
    json_bool(&w, "done", true);
    json_close(&w, '}');
}

#define CHECK_JSON_TEXT(text, want) \
    CHECK_PRINTS(json_text(&(json_writer){.out = out}, NULL, text), want)

static void test_json(void) {
    CHECK_PRINTS(write_document(out),
                 "{\n  \"none\": [],\n  \"some\": [\n    -9223372036854775808,\n    null,\n    0,\n"
                 "    0.25,\n    null\n  ],\n  \"done\": true\n}\n");
    CHECK_JSON_TEXT(NULL, "null");
    CHECK_JSON_TEXT("", "null");
    CHECK_JSON_TEXT("a\"b\\c/", "\"a\\\"b\\\\c/\"");
    CHECK_JSON_TEXT("\n\033\x7f", "\"\\u000a\\u001b\\u007f\"");
    CHECK_JSON_TEXT(reversing, "\"\\u202e\"");
    CHECK_JSON_TEXT("\xff\xc3\xa9\xe2\x82", "\"\\ufffd\\u00e9\\ufffd\\ufffd\"");
    CHECK_JSON_TEXT("\xf0\x9f\x98\x80", "\"\xf0\x9f\x98\x80\"");
}

#define CHECK_CSV_RANGE(name, want) \
    CHECK_PRINTS(raft_csv_row(out, RAFT_MERGED, &(raft_row){.range = (name)}), "0,0," want "\n")

static void test_raft_csv(void) {
    const char *const names[] = {"host", "device"};
    CHECK_PRINTS(raft_csv_header(out, RAFT_MERGED, names, 2),
                 "timestamp_us,host_current,host_peak,host_total_alloc,host_total_freed,"
                 "device_current,device_peak,device_total_alloc,device_total_freed,"
                 "nvtx_depth,nvtx_range\n");
    CHECK_PRINTS(raft_csv_header(out, RAFT_TOTALS, names, 2),
                 "timestamp_us,nvtx_depth,nvtx_range,host_current,host_total,device_current,"
                 "device_total\n");
    const raft_source sources[] = {{1, 2, 3, 4}, {5, 6, 8 * GIB, 8}};
    raft_row row = {12999, sources, 2, 3, "fit"};
    CHECK_PRINTS(raft_csv_row(out, RAFT_MERGED, &row), "12,1,2,3,4,5,6,8589934592,8,3,\"fit\"\n");
    CHECK_PRINTS(raft_csv_row(out, RAFT_TOTALS, &row), "12,3,\"fit\",1,3,5,8589934592\n");
    CHECK_CSV_RANGE("", "\"\"");
    CHECK_CSV_RANGE("a,\"b\"=c", "\"a,\"\"b\"\"=c\"");
    CHECK_CSV_RANGE("a\r\n\xff", "\"a  \xef\xbf\xbd\"");
    CHECK_CSV_RANGE("=1+1", "\"'=1+1\"");
    CHECK_CSV_RANGE("\t@x", "\"' @x\"");
    CHECK_CSV_RANGE("\1+x", "\"' +x\"");
    CHECK_CSV_RANGE("\xef\xbc\x9dx", "\"'\xef\xbc\x9dx\"");
    CHECK_CSV_RANGE("a;b;=c;\"-d", "\"a;b;'=c;'\"\"-d\"");
    CHECK_CSV_RANGE(reversing, "\" \"");
}

int main(void) {
    test_units();
    test_utf8();
    test_terminal();
    test_messages();
    test_json();
    test_raft_csv();
    return 0;
}
