// Queues and engines.
#include "analysis/replay/gpu.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

status gpu_init(simulated_gpu *g, const model *m, simulated_call *times) {
    *g = (simulated_gpu){.m = m, .times = times};
    g->first_stream_actor = (uint32_t)m->device_count * ENGINE_COUNT;
    g->first_thread_actor = g->first_stream_actor + (uint32_t)m->streams.count;
    TRY(vec_resize(&g->queues, m->streams.count + m->threads.count));
    TRY(vec_resize(&g->devices, m->device_count));
    return agenda_init(&g->agenda, g->first_thread_actor + m->threads.count);
}

void gpu_free(simulated_gpu *g) {
    for (size_t i = 0; i < g->queues.count; i++) vec_free(&g->queues.at[i].entries);
    for (size_t i = 0; i < g->devices.count; i++) {
        vec_free(&g->devices.at[i].active);
        for (size_t e = 0; e < ENGINE_COUNT; e++) vec_free(&g->devices.at[i].engines[e].running);
    }
    vec_free(&g->queues);
    vec_free(&g->devices);
    vec_free(&g->ready);
    agenda_free(&g->agenda);
}

static bool is_stream(const simulated_gpu *g, uint32_t number) {
    return number < g->m->streams.count;
}

static simulated_device *device_of(simulated_gpu *g, uint32_t stream) {
    return &g->devices.at[g->m->streams.at[stream].device];
}

static void go_idle(simulated_gpu *g, uint32_t number) {
    queue *q = &g->queues.at[number];
    q->head = q->entries.count = 0;
    if (!is_stream(g, number)) {
        agenda_set(&g->agenda, g->first_stream_actor + number, g->now_ns); // its thread
        return;
    }
    simulated_device *device = device_of(g, number);
    uint32_t moved = device->active.at[--device->active.count];
    device->active.at[q->active_place - 1] = moved;
    g->queues.at[moved].active_place = q->active_place;
    q->active_place = 0;
}

// Finishes the entry at the head, and lists the queues that were waiting for it as ready.
static status finish_entry(simulated_gpu *g, uint32_t number) {
    queue *q = &g->queues.at[number];
    q->head++;
    q->done++;
    q->done_ns = g->now_ns;
    for (uint32_t *link = &q->first_waiter; *link;) {
        queue *waiter = &g->queues.at[*link - 1];
        if (waiter->entries.at[waiter->head].awaited.count > q->done) {
            link = &waiter->next_waiter;
            continue;
        }
        TRY(vec_push(&g->ready, *link - 1));
        *link = waiter->next_waiter;
    }
    return STATUS_OK;
}

// Moves a queue past its finished waits, until it is empty, blocked, or has a job to start.
static status advance(simulated_gpu *g, uint32_t number) {
    queue *q = &g->queues.at[number];
    while (q->head < q->entries.count) {
        const queue_entry *entry = &q->entries.at[q->head];
        if (entry->job) {
            int64_t due_ns =
                max64(entry->earliest_ns, q->done_ns + g->m->calls.at[entry->job].lag_ns);
            agenda_set(&g->agenda, g->first_stream_actor + number, max64(due_ns, g->now_ns));
            return STATUS_OK;
        }
        if (!gpu_is_done(g, entry->awaited)) {
            queue *awaited = &g->queues.at[entry->awaited.queue];
            q->next_waiter = awaited->first_waiter;
            awaited->first_waiter = number + 1;
            return STATUS_OK;
        }
        TRY(finish_entry(g, number));
    }
    go_idle(g, number);
    return STATUS_OK;
}

static status push(simulated_gpu *g, uint32_t number, queue_entry entry) {
    queue *q = &g->queues.at[number];
    if (q->head > 1024 && 2 * q->head > q->entries.count) {
        q->entries.count -= q->head;
        memmove(q->entries.at, q->entries.at + q->head, q->entries.count * sizeof entry);
        q->head = 0;
    }
    TRY(vec_push(&q->entries, entry));
    if (q->pushed++ > q->done) return STATUS_OK;
    if (is_stream(g, number)) {
        TRY(vec_push(&device_of(g, number)->active, number));
        q->active_place = (uint32_t)device_of(g, number)->active.count;
    }
    return advance(g, number); // stops at this entry, which is a job or an unfinished wait
}

status gpu_push_job(simulated_gpu *g, uint32_t call) {
    const model_call *job = &g->m->calls.at[call];
    return push(g, job->stream, (queue_entry){g->now_ns + job->latency_ns, call, {0}});
}

status gpu_push_wait(simulated_gpu *g, uint32_t number, ticket awaited) {
    if (awaited.queue == number || gpu_is_done(g, awaited)) return STATUS_OK;
    return push(g, number, (queue_entry){.awaited = awaited});
}

static bool is_blocking(uint8_t kind) {
    return kind == STREAM_BLOCKING || kind == STREAM_PER_THREAD;
}

status gpu_push_barrier(simulated_gpu *g, uint32_t stream) {
    uint8_t kind = g->m->streams.at[stream].kind;
    if (kind != STREAM_LEGACY && !is_blocking(kind)) return STATUS_OK;
    const simulated_device *device = device_of(g, stream);
    for (size_t i = 0; i < device->active.count; i++) {
        uint32_t other = device->active.at[i];
        uint8_t other_kind = g->m->streams.at[other].kind;
        if (kind == STREAM_LEGACY ? !is_blocking(other_kind) : other_kind != STREAM_LEGACY)
            continue;
        uint32_t *seen = kind == STREAM_LEGACY ? &g->queues.at[other].seen_by_legacy
                                               : &g->queues.at[stream].legacy_seen;
        if (*seen == g->queues.at[other].pushed) continue;
        *seen = g->queues.at[other].pushed;
        TRY(gpu_push_wait(g, stream, gpu_tail(g, other)));
    }
    return STATUS_OK;
}

status gpu_push_device_wait(simulated_gpu *g, uint32_t number, uint32_t device) {
    for (size_t i = 0; i < g->devices.at[device].active.count; i++)
        TRY(gpu_push_wait(g, number, gpu_tail(g, g->devices.at[device].active.at[i])));
    return STATUS_OK;
}

static engine *engine_now(simulated_gpu *g, uint32_t actor) {
    engine *e = &g->devices.at[actor / ENGINE_COUNT].engines[actor % ENGINE_COUNT];
    if (e->running.count)
        e->progress += (double)(g->now_ns - e->time_ns) / (e->load > 1 ? e->load : 1);
    else
        e->progress = e->load = 0;
    e->time_ns = g->now_ns;
    return e;
}

// Keeps the job that finishes first at the end of the list, and books its end.
static void plan_next_end(simulated_gpu *g, uint32_t actor, engine *e) {
    if (!e->running.count) return;
    for (size_t i = 0; i + 1 < e->running.count; i++) {
        running_job other = e->running.at[i];
        if (other.finish >= vec_last(&e->running).finish) continue;
        e->running.at[i] = vec_last(&e->running);
        vec_last(&e->running) = other;
    }
    double left_ns = (vec_last(&e->running).finish - e->progress) * (e->load > 1 ? e->load : 1);
    agenda_set(&g->agenda, actor,
               g->now_ns + (left_ns > 0 ? (int64_t)(fmin(left_ns, 1e18) + 0.5) : 0));
}

static uint32_t job_at_head(const simulated_gpu *g, uint32_t number) {
    const queue *q = &g->queues.at[number];
    return q->entries.at[q->head].job;
}

static status start_job(simulated_gpu *g, uint32_t stream) {
    const model_call *job = &g->m->calls.at[job_at_head(g, stream)];
    uint32_t actor = job->device * ENGINE_COUNT + job->engine;
    engine *e = engine_now(g, actor);
    TRY(vec_push(&e->running, (running_job){e->progress + (double)job->run_ns, stream}));
    e->load += job->fill;
    plan_next_end(g, actor, e);
    return STATUS_OK;
}

static status end_job(simulated_gpu *g, uint32_t actor, uint32_t *ended) {
    engine *e = engine_now(g, actor);
    uint32_t stream = e->running.at[--e->running.count].queue;
    *ended = job_at_head(g, stream);
    e->load -= g->m->calls.at[*ended].fill;
    g->times[*ended].job_end_ns = g->now_ns;
    plan_next_end(g, actor, e);
    TRY(finish_entry(g, stream));
    TRY(advance(g, stream));
    while (g->ready.count) TRY(advance(g, g->ready.at[--g->ready.count]));
    return STATUS_OK;
}

status gpu_act(simulated_gpu *g, uint32_t actor, uint32_t *ended) {
    *ended = 0;
    if (actor < g->first_stream_actor) return end_job(g, actor, ended);
    return start_job(g, actor - g->first_stream_actor);
}
