// A collective ends everywhere at nearly the same moment, so the skew between two clocks is the
// median difference between the ends of the collectives that they share. Which those are is not
// known, since traces begin and end at different points and may have gaps. So skews are proposed
// from pairs that could be the same, and the one under which a sample of all the others lines up
// best is taken.
#include "analysis/alignment.h"

#include <string.h>

#include "analysis/median.h"
#include "analysis/ranks.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/sort.h"

// Ends that are this close count half as much as ends that coincide.
#define CLOSE_NS (50 * MICROSECOND_NS)

enum { PROBES = 5, NEIGHBOURS = 48, SAMPLE = 96, PARTNERS = 8, LEAST_SHARED = 3 };

typedef struct {
    int64_t end_ns; // on the wall clock
    uint64_t key;
} ending;

typedef VEC(ending) ending_list; // in order

typedef struct {
    ending_list endings;
    int64_t origin_ns; // of the part's time 0, on the wall clock
    uint32_t rank;     // plus 1
} timeline;

typedef struct {
    const ending_list *known, *other;
    int64_t skew_ns; // the best so far: how far `other` is ahead
    double score;
} proposal;

// One GPU is enough, since all of a file's share its clock.
static status find_endings(timeline *t, const profile *p) {
    size_t *counts = calloc(p->devices.count, sizeof *counts);
    if (!counts) return FAIL_NO_MEMORY();
    uint32_t busiest = 0;
    EACH_ROW(work, &p->work) {
        uint32_t device = p->streams.at[work->stream].device;
        if (profile_is_collective(p, work->kernel) && ++counts[device] > counts[busiest])
            busiest = device;
    }
    free(counts);
    t->rank = p->processes.at[p->devices.at[busiest].process].rank;
    EACH_ROW(work, &p->work) {
        if (p->streams.at[work->stream].device == busiest && profile_is_collective(p, work->kernel))
            TRY(vec_push(&t->endings,
                         (ending){t->origin_ns + work->end_ns, collective_key(p, work->kernel)}));
    }
    return vec_sort_by_key(&t->endings);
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

// In a perfectly regular job several skews fit equally, and the wall clock decides.
static void propose(proposal *best, int64_t skew_ns) {
    size_t count = best->other->count, samples = count < SAMPLE ? count : SAMPLE;
    double score = 0;
    for (size_t i = 0; i < samples && score + (double)(samples - i) >= best->score; i++) {
        double miss =
            (double)miss_ns(best->known, best->other->at[spread(i, samples, count)], skew_ns) /
            CLOSE_NS;
        score += 1 / (1 + miss * miss);
    }
    if (score < best->score + 1e-3 &&
        (score < best->score - 1e-3 || llabs(skew_ns) >= llabs(best->skew_ns)))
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

// The number of collectives that the two share, or 0 if they seem to share none.
static uint32_t find_skew(const ending_list *known, const ending_list *other, int64_t *skew_ns) {
    proposal best = {known, other, INT64_MAX, 0};
    for (size_t probe = 0; probe < PROBES; probe++) {
        size_t i = spread(probe, PROBES, other->count);
        // Counting from the start, counting from the end, and by the wall clock.
        int64_t places[] = {(int64_t)i, (int64_t)(known->count + i) - (int64_t)other->count,
                            (int64_t)vec_count_up_to(known, other->at[i].end_ns)};
        for (size_t k = 0; k < COUNT_OF(places); k++)
            if (!k || llabs(places[k] - places[0]) > NEIGHBOURS / 2)
                propose_around(&best, other->at[i], places[k]);
    }
    if (best.score <= 0) return 0;
    median misses = {0};
    int64_t within_ns = tolerance_ns(known);
    size_t shared = 0;
    for (size_t i = 0; i < other->count; i++) {
        int64_t miss = miss_ns(known, other->at[i], best.skew_ns);
        if (llabs(miss) > within_ns) continue;
        median_add(&misses, miss);
        shared++;
    }
    *skew_ns = best.skew_ns + median_of(&misses, 0);
    size_t fewer = known->count < other->count ? known->count : other->count;
    bool all_fit = shared == known->count && shared == other->count;
    return all_fit || (shared >= LEAST_SHARED && 3 * shared >= fewer) ? (uint32_t)shared : 0;
}

// The first that communicates is the reference. Ranks in other groups than its own are tried
// against the ones just before them.
static void align_part(part_list *parts, const timeline *all, size_t reference, size_t i) {
    file_row *clock = &parts->at[i].clock;
    for (size_t tried = 0; tried <= PARTNERS && tried < i - reference; tried++) {
        size_t partner = tried ? i - tried : reference;
        if (!all[partner].endings.count || (all[i].rank && all[i].rank == all[partner].rank))
            continue;
        int64_t skew_ns;
        uint32_t shared = find_skew(&all[partner].endings, &all[i].endings, &skew_ns);
        if (!shared) continue;
        file_row *known = &parts->at[partner].clock;
        *clock = (file_row){known->skew_ns + skew_ns, 0, shared, ALIGNED_BY_COLLECTIVES};
        if (!known->collectives) *known = (file_row){0, 0, shared, ALIGNED_BY_COLLECTIVES};
        return;
    }
}

static status refuse_repeats(const part_list *parts, map *seen) {
    for (uint32_t i = 0; i < parts->count; i++) {
        const profile *p = &parts->at[i].p;
        const process_row *process = &vec_last(&p->processes);
        const char *host = profile_text(p, process->host);
        uint64_t key =
            hash_mix(hash_bytes(host, strlen(host)), map_key(process->pid, process->rank));
        key = hash_mix(key, (uint64_t)profile_run(p)->start_unix_ns);
        key =
            hash_mix(hash_mix(key, (uint64_t)profile_run(p)->duration_ns), profile_event_count(p));
        key = hash_mix(key, map_key(vec_last(&p->devices).ordinal,
                                    (uint32_t)vec_last(&p->pool_levels).allocated_bytes));
        if (map_get(seen, key))
            return FAIL(STATUS_BAD_INPUT, "%s and %s are the same recording; give each once",
                        parts->at[map_get(seen, key) - 1].name, parts->at[i].name);
        TRY(map_put(seen, key, i + 1));
    }
    return STATUS_OK;
}

static status align(part_list *parts, timeline *all, size_t count) {
    int64_t earliest_ns = INT64_MAX, first_ns = INT64_MAX;
    for (size_t i = 0; i < count; i++) {
        all[i].origin_ns = clamp64(profile_run(&parts->at[i].p)->start_unix_ns, 0, INT64_MAX / 2);
        if (all[i].origin_ns) earliest_ns = min64(earliest_ns, all[i].origin_ns);
    }
    size_t reference = count;
    for (size_t i = 0; i < count; i++) {
        parts->at[i].clock =
            (file_row){.aligned_by = all[i].origin_ns ? ALIGNED_BY_WALL_CLOCK : ALIGNED_BY_NOTHING};
        all[i].origin_ns = all[i].origin_ns ? all[i].origin_ns - earliest_ns : 0;
        TRY(find_endings(&all[i], &parts->at[i].p));
        if (all[i].endings.count && reference > i) reference = i;
        if (all[i].endings.count) align_part(parts, all, reference, i);
        parts->at[i].offset_ns = all[i].origin_ns - parts->at[i].clock.skew_ns;
        first_ns = min64(first_ns, parts->at[i].offset_ns);
    }
    for (size_t i = 0; i < count; i++) parts->at[i].offset_ns -= first_ns;
    return STATUS_OK;
}

status parts_align(part_list *parts) {
    size_t count = parts->count;
    timeline *all = calloc(count, sizeof *all);
    if (!all) return FAIL_NO_MEMORY();
    map seen = {0};
    status result = refuse_repeats(parts, &seen);
    if (result == STATUS_OK) result = align(parts, all, count);
    for (size_t i = 0; i < count; i++) vec_free(&all[i].endings);
    free(all);
    map_free(&seen);
    return result;
}
