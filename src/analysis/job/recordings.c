// Files are cycles of one process if all that they say of the process agrees, each ends before the
// next begins, and the numbers of their steps go on rising.
#include "analysis/job/recordings.h"

#include <string.h>

#include "base/decimal.h"
#include "base/numbers.h"
#include "knowledge/matcher.h"

typedef struct {
    int64_t start_ns;
    uint32_t group; // at first the id of what it says of its process; then its first cycle's part
    uint32_t part;
    bool continues;
} file_place;

typedef struct {
    recording_table *table;
    part_list *parts;
    VEC(bool) works; // by process
    intern_table recordings, processes;
    VEC(file_place) places, process_places;
} arranger;

// Any rank comes before none. Where a launcher restarted a rank, the later process stands for it.
static bool comes_first(const process_row *process, const process_row *earlier) {
    if (process->rank && earlier->rank) return process->rank <= earlier->rank;
    return process->rank || (!earlier->rank && process->pid < earlier->pid);
}

static status find_main_process(arranger *a, const profile *p, recording *r, uint32_t *lead) {
    a->works.count = 0;
    TRY(vec_resize(&a->works, p->processes.count));
    EACH_ROW(work, &p->work)
        a->works.at[p->devices.at[p->streams.at[work->stream].device].process] = true;
    *lead = 0;
    for (uint32_t i = 1; i < p->processes.count; i++) {
        const process_row *process = &p->processes.at[i];
        if (!a->works.at[i] && p->work.count > 1) continue;
        if (!*lead || comes_first(process, &p->processes.at[*lead])) *lead = i;
        if (process->rank && process->world_size != 1) TRY(vec_push(&r->ranks, process->rank));
    }
    return STATUS_OK;
}

// A profiler that numbers its steps, as in "ProfilerStep#12", counts on through all its cycles.
static status find_step_numbers(const profile *p, uint32_t lead, recording *r) {
    matcher known;
    status result = matcher_init_for_names(&known, p);
    EACH_ROW(range, &p->ranges) {
        if (result != STATUS_OK) break;
        const char *mark = strrchr(profile_text(p, range->name), '#');
        int64_t number;
        if (!mark || p->threads.at[range->thread].process != lead ||
            !decimal_parse(mark + 1, strlen(mark + 1), 0, &number) || number < 0 ||
            number == INT64_MAX ||
            !matcher_has_role(&known, matcher_name(&known, CLUE_RANGE, range->name), ROLE_STEP))
            continue;
        if (!r->first_step) r->first_step = number + 1;
        r->last_step = number + 1;
    }
    if (result == STATUS_OK) result = known.failure;
    matcher_free(&known);
    return result;
}

static status describe(arranger *a, const profile *p, recording *r) {
    uint32_t lead;
    TRY(find_main_process(a, p, r, &lead));
    const process_row *process = &p->processes.at[lead];
    r->start_ns = clamp64(profile_run(p)->start_unix_ns, 0, INT64_MAX / 2);
    r->end_ns = r->start_ns ? r->start_ns + profile_run(p)->duration_ns : 0;
    r->pid = process->pid;
    r->rank = process->rank;
    r->world_size = process->world_size;
    for (uint32_t i = LAST_ROW(&p->devices); i > 0; i--)
        if (p->devices.at[i].process == lead) r->ordinal = p->devices.at[i].ordinal;
    r->is_imported = profile_is_imported(p);
    // `nostall run` records the whole life of a process, so an equal pid there is another process.
    r->may_be_a_cycle = r->start_ns && (r->is_imported || process->flags & PROCESS_STARTED_LATE);
    if (r->may_be_a_cycle) TRY(find_step_numbers(p, lead, r));
    TRY(intern_text(&a->table->names, profile_text(p, process->host), &r->host));
    return intern_text(&a->table->names, profile_text(p, process->job), &r->job);
}

// Until one is repeated, the id of a recording is the number of its part plus 1.
static status refuse_repeat(arranger *a, uint32_t part) {
    const profile *p = &a->parts->at[part].p;
    const recording *r = &a->table->of_part.at[part];
    const int64_t key[] = {r->host,
                           r->pid,
                           r->rank,
                           r->ordinal,
                           r->start_ns,
                           profile_run(p)->duration_ns,
                           (int64_t)profile_event_count(p),
                           vec_last(&p->pool_levels).allocated_bytes,
                           vec_last(&p->pool_levels).used_bytes};
    uint32_t id;
    TRY(intern_bytes(&a->recordings, key, sizeof key, &id));
    if (id == part + 1) return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "%s and %s are the same recording; give each once",
                a->parts->at[id - 1].name, a->parts->at[part].name);
}

// Processes in containers often have equal pids. With no host or rank, the GPU must agree too.
static status add_place(arranger *a, uint32_t part) {
    const recording *r = &a->table->of_part.at[part];
    const uint32_t key[] = {profile_run(&a->parts->at[part].p)->tool,
                            r->host,
                            r->pid,
                            r->rank,
                            r->world_size,
                            r->job,
                            r->host || r->rank ? 0 : r->ordinal,
                            r->may_be_a_cycle ? 0 : part + 1};
    file_place place = {.start_ns = r->start_ns, .part = part};
    TRY(intern_bytes(&a->processes, key, sizeof key, &place.group));
    return vec_push(&a->places, place);
}

static int by_group_and_time(const void *a, const void *b) {
    const file_place *x = a, *y = b;
    if (x->group != y->group) return compare64(x->group, y->group);
    return x->start_ns != y->start_ns ? compare64(x->start_ns, y->start_ns)
                                      : compare64(x->part, y->part);
}

static bool is_combined(const arranger *a, uint32_t part) {
    return a->parts->at[part].p.files.count > 1;
}

static status add_process_places(arranger *a, uint32_t part) {
    const profile *p = &a->parts->at[part].p;
    file_place place = {.start_ns = a->table->of_part.at[part].start_ns, .part = part};
    EACH_ROW(process, &p->processes) {
        if (!process->pid || !place.start_ns) continue;
        uint32_t key[] = {profile_run(p)->tool, process->pid, process->rank, 0};
        TRY(intern_text(&a->table->names, profile_text(p, process->host), &key[3]));
        TRY(intern_bytes(&a->processes, key, sizeof key, &place.group));
        TRY(vec_push(&a->process_places, place));
    }
    return STATUS_OK;
}

// A pattern may match a combined profile and also the files that it was made from.
static status refuse_combined_repeat(arranger *a) {
    const recording *of_part = a->table->of_part.at;
    vec_sort(&a->process_places, by_group_and_time);
    const file_place *last = a->process_places.at; // to end, of those of one process so far
    for (size_t i = 1; i < a->process_places.count; i++) {
        const file_place *place = &a->process_places.at[i];
        bool overlaps = place->group == last->group && place->part != last->part &&
                        place->start_ns < of_part[last->part].end_ns;
        uint32_t whole = is_combined(a, last->part) ? last->part : place->part;
        if (overlaps && is_combined(a, whole))
            return FAIL(STATUS_BAD_INPUT,
                        "%s is a combined profile that covers the process and the time of %s; give "
                        "either it or the files that it was made from",
                        a->parts->at[whole].name,
                        a->parts->at[whole == last->part ? place->part : last->part].name);
        if (place->group != last->group || of_part[place->part].end_ns > of_part[last->part].end_ns)
            last = place;
    }
    return STATUS_OK;
}

// In a container, a job that is run again often has the same host and pid.
static bool is_a_rerun(const recording *earlier, const recording *later) {
    return earlier->end_ns <= later->start_ns && later->first_step &&
           later->first_step <= earlier->last_step;
}

// Files that say the same and overlap are of several processes. Those take their cycles in turn, so
// a file continues the earliest one that nothing has continued yet.
static void chain_cycles(arranger *a) {
    file_place *places = a->places.at;
    const recording *of_part = a->table->of_part.at;
    uint32_t key = 0;
    for (size_t i = 0, waiting = 0; i < a->places.count; i++) {
        if (places[i].group != key) waiting = i;
        key = places[i].group;
        while (waiting < i && is_a_rerun(&of_part[places[waiting].part], &of_part[places[i].part]))
            waiting++;
        places[i].continues =
            waiting < i && of_part[places[waiting].part].end_ns <= places[i].start_ns;
        places[i].group = places[i].continues ? places[waiting++].group : places[i].part;
    }
}

static status reorder(arranger *a) {
    size_t count = a->places.count;
    profile_part *parts = calloc(count + 1, sizeof *parts);
    recording *recordings = calloc(count + 1, sizeof *recordings);
    bool has_room = parts && recordings;
    for (size_t i = 0; i < count && has_room; i++) {
        parts[i] = a->parts->at[a->places.at[i].part];
        parts[i].continues = a->places.at[i].continues;
        recordings[i] = a->table->of_part.at[a->places.at[i].part];
    }
    for (size_t i = 0; i < count && has_room; i++) {
        a->parts->at[i] = parts[i];
        a->table->of_part.at[i] = recordings[i];
    }
    free(parts);
    free(recordings);
    return has_room ? STATUS_OK : FAIL_NO_MEMORY();
}

static status arrange(arranger *a) {
    TRY(vec_resize(&a->table->of_part, a->parts->count));
    for (uint32_t i = 0; i < a->parts->count; i++) {
        TRY(describe(a, &a->parts->at[i].p, &a->table->of_part.at[i]));
        TRY(refuse_repeat(a, i));
        TRY(add_place(a, i));
        TRY(add_process_places(a, i));
    }
    TRY(refuse_combined_repeat(a));
    vec_sort(&a->places, by_group_and_time);
    chain_cycles(a);
    vec_sort(&a->places, by_group_and_time);
    return reorder(a);
}

status recordings_arrange(recording_table *table, part_list *parts) {
    arranger a = {.table = table, .parts = parts};
    status result = arrange(&a);
    vec_free(&a.works);
    vec_free(&a.places);
    vec_free(&a.process_places);
    intern_free(&a.recordings);
    intern_free(&a.processes);
    return result;
}

void recordings_free(recording_table *table) {
    for (size_t i = 0; i < table->of_part.count; i++) vec_free(&table->of_part.at[i].ranks);
    vec_free(&table->of_part);
    intern_free(&table->names);
}
