// An update takes either one weight, which is known by its shape, or a list of them, which is
// recorded as their elements and their number: f32[29222]x2.
#include "analysis/measure/updates.h"

#include "analysis/measure/shapes.h"

// Some of the small gradients may not have been followed.
enum { SPARE_ONE_IN = 8 };

// The functions of the outermost and the innermost frame of an optimiser's in a stack.
typedef struct {
    uint32_t outer, inner;
} optimiser_functions;

static bool takes_unused(update_query query, const char *inputs, bool is_optimisers) {
    tensor_shape shape = shapes_read_tensor(inputs);
    bool is_list = memmem(inputs, strcspn(inputs, " "), "]x", 2);
    if ((is_list || is_optimisers) &&
        shape.size_bytes > query.used_bytes + query.used_bytes / SPARE_ONE_IN)
        return true;
    return !is_list && shape.count && map_get(query.unused_shapes, shapes_key(&shape));
}

bool updates_reach_unused(const profile *p, const site_table *sites, update_query query) {
    EACH_ROW(row, &p->operator_calls) {
        const call_row *call = &p->calls.at[row->call];
        role_set roles = sites_roles_of(sites, call->stack);
        bool is_optimisers = roles_have(roles, ROLE_OPTIMISING) && !roles_have(roles, ROLE_CLOSURE);
        if (call->start_ns < query.since_ns || roles_have(roles, ROLE_MODEL) ||
            (roles_have(roles, ROLE_BACKWARD) && !is_optimisers))
            continue;
        if (takes_unused(query, profile_text(p, p->operators.at[row->operator].inputs),
                         is_optimisers))
            return true;
    }
    return false;
}

static optimiser_functions functions_in(const profile *p, matcher *known, uint32_t stack) {
    optimiser_functions found = {0};
    for (; stack; stack = p->stacks.at[stack].parent) {
        uint32_t frame = p->stacks.at[stack].frame;
        if (!matcher_has_role(known, known->of_frame.at[frame], ROLE_OPTIMISING)) continue;
        found.outer = p->frames.at[frame].function;
        if (!found.inner) found.inner = found.outer;
    }
    return found;
}

bool updates_have_one_optimiser(const profile *p, const site_table *sites, uint32_t state_stack) {
    matcher *known = sites->known;
    optimiser_functions own = functions_in(p, known, state_stack);
    for (uint32_t stack = 1; stack < p->stacks.count; stack++) {
        uint32_t frame = p->stacks.at[stack].frame;
        if (!matcher_has_role(known, known->of_frame.at[frame], ROLE_OPTIMISING)) continue;
        optimiser_functions other = functions_in(p, known, stack);
        if (other.outer == own.outer && other.inner != own.inner && other.inner != own.outer)
            return false;
    }
    return true;
}
