// A call that has no operator is taken to be like the recorded one that came next last time, if the
// two have one stack and one kernel. Otherwise the search starts again from a recorded call that
// has. So layers that launch the very same kernels are told apart only by their order.
#include "analysis/measure/operators.h"

#include "base/hash.h"
#include "base/text.h"

typedef struct {
    operator_table *table;
    const profile *p;
    const wait_table *waits;
    VEC(uint32_t) successors; // by row of operator_calls: its thread's next
    VEC(uint32_t) last_rows;  // by thread
    map pairs;                // by the keys of a call and the one before, to a row
    map singles;              // by a call's key, to a row
    VEC(uint64_t) last_keys;  // by thread
} carrier;

static uint64_t key_of(const carrier *c, uint32_t call) {
    const profile *p = c->p;
    uint32_t kernel = p->work.at[c->waits->of_call.at[call].work].kernel;
    return map_key(p->calls.at[call].stack, p->kernels.at[kernel].name);
}

static uint64_t key_of_pair(uint64_t first, uint64_t second) {
    return hash_mix(hash_mix(0, first), second);
}

// A recorded call is known by its own key, and better by that of the call before it as well. Of
// several that are alike the first is kept, since layers are gone through in order.
static status learn(carrier *c) {
    const profile *p = c->p;
    EACH_ROW(row, &p->operator_calls)
        c->table->sources.at[row->call] = ROW_NUMBER(&p->operator_calls, row);
    for (uint32_t i = 1; i < p->calls.count; i++) {
        if (!c->waits->of_call.at[i].work) continue;
        uint32_t thread = p->calls.at[i].thread, row = c->table->sources.at[i];
        uint64_t key = key_of(c, i), pair = key_of_pair(c->last_keys.at[thread], key);
        if (row && !map_get(&c->singles, key)) TRY(map_put(&c->singles, key, row));
        if (row && !map_get(&c->pairs, pair)) TRY(map_put(&c->pairs, pair, row));
        if (row && c->last_rows.at[thread]) c->successors.at[c->last_rows.at[thread]] = row;
        c->last_rows.at[thread] = row;
        c->last_keys.at[thread] = key;
    }
    return STATUS_OK;
}

// Where a watch ended, what follows is what followed the same call on an earlier step.
static status close_loops(carrier *c) {
    const profile *p = c->p;
    map earlier = {0};
    status result = STATUS_OK;
    for (uint32_t i = 1; i < p->operator_calls.count && result == STATUS_OK; i++) {
        const operator_call_row *row = &p->operator_calls.at[i];
        uint64_t key = key_of_pair(key_of(c, row->call), map_key(row->operator, row->begun));
        if (c->successors.at[i])
            result = map_put(&earlier, key, c->successors.at[i]);
        else
            c->successors.at[i] = map_get(&earlier, key);
    }
    map_free(&earlier);
    return result;
}

static void carry_over(carrier *c) {
    const profile *p = c->p;
    memset(c->last_rows.at, 0, c->last_rows.count * sizeof *c->last_rows.at);
    for (uint32_t i = 1; i < p->calls.count; i++) {
        if (!c->waits->of_call.at[i].work) continue;
        uint32_t thread = p->calls.at[i].thread, *row = &c->table->sources.at[i];
        uint32_t next = c->successors.at[c->last_rows.at[thread]];
        uint64_t key = key_of(c, i);
        if (!*row && next && key_of(c, p->operator_calls.at[next].call) == key) *row = next;
        if (!*row) *row = map_get(&c->pairs, key_of_pair(c->last_keys.at[thread], key));
        if (!*row) *row = map_get(&c->singles, key);
        c->last_rows.at[thread] = *row;
        c->last_keys.at[thread] = key;
    }
}

static status carry_all(carrier *c) {
    TRY(vec_resize(&c->table->sources, c->p->calls.count));
    TRY(vec_resize(&c->successors, c->p->operator_calls.count));
    TRY(vec_resize(&c->last_rows, c->p->threads.count));
    TRY(vec_resize(&c->last_keys, c->p->threads.count));
    TRY(learn(c));
    TRY(close_loops(c));
    carry_over(c);
    return STATUS_OK;
}

static bool is_builtin(const profile *p, matcher *known, uint32_t number) {
    return matcher_has_role(known, matcher_name(known, CLUE_RANGE, p->operators.at[number].name),
                            ROLE_OPERATOR);
}

// A function of the user's with a backward pass of its own is an operator too, but those that it
// calls say more. So do those that are run again in the backward pass, in a module.
static operator_facts facts_of(const operator_table *table, const profile *p, matcher *known,
                               const operator_row *row) {
    operator_facts facts = table->facts.at[row->parent];
    uint32_t called = facts.called;
    if (row->forward) {
        called = row->forward;
        facts.forward_stack = p->operators.at[called].stack;
    } else if (row->module || (!facts.forward_stack && !is_builtin(p, known, called))) {
        called = ROW_NUMBER(&p->operators, row);
        facts.forward_stack = 0;
    }
    facts.is_backward |= row->is_backward;
    facts.clues = matcher_union(known, facts.clues, matcher_name(known, CLUE_RANGE, row->name));
    if (called == facts.called) return facts;
    facts.called = called;
    clue_set name = matcher_name(known, CLUE_RANGE, p->operators.at[called].name);
    clue_set inputs = matcher_name(known, CLUE_INPUTS, p->operators.at[called].inputs);
    clue_set module = matcher_name(known, CLUE_MODULE, p->operators.at[called].module);
    facts.clues = matcher_union(known, matcher_union(known, facts.clues, module),
                                matcher_union(known, name, inputs));
    return facts;
}

// The lines that a compiler fused into a backward kernel say more than the call of the compiled
// code.
static status mark_fused(operator_table *table, const profile *p) {
    TRY(vec_resize(&table->is_fused, p->stacks.count));
    EACH_ROW(stack, &p->stacks)
        table->is_fused.at[ROW_NUMBER(&p->stacks, stack)] =
            table->is_fused.at[stack->parent] || frame_is_fused(&p->frames.at[stack->frame]);
    return STATUS_OK;
}

static void describe_instructions(operator_table *table, const profile *p, matcher *known) {
    EACH_ROW(instruction, &p->instructions) {
        operator_facts *facts = &table->facts.at[instruction->operator];
        if (!instruction->operator) continue;
        facts->forward_stack = p->operators.at[instruction->operator].stack;
        facts->clues = matcher_union(known, facts->clues,
                                     matcher_name(known, CLUE_FUSED, instruction->contents));
    }
}

status operators_measure(operator_table *table, const profile *p, const site_table *sites,
                         const wait_table *waits) {
    if (p->operator_calls.count == 1 && p->instructions.count == 1) return STATUS_OK;
    TRY(mark_fused(table, p));
    TRY(vec_resize(&table->facts, p->operators.count));
    EACH_ROW(row, &p->operators)
        table->facts.at[ROW_NUMBER(&p->operators, row)] = facts_of(table, p, sites->known, row);
    describe_instructions(table, p, sites->known);
    if (p->operator_calls.count == 1) return STATUS_OK;
    carrier c = {.table = table, .p = p, .waits = waits};
    status result = carry_all(&c);
    vec_free(&c.successors);
    vec_free(&c.last_rows);
    vec_free(&c.last_keys);
    map_free(&c.pairs);
    map_free(&c.singles);
    return result;
}

void operators_free(operator_table *table) {
    vec_free(&table->sources);
    vec_free(&table->facts);
    vec_free(&table->is_fused);
    map_free(&table->homes);
}

clue_set operators_clues_of(const operator_table *table, const profile *p, matcher *known,
                            const work_row *work) {
    operator_facts facts = operators_facts_of(table, p, work);
    clue_set own =
        matcher_call(known, &p->calls.at[work_origin(work)], p->kernels.at[work->kernel].name);
    return matcher_union(known, matcher_union(known, own, facts.clues),
                         matcher_stack(known, facts.forward_stack));
}

static operator_share share_of_instruction(const profile *p, const work_row *work) {
    const instruction_row *instruction = &p->instructions.at[work->instruction];
    operator_share share = {
        {(double)instruction->operations, .size_bytes = (double)instruction->size_bytes},
        !instruction->collective && (instruction->operations || instruction->size_bytes),
        !p->programs.at[instruction->program].is_guessed,
        0};
    SET_TEXT(share.work.type, "%s", profile_text(p, instruction->type));
    return share;
}

// The innermost operator that has a formula counts, so a bias that is added inside a convolution is
// a pass of its own.
operator_share operators_share_of(const operator_table *table, const profile *p, matcher *known,
                                  const work_row *work) {
    if (work->instruction) return share_of_instruction(p, work);
    const operator_call_row *source = operators_source_of(table, p, work);
    clue_set kernel = matcher_name(known, CLUE_KERNEL, p->kernels.at[work->kernel].name);
    for (uint32_t at = source->operator; at; at = p->operators.at[at].parent) {
        clue_set name = matcher_name(known, CLUE_RANGE, p->operators.at[at].name);
        const known_row *formula =
            matcher_verdict(known, matcher_union(known, name, kernel)).formula;
        if (!formula) continue;
        uint32_t described = formula->fields[FIELD_TAKES] ? table->facts.at[at].called : at;
        operator_work counted =
            shapes_count_work(formula->name, profile_text(p, p->operators.at[described].inputs));
        return (operator_share){counted, counted.operations > 0 || counted.size_bytes > 0,
                                source->call == work_origin(work), at};
    }
    return (operator_share){0};
}
