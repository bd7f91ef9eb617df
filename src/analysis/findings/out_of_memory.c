// out_of_memory: the last allocation that the driver refused for want of memory. Its site comes
// first, followed by those that held memory at that moment.
#include "analysis/findings/search.h"
#include "base/numbers.h"
#include "base/units.h"

enum { CUDA_OUT_OF_MEMORY = 2 };

// Frameworks empty their caches and try again, and some probe for what will fit.
static bool was_survived(const profile *p, const block_row *failed) {
    if (profile_run(p)->ended && !profile_run(p)->exit_status) return true;
    for (const block_row *block = failed + 1; block < p->blocks.at + p->blocks.count; block++)
        if (block->process == failed->process && block->memory == failed->memory &&
            block->fate != BLOCK_FAILED && block->size_bytes >= failed->size_bytes)
            return true;
    return false;
}

static const advice_table advice = {
    "Free or shrink the largest of these, or work in smaller pieces. `nostall memory` lists "
    "them all.",
    [FRAMEWORK_PYTORCH] =
        "Use a smaller batch, or activation checkpointing. If PyTorch reserves far "
        "more than it uses, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
    [FRAMEWORK_JAX] =
        "Use a smaller batch, or jax.checkpoint. If the GPU is shared, set "
        "XLA_PYTHON_CLIENT_PREALLOCATE=false.",
};

static void describe(const search *s, finding *f, const block_row *failed, int64_t held_bytes,
                     unsigned frameworks) {
    int64_t capacity_bytes = s->p->devices.at[failed->device].memory_bytes;
    bool on_device = failed->memory == MEMORY_DEVICE && capacity_bytes;
    bool survived = was_survived(s->p, failed);
    f->cause = survived ? "survived" : "fatal";
    SET_TEXT(f->title, "Out of %s memory%s", memory_names[failed->memory],
             survived ? ", though the program went on" : "");
    SET_TEXT(f->detail,
             "%s asked for %s at %s, when the program held %s%s%s. Allocations failed %s.",
             sites_call_name(&s->a->sites, s->p, &s->p->calls.at[failed->call]),
             size_text(failed->size_bytes).text, duration_text(failed->start_ns).text,
             size_text(held_bytes).text, on_device ? " of the GPU's " : "",
             on_device ? size_text(capacity_bytes).text : "", times_text(f->count).text);
    if (!failed->size_bytes) {
        SET_TEXT(
            f->detail,
            "%s was refused at %s; the trace does not say for how much. Allocations failed %s.",
            sites_call_name(&s->a->sites, s->p, &s->p->calls.at[failed->call]),
            duration_text(failed->start_ns).text, times_text(f->count).text);
        on_device = false;
    }
    if (on_device && failed->size_bytes > capacity_bytes)
        SET_TEXT(f->advice,
                 "That is more than the whole GPU has. Check the size, or work in pieces.");
    else if (on_device && held_bytes + failed->size_bytes < capacity_bytes / 10 * 9)
        SET_TEXT(f->advice,
                 "That should have fitted, so another program probably holds the rest. "
                 "Check with nvidia-smi.");
    else if (frameworks & (frameworks - 1))
        SET_TEXT(f->advice,
                 "Several libraries each keep a pool, and none gives idle memory to another. "
                 "Empty the one that is done, with torch.cuda.empty_cache() or "
                 "cupy.get_default_memory_pool().free_all_blocks().");
    else
        search_advise(s, f, advice);
}

// Adds the sites that held most, and gives the frameworks among them as bits.
static unsigned add_holders(const search *s, finding *f, const holder_list *holders) {
    unsigned frameworks = 0;
    for (const memory_holder *h = holders->at; h < holders->at + holders->count; h++) {
        const stack_site *site = &s->a->sites.of_stack.at[h->stack];
        if (h->size_bytes < holders->at[0].size_bytes / 50) continue;
        if (site->framework) frameworks |= 1U << site->framework;
        if (f->site_count < FINDING_MAX_SITES)
            f->sites[f->site_count++] =
                (finding_site){h->key, site->library, h->blocks, 0, h->size_bytes, false};
    }
    return frameworks;
}

// A refusal is recorded again by each tracked resource that it passes through on its way out.
static bool repeats_refusal(const profile *p, const pool_block_row *block,
                            const pool_block_row *earlier) {
    return earlier && p->pools.at[block->pool].layer == LAYER_TRACKED &&
           block->pool != earlier->pool && block->thread == earlier->thread &&
           block->size_bytes == earlier->size_bytes;
}

// A pool may refuse without asking the driver, and an imported trace may not show that it asked.
static status find_in_pools(search *s) {
    const profile *p = s->p;
    const pool_block_row *failed = NULL;
    bool survived = false;
    EACH_ROW(block, &p->pool_blocks) {
        survived |=
            failed && block->pool == failed->pool && block->size_bytes >= failed->size_bytes;
        if (block->fate != BLOCK_FAILED || !intervals_contain(&s->a->window, block->start_ns) ||
            repeats_refusal(p, block, failed))
            continue;
        failed = block;
        survived = false;
        s->draft.count++;
    }
    if (!failed) return STATUS_OK;
    pool_level_row held = {0};
    EACH_ROW(level, &p->pool_levels)
        if (level->pool == failed->pool && level->start_ns <= failed->start_ns) held = *level;
    s->draft.path = s->a->paths.of_range.at[failed->range];
    search_charge(s, failed->stack, 0, 0, failed->size_bytes);
    finding *f;
    TRY(search_keep(s, &f));
    f->refused_pool_block = ROW_NUMBER(&p->pool_blocks, failed);
    const pool_row *pool = &p->pools.at[failed->pool];
    f->cause = survived ? "survived" : "fatal";
    SET_TEXT(f->title, "Out of %s memory%s", memory_names[pool->memory],
             survived ? ", though the program went on" : "");
    char reserved[64] = "";
    if (pool->layer == LAYER_POOL)
        SET_TEXT(reserved, " and %s reserved", size_text(held.reserved_bytes).text);
    SET_TEXT(f->detail,
             "%.80s could not allocate %s at %s, with %s in use%s. Allocations failed %s.",
             profile_text(p, pool->name), size_text(failed->size_bytes).text,
             duration_text(failed->start_ns).text, size_text(held.used_bytes).text, reserved,
             times_text(f->count).text);
    search_advise(s, f, advice);
    holder_list holders = {0};
    status result = pool_holders(&holders, p, failed->pool, failed->start_ns, NULL, &s->a->sites);
    add_holders(s, f, &holders);
    vec_free(&holders);
    return result;
}

status find_out_of_memory(search *s) {
    const analysis *a = s->a;
    const block_row *failed = NULL;
    EACH_ROW(block, &s->p->blocks) {
        if (block->fate != BLOCK_FAILED ||
            s->p->calls.at[block->call].result != CUDA_OUT_OF_MEMORY ||
            !search_covers(s, block->call))
            continue;
        failed = block;
        s->draft.count++;
    }
    if (!failed) return find_in_pools(s);
    const call_row *call = &s->p->calls.at[failed->call];
    s->draft.path = a->paths.of_range.at[call->range];
    search_charge(s, call->stack, failed->call, 0, failed->size_bytes);
    finding *f;
    TRY(search_keep(s, &f));
    f->refused_block = ROW_NUMBER(&s->p->blocks, failed);

    holder_list holders = {0};
    memory_moment moment = {failed->memory, a->memory.gpu_of_device.at[failed->device],
                            failed->start_ns};
    status result = memory_holders(&holders, &a->memory, s->p, moment, NULL, &a->sites);
    int64_t held_bytes = 0;
    unsigned frameworks = search_framework(s) ? 1U << search_framework(s) : 0;
    frameworks |= add_holders(s, f, &holders);
    for (size_t i = 0; i < holders.count; i++) held_bytes += holders.at[i].size_bytes;
    vec_free(&holders);
    describe(s, f, failed, held_bytes, frameworks);
    return result;
}
