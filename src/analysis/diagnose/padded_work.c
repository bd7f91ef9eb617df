// slow_kernel, where every batch of tokens is padded far beyond its longest row. A kernel shrinks
// with the width if its operator's first matrix has a row for each token. So the optimiser and the
// steps of a generation stay as they are. Attention's scores shrink more than is promised.
#include <math.h>

#include "analysis/diagnose/faster_kernels.h"
#include "analysis/measure/padding.h"

typedef struct {
    search *s;
    map lookups, token_counts; // of tokens: all that are looked up, and those that are padded
    VEC(double) shares;        // by process: the part of the width that is needed, or 0
    VEC(int64_t) weight_bytes; // by operator: or UNPADDED
} trimmer;

enum { UNPADDED = -1 };

static int64_t weight_bytes_of(const trimmer *t, const char *inputs) {
    tensor_shape first = {0};
    int64_t size_bytes = 0;
    for (; *inputs; inputs = shapes_next_input(inputs)) {
        tensor_shape shape = shapes_read_tensor(inputs);
        if (first.count < 2)
            first = shape;
        else if (shape.count == 2 && shape.elements != first.elements)
            size_bytes += shape.size_bytes;
    }
    return padding_shapes(&first, &t->token_counts) ? size_bytes : UNPADDED;
}

// Tokens are looked up in a table. Other padded rows, such as the labels of CTC, shape no layer.
static status list_lookups(const profile *p, map *counts) {
    EACH_ROW(row, &p->operators) {
        const char *inputs = profile_text(p, row->inputs);
        tensor_shape tokens = shapes_read_tensor(shapes_next_input(inputs));
        if (shapes_read_tensor(inputs).count == 2 && tokens.count == 2 && *tokens.type == 'i')
            TRY(map_put(counts, (uint64_t)tokens.elements, 1));
    }
    return STATUS_OK;
}

static status survey(trimmer *t) {
    const profile *p = t->s->p;
    TRY(vec_resize(&t->shares, p->processes.count));
    for (uint32_t i = 1; i < p->processes.count; i++) t->shares.at[i] = padding_needed_share(p, i);
    TRY(list_lookups(p, &t->lookups));
    EACH_ROW(mask, &p->masks) {
        int64_t tokens = padding_tokens_of(p, &t->s->a->waits, mask);
        if (map_get(&t->lookups, (uint64_t)tokens) && t->shares.at[mask->process] > 0)
            TRY(map_put(&t->token_counts, (uint64_t)tokens, 1));
    }
    return STATUS_OK;
}

// A graph needs its shapes to stay as they are.
static status trim(trimmer *t) {
    search *s = t->s;
    const profile *p = s->p;
    TRY(survey(t));
    if (!t->token_counts.count) return STATUS_OK;
    TRY(vec_resize(&t->weight_bytes, p->operators.count));
    for (size_t i = 0; i < p->operators.count; i++)
        t->weight_bytes.at[i] = weight_bytes_of(t, profile_text(p, p->operators.at[i].inputs));
    EACH_ROW(work, &p->work) {
        const call_row *call = &p->calls.at[work->call];
        double share = t->shares.at[process_of_caller(p, work->call)];
        int64_t weight_bytes =
            t->weight_bytes.at[operators_facts_of(&s->a->operators, p, work).called];
        if (share <= 0 || weight_bytes == UNPADDED || work->graph_node ||
            !kernel_is_open(s, work) || sites_has_role(&s->a->sites, call->stack, ROLE_OPTIMISING))
            continue;
        double least_ns = fmax(kernel_moving_ns(s, work, (double)weight_bytes), SHORTEST_FAST_NS);
        int64_t left_ns = (int64_t)fmax((double)kernel_length_ns(work) * share, least_ns);
        if (left_ns < kernel_length_ns(work)) TRY(kernel_speed_up(s, work, left_ns, false));
    }
    return kernels_conclude(s, "padding", NULL);
}

status find_padding(search *s, const candidate *c) {
    (void)c;
    if (s->p->masks.count == 1) return STATUS_OK;
    trimmer t = {.s = s};
    status result = trim(&t);
    map_free(&t.lookups);
    map_free(&t.token_counts);
    vec_free(&t.shares);
    vec_free(&t.weight_bytes);
    return result;
}
