// A merge sort that moves only the parts of two runs that overlap.
#include "base/sort.h"

#include <stdint.h>
#include <string.h>

#include "base/vec.h"

typedef struct {
    char *items;
    size_t item_bytes;
    VEC(char) spare;
} sorter;

static int64_t key_at(const char *item) {
    int64_t key;
    memcpy(&key, item, sizeof key);
    return key;
}

static status merge(sorter *s, size_t begin, size_t middle, size_t end) {
    size_t size = s->item_bytes;
    const char *right = s->items + middle * size, *right_end = s->items + end * size;
    if (key_at(right - size) <= key_at(right)) return STATUS_OK;
    for (size_t high = middle; begin < high;) {
        size_t probe = begin + (high - begin) / 2;
        if (key_at(s->items + probe * size) <= key_at(right))
            begin = probe + 1;
        else
            high = probe;
    }
    size_t moved_bytes = (middle - begin) * size;
    if (!moved_bytes) return STATUS_OK;
    TRY(vec_reserve(&s->spare, moved_bytes));
    char *out = s->items + begin * size;
    const char *left = memcpy(s->spare.at, out, moved_bytes), *left_end = left + moved_bytes;
    for (; left < left_end && right < right_end; out += size) {
        const char **next = key_at(right) < key_at(left) ? &right : &left;
        memcpy(out, *next, size);
        *next += size;
    }
    memcpy(out, left, (size_t)(left_end - left));
    return STATUS_OK;
}

status sort_by_key(void *items, size_t count, size_t item_bytes) {
    sorter s = {.items = items, .item_bytes = item_bytes};
    status result = STATUS_OK;
    // Runs merge as soon as they are complete, while they are still in the cache.
    for (size_t end = 2; end <= count && result == STATUS_OK; end += 2)
        for (size_t run = 1; end % (2 * run) == 0 && result == STATUS_OK; run *= 2)
            result = merge(&s, end - 2 * run, end - run, end);
    // That leaves one run for each bit of the count.
    for (size_t middle = count & (count - 1); middle && result == STATUS_OK; middle &= middle - 1)
        result = merge(&s, middle & (middle - 1), middle, count);
    vec_free(&s.spare);
    return result;
}
