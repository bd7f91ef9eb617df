// The part of record/capture_writer.h that stack taking uses.
#include "stacks/memory_capture.h"

#include <pthread.h>
#include <stdarg.h>

#include "base/intern.h"
#include "unit/check.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static intern_table strings;
static VEC(void *) records; // by id
static uint32_t generation = 1;
static _Atomic uint32_t last_id, definitions, last_inherited_id;
static char problems[2048];

static void before_fork(void) {
    pthread_mutex_lock(&lock);
}

static void after_fork(void) {
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    generation++;
    last_inherited_id = last_id;
    after_fork();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

uint32_t capture_generation(void) {
    return generation;
}

uint32_t capture_next_id(void) {
    return ++last_id;
}

uint32_t capture_string(const char *text, size_t size) {
    uint32_t id;
    pthread_mutex_lock(&lock);
    CHECK_OK(intern_bytes(&strings, text, size, &id));
    pthread_mutex_unlock(&lock);
    return id;
}

void capture_define(record_type type, const void *record, size_t size_bytes) {
    CHECK(type == RECORD_MODULE || type == RECORD_NATIVE_STACK || type == RECORD_PYTHON_STACK);
    size_t id = ((const uint32_t *)record)[1]; // follows the tag in all three
    void *copy = malloc(size_bytes);
    CHECK(copy);
    memcpy(copy, record, size_bytes);
    pthread_mutex_lock(&lock);
    if (id >= records.count) CHECK_OK(vec_resize(&records, id + 1));
    CHECK(id && !records.at[id]);
    records.at[id] = copy;
    definitions++;
    pthread_mutex_unlock(&lock);
}

void capture_problem(problem_kind kind, const char *format, ...) {
    CHECK_EQ(kind, PROBLEM_PYTHON);
    char note[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note, sizeof note, format, arguments);
    va_end(arguments);
    size_t used = strlen(problems);
    snprintf(problems + used, sizeof problems - used, "%s\n", note);
}

const void *defined_record(uint32_t id) {
    pthread_mutex_lock(&lock);
    const void *record = id > last_inherited_id && id < records.count ? records.at[id] : NULL;
    pthread_mutex_unlock(&lock);
    return record;
}

const char *defined_string(uint32_t id) {
    pthread_mutex_lock(&lock);
    const char *text = intern_get(&strings, id);
    pthread_mutex_unlock(&lock);
    return text;
}

uint32_t definition_count(void) {
    return definitions;
}

const char *noted_problems(void) {
    return problems;
}
