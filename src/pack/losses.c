// Finds what CUPTI lost without counting it, by comparing launches with kernels. That happens when
// a kernel spoils its context, and when a second profiler takes CUPTI's buffers or switches it off.
#include <stdio.h>

#include "base/units.h"
#include "pack/packer.h"

// The GPU's clock is only estimated, so a kernel may seem to have ended before it was launched.
#define SKEW_NS (10 * MILLISECOND_NS)

enum { CAPTURE_INVALIDATED = 901 };

// The CUresults after which the driver refuses every call.
static const struct {
    uint16_t result;
    const char *cause;
} sticky_errors[] = {
    {214, "an uncorrectable ECC error"},
    {220, "an uncorrectable NVLink error"},
    {226, "an error that the GPU contained"},
    {700, "an illegal address"},
    {702, "a kernel that timed out"},
    {710, "a failed assertion"},
    {714, "a stack error"},
    {715, "an illegal instruction"},
    {716, "a misaligned address"},
    {717, "a wrong address space"},
    {718, "an invalid program counter"},
    {719, "an exception in a kernel"},
    {721, "leaked tensor memory"},
    {810, "an end forced by MPS"},
    {911, "an error in an external device"},
};

// Launches that have no kernel in the profile. They may still have been queued when the process
// ended, unless it waited for the GPU afterwards.
typedef struct {
    int64_t unawaited, untimed, lost;
    uint32_t open_graph_captures;
    bool is_spoiled;
} launch_tally;

static const char *sticky_cause(uint16_t result) {
    for (size_t i = 0; result && i < COUNT_OF(sticky_errors); i++)
        if (sticky_errors[i].result == result) return sticky_errors[i].cause;
    return NULL;
}

// A pause may leave out the kernels that were queued, so only a span that lasted is checked. At
// time 0 are the launches of other threads while a late start was still switching CUPTI on.
static int64_t checked_after_ns(const profile *p) {
    const run_row *run = profile_run(p);
    if (!run->has_spans) return 0;
    const span_row *last = &vec_last(&p->spans);
    return last->end_ns == run->duration_ns ? last->start_ns + SKEW_NS : INT64_MAX;
}

// A launch into a graph runs no kernel, and its record has no stream to tell it by.
static void follow_graph_captures(launch_tally *t, const call_row *call) {
    if (call->kind == CALL_CAPTURE_BEGIN && !call->result) t->open_graph_captures++;
    if (call->kind != CALL_CAPTURE_END || (call->result && call->result != CAPTURE_INVALIDATED))
        return;
    if (t->open_graph_captures)
        t->open_graph_captures--;
    else // it began before the recording did, or in a part that was dropped
        t->unawaited = t->lost = 0;
}

static status note_sticky_error(packer *k, uint32_t process, const call_row *call) {
    char text[256];
    snprintf(text, sizeof text,
             "%.64s returned error %u, %s, after which CUDA refuses all work; "
             "compute-sanitizer finds the kernel",
             call->name ? profile_text(k->p, call->name) : "a call", call->result,
             sticky_cause(call->result));
    return pack_note(k, process, text, false);
}

static status tally_launches(packer *k, launch_tally *tallies, const uint8_t *has_work) {
    const profile *p = k->p;
    int64_t after_ns = checked_after_ns(p);
    EACH_ROW(call, &p->calls) {
        uint32_t number = ROW_NUMBER(&p->calls, call),
                 process = p->threads.at[call->thread].process;
        launch_tally *t = &tallies[process];
        if (call->flags & CALL_UNFINISHED) continue;
        follow_graph_captures(t, call);
        if (call->kind == CALL_LAUNCH && !call->result && !has_work[number] &&
            !t->open_graph_captures && call->start_ns > after_ns)
            ++*(map_get(&k->untimed_calls, number) ? &t->untimed : &t->unawaited);
        if (!t->is_spoiled && sticky_cause(call->result)) {
            t->is_spoiled = true;
            TRY(note_sticky_error(k, process, call));
        }
        if (call_is_sync(call)) {
            t->lost += t->unawaited;
            t->unawaited = 0;
        }
    }
    return STATUS_OK;
}

// A process that died is incomplete already, and its last kernels were never due.
static status admit_losses(packer *k, process_row *process, const launch_tally *t) {
    int64_t lost = t->lost + (t->is_spoiled ? t->unawaited + t->untimed : 0);
    if (!(process->flags & PROCESS_EXITED) || lost <= process->dropped_records) return STATUS_OK;
    process->dropped_records = lost;
    char text[256];
    snprintf(text, sizeof text, "CUPTI reported no kernel for %s of the launches%s",
             count_text(lost).text,
             t->is_spoiled ? " before that error"
                           : "; if the program starts another profiler, run it without");
    return pack_note(k, ROW_NUMBER(&k->p->processes, process), text, true);
}

status pack_losses(packer *k) {
    profile *p = k->p;
    launch_tally *tallies = calloc(p->processes.count, sizeof *tallies);
    uint8_t *has_work = calloc(p->calls.count, 1);
    status result = tallies && has_work ? STATUS_OK : FAIL_NO_MEMORY();
    if (result == STATUS_OK) {
        EACH_ROW(work, &p->work) has_work[work->call] = true;
        result = tally_launches(k, tallies, has_work);
    }
    for (uint32_t i = 1; i < p->processes.count && result == STATUS_OK; i++)
        result = admit_losses(k, &p->processes.at[i], &tallies[i]);
    free(has_work);
    free(tallies);
    return result;
}
