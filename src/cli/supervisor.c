// The loop that waits for the command. Early profiles are written by forked processes, so that
// signals still pass meanwhile and nostall's own memory stays small.
#include "cli/supervisor.h"

#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/gpu_meter.h"
#include "pack/capture_folder.h"
#include "pack/pack.h"
#include "profile/secrets/secrets.h"

// Packing and saving this much takes a second or two, and SIGKILL follows SIGTERM after ten.
#define HURRIED_BYTES (128 * MIB)
// How long the profile of a span waits for the processes to hand in their GPU work.
#define SETTLE_NS (5 * SECOND_NS)
#define POLL_NS (50 * MILLISECOND_NS)
// A program waits in cudaProfilerStart and cudaProfilerStop until its wish has been seen.
#define PROFILER_POLL_NS (5 * MILLISECOND_NS)

typedef struct {
    const recording *r;
    capture_limiter limiter;
    gpu_meter meter;
    hang_watch watch;
    int64_t switch_ns;              // when the recording pauses or resumes by itself
    pid_t span_writer, term_writer; // or 0
    bool span_is_due, has_span;     // a profile of the latest span is to be written, or has been
    int64_t folds_at_span;
    bool is_asked; // by cudaProfilerStart, when that was last looked at
} supervisor;

status recording_save(const recording *r, profile *p, int64_t detail_bytes, char saved[PATH_MAX]) {
    TRY(profile_init(p));
    TRY(pack_latest(p, r->folder, detail_bytes));
    TRY(secrets_mask_profile(p));
    run_row *run = &vec_last(&p->runs);
    run->rank = r->output.place.rank;
    TRY(intern_text(&p->strings, r->output.place.job, &run->job));
    return destination_save(&r->output, p, saved);
}

static bool save_now(const recording *r, int64_t detail_bytes, char saved[PATH_MAX]) {
    profile p;
    bool is_done = recording_save(r, &p, detail_bytes, saved) == STATUS_OK;
    if (!is_done) say("%s", status_message());
    profile_free(&p);
    return is_done;
}

// A pipe or a device can take only one profile.
static bool can_save_early(const recording *r) {
    struct stat found;
    return stat(r->output.path, &found) || S_ISREG(found.st_mode);
}

static int save_span(const recording *r) {
    int64_t deadline_ns = clock_now_ns() + SETTLE_NS;
    while (r->run->paused && !capture_folder_is_settled(r->folder) && clock_now_ns() < deadline_ns)
        nanosleep(&(struct timespec){0, POLL_NS}, NULL);
    char saved[PATH_MAX];
    if (!save_now(r, INT64_MAX, saved)) return EXIT_FAILED;
    if (*saved)
        say("wrote %s; the command runs on", saved);
    else
        say("nothing is recorded so far; the command runs on");
    return EXIT_DONE;
}

// child_wait may have reaped it already.
static bool is_running(pid_t *writer, int wait_flags) {
    if (*writer > 0 && waitpid(*writer, NULL, wait_flags)) *writer = 0;
    return *writer > 0;
}

// Allocations and ranges go on after a span, and in time they push its detail out of the captures.
static void set_span_aside(supervisor *s, bool hurried) {
    bool may_lose =
        s->limiter.folds != s->folds_at_span || (hurried && s->r->run->used_bytes > HURRIED_BYTES);
    if (!s->has_span || !may_lose || is_running(&s->span_writer, WNOHANG)) return;
    s->has_span = false;
    char path[PATH_MAX];
    if (destination_keep_window(&s->r->output, path))
        say("the profile from the end of the recorded window is kept as %s", path);
}

static void switch_recording(supervisor *s) {
    const recording *r = s->r;
    int64_t now_ns = clock_now_ns();
    if (capture_folder_add_switch(r->folder, now_ns) != STATUS_OK) {
        say("%s", status_message());
        s->switch_ns = INT64_MAX;
        return;
    }
    bool paused = !r->run->paused;
    r->run->paused = paused;
    s->switch_ns = !paused && r->duration_ns ? now_ns + r->duration_ns : INT64_MAX;
    s->span_is_due |= paused && can_save_early(r);
    s->has_span = false;
    if (r->toggle_signal || r->follows_profiler) say(paused ? "recording paused" : "recording");
}

// A switch that failed is not tried again until the program's wish changes.
static void follow_profiler(supervisor *s) {
    bool is_asked = s->r->run->profiler_askers != 0;
    if (is_asked == s->is_asked) return;
    s->is_asked = is_asked;
    if (is_asked == (s->r->run->paused != 0)) switch_recording(s);
}

static int64_t next_look_ns(const supervisor *s) {
    if (s->r->follows_profiler) return clock_now_ns() + PROFILER_POLL_NS;
    return s->span_is_due ? min64(s->switch_ns, clock_now_ns() + POLL_NS) : s->switch_ns;
}

static void start_span_writer(supervisor *s) {
    if (!s->span_is_due || is_running(&s->span_writer, WNOHANG)) return;
    s->span_is_due = false;
    s->has_span = s->r->run->paused;
    s->folds_at_span = s->limiter.folds;
    s->span_writer = fork();
    if (!s->span_writer) _exit(save_span(s->r));
}

static void start_term_writer(supervisor *s) {
    if (!can_save_early(s->r)) return;
    set_span_aside(s, true);
    char saved[PATH_MAX];
    s->term_writer = fork();
    if (!s->term_writer) _exit(save_now(s->r, HURRIED_BYTES, saved) ? EXIT_DONE : EXIT_FAILED);
    if (s->term_writer < 0) save_now(s->r, HURRIED_BYTES, saved);
}

status supervise_prepare(const recording *r) {
    r->run->follows_profiler = r->follows_profiler;
    r->run->paused = r->delay_ns > 0;
    return r->run->paused ? capture_folder_add_switch(r->folder, r->run->start_ns) : STATUS_OK;
}

void supervise(const recording *r, child *c) {
    supervisor s = {.r = r, .watch = {r->on_hang, r->folder, r->run}, .switch_ns = INT64_MAX};
    int64_t first_ns = r->delay_ns ? r->delay_ns : r->duration_ns;
    if (first_ns && first_ns != INT64_MAX) s.switch_ns = r->run->start_ns + first_ns;
    capture_limiter_start(&s.limiter, r->folder, r->run);
    gpu_meter_start(&s.meter, r->folder);
    for (child_event event = CHILD_DEADLINE; event != CHILD_ENDED;) {
        start_span_writer(&s);
        hang_watch_look(&s.watch, c->pid);
        event = child_wait(c, min64(s.watch.look_ns, next_look_ns(&s)));
        follow_profiler(&s);
        if (event == CHILD_OUTSTAYS_TERM) start_term_writer(&s);
        if (event == CHILD_OWN_SIGNAL || (event == CHILD_DEADLINE && clock_now_ns() >= s.switch_ns))
            switch_recording(&s);
    }
    r->run->end_ns = clock_now_ns();
    r->run->exit_status = child_exit_status(c);
    hang_watch_stop(&s.watch);
    capture_limiter_stop(&s.limiter);
    gpu_meter_stop(&s.meter);
    if (c->grace_end_ns && !s.term_writer && r->run->used_bytes > HURRIED_BYTES)
        start_term_writer(&s);
    is_running(&s.span_writer, 0);
    is_running(&s.term_writer, 0);
    set_span_aside(&s, false);
}
