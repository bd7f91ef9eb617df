// `nostall report`: the diagnosis of a profile.
#include <string.h>

#include "base/output_file.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/command.h"
#include "profile/file.h"
#include "report/html/page.h"
#include "report/json.h"
#include "report/text.h"

enum { JSON, HTML, RANGE, TOP, SAVE };

static status write_html(const analysis *a, const char *path) {
    if (!strcmp(path, "-")) return report_html(stdout, a);
    output_file file;
    TRY(output_file_open(&file, path));
    return output_file_close(&file, report_html(file.stream, a));
}

static int run(const arguments *given) {
    size_t rows;
    if (!rows_option(given, TOP, &rows)) return EXIT_USAGE;
    const char *html = given->values[HTML];
    if (html && is_an_operand(given, html))
        return usage_error(given->command, "--html would overwrite the profile itself");
    // A profile may be saved over itself, but a trace holds more than the profile made from it.
    const char *save = given->values[SAVE];
    if (save && is_an_operand(given, save) &&
        (given->operand_count > 1 || !ends_with(save, ".nostall")))
        return usage_error(given->command, "--save would overwrite %s, which is an input", save);
    profile p;
    analysis a = {0};
    status result = open_profiles(&p, given->operands, (size_t)given->operand_count);
    if (result == STATUS_OK && save) result = profile_save(&p, save);
    if (result == STATUS_OK) result = analyse(&a, &p, given->values[RANGE]);
    if (result == STATUS_OK && html) result = write_html(&a, html);
    progress_clear();
    if (result == STATUS_OK && given->values[JSON]) report_json(stdout, &a);
    if (result == STATUS_OK && !given->values[JSON] && !html)
        result = report_text(stdout, &a, rows);
    analysis_free(&a);
    profile_free(&p);
    return exit_status_of(result);
}

const command report_command = {
    .name = "report",
    .operands = "FILE...",
    .summary = "Say why the GPU waited, and what each fix will save",
    .details =
        "FILE is a profile, an Nsight Systems export, a PyTorch profiler trace, a RAFT memory\n"
        "CSV, or the folder of captures of a run that is still going or was killed. Several\n"
        "are taken as the ranks of one job. No GPU is needed.",
    .options = {[JSON] = JSON_OPTION,
                [HTML] = {"html", 0, "OUT", "write one self-contained page instead of text"},
                [RANGE] = RANGE_OPTION,
                [TOP] = TOP_OPTION,
                [SAVE] = {"save", 0, "OUT", "also write FILE as a profile"}},
    .least_operands = 1,
    .most_operands = INT_MAX,
    .run = run,
};
