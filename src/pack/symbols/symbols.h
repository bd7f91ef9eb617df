// Turns addresses in a module into functions, files and lines, after the program has ended.
#pragma once

#include "base/intern.h"
#include "base/vec.h"

// `function` and `file` are ids in the caller's table of strings. Any of the three is 0 if unknown.
// A function has its scopes, but no return type, template arguments or parameters.
typedef struct {
    uint32_t function, file, line;
} source_place;

typedef VEC(source_place) place_list;

typedef struct {
    uint64_t address;      // as the module's file numbers it
    uint32_t first, count; // its run in the list of places, innermost inlined frame first
} symbol_query;

// Answers the queries, which may repeat and be in any order, and appends their places. A run is
// empty where nothing is known. `recorded_id` is the module's build id, or the start of it; with
// none, the file is taken on trust.
//
// A file that is missing or was rebuilt, or a missing addr2line, is not a failure: `*note` is then
// a static string that says what was lost, and otherwise NULL.
status symbols_resolve(const char *path, const uint8_t *recorded_id, size_t recorded_id_bytes,
                       symbol_query *queries, size_t count, intern_table *strings,
                       place_list *places, const char **note);
