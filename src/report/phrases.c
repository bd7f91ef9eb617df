// Puts frames, waits and notes into words.
#include "report/phrases.h"

#include <stdio.h>

#include "analysis/measure/occupancy.h"
#include "base/numbers.h"
#include "base/sort.h"
#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "knowledge/kernel_names.h"
#include "profile/origin.h"
#include "profile/rank_set.h"

// "run" for Python's "case.<locals>.run", and "main" for C++'s "main::{lambda#1}::operator()".
static phrase plain_function(const char *name) {
    for (const char *inner; (inner = strstr(name, "<locals>."));)
        name = inner + strlen("<locals>.");
    phrase out = shortened(name, 60);
    char *lambda = strstr(out.text, "::{lambda");
    if (lambda) *lambda = '\0';
    return out;
}

const char *frame_file(const profile *p, const frame_row *frame) {
    const char *path = profile_text(p, frame->line ? frame->file : frame->module);
    const char *inside = frame->is_python ? origin_path_in_library(path) : path;
    return inside == path ? file_name_of(path) : inside;
}

phrase frame_place(const profile *p, uint32_t frame) {
    const frame_row *row = &p->frames.at[frame];
    phrase out = {"an unknown place"}, function = plain_function(profile_text(p, row->function));
    const char *file = frame_file(p, row);
    if (frame_is_range(p, row))
        out = shortened(profile_text(p, row->function), 90);
    else if (!frame && profile_is_imported(p) && !(profile_run(p)->lacks & LACKS_GPU_WORK))
        snprintf(out.text, sizeof out.text, "outside every range");
    else if (row->line && (!*function.text || !strcmp(function.text, "<module>")))
        snprintf(out.text, sizeof out.text, "%.200s:%u", file, row->line);
    else if (row->line)
        snprintf(out.text, sizeof out.text, "%.200s:%u in %.240s", file, row->line, function.text);
    else if (*function.text)
        snprintf(out.text, sizeof out.text, "%.240s in %.200s", function.text, file);
    return out;
}

phrase shortened(const char *text, size_t columns) {
    phrase out;
    size_t size = 0, kept = 0, count = 0;
    for (uint32_t code; text[size] && count < columns && size + 8 < sizeof out.text; count++) {
        if (count + 3 <= columns) kept = size;
        size += utf8_decode(text + size, &code);
    }
    snprintf(out.text, sizeof out.text, "%.*s%s", (int)(text[size] ? kept : size), text,
             text[size] ? "..." : "");
    return out;
}

// The work that took longest while a call waited, and the share of the GPU that was in use.
static const work_row *main_work_during(const analysis *a, uint32_t call, double *fill) {
    enum { JOBS_SEARCHED = 100000 };
    const profile *p = a->p;
    const call_timing *wait = &a->waits.of_call.at[call];
    const work_row *longest = &p->work.at[a->waits.of_call.at[wait->awaited].work];
    double filled_ns = 0, busy_ns = 0;
    size_t i = waits_jobs_ended(&a->waits, a->waits.of_call.at[wait->awaited].job_end_ns);
    for (size_t n = 0; i-- > 0 && n < JOBS_SEARCHED; n++) {
        job_end job = a->waits.job_ends.at[i];
        if (job.end_ns <= p->calls.at[call].start_ns) break;
        if (call_device(p, &p->calls.at[job.call]) != call_device(p, &p->calls.at[call])) continue;
        const work_row *work = &p->work.at[a->waits.of_call.at[job.call].work];
        if (work->end_ns - work->start_ns > longest->end_ns - longest->start_ns) longest = work;
        busy_ns += (double)(work->end_ns - work->start_ns);
        filled_ns += (double)(work->end_ns - work->start_ns) * occupancy_fill(p, work);
    }
    *fill = busy_ns > 0 ? filled_ns / busy_ns : occupancy_fill(p, longest);
    return longest;
}

phrase kernel_title_phrase(const analysis *a, uint32_t kernel) {
    return shortened(kernel_title_of(a->sites.known, a->p->kernels.at[kernel].name).text, 100);
}

phrase wait_reason(const analysis *a, const wait_cost *wait) {
    const profile *p = a->p;
    const call_timing *timing = &a->waits.of_call.at[wait->call];
    phrase out = {"room in the launch queue: the host is far ahead of the GPU"};
    if (timing->holder) {
        snprintf(out.text, sizeof out.text,
                 "another thread's %.100s, which holds the driver's lock",
                 sites_call_name(&a->sites, p, &p->calls.at[timing->holder]));
        return out;
    }
    if (timing->wait == WAIT_QUEUE) return out;
    const call_row *call = &p->calls.at[wait->call];
    int64_t earlier_ns = backlog_end_ns(&a->waits.backlog, call, timing->wait == WAIT_DEVICE);
    if (earlier_ns > (call->start_ns + timing->released_ns) / 2)
        return (phrase){"work that was queued before the trace began"};
    double fill;
    const work_row *work = main_work_during(a, wait->call, &fill);
    phrase name = shortened(profile_text(p, p->kernels.at[work->kernel].short_name), 60);
    int64_t jobs = (wait->jobs + wait->count / 2) / wait->count - (timing->wait == WAIT_OWN_WORK);
    if (work->kind != WORK_KERNEL)
        snprintf(out.text, sizeof out.text, "a %s of %s",
                 work->kind == WORK_COPY ? "copy" : "memset", size_text(work->size_bytes).text);
    else if (work->graph_node)
        snprintf(out.text, sizeof out.text, "a CUDA graph, whose longest kernel is `%.240s`",
                 name.text);
    else if (!occupancy_is_known(p, work))
        snprintf(out.text, sizeof out.text, "the GPU, above all `%.240s`", name.text);
    else if (jobs <= 1)
        snprintf(out.text, sizeof out.text, "one kernel, `%.240s`, that fills %s of the GPU",
                 name.text, percent_text(fill).text);
    else
        snprintf(out.text, sizeof out.text,
                 "%s launches, the longest `%.240s`, that fill %s of the GPU",
                 count_text(jobs).text, name.text, percent_text(fill).text);
    return out;
}

static bool is_explained(const profile *p, uint32_t process) {
    EACH_ROW(note, &p->notes)
        if (note->process == process && note->loses_records) return true;
    return false;
}

static bool describe_process(const profile *p, uint32_t number, note_cursor *at) {
    const process_row *process = &p->processes.at[number];
    const char *name = profile_text(p, process->name);
    if (process->dropped_records && profile_is_imported(p)) {
        snprintf(at->text, sizeof at->text,
                 "Incomplete: %s of the trace's events were damaged or had no usable time, and "
                 "were left out.",
                 count_text(process->dropped_records).text);
        return true;
    }
    if (process->dropped_records) {
        snprintf(at->text, sizeof at->text,
                 "Incomplete: %s records of %.64s (pid %u) were dropped.",
                 count_text(process->dropped_records).text, name, process->pid);
        return true;
    }
    if (!process_died(process) || is_explained(p, number)) return false;
    const char *ending =
        profile_run(p)->ended ? "did not exit normally" : "had not exited when this was read";
    snprintf(
        at->text, sizeof at->text,
        "Incomplete: %.64s (pid %u) %s. Every allocation is here; its last GPU work may not be.",
        name, process->pid, process->flags & PROCESS_CALLED_EXEC ? "called exec" : ending);
    return true;
}

static bool describe_note(const profile *p, uint32_t number, note_cursor *at) {
    const note_row *note = &p->notes.at[number];
    // Every rank of a job says the same.
    for (uint32_t i = number > 64 ? number - 64 : 1; i < number; i++)
        if (p->notes.at[i].text == note->text) return false;
    snprintf(at->text, sizeof at->text, "%s: %.900s.", note->loses_records ? "Incomplete" : "Note",
             profile_text(p, note->text));
    return true;
}

static bool describe_spans(const analysis *a, note_cursor *at) {
    const profile *p = a->p;
    const run_row *run = profile_run(p);
    int64_t recorded_ns = 0;
    EACH_ROW(span, &p->spans) recorded_ns += span->end_ns - span->start_ns;
    if (run->detail_ns)
        snprintf(at->text, sizeof at->text,
                 "Note: earlier detail was dropped %s; times are for %s of %s. Memory peaks and "
                 "live allocations are for the whole run.",
                 run->detail_ns == run->folded_ns ? "to stay within --max-size"
                                                  : "to write this soon after SIGTERM",
                 duration_text(recorded_ns).text, duration_text(run->duration_ns).text);
    else if (!recorded_ns)
        snprintf(at->text, sizeof at->text,
                 "Note: recording never started in these %s, so only memory was followed.",
                 duration_text(run->duration_ns).text);
    else
        snprintf(
            at->text, sizeof at->text,
            "Note: times are for the %s of %s that were recorded; memory is for the whole run.",
            duration_text(recorded_ns).text, duration_text(run->duration_ns).text);
    return run->has_spans;
}

phrase alignment_phrase(const profile *p) {
    static const char *const ways[ALIGNMENT_COUNT] = {
        "by their starts alone, for want of a date",
        "by the wall clock, for want of shared collectives", "by their shared collectives"};
    int64_t counts[ALIGNMENT_COUNT] = {0}, least_ns = 0, most_ns = 0,
            files = (int64_t)p->files.count - 1;
    EACH_ROW(file, &p->files) {
        counts[file->aligned_by]++;
        least_ns = min64(least_ns, file->skew_ns);
        most_ns = max64(most_ns, file->skew_ns);
    }
    phrase out;
    int used = snprintf(out.text, sizeof out.text, "Combined from %s files, aligned",
                        count_text(files).text);
    const char *joint = " ";
    for (size_t way = ALIGNMENT_COUNT; way-- > 0;) {
        if (!counts[way]) continue;
        bool is_all = counts[way] == files;
        used += snprintf(out.text + used, sizeof out.text - (size_t)used, "%s%s%s%s", joint,
                         is_all ? "" : count_text(counts[way]).text, is_all ? "" : " ", ways[way]);
        if (way == ALIGNED_BY_COLLECTIVES && most_ns > least_ns)
            used += snprintf(out.text + used, sizeof out.text - (size_t)used,
                             " (the clocks were up to %s apart)",
                             duration_text(most_ns - least_ns).text);
        joint = "; ";
    }
    snprintf(out.text + used, sizeof out.text - (size_t)used, ".");
    return out;
}

// This is not a stored note, which would outlive the combining of a profile with the other ranks.
static bool describe_missing_ranks(const profile *p, note_cursor *at) {
    rank_set set = {0};
    bool lacks_some =
        rank_set_add(&set, p) == STATUS_OK && set.world_size && !rank_set_is_whole(&set);
    if (lacks_some) {
        uint32_t first = 0;
        while (map_get(&set.ranks, first + 1)) first++;
        size_t others = set.world_size - set.ranks.count - 1;
        char more[32] = "";
        if (others) snprintf(more, sizeof more, " and %zu more", others);
        snprintf(at->text, sizeof at->text,
                 "Note: this covers %zu of the job's %u ranks, and lacks rank %u%s.",
                 set.ranks.count, set.world_size, first, more);
    }
    rank_set_free(&set);
    return lacks_some;
}

static bool describe_files(const analysis *a, note_cursor *at) {
    if (a->p->files.count == 1) return false;
    snprintf(at->text, sizeof at->text, "%s", alignment_phrase(a->p).text);
    return true;
}

static bool describe_earlier_work(const analysis *a, note_cursor *at) {
    device_totals sum = devices_sum(&a->devices, &a->window, (interval){0, PROFILE_MAX_NS});
    if (sum.earlier_ns <= sum.recorded_ns / 100) return false;
    snprintf(at->text, sizeof at->text,
             "Note: for %s the GPU seems to have run work that was queued before the trace began, "
             "and is not in it. That counts as busy.",
             duration_text(sum.earlier_ns / sum.gpus).text);
    return true;
}

static int64_t count_calls(const analysis *a, interval span) {
    return (int64_t)(vec_count_up_to(&a->p->calls, span.end_ns) -
                     vec_count_up_to(&a->p->calls, span.start_ns));
}

// The costs are from docs/benchmarks.md: what each tool added to a launch-bound step, as a share of
// that step as the tool showed it. The note needs idle time that a finding could be made of.
static bool describe_profilers_cost(const analysis *a, note_cursor *at) {
    static const struct {
        const char *name, *share;
    } tools[TOOL_COUNT] = {
        [TOOL_NSIGHT] = {"Nsight Systems", "a fifth"},
        [TOOL_PYTORCH] = {"PyTorch's profiler", "half"},
    };
    uint8_t tool = profile_run(a->p)->tool;
    device_totals sum = devices_sum(&a->devices, &a->window, a->steps.steady);
    int64_t idle_ns = sum.recorded_ns - sum.working_ns - sum.pageable_ns;
    if (!tools[tool].name || profile_run(a->p)->lacks & LACKS_GRAPH_WORK ||
        idle_ns <= sum.recorded_ns / 20)
        return false;
    // The profiler's cost is for each call, so it explains only pauses that are about as short.
    if (idle_ns > count_calls(a, a->steps.steady) * MILLISECOND_NS / 4) return false;
    snprintf(at->text, sizeof at->text,
             "Note: some of the GPU's idle time may be the work of %s, which can be %s of a "
             "launch-bound step. `nostall run` takes its own cost out.",
             tools[tool].name, tools[tool].share);
    return true;
}

// Missing ranks come first, since the text shows only a few notes. The cursor then counts the
// processes, the notes, and the remarks on the whole run.
bool report_next_note(const analysis *a, note_cursor *at) {
    const profile *p = a->p;
    bool is_first = !at->has_begun;
    at->has_begun = true;
    if (is_first && describe_missing_ranks(p, at)) return true;
    size_t spans_at = p->processes.count + p->notes.count - 1;
    while (++at->next < spans_at) {
        uint32_t number = (uint32_t)at->next;
        if (number < p->processes.count ? describe_process(p, number, at)
                                        : describe_note(p, number + 1 - p->processes.count, at))
            return true;
    }
    static bool (*const remarks[])(const analysis *a, note_cursor *at) = {
        describe_spans, describe_files, describe_earlier_work, describe_profilers_cost};
    for (; at->next < spans_at + COUNT_OF(remarks); at->next++)
        if (remarks[at->next - spans_at](a, at)) return true;
    return false;
}
