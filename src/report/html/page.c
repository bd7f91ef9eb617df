// Writes the page.
#include "report/html/page.h"

status report_html(FILE *out, const analysis *a) {
    (void)out, (void)a;
    return FAIL(STATUS_UNAVAILABLE, "the HTML report is not written yet");
}
