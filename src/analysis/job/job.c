// A pattern such as train.rank*.nostall also matches what an earlier job left behind. The newest
// files are taken to be the job that was meant, and each check marks those that contradict them.
#include "analysis/job/job.h"

#include <stdarg.h>
#include <stdio.h>

#include "analysis/job/alignment.h"
#include "analysis/job/recordings.h"
#include "base/numbers.h"
#include "base/units.h"

// The files to leave out are listed until this much of the message is used, and then counted.
enum { LIST_BYTES = 400 };

// From the start of a process's first cycle to the end of its last.
typedef struct {
    int64_t start_ns, end_ns;
    uint32_t host, part;
} lifetime;

typedef enum { ON_EACH_HOST, ON_THE_WALL_CLOCK, AFTER_ALIGNMENT } time_check;

typedef struct {
    part_list *parts;
    recording_table recordings;
    VEC(bool) is_stray;                // by part; only the first cycle of a process is marked
    char reason[STATUS_MESSAGE_BYTES]; // for the first that was marked
    char doubt[STATUS_MESSAGE_BYTES];  // about files that are let in all the same
    map holders;                       // by rank: the newest part that has it, plus 1
    map gpu_users;                     // by host and ordinal: a part that has it, plus 1
    VEC(lifetime) lifetimes;
} job_checker;

static const recording *recording_of(const job_checker *c, size_t part) {
    return &c->recordings.of_part.at[part];
}

static const char *name_of(const job_checker *c, size_t part) {
    return c->parts->at[part].name;
}

__attribute__((format(printf, 3, 4))) static void mark_stray(job_checker *c, size_t part,
                                                             const char *format, ...) {
    c->is_stray.at[part] = true;
    if (*c->reason) return;
    va_list values;
    va_start(values, format);
    vsnprintf(c->reason, sizeof c->reason, format, values);
    va_end(values);
}

// The newest part in which the uint32_t at `offset` is known, or else any.
static size_t newest_with(const job_checker *c, size_t offset) {
    size_t newest = 0;
    int64_t newest_ns = -1;
    for (size_t i = 0; i < c->parts->count; i = parts_end_of_cycles(c->parts, i)) {
        const recording *r = recording_of(c, i);
        if (!*(const uint32_t *)((const char *)r + offset) || r->start_ns <= newest_ns) continue;
        newest = i;
        newest_ns = r->start_ns;
    }
    return newest;
}

static void check_launchers(job_checker *c) {
    size_t sized = newest_with(c, offsetof(recording, world_size));
    size_t named = newest_with(c, offsetof(recording, job));
    uint32_t size = recording_of(c, sized)->world_size, job = recording_of(c, named)->job;
    const intern_table *names = &c->recordings.names;
    for (size_t i = 0; i < c->parts->count; i = parts_end_of_cycles(c->parts, i)) {
        const recording *r = recording_of(c, i);
        if (r->world_size && r->world_size != size)
            mark_stray(c, i, "%s is from a job of %u ranks, and %s from one of %u", name_of(c, i),
                       r->world_size, name_of(c, sized), size);
        if (!r->world_size && size && r->rank > size)
            mark_stray(c, i, "%s is rank %u, and %s is from a job of only %u", name_of(c, i),
                       r->rank - 1, name_of(c, sized), size);
        if (r->job && r->job != job)
            mark_stray(c, i, "%s is from job %s, and %s from job %s", name_of(c, i),
                       intern_get(names, r->job), name_of(c, named), intern_get(names, job));
    }
}

static status check_ranks(job_checker *c) {
    for (size_t i = 0; i < c->parts->count; i = parts_end_of_cycles(c->parts, i)) {
        const recording *r = recording_of(c, i);
        for (size_t k = 0; k < r->ranks.count && !c->is_stray.at[i]; k++) {
            uint32_t rank = r->ranks.at[k], holder = map_get(&c->holders, rank);
            size_t other = holder ? holder - 1 : i;
            size_t newer = recording_of(c, other)->start_ns > r->start_ns ? other : i;
            if (other != i)
                mark_stray(c, newer == i ? other : i,
                           "%s and %s both have rank %u, and are not cycles of one process",
                           name_of(c, other), name_of(c, i), rank - 1);
            TRY(map_put(&c->holders, rank, (uint32_t)newer + 1));
        }
    }
    return STATUS_OK;
}

// By host, and the one that ends last first.
static int by_host_and_end(const void *a, const void *b) {
    const lifetime *x = a, *y = b;
    if (x->host != y->host) return compare64(x->host, y->host);
    return x->end_ns != y->end_ns ? compare64(y->end_ns, x->end_ns) : compare64(x->part, y->part);
}

static status list_lifetimes(job_checker *c, time_check check) {
    c->lifetimes.count = 0;
    for (size_t i = 0, end; i < c->parts->count; i = end) {
        end = parts_end_of_cycles(c->parts, i);
        const recording *r = recording_of(c, i);
        if (!r->start_ns || c->is_stray.at[i] || (check == ON_EACH_HOST && !r->host)) continue;
        lifetime life = {r->start_ns, recording_of(c, end - 1)->end_ns,
                         check == ON_EACH_HOST ? r->host : 0, (uint32_t)i};
        if (check == AFTER_ALIGNMENT) {
            life.start_ns -= c->parts->at[i].clock.skew_ns;
            life.end_ns -= c->parts->at[end - 1].clock.skew_ns;
        }
        TRY(vec_push(&c->lifetimes, life));
    }
    vec_sort(&c->lifetimes, by_host_and_end);
    return STATUS_OK;
}

// One host has one clock, so any pause there sets two jobs apart, unless their sizes say otherwise.
// Between hosts a short pause may be skew that no collective shows, and a long one skew that they
// do show. Those files are let in, with a note.
static bool is_refused(const job_checker *c, time_check check, size_t earlier, size_t later,
                       int64_t pause_ns) {
    bool have_size = recording_of(c, earlier)->world_size && recording_of(c, later)->world_size;
    return check != ON_THE_WALL_CLOCK &&
           (pause_ns > USUAL_SKEW_NS || (check == ON_EACH_HOST && !have_size));
}

// The ranks of a job run at the same time. This goes back from the last of them to end, and finds
// those that ended before all of the later ones began.
static status check_times(job_checker *c, time_check check) {
    TRY(list_lifetimes(c, check));
    const lifetime *first = c->lifetimes.at; // the earliest to start, of those that belong
    for (size_t i = 1; i < c->lifetimes.count; i++) {
        const lifetime *life = &c->lifetimes.at[i];
        int64_t pause_ns = life->host == first->host ? first->start_ns - life->end_ns : 0;
        if (pause_ns > (check == ON_THE_WALL_CLOCK ? USUAL_SKEW_NS : 0)) {
            snprintf(c->doubt, sizeof c->doubt, "%s ended %s before %s began",
                     name_of(c, life->part), duration_text(pause_ns).text, name_of(c, first->part));
            if (is_refused(c, check, life->part, first->part, pause_ns)) {
                mark_stray(c, life->part, "%s", c->doubt);
                continue;
            }
        }
        if (life->host != first->host || life->start_ns < first->start_ns) first = life;
    }
    return STATUS_OK;
}

static status refuse(const job_checker *c) {
    char list[LIST_BYTES + STATUS_MESSAGE_BYTES] = "", rest[32] = "";
    size_t unlisted = 0;
    for (size_t i = 0, first = 0, used = 0; i < c->parts->count; i++) {
        if (!c->parts->at[i].continues) first = i;
        if (!c->is_stray.at[first]) continue;
        if (used >= LIST_BYTES)
            unlisted++;
        else
            used += (size_t)snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "",
                                     name_of(c, i));
    }
    if (unlisted) snprintf(rest, sizeof rest, " and %zu more", unlisted);
    return FAIL(STATUS_BAD_INPUT,
                "the files are not of one job: %s; name only one job's files, or move away %s%s",
                c->reason, list, rest);
}

// Profiles with no rank may be of commands that ran one after another. They know their GPUs by
// UUID, so their figures hold together.
static bool must_overlap(const job_checker *c) {
    for (size_t i = 0; i < c->parts->count; i++) {
        const recording *r = recording_of(c, i);
        if (r->start_ns && (r->is_imported || r->rank)) return true;
    }
    return false;
}

// A launcher may give each process other GPUs, so equal ordinals on one host prove nothing. Ranks
// that share collectives are on different GPUs, since NCCL refuses anything else.
static status note_unknown_gpus(job_checker *c) {
    for (size_t i = 0; i < c->parts->count; i = parts_end_of_cycles(c->parts, i)) {
        const recording *r = recording_of(c, i);
        const profile *p = &c->parts->at[i].p;
        if (!r->host || p->devices.count == 1 || vec_last(&p->devices).uuid ||
            p->pools.count == 1 || c->parts->at[i].clock.aligned_by == ALIGNED_BY_COLLECTIVES)
            continue;
        uint32_t other = map_get(&c->gpu_users, map_key(r->host, r->ordinal));
        TRY(map_put(&c->gpu_users, map_key(r->host, r->ordinal), (uint32_t)i + 1));
        if (!other) continue;
        char note[STATUS_MESSAGE_BYTES];
        snprintf(note, sizeof note,
                 "%.300s and %.300s do not say whether their GPU %u is the same one; their memory "
                 "is not added up",
                 name_of(c, other - 1), name_of(c, i), r->ordinal);
        return profile_add_note(&c->parts->at[0].p, note);
    }
    return STATUS_OK;
}

// Without numbered steps, nothing tells a late cycle from a rerun with the same host and pid.
static void doubt_late_cycles(job_checker *c) {
    for (size_t i = 1; i < c->parts->count && !*c->doubt; i++) {
        const recording *earlier = recording_of(c, i - 1), *later = recording_of(c, i);
        int64_t pause_ns = later->start_ns - earlier->end_ns;
        if (c->parts->at[i].continues && !(earlier->last_step && later->first_step) &&
            pause_ns > USUAL_SKEW_NS)
            snprintf(c->doubt, sizeof c->doubt, "%s ended %s before %s began", name_of(c, i - 1),
                     duration_text(pause_ns).text, name_of(c, i));
    }
}

static status assemble(job_checker *c) {
    TRY(recordings_arrange(&c->recordings, c->parts));
    TRY(vec_resize(&c->is_stray, c->parts->count));
    check_launchers(c);
    TRY(check_ranks(c));
    TRY(parts_align(c->parts, &c->recordings));
    for (time_check check = ON_EACH_HOST; check <= AFTER_ALIGNMENT && must_overlap(c); check++)
        TRY(check_times(c, check));
    if (*c->reason) return refuse(c);
    TRY(note_unknown_gpus(c));
    doubt_late_cycles(c);
    if (!*c->doubt) return STATUS_OK;
    char note[2 * STATUS_MESSAGE_BYTES];
    snprintf(note, sizeof note,
             "by the wall clock, %s; if it is left from an earlier job, move that job's files away",
             c->doubt);
    return profile_add_note(&c->parts->at[0].p, note);
}

status job_assemble(part_list *parts) {
    job_checker c = {.parts = parts};
    status result = assemble(&c);
    recordings_free(&c.recordings);
    vec_free(&c.is_stray);
    vec_free(&c.lifetimes);
    map_free(&c.holders);
    map_free(&c.gpu_users);
    return result;
}
