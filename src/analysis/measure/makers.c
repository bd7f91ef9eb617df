// An operator allocates its results and then launches the kernel that fills them. So a block
// belongs to its thread's next launch, whose operator is known.
#include "analysis/measure/makers.h"

static uint32_t forward_operator_of(const tensor_inputs *in, uint32_t call) {
    if (!call) return 0;
    const work_row *work = &in->p->work.at[in->waits->of_call.at[call].work];
    operator_facts facts = operators_facts_of(in->operators, in->p, work);
    bool is_owed = operators_stack_of(in->operators, in->p, work) == facts.forward_stack;
    return facts.forward_stack && is_owed ? facts.called : 0;
}

// Both tables are in order of start, so they are walked together from their ends.
status makers_find(tensor_table *table, const tensor_inputs *in) {
    const profile *p = in->p;
    if (!table->has_backward || !in->operators->sources.count) return STATUS_OK;
    VEC(uint32_t) next_launches = {0}; // by thread
    TRY(vec_resize(&next_launches, p->threads.count));
    uint32_t call = LAST_ROW(&p->calls);
    for (size_t i = table->all.count; i-- > 0;) {
        tensor *t = &table->all.at[i];
        const pool_block_row *block = &p->pool_blocks.at[t->block];
        for (; call && p->calls.at[call].start_ns >= block->start_ns; call--)
            if (in->waits->of_call.at[call].work) next_launches.at[p->calls.at[call].thread] = call;
        uint32_t launch = next_launches.at[block->thread];
        bool is_still_there =
            block->fate != BLOCK_FREED || p->calls.at[launch].start_ns < block->end_ns;
        // Before the detail was kept, the next launch that is left is of some later step.
        if (t->pass == PASS_BACKWARD && !t->is_in_model && is_still_there &&
            block->start_ns >= profile_run(p)->detail_ns)
            t->maker = forward_operator_of(in, launch);
    }
    vec_free(&next_launches);
    return STATUS_OK;
}
