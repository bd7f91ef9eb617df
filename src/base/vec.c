// The untyped half of the growable array.
#include "base/vec.h"

#include <string.h>

status vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes) {
    size_t next = *capacity + *capacity / 2 + 8;
    if (next < wanted) next = wanted;
    void *old;
    memcpy((void *)&old, items, sizeof old);
    void *grown = reallocarray(old, next, item_bytes);
    if (!grown) return FAIL_NO_MEMORY();
    memcpy(items, (void *)&grown, sizeof grown);
    *capacity = next;
    return STATUS_OK;
}

status vec_set_count(void *items, size_t *count, size_t *capacity, size_t wanted,
                     size_t item_bytes) {
    if (wanted > *capacity) TRY(vec_grow(items, capacity, wanted, item_bytes));
    if (wanted > *count) {
        char *bytes;
        memcpy((void *)&bytes, items, sizeof bytes);
        memset(bytes + *count * item_bytes, 0, (wanted - *count) * item_bytes);
    }
    *count = wanted;
    return STATUS_OK;
}
