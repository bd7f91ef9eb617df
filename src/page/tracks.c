// Gives each event the first track of its lane that is free, and names the lanes.
#include "page/tracks.h"

#include <stddef.h>
#include <string.h>

#include "profile/origin.h"

// Ranges that are never popped would otherwise take a track each.
enum { MAX_DEPTH = 24 };

// The rows of all these tables begin with start_ns and end_ns.
typedef struct {
    const void *rows;
    size_t count, row_bytes, owner_offset;
} table_view;

#define VIEW_OF(table, type, owner) \
    ((table_view){(table).at, (table).count, sizeof(type), offsetof(type, owner)})

static table_view view_of(const track_layout *layout, event_table table) {
    const profile *p = layout->a->p;
    switch (table) {
    case EVENTS_RANGES: return VIEW_OF(p->ranges, range_row, thread);
    case EVENTS_SAMPLES: return VIEW_OF(p->samples, sample_row, thread);
    case EVENTS_CALLS: return VIEW_OF(p->calls, call_row, thread);
    case EVENTS_OVERHEADS: return VIEW_OF(p->overheads, overhead_row, thread);
    case EVENTS_WORK: return VIEW_OF(p->work, work_row, stream);
    default: return VIEW_OF(layout->steps, interval, start_ns);
    }
}

static bool is_shown(const profile *p, event_table table, uint32_t row) {
    if (table == EVENTS_SAMPLES) return timeline_shows_sample(p, &p->samples.at[row]);
    return table != EVENTS_OVERHEADS || p->overheads.at[row].thread;
}

size_t tracks_row_count(const track_layout *layout, event_table table) {
    return view_of(layout, table).count;
}

interval tracks_event_span(const track_layout *layout, event_table table, uint32_t row) {
    table_view view = view_of(layout, table);
    interval span;
    memcpy(&span, (const char *)view.rows + row * view.row_bytes, sizeof span);
    return span;
}

static uint32_t owner_of(table_view view, uint32_t row) {
    uint32_t owner = 0;
    if (view.owner_offset)
        memcpy(&owner, (const char *)view.rows + row * view.row_bytes + view.owner_offset,
               sizeof owner);
    return owner;
}

// The run or the chosen ranges, and the work that they leave running.
static interval extent_of(const analysis *a) {
    const interval_set *window = &a->memory.window;
    if (!window->count) return (interval){0, 1};
    interval asked = {window->at[0].start_ns, vec_last(window).end_ns}, extent = asked;
    EACH_ROW(work, &a->p->work) {
        int64_t launch_ns = work->call ? a->p->calls.at[work->call].start_ns : work->start_ns;
        if (launch_ns >= asked.start_ns && launch_ns <= asked.end_ns)
            extent.end_ns = max64(extent.end_ns, work->end_ns);
    }
    extent.end_ns = max64(extent.end_ns, extent.start_ns + 1);
    return extent;
}

static status list_steps(track_layout *layout) {
    const step_table *steps = &layout->a->steps;
    const call_row *calls = layout->a->p->calls.at;
    TRY(vec_resize(&layout->steps, 1));
    int64_t longest_ns = 0;
    for (size_t i = 0; i < steps->starts.count; i++) {
        int64_t start_ns = calls[steps->starts.at[i]].start_ns;
        // The steady state ends with the GPU's work, which can be far behind the host's last step.
        int64_t end_ns = min64(steps->steady.end_ns, start_ns + 2 * longest_ns);
        if (i + 1 < steps->starts.count) end_ns = calls[steps->starts.at[i + 1]].start_ns;
        longest_ns = max64(longest_ns, end_ns - start_ns);
        TRY(vec_push(&layout->steps, (interval){start_ns, max64(start_ns, end_ns)}));
    }
    return STATUS_OK;
}

typedef struct {
    track_layout *layout;
    map top_tracks;                // by table and owner, plus 1
    VEC(uint32_t) track_of_range;  // plus 1
    VEC(int64_t) events_of_thread; // other than samples, which idle threads have too
} placer;

static status add_track(track_layout *layout, track added, uint32_t *number) {
    TRY(vec_push(&layout->tracks, added));
    *number = (uint32_t)layout->tracks.count;
    return STATUS_OK;
}

static status place_event(placer *s, event_table table, uint32_t row, uint32_t owner,
                          interval span) {
    track_layout *layout = s->layout;
    const profile *p = layout->a->p;
    uint32_t parent = table == EVENTS_RANGES ? p->ranges.at[row].parent : 0;
    uint32_t above = p->ranges.at[parent].thread == owner ? s->track_of_range.at[parent] : 0;
    uint32_t number = above ? above : map_get(&s->top_tracks, map_key(table, owner));
    if (!number) {
        TRY(add_track(layout, (track){.owner = owner, .table = table}, &number));
        TRY(map_put(&s->top_tracks, map_key(table, owner), number));
    }
    for (;;) {
        track *here = &layout->tracks.at[number - 1];
        if ((number != above && here->end_ns <= span.start_ns) || here->depth + 1 == MAX_DEPTH)
            break;
        uint32_t below = here->below;
        if (!below)
            TRY(add_track(layout, (track){.owner = owner, .table = table, .depth = here->depth + 1},
                          &below));
        number = layout->tracks.at[number - 1].below = below;
    }
    if (table == EVENTS_RANGES) s->track_of_range.at[row] = number;
    if (table == EVENTS_RANGES || table == EVENTS_CALLS) s->events_of_thread.at[owner]++;
    layout->tracks.at[number - 1].end_ns = span.end_ns;
    return vec_push(&layout->tracks.at[number - 1].rows, row);
}

static int64_t process_order(const profile *p, uint32_t process) {
    return (int64_t)p->processes.at[process].rank * PROFILE_MAX_ROWS + process;
}

// The steps come first. Each process then has its main thread, its other threads from the busiest
// down, and its GPUs.
static void set_order(const placer *s, track *t) {
    const profile *p = s->layout->a->p;
    int64_t *order = t->order;
    if (t->table == EVENTS_STEPS) {
        order[0] = -1;
    } else if (t->table == EVENTS_WORK) {
        const stream_row *stream = &p->streams.at[t->owner];
        const device_row *device = &p->devices.at[stream->device];
        order[0] = process_order(p, device->process);
        order[1] = 1 + (int64_t)stream->device;
        order[2] = stream->kind == STREAM_LEGACY ? -1 : (int64_t)stream->id;
    } else {
        const thread_row *thread = &p->threads.at[t->owner];
        const process_row *process = &p->processes.at[thread->process];
        order[0] = process_order(p, thread->process);
        order[2] = thread->tid == process->pid ? INT64_MIN : -s->events_of_thread.at[t->owner];
    }
    order[3] = t->owner;
    order[4] = t->table * MAX_DEPTH + t->depth;
}

static int upper_first(const void *a, const void *b) {
    const track *x = a, *y = b;
    for (size_t i = 0; i < COUNT_OF(x->order); i++)
        if (x->order[i] != y->order[i]) return compare64(x->order[i], y->order[i]);
    return 0;
}

static status place_all(placer *s) {
    track_layout *layout = s->layout;
    TRY(list_steps(layout));
    TRY(vec_resize(&s->track_of_range, layout->a->p->ranges.count));
    TRY(vec_resize(&s->events_of_thread, layout->a->p->threads.count));
    for (event_table table = 0; table < EVENT_TABLE_COUNT; table++) {
        table_view view = view_of(layout, table);
        for (uint32_t row = 1; row < view.count; row++) {
            interval span = tracks_event_span(layout, table, row);
            if (span.end_ns >= layout->extent.start_ns && span.start_ns <= layout->extent.end_ns &&
                is_shown(layout->a->p, table, row))
                TRY(place_event(s, table, row, owner_of(view, row), span));
        }
    }
    for (size_t i = 0; i < layout->tracks.count; i++) set_order(s, &layout->tracks.at[i]);
    vec_sort(&layout->tracks, upper_first);
    return STATUS_OK;
}

status tracks_lay_out(track_layout *layout, const analysis *a) {
    *layout = (track_layout){.a = a, .extent = extent_of(a)};
    placer s = {.layout = layout};
    status result = place_all(&s);
    map_free(&s.top_tracks);
    vec_free(&s.track_of_range);
    vec_free(&s.events_of_thread);
    return result;
}

void tracks_free(track_layout *layout) {
    for (size_t i = 0; i < layout->tracks.count; i++) vec_free(&layout->tracks.at[i].rows);
    vec_free(&layout->tracks);
    vec_free(&layout->steps);
}

typedef struct {
    char text[80];
} process_title;

static process_title title_of_process(const profile *p, uint32_t process) {
    const process_row *row = &p->processes.at[process];
    process_title out = {"Process"};
    if (row->rank)
        snprintf(out.text, sizeof out.text, "Rank %u", row->rank - 1);
    else if (row->name)
        snprintf(out.text, sizeof out.text, "%s", profile_text(p, row->name));
    return out;
}

// The heading of a group of lanes, and the lane's own. Each has a lighter note beside it.
typedef struct {
    uint32_t group, group_note, lane, lane_note;
} lane_names;

static lane_names name_thread(dictionary *d, const thread_row *thread) {
    const profile *p = d->a->p;
    const process_row *process = &p->processes.at[thread->process];
    lane_names names = {.group = dictionary_text(d, title_of_process(p, thread->process).text)};
    if (process->pid)
        names.group_note =
            dictionary_format(d, "pid %u%s%s", process->pid, process->host ? " on " : "",
                              profile_text(p, process->host));
    if (profile_is_main_thread(p, ROW_NUMBER(&p->threads, thread)))
        names.lane = dictionary_text(d, "Main thread");
    else if (thread->name && thread->name != process->name)
        names.lane = dictionary_text(d, profile_text(p, thread->name));
    else
        names.lane = dictionary_format(d, thread->tid ? "Thread %u" : "Program", thread->tid);
    if (thread->tid) names.lane_note = dictionary_format(d, "tid %u", thread->tid);
    return names;
}

static lane_names name_stream(dictionary *d, const stream_row *stream) {
    static const char *const kinds[STREAM_KIND_COUNT] = {
        [STREAM_UNKNOWN] = "",
        [STREAM_LEGACY] = "a barrier for blocking streams",
        [STREAM_BLOCKING] = "blocking",
        [STREAM_PER_THREAD] = "a thread's default stream",
        [STREAM_NON_BLOCKING] = "non-blocking",
    };
    const profile *p = d->a->p;
    const device_row *device = &p->devices.at[stream->device];
    const process_row *process = &p->processes.at[device->process];
    char owner[128] = "";
    if (process->rank)
        snprintf(owner, sizeof owner, "rank %u%s", process->rank - 1, device->name ? ", " : "");
    else if (profile_has_several_processes(p))
        snprintf(owner, sizeof owner, "pid %u%s", process->pid, device->name ? ", " : "");
    lane_names names = {.group = dictionary_format(d, "GPU %u", device->ordinal)};
    names.group_note = dictionary_format(d, "%s%s", owner, profile_text(p, device->name));
    names.lane = stream->kind == STREAM_LEGACY ? dictionary_text(d, "Default stream")
                                               : dictionary_format(d, "Stream %u", stream->id);
    names.lane_note = dictionary_text(d, kinds[stream->kind]);
    return names;
}

status tracks_write(const track_layout *layout, const uint32_t *counts, dictionary *d,
                    page_data *page) {
    static const char *const contents[EVENT_TABLE_COUNT] = {
        [EVENTS_STEPS] = "steps", [EVENTS_RANGES] = "ranges",       [EVENTS_SAMPLES] = "samples",
        [EVENTS_CALLS] = "calls", [EVENTS_OVERHEADS] = "overheads", [EVENTS_WORK] = "work",
    };
    const profile *p = layout->a->p;
    packed_table table = {0};
    for (size_t i = 0; i < layout->tracks.count; i++) {
        const track *t = &layout->tracks.at[i];
        bool opens_group = !i || t[-1].order[0] != t->order[0] || t[-1].order[1] != t->order[1];
        lane_names names = {0};
        if (t->table == EVENTS_STEPS)
            names.lane = dictionary_text(d, "Steps");
        else if (t->table == EVENTS_WORK)
            names = name_stream(d, &p->streams.at[t->owner]);
        else
            names = name_thread(d, &p->threads.at[t->owner]);
        uint32_t device = t->table == EVENTS_WORK ? p->streams.at[t->owner].device : 0;
        TABLE_ADD(&table, opens_group, names.group, names.group_note, device, t->owner, names.lane,
                  names.lane_note, dictionary_text(d, contents[t->table]), counts[i]);
    }
    return table_write(page, "tracks",
                       "opensGroup group groupNote device owner lane laneNote holds events",
                       &table);
}
