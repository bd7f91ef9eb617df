// Frees and marks that the block's own stream does not order. Each puts a hold on the block, behind
// a fence of the stream that it was made on. The block goes back to its owner's arena once it is
// freed and its last hold is gone.
#include <string.h>

#include "base/align.h"
#include "memory/pool/pool.h"

enum {
    MAX_UNFINISHED_FENCES = 256, // beyond this a stream's holds share one
    HOLDS_BEFORE_POLLING = 16,
};

static status prepare(lane *l) {
    if (l->first_hold > l->holds.count / 2) {
        l->holds.count -= l->first_hold;
        memmove(l->holds.at, l->holds.at + l->first_hold, l->holds.count * sizeof(hold));
        l->first_hold = 0;
    }
    return vec_reserve(&l->holds, l->holds.count + 1);
}

static void put_hold(lane *l, lane *owner, piece *block) {
    l->holds.at[l->holds.count++] = (hold){owner, block->address, fences_latest(&l->fences)};
    block->holds++;
}

static void let_go(pool *p, hold *h) {
    lane_lock(p, h->owner);
    piece *block = arena_at(&h->owner->arena, h->address);
    if (!--block->holds && block->state == PIECE_HELD) {
        arena_release(&h->owner->arena, block);
        lane_list(p, h->owner);
    }
    lane_unlock(p, h->owner);
    h->owner = NULL;
}

void holds_collect(pool *p, lane *l) {
    for (; l->first_hold < l->holds.count; l->first_hold++) {
        hold *h = &l->holds.at[l->first_hold];
        if (h->owner && h->fence > l->fences.finished) return;
        if (h->owner) let_go(p, h);
    }
}

// A block that is freed within a capture may be in use by what the stream queued before that, and
// no event can be recorded for it now. If the owner has this handle, it either is this stream and
// pays the fence at its next call, or is gone and never does, which is as safe as the blind lane.
static status hold_for_earlier_work(request *r, lane *owner, piece *block) {
    lane *earlier = owner;
    if (owner->kind != LANE_STREAM || owner->attached_as || owner->stream != r->stream ||
        r->stream == CU_STREAM_PER_THREAD)
        TRY(lane_for_blind(r->pool, &earlier));
    TRY(prepare(earlier));
    if (earlier != owner) lane_lock(r->pool, earlier);
    earlier->fences.state = FENCE_OWED;
    lane_list(r->pool, earlier);
    put_hold(earlier, owner, block);
    if (earlier != owner) lane_unlock(r->pool, earlier);
    return STATUS_OK;
}

static status add_to_owner(request *r, lane *owner, uint64_t address) {
    lane *l = r->lane;
    piece *block = arena_at(&owner->arena, address);
    if (!block || block->state != PIECE_LIVE)
        return FAIL(STATUS_BAD_POINTER,
                    "%p is in the pool, but it was freed already or is not the start of a block",
                    (void *)address);
    if (r->size_bytes && round_up(r->size_bytes, ARENA_UNIT) != piece_bytes(block))
        return FAIL(STATUS_BAD_INPUT, "cannot free %p as %zu bytes, since it has %zu",
                    (void *)address, (size_t)r->size_bytes, (size_t)piece_bytes(block));
    TRY(prepare(l));
    TRY(lane_note_use(r));
    if (r->size_bytes && l->kind == LANE_GRAPH && owner->capture_id != l->capture_id)
        TRY(hold_for_earlier_work(r, owner, block));
    if (owner != l || !l->reuses_in_order) put_hold(l, owner, block);
    if (!r->size_bytes) return STATUS_OK;
    lane_list(r->pool, owner);
    owner->used_bytes -= (int64_t)piece_bytes(block);
    block->state = PIECE_HELD;
    if (!block->holds) arena_release(&owner->arena, block);
    return STATUS_OK;
}

status holds_add(request *r, uint64_t address) {
    pool *p = r->pool;
    lane *l = r->lane;
    const run *span = runs_at(&p->owned, address);
    if (!span)
        return FAIL(STATUS_BAD_POINTER, "%p %s", (void *)address,
                    runs_at(&p->idle, address) ? "is in the pool, but it was freed already"
                                               : "is not in the pool, or was freed long ago");
    size_t holds_before = l->holds.count - l->first_hold;
    lane_lock(p, span->lane);
    status result = add_to_owner(r, span->lane, address);
    lane_unlock(p, span->lane);
    TRY(result);
    size_t holds = l->holds.count - l->first_hold;
    if (holds == holds_before || l->kind != LANE_STREAM || (l->attached_as && r->size_bytes))
        return STATUS_OK;
    // The block is dealt with. Should sealing fail, the fence stays open, and is sealed later.
    if (fences_unfinished(&l->fences) < MAX_UNFINISHED_FENCES) lane_seal(l);
    if (holds >= HOLDS_BEFORE_POLLING) {
        fences_poll(&l->fences);
        holds_collect(p, l);
    }
    return STATUS_OK;
}

static status await_lane(request *r, lane *other, bool *has_waited) {
    arena *own = &r->lane->arena;
    uint64_t awaited = 0;
    for (size_t i = other->first_hold; i < other->holds.count; i++) {
        hold *h = &other->holds.at[i];
        if (h->fence > other->fences.sealed) break;
        if (h->owner != r->lane || arena_at(own, h->address)->state != PIECE_HELD) continue;
        if (h->fence > awaited && h->fence > other->fences.finished)
            TRY(fences_await(&other->fences, awaited = h->fence, r->stream));
        *has_waited = true;
        let_go(r->pool, h);
        if (arena_find(own, r->size_bytes)) break;
    }
    return STATUS_OK;
}

status holds_await(request *r) {
    pool *p = r->pool;
    bool has_waited = false;
    status result = STATUS_OK;
    for (size_t i = 0; i < p->listed.count && result == STATUS_OK; i++) {
        if (arena_find(&r->lane->arena, r->size_bytes)) break;
        if (p->listed.at[i]->kind == LANE_STREAM)
            result = await_lane(r, p->listed.at[i], &has_waited);
    }
    if (has_waited) TRY(lane_note_use(r));
    return result;
}
