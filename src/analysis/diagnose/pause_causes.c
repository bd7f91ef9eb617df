// A known cause takes more time than the samples that show its frames. Native frames come only in
// long pauses and may be cut short, Python's innermost are dropped if they change while they are
// read, and a cause has work around it that no row lists. So where most of the time at one place is
// of a known cause, the rest of the time there is too.
#include "analysis/diagnose/pauses.h"
#include "profile/origin.h"

// A whole line may call several things, so it takes more to speak for all of it.
enum { KNOWN_PLACE_PERCENT = 50, KNOWN_LINE_PERCENT = 85 };

// A cause that has under half of a line's time would show in all of these once in 32 times.
enum { LEAST_WITNESSES = 5 };

typedef struct {
    int64_t length_ns, gaps, last_call;
} part_total;

// What the samples show of one place.
typedef struct {
    part_total known, unknown;
    int64_t longest_ns;
    clue_set clues; // of the longest part that has a known cause
} place_tally;

// A place is a line of the user's or a whole function of a library's, as called from one stack.
// What it calls counts only where that is known, so a framework's loop is no part of a cause inside
// it. A line that launches nothing is no such loop, and is also one place with all that it calls.
typedef struct {
    const analysis *a;
    const profile *p;
    matcher *known;
    VEC(uint32_t) places;     // by stack: the first one that ends at the same place
    VEC(place_tally) tallies; // by that
    VEC(place_tally) lines;   // by site
    VEC(bool) launches;       // by site
} spreader;

static uint32_t stack_of(const spreader *s, const pause_part *part) {
    return profile_python_part(s->p, s->p->samples.at[part->sample].stack);
}

static bool is_known(const spreader *s, const pause_part *part) {
    return matcher_verdict(s->known, part->clues).cause != NULL;
}

static status list_places(spreader *s) {
    const profile *p = s->p;
    TRY(vec_resize(&s->places, p->stacks.count));
    TRY(vec_resize(&s->tallies, p->stacks.count));
    TRY(vec_resize(&s->lines, s->a->sites.frames.count));
    TRY(vec_resize(&s->launches, s->a->sites.frames.count));
    s->launches.at[0] = true; // the unknown site is no one line
    EACH_ROW(work, &p->work)
        if (work->kernel)
            s->launches.at[s->a->sites.of_host_stack.at[p->calls.at[work->call].stack].site] = true;
    map firsts = {0};
    status result = STATUS_OK;
    for (uint32_t i = 1; i < p->stacks.count && result == STATUS_OK; i++) {
        const frame_row *frame = &p->frames.at[p->stacks.at[i].frame];
        uint64_t key = map_key(p->stacks.at[i].parent, frame->function);
        bool is_function = frame->is_python && origin_of(p, frame) != ORIGIN_USER;
        if (is_function && !map_get(&firsts, key)) result = map_put(&firsts, key, i);
        s->places.at[i] = is_function ? map_get(&firsts, key) : i;
    }
    map_free(&firsts);
    return result;
}

static void add(const spreader *s, place_tally *t, const pause_part *part) {
    part_total *total = is_known(s, part) ? &t->known : &t->unknown;
    total->length_ns += part->length_ns;
    total->gaps += total->last_call != part->call;
    total->last_call = part->call;
    if (!is_known(s, part) || part->length_ns <= t->longest_ns) return;
    t->clues = part->clues;
    t->longest_ns = part->length_ns;
}

static void count(spreader *s, const pause_part *part) {
    const profile *p = s->p;
    add(s, &s->lines.at[pauses_site_of(s->a, part)], part);
    for (uint32_t stack = stack_of(s, part); stack; stack = p->stacks.at[stack].parent) {
        add(s, &s->tallies.at[s->places.at[stack]], part);
        if (!is_known(s, part) ||
            origin_of(p, &p->frames.at[p->stacks.at[stack].frame]) == ORIGIN_USER)
            return;
    }
}

// One long compile says nothing of the thousand short gaps at the same call, only of its own.
static bool is_mostly_known(const place_tally *t, int percent, bool is_in_same_gap) {
    return t->known.length_ns > (t->known.length_ns + t->unknown.length_ns) / 100 * percent &&
           (is_in_same_gap || 2 * t->known.gaps >= t->unknown.gaps);
}

static void spread(const spreader *s, pause_span all) {
    int64_t known_call = 0;
    for (pause_part *part = all.at, *ahead = part; part < all.end; part++) {
        for (; ahead < all.end && ahead->call == part->call; ahead++)
            if (is_known(s, ahead)) known_call = ahead->call;
        if (is_known(s, part)) continue;
        const place_tally *place = &s->tallies.at[s->places.at[stack_of(s, part)]];
        const place_tally *line = &s->lines.at[pauses_site_of(s->a, part)];
        // Waiting for a loader's workers is a shape of its own.
        bool is_whole = !s->launches.at[pauses_site_of(s->a, part)] &&
                        !matcher_has_role(s->known, part->clues, ROLE_AWAITING_WORKERS);
        if (is_mostly_known(place, KNOWN_PLACE_PERCENT, known_call == part->call))
            part->clues = place->clues;
        else if (is_whole && is_mostly_known(line, KNOWN_LINE_PERCENT, known_call == part->call))
            part->clues = line->clues;
    }
}

// The cause that leads among a line's whole stacks, by Boyer and Moore's vote.
typedef struct {
    clue_set clues;
    int64_t lead, witnesses;
} line_vote;

// A native stack is taken with the thread stopped, so its Python frames are all there.
static bool is_whole_stack(const spreader *s, const pause_part *part) {
    return stack_of(s, part) != s->p->samples.at[part->sample].stack;
}

static void cast_vote(const spreader *s, line_vote *v, const pause_part *part) {
    if (!v->lead) v->clues = part->clues;
    bool agrees =
        matcher_verdict(s->known, v->clues).cause == matcher_verdict(s->known, part->clues).cause;
    v->lead += agrees ? 1 : -1;
    v->witnesses++;
}

static bool is_decided(const spreader *s, const line_vote *v) {
    int64_t agreeing = (v->witnesses + v->lead) / 2;
    return v->witnesses >= LEAST_WITNESSES && 100 * agreeing > KNOWN_LINE_PERCENT * v->witnesses &&
           matcher_verdict(s->known, v->clues).cause;
}

// A line's brief calls are missing from most samples, which then show the line alone, and at best
// a cause around it. If the line's whole stacks agree on a cause, that is what those were in. Only
// long gaps have whole stacks, so they speak for no others.
static status complete_cut_stacks(const spreader *s, pause_span all) {
    VEC(line_vote) votes = {0};
    TRY(vec_resize(&votes, s->lines.count));
    for (const pause_part *part = all.at; part < all.end; part++)
        if (is_whole_stack(s, part)) cast_vote(s, &votes.at[pauses_site_of(s->a, part)], part);
    int64_t long_gap = 0; // the call after it
    for (pause_part *part = all.at, *ahead = part; part < all.end; part++) {
        for (; ahead < all.end && ahead->call == part->call; ahead++)
            if (is_whole_stack(s, ahead)) long_gap = ahead->call;
        uint32_t site = pauses_site_of(s->a, part);
        const line_vote *v = &votes.at[site];
        uint32_t innermost = s->p->stacks.at[s->p->samples.at[part->sample].stack].frame;
        if (!s->launches.at[site] && s->a->sites.of_frame.at[innermost] == site &&
            long_gap == part->call && is_decided(s, v))
            part->clues = v->clues;
    }
    vec_free(&votes);
    return STATUS_OK;
}

// Workers that have only just been started are late for that reason. They are taken to need as long
// again to get going as the restart itself took.
static void blame_restarts(const spreader *s, pause_span all) {
    clue_set restart = 0;
    int64_t fresh_until_ns = 0;
    for (pause_part *part = all.at; part < all.end; part++) {
        int64_t start_ns = s->p->samples.at[part->sample].start_ns;
        if (matcher_has_role(s->known, part->clues, ROLE_RESTARTING_WORKERS)) {
            restart = part->clues;
            fresh_until_ns = max64(fresh_until_ns, start_ns) + 2 * part->length_ns;
        } else if (matcher_has_role(s->known, part->clues, ROLE_AWAITING_WORKERS) &&
                   start_ns < fresh_until_ns) {
            part->clues = restart;
        }
    }
}

status pauses_spread_causes(pause_list *parts, const analysis *a, interval under_way) {
    spreader s = {.a = a, .p = a->p, .known = a->sites.known};
    pause_span all = {parts->at, parts->at + parts->count};
    blame_restarts(&s, all);
    status result = list_places(&s);
    if (result == STATUS_OK) result = complete_cut_stacks(&s, all);
    for (const pause_part *part = all.at; part < all.end && result == STATUS_OK; part++) {
        int64_t time_ns = s.p->calls.at[part->call].start_ns;
        if (time_ns > under_way.start_ns && time_ns <= under_way.end_ns &&
            intervals_contain(&a->window, time_ns))
            count(&s, part);
    }
    if (result == STATUS_OK) spread(&s, all);
    vec_free(&s.places);
    vec_free(&s.tallies);
    vec_free(&s.lines);
    vec_free(&s.launches);
    return result;
}
