// Keeps a list of the temporary files, for the signal handler.
#include "base/temp_cleanup.h"

#include <signal.h>
#include <stdbool.h>
#include <unistd.h>

#include "base/numbers.h"

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
static temp_cleanup *volatile latest;
static bool stays_ready;

static void remove_and_end(int number) {
    for (const temp_cleanup *l = latest; l; l = l->earlier) {
        unlink(l->file);
        if (l->folder) rmdir(l->folder);
    }
    signal(number, SIG_DFL);
    raise(number);
}

// Signals that are ignored, or that someone else handles, are left as they are.
static void replace_handlers(void (*from)(int), void (*to)(int)) {
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction old;
        if (!sigaction(fatal_signals[i], NULL, &old) && old.sa_handler == from)
            signal(fatal_signals[i], to);
    }
}

void temp_cleanup_add(temp_cleanup *l, const char *file, const char *folder) {
    *l = (temp_cleanup){file, folder, latest};
    latest = l;
    if (!stays_ready) replace_handlers(SIG_DFL, remove_and_end);
}

void temp_cleanup_forget(const temp_cleanup *l) {
    latest = l->earlier;
    if (!latest && !stays_ready) replace_handlers(remove_and_end, SIG_DFL);
}

void temp_cleanup_stay_ready(void) {
    replace_handlers(SIG_DFL, remove_and_end);
    stays_ready = true;
}
