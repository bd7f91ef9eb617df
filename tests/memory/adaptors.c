// What each adaptor adds. They run on host memory.
#include <inttypes.h>
#include <pthread.h>
#include <regex.h>

#include "harness.h"

#define STREAM ((nostall_stream)0xABC) // host memory never looks at it

// Gives the adaptor the only reference to a new host resource.
#define ON_HOST(create, ...)                 \
    do {                                     \
        nostall_resource *host = new_host(); \
        OK(create(host, __VA_ARGS__));       \
        nostall_resource_release(host);      \
    } while (0)

static void statistics_count_bytes_and_blocks(void) {
    nostall_resource *r;
    void *block;
    ON_HOST(nostall_statistics_create, "host 0", &r);
    void *large = take(r, 1000, NULL);
    OK(nostall_free(r, take(r, 10, NULL), 10, NULL));
    OK(nostall_free(r, large, 1000, NULL));
    void *small[] = {take(r, 1, NULL), take(r, 2, NULL), take(r, 3, NULL)};
    OK(nostall_free(r, small[0], 1, NULL));
    CHECK_EQ(nostall_free(r, small[0], 1, NULL), NOSTALL_BAD_POINTER);
    CHECK_EQ(nostall_allocate(r, SIZE_MAX, NULL, &block), NOSTALL_OUT_OF_MEMORY);
    nostall_statistics got = statistics_of(r),
                       want = {sizeof want, 5, 1010, 1016, 1011, 2, 3, 5, 3};
    CHECK(!memcmp(&got, &want, sizeof want));
    nostall_resource_release(r);
}

static void names_that_would_break_a_csv_are_refused(void) {
    const char *names[] = {
        NULL,   "",    "a,b",
        "=cmd", "a\"", "a\n",
        "1st",  "é",   "a234567890123456789012345678901234567890123456789012345678901234"};
    nostall_resource *host = new_host(), *r;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        FAILS(nostall_statistics_create(host, names[i], &r), NOSTALL_BAD_INPUT, "1 to 63");
    FAILS(nostall_statistics_get(host, NULL), NOSTALL_BAD_INPUT, "nostall_statistics_create");
    nostall_resource_release(host);
}

static void *churn_at_limit(void *r) {
    for (int i = 0; i < 20000; i++) {
        void *block;
        if (nostall_allocate(r, 400, NULL, &block) == NOSTALL_OK)
            OK(nostall_free(r, block, 400, NULL));
    }
    return NULL;
}

static void a_limit_holds_under_threads(void) {
    nostall_resource *counted, *limited;
    pthread_t threads[4];
    void *block;
    ON_HOST(nostall_statistics_create, "under", &counted);
    OK(nostall_limit_create(counted, 1000, &limited));
    for (int i = 0; i < 4; i++) CHECK(!pthread_create(&threads[i], NULL, churn_at_limit, limited));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    CHECK(statistics_of(counted).peak_bytes <= 800);
    take(limited, 999, NULL);
    FAILS(nostall_allocate(limited, 2, NULL, &block), NOSTALL_OUT_OF_MEMORY,
          "asked for 2 B, in use 999 B, limit 1000 B");
    take(limited, 1, NULL);
    nostall_resource_release(limited);
    nostall_resource_release(counted);
}

typedef struct {
    nostall_resource *resource;
    void *blocks[3];
    int count, calls;
} cache;

static bool evict_one(void *state, size_t size_bytes) {
    cache *c = state;
    c->calls++;
    CHECK(size_bytes >= 200);
    CHECK_EQ(nostall_range_pop(), NOSTALL_BAD_INPUT); // which must not replace the message
    if (!c->count) return false;
    OK(nostall_free(c->resource, c->blocks[--c->count], 100, NULL));
    return true;
}

static void a_failure_callback_may_free_and_retry(void) {
    nostall_resource *limited;
    cache c = {0};
    void *block;
    ON_HOST(nostall_limit_create, 300, &limited);
    OK(nostall_failure_create(limited, evict_one, &c, &c.resource));
    for (; c.count < 3; c.count++) c.blocks[c.count] = take(c.resource, 100, NULL);
    take(c.resource, 200, NULL);
    CHECK(c.calls == 2 && c.count == 1);
    FAILS(nostall_allocate(c.resource, 200, NULL, &block), NOSTALL_OUT_OF_MEMORY, "over the limit");
    CHECK(c.calls == 4 && c.count == 0);
    nostall_resource_release(c.resource);
    nostall_resource_release(limited);
}

static void print_change(void *text, void *block, int64_t change_bytes, nostall_stream stream) {
    CHECK(block && stream == STREAM);
    sprintf((char *)text + strlen(text), "%+" PRId64, change_bytes);
}

static void a_notifier_hears_of_each_change(void) {
    nostall_resource *r;
    char heard[64] = "";
    ON_HOST(nostall_notifying_create, print_change, heard, &r);
    void *block = take(r, 12, STREAM);
    OK(nostall_free(r, block, 12, STREAM));
    CHECK_EQ(nostall_free(r, block, 12, STREAM), NOSTALL_BAD_POINTER);
    CHECK_TEXT(heard, "+12-12");
    nostall_resource_release(r);
}

static void the_log_has_rmms_layout(void) {
    nostall_resource *limited, *r;
    char *text, pattern[512];
    size_t size;
    void *refused;
    FILE *file = open_memstream(&text, &size);
    ON_HOST(nostall_limit_create, 100, &limited);
    OK(nostall_log_create(limited, file, &r));
    void *block = take(r, 64, STREAM);
    CHECK_EQ(nostall_allocate(r, 65, NULL, &refused), NOSTALL_OUT_OF_MEMORY);
    OK(nostall_free(r, block, 64, STREAM));
    CHECK_EQ(nostall_free(r, block, 64, STREAM), NOSTALL_BAD_POINTER);
    nostall_resource_release(r);
    nostall_resource_release(limited);
#define WHEN "[0-9]+,[0-9]{2}:[0-9]{2}:[0-9]{2}\\.[0-9]{6},"
    snprintf(pattern, sizeof pattern,
             "^Thread,Time,Action,Pointer,Size,Stream\n" WHEN "allocate,%p,64,0xabc\n" WHEN
             "allocate failure,0x0,65,0x0\n" WHEN "free,%p,64,0xabc\n$",
             block, block);
    regex_t layout;
    CHECK(!regcomp(&layout, pattern, REG_EXTENDED | REG_NOSUB));
    CHECK_THAT(!regexec(&layout, text, 0, NULL, 0), "%s", text);
    regfree(&layout);
    fclose(file);
    free(text);
}

static char seen[64];

static void note_and_free(void *r, const nostall_leak *leak) {
    CHECK(leak->frame_count >= 3 && leak->frames[0] && leak->stream == STREAM);
    OK(nostall_free(r, leak->block, leak->size_bytes, NULL));
    sprintf(seen + strlen(seen), "%zu in '%s' ", leak->size_bytes, leak->range);
}

static void leaks_are_listed_oldest_first(void) {
    nostall_resource *r;
    ON_HOST(nostall_leaks_create, true, &r);
    void *freed = take(r, 1, STREAM);
    take(r, 2, STREAM);
    OK(nostall_range_push("build"));
    take(r, 3, STREAM);
    OK(nostall_range_pop());
    OK(nostall_free(r, freed, 1, STREAM));
    OK(nostall_leaks_visit(r, note_and_free, r));
    OK(nostall_leaks_visit(r, note_and_free, r));
    CHECK_TEXT(seen, "2 in '' 3 in 'build' ");
    nostall_resource_release(r);
}

const test_case cases[] = {
    CASE(statistics_count_bytes_and_blocks), CASE(names_that_would_break_a_csv_are_refused),
    CASE(a_limit_holds_under_threads),       CASE(a_failure_callback_may_free_and_retry),
    CASE(a_notifier_hears_of_each_change),   CASE(the_log_has_rmms_layout),
    CASE(leaks_are_listed_oldest_first),     {0},
};
