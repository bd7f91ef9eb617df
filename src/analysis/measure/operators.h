// Which operator, module and forward line each piece of work belongs to. They are recorded on a few
// steps only, and carried over to the others by position. XLA's work has them from its instruction.
#pragma once

#include "analysis/measure/shapes.h"
#include "analysis/measure/sites.h"
#include "analysis/measure/waits.h"

// What follows from an operator and those around it.
typedef struct {
    uint32_t called; // the operator that the program called; in the backward pass, the forward one
    uint32_t forward_stack; // in the backward pass, or 0
    clue_set clues;         // the names of all of them, and the inputs and module of `called`
    bool is_backward;
} operator_facts;

// All are empty for a profile with no operators.
typedef struct {
    VEC(uint32_t) sources; // by call: the row of operator_calls that is it, or that it is like
    VEC(operator_facts) facts;
    VEC(uint8_t) is_fused; // by stack
    map homes;             // by the class of a module: see modules.c
} operator_table;

status operators_measure(operator_table *table, const profile *p, const site_table *sites,
                         const wait_table *waits);
void operators_free(operator_table *table);

static inline const operator_call_row *operators_source_of(const operator_table *table,
                                                           const profile *p, const work_row *work) {
    return &p->operator_calls.at[table->sources.count ? table->sources.at[work_origin(work)] : 0];
}

static inline operator_facts operators_facts_of(const operator_table *table, const profile *p,
                                                const work_row *work) {
    uint32_t innermost = work->instruction ? p->instructions.at[work->instruction]
                                                 .operator: operators_source_of(table, p, work)
                                                 ->operator;
    return innermost ? table->facts.at[innermost] : (operator_facts){0};
}

// The module that an operator ran in, as a string of the profile; or 0.
static inline uint32_t operators_module_of(const profile *p, uint32_t number) {
    while (number && !p->operators.at[number].module) number = p->operators.at[number].parent;
    return p->operators.at[number].module;
}

// The stack to which work is owed.
static inline uint32_t operators_stack_of(const operator_table *table, const profile *p,
                                          const work_row *work) {
    uint32_t forward = operators_facts_of(table, p, work).forward_stack;
    uint32_t own = p->calls.at[work_origin(work)].stack;
    return forward && !table->is_fused.at[own] ? forward : own;
}

// All that the knowledge can tell of it.
clue_set operators_clues_of(const operator_table *table, const profile *p, matcher *known,
                            const work_row *work);

// What the operator of a piece of work must do, which may take several such pieces.
typedef struct {
    operator_work work;
    bool is_known;
    bool is_exact;    // it was recorded with this very call, whose shapes it therefore has
    uint32_t counted; // that operator, or 0 for an instruction of XLA's
} operator_share;

operator_share operators_share_of(const operator_table *table, const profile *p, matcher *known,
                                  const work_row *work);
