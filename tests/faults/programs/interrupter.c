// Preloaded into nostall, this raises a signal just before a chosen call, so that a test can stop
// it at the same point however busy the machine is. The programs that nostall starts are spared.
//
//   INTERRUPT="fwrite 3 9"  raises signal 9 before the third fwrite
//   INTERRUPT=count         prints each function and its number of calls at the exit
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INTERRUPTED(X)                                                                 \
    X(void *, realloc, (void *block, size_t size), (block, size))                      \
    X(size_t, fwrite, (const void *bytes, size_t size, size_t count, FILE *file),      \
      (bytes, size, count, file))                                                      \
    X(int, fsync, (int file), (file))                                                  \
    X(int, rename, (const char *from, const char *to), (from, to))                     \
    X(int, unlinkat, (int folder, const char *name, int flags), (folder, name, flags)) \
    X(int, rmdir, (const char *path), (path))

static char chosen[32];
static long chosen_call, chosen_signal;

static void count_call(const char *name, _Atomic long *calls) {
    if (++*calls == chosen_call && !strcmp(name, chosen)) raise((int)chosen_signal);
}

#define X(type, name, parameters, arguments)                           \
    static _Atomic long name##_calls;                                  \
    __attribute__((visibility("default"))) type name parameters {      \
        static __typeof__(name) *_Atomic real;                         \
        if (!real) real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name); \
        count_call(#name, &name##_calls);                              \
        return real arguments;                                         \
    }
INTERRUPTED(X)
#undef X

__attribute__((constructor)) static void read_choice(void) {
    const char *text = getenv("INTERRUPT");
    if (!text) abort();
    int size = (int)strcspn(text, " ");
    snprintf(chosen, sizeof chosen, "%.*s", size, text);
    char *rest;
    chosen_call = strtol(text + size, &rest, 10);
    chosen_signal = strtol(rest, NULL, 10);
    unsetenv("LD_PRELOAD");
}

__attribute__((destructor)) static void print_counts(void) {
    if (strcmp(chosen, "count") != 0) return;
#define X(type, name, parameters, arguments) dprintf(STDOUT_FILENO, #name " %ld\n", name##_calls);
    INTERRUPTED(X)
#undef X
}
