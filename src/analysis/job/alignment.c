// A collective ends everywhere at nearly the same moment, so the skew between two clocks is the
// median difference between the ends of the collectives that they share. Which those are is not
// known, since traces begin and end at different points and may have gaps. So skews are proposed
// from pairs that could be the same, and the one under which a sample of all the others lines up
// best is taken. A line through the differences then gives the drift.
#include "analysis/job/alignment.h"

#include <math.h>
#include <string.h>

#include "analysis/measure/median.h"
#include "base/numbers.h"
#include "base/sort.h"

// Ends that are this close count half as much as ends that coincide.
#define CLOSE_NS (50 * MICROSECOND_NS)
// A clock's crystal is usually good to 100 parts in a million, so two drift apart by twice that.
#define MOST_DRIFT 200e-6
// How much a profiler's conversion to the wall clock may change from one cycle to the next.
#define CYCLE_SLACK_NS (10 * MILLISECOND_NS)
// How long a process may keep a GPU that it shares. The usual turn is about 2 ms.
#define LONGEST_TURN_NS (10 * MILLISECOND_NS)
// Slurm's credentials expire after five minutes by default, so its hosts are closer than that.
#define MOST_SKEW_NS (300 * SECOND_NS)

enum { DRIFT_ROUNDS = 6, LEAST_FOR_DRIFT = 12 };
enum { PROBES = 5, NEIGHBOURS = 48, SAMPLE = 96, PARTNERS = 8, LEAST_SHARED = 3 };

typedef struct {
    int64_t end_ns; // on the wall clock, and on the common one once its process is aligned
    uint64_t key;   // as collective_key, but the same in every file
    int64_t length_ns;
} ending;

typedef VEC(ending) ending_list; // in order

// One process, or the processes of one file, through all its cycles.
typedef struct {
    ending_list endings;
    size_t first_part, end_part;
} timeline;

// How far a clock is ahead: by `skew_ns` at `origin_ns`, and by `drift` more with each nanosecond.
typedef struct {
    int64_t origin_ns, skew_ns;
    double drift;
} clock_error;

typedef struct {
    int64_t end_ns, miss_ns;
} match;

typedef struct {
    part_list *parts;
    const recording *recordings; // by part
    int64_t earliest_ns;         // wall clocks count from here
    VEC(timeline) timelines;
    VEC(size_t) ending_counts; // by part
    intern_table names;
    VEC(match) matches; // those of the last call of line_up
} aligner;

typedef struct {
    const ending_list *known, *other;
    int64_t expected_ns, leeway_ns; // only skews this close to the expected one are tried
    int64_t skew_ns;                // the best so far: how far `other` is ahead
    double score;
} proposal;

// A file with no date is put at the start.
static int64_t origin_of(const aligner *a, size_t part) {
    return a->recordings[part].start_ns ? a->recordings[part].start_ns - a->earliest_ns : 0;
}

static status add_ending(aligner *a, timeline *t, size_t part, const work_row *work) {
    const profile *p = &a->parts->at[part].p;
    uint32_t name, group;
    TRY(intern_text(&a->names, profile_text(p, p->kernels.at[work->kernel].short_name), &name));
    TRY(intern_text(&a->names, profile_text(p, p->kernels.at[work->kernel].group), &group));
    a->ending_counts.at[part]++;
    return vec_push(&t->endings, (ending){origin_of(a, part) + work->end_ns, map_key(name, group),
                                          work->end_ns - work->start_ns});
}

// One GPU is enough, since all of a file's share its clock.
static status add_endings(aligner *a, timeline *t, size_t part) {
    const profile *p = &a->parts->at[part].p;
    size_t *counts = calloc(p->devices.count, sizeof *counts);
    if (!counts) return FAIL_NO_MEMORY();
    uint32_t busiest = 0;
    EACH_ROW(work, &p->work) {
        uint32_t device = p->streams.at[work->stream].device;
        if (profile_is_collective(p, work->kernel) && ++counts[device] > counts[busiest])
            busiest = device;
    }
    free(counts);
    EACH_ROW(work, &p->work) {
        if (p->streams.at[work->stream].device == busiest && profile_is_collective(p, work->kernel))
            TRY(add_ending(a, t, part, work));
    }
    return STATUS_OK;
}

// From the nearest known ending of the same key to this one, under a skew; or INT64_MAX.
static int64_t miss_ns(const ending_list *known, ending e, int64_t skew_ns) {
    enum { EACH_SIDE = 4 };
    int64_t time_ns = e.end_ns - skew_ns, best_ns = INT64_MAX;
    size_t after = vec_count_up_to(known, time_ns);
    for (size_t i = after > EACH_SIDE ? after - EACH_SIDE : 0;
         i < known->count && i < after + EACH_SIDE; i++)
        if (known->at[i].key == e.key && llabs(time_ns - known->at[i].end_ns) < llabs(best_ns))
            best_ns = time_ns - known->at[i].end_ns;
    return best_ns;
}

// Index `i` of `samples`, spread evenly from the first to the last.
static size_t spread(size_t i, size_t samples, size_t count) {
    return samples > 1 ? i * (count - 1) / (samples - 1) : 0;
}

static double closeness(int64_t miss_ns) {
    double miss = (double)miss_ns / CLOSE_NS;
    return 1 / (1 + miss * miss);
}

// In a perfectly regular job several skews fit equally, and the nearest to the expected one wins.
static void propose(proposal *best, int64_t skew_ns) {
    int64_t surprise_ns = llabs(skew_ns - best->expected_ns);
    if (surprise_ns > best->leeway_ns) return;
    size_t count = best->other->count, samples = count < SAMPLE ? count : SAMPLE;
    double score = 0;
    for (size_t i = 0; i < samples && score + (double)(samples - i) >= best->score; i++)
        score +=
            closeness(miss_ns(best->known, best->other->at[spread(i, samples, count)], skew_ns));
    if (best->score > 0 && score < best->score + 1e-3 &&
        (score < best->score - 1e-3 || surprise_ns >= llabs(best->skew_ns - best->expected_ns)))
        return;
    best->score = score;
    best->skew_ns = skew_ns;
}

static void propose_around(proposal *best, ending probe, int64_t middle) {
    const ending_list *known = best->known;
    for (int64_t step = 0; step <= 2 * NEIGHBOURS; step++) {
        int64_t i = middle + (step % 2 ? -(step + 1) : step) / 2;
        if (i >= 0 && i < (int64_t)known->count && known->at[i].key == probe.key)
            propose(best, probe.end_ns - known->at[i].end_ns);
    }
}

static int64_t tolerance_ns(const ending_list *known) {
    median gaps = {0};
    for (size_t i = 1; i < known->count; i++)
        median_add(&gaps, known->at[i].end_ns - known->at[i - 1].end_ns);
    return clamp64(median_of(&gaps, SECOND_NS) / 8, 20 * MICROSECOND_NS, MILLISECOND_NS);
}

// False if no two endings could be the same collective.
static bool find_skew(proposal *best) {
    const ending_list *known = best->known, *other = best->other;
    for (size_t probe = 0; probe < PROBES && other->count; probe++) {
        size_t i = spread(probe, PROBES, other->count);
        // Counting from the start, counting from the end, and by the wall clock.
        int64_t places[] = {
            (int64_t)i, (int64_t)(known->count + i) - (int64_t)other->count,
            (int64_t)vec_count_up_to(known, other->at[i].end_ns - best->expected_ns)};
        for (size_t k = 0; k < COUNT_OF(places); k++)
            if (!k || llabs(places[k] - places[0]) > NEIGHBOURS / 2)
                propose_around(best, other->at[i], places[k]);
    }
    return best->score > 0;
}

static int64_t error_at(clock_error error, int64_t time_ns) {
    return error.skew_ns + (int64_t)(error.drift * (double)(time_ns - error.origin_ns));
}

// Lists the endings that are near a known one under an error, and says how near they are in all.
static status line_up(aligner *a, const proposal *pair, int64_t within_ns, clock_error error,
                      double *score) {
    a->matches.count = 0;
    *score = 0;
    for (size_t i = 0; i < pair->other->count; i++) {
        ending e = pair->other->at[i];
        int64_t miss = miss_ns(pair->known, e, error_at(error, e.end_ns));
        if (llabs(miss) > within_ns) continue;
        *score += closeness(miss);
        TRY(vec_push(&a->matches, (match){e.end_ns, miss}));
    }
    return STATUS_OK;
}

static match middle_of(const match *matches, size_t count) {
    median misses = {0};
    for (size_t i = 0; i < count; i++) median_add(&misses, matches[i].miss_ns);
    return (match){count ? matches[count / 2].end_ns : 0, median_of(&misses, 0)};
}

// Moves a line so that it passes through the middle of the first third of the matches, and of the
// last. False if it hardly moves, or if no clock could drift so.
static bool tilt(const aligner *a, clock_error *line) {
    size_t count = a->matches.count, third = count / 3;
    if (count < LEAST_FOR_DRIFT) return false;
    match early = middle_of(a->matches.at, third);
    match late = middle_of(a->matches.at + count - third, third);
    double slope =
        (double)(late.miss_ns - early.miss_ns) / (double)max64(late.end_ns - early.end_ns, 1);
    if (llabs(late.miss_ns - early.miss_ns) < MICROSECOND_NS ||
        fabs(line->drift + slope) > MOST_DRIFT)
        return false;
    line->drift += slope;
    line->skew_ns += early.miss_ns - (int64_t)(slope * (double)(early.end_ns - line->origin_ns));
    return true;
}

// Refines a proposed skew. At first only the collectives around one moment may line up, and each
// round reaches further. Drift rescales every duration, so it must fit a tenth better than none.
static status fit_clock(aligner *a, const proposal *pair, int64_t within_ns, clock_error *error,
                        size_t *shared) {
    double level_score, score;
    error->skew_ns = pair->skew_ns;
    TRY(line_up(a, pair, within_ns, *error, &level_score));
    *shared = a->matches.count;
    clock_error line = *error;
    error->skew_ns += middle_of(a->matches.at, a->matches.count).miss_ns;
    for (int round = 0; round < DRIFT_ROUNDS && tilt(a, &line); round++) {
        TRY(line_up(a, pair, within_ns, line, &score));
        if (score < 1.1 * level_score) continue;
        *error = line;
        *shared = a->matches.count;
    }
    return STATUS_OK;
}

// How many of the other's kernels run at the same time as a known one that no earlier one has
// taken, as those of one collective must.
static status count_meetings(const proposal *pair, clock_error error, size_t *count) {
    const ending_list *known = pair->known;
    map untaken = {0}; // by key: where the search goes on
    status result = STATUS_OK;
    *count = 0;
    for (size_t i = 0; i < pair->other->count && result == STATUS_OK; i++) {
        ending e = pair->other->at[i];
        int64_t end_ns = e.end_ns - error_at(error, e.end_ns);
        uint32_t k = map_get(&untaken, e.key);
        while (k < known->count &&
               (known->at[k].key != e.key || known->at[k].end_ns < end_ns - e.length_ns))
            k++;
        bool do_meet = k < known->count && known->at[k].end_ns - known->at[k].length_ns <= end_ns;
        *count += do_meet;
        if (k + do_meet) result = map_put(&untaken, e.key, k + do_meet);
    }
    map_free(&untaken);
    return result;
}

// Ranks that take turns on one GPU end a collective a turn apart, and the ends of different ones
// may then line up best. So a small skew is dropped if a tenth more kernels meet without it.
static status check_against_wall_clock(const proposal *pair, clock_error *error, size_t *shared) {
    if (llabs(error->skew_ns) > LONGEST_TURN_NS) return STATUS_OK;
    clock_error none = {.origin_ns = error->origin_ns};
    size_t with, without;
    TRY(count_meetings(pair, *error, &with));
    TRY(count_meetings(pair, none, &without));
    if (without <= with + with / 10) return STATUS_OK;
    *error = none;
    *shared = without;
    return STATUS_OK;
}

// Two runs of one program have similar collectives, so an unusual skew needs more of them to fit.
static bool is_convincing(size_t shared, size_t fewer, bool all_fit, int64_t skew_ns) {
    if (llabs(skew_ns) > USUAL_SKEW_NS) return shared >= LEAST_SHARED && 2 * shared >= fewer;
    return all_fit || (shared >= LEAST_SHARED && 3 * shared >= fewer);
}

// Each cycle gets a skew of its own, near the one under which all of them together fit best. That
// keeps a cycle from being matched with another cycle of its partner. Gives the most collectives
// that one of them shares, or 0.
static status align_cycles(aligner *a, const timeline *t, const proposal *all, uint32_t *most) {
    const ending_list *known = all->known;
    int64_t within_ns = tolerance_ns(known);
    int64_t length_ns = vec_last(&t->endings).end_ns - t->endings.at[0].end_ns;
    ending_list own = {.at = t->endings.at};
    for (size_t i = t->first_part; i < t->end_part; i++, own.at += own.count) {
        own.count = a->ending_counts.at[i];
        proposal pair = {known,        &own,
                         all->skew_ns, CYCLE_SLACK_NS + (int64_t)(MOST_DRIFT * (double)length_ns),
                         all->skew_ns, 0};
        if (own.count < t->endings.count && !find_skew(&pair)) continue;
        clock_error error = {.origin_ns = origin_of(a, i)};
        size_t shared, fewer = known->count < own.count ? known->count : own.count;
        TRY(fit_clock(a, &pair, within_ns, &error, &shared));
        TRY(check_against_wall_clock(&pair, &error, &shared));
        bool all_fit = shared == own.count && known->count == t->endings.count;
        if (!is_convincing(shared, fewer, all_fit, error.skew_ns)) continue;
        a->parts->at[i].clock =
            (file_row){.skew_ns = error.skew_ns, .collectives = (uint32_t)shared};
        a->parts->at[i].drift = error.drift;
        if (shared > *most) *most = (uint32_t)shared;
    }
    return STATUS_OK;
}

// Cycles that have no collectives to show for themselves take the skew of their process.
static void settle_cycles(aligner *a, const timeline *t, int64_t skew_ns, uint32_t shared) {
    for (size_t i = t->first_part; i < t->end_part; i++) {
        file_row *clock = &a->parts->at[i].clock;
        if (!clock->collectives) *clock = (file_row){.skew_ns = skew_ns, .collectives = shared};
        clock->aligned_by = ALIGNED_BY_COLLECTIVES;
    }
}

static status correct_endings(const aligner *a, timeline *t) {
    ending *e = t->endings.at;
    for (size_t i = t->first_part; i < t->end_part; i++) {
        clock_error error = {origin_of(a, i), a->parts->at[i].clock.skew_ns, a->parts->at[i].drift};
        for (size_t k = 0; k < a->ending_counts.at[i]; k++, e++)
            e->end_ns -= error_at(error, e->end_ns);
    }
    return vec_sort_by_key(&t->endings);
}

// The first that communicates is the reference. Ranks in other groups than its own are tried
// against the ones just before them.
static status align_timeline(aligner *a, size_t reference, size_t number) {
    timeline *t = &a->timelines.at[number];
    const recording *own = &a->recordings[t->first_part];
    for (size_t tried = 0; tried <= PARTNERS && tried < number - reference; tried++) {
        const timeline *partner = &a->timelines.at[tried ? number - tried : reference];
        const recording *theirs = &a->recordings[partner->first_part];
        if (own->rank && own->rank == theirs->rank) continue;
        // Where both give a world size, that tells two jobs apart, and any skew is believed.
        bool is_bounded =
            own->start_ns && theirs->start_ns && !(own->world_size && theirs->world_size);
        proposal all = {&partner->endings, &t->endings,
                        .leeway_ns = is_bounded ? MOST_SKEW_NS : INT64_MAX};
        uint32_t shared = 0;
        if (find_skew(&all)) TRY(align_cycles(a, t, &all, &shared));
        if (!shared) continue;
        settle_cycles(a, t, all.skew_ns, shared);
        settle_cycles(a, partner, 0, shared);
        return correct_endings(a, t);
    }
    return STATUS_OK;
}

static status add_timeline(aligner *a, size_t first_part) {
    TRY(vec_push(&a->timelines, (timeline){.first_part = first_part,
                                           .end_part = parts_end_of_cycles(a->parts, first_part)}));
    timeline *t = &vec_last(&a->timelines);
    for (size_t i = first_part; i < t->end_part; i++) {
        a->parts->at[i].clock.aligned_by =
            a->recordings[i].start_ns ? ALIGNED_BY_WALL_CLOCK : ALIGNED_BY_NOTHING;
        TRY(add_endings(a, t, i));
    }
    return vec_sort_by_key(&t->endings);
}

static status align(aligner *a) {
    part_list *parts = a->parts;
    for (size_t i = 0; i < parts->count; i++)
        if (a->recordings[i].start_ns)
            a->earliest_ns = min64(a->earliest_ns, a->recordings[i].start_ns);
    TRY(vec_resize(&a->ending_counts, parts->count));
    size_t reference = SIZE_MAX;
    for (size_t i = 0; i < parts->count; i = vec_last(&a->timelines).end_part) {
        TRY(add_timeline(a, i));
        if (!vec_last(&a->timelines).endings.count) continue;
        if (reference == SIZE_MAX) reference = a->timelines.count - 1;
        TRY(align_timeline(a, reference, a->timelines.count - 1));
    }
    int64_t first_ns = INT64_MAX;
    for (size_t i = 0; i < parts->count; i++) {
        parts->at[i].offset_ns = origin_of(a, i) - parts->at[i].clock.skew_ns;
        first_ns = min64(first_ns, parts->at[i].offset_ns);
    }
    for (size_t i = 0; i < parts->count; i++) parts->at[i].offset_ns -= first_ns;
    return STATUS_OK;
}

status parts_align(part_list *parts, const recording_table *recordings) {
    aligner a = {.parts = parts, .recordings = recordings->of_part.at, .earliest_ns = INT64_MAX};
    status result = align(&a);
    for (size_t i = 0; i < a.timelines.count; i++) vec_free(&a.timelines.at[i].endings);
    vec_free(&a.timelines);
    vec_free(&a.ending_counts);
    vec_free(&a.matches);
    intern_free(&a.names);
    return result;
}
