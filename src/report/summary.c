// The part of the text report that gives the answer.
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/terminal.h"
#include "base/text.h"
#include "base/units.h"
#include "report/hang.h"
#include "report/latency.h"
#include "report/phrases.h"
#include "report/start_up.h"
#include "report/text.h"
#include "report/trials.h"

enum { COLUMNS = 100, SITES_SHOWN = 3, WAITS_SHOWN = 3, NOTES_SHOWN = 6 };

// Breaks at spaces. The first line follows `indent` too.
static void print_wrapped(FILE *out, int indent, const char *text) {
    size_t room = (size_t)(COLUMNS - indent);
    while (*text) {
        size_t size = strlen(text);
        if (size > room) {
            const char *space = memrchr(text, ' ', room + 1);
            size = space && space != text ? (size_t)(space - text) : strcspn(text + 1, " ") + 1;
        }
        terminal_printf(out, "%*s%.*s\n", indent, "", (int)size, text);
        text += size + strspn(text + size, " ");
    }
}

void report_notes(FILE *out, const analysis *a) {
    for (trial_cursor trial = {0}; trials_next(a->p, &trial);)
        print_wrapped(out, 0, trial_phrase(&trial).text);
    note_cursor at = {0};
    size_t count = 0;
    while (report_next_note(a, &at))
        if (count++ < NOTES_SHOWN) print_wrapped(out, 0, at.text);
    if (count > NOTES_SHOWN) fprintf(out, "%zu more notes are in --json.\n", count - NOTES_SHOWN);
}

// With a steady state, the share is of that: start-up would swamp it in a short recording. The time
// behind it is for one step, or else in all, and is the mean of the GPUs.
static void print_use(FILE *out, const analysis *a, interval span, int64_t steps) {
    device_totals sum = devices_sum(&a->devices, &a->window, span);
    // Work whose times were lost to a hang would count as none.
    if (sum.recorded_ns <= 0 || a->hang.untimed) return;
    double filled_ns = 0, compute_ns = 0;
    EACH_ROW(use, &a->devices) {
        filled_ns += use->filled_ns;
        compute_ns += (double)(use->compute_ns + use->comm_ns - use->comm_hidden_ns);
    }
    double busy = (double)sum.working_ns / (double)sum.recorded_ns;
    double pageable = (double)sum.pageable_ns / (double)sum.recorded_ns;
    double fill = compute_ns > 0 ? fmin(1, filled_ns / compute_ns) : 1;
    double whole_ns = (double)(steps ? a->steps.step_ns : a->wall_ns);
    fprintf(out, " GPU busy %s of the time (%s)", percent_text(busy).text,
            duration_text(llround(busy * whole_ns)).text);
    if (fill < 0.4)
        fprintf(out, ", %s %s%s full", busy > 0.5 ? "but" : "and", fill < 0.0005 ? "" : "only ",
                percent_text(fill).text);
    fputc('.', out);
    if (pageable >= 0.01)
        fprintf(out, "\nThat leaves out %s%s in which it only copied from or to pageable memory.",
                duration_text(llround(pageable * whole_ns)).text, steps ? " a step" : "");
}

// Start-up is paid once and steps for as long as the job runs, so the share is of a step unless
// most of the saving lies outside them.
static bool saves_in_steps(const analysis *a, const finding *f) {
    return f->step_saving_ns > 0 &&
           f->step_saving_ns * (int64_t)a->steps.starts.count >= f->saving_ns / 2;
}

static bool saves_time(const analysis *a, bool in_steps) {
    for (size_t i = 0; i < a->findings.count; i++) {
        const finding *f = &a->findings.at[i];
        if (f->saving_ns > 0 && saves_in_steps(a, f) == in_steps) return true;
    }
    return false;
}

static int64_t unrecorded_step_ns(const analysis *a) {
    return a->steps.unrecorded_ns / max64((int64_t)a->steps.starts.count, 1);
}

// Savings are shares of the replay without the recorder's cost. Those times are given where they
// are far enough from the recorded ones to change a percentage.
static void print_baseline(FILE *out, const analysis *a) {
    int64_t step_ns = unrecorded_step_ns(a);
    bool of_step = saves_time(a, true) && llabs(step_ns - a->steps.step_ns) > step_ns / 200;
    bool of_all = saves_time(a, false) && llabs(a->unrecorded_ns - a->wall_ns) > a->wall_ns / 200;
    if (!of_step && !of_all) return;
    fputs("Savings are shares of ", out);
    if (of_step) fprintf(out, "%s a step%s", duration_text(step_ns).text, of_all ? " or " : "");
    if (of_all) fprintf(out, "%s in all", duration_text(a->unrecorded_ns).text);
    fputs(profile_is_imported(a->p) ? ", as the replay has it.\n"
                                    : ", which is without the recorder's cost.\n",
          out);
}

void report_verdict(FILE *out, const analysis *a) {
    const profile *p = a->p;
    const step_table *steps = &a->steps;
    uint32_t first = 0, gpus = 0;
    for (uint32_t i = 1; i < p->devices.count; i++) {
        gpus += a->memory.gpu_of_device.at[i] == i;
        if (!first) first = i;
    }
    if (!a->wall_ns) {
        fputs("No time was recorded.\n", out);
        return;
    }
    bool has_times = !(profile_run(p)->lacks & LACKS_TIMES);
    fputs(has_times ? duration_text(a->wall_ns).text : "An unknown time", out);
    if (a->hang.cause) fputs(" before it hung,", out);
    if (a->range) terminal_printf(out, " in %s", shortened(a->range, 60).text);
    if (gpus > 1) fprintf(out, " on %u %s", gpus, p->devices.at[first].name ? "x" : "GPUs");
    if (first && p->devices.at[first].name)
        terminal_printf(out, "%s %s", gpus > 1 ? "" : " on",
                        profile_text(p, p->devices.at[first].name));

    bool has_work = p->work.count > 1 || profile_run(p)->lacks & LACKS_GPU_WORK || a->hang.untimed;
    fputs(has_work ? "." : ". No GPU work.", out);
    const memory_use *device = &a->memory.of[MEMORY_DEVICE];
    if (known_pool_of_row(p, a->tensors.pool)->kind == POOL_PREALLOCATED && a->at_peak.used_bytes) {
        terminal_printf(out, " Peak %s in use, of %s that %s reserved.",
                        size_text(a->at_peak.used_bytes).text,
                        size_text(a->pools.at[a->tensors.pool].peak_reserved_bytes).text,
                        pool_title(p, a->tensors.pool));
    } else if (device->peak_bytes) {
        path_name range = path_text(&a->paths, p, a->paths.of_range.at[device->peak_range]);
        terminal_printf(out, " Peak %s%s%s.", size_text(device->peak_bytes).text,
                        *range.text ? " in " : "", shortened(range.text, 60).text);
    }
    if (!steps->starts.count) {
        print_use(out, a, (interval){0, PROFILE_MAX_NS}, 0);
        fputc('\n', out);
        print_baseline(out, a);
        return;
    }
    fputc('\n', out);
    int64_t startup_ns = intervals_within_ns(&a->window, 0, steps->steady.start_ns);
    if (startup_ns > a->wall_ns / 100)
        fprintf(out, "Start-up %s, then ", duration_text(startup_ns).text);
    fprintf(out, "%s step%s of %s.", count_text((int64_t)steps->starts.count).text,
            steps->starts.count > 1 ? "s" : "", duration_text(steps->step_ns).text);
    print_use(out, a, steps->steady, (int64_t)steps->starts.count);
    if (steps->compile_ns > a->wall_ns / 20)
        fprintf(out, "\nCompiling and loading GPU code took %s.",
                duration_text(steps->compile_ns).text);
    fputc('\n', out);
    print_baseline(out, a);
}

phrase finding_saving(const analysis *a, const finding *f) {
    phrase saving = {""};
    const char *scope = f->step_saving_ns > 0 ? " of the run" : ", not in the steps";
    if (saves_in_steps(a, f))
        snprintf(
            saving.text, sizeof saving.text, "saves about %s (%s a step)",
            duration_text(f->saving_ns).text,
            percent_text((double)f->step_saving_ns / (double)max64(unrecorded_step_ns(a), 1)).text);
    else if (f->saving_ns > 0)
        snprintf(saving.text, sizeof saving.text, "saves about %s (%s%s)",
                 duration_text(f->saving_ns).text,
                 percent_text((double)f->saving_ns / (double)max64(a->unrecorded_ns, 1)).text,
                 a->steps.starts.count ? scope : "");
    else if (f->saving_bytes > 0)
        snprintf(saving.text, sizeof saving.text, "saves about %s",
                 size_text(f->saving_bytes).text);
    return saving;
}

static void print_title(FILE *out, const analysis *a, const finding *f, size_t number) {
    phrase saving = finding_saving(a, f);
    terminal_bold(out, true);
    int columns = terminal_printf(out, "\n%zu. %s", number, f->title);
    if (*saving.text)
        fprintf(out, "%*s", (int)max64(COLUMNS - columns, (int64_t)strlen(saving.text) + 2),
                saving.text);
    terminal_bold(out, false);
    fputc('\n', out);
}

// Only a frame of Python: the innards of a C++ library mean little to its user.
static void print_library_frame(FILE *out, const profile *p, const frame_row *frame) {
    if (!frame->is_python) return;
    terminal_printf(out, "     through %s:%u in %s\n", frame_file(p, frame), frame->line,
                    shortened(profile_text(p, frame->function), 60).text);
}

// What lies inside and outside the first site.
static void print_context(FILE *out, const analysis *a, const finding *f) {
    const finding_site *first = f->sites;
    const frame_row *frame = &a->p->frames.at[a->sites.frames.at[first->site]];
    if (first->site && !frame->line && !profile_is_imported(a->p))
        fputs("     Build with -g to get the line.\n", out);
    path_name range = path_text(&a->paths, a->p, f->path);
    if (frame_is_range(a->p, frame) && f->path &&
        !starts_with(range.text, profile_text(a->p, frame->function)))
        terminal_printf(out, "     inside %s\n", shortened(range.text, 88).text);
    if (first->library &&
        (!first->site ||
         (!frame_is_range(a->p, frame) && frame_is_range(a->p, &a->p->frames.at[first->library]))))
        terminal_printf(out, "     through %s\n", frame_place(a->p, first->library).text);
    else
        print_library_frame(out, a->p, &a->p->frames.at[first->library]);
    for (size_t i = 1; i < f->site_count; i++)
        if (f->sites[i].part == SITE_CALLS)
            terminal_printf(out, "     called from %s\n", site_place(a, f->sites[i].site).text);
}

phrase finding_footnote(const analysis *a, const finding *f) {
    char step[128] = "", basis[128] = "", assumption[256] = "", text[704];
    int64_t outside_ns = f->saving_ns - f->step_saving_ns * (int64_t)a->steps.starts.count;
    if (f->step_saving_ns > 0 && outside_ns > f->saving_ns / 20)
        snprintf(step, sizeof step, " That saves about %s a step, and %s outside the steps.",
                 duration_text(f->step_saving_ns).text, duration_text(outside_ns).text);
    else if (f->step_saving_ns > 0)
        snprintf(step, sizeof step, " That saves about %s a step.",
                 duration_text(f->step_saving_ns).text);
    if (f->alone_saving_ns != NOT_MEASURED &&
        llabs(f->alone_saving_ns - f->saving_ns) > f->saving_ns / 10)
        snprintf(basis, sizeof basis,
                 f->saving_ns > 0 ? " The saving is on top of %s." : " After %s it saves no more.",
                 f->turn == 1 && f == a->findings.at + 1 ? "fix 1" : "the fixes above");
    // In a very large profile, a later one in the list may have been replayed first.
    for (const finding *other = &vec_last(&a->findings); other > f && f->saving_ns > 0; other--)
        if (other->turn < f->turn && other->saving_ns > 0)
            snprintf(basis, sizeof basis, " The saving is on top of fix %td.",
                     other - a->findings.at + 1);
    if (*basis && !f->alone_saving_ns)
        snprintf(basis + strlen(basis), sizeof basis - strlen(basis),
                 " By itself it saves next to nothing.");
    if (*basis && f->alone_saving_ns > 0)
        snprintf(basis + strlen(basis), sizeof basis - strlen(basis),
                 " By itself it saves about %s in all.", duration_text(f->alone_saving_ns).text);
    if (f->assumption)
        snprintf(assumption, sizeof assumption, " The saving assumes that %s.", f->assumption);
    snprintf(text, sizeof text, "%.160s%s%s%s", tail_phrase(a, f).text, step, basis, assumption);
    return shortened(text + (*text == ' '), sizeof(phrase));
}

static void print_finding(FILE *out, const analysis *a, const finding *f, size_t number) {
    static const char *const parts[SITE_PART_COUNT] = {
        [SITE_LOOPS] = "the loop", [SITE_SWITCHES] = "the setting", [SITE_WORKS] = "in a worker",
        [SITE_SWAPS] = "the swap", [SITE_KEEPS] = "may keep them",  [SITE_WAITS] = "the wait"};
    const profile *p = a->p;
    print_title(out, a, f, number);
    for (size_t i = 0; i < f->site_count && i < SITES_SHOWN; i++) {
        const finding_site *site = &f->sites[i];
        if (site->part == SITE_CALLS) continue;
        const char *text = profile_text(p, p->frames.at[a->sites.frames.at[site->site]].text);
        int columns = terminal_printf(out, "   %s", site_place(a, site->site).text);
        bool is_refused = !i && (f->refused_block || f->refused_pool_block);
        if (site->size_bytes)
            columns += fprintf(out, " (%s%s)", is_refused ? "asked for " : "",
                               size_text(site->size_bytes).text);
        if (site->part) columns += fprintf(out, " (%s)", parts[site->part]);
        if (*text)
            terminal_printf(out, ":  %s",
                            shortened(text, (size_t)max64(COLUMNS - 3 - columns, 30)).text);
        fputc('\n', out);
        if (!i) print_context(out, a, f);
    }
    print_wrapped(out, 3, f->detail);
    print_wrapped(out, 3, f->advice);
    print_wrapped(out, 3, finding_footnote(a, f).text);
    // These are not wrapped, so that each can be pasted.
    trial_commands commands = trial_commands_for(a, f);
    if (*commands.run) terminal_printf(out, "   Try it:  %s\n", commands.run);
    if (*commands.run) terminal_printf(out, "   Compare: %s\n", commands.diff);
}

void report_findings(FILE *out, const analysis *a) {
    for (size_t i = 0; i < a->findings.count; i++) print_finding(out, a, &a->findings.at[i], i + 1);
}

static bool is_in_a_finding(const analysis *a, uint32_t site) {
    for (size_t i = 0; i < a->findings.count; i++)
        for (size_t s = 0; s < a->findings.at[i].site_count && !a->findings.at[i].is_trade_off; s++)
            if (a->findings.at[i].sites[s].site == site) return true;
    return false;
}

static void print_waits(FILE *out, const analysis *a) {
    int64_t least_ns = (a->steps.steady.end_ns - a->steps.steady.start_ns) / 50;
    size_t shown = 0;
    for (size_t i = 0; i < a->costs.waits.count && shown < WAITS_SHOWN; i++) {
        const wait_cost *wait = &a->costs.waits.at[i];
        const call_row *call = &a->p->calls.at[wait->call];
        uint32_t site = a->sites.of_stack.at[call->stack].site;
        if (wait->wait_ns < least_ns || is_in_a_finding(a, site)) continue;
        if (!shown++)
            report_heading(
                out, no_stall_text(a) || !a->findings.count ? "Longest waits" : "Other long waits");
        terminal_printf(out, "   %s: %s, %s\n", site_place(a, site).text,
                        sites_call_name(&a->sites, a->p, call), times_text(wait->count).text);
        char line[1024];
        snprintf(line, sizeof line, "%s%s, waiting for %s.",
                 duration_text(wait->wait_ns / wait->count).text, wait->count > 1 ? " each" : "",
                 wait_reason(a, wait).text);
        print_wrapped(out, 5, line);
    }
}

phrase replay_doubt(const analysis *a) {
    phrase out = {""};
    int64_t off_ns = llabs(a->replayed_ns - a->wall_ns);
    if (off_ns > a->wall_ns / 50 && a->findings.count)
        snprintf(out.text, sizeof out.text,
                 "The replay takes %s, which is %s off the recording, so the savings are rough.",
                 duration_text(a->replayed_ns).text,
                 percent_text((double)off_ns / (double)max64(a->wall_ns, 1)).text);
    return out;
}

// A trade of time for memory is of interest only where memory is short. Those come last.
static size_t count_pressing(const analysis *a) {
    bool is_short = a->tensors.refusal || (a->room.capacity_bytes &&
                                           a->room.needed_bytes > a->room.capacity_bytes / 4 * 3);
    size_t count = a->findings.count;
    while (count && a->findings.at[count - 1].is_trade_off && !is_short) count--;
    return count;
}

const char *no_stall_text(const analysis *a) {
    bool is_clean = !count_pressing(a) && a->p->work.count > 1 && a->p->calls.count > 1 &&
                    !(profile_run(a->p)->lacks & LACKS_GRAPH_WORK);
    return is_clean ? "No stall found: no fix that nostall knows would save 2% of the time." : NULL;
}

void report_summary(FILE *out, const analysis *a) {
    report_verdict(out, a);
    report_start_up(out, a);
    print_wrapped(out, 0, latency_phrase(a).text);
    report_notes(out, a);
    print_wrapped(out, 0, replay_doubt(a).text);
    size_t count = count_pressing(a);
    for (size_t i = 0; i < count; i++) {
        print_finding(out, a, &a->findings.at[i], i + 1);
        if (!i) report_hang(out, a);
    }
    if (no_stall_text(a)) fprintf(out, "\n%s\n", no_stall_text(a));
    if (count < a->findings.count)
        fprintf(out, "%s`nostall memory` has ways to use up to %s less, each at a price.\n",
                no_stall_text(a) ? "" : "\n", size_text(a->findings.at[count].saving_bytes).text);
    print_waits(out, a);
}
