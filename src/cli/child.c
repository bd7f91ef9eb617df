// Starting, signalling and waiting for the command.
#include "cli/child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"

// Container runtimes follow SIGTERM with SIGKILL after ten seconds.
#define GRACE_NS (3 * SECOND_NS)

static int cannot_start(const char *name, int error) {
    if (ends_with(name, ".py") && !access(name, R_OK))
        say("%s is not a command; put python before it", name);
    else if (error == ENOENT && strchr(name, '='))
        say("%s is not a command; to set a variable, put env before it", name);
    else if (error == ENOENT && !strchr(name, '/'))
        say("%s: command not found; check its name and PATH", name);
    else
        say("cannot run %s: %s; check the path and its permissions", name, strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE;
}

int child_become(char **words) {
    execvp(words[0], words);
    return cannot_start(words[0], errno);
}

int child_start(child *c, char **words, int own_signal) {
    static const int held[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                               SIGUSR2, SIGALRM, SIGXCPU, SIGCHLD, SIGWINCH};
    *c = (child){.own_signal = own_signal};
    sigemptyset(&c->held);
    for (size_t i = 0; i < COUNT_OF(held); i++) sigaddset(&c->held, held[i]);
    // The pipe closes on a successful exec, and carries errno after a failed one.
    int outcome[2], error = 0;
    if (pipe2(outcome, O_CLOEXEC)) return cannot_start(words[0], errno);
    sigprocmask(SIG_BLOCK, &c->held, &c->mask_before);
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL); // ignored, it would take the status with it
    c->pid = fork();
    if (!c->pid) {
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &c->mask_before, NULL);
        execvp(words[0], words);
        error = errno;
        _exit(write(outcome[1], &error, sizeof error) < 0 ? EXIT_NOT_FOUND : EXIT_FAILED);
    }
    if (c->pid < 0) error = errno;
    close(outcome[1]);
    if (c->pid > 0 && read(outcome[0], &error, sizeof error) > 0) waitpid(c->pid, NULL, 0);
    close(outcome[0]);
    // A closed pipe or a limit on file size is to be an error here, not a death.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return error ? cannot_start(words[0], error) : 0;
}

// As a container's first process, this one inherits every orphan.
static bool reap(child *c) {
    bool ended = false;
    int wait_status;
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        if (pid != c->pid) continue;
        c->wait_status = wait_status;
        ended = true;
    }
    return ended;
}

// A terminal signals its whole foreground group, so the command has had its own copy. Only the
// hang-up goes to the session's leader alone. A signal from the command to its group is not echoed.
static bool needs_passing_on(const child *c, const siginfo_t *info) {
    if (info->si_signo == SIGCHLD) return false;
    if (info->si_code == SI_KERNEL) return info->si_signo == SIGHUP && getsid(0) == getpid();
    return info->si_pid != c->pid;
}

child_event child_wait(child *c, int64_t deadline_ns) {
    while (!reap(c)) {
        int64_t now_ns = clock_now_ns();
        int64_t grace_end_ns = c->grace_end_ns ? c->grace_end_ns : INT64_MAX;
        if (now_ns >= grace_end_ns) {
            c->grace_end_ns = INT64_MAX;
            return CHILD_OUTSTAYS_TERM;
        }
        if (now_ns >= deadline_ns) return CHILD_DEADLINE;
        int64_t left_ns = min64(min64(deadline_ns, grace_end_ns) - now_ns, 3600 * SECOND_NS);
        siginfo_t info;
        struct timespec timeout = {left_ns / SECOND_NS, left_ns % SECOND_NS};
        if (sigtimedwait(&c->held, &info, &timeout) < 0) continue;
        if (info.si_signo == c->own_signal) return CHILD_OWN_SIGNAL;
        if (needs_passing_on(c, &info)) kill(c->pid, info.si_signo);
        if (info.si_signo == SIGTERM && !c->grace_end_ns)
            c->grace_end_ns = clock_now_ns() + GRACE_NS;
    }
    return CHILD_ENDED;
}

void child_release_signals(const child *c) {
    while (sigtimedwait(&c->held, NULL, &(struct timespec){0}) > 0) continue;
    sigprocmask(SIG_SETMASK, &c->mask_before, NULL);
}

int child_exit_status(const child *c) {
    return WIFSIGNALED(c->wait_status) ? 128 + WTERMSIG(c->wait_status)
                                       : WEXITSTATUS(c->wait_status);
}

int child_end_alike(const child *c) {
    if (WIFSIGNALED(c->wait_status)) {
        fflush(NULL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0}); // ours must not replace the command's
        signal(WTERMSIG(c->wait_status), SIG_DFL);
        raise(WTERMSIG(c->wait_status));
    }
    return child_exit_status(c);
}
