// resolve FILE ADDRESS...: prints "address, function, file, line" between tabs for each place, and
// any note on standard error.
#include "pack/symbols/symbols.h"
#include "unit/check.h"

int main(int argc, char **argv) {
    CHECK(argc > 2);
    VEC(symbol_query) queries = {0};
    CHECK_OK(vec_resize(&queries, (size_t)argc - 2));
    for (size_t i = 0; i < queries.count; i++)
        queries.at[i].address = strtoull(argv[i + 2], NULL, 0);
    intern_table strings = {0};
    place_list places = {0};
    const char *note;
    CHECK_OK(
        symbols_resolve(argv[1], NULL, 0, queries.at, queries.count, &strings, &places, &note));
    if (note) fprintf(stderr, "%s\n", note);
    for (size_t i = 0; i < queries.count; i++) {
        for (size_t j = 0; j < queries.at[i].count; j++) {
            source_place place = places.at[queries.at[i].first + j];
            printf("%s\t%s\t%s\t%u\n", argv[i + 2], intern_get(&strings, place.function),
                   intern_get(&strings, place.file), place.line);
        }
    }
    vec_free(&queries);
    vec_free(&places);
    intern_free(&strings);
    return 0;
}
