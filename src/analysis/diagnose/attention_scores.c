// A compiler interleaves layers and passes as it likes, so the order of its kernels says nothing.
// Scores are known by their shape: a batched product makes it from smaller operands, an exponential
// is taken of it, and another batched product reads it.
#include "analysis/diagnose/attention_scores.h"

#include <string.h>

#include "analysis/diagnose/faster_kernels.h"
#include "base/hash.h"

enum { IS_MADE = 1, IS_EXPONENTIATED = 2, IS_READ = 4, IS_SCORES = 7 };

// The same however the batch and the heads are split, and whichever way round the matrices are.
static uint64_t key_of(const instruction_row *one, const char *text) {
    tensor_shape shape = shapes_read_tensor(text);
    if (shape.count < 3) return 0;
    int64_t rows = shape.sizes[shape.count - 2], columns = shape.sizes[shape.count - 1];
    uint64_t matrix = map_key((uint32_t)min64(rows, columns), (uint32_t)max64(rows, columns));
    return hash_mix(hash_mix(matrix, (uint64_t)shape.elements), one->program);
}

static const char *inputs_of(const profile *p, const instruction_row *one) {
    return profile_text(p, p->operators.at[one->operator].inputs);
}

static status add_use(map *uses, uint64_t key, uint32_t use) {
    return key ? map_put(uses, key, map_get(uses, key) | use) : STATUS_OK;
}

static status note_uses(map *uses, const profile *p, const instruction_row *one, role_set roles) {
    const char *result = profile_text(p, one->shape);
    uint32_t use = (roles_have(roles, ROLE_BATCHED_PRODUCT) ? IS_READ : 0) |
                   (roles_have(roles, ROLE_SOFTMAX) ? IS_EXPONENTIATED : 0);
    bool grows = use & IS_READ;
    for (const char *at = inputs_of(p, one); *at; at = shapes_next_input(at)) {
        grows = grows && shapes_read_tensor(at).elements < shapes_read_tensor(result).elements;
        TRY(add_use(uses, key_of(one, at), use));
    }
    return add_use(uses, key_of(one, result), (use & IS_EXPONENTIATED) | (grows ? IS_MADE : 0));
}

static bool has_scores(const map *uses, const instruction_row *one, const char *tensors) {
    for (; *tensors; tensors = shapes_next_input(tensors))
        if (map_get(uses, key_of(one, tensors)) == IS_SCORES) return true;
    return false;
}

status attention_scores_mark_instructions(instruction_marks *marks, const search *s) {
    const profile *p = s->p;
    TRY(vec_resize(marks, p->instructions.count));
    map uses = {0};
    status result = STATUS_OK;
    for (size_t i = 1; i < marks->count && result == STATUS_OK; i++) {
        const instruction_row *one = &p->instructions.at[i];
        clue_set clues = s->a->operators.facts.at[one->operator].clues;
        result = note_uses(&uses, p, one, matcher_verdict(s->a->sites.known, clues).roles);
    }
    EACH_ROW(one, &p->instructions)
        marks->at[ROW_NUMBER(&p->instructions, one)] =
            has_scores(&uses, one, inputs_of(p, one)) ||
            has_scores(&uses, one, profile_text(p, one->shape));
    map_free(&uses);
    return result;
}
