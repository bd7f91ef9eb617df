// The untyped half of the growable array.
#include "base/vec.h"

#include <malloc.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

// Page faults are otherwise a large part of the time spent on a big profile. The advice covers the
// whole mapping, since splitting it would stop realloc from moving it without a copy.
static void prefer_huge_pages(char *bytes, size_t size_bytes) {
    enum { PAGE_BYTES = 4096, LARGE_BYTES = 32 << 20 };
    size_t lead = (uintptr_t)bytes % PAGE_BYTES;
    if (size_bytes >= LARGE_BYTES)
        madvise(bytes - lead, lead + malloc_usable_size(bytes), MADV_HUGEPAGE);
}

status vec_grow(void *items, size_t *capacity, size_t wanted, size_t item_bytes) {
    size_t next = *capacity + *capacity / 2 + 8;
    if (next < wanted) next = wanted;
    void *old;
    memcpy((void *)&old, items, sizeof old);
    void *grown = reallocarray(old, next, item_bytes);
    if (!grown) return FAIL_NO_MEMORY();
    prefer_huge_pages(grown, next * item_bytes);
    memcpy(items, (void *)&grown, sizeof grown);
    *capacity = next;
    return STATUS_OK;
}

status vec_set_count(void *items, size_t *count, size_t *capacity, size_t wanted,
                     size_t item_bytes) {
    if (!*capacity && wanted) {
        // Fresh pages are zero already, and need not be touched twice.
        char *zeroes = calloc(wanted, item_bytes);
        if (!zeroes) return FAIL_NO_MEMORY();
        prefer_huge_pages(zeroes, wanted * item_bytes);
        memcpy(items, (void *)&zeroes, sizeof zeroes);
        *count = *capacity = wanted;
    }
    if (wanted > *capacity) TRY(vec_grow(items, capacity, wanted, item_bytes));
    if (wanted > *count) {
        char *bytes;
        memcpy((void *)&bytes, items, sizeof bytes);
        memset(bytes + *count * item_bytes, 0, (wanted - *count) * item_bytes);
    }
    *count = wanted;
    return STATUS_OK;
}
