// What each operation is to the model and to the recorder.
#include "unit/support/schedule.h"

#include <math.h>

#include "base/numbers.h"
#include "base/sort.h"
#include "unit/support/sketch.h"

#define US MICROSECOND_NS

static const struct {
    const char *name;
    uint8_t kind, flags, effect, wait, engine, from, to;
} operations[OP_COUNT] = {
#define COPY(flags, wait, engine, from, to) \
    {"cuMemcpy", CALL_COPY, flags, DOES_JOB, wait, engine, from, to}
    [OP_LAUNCH] = {"cuLaunchKernel", CALL_LAUNCH, .effect = DOES_JOB},
    [OP_MEMSET] = {"cuMemsetD8Async", CALL_MEMSET, CALL_ASYNC, .effect = DOES_JOB},
    [OP_UPLOAD] = COPY(CALL_ASYNC, WAIT_NONE, ENGINE_UPLOAD, MEMORY_PINNED, MEMORY_DEVICE),
    [OP_DOWNLOAD] = COPY(CALL_ASYNC, WAIT_NONE, ENGINE_DOWNLOAD, MEMORY_DEVICE, MEMORY_PINNED),
    [OP_PAGEABLE_UPLOAD] = COPY(CALL_ASYNC, WAIT_STREAM, ENGINE_UPLOAD, MEMORY_HOST, MEMORY_DEVICE),
    [OP_PAGEABLE_DOWNLOAD] =
        COPY(CALL_ASYNC, WAIT_OWN_WORK, ENGINE_DOWNLOAD, MEMORY_DEVICE, MEMORY_HOST),
    [OP_BLOCKING_DOWNLOAD] = COPY(0, WAIT_OWN_WORK, ENGINE_DOWNLOAD, MEMORY_DEVICE, MEMORY_PINNED),
    [OP_RECORD] = {"cuEventRecord", CALL_EVENT_RECORD, .effect = DOES_RECORD},
    [OP_STREAM_WAIT] = {"cuStreamWaitEvent", CALL_STREAM_WAIT, .effect = DOES_STREAM_WAIT},
    [OP_EVENT_SYNC] = {"cuEventSynchronize", CALL_EVENT_SYNC, .wait = WAIT_EVENT},
    [OP_STREAM_SYNC] = {"cuStreamSynchronize", CALL_STREAM_SYNC, .wait = WAIT_STREAM},
    [OP_DEVICE_SYNC] = {"cuCtxSynchronize", CALL_CONTEXT_SYNC, .wait = WAIT_DEVICE},
    [OP_ALLOCATE] = {"cuMemAlloc", .kind = CALL_ALLOCATE},
    [OP_FREE] = {"cuMemFree", CALL_FREE, .wait = WAIT_DEVICE},
#undef COPY
};

void schedule_init(schedule *s, uint64_t seed, uint32_t threads, uint32_t devices) {
    *s = (schedule){.m = {.device_count = devices + 1, .queue_depth = 1024}, .random = {seed}};
    CHECK_OK(vec_reserve(&s->m.calls, REFERENCE_MAX_CALLS));
    CHECK_OK(vec_resize(&s->m.calls, 1));
    CHECK_OK(vec_resize(&s->m.streams, 1));
    CHECK_OK(vec_resize(&s->m.threads, threads + 1));
}

uint32_t schedule_stream(schedule *s, uint32_t device, stream_kind kind) {
    return SKETCH_ROW(&s->m.streams, (stream_row){.device = device, .kind = kind});
}

model_call *schedule_call(schedule *s, uint32_t thread, uint32_t line, operation op,
                          uint32_t stream) {
    model *m = &s->m;
    CHECK(m->calls.count < REFERENCE_MAX_CALLS);
    uint32_t number = SKETCH_ROW(&m->calls, (model_call){0});
    model_call *call = &m->calls.at[number];
    call->gap_ns = draw_between(&s->random, US, 10 * US);
    call->own_ns = draw_between(&s->random, 2 * US, 5 * US);
    call->effect = operations[op].effect;
    call->wait = operations[op].wait;
    call->engine = operations[op].engine;
    call->device = m->streams.at[stream].device;
    call->stream = call->effect || call->wait == WAIT_STREAM ? stream : 0;
    if (call->effect == DOES_JOB) {
        call->latency_ns = draw_between(&s->random, 5 * US, 9 * US);
        call->lag_ns = (int32_t)draw_between(&s->random, US / 2, 2 * US);
        call->run_ns = draw_between(&s->random, 2 * US, 20 * US);
        call->fill = 1;
    }
    uint32_t *link = &m->threads.at[thread].first_call;
    while (*link) link = &m->calls.at[*link].next;
    *link = number;
    s->operations[number] = op;
    s->threads[number] = thread;
    s->lines[number] = line;
    return call;
}

// One of the last few calls that is of another thread, or of a given operation. 0 if there is none.
static uint32_t draw_recent(schedule *s, uint32_t not_thread, operation op) {
    uint32_t found = 0;
    for (uint32_t i = LAST_ROW(&s->m.calls) - 1; i > 0; i--) {
        if (s->threads[i] == not_thread || (op != OP_COUNT && s->operations[i] != op)) continue;
        found = i;
        if (draw_chance(&s->random, 50)) break;
    }
    return found;
}

static void add_random_links(schedule *s, uint32_t thread, model_call *call) {
    seeded *r = &s->random;
    if (call->effect == DOES_STREAM_WAIT || call->wait == WAIT_EVENT)
        call->event = draw_recent(s, 0, OP_RECORD);
    if (call->event && s->threads[call->event] != thread) {
        call->after = call->event;
    } else if (draw_chance(r, 10)) {
        call->after = draw_recent(s, thread, OP_COUNT);
        call->after_job = s->m.calls.at[call->after].effect == DOES_JOB && draw_chance(r, 50);
    }
    if (call->after) call->after_ns = draw_between(r, US, 40 * US);
}

void schedule_random(schedule *s, uint64_t seed) {
    seeded shape = {~seed};
    uint32_t threads = 1 + draw_below(&shape, 4), devices = 1 + draw_below(&shape, 2);
    schedule_init(s, seed, threads, devices);
    seeded *r = &s->random;
    for (uint32_t device = 1; device <= devices; device++) {
        schedule_stream(s, device, STREAM_LEGACY);
        for (uint32_t i = draw_below(r, 6); i > 0; i--) {
            static const stream_kind kinds[] = {STREAM_BLOCKING, STREAM_BLOCKING, STREAM_PER_THREAD,
                                                STREAM_NON_BLOCKING, STREAM_UNKNOWN};
            schedule_stream(s, device, kinds[draw_below(r, COUNT_OF(kinds))]);
        }
    }
    unsigned launch_percent = draw_below(r, 80);
    int64_t longest_ns = 20 * US << draw_below(r, 7);
    for (uint32_t left = 20 + draw_below(r, 80); left > 0; left--) {
        uint32_t thread = 1 + draw_below(r, threads);
        uint32_t stream = 1 + draw_below(r, s->m.streams.count - 1);
        operation op = draw_chance(r, launch_percent) ? OP_LAUNCH : draw_below(r, OP_COUNT);
        model_call *call = schedule_call(s, thread, left, op, stream);
        if (draw_chance(r, 10)) call->gap_ns = draw_between(r, US, longest_ns);
        if (call->effect == DOES_JOB) call->run_ns = draw_between(r, US, longest_ns);
        if (op == OP_LAUNCH && draw_chance(r, 70))
            call->fill = (float)draw_between(r, 1, H100_BLOCKS) / H100_BLOCKS;
        add_random_links(s, thread, call);
    }
}

static void record_work(const schedule *s, profile *p, uint32_t number, const reference_call *at) {
    const model_call *call = &s->m.calls.at[number];
    operation op = s->operations[number];
    work_row work = {.start_ns = llround(at->started_ns),
                     .end_ns = llround(at->done_ns),
                     .size_bytes = op == OP_LAUNCH ? 0 : 32 * MIB,
                     .call = LAST_ROW(&p->calls),
                     .stream = call->stream,
                     .kind = op == OP_MEMSET ? WORK_MEMSET : WORK_COPY,
                     .from = operations[op].from,
                     .to = operations[op].to};
    if (op == OP_LAUNCH) {
        work.kind = WORK_KERNEL;
        work.kernel = sketch_kernel(p, "kernel", (uint32_t)lroundf(call->fill * H100_BLOCKS));
    }
    sketch_require(vec_push(&p->work, work));
}

// A free releases the block that was allocated last.
static void record_block(profile *p, const call_row *call) {
    block_row *last = &vec_last(&p->blocks);
    if (call->kind == CALL_FREE && last->call && !last->free_call) {
        last->free_call = LAST_ROW(&p->calls);
        last->end_ns = max64(last->start_ns, call->start_ns);
    }
    if (call->kind != CALL_ALLOCATE) return;
    block_row block = {.start_ns = max64(last->start_ns, call->end_ns),
                       .size_bytes = MIB,
                       .process = 1,
                       .device = call->device,
                       .call = LAST_ROW(&p->calls),
                       .memory = MEMORY_DEVICE};
    block.end_ns = block.start_ns;
    sketch_require(vec_push(&p->blocks, block));
}

void schedule_record(const schedule *s, profile *p) {
    const model *m = &s->m;
    reference_schedule run;
    bool takes_lock[REFERENCE_MAX_CALLS];
    for (size_t i = 0; i < REFERENCE_MAX_CALLS; i++) takes_lock[i] = s->operations[i] == OP_FREE;
    reference_run(m, takes_lock, &run);
    CHECK_OK(profile_init(p));
    uint32_t process = sketch_process(p);
    while (p->threads.count < m->threads.count) sketch_thread(p, process);
    for (uint32_t i = 1; i < m->device_count; i++) sketch_h100(p, process, i);
    EACH_ROW(stream, &m->streams) sketch_stream(p, stream->device, stream->kind);
    for (uint32_t line = 1; line < REFERENCE_MAX_CALLS; line++) sketch_line(p, 0, line);

    struct {
        int64_t entered_ns;
        uint32_t number;
    } order[REFERENCE_MAX_CALLS];
    for (uint32_t i = 0; i < m->calls.count; i++) {
        order[i].entered_ns = llround(run.calls[i].entered_ns);
        order[i].number = i;
    }
    CHECK_OK(sort_by_key(order, m->calls.count, sizeof *order));
    uint32_t rows[REFERENCE_MAX_CALLS] = {0};
    int64_t returns_ns[REFERENCE_MAX_CALLS] = {0}; // by thread
    for (uint32_t i = 1; i < m->calls.count; i++) {
        uint32_t number = order[i].number, thread = s->threads[number];
        const model_call *call = &m->calls.at[number];
        int64_t asleep_ns = order[i].entered_ns - returns_ns[thread] - call->gap_ns;
        call_row row = {.start_ns = order[i].entered_ns,
                        .end_ns = llround(run.calls[number].returned_ns),
                        .thread = thread,
                        .name = sketch_text(p, "%s", operations[s->operations[number]].name),
                        .stack = s->lines[number],
                        .device = call->device,
                        .stream = call->stream,
                        .event = rows[call->event],
                        .asleep_us = (uint32_t)(asleep_ns / US),
                        .kind = operations[s->operations[number]].kind,
                        .flags = operations[s->operations[number]].flags};
        returns_ns[thread] = row.end_ns;
        rows[number] = SKETCH_ROW(&p->calls, row);
        if (call->effect == DOES_JOB) record_work(s, p, number, &run.calls[number]);
        record_block(p, &row);
    }
    sketch_finish(p, llround(run.end_ns));
}
