// Removes temporary files when a signal ends the program. For one thread only.
#pragma once

typedef struct leftover {
    const char *file, *folder; // the folder may be NULL; both are read when the signal comes
    struct leftover *earlier;
} leftover;

// Forget them in the reverse order. Forgetting removes nothing.
void leftover_watch(leftover *l, const char *file, const char *folder);
void leftover_forget(const leftover *l);
