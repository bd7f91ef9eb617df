// The blocks of one framework's pool, in order of birth, each with its role in the program.
// Lifetimes are counted in births, since memory is fullest just after one.
#pragma once

#include "analysis/measure/operators.h"
#include "base/numbers.h"

#define TENSOR_NEVER_DIES UINT32_MAX

// A pool may hand out a block that is so much larger than its tensor.
#define ROUNDING_BYTES MIB

// An operator's own temporaries, and a result that the next one consumes, last no longer.
enum { BRIEF_BIRTHS = 4 };

typedef enum {
    HOLDS_WEIGHTS,
    HOLDS_GRADIENTS,
    HOLDS_STATE,       // an optimiser's
    HOLDS_ACTIVATIONS, // kept for a backward pass
    HOLDS_CACHE,
    HOLDS_INPUTS,
    HOLDS_RESULTS, // of a model, after its call or its backward pass
    HOLDS_DATA,    // any other array that lasts
    HOLDS_TEMPORARIES,
    HOLDS_WORKSPACE,
    HOLDS_UNKNOWN, // small blocks that were not followed, and the pool's rounding
    HOLDS_COUNT,
} tensor_role;

typedef enum { PASS_FORWARD, PASS_BACKWARD, PASS_OPTIMISER } tensor_pass;

typedef struct {
    int64_t size_bytes;
    uint32_t block;
    uint32_t end;    // the first tensor born after its death, or their count, or TENSOR_NEVER_DIES
    uint32_t place;  // the same for all that one stack made in one module
    uint32_t form;   // in `forms`, or 0
    uint32_t weight; // the one that it is, or that it has the size of; plus 1
    uint32_t maker;  // in a backward pass: the forward operator whose node made it, or 0
    uint32_t step;
    uint8_t role; // tensor_role
    uint8_t pass; // tensor_pass: the one that it was born in
    bool is_in_model;
    bool is_form_doubtful;   // it is that of another, and its place makes several of that size
    bool is_weight_doubtful; // `weight` has the right size, but may be another layer's
    bool is_released;        // by a backward pass
    bool is_tuners;          // it lives only while a library times its kernels
    bool gives_way;          // that library would do with less, if less were free
} tensor;

// From the first birth after a backward pass and its optimiser, to the end of the next such. The
// fields are numbers of tensors, and those of a pass that it lacks are its end.
typedef struct {
    uint32_t first, model, backward, optimiser, end;
} tensor_step;

typedef struct {
    tensor_shape shape;
    uint32_t text;           // a string of the profile
    bool is_like_weight;     // and unlike a batch of rows
    bool is_own_square;      // its first two sizes are equal, and the model does not explain that
    bool is_paired;          // they are equal, and a product with no weight makes it
    uint32_t pairing_module; // in which that runs, or 0
} tensor_form;

typedef VEC(tensor) tensor_list;
typedef VEC(tensor_step) tensor_step_list;

typedef struct {
    uint32_t pool;
    tensor_list all;
    tensor_step_list steps;
    VEC(tensor_form) forms;
    uint32_t place_count;
    uint32_t refusal; // the last block that the pool refused, or 0
    bool has_model, has_backward;
} tensor_table;

typedef struct {
    const profile *p;
    const site_table *sites;
    const wait_table *waits;
    const operator_table *operators;
} tensor_inputs;

// If the run ended in that refusal, the table ends there, and what was live then never dies. Call
// tensors_free afterwards, whatever the result.
status tensors_measure(tensor_table *table, const tensor_inputs *in, uint32_t pool,
                       uint32_t refusal);
void tensors_free(tensor_table *table);

tensor_pass tensors_pass_of(role_set roles);

// How many had been born by a moment.
uint32_t tensors_born_by(const tensor_table *table, const profile *p, int64_t time_ns);

// The stack to which it is owed. What a backward pass needs on its way is the forward line's doing.
static inline uint32_t tensor_stack(const profile *p, const tensor *t) {
    return t->maker && t->role == HOLDS_TEMPORARIES ? p->operators.at[t->maker].stack
                                                    : p->pool_blocks.at[t->block].stack;
}

static inline bool tensor_outlives_backward(const tensor_step *step, const tensor *t) {
    return !t->is_released && step->backward < step->optimiser && t->end >= step->optimiser;
}
