// Keeps the blocks in a tree by address, and tells the recorder of every change.
#include "preload/blocks.h"

#include <search.h>
#include <string.h>

#include "base/align.h"
#include "base/invariant.h"
#include "base/numbers.h"
#include "memory/account.h"

// The driver deals in these, and carves several small blocks from one.
#define CHUNK_BYTES (2 * MIB)

store stores[MAX_GPUS + 1];

static void *tree;

void store_open(memory_kind memory, int gpu, uint32_t account) {
    store *s = store_of(memory, gpu);
    if (s->memory) return;
    *s = (store){.memory = memory, .gpu = gpu, .account = account};
    TAILQ_INIT(&s->live);
    TAILQ_INIT(&s->idle);
}

int64_t footprint(memory_kind memory, int64_t size_bytes) {
    if (size_bytes > CHUNK_BYTES / 2) return (int64_t)round_up(size_bytes, CHUNK_BYTES);
    uint64_t grain_bytes = memory == MEMORY_PINNED ? 4 * KIB : 512;
    uint64_t count = CHUNK_BYTES / round_up(size_bytes, grain_bytes);
    return (int64_t)round_down(CHUNK_BYTES / count, grain_bytes);
}

static void note(const block *b, pool_action action, int64_t size_bytes) {
    if (b->home->account) account_note(b->home->account, action, (void *)b->address, size_bytes);
}

// Blocks that overlap are equal.
static int compare_addresses(const void *one, const void *other) {
    const block *a = one, *b = other;
    if (a->address < b->address) return -(b->address - a->address >= (uint64_t)a->size_bytes);
    return a->address - b->address >= (uint64_t)b->size_bytes;
}

static block *find_overlapping(uint64_t address, int64_t size_bytes) {
    block **found = (block **)tfind(&(block){.address = address, .size_bytes = size_bytes}, &tree,
                                    compare_addresses);
    return found ? *found : NULL;
}

block *block_at(uint64_t address) {
    return find_overlapping(address, 1);
}

static int compare_classes(block_class a, block_class b) {
    return a.owner != b.owner ? compare64((intptr_t)a.owner, (intptr_t)b.owner)
                              : compare64(a.flags, b.flags);
}

static size_t place_of(const store *s, block_class is, int64_t size_bytes, fence freed) {
    size_t low = 0, high = s->shelf.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const block *b = s->shelf.at[middle];
        int order = compare_classes(b->is, is);
        if (!order) order = compare64(b->size_bytes, size_bytes);
        if (order ? order < 0 : b->freed < freed)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t shelf_place(const store *s, block_class is, int64_t size_bytes) {
    return place_of(s, is, size_bytes, 0);
}

block *shelf_at(const store *s, size_t place, block_class is) {
    if (place >= s->shelf.count || compare_classes(s->shelf.at[place]->is, is)) return NULL;
    return s->shelf.at[place];
}

// The sums are those of the lists, and each idle block is where a search of the shelf looks for it.
// A check visits every block, so as many changes go unchecked after it.
static void check_books(const store *s) {
    static size_t skipped;
    if (skipped) {
        skipped--;
        return;
    }
    int64_t live_bytes = 0, idle_bytes = 0;
    size_t idle_count = 0;
    const block *b;
    TAILQ_FOREACH(b, &s->live, link) {
        INVARIANT(!b->is_idle && b->home == s && b->asked_bytes <= b->size_bytes);
        INVARIANT(block_at(b->address) == b);
        live_bytes += footprint(s->memory, b->size_bytes);
        skipped++;
    }
    TAILQ_FOREACH(b, &s->idle, link) {
        INVARIANT(b->is_idle && b->home == s && !b->is_exported);
        INVARIANT(shelf_at(s, place_of(s, b->is, b->size_bytes, b->freed), b->is) == b);
        idle_bytes += footprint(s->memory, b->size_bytes);
        idle_count++;
    }
    INVARIANT(live_bytes == s->live_bytes + s->slack_bytes && s->live_bytes <= s->peak_bytes);
    INVARIANT(idle_bytes == s->idle_bytes && idle_count == s->shelf.count);
    skipped += idle_count;
}

static void count_live(const block *b, int sign) {
    store *s = b->home;
    int64_t asked_bytes = footprint(s->memory, b->asked_bytes);
    s->live_bytes += sign * asked_bytes;
    s->slack_bytes += sign * (footprint(s->memory, b->size_bytes) - asked_bytes);
    s->peak_bytes = max64(s->peak_bytes, s->live_bytes);
}

static void begin_life(block *b, int64_t asked_bytes) {
    b->asked_bytes = asked_bytes;
    b->is_idle = false;
    TAILQ_INSERT_TAIL(&b->home->live, b, link);
    count_live(b, 1);
    note(b, POOL_ALLOCATED, asked_bytes);
    if (CHECKS_INVARIANTS) check_books(b->home);
}

static void end_life(block *b) {
    TAILQ_REMOVE(&b->home->live, b, link);
    count_live(b, -1);
    note(b, POOL_FREEING, b->asked_bytes);
}

static void end_idleness(block *b) {
    store *s = b->home;
    size_t place = place_of(s, b->is, b->size_bytes, b->freed);
    memmove((void *)(s->shelf.at + place), (void *)(s->shelf.at + place + 1),
            (--s->shelf.count - place) * sizeof(block *));
    TAILQ_REMOVE(&s->idle, b, link);
    s->idle_bytes -= footprint(s->memory, b->size_bytes);
}

block *block_add(block_class is, uint64_t address, int64_t size_bytes, int64_t asked_bytes) {
    // Whatever was there has been freed by a route that has no hook.
    for (block *stale; (stale = find_overlapping(address, size_bytes));) block_forget(stale);
    block *b = malloc(sizeof *b);
    if (!b) return NULL;
    *b = (block){address, size_bytes, .is = is, .home = store_of(is.memory, is.owner->gpu)};
    if (!tsearch(b, &tree, compare_addresses)) {
        free(b);
        return NULL;
    }
    note(b, POOL_GREW, size_bytes);
    begin_life(b, asked_bytes);
    return b;
}

void block_forget(block *b) {
    if (b->is_idle)
        end_idleness(b);
    else
        end_life(b);
    note(b, POOL_SHRANK, b->size_bytes);
    tdelete(b, &tree, compare_addresses);
    free(b);
}

status block_shelve(block *b, fence freed) {
    store *s = b->home;
    TRY(vec_reserve(&s->shelf, s->shelf.count + 1));
    end_life(b);
    b->is_idle = true;
    b->freed = freed;
    size_t place = place_of(s, b->is, b->size_bytes, freed);
    memmove((void *)(s->shelf.at + place + 1), (void *)(s->shelf.at + place),
            (s->shelf.count++ - place) * sizeof(block *));
    s->shelf.at[place] = b;
    TAILQ_INSERT_TAIL(&s->idle, b, link);
    s->idle_bytes += footprint(s->memory, b->size_bytes);
    if (CHECKS_INVARIANTS) check_books(s);
    return STATUS_OK;
}

void block_unshelve(block *b, int64_t asked_bytes) {
    end_idleness(b);
    begin_life(b, asked_bytes);
}
