// Joins the calls that never returned with the dump of all threads.
#include "analysis/measure/standstill.h"

#include "base/numbers.h"
#include "profile/origin.h"

static void note_movement(still_process *process, int64_t time_ns) {
    if (process->moved_ns)
        process->longest_pause_ns = max64(process->longest_pause_ns, time_ns - process->moved_ns);
    process->moved_ns = max64(process->moved_ns, time_ns);
}

// Start-up has long pauses, so only the later half of the calls count for those.
static void find_movement(standstill *still, const profile *p) {
    EACH_ROW(call, &p->calls) {
        if (!call_kind_starts_work(call->kind)) continue;
        still_process *process = &still->processes.at[p->threads.at[call->thread].process];
        note_movement(process, call->start_ns);
        if (ROW_NUMBER(&p->calls, call) < p->calls.count / 2) process->longest_pause_ns = 0;
    }
    EACH_ROW(work, &p->work) {
        uint32_t number = p->devices.at[p->streams.at[work->stream].device].process;
        still_process *process = &still->processes.at[number];
        // Work that was still running ends with its process.
        if (work->end_ns < p->processes.at[number].end_ns)
            process->moved_ns = max64(process->moved_ns, work->end_ns);
    }
}

static status add_thread(standstill *still, const profile *p, still_thread added) {
    added.is_main = added.tid == p->processes.at[added.process].pid;
    // A thread in a call is in the thread dump as well.
    for (size_t i = 0; i < still->threads.count && still->threads.at[i].call; i++)
        if (still->threads.at[i].process == added.process && still->threads.at[i].tid == added.tid)
            return STATUS_OK;
    return vec_push(&still->threads, added);
}

static int by_process(const void *a, const void *b) {
    const still_thread *x = a, *y = b;
    if (x->process != y->process) return compare64(x->process, y->process);
    return x->is_main != y->is_main ? y->is_main - x->is_main : compare64(x->tid, y->tid);
}

static status list_threads(standstill *still, const profile *p) {
    EACH_ROW(call, &p->calls) {
        if (!(call->flags & CALL_UNFINISHED)) continue;
        const thread_row *thread = &p->threads.at[call->thread];
        TRY(add_thread(still, p,
                       (still_thread){thread->process, thread->tid, thread->name, call->stack,
                                      .call = ROW_NUMBER(&p->calls, call)}));
    }
    EACH_ROW(waiter, &p->waiters) {
        still->processes.at[waiter->process].seen_ns = waiter->seen_ns;
        TRY(add_thread(still, p,
                       (still_thread){waiter->process, waiter->tid, waiter->name, waiter->stack,
                                      .state = waiter->state}));
    }
    vec_sort(&still->threads, by_process);
    for (size_t i = still->threads.count; i-- > 0;) {
        still_process *process = &still->processes.at[still->threads.at[i].process];
        process->first_thread = i;
        process->thread_count++;
    }
    return STATUS_OK;
}

status standstill_measure(standstill *still, const profile *p) {
    const run_row *run = profile_run(p);
    if (profile_is_imported(p) || (run->ended && !run->exit_status)) return STATUS_OK;
    // Nothing is known of the work that a paused recording left out.
    if (run->has_spans && vec_last(&p->spans).end_ns < run->duration_ns) return STATUS_OK;
    TRY(vec_resize(&still->processes, p->processes.count));
    find_movement(still, p);
    TRY(list_threads(still, p));
    return pending_find(&still->pending, p);
}

bool thread_is_the_programs(const profile *p, const site_table *sites, const still_thread *thread) {
    uint32_t site = sites->of_stack.at[thread->stack].site;
    return thread->is_main || thread->call || sites_is_users(sites, p, site);
}

void standstill_free(standstill *still) {
    vec_free(&still->pending);
    vec_free(&still->processes);
    vec_free(&still->threads);
}
