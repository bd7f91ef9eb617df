// A dense array with an index.
#include "memory/live_blocks.h"

status live_add(live_blocks *table, live_block added) {
    TRY(vec_reserve(&table->all, table->all.count + 1));
    TRY(map_put(&table->places, (uintptr_t)added.block, (uint32_t)table->all.count + 1));
    return vec_push(&table->all, added);
}

status live_find(const live_blocks *table, void *block, size_t size_bytes, live_block **found) {
    uint32_t place = map_get(&table->places, (uintptr_t)block);
    if (!place)
        return FAIL(STATUS_BAD_POINTER,
                    "%p is not a live block of this resource: it was freed already, or came from "
                    "elsewhere",
                    block);
    *found = &table->all.at[place - 1];
    if (!size_bytes || size_bytes == (*found)->size_bytes) return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "cannot free %p as %zu bytes; it was allocated with %zu", block,
                size_bytes, (*found)->size_bytes);
}

status live_take(live_blocks *table, void *block, size_t size_bytes, live_block *taken) {
    live_block *found;
    TRY(live_find(table, block, size_bytes, &found));
    *taken = *found;
    uint32_t place = map_take(&table->places, (uintptr_t)block);
    *found = table->all.at[--table->all.count];
    // The map has just shrunk, so it need not grow for this.
    return found->block == block ? STATUS_OK
                                 : map_put(&table->places, (uintptr_t)found->block, place);
}

void live_free(live_blocks *table) {
    vec_free(&table->all);
    map_free(&table->places);
}
