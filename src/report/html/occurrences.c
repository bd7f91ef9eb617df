// Gathers the events around an instance of a finding, frames them, and gives them a caption.
#include "report/html/occurrences.h"

#include <string.h>

#include "analysis/occupancy.h"
#include "base/sort.h"
#include "base/units.h"
#include "report/html/candidates.h"
#include "report/phrases.h"

enum { MOST_MARKED = 5000, LAUNCHES_SHOWN = 12, KERNELS_SHOWN = 5, CALLS_SEARCHED = 4096 };

#define SET_CAPTION(o, ...) snprintf((o)->caption, sizeof(o)->caption, __VA_ARGS__)

static int64_t length_ns(interval span) {
    return span.end_ns - span.start_ns;
}

static void take_in(interval *view, int64_t start_ns, int64_t end_ns) {
    *view = (interval){min64(view->start_ns, start_ns), max64(view->end_ns, end_ns)};
}

static status mark(event_list *list, event_table table, uint32_t row) {
    return row && list->count < MOST_MARKED ? vec_push(list, (event_ref){row, table}) : STATUS_OK;
}

// The work of a GPU, or of one stream, that was launched by `launched_ns` and ended within a span.
static status mark_work_ending(event_list *list, const profile *p, interval span,
                               int64_t launched_ns, uint32_t device, uint32_t stream) {
    for (size_t row = vec_count_up_to(&p->work, span.end_ns); row-- > 1;) {
        const work_row *work = &p->work.at[row];
        if (work->end_ns > span.start_ns && work->end_ns <= span.end_ns &&
            p->calls.at[work->call].start_ns < launched_ns &&
            (stream ? work->stream == stream : p->streams.at[work->stream].device == device))
            TRY(mark(list, EVENTS_WORK, (uint32_t)row));
    }
    return STATUS_OK;
}

// The longest idle time that a span overlaps or leads into, if it is long enough to matter.
static void find_idle_time(occurrence *o, const analysis *a, interval span) {
    const interval_set *busy = &a->devices.at[o->device].busy;
    int64_t until_ns = span.end_ns + length_ns(span) / 20 + 20 * MICROSECOND_NS;
    for (size_t i = intervals_after(busy, span.start_ns);
         i < busy->count && (!i || busy->at[i - 1].end_ns <= until_ns); i++) {
        interval idle = {i ? busy->at[i - 1].end_ns : busy->at[i].start_ns, busy->at[i].start_ns};
        if (idle.end_ns > span.start_ns + length_ns(span) / 4 &&
            length_ns(idle) > max64(length_ns(o->idle), length_ns(span) / 25))
            o->idle = idle;
    }
    if (length_ns(o->idle))
        take_in(&o->view, max64(o->idle.start_ns, span.start_ns - length_ns(span)),
                min64(o->idle.end_ns, span.end_ns + 4 * length_ns(span)));
}

static status show_call(occurrence *o, const analysis *a, const candidate *c) {
    const profile *p = a->p;
    uint32_t number = c->event.row;
    const call_row *call = &p->calls.at[number];
    const call_timing *timing = &a->waits.of_call.at[number];
    const char *name = sites_call_name(&a->sites, p, call);
    TRY(mark(&o->causes, EVENTS_CALLS, number));
    TRY(mark(&o->causes, EVENTS_WORK, timing->work));
    for (uint32_t i = 1; i < p->calls.count && p->calls.at[i].start_ns < call->end_ns; i++)
        if (a->waits.of_call.at[i].holder == number) TRY(mark(&o->causes, EVENTS_CALLS, i));
    find_idle_time(o, a, c->span);
    o->cause_tag = "blocked";
    SET_CAPTION(o, "`%.100s` held the host for %s.", name, duration_text(length_ns(c->span)).text);
    if (timing->released_ns <= call->start_ns || timing->awaited == number) return STATUS_OK;

    const call_timing *wait = timing->holder ? &a->waits.of_call.at[timing->holder] : timing;
    interval waited = {call->start_ns, a->waits.of_call.at[wait->awaited].job_end_ns};
    bool one_stream =
        wait->wait != WAIT_DEVICE && p->streams.at[call->stream].kind != STREAM_LEGACY;
    TRY(mark(&o->awaited, EVENTS_CALLS, timing->holder));
    TRY(mark_work_ending(&o->awaited, p, waited, call->start_ns, c->device,
                         one_stream ? p->calls.at[wait->awaited].stream : 0));
    o->awaited_tag = "waited for";
    // Beside a copy of its own, wait_reason leaves one job out.
    wait_cost cost = {.count = 1, .call = number};
    cost.jobs = (int64_t)o->awaited.count + (timing->wait == WAIT_OWN_WORK);
    SET_CAPTION(o, "`%.100s` held the host for %s, waiting for %s.", name,
                duration_text(length_ns(c->span)).text, wait_reason(a, &cost).text);
    return STATUS_OK;
}

static status show_sample(occurrence *o, const analysis *a, const candidate *c) {
    TRY(mark(&o->causes, EVENTS_SAMPLES, c->event.row));
    TRY(mark_work_ending(&o->awaited, a->p, c->span, c->span.end_ns, c->device, 0));
    find_idle_time(o, a, c->span);
    o->cause_tag = "blocked";
    o->awaited_tag = "waited for";
    SET_CAPTION(o, "Python stayed on this line for about %s, in which the GPU worked for %s.",
                duration_text(length_ns(c->span)).text, duration_text(c->cost_ns).text);
    return STATUS_OK;
}

// When the host is far ahead, the call is left out of the view, or the work would be too small.
static void frame_launch(occurrence *o, const call_row *launch) {
    if (o->view.start_ns - launch->start_ns < 4 * length_ns(o->view))
        take_in(&o->view, launch->start_ns, launch->end_ns);
}

static status show_barrier(occurrence *o, const analysis *a, const candidate *c) {
    const call_row *call = &a->p->calls.at[c->event.row];
    const call_timing *timing = &a->waits.of_call.at[c->event.row];
    TRY(mark(&o->causes, EVENTS_WORK, timing->work));
    TRY(mark(&o->causes, EVENTS_CALLS, c->event.row));
    interval queued = {timing->ready_ns - c->cost_ns, timing->ready_ns};
    TRY(mark_work_ending(&o->awaited, a->p, queued, INT64_MAX, c->device, 0));
    o->view = (interval){queued.start_ns - c->cost_ns / 2, timing->job_end_ns + 3 * c->cost_ns / 2};
    frame_launch(o, call);
    o->cause_tag = "default stream";
    o->awaited_tag = "waited for";
    SET_CAPTION(o, "The work of `%.100s` went to the default stream, and queued there for %s.",
                sites_call_name(&a->sites, a->p, call),
                duration_text(timing->job_start_ns - call->start_ns).text);
    return STATUS_OK;
}

// Marks up to `most` of a thread's launches from one on, with their work. `work` is the span of it.
static status mark_launches(occurrence *o, const analysis *a, uint32_t first, size_t most,
                            bool same_stack, interval *work) {
    const call_row *calls = a->p->calls.at;
    const call_timing *timings = a->waits.of_call.at;
    *work = (interval){timings[first].job_start_ns, timings[first].job_end_ns};
    for (uint32_t i = first; i < a->p->calls.count && i < first + CALLS_SEARCHED && most; i++) {
        if (calls[i].thread != calls[first].thread) continue;
        if (!same_stack && timings[i].released_ns > calls[i].start_ns && i != first) break;
        if (!timings[i].work || (same_stack && calls[i].stack != calls[first].stack)) continue;
        // A pause far longer than all so far is some other part of the program.
        if (timings[i].job_start_ns - work->end_ns > 20 * length_ns(*work) + 100 * MICROSECOND_NS)
            break;
        TRY(mark(same_stack ? &o->causes : &o->awaited, EVENTS_WORK, timings[i].work));
        TRY(mark(&o->causes, EVENTS_CALLS, i));
        take_in(work, timings[i].job_start_ns, timings[i].job_end_ns);
        most--;
    }
    o->view = *work;
    frame_launch(o, &calls[first]);
    return STATUS_OK;
}

static status show_kernels(occurrence *o, const analysis *a, const candidate *c) {
    const profile *p = a->p;
    const work_row *kernel = &p->work.at[a->waits.of_call.at[c->event.row].work];
    interval work;
    TRY(mark_launches(o, a, c->event.row, KERNELS_SHOWN, true, &work));
    o->cause_tag = "small kernels";
    SET_CAPTION(o, "`%s` runs for %s, and fills %s of the GPU.",
                shortened(profile_text(p, p->kernels.at[kernel->kernel].short_name), 60).text,
                duration_text(c->cost_ns).text, percent_text(occupancy_fill(p, kernel)).text);
    return STATUS_OK;
}

static status show_launches(occurrence *o, const analysis *a, const candidate *c) {
    interval work;
    TRY(mark_launches(o, a, c->event.row, LAUNCHES_SHOWN, false, &work));
    int64_t busy_ns =
        intervals_within_ns(&a->devices.at[c->device].busy, work.start_ns, work.end_ns);
    o->cause_tag = "launches";
    o->awaited_tag = "their work";
    SET_CAPTION(o, "These %zu launches kept the GPU busy for %s out of %s.", o->awaited.count,
                duration_text(busy_ns).text, duration_text(length_ns(work)).text);
    return STATUS_OK;
}

static status show_pause(occurrence *o, const analysis *a, const candidate *c) {
    const profile *p = a->p;
    uint32_t next = (uint32_t)vec_count_up_to(&p->work, c->span.end_ns - 1), launch = 0;
    for (; next < p->work.count && p->work.at[next].start_ns <= c->span.end_ns && !launch; next++)
        if (p->streams.at[p->work.at[next].stream].device == c->device)
            launch = p->work.at[next].call;
    EACH_ROW(sample, &p->samples) {
        if (sample->thread == p->calls.at[launch].thread && sample->end_ns > c->span.start_ns &&
            sample->start_ns < c->span.end_ns)
            TRY(mark(&o->causes, EVENTS_SAMPLES, ROW_NUMBER(&p->samples, sample)));
    }
    o->cause_tag = o->causes.count ? "the host was here" : "next launch";
    if (!o->causes.count) TRY(mark(&o->causes, EVENTS_CALLS, launch));
    o->idle = c->span;
    SET_CAPTION(o, "The GPU had nothing to do for %s, until the host's next `%.100s`.",
                duration_text(length_ns(c->span)).text,
                launch ? sites_call_name(&a->sites, p, &p->calls.at[launch]) : "launch");
    return STATUS_OK;
}

static status show_collective(occurrence *o, const analysis *a, const candidate *c) {
    const profile *p = a->p;
    const work_row *work = &p->work.at[c->event.row];
    TRY(mark(&o->causes, EVENTS_WORK, c->event.row));
    o->cause_tag = "not hidden";
    SET_CAPTION(o, "`%s` ran for %s, and for %s of that its GPU computed nothing.",
                shortened(profile_text(p, p->kernels.at[work->kernel].short_name), 60).text,
                duration_text(length_ns(c->span)).text, duration_text(c->cost_ns).text);
    return STATUS_OK;
}

static status show(occurrence_pair *found, const analysis *a, scene chosen, const candidate *c) {
    static status (*const scenes[SCENE_COUNT])(occurrence *, const analysis *,
                                               const candidate *) = {
        [SCENE_CALL] = show_call,
        [SCENE_SAMPLE] = show_sample,
        [SCENE_BARRIER] = show_barrier,
        [SCENE_KERNELS] = show_kernels,
        [SCENE_LAUNCHES] = show_launches,
        [SCENE_PAUSE] = show_pause,
        [SCENE_COLLECTIVE] = show_collective,
    };
    occurrence *o = &found->at[found->count++];
    *o = (occurrence){.view = c->span, .device = c->device};
    TRY(scenes[chosen](o, a, c));
    int64_t margin_ns = length_ns(o->view) / 4 + MICROSECOND_NS;
    take_in(&o->view, o->view.start_ns - margin_ns, o->view.end_ns + margin_ns);
    return STATUS_OK;
}

static status show_failure(occurrence *o, const chart_list *charts) {
    const analysis *a = charts->a;
    const block_row *last = NULL;
    EACH_ROW(block, &a->p->blocks) {
        if (block->fate == BLOCK_FAILED && intervals_contain(&a->window, block->start_ns))
            last = block;
    }
    if (!last) return STATUS_OK;
    o->chart = charts_of_block(charts, last);
    o->moment_ns = last->start_ns;
    o->cause_tag = "failed";
    take_in(&o->view, a->p->calls.at[1].start_ns, last->start_ns);
    SET_CAPTION(o, "An allocation of %s failed here. The flame graph shows who held the memory.",
                size_text(last->size_bytes).text);
    return mark(&o->causes, EVENTS_CALLS, last->call);
}

// The chart with the highest peak among those of the kind that the finding names, or of the GPUs.
static void show_growth(occurrence *o, const chart_list *charts, const finding *f) {
    memory_kind kind = MEMORY_DEVICE;
    for (memory_kind k = 0; k < MEMORY_KIND_COUNT; k++)
        if (!strcmp(f->cause, memory_names[k])) kind = k;
    const chart *best = NULL;
    for (const chart *c = charts->charts.at; c < charts->charts.at + charts->charts.count; c++)
        if (c->memory == kind && (!best || c->peak_bytes > best->peak_bytes)) best = c;
    if (!best) return;
    o->chart = (uint32_t)(best - charts->charts.at) + 1;
    o->moment_ns = best->peak_ns;
    take_in(&o->view, best->peak_ns, best->peak_ns);
    SET_CAPTION(o, "It reached %s. The flame graph shows who held it then.",
                size_text(best->peak_bytes).text);
}

status occurrences_find(occurrence_pair *found, const chart_list *charts, const finding *f) {
    const analysis *a = charts->a;
    *found = (occurrence_pair){0};
    candidate_choice choice = {.scene = SCENE_NONE};
    if (f->saving_ns > 0) TRY(candidates_choose(&choice, a, f));
    if (choice.scene != SCENE_NONE) {
        TRY(show(found, a, choice.scene, &choice.typical));
        bool stands_out = choice.worst.cost_ns > choice.typical.cost_ns / 4 * 5;
        return stands_out ? show(found, a, choice.scene, &choice.worst) : STATUS_OK;
    }
    occurrence *o = &found->at[found->count++];
    o->view = a->steps.steady;
    if (length_ns(o->view) <= 0) o->view = (interval){0, profile_run(a->p)->duration_ns};
    SET_CAPTION(o, "It is spread over this part of the run.");
    if (!strcmp(f->kind, "out_of_memory")) TRY(show_failure(o, charts));
    if (!o->chart && f->saving_ns <= 0) show_growth(o, charts, f);
    int64_t margin_ns = length_ns(o->view) / 12;
    take_in(&o->view, o->view.start_ns - margin_ns, o->view.end_ns + margin_ns);
    return STATUS_OK;
}

void occurrences_free(occurrence_pair *found) {
    for (size_t i = 0; i < found->count; i++) {
        vec_free(&found->at[i].causes);
        vec_free(&found->at[i].awaited);
    }
}
