// What scenarios.py calls through ctypes, which releases the GIL as PyTorch does.
#include <pthread.h>
#include <unistd.h>

#include "record/stacks/native_stack.h"
#include "record/stacks/python_stack.h"
#include "stacks/memory_capture.h"
#include "unit/check.h"

#pragma GCC visibility push(default)
void probe_init(void);
const char *probe_problems(void);
uint32_t probe_definitions(void);
uint32_t probe_take(void);
uint32_t probe_sample(const void *thread_state);
void *probe_thread_state(void);
void *probe_main_thread_state(void);
const char *probe_frame(uint32_t stack, uint32_t index);
const char *probe_native_frame(uint32_t index);
size_t probe_sample_many(void *volatile *states, size_t state_count, uint32_t *ids, size_t count);
void probe_take_until_exit(void);
void *probe_print(void *none, void *unused);
#pragma GCC visibility pop

static python_cache *own_cache(void) {
    static _Thread_local python_cache *cache;
    if (!cache) cache = python_cache_create();
    return cache;
}

void probe_init(void) {
    python_stack_init();
}

const char *probe_problems(void) {
    return noted_problems();
}

uint32_t probe_definitions(void) {
    return definition_count();
}

uint32_t probe_take(void) {
    return python_stack_take(own_cache());
}

uint32_t probe_sample(const void *thread_state) {
    return python_stack_sample(own_cache(), thread_state);
}

void *probe_thread_state(void) {
    return python_thread_state();
}

void *probe_main_thread_state(void) {
    return python_main_thread_state();
}

static _Thread_local char text[1 << 16];

// "file, function, line" between tabs; NULL past the last frame.
const char *probe_frame(uint32_t stack, uint32_t index) {
    const python_stack_record *record = defined_record(stack);
    if (!record || index >= record->count) return NULL;
    python_frame frame = record->frames[index];
    snprintf(text, sizeof text, "%s\t%s\t%u", defined_string(frame.file),
             defined_string(frame.function), frame.line);
    return text;
}

// "module, address" of a frame of the caller's native stack; NULL past the last.
const char *probe_native_frame(uint32_t index) {
    native_cache *cache = native_cache_create();
    const native_stack_record *record = defined_record(native_stack_take(cache, 0));
    native_cache_destroy(cache);
    if (!record || index >= record->count) return NULL;
    const module_record *module = defined_record(record->frames[index].module);
    snprintf(text, sizeof text, "%s\t%llu", module ? defined_string(module->path) : "",
             (unsigned long long)record->frames[index].address);
    return text;
}

// Samples the states in turn, which Python code replaces meanwhile. Gives how often the search for
// the main thread found another.
size_t probe_sample_many(void *volatile *states, size_t state_count, uint32_t *ids, size_t count) {
    void *main_state = NULL;
    size_t mistakes = 0;
    for (size_t i = 0; i < count; i++) {
        ids[i] = probe_sample(states[i % state_count]);
        void *found = python_main_thread_state();
        if (!main_state) main_state = found;
        mistakes += found && found != main_state;
    }
    return mistakes;
}

static _Atomic unsigned takes;

// Runs after the interpreter has shut down, and lets the threads below go on a while.
static void outlive_python(void) {
    CHECK(!probe_take() && !python_main_thread_state());
    for (unsigned start = takes; takes - start < 100;) usleep(100);
}

void probe_take_until_exit(void) {
    CHECK(atexit(outlive_python) == 0);
    for (void *state = python_thread_state();; takes++) {
        probe_take();
        probe_sample(state);
        usleep(20);
    }
}

// A built-in function for embed.c. The references that it returns to None are not counted, which
// a few calls get away with.
void *probe_print(void *none, void *unused) {
    (void)unused;
    probe_native_frame(0);
    const char *frame = probe_frame(probe_take(), 0);
    puts(frame ? frame : "no stack");
    return none;
}
