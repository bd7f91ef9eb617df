// One batch with a full row is enough to show that the width follows the rows.
#include "analysis/measure/padding.h"

#include "base/numbers.h"
#include "base/sort.h"

// Padding to a multiple of 64 or so leaves less to spare than this.
enum { PADDED_PERMILLE = 750 };

// From the look at an upload to its call takes 2 to 4 us, unless the thread loses its core.
#define LONGEST_LOOK_NS (100 * MICROSECOND_NS)

double padding_needed_share(const profile *p, uint32_t process) {
    int64_t needed_permille = 0;
    EACH_ROW(mask, &p->masks)
        if (mask->process == process)
            needed_permille = max64(needed_permille, mask->needed_permille);
    return needed_permille <= PADDED_PERMILLE ? (double)needed_permille / 1000 : 0;
}

// The recorder reads the rows just before the upload begins, and only where they are of 64 bits.
int64_t padding_tokens_of(const profile *p, const wait_table *waits, const mask_row *mask) {
    for (size_t i = vec_count_up_to(&p->calls, mask->start_ns); i < p->calls.count; i++) {
        const call_row *call = &p->calls.at[i];
        if (call->start_ns > mask->start_ns + LONGEST_LOOK_NS) break;
        if (call->kind == CALL_COPY && p->threads.at[call->thread].process == mask->process)
            return p->work.at[waits->of_call.at[i].work].size_bytes / (int64_t)sizeof(int64_t);
    }
    return 0;
}

bool padding_shapes(const tensor_shape *shape, const map *token_counts) {
    const int64_t *sizes = shape->sizes;
    if (shape->count == 2) return map_get(token_counts, (uint64_t)sizes[0]);
    return (shape->count > 2 && map_get(token_counts, (uint64_t)(sizes[0] * sizes[1]))) ||
           (shape->count > 3 && map_get(token_counts, (uint64_t)(sizes[0] * sizes[2])));
}
