// Gives each finding a track, with a slice that carries its words and figures.
#include "report/export/finding_tracks.h"

#include "base/numbers.h"
#include "base/units.h"
#include "report/phrases.h"

static void add_measured(packet_writer *w, const char *key, int64_t value) {
    if (value != NOT_MEASURED) event_number(w, key, value);
}

static void describe(packet_writer *w, const analysis *a, const finding *f) {
    export_texts *texts = &w->texts;
    uint32_t frame = a->sites.frames.at[f->site_count ? f->sites[0].site : 0];
    event_source(w, frame);
    event_text(w, "kind", text_id(texts, f->kind));
    event_text(w, "code", string_id(texts, a->p->frames.at[frame].text));
    event_text(w, "detail", text_id(texts, f->detail));
    event_text(w, "advice", text_id(texts, f->advice));
    event_text(w, "assumption", text_id(texts, f->assumption));
    event_text(w, "range", path_id(texts, f->path));
    event_number(w, "count", f->count);
    event_number(w, "blocked_ns", f->blocked_ns);
    add_measured(w, "saving_ns", f->saving_ns);
    add_measured(w, "saving_bytes", f->saving_bytes);
}

static uint32_t headline(packet_writer *w, const finding *f) {
    char text[sizeof f->title + 64];
    if (f->saving_ns > 0 || f->saving_bytes > 0)
        snprintf(
            text, sizeof text, "%s: saves about %s", f->title,
            (f->saving_ns > 0 ? duration_text(f->saving_ns) : size_text(f->saving_bytes)).text);
    else
        snprintf(text, sizeof text, "%s", f->title);
    return text_id(&w->texts, text);
}

static void end_slice(packet_writer *w, uint32_t on_track, int64_t end_ns) {
    event_open(w, EVENT_END, on_track, end_ns);
    event_close(w);
}

static void write_notes(packet_writer *w, const analysis *a) {
    uint32_t notes = 0;
    for (note_cursor at = {0}; report_next_note(a, &at);) {
        if (!notes) notes = packets_add_track(w, (track){.name = text_id(&w->texts, "Notes")});
        event_open(w, EVENT_BEGIN, notes, 0);
        event_name(w, "note", text_id(&w->texts, at.text));
        event_close(w);
    }
    for (note_cursor at = {0}; report_next_note(a, &at);)
        end_slice(w, notes, profile_run(a->p)->duration_ns);
}

status write_finding_tracks(packet_writer *w, const analysis *a) {
    write_notes(w, a);
    if (!a->findings.count) return STATUS_OK;
    uint32_t parent = packets_add_track(w, (track){.name = text_id(&w->texts, "Findings")});
    for (uint32_t i = 0; i < a->findings.count; i++) {
        const finding *f = &a->findings.at[i];
        char name[64];
        snprintf(name, sizeof name, "%u. %s", i + 1, f->kind);
        uint32_t own = packets_add_track(
            w, (track){.parent = parent, .name = text_id(&w->texts, name), .order = i});
        event_open(w, EVENT_BEGIN, own, 0);
        event_name(w, "finding", headline(w, f));
        describe(w, a, f);
        event_close(w);
        end_slice(w, own, profile_run(a->p)->duration_ns);
    }
    return STATUS_OK;
}
