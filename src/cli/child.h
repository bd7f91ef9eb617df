// Runs the user's command as a child that gets this process's streams and signals.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { EXIT_NOT_EXECUTABLE = 126, EXIT_NOT_FOUND = 127 };

typedef struct {
    pid_t pid;
    sigset_t held, mask_before;
    int own_signal, wait_status;
    int64_t grace_end_ns; // 0 until SIGTERM has come
} child;

// Returns 0, or the shell's exit status for a command that cannot start, having said why.
// From here on, signals wait for child_wait or child_release_signals.
// `own_signal`, unless 0, is meant for nostall and is not passed on.
int child_start(child *c, char **words, int own_signal);

// Replaces this process by the command. Returns as child_start does, if it cannot.
int child_become(char **words);

typedef enum {
    CHILD_ENDED,
    CHILD_OUTSTAYS_TERM, // once: it is still running some seconds after SIGTERM, and SIGKILL is
                         // near
    CHILD_OWN_SIGNAL,
    CHILD_DEADLINE,
} child_event;

// Passes signals on and reaps children, until one of these.
child_event child_wait(child *c, int64_t deadline_ns);

// Lets signals end this process again. Those that came meanwhile were meant for the command.
void child_release_signals(const child *c);

// The command's exit status, or 128 plus the signal that killed it.
int child_exit_status(const child *c);

// Dies of the same signal as the command, so that the caller sees what it would have seen without
// nostall. Otherwise returns the exit status.
int child_end_alike(const child *c);
