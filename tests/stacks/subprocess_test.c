// Running a tool as a filter.
#include "base/subprocess.h"

#include <unistd.h>

#include "base/numbers.h"
#include "unit/check.h"

static subprocess_output output;

static status run_script(char *script, int64_t limit_ns) {
    output.count = 0;
    return subprocess_filter((char *[]){"sh", "-c", script, NULL}, environ, "", 0, limit_ns,
                             &output);
}

static void test_more_than_a_pipe_holds(void) {
    static char input[4 * MIB];
    for (size_t i = 0; i < sizeof input; i++) input[i] = (char)(i % 251);
    CHECK_OK(subprocess_filter((char *[]){"cat", NULL}, environ, input, sizeof input,
                               60 * SECOND_NS, &output));
    CHECK_EQ(output.count, sizeof input);
    CHECK(!memcmp(output.at, input, sizeof input));
}

int main(void) {
    test_more_than_a_pipe_holds();

    CHECK_EQ(run_script("echo part; echo noise >&2; exit 3", 60 * SECOND_NS), STATUS_IO);
    CHECK_TEXT(output.at, "part\n");

    CHECK_EQ(run_script("exec sleep 100000", 50 * MILLISECOND_NS), STATUS_IO);
    CHECK_TEXT(status_message(), "sh took too long");
    CHECK_EQ(run_script("exec sleep 100000 >&-", 50 * MILLISECOND_NS), STATUS_IO);

    CHECK_EQ(subprocess_filter((char *[]){"nostall-no-such-tool", NULL}, environ, "", 0, SECOND_NS,
                               &output),
             STATUS_UNAVAILABLE);
    vec_free(&output);
    return 0;
}
