// Keeps one cause from being reported twice: as a fix, and as a leak or a failure.
#include "analysis/diagnose/memory_use.h"

// Waste of this much of the peak is the fix for a failure, even if more is needed.
enum { LARGE_WASTE_PERCENT = 15 };

static void remove_finding(analysis *a, finding *f) {
    memmove(f, f + 1, (size_t)(&vec_last(&a->findings) - f) * sizeof *f);
    a->findings.count--;
}

static void take_over(analysis *a, finding *heir, finding *fix) {
    finding_site own[FINDING_MAX_SITES];
    size_t own_count = heir->site_count;
    memcpy(own, heir->sites, sizeof own);
    heir->site_count = own_count > 0;
    // Only three are shown, and the lines to change matter most.
    for (size_t i = fix->site_count; i-- > 0;)
        if (fix->sites[i].part != SITE_COSTS) finding_add_site(heir, fix->sites[i]);
    for (size_t i = 0; i < fix->site_count; i++) finding_add_site(heir, fix->sites[i]);
    for (size_t i = 0; i < own_count; i++) finding_add_site(heir, own[i]);
    heir->fix = fix->cause;
    heir->saving_bytes = fix->saving_bytes;
    heir->evidence.fix = fix->evidence.words;
    heir->evidence.library = fix->evidence.library;
    heir->evidence.clues = fix->evidence.clues;
    heir->evidence.parts = fix->evidence.parts;
    remove_finding(a, fix);
}

// Waste comes before a trade, and then what fits. Among trades that fit, the least invasive does.
static int64_t merit_of(const finding *f) {
    bool is_large = f->saving_bytes > f->evidence.held_bytes / 100 * LARGE_WASTE_PERCENT;
    if (!f->is_trade_off && (f->fits != FITS_NOT || is_large))
        return 2 * PROFILE_MAX_NS + f->saving_bytes;
    return f->fits == FITS_SURELY ? PROFILE_MAX_NS : f->saving_bytes;
}

bool memory_use_has_waste_of(const analysis *a, int64_t size_bytes) {
    for (const finding *f = a->findings.at; f < a->findings.at + a->findings.count; f++)
        if (f->evidence.shape == SHAPE_TENSORS && !f->is_trade_off && f->saving_bytes >= size_bytes)
            return true;
    return false;
}

finding *memory_use_explain(analysis *a, finding *failure) {
    finding *best = NULL;
    for (finding *f = a->findings.at; f < a->findings.at + a->findings.count; f++)
        if (!strcmp(f->kind, "memory_use") && (!best || merit_of(f) > merit_of(best))) best = f;
    if (!best) return NULL;
    failure->fits = best->fits;
    size_t count = 0;
    for (finding *f = a->findings.at; f < a->findings.at + a->findings.count; f++)
        if (f != best && f->is_trade_off && f->fits > FITS_NOT && count < FINDING_MAX_OTHERS)
            failure->evidence.others[count++] = f->evidence.words;
    take_over(a, failure, best);
    return failure - (best < failure);
}

// The layers of a model can look like steps, as it is built or in a first pass that fails.
static bool is_set_up(const analysis *a, const finding *leak) {
    if (!a->tensors.all.count) return false;
    if (a->tensors.refusal && a->tensors.steps.count == 1 && a->tensors.has_model) return true;
    int64_t since_ns = a->p->calls.at[a->steps.starts.at[0]].start_ns, weights_bytes = 0;
    const tensor_list *all = &a->tensors.all;
    for (size_t i = tensors_born_by(&a->tensors, a->p, since_ns); i < all->count; i++)
        if (all->at[i].role == HOLDS_WEIGHTS) weights_bytes += all->at[i].size_bytes;
    // Models that are built again and again do leak.
    uint32_t last = (uint32_t)all->count;
    while (last && all->at[last - 1].role != HOLDS_WEIGHTS) last--;
    return weights_bytes > leak->saving_bytes / 2 && last <= a->tensors.steps.at[0].model;
}

void memory_use_merge_leak(analysis *a) {
    finding *leak = NULL, *pile = NULL;
    for (finding *f = a->findings.at; f < a->findings.at + a->findings.count; f++) {
        if (f->evidence.shape == SHAPE_GROWTH && f->evidence.memory == MEMORY_DEVICE) leak = f;
        if (f->evidence.is_pile && (!pile || f->saving_bytes > pile->saving_bytes)) pile = f;
    }
    if (leak && (pile ? a->tensors.refusal != 0 : is_set_up(a, leak)))
        remove_finding(a, leak);
    else if (leak && pile)
        take_over(a, leak, pile);
}
