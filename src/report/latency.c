// Writes the distributions, and says why the slowest steps were slow.
#include "report/latency.h"

#include "base/terminal.h"
#include "base/text.h"
#include "base/units.h"
#include "report/text.h"

// A table of percentiles says nothing of fewer steps than this that their mean does not.
enum { LEAST_TABULATED = 10 };

phrase distribution_title(const analysis *a, const distribution *d) {
    phrase out;
    if (d->unit == TIMED_RANGES && d->name)
        SET_TEXT(out.text, "`%.200s`", shortened(profile_text(a->p, d->name), 40).text);
    else
        SET_TEXT(out.text, "%s%s%ss", d->kind ? d->kind : "", d->kind ? " " : "",
                 timed_unit_names[d->unit]);
    return out;
}

phrase latency_phrase(const analysis *a) {
    const latency_table *table = &a->latency;
    const distribution *d = table->distributions.at;
    phrase out = {""};
    if (!table->kind_count || (table->unit == TIMED_STEPS && !table->has_tail)) return out;
    SET_TEXT(out.text, "%s %s%.210s: median %s, p90 %s, p99 %s, slowest %s.",
             count_text(d->count).text, d->unit == TIMED_RANGES ? "of " : "",
             distribution_title(a, d).text, duration_text(d->median_ns).text,
             duration_text(d->p90_ns).text, duration_text(d->p99_ns).text,
             duration_text(d->max_ns).text);
    return out;
}

phrase tail_phrase(const analysis *a, const finding *f) {
    const latency_table *table = &a->latency;
    char effect[96] = "Other causes keep p99 where it is.";
    phrase out = {""};
    if (f->p99_after_ns != NOT_MEASURED) {
        int64_t recorders_ns = percentile_of(&table->sorted, 99) - table->unrecorded_p99_ns;
        SET_TEXT(effect, "This fix alone takes p99%s from %.12s to about %.12s.",
                 recorders_ns > table->unrecorded_p99_ns / 10 ? ", without the recorder," : "",
                 duration_text(table->unrecorded_p99_ns).text, duration_text(f->p99_after_ns).text);
    }
    if (f->delayed_steps)
        SET_TEXT(out.text, "It slows %s of the %s %ss. %s", count_text(f->delayed_steps).text,
                 count_text(table->distributions.at[0].count).text, latency_unit_name(table),
                 effect);
    return out;
}

phrase slow_step_reason(const analysis *a, const timed_step *step) {
    phrase out = {""};
    char cause[64];
    if (step->has_more_work) SET_TEXT(out.text, "more work");
    if (!step->cause) return out;
    SET_TEXT(cause, "%s", step->cause);
    for (char *at = cause; (at = strchr(at, '_'));) *at = ' ';
    SET_TEXT(out.text, "%s: %s%s%.300s", cause, duration_text(step->extra_ns).text,
             step->site ? " at " : "", step->site ? site_place(a, step->site).text : "");
    return out;
}

static void print_slowest(FILE *out, const analysis *a, const distribution *d, size_t rows) {
    for (size_t i = 0; i < rows && i < LATENCY_SLOWEST && (int64_t)i < d->count; i++) {
        const timed_step *step = &d->slowest[i];
        if (!length_is_slow(step->length_ns, d->median_ns)) return;
        if (!i) fprintf(out, "%11s %10s %10s  why\n", "slowest", "number", "at");
        phrase reason = slow_step_reason(a, step);
        terminal_printf(out, "%11s %10s %10s  %s\n", duration_text(step->length_ns).text,
                        count_text((int64_t)d->numbers[i] + 1).text,
                        duration_text(step->start_ns).text,
                        *reason.text ? shortened(reason.text, 65).text : "not known");
    }
}

void report_latency(FILE *out, const analysis *a, size_t rows) {
    const latency_table *table = &a->latency;
    if (!table->distributions.count ||
        (table->distributions.at[0].count < LEAST_TABULATED && table->kind_count < 2))
        return;
    report_heading(out, "Latency");
    fprintf(out, "%11s %10s %10s %10s %8s\n", "median", "p90", "p99", "slowest", "count");
    for (size_t i = 0; i < table->distributions.count && i < rows; i++) {
        const distribution *d = &table->distributions.at[i];
        terminal_printf(out, "%11s %10s %10s %10s %8s  %s\n", duration_text(d->median_ns).text,
                        duration_text(d->p90_ns).text, duration_text(d->p99_ns).text,
                        duration_text(d->max_ns).text, count_text(d->count).text,
                        distribution_title(a, d).text);
    }
    report_more_rows(out, table->distributions.count, rows);
    if (table->kind_count) print_slowest(out, a, table->distributions.at, rows);
}

static void write_slow_step(json_writer *w, const analysis *a, const timed_step *step,
                            size_t number) {
    const frame_row *frame = &a->p->frames.at[a->sites.frames.at[step->site]];
    json_open(w, NULL, '{');
    json_integer(w, "number", (int64_t)number + 1);
    json_integer(w, "start_ns", step->start_ns);
    json_integer(w, "duration_ns", step->length_ns);
    json_text(w, "cause", step->cause ? step->cause : step->has_more_work ? "more_work" : NULL);
    json_measured(w, "extra_ns", step->cause ? step->extra_ns : NOT_MEASURED);
    json_text(w, "file", profile_text(a->p, frame->file));
    json_measured(w, "line", frame->line ? (int64_t)frame->line : NOT_MEASURED);
    json_text(w, "function", profile_text(a->p, frame->function));
    json_close(w, '}');
}

void json_distributions(json_writer *w, const analysis *a) {
    const latency_table *table = &a->latency;
    json_open(w, "distributions", '[');
    for (size_t i = 0; i < table->distributions.count; i++) {
        const distribution *d = &table->distributions.at[i];
        json_open(w, NULL, '{');
        json_text(w, "of", timed_unit_names[d->unit]);
        json_text(w, "kind", d->kind);
        json_text(w, "range", profile_text(a->p, d->name));
        json_integer(w, "count", d->count);
        json_integer(w, "median_ns", d->median_ns);
        json_integer(w, "p90_ns", d->p90_ns);
        json_integer(w, "p99_ns", d->p99_ns);
        json_integer(w, "max_ns", d->max_ns);
        json_measured(w, "unrecorded_p99_ns",
                      !i && table->kind_count ? table->unrecorded_p99_ns : NOT_MEASURED);
        json_open(w, "slowest", '[');
        for (size_t k = 0; k < LATENCY_SLOWEST && (int64_t)k < d->count; k++)
            write_slow_step(w, a, &d->slowest[k], d->numbers[k]);
        json_close(w, ']');
        json_close(w, '}');
    }
    json_close(w, ']');
}
