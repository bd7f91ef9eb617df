// Each fix is replayed alone. Its lines are those whose tensors it takes out of the peak.
#include "analysis/diagnose/memory_use.h"

#include <math.h>

#include "analysis/diagnose/memory_edits.h"
#include "analysis/thresholds.h"
#include "base/text.h"

// A fix is left out below both, unless an allocation failed. One with a price must save more.
enum { LEAST_PERCENT = 5, LEAST_TRADED_PERCENT = 15 };
#define LEAST_BYTES (256 * MIB)
#define LEAST_TRADED_BYTES (512 * MIB)

// A pool that has given back all that it can still has about this share in gaps.
#define GAP_SHARE 0.05

enum { SCRAP_ONE_IN = 64, BISECTIONS = 24, LARGEST_FACTOR = 1 << 16 };

typedef struct {
    memory_editor e;
    analysis *a;
    holder_list holders;
    VEC(bool) claimed; // by tensor: whether a fix of waste has already taken it out of the peak
} finder;

static int64_t usable_bytes(const analysis *a) {
    return (int64_t)((1 - GAP_SHARE) * (double)a->room.capacity_bytes);
}

static bool fits(const analysis *a, int64_t size_bytes) {
    return size_bytes <= usable_bytes(a);
}

// What others held when the GPU was fullest is taken to stay.
static int64_t capacity_of(const analysis *a) {
    const profile *p = a->p;
    const pool_row *pool = &p->pools.at[a->tensors.pool];
    int64_t gpu_bytes = p->devices.at[pool->device].memory_bytes;
    int64_t reserved_bytes = a->whole_pools.at[a->tensors.pool].peak_reserved_bytes;
    int64_t held_bytes = a->footprint.used_bytes
                             ? a->footprint.used_bytes
                             : a->memory.of[MEMORY_DEVICE].peak_bytes + unseen_bytes_of(gpu_bytes);
    int64_t room_bytes = gpu_bytes ? gpu_bytes - max64(held_bytes - reserved_bytes, 0) : 0;
    if (pool->limit_bytes) room_bytes = min64(room_bytes, pool->limit_bytes);
    if (!a->tensors.refusal) return max64(room_bytes, 0);
    // It had no more room than this, for whatever reason.
    int64_t refused_bytes =
        a->at_failure.reserved_bytes + p->pool_blocks.at[a->tensors.refusal].size_bytes;
    return room_bytes > 0 && room_bytes < refused_bytes
               ? max64(room_bytes, a->at_failure.reserved_bytes)
               : a->at_failure.reserved_bytes;
}

static int64_t peak_with_batch(finder *f, double factor) {
    lifetimes_reset(f->e.m);
    memory_edit_batch(&f->e, factor);
    return lifetimes_replay(f->e.m).size_bytes;
}

// The first dimension that most bytes have. Flattened ones count for less. These are the recorded
// tensors, since a completed step has the shapes of the step before.
static status guess_batch(finder *f) {
    const tensor_list *all = &f->e.table->all;
    uint32_t step = f->e.m->tensors.at[f->e.peak].step;
    map votes = {0};
    uint32_t most = 0;
    status result = STATUS_OK;
    for (const tensor *t = all->at; t < all->at + all->count && !result; t++) {
        const tensor_shape *shape = &f->e.table->forms.at[t->form].shape;
        if (t->step != step || shape->count < 2 || t->pass != PASS_FORWARD ||
            !lifetimes_follow_batch(f->e.table, t))
            continue;
        int64_t weight = (t->size_bytes / MIB + 1) * (shape->count > 2 ? 8 : 1);
        uint32_t count =
            (uint32_t)min64(map_get(&votes, (uint64_t)shape->sizes[0]) + weight, INT32_MAX);
        result = map_put(&votes, (uint64_t)shape->sizes[0], count);
        if (count > most) f->a->room.batch = shape->sizes[0];
        most = (uint32_t)max64(most, count);
    }
    map_free(&votes);
    return result;
}

static status find_largest_batch(finder *f) {
    memory_room *room = &f->a->room;
    if (!f->e.table->has_model || !room->capacity_bytes ||
        fits(f->a, peak_with_batch(f, LARGEST_FACTOR)))
        return STATUS_OK;
    TRY(guess_batch(f));
    f->e.batch = room->batch;
    double low = 1.0 / LARGEST_FACTOR, high = LARGEST_FACTOR;
    bool has_any = fits(f->a, peak_with_batch(f, low));
    for (int i = 0; i < BISECTIONS && has_any; i++) {
        double middle = sqrt(low * high);
        *(fits(f->a, peak_with_batch(f, middle)) ? &low : &high) = middle;
    }
    room->has_batch = true;
    room->batch_factor = has_any ? low : 0;
    return STATUS_OK;
}

// The user's innermost line that is outside any model: the one that calls it.
static uint32_t calling_frame(const analysis *a, uint32_t stack) {
    const profile *p = a->p;
    for (; stack; stack = p->stacks.at[stack].parent)
        if (p->frames.at[p->stacks.at[stack].frame].text &&
            !sites_has_role(&a->sites, stack, ROLE_MODEL))
            return p->stacks.at[stack].frame;
    return 0;
}

// What keeps a result comes after the line that made it, and a setting comes before.
static uint32_t nearest_switch(const analysis *a, const finding *found, uint32_t near,
                               bool is_pile) {
    const char *wanted = finding_field(a->sites.known, found, FIELD_SWITCH);
    const frame_row *from = &a->p->frames.at[near];
    uint32_t best = 0;
    int64_t least = INT64_MAX;
    EACH_ROW(frame, &a->p->frames) {
        if (!wanted || !frame->text ||
            !knowledge_line_sets(profile_text(a->p, frame->text), wanted))
            continue;
        int64_t ahead = ((int64_t)frame->line - from->line) * (is_pile ? 1 : -1);
        int64_t distance = frame->file != from->file ? INT32_MAX
                           : ahead >= 0              ? ahead
                                                     : 1000 - ahead;
        if (distance >= least || (is_pile && distance > 1000)) continue;
        least = distance;
        best = ROW_NUMBER(&a->p->frames, frame);
    }
    return best;
}

static void add_sites(const finder *f, finding *found, bool is_pile) {
    const analysis *a = f->a;
    uint32_t caller = calling_frame(a, f->holders.at[0].stack);
    for (const memory_holder *h = f->holders.at; h < f->holders.at + f->holders.count; h++) {
        if (h->size_bytes < f->holders.at[0].size_bytes / 20) break;
        finding_add_site(found, (finding_site){h->key, a->sites.of_stack.at[h->stack].library,
                                               h->blocks, 0, h->size_bytes, SITE_COSTS});
        if (h > f->holders.at) continue;
        finding_add_site(found,
                         (finding_site){.site = a->sites.of_frame.at[caller], .part = SITE_CALLS});
        uint32_t site = f->e.keeper
                            ? a->sites.of_stack.at[f->e.keeper].site
                            : a->sites.of_frame.at[nearest_switch(a, found, caller, is_pile)];
        finding_add_site(
            found, (finding_site){.site = site, .part = is_pile ? SITE_KEEPS : SITE_SWITCHES});
    }
}

static bool is_taken_out(const finder *f, uint32_t number) {
    const lifetime_model *m = f->e.m;
    const tensor *t = &m->tensors.at[number];
    bool stays =
        m->edited.at[number].end > f->e.peak && (m->early_bytes >= 0 || t->role != HOLDS_GRADIENTS);
    return editor_is_live_at_peak(&f->e, number) &&
           (!stays || m->edited.at[number].size_bytes < t->size_bytes);
}

// A cause is reported once. Gives whether most of what the edit takes out is new.
static bool claim(finder *f) {
    int64_t new_bytes = 0, claimed_bytes = 0;
    for (uint32_t i = 0; i <= f->e.peak; i++)
        if (is_taken_out(f, i))
            *(f->claimed.at[i] ? &claimed_bytes : &new_bytes) += f->e.m->tensors.at[i].size_bytes;
    if (new_bytes <= claimed_bytes) return false;
    for (uint32_t i = 0; i <= f->e.peak; i++) f->claimed.at[i] |= is_taken_out(f, i);
    return true;
}

// Tallies what the edit has taken out of the peak, by line and by role.
static status blame(finder *f, finding *found) {
    const lifetime_model *m = f->e.m;
    f->holders.count = 0;
    TRY(vec_resize(&f->holders, f->a->sites.frames.count));
    int64_t role_bytes[HOLDS_COUNT] = {0}, largest_bytes = 0;
    for (uint32_t i = 0; i <= f->e.peak; i++) {
        const tensor *t = &m->tensors.at[i];
        if (!is_taken_out(f, i)) continue;
        uint32_t stack = tensor_stack(f->a->p, t);
        memory_holder *holder = &f->holders.at[f->a->sites.of_stack.at[stack].site];
        // Its stack is that of a block which is no smaller than the mean.
        if (t->size_bytes * holder->blocks >= holder->size_bytes) holder->stack = stack;
        holder->key = f->a->sites.of_stack.at[stack].site;
        holder->size_bytes += t->size_bytes;
        holder->blocks++;
        found->count++;
        found->evidence.size_bytes += t->size_bytes;
        role_bytes[t->role] += t->size_bytes;
        if (role_bytes[t->role] > role_bytes[found->evidence.role]) found->evidence.role = t->role;
        if (t->size_bytes > largest_bytes)
            found->evidence.form = t->is_form_doubtful ? 0 : f->e.table->forms.at[t->form].text;
        largest_bytes = max64(largest_bytes, t->size_bytes);
    }
    holders_rank(&f->holders);
    return STATUS_OK;
}

bool memory_use_is_worthwhile(const analysis *a, int64_t peak_bytes, bool is_trade_off,
                              int64_t saving_bytes) {
    if (a->tensors.refusal) return saving_bytes >= peak_bytes / 100 * LEAST_PERCENT;
    int percent = is_trade_off ? LEAST_TRADED_PERCENT : LEAST_PERCENT;
    return saving_bytes >=
           max64(peak_bytes / 100 * percent, is_trade_off ? LEAST_TRADED_BYTES : LEAST_BYTES);
}

static status try_fix(finder *f, const memory_fix *fix, bool is_trade_off) {
    analysis *a = f->a;
    finding found = finding_of_kind("memory_use");
    finding_evidence *seen = &found.evidence;
    f->e.words = found.cause = fix->cause;
    f->e.keeper = 0;
    lifetimes_reset(f->e.m);
    if (!fix->edit(&f->e)) return f->e.failure;
    seen->words = f->e.words;
    seen->needed_bytes = lifetimes_replay(f->e.m).size_bytes;
    found.saving_bytes = f->e.peak_bytes - seen->needed_bytes;
    if (!memory_use_is_worthwhile(a, f->e.peak_bytes, is_trade_off, found.saving_bytes) ||
        (!is_trade_off && !claim(f)))
        return f->e.failure;
    TRY(blame(f, &found));
    if (!f->holders.count) return f->e.failure;
    seen->shape = SHAPE_TENSORS;
    seen->held_bytes = f->e.peak_bytes;
    seen->pool = f->e.table->pool;
    seen->stack = f->holders.at[0].stack;
    seen->clues = matcher_stack(a->sites.known, seen->stack);
    seen->library = a->sites.of_stack.at[seen->stack].through;
    // A line may allocate through no library's frame, as `a - b` does.
    const known_row *owner = known_pool_of_row(a->p, seen->pool)->library;
    if (knowledge_foundation(seen->library) != knowledge_foundation(owner)) seen->library = owner;
    seen->parts = f->e.parts;
    seen->is_pile = fix->is_pile;
    found.is_trade_off = is_trade_off;
    if (f->e.table->refusal)
        found.fits = !fits(a, seen->needed_bytes) ? FITS_NOT
                     : f->e.m->is_lower_bound     ? FITS_PERHAPS
                                                  : FITS_SURELY;
    add_sites(f, &found, fix->is_pile);
    TRY(vec_push(&a->findings, found));
    return f->e.failure;
}

// The scraps that an operator makes beside its result are no part of a pile. Nor is what a backward
// pass needs on its way, though all of that is of one place.
static status count_piles(memory_editor *e) {
    VEC(int64_t) largest_bytes = {0};
    e->piles.count = 0;
    TRY(vec_resize(&e->piles, e->table->place_count));
    TRY(vec_resize(&largest_bytes, e->table->place_count));
    EACH_TENSOR(t, i, e)
        if (editor_is_live_at_peak(e, i))
            largest_bytes.at[t->place] = max64(largest_bytes.at[t->place], t->size_bytes);
    EACH_TENSOR(t, i, e)
        e->piles.at[t->place] += editor_is_live_at_peak(e, i) &&
                                 (t->pass != PASS_BACKWARD || t->role != HOLDS_TEMPORARIES) &&
                                 t->size_bytes >= largest_bytes.at[t->place] / SCRAP_ONE_IN;
    vec_free(&largest_bytes);
    return STATUS_OK;
}

static status survey(finder *f) {
    memory_editor *e = &f->e;
    lifetime_peak peak = lifetimes_replay(e->m);
    // However it is completed, a failed step needs what it had and what it asked for.
    int64_t short_bytes = f->a->at_failure.used_bytes +
                          e->p->pool_blocks.at[e->table->refusal].size_bytes - peak.size_bytes;
    if (short_bytes > 0) {
        e->m->base_bytes += short_bytes;
        peak.size_bytes += short_bytes;
    }
    e->peak = peak.tensor;
    e->peak_bytes = f->a->room.needed_bytes = peak.size_bytes;
    f->a->room.is_lower_bound = e->m->is_lower_bound;
    f->a->room.capacity_bytes = capacity_of(f->a);
    TRY(count_piles(e));
    TRY(vec_resize(&f->claimed, e->m->tensors.count));
    e->evaluates = e->m->tensors.at[e->peak].pass == PASS_FORWARD;
    e->trains = e->table->has_backward;
    for (uint32_t i = 0; i <= e->peak; i++) {
        const tensor *t = &e->m->tensors.at[i];
        e->evaluates &= t->role != HOLDS_ACTIVATIONS || !editor_is_live_at_peak(e, i);
        e->trains |=
            e->table->refusal && t->role == HOLDS_ACTIVATIONS &&
            sites_has_role(e->sites, e->p->pool_blocks.at[t->block].stack, ROLE_MEANT_TO_TRAIN);
    }
    e->evaluates |= !e->trains;
    return STATUS_OK;
}

// A cause is reported once: what is kept for nothing is no reason to offer a trade for it.
static bool is_mostly_waste(const finder *f, size_t first) {
    for (size_t i = first; i < f->a->findings.count; i++)
        if (f->a->findings.at[i].saving_bytes > f->e.peak_bytes / 3) return true;
    return false;
}

static bool drop_tuners_scratch(memory_editor *e) {
    EACH_TENSOR(t, i, e)
        if (t->is_tuners) editor_scale(e, i, 0);
    return true;
}

// A tuner's scratch is reported first. Where the tuner takes no more than is free, it may set the
// peak but is no need of the program, so the rest is worked out without it.
static status set_tuning_aside(finder *f) {
    lifetime_model *m = f->e.m;
    bool has_scratch = false;
    EACH_TENSOR(t, i, &f->e) has_scratch |= t->is_tuners;
    if (!has_scratch) return STATUS_OK;
    if (!f->e.table->refusal)
        TRY(try_fix(f, &(memory_fix){"tuning_scratch", drop_tuners_scratch, false}, true));
    for (tensor *t = m->tensors.at; t < m->tensors.at + m->tensors.count; t++)
        if (t->gives_way) t->size_bytes = 0;
    lifetimes_reset(m);
    return survey(f);
}

static status find(finder *f) {
    analysis *a = f->a;
    const pool_contents *contents = a->tensors.refusal ? &a->at_failure : &a->at_peak;
    int64_t unknown_bytes = contents->used_bytes - contents->followed_bytes;
    TRY(lifetimes_build(f->e.m, a->p, &a->sites, &a->tensors, &a->memory.window, unknown_bytes));
    TRY(survey(f));
    TRY(set_tuning_aside(f));
    if (!f->e.peak_bytes) return STATUS_OK;
    TRY(find_largest_batch(f));
    if (a->tensors.refusal) f->e.room_bytes = usable_bytes(a);
    size_t first = a->findings.count;
    for (const memory_fix *fix = memory_waste; fix->cause; fix++) TRY(try_fix(f, fix, false));
    if (is_mostly_waste(f, first)) return STATUS_OK;
    for (const memory_fix *fix = memory_trades; fix->cause; fix++) TRY(try_fix(f, fix, true));
    return STATUS_OK;
}

status memory_use_find(analysis *a) {
    if (!a->tensors.all.count) return memory_plans_find(a);
    lifetime_model m = {0};
    finder f = {.e = {.m = &m, .p = a->p, .sites = &a->sites, .table = &a->tensors}, .a = a};
    status result = find(&f);
    lifetimes_free(&m);
    vec_free(&f.e.piles);
    vec_free(&f.holders);
    vec_free(&f.claimed);
    return result;
}
