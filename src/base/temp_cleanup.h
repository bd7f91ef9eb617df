// Removes temporary files when a signal ends the program. For one thread only.
#pragma once

typedef struct temp_cleanup {
    const char *file, *folder; // the folder may be NULL; both are read when the signal comes
    struct temp_cleanup *earlier;
} temp_cleanup;

// `add` has a signal remove the file, and `forget` undoes that without removing anything. The
// entries form a stack, so forget them in the reverse order.
void temp_cleanup_add(temp_cleanup *l, const char *file, const char *folder);
void temp_cleanup_forget(const temp_cleanup *l);
