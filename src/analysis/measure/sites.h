// Reduces stacks to sites: the user's own line, and the library code that the line had reached.
#pragma once

#include "knowledge/matcher.h"

typedef struct {
    uint32_t site;    // the same for all stacks that reach one line of the user's
    uint32_t library; // the innermost library frame inside that line, or 0
    uint32_t api;     // the name of the runtime function, such as cudaFree, or 0
    uint32_t caller;  // the site of the user's line that called this one, or 0
    // The outermost of the GPU's libraries inside that line, which the user chose. Without one it
    // is that of the language.
    const known_row *through;
    // The innermost framework, or NULL if there is none or a library inside it has memory of its
    // own.
    const known_row *allocator;
} stack_site;

// Site 0 is "unknown".
typedef struct {
    VEC(stack_site) of_stack; // filled in for the stacks of every table that has them
    // The same, passing over the lines that a compiler fused. To the host, those are one call.
    VEC(stack_site) of_host_stack;
    VEC(uint32_t) frames;   // by site
    VEC(uint32_t) of_frame; // every line of the user's has a site, whether or not it made a call
    matcher *known;         // which of the knowledge applies
    bool has_compiler;      // some work was run by XLA
} site_table;

status sites_build(site_table *table, const profile *p);
void sites_free(site_table *table);

// Where a stack has no line of the user's, its site is a library's.
bool sites_is_users(const site_table *table, const profile *p, uint32_t site);

static inline role_set sites_roles_of(const site_table *table, uint32_t stack) {
    return matcher_verdict(table->known, matcher_stack(table->known, stack)).roles;
}

static inline bool sites_has_role(const site_table *table, uint32_t stack, role wanted) {
    return roles_have(sites_roles_of(table, stack), wanted);
}

static inline bool sites_call_is_tuning(const site_table *table, const call_row *call) {
    return sites_has_role(table, call->stack, ROLE_TUNING);
}

// Whether work is any tuner's trial.
static inline bool sites_work_is_trial(const site_table *table, const profile *p,
                                       const work_row *work) {
    return work->thunk == THUNK_TRIAL || sites_call_is_tuning(table, &p->calls.at[work->call]);
}

static inline bool sites_call_is_compilers(const site_table *table, const call_row *call) {
    return table->has_compiler && sites_call_is_tuning(table, call);
}

// Whether work is one of the trials by which XLA chooses its kernels.
static inline bool sites_work_is_compilers(const site_table *table, const profile *p,
                                           const work_row *work) {
    return table->has_compiler && sites_work_is_trial(table, p, work);
}

// The name by which the user knows a call: the runtime's, or else the driver's.
const char *sites_call_name(const site_table *table, const profile *p, const call_row *call);
