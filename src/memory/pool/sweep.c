// The passes over all lanes. A lane that has long been out of use gives up its free memory and
// leaves the list, so that a pass costs no more for the streams that have come and gone.
#include "memory/pool/pool.h"

enum { DORMANT_SWEEPS = 32 };

static bool has_holds(const lane *l) {
    return l->first_hold < l->holds.count;
}

static bool is_dormant(const pool *p, const lane *l) {
    if (l == p->locked) return false;
    if (l->kind == LANE_GRAPH) return !fences_unfinished(&l->fences);
    return !l->was_used && p->sweeps - l->used_in_sweep > DORMANT_SWEEPS;
}

static void count(pool *p, lane *l) {
    p->used_bytes += l->used_bytes - l->counted_bytes;
    l->counted_bytes = l->used_bytes;
}

void sweep_count(pool *p) {
    for (size_t i = 0; i < p->listed.count; i++) {
        lane_lock(p, p->listed.at[i]);
        count(p, p->listed.at[i]);
        lane_unlock(p, p->listed.at[i]);
    }
}

static status poll_lane(pool *p, lane *l) {
    lane_lock(p, l);
    count(p, l);
    if (l->was_used) l->used_in_sweep = p->sweeps;
    l->was_used = false;
    bool has_open_hold = has_holds(l) && vec_last(&l->holds).fence > l->fences.sealed;
    status result = has_open_hold || is_dormant(p, l) ? lane_seal(l) : STATUS_OK;
    lane_unlock(p, l);
    fences_poll(&l->fences);
    return result;
}

static void clear_finished_labels(run_set *idle) {
    for (run *each = idle->at; each < idle->at + idle->count; each++)
        if (each->lane && each->fence <= each->lane->fences.finished)
            *each = (run){each->start, each->end, each->slab, NULL, 0};
    runs_join(idle);
}

// With all its fences finished, no label refers to the lane any more.
static status rest(pool *p, size_t place) {
    lane *l = p->listed.at[place];
    lane_lock(p, l);
    bool rests =
        is_dormant(p, l) && !has_holds(l) && fences_latest(&l->fences) == l->fences.finished;
    status result = rests ? idle_strip(p, l, MIB) : STATUS_OK;
    rests = rests && result == STATUS_OK;
    if (rests) {
        count(p, l);
        l->is_listed = false;
        p->listed.at[place] = p->listed.at[--p->listed.count];
    }
    lane_unlock(p, l);
    if (rests && !l->arena.span_bytes && !l->attached_as) lane_retire(p, l);
    return result;
}

status sweep(pool *p) {
    p->sweeps++;
    for (size_t i = 0; i < p->listed.count; i++) TRY(poll_lane(p, p->listed.at[i]));
    for (size_t i = 0; i < p->listed.count; i++) holds_collect(p, p->listed.at[i]);
    clear_finished_labels(&p->idle);
    if (p->source->tidy) TRY(p->source->tidy(p));
    for (size_t i = p->listed.count; i-- > 0;) TRY(rest(p, i));
    return STATUS_OK;
}

status sweep_gather(pool *p, uint64_t least_bytes) {
    for (size_t i = 0; i < p->listed.count; i++) {
        lane *l = p->listed.at[i];
        lane_lock(p, l);
        status result = idle_strip(p, l, least_bytes);
        lane_unlock(p, l);
        TRY(result);
    }
    return STATUS_OK;
}

// Waiting for a whole context spoils any capture in it, so it is left for when no graph that the
// pool knows of exists. It is needed only after a free within a capture.
status sweep_choose_awaited(pool *p, bool may_drain) {
    for (size_t i = 0; i < p->listed.count; i++) {
        lane *l = p->listed.at[i];
        fences_poll(&l->fences);
        if (l->kind == LANE_GRAPH && fences_unfinished(&l->fences)) may_drain = false;
    }
    for (size_t i = 0; i < p->listed.count; i++) {
        lane *l = p->listed.at[i];
        if (l->kind == LANE_GRAPH) continue;
        lane_lock(p, l);
        status result = lane_seal(l);
        if (may_drain && l->fences.state == FENCE_OWED) fences_drain(&l->fences);
        lane_unlock(p, l);
        TRY(result);
        l->awaited_fence = l->fences.sealed;
    }
    return STATUS_OK;
}

bool sweep_is_awaiting(const pool *p) {
    for (size_t i = 0; i < p->listed.count; i++)
        if (p->listed.at[i]->awaited_fence > p->listed.at[i]->fences.finished) return true;
    return false;
}
