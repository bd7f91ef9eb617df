// How `nostall zstd` is to compress or decode a stream, wherever that comes from and goes to.
#pragma once

#include <nostall/zstd.h>

#include "base/numbers.h"
#include "cli/zstd/dictionary.h"

enum { DEFAULT_LEVEL = 3, MAX_PLAIN_LEVEL = 19, MAX_ULTRA_LEVEL = 22 };
enum { MIN_WINDOW_LOG = 10, MAX_WINDOW_LOG = 31 };

#define GPU_START_NS SECOND_NS // to make a context and its pools

typedef struct {
    nostall_zstd_route route;
    int threads;                       // 0 for all that the process may use
    bool has_checksums;                // they are written, or verified
    const dictionary_file *dictionary; // or NULL

    // For compressing.
    int level;           // never 0, and negative for --fast
    int long_window_log; // of --long, or 0
    bool is_rsyncable, omits_size;
    int64_t stated_bytes;          // of an input that is not a named file, or -1
    int64_t job_bytes, hint_bytes; // libzstd's share for a thread and guess at a size, or 0

    // For decoding.
    int64_t window_limit_bytes;
} stream_settings;
