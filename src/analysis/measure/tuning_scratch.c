// A block is a tuner's if all the work that was started during its life was a trial. Its own stack
// would not do, since only some blocks have a native one, where every call has.
#include "analysis/measure/tuning_scratch.h"

#include "analysis/measure/intervals.h"

typedef struct {
    interval_set spells; // from one start of real work to the next, where trials lie between
    interval_set trials; // the calls that started them
    interval_set modest; // those of them whose tuner takes no more than is free
} tuning_times;

static status find_times(tuning_times *times, const tensor_inputs *in, uint32_t process) {
    const profile *p = in->p;
    int64_t real_ns = 0;
    bool has_trial = false;
    EACH_ROW(call, &p->calls) {
        if (!call_kind_starts_work(call->kind) || p->threads.at[call->thread].process != process)
            continue;
        bool is_trial = sites_call_is_tuning(in->sites, call);
        if (is_trial) TRY(intervals_add(&times->trials, call->start_ns, call->start_ns + 1));
        if (is_trial && sites_has_role(in->sites, call->stack, ROLE_GIVING_WAY))
            TRY(intervals_add(&times->modest, call->start_ns, call->start_ns + 1));
        if (has_trial && !is_trial) TRY(intervals_add(&times->spells, real_ns, call->start_ns));
        if (!is_trial) real_ns = call->start_ns + 1;
        has_trial = is_trial;
    }
    return STATUS_OK;
}

static bool is_tuners(const tuning_times *times, const pool_block_row *block) {
    size_t at = intervals_after(&times->spells, block->start_ns);
    return block->fate == BLOCK_FREED && at < times->spells.count &&
           times->spells.at[at].start_ns <= block->start_ns &&
           block->end_ns <= times->spells.at[at].end_ns &&
           intervals_meet(&times->trials, block->start_ns, block->end_ns);
}

status tuning_scratch_find(tensor_table *table, const tensor_inputs *in) {
    tuning_times times = {0};
    uint32_t process = in->p->pools.at[table->pool].process;
    status result = table->all.count ? find_times(&times, in, process) : STATUS_OK;
    for (tensor *t = table->all.at; t < table->all.at + table->all.count && !result; t++) {
        const pool_block_row *block = &in->p->pool_blocks.at[t->block];
        t->is_tuners = is_tuners(&times, block);
        t->gives_way =
            t->is_tuners && intervals_meet(&times.modest, block->start_ns, block->end_ns);
    }
    vec_free(&times.modest);
    vec_free(&times.spells);
    vec_free(&times.trials);
    return result;
}
