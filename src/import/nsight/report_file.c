// A .nsys-rep is closed, so Nsight Systems itself is asked to turn it into SQLite.
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/progress.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "import/importer.h"
#include "import/scratch.h"

#define EXPORT_LIMIT_NS (6 * 3600 * SECOND_NS)

// nsys goes by the suffix, and may write beside the file, so it gets a link or a copy.
static status place_report(const import_source *source, const scratch_file *report) {
    char whole[PATH_MAX];
    if (source->path && realpath(source->path, whole) && !symlink(whole, report->path))
        return STATUS_OK;
    return scratch_fill(report, source->bytes, NULL);
}

static status export(const import_source *source, scratch_file *report, scratch_file *exported) {
    TRY(place_report(source, report));
    char *words[] = {"nsys",     "export",       "--type",     "sqlite",
                     "--output", exported->path, report->path, NULL};
    subprocess_output printed = {0};
    progress_show("Running nsys export", 0, 1);
    status result = subprocess_filter(words, environ, "", 0, EXPORT_LIMIT_NS, &printed);
    vec_free(&printed);
    const char *member = source->depth ? "unpack it, " : "";
    if (result == STATUS_UNAVAILABLE)
        return FAIL(result,
                    "only Nsight Systems opens a .nsys-rep, and nsys is not on PATH; where it is "
                    "installed, %srun `nsys export --type sqlite FILE.nsys-rep` and give nostall "
                    "the .sqlite",
                    member);
    if (result != STATUS_OK || access(exported->path, R_OK))
        return FAIL(STATUS_BAD_INPUT,
                    "nsys export failed, as it does on a cut file or one from a newer Nsight "
                    "Systems; %srun `nsys export --type sqlite FILE.nsys-rep` to see why",
                    member);
    import_source database = *source;
    database.path = exported->path;
    return import_nsight_sqlite(&database);
}

status import_nsight_report(const import_source *source) {
    scratch_file report, exported;
    status result = scratch_open(
        &report, ends_with(source->name, ".qdrep") ? "report.qdrep" : "report.nsys-rep");
    if (result == STATUS_OK) {
        result = scratch_open(&exported, "report.sqlite");
        if (result == STATUS_OK) result = export(source, &report, &exported);
        scratch_close(&exported);
    }
    scratch_close(&report);
    return result;
}
