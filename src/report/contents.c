// The words and text of contents.h.
#include "report/contents.h"

#include <math.h>

#include "analysis/advice/advice.h"
#include "base/terminal.h"
#include "base/text.h"
#include "base/units.h"
#include "report/text.h"

static const char *const share_titles[SHARE_COUNT] = {
    [SHARE_POOLS] = "the frameworks' pools",
    [SHARE_WORKSPACES] = "libraries' own workspaces",
    [SHARE_COMMUNICATION] = "buffers for collectives",
    [SHARE_ALLOCATIONS] = "other allocations",
    [SHARE_CONTEXT] = "the CUDA context",
    [SHARE_CODE] = "loaded code, with its threads' stacks",
    [SHARE_GRAPHS] = "CUDA graphs",
    [SHARE_OTHER_PROCESSES] = "other processes, and the driver",
    [SHARE_LEFT_OVER] = "left over",
};

const pool_contents *shown_contents(const analysis *a) {
    return a->tensors.refusal ? &a->at_failure : &a->at_peak;
}

phrase contents_heading(const analysis *a, const pool_contents *contents) {
    phrase out;
    SET_TEXT(out.text, "%.30s %s: %s in use of %s reserved", pool_title(a->p, a->tensors.pool),
             contents == &a->at_failure ? "when it ran out" : "at its peak",
             size_text(contents->used_bytes).text, size_text(contents->reserved_bytes).text);
    return out;
}

phrase footprint_heading(const analysis *a) {
    phrase out;
    SET_TEXT(out.text, "The %s that nvidia-smi showed at %s",
             size_text(a->footprint.used_bytes).text, duration_text(a->footprint.time_ns).text);
    return out;
}

// After the last that is no smaller, among those from `first` on.
static void insert(memory_parts *parts, size_t first, const char *title, int64_t size_bytes) {
    if (!size_bytes) return;
    size_t at = parts->count++;
    for (; at > first && parts->at[at - 1].size_bytes < size_bytes; at--)
        parts->at[at] = parts->at[at - 1];
    parts->at[at] = (memory_part){title, size_bytes};
}

static memory_parts role_parts(const int64_t role_bytes[HOLDS_COUNT]) {
    memory_parts parts = {0};
    for (size_t holds = 0; holds < HOLDS_UNKNOWN; holds++)
        insert(&parts, 0, advice_role_titles[holds], role_bytes[holds]);
    return parts;
}

memory_parts contents_parts(const pool_contents *contents) {
    memory_parts parts = role_parts(contents->role_bytes);
    insert(&parts, parts.count, parts.count ? advice_role_titles[HOLDS_UNKNOWN] : "in use",
           contents->role_bytes[HOLDS_UNKNOWN]);
    insert(&parts, parts.count, "idle",
           contents->reserved_bytes - contents->used_bytes - contents->fragmented_bytes);
    insert(&parts, parts.count, "idle, in gaps between blocks in use", contents->fragmented_bytes);
    return parts;
}

memory_parts footprint_parts(const footprint *found) {
    memory_parts parts = {0};
    for (size_t share = 0; share < SHARE_LEFT_OVER; share++)
        insert(&parts, 0, share_titles[share], found->share_bytes[share]);
    parts.at[parts.count++] =
        (memory_part){share_titles[SHARE_LEFT_OVER], found->share_bytes[SHARE_LEFT_OVER]};
    return parts;
}

phrase layer_phrase(const layer_contents *layer) {
    enum { SHOWN = 2 };
    memory_parts parts = role_parts(layer->role_bytes);
    phrase out = {""};
    for (size_t i = 0;
         i < parts.count && i < SHOWN && parts.at[i].size_bytes >= layer->size_bytes / 20; i++)
        snprintf(out.text + strlen(out.text), sizeof out.text - strlen(out.text), "%s%s %s",
                 i ? ", " : "",
                 percent_text((double)parts.at[i].size_bytes / (double)layer->size_bytes).text,
                 parts.at[i].title);
    return out;
}

phrase tensor_phrase(const analysis *a, const tensor_group *group) {
    phrase out;
    const char *form = profile_text(a->p, group->form);
    short_text count = count_text(group->count);
    int size = (int)min64((int64_t)strcspn(form, "]"), 80);
    if (!*form)
        SET_TEXT(out.text, "%s block%s", count.text, group->count > 1 ? "s" : "");
    else if (group->count > 1)
        SET_TEXT(out.text, "%s x %.*s]", count.text, size, form);
    else
        SET_TEXT(out.text, "%.*s]", size, form);
    return out;
}

phrase tensor_place(const analysis *a, const tensor_group *group) {
    return site_place(a, a->sites.of_stack.at[group->stack].site);
}

phrase batch_phrase(const analysis *a) {
    const memory_room *room = &a->room;
    phrase out = {""};
    char size[96] = "";
    if (!room->has_batch) return out;
    if (room->batch && room_largest_batch(room) != room->batch)
        SET_TEXT(size, ": %s in place of %s", count_text(room_largest_batch(room)).text,
                 count_text(room->batch).text);
    if (room->batch_factor <= 0)
        SET_TEXT(out.text, "No batch, however small, would fit in the %s that it can have.",
                 size_text(room->capacity_bytes).text);
    else
        SET_TEXT(
            out.text, "It can have %s, which %s %s %.*f times this batch%s.",
            size_text(room->capacity_bytes).text,
            a->tensors.refusal && room->batch_factor >= 1 ? "without gaps would hold" : "holds",
            room->is_lower_bound ? "at most" : "about", room->batch_factor < 10 ? 2 : 0,
            room->batch_factor, size);
    return out;
}

static void print_parts(FILE *out, memory_parts parts, int64_t whole_bytes) {
    for (const memory_part *part = parts.at; part < parts.at + parts.count; part++) {
        double share = fabs((double)part->size_bytes) / (double)whole_bytes;
        short_text size;
        SET_TEXT(size.text, "%s%.20s", part->size_bytes < 0 ? "-" : "",
                 size_text(llabs(part->size_bytes)).text);
        fprintf(out, "%11s %6s  %s\n", size.text, share < 0.001 ? "" : percent_text(share).text,
                part->title);
    }
}

static void print_layers(FILE *out, const pool_contents *contents, size_t rows) {
    if (contents->layers.count) report_heading(out, "By layer");
    for (size_t i = 0; i < contents->layers.count && i < rows; i++) {
        const layer_contents *layer = &contents->layers.at[i];
        terminal_printf(out, "%11s  %s (%s)\n", size_text(layer->size_bytes).text,
                        shortened(intern_get(&contents->names, layer->name), 60).text,
                        layer_phrase(layer).text);
    }
    report_more_rows(out, contents->layers.count, rows);
}

static void print_largest(FILE *out, const analysis *a, const pool_contents *contents,
                          size_t rows) {
    if (contents->largest.count) report_heading(out, "The largest tensors, and the size of each");
    for (size_t i = 0; i < contents->largest.count && i < rows; i++) {
        const tensor_group *group = &contents->largest.at[i];
        terminal_printf(out, "%11s  %-28s %-15s  %s\n", size_text(group->size_bytes).text,
                        tensor_phrase(a, group).text, advice_role_titles[group->role],
                        tensor_place(a, group).text);
    }
}

void report_contents(FILE *out, const analysis *a, const pool_contents *contents, size_t rows) {
    if (!contents_have_roles(contents)) return;
    report_heading(out, contents_heading(a, contents).text);
    print_parts(out, contents_parts(contents), contents->reserved_bytes);
    if (*batch_phrase(a).text && contents == shown_contents(a))
        fprintf(out, "   %s\n", batch_phrase(a).text);
    print_layers(out, contents, rows);
    print_largest(out, a, contents, rows);
}

void report_footprint(FILE *out, const analysis *a) {
    if (!a->footprint.used_bytes) return;
    report_heading(out, footprint_heading(a).text);
    print_parts(out, footprint_parts(&a->footprint), a->footprint.used_bytes);
}
