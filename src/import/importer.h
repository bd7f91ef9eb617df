// What an importer is given, and the list of them.
#pragma once

#include "import/stream.h"
#include "profile/merge.h"

// What is known of a failure, besides its message.
typedef struct {
    bool is_named;   // the message names the file already
    bool is_foreign; // the file is not a damaged trace, but no trace at all
} import_failure;

typedef struct {
    part_list *parts; // NULL to find out only whether the file is foreign, without reading it all
    stream *bytes;    // with the start of the file in its window
    const char *name; // for people
    const char *path; // of a plain file with the same bytes; never NULL for those that ask for one
    unsigned depth;   // of compression and archives around it
    import_failure *failure;
} import_source;

// A failure's message follows "cannot read NAME: ", and gives the cause and the remedy.
typedef status importer(const import_source *source);

importer import_pytorch, import_snapshot, import_raft, import_rmm, import_nsight_sqlite,
    import_nsight_report, import_zip, import_xplane;

// Needs only the path, which may be a folder's.
importer import_archive;

// What every nsys-jax archive has.
#define ARCHIVE_TRACE "nvtx_gpu_proj_trace/trace.parquet"

// Picks the importer. For the members of a container.
importer import_any;

// The same for a file.
status import_path(const import_source *outer, const char *path, const char *name);

// Whether text has a line that could be the header of RAFT's CSV, or of RMM's.
bool raft_has_header(const char *text, size_t size);
bool rmm_has_header(const char *text, size_t size);

bool xplane_begins(const char *bytes, size_t size);

// The GPU whose number is in the name of an RMM log, as in "log.dev1.csv"; or -1.
int rmm_device_in_name(const char *path);
