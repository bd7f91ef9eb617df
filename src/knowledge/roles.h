// The parts that a library's code can play. The analysis acts on a role, and the files in
// libraries/ say which frames, ranges and kernels have it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// With the name that the files use.
#define ROLES(X)                                                                                   \
    X(ROLE_TUNING, "tuning")             /* times a library's own kernels, to choose among them */ \
    X(ROLE_GIVING_WAY, "giving_way")     /* a tuner that takes no more memory than is free */      \
    X(ROLE_COLLECTIVE, "collective")     /* a kernel that communicates between GPUs */             \
    X(ROLE_STEP, "step")                 /* a range that a profiler or server calls a step */      \
    X(ROLE_ONCE_A_STEP, "once_a_step")   /* code or a range that each step goes through once */    \
    X(ROLE_EPOCH_LOOP, "epoch_loop")     /* the first line of a loop around the steps */           \
    X(ROLE_STEP_LOOP, "step_loop")       /* the first line of a loop over steps */                 \
    X(ROLE_LAYER_LOOP, "layer_loop")     /* a loop over a model's layers */                        \
    X(ROLE_ITERATING, "iterating")       /* a line that loops with no loop in its text */          \
    X(ROLE_MODEL, "model")               /* a call of a model, which no step lies inside */        \
    X(ROLE_COMPILED_RUN, "compiled_run") /* a range around one run of a compiled function */       \
    X(ROLE_COMPILING, "compiling")       /* traces, compiles or loads code */                      \
    X(ROLE_IMPORTING, "importing")       /* imports a module of the language */                    \
    X(ROLE_LOADING, "loading")           /* gets a batch from a data loader */                     \
    X(ROLE_FETCHING, "fetching")         /* makes a batch, in a worker */                          \
    X(ROLE_AWAITING_WORKERS, "awaiting_workers")       /* for a batch that none has finished */    \
    X(ROLE_RECEIVING_BATCH, "receiving_batch")         /* a finished one, from a worker */         \
    X(ROLE_RESUMING_WORKERS, "resuming_workers")       /* lasting ones, for another epoch */       \
    X(ROLE_RESTARTING_WORKERS, "restarting_workers")   /* starts or ends them */                   \
    X(ROLE_EMPTYING_CACHE, "emptying_cache")           /* on the program's request */              \
    X(ROLE_RETRYING_ALLOCATION, "retrying_allocation") /* empties a cache for want of memory */    \
    X(ROLE_GROWING_POOL, "growing_pool") /* allocates for a pool, and not for its user */          \
    X(ROLE_OWN_MEMORY, "own_memory")     /* allocates for itself, whichever library called it */   \
    X(ROLE_NESTED_OPERATOR, "nested_operator") /* a range that others of its like may enclose */   \
    X(ROLE_GROUPING, "grouping")               /* a range that says less than the one around it */ \
    X(ROLE_READING_VALUE, "reading_value")     /* brings one number to the host */                 \
    X(ROLE_SIZING_RESULT, "sizing_result")     /* waits to learn how large a result is */          \
    X(ROLE_LISTENING, "listening") /* a server or a prompt that waits for its next request */      \
    X(ROLE_SYNCHRONIZING, "synchronizing") /* waits because the program asked it to */             \
    X(ROLE_TRAINING, "training")           /* computes gradients, or updates a model by them */    \
    X(ROLE_BACKWARD, "backward")           /* goes back through the operations of a step */        \
    X(ROLE_OPTIMISING, "optimising")       /* updates a model, or prepares its gradients */        \
    X(ROLE_CLOSURE, "closure")             /* a whole step, which an optimiser was given to run */ \
    X(ROLE_EVALUATING, "evaluating")       /* a trainer's loop over held-out data */               \
    X(ROLE_OPERATOR, "operator")           /* a frame or range that is a framework's operator */   \
    X(ROLE_MEMORY_PASS, "memory_pass")     /* a kernel that does little with each element */       \
    X(ROLE_SOFTMAX, "softmax")             /* a kernel for one, in the forward pass */             \
    X(ROLE_BATCHED_PRODUCT, "batched_product") /* of two batches of matrices */                    \
    X(ROLE_JOINING, "joining")                 /* copies several arrays into a new one */          \
    X(ROLE_INSPECTING, "inspecting")           /* a line that only asserts or shows a value */     \
    X(ROLE_TESTING, "testing")                 /* a line that branches on a comparison */          \
    X(ROLE_REDUCING, "reducing")               /* a line that takes a sum, a norm or the like */   \
    X(ROLE_DISPATCHING, "dispatching")     /* upkeep between launches, which a graph leaves out */ \
    X(ROLE_OUTSIDE_GRAPH, "outside_graph") /* what the library's own CUDA graphs leave out */      \
    X(ROLE_MAKING_WEIGHTS, "making_weights")     /* builds, loads, moves or converts a model */    \
    X(ROLE_MAKING_GRADIENTS, "making_gradients") /* allocates buckets for them */                  \
    X(ROLE_MAKING_STATE, "making_state")         /* sets an optimiser up */                        \
    X(ROLE_UPDATING, "updating")                 /* an optimiser's passes, which keep nothing */   \
    X(ROLE_RESTORING, "restoring")         /* reads a checkpoint, or copies a model's state */     \
    X(ROLE_CACHING, "caching")             /* keeps keys and values */                             \
    X(ROLE_WORKSPACE, "workspace")         /* allocates a library's scratch */                     \
    X(ROLE_COMMUNICATING, "communicating") /* allocates buffers for collectives */                 \
    X(ROLE_CUSTOM_NODE, "custom_node")     /* one node of the graph with many operators inside */  \
    X(ROLE_SCORING, "scoring")             /* takes a softmax */                                   \
    X(ROLE_CREATING, "creating")           /* makes or uploads an array, and computes nothing */   \
    X(ROLE_STORING, "storing")             /* puts its result where it outlasts the step */        \
    X(ROLE_PAIRING, "pairing")             /* multiplies batches of matrices */                    \
    X(ROLE_ADAPTING, "adapting") /* runs a model whose own weights are frozen under adapters */    \
    X(ROLE_PRETRAINED, "pretrained")         /* a model that people load with its weights */       \
    X(ROLE_LOSS, "loss")                     /* a loss over classes */                             \
    X(ROLE_PROJECTING, "projecting")         /* a line that makes logits */                        \
    X(ROLE_MEANT_TO_TRAIN, "meant_to_train") /* a backward pass is still to come */                \
    X(ROLE_MATRIX_PRODUCT, "matrix_product") /* a kernel for a matrix product or convolution */

typedef enum {
#define X(role, name) role,
    ROLES(X)
#undef X
        ROLE_COUNT,
} role;

typedef uint64_t role_set;
_Static_assert(ROLE_COUNT <= 64, "a role_set has a bit for each role");

// What a program would compute even if it never looked at the result.
#define REAL_WORK_ROLES                                         \
    ((role_set)1 << ROLE_MODEL | (role_set)1 << ROLE_TRAINING | \
     (role_set)1 << ROLE_MATRIX_PRODUCT | (role_set)1 << ROLE_COMPILED_RUN)

static inline bool roles_have(role_set roles, role wanted) {
    return roles >> wanted & 1;
}
