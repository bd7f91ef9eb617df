// Keeps a list of the temporary files, for the signal handler.
#include "base/temp_cleanup.h"

#include <signal.h>
#include <unistd.h>

#include "base/numbers.h"

static const int fatal_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGXFSZ};
static temp_cleanup *volatile latest;

static void remove_and_end(int number) {
    for (const temp_cleanup *l = latest; l; l = l->earlier) {
        unlink(l->file);
        if (l->folder) rmdir(l->folder);
    }
    signal(number, SIG_DFL);
    raise(number);
}

// Signals that are ignored, or that someone else handles, are left as they are. The handler is
// never taken away, since with no entries it does just what the default does.
void temp_cleanup_add(temp_cleanup *l, const char *file, const char *folder) {
    *l = (temp_cleanup){file, folder, latest};
    latest = l;
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        struct sigaction old;
        if (!sigaction(fatal_signals[i], NULL, &old) && old.sa_handler == SIG_DFL)
            signal(fatal_signals[i], remove_and_end);
    }
}

void temp_cleanup_forget(const temp_cleanup *l) {
    latest = l->earlier;
}
