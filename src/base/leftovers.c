// Keeps a list of the temporary files, for the signal handler.
#include "base/leftovers.h"

#include <signal.h>
#include <unistd.h>

#include "base/numbers.h"

static const int endings[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
static leftover *volatile latest;

static void remove_and_end(int number) {
    for (const leftover *l = latest; l; l = l->earlier) {
        unlink(l->file);
        if (l->folder) rmdir(l->folder);
    }
    signal(number, SIG_DFL);
    raise(number);
}

// Signals that are ignored, or that someone else handles, are left as they are.
static void replace_handlers(void (*from)(int), void (*to)(int)) {
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction old;
        if (!sigaction(endings[i], NULL, &old) && old.sa_handler == from) signal(endings[i], to);
    }
}

void leftover_watch(leftover *l, const char *file, const char *folder) {
    *l = (leftover){file, folder, latest};
    latest = l;
    replace_handlers(SIG_DFL, remove_and_end);
}

void leftover_forget(const leftover *l) {
    latest = l->earlier;
    if (!latest) replace_handlers(remove_and_end, SIG_DFL);
}
