// Prints all that the reader makes of a profile, a row to a line. Zeroes are left out, so a column
// that is added later changes nothing. With no argument it lists the tables' columns.
#include <inttypes.h>

#include "profile/file.h"
#include "profile/schema.h"

static void print_columns(const table_schema *table) {
    for (const column_schema *column = table->columns; column->name; column++)
        printf("%s.%s\n", table->name, column->name);
}

static void print_rows(const profile *p, const table_schema *table) {
    any_rows rows = table_rows(p, table);
    for (size_t i = 1; i < rows.count; i++) {
        printf("%s %zu:", table->name, i);
        for (const column_schema *column = table->columns; column->name; column++) {
            uint64_t value = column_get(column, rows.at + i * table->row_bytes);
            if (value && column->meaning == MEANS_STRING)
                printf(" %s=\"%s\"", column->name, profile_text(p, (uint32_t)value));
            else if (value)
                printf(" %s=%" PRId64, column->name, (int64_t)value);
        }
        putchar('\n');
    }
}

int main(int argc, char **argv) {
    if (argc < 2) {
        for (size_t i = 0; i < TABLE_COUNT; i++) print_columns(&tables[i]);
        return 0;
    }
    FILE *file = fopen(argv[1], "re");
    if (!file) {
        perror(argv[1]);
        return 1;
    }
    profile p;
    status result = profile_init(&p);
    if (result == STATUS_OK) result = profile_read(&p, file, argv[1]);
    fclose(file);
    if (result == STATUS_OK)
        for (size_t i = 0; i < TABLE_COUNT; i++) print_rows(&p, &tables[i]);
    else
        fprintf(stderr, "%s\n", status_message());
    profile_free(&p);
    return result != STATUS_OK;
}
