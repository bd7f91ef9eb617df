// An address is unique among all of a process's GPUs.
#include "record/followed_blocks.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/spin_lock.h"

enum { KNOWLEDGE_BITS = 2, KNOWLEDGE_MASK = (1 << KNOWLEDGE_BITS) - 1 };

static spin_lock lock;
static map blocks; // by address, to the account above a tensor_knowledge

// How many blocks there are, by a hash of their address. Most that are freed were not followed, and
// this tells so without the lock, and without the map, which is too large to stay in the caches.
static _Atomic uint32_t counts[2048];

static _Atomic uint32_t *count_of(uint64_t address) {
    return &counts[hash_mix(0, address) % COUNT_OF(counts)];
}

bool followed_add(uint64_t address, uint32_t account) {
    spin_acquire(&lock);
    size_t before = blocks.count;
    bool is_added = account && map_put(&blocks, address, account << KNOWLEDGE_BITS) == STATUS_OK;
    if (blocks.count > before) ++*count_of(address);
    spin_release(&lock);
    return is_added;
}

bool followed_remove(uint64_t address) {
    if (!*count_of(address)) return false;
    spin_acquire(&lock);
    bool was_followed = map_take(&blocks, address);
    if (was_followed) --*count_of(address);
    spin_release(&lock);
    return was_followed;
}

void followed_describe(tensor_record *record, tensor_knowledge learnt) {
    uint64_t address = record->event.address;
    spin_acquire(&lock);
    uint32_t known = map_get(&blocks, address);
    bool is_news = known && (known & KNOWLEDGE_MASK) < learnt &&
                   map_put(&blocks, address, (known & ~KNOWLEDGE_MASK) | learnt) == STATUS_OK;
    spin_release(&lock);
    thread_state *thread = is_news && !capture_is_off ? thread_state_get() : NULL;
    if (!thread) return;
    record->event.thread = thread->id;
    record->event.time_ns = clock_now_ns();
    record->event.account = known >> KNOWLEDGE_BITS;
    record->event.action = learnt == TENSOR_WEIGHT ? ACCOUNT_HOLDS_WEIGHT : ACCOUNT_HOLDS_TENSOR;
    capture_append(&thread->ranges, RECORD_ACCOUNT_EVENT, record, sizeof *record);
}
