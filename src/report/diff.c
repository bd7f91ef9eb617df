// Writes `nostall diff`.
#include "report/diff.h"

#include "base/numbers.h"
#include "base/terminal.h"
#include "base/units.h"
#include "report/json.h"
#include "report/phrases.h"
#include "report/text.h"
#include "report/trials.h"

static void print_change(FILE *out, change c, short_text (*unit)(int64_t), const char *name) {
    if (c.before < 0 || c.after < 0 || (!c.before && !c.after)) return;
    char how[32] = "same";
    double growth = c.before ? 100 * (double)(c.after - c.before) / (double)c.before : 0;
    if (!c.before || !c.after)
        snprintf(how, sizeof how, c.after ? "new" : "gone");
    else if (growth >= 9900)
        snprintf(how, sizeof how, ">100x");
    else if (c.after != c.before)
        snprintf(how, sizeof how, "%+.*f%%", growth > -10 && growth < 10, growth);
    terminal_printf(out, "%11s %10s %8s  %s\n", unit(c.before).text, unit(c.after).text, how,
                    shortened(name, 66).text);
}

static void print_list(FILE *out, const difference *d, const char *heading, const change_list *list,
                       size_t rows) {
    size_t changed = 0;
    while (changed < list->count &&
           list->at[changed].time_ns.before != list->at[changed].time_ns.after)
        changed++;
    if (changed) report_heading(out, heading);
    for (size_t i = 0; i < changed && i < rows; i++)
        print_change(out, list->at[i].time_ns, duration_text,
                     intern_get(&d->names, list->at[i].short_name));
    report_more_rows(out, changed, rows);
}

static short_text saving_of(const finding *f) {
    return f->saving_ns >= 0 ? duration_text(f->saving_ns) : size_text(f->saving_bytes);
}

static void print_finding(FILE *out, const difference *d, finding_change c) {
    const finding *f = c.after ? c.after : c.before;
    const analysis *a = c.after ? d->after : d->before;
    terminal_printf(out, "   %-6s %s: %s\n",
                    !c.after   ? "gone"
                    : c.before ? "stays"
                               : "new",
                    f->kind, f->title);
    terminal_printf(out, "%10s%s", "", site_place(a, f->sites[0].site).text);
    if (f->saving_ns >= 0 || f->saving_bytes >= 0) fprintf(out, ", worth %s", saving_of(f).text);
    if (c.before && c.after && (f->saving_ns >= 0 || f->saving_bytes >= 0))
        fprintf(out, " (was %s)", saving_of(c.before).text);
    fputc('\n', out);
}

static const struct {
    double percentile;
    const char *name, *field;
} percentiles[] = {{50, "median", "median_ns"}, {90, "p90", "p90_ns"}, {99, "p99", "p99_ns"}};

// Steps with no tail are told well enough by their mean.
static void print_percentiles(FILE *out, const difference *d) {
    const latency_table *before = &d->before->latency, *after = &d->after->latency;
    if (before->unit == TIMED_STEPS && !before->has_tail && !after->has_tail) return;
    for (size_t i = 0; i < COUNT_OF(percentiles); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s %s", percentiles[i].name, latency_unit_name(before));
        print_change(out, difference_of_percentile(d, percentiles[i].percentile), duration_text,
                     name);
    }
}

void report_diff_text(FILE *out, const difference *d, size_t rows) {
    fputs("     before      after   change\n", out);
    print_change(out, d->wall_ns, duration_text, "time");
    print_change(out, d->step_ns, duration_text, "step");
    print_percentiles(out, d);
    print_change(out, d->busy_ns, duration_text, "GPU busy");
    for (size_t i = 0; i < COUNT_OF(reported_memory); i++) {
        char name[32];
        snprintf(name, sizeof name, "%s peak", memory_names[reported_memory[i]]);
        print_change(out, d->peak_bytes[reported_memory[i]], size_text, name);
    }
    size_t steps = d->before->steps.starts.count, steps_after = d->after->steps.starts.count;
    if (steps && steps_after && d->step_ns.before == NOT_MEASURED)
        fprintf(out, "The runs have %s and %s steps, so they may not do the same work.\n",
                count_text((int64_t)steps).text, count_text((int64_t)steps_after).text);
    if (!d->before->complete) fputs("The earlier profile is incomplete.\n", out);
    if (!d->after->complete) fputs("The later profile is incomplete.\n", out);
    report_trial_savings(out, d);
    if (d->findings.count) report_heading(out, "Findings");
    for (size_t i = 0; i < d->findings.count; i++) print_finding(out, d, d->findings.at[i]);
    print_list(out, d, "NVTX ranges, by wall time", &d->ranges, rows);
    print_list(out, d, "Kernels, by GPU time", &d->kernels, rows);
}

static void write_change(json_writer *w, const char *key, change c) {
    json_open(w, key, '{');
    json_measured(w, "before", c.before);
    json_measured(w, "after", c.after);
    json_close(w, '}');
}

static void write_list(json_writer *w, const difference *d, const char *key, const char *name_key,
                       const char *time_key, const change_list *list) {
    json_open(w, key, '[');
    for (size_t i = 0; i < list->count; i++) {
        json_open(w, NULL, '{');
        json_text(w, name_key, intern_get(&d->names, list->at[i].name));
        write_change(w, time_key, list->at[i].time_ns);
        write_change(w, "count", list->at[i].count);
        json_close(w, '}');
    }
    json_close(w, ']');
}

static void write_findings(json_writer *w, const difference *d, const char *key, bool in_before,
                           bool in_after) {
    json_open(w, key, '[');
    for (size_t i = 0; i < d->findings.count; i++) {
        finding_change c = d->findings.at[i];
        if ((c.before != NULL) == in_before && (c.after != NULL) == in_after)
            json_finding(w, c.after ? d->after : d->before, c.after ? c.after : c.before);
    }
    json_close(w, ']');
}

void report_diff_json(FILE *out, const difference *d, const regression *gate) {
    json_writer w = {.out = out};
    json_open(&w, NULL, '{');
    json_integer(&w, "schema", JSON_SCHEMA);
    json_bool(&w, "complete", d->before->complete && d->after->complete);
    json_text(&w, "regression", gate->text);
    write_change(&w, "wall_ns", d->wall_ns);
    write_change(&w, "step_ns", d->step_ns);
    for (size_t i = 0; i < COUNT_OF(percentiles); i++)
        write_change(&w, percentiles[i].field,
                     difference_of_percentile(d, percentiles[i].percentile));
    write_change(&w, "busy_ns", d->busy_ns);
    json_open(&w, "memory", '{');
    for (size_t i = 0; i < COUNT_OF(reported_memory); i++) {
        json_open(&w, memory_names[reported_memory[i]], '{');
        write_change(&w, "peak_bytes", d->peak_bytes[reported_memory[i]]);
        json_close(&w, '}');
    }
    json_close(&w, '}');
    json_trial_savings(&w, d);
    json_open(&w, "findings", '{');
    write_findings(&w, d, "gone", true, false);
    write_findings(&w, d, "new", false, true);
    write_findings(&w, d, "remaining", true, true);
    json_close(&w, '}');
    write_list(&w, d, "ranges", "range", "wall_ns", &d->ranges);
    write_list(&w, d, "kernels", "name", "gpu_ns", &d->kernels);
    json_close(&w, '}');
}
