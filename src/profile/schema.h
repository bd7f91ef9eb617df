// The tables and columns of a profile as data, for the code that treats them all alike.
#pragma once

#include <string.h>

#include "profile/profile.h"

typedef enum {
#define X(name, type) TABLE_##name,
    PROFILE_TABLES(X)
#undef X
        TABLE_COUNT
} table_id;

typedef enum {
    MEANS_NUMBER,
    MEANS_START, // a time by which the rows are sorted
    MEANS_END,   // a time no earlier than the column before it
    MEANS_TIME,
    MEANS_BYTES,
    MEANS_STRING,
    MEANS_ROW,         // of the table `target`
    MEANS_EARLIER_ROW, // of its own table, so that following it always ends
    MEANS_ENUM,        // below `target`
} column_meaning;

// Stored in files. Differences are taken modulo 2^64 and zigzag coded.
typedef enum {
    ENCODED_PLAIN,
    ENCODED_FROM_ABOVE, // less the value in the row before
    ENCODED_FROM_LEFT,  // less the value in the column before
    ENCODING_COUNT,
} column_encoding;

typedef struct {
    const char *name;
    size_t offset, size_bytes;
    column_encoding encoding;
    column_meaning meaning;
    unsigned target;
} column_schema;

typedef struct {
    const char *name;
    size_t offset, row_bytes;     // of the table in a profile, and of a row
    const column_schema *columns; // ends with one that has no name
} table_schema;

extern const table_schema tables[TABLE_COUNT];

typedef VEC(char) any_rows; // the count is of rows

static inline any_rows table_rows(const profile *p, const table_schema *table) {
    any_rows rows;
    memcpy(&rows, (const char *)p + table->offset, sizeof rows);
    return rows;
}

// Sets the number of rows, row 0 included; new ones are all zeroes.
status table_resize(profile *p, const table_schema *table, size_t count);

static inline uint64_t column_get(const column_schema *column, const char *row) {
    const void *at = row + column->offset;
    switch (column->size_bytes) {
    case 1: return *(const uint8_t *)at;
    case 2: return *(const uint16_t *)at;
    case 4: return *(const uint32_t *)at;
    default: return *(const uint64_t *)at;
    }
}

static inline void column_set(const column_schema *column, char *row, uint64_t value) {
    void *at = row + column->offset;
    switch (column->size_bytes) {
    case 1: *(uint8_t *)at = (uint8_t)value; break;
    case 2: *(uint16_t *)at = (uint16_t)value; break;
    case 4: *(uint32_t *)at = (uint32_t)value; break;
    default: *(uint64_t *)at = value; break;
    }
}
