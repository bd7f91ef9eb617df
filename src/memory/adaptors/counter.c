// One lock covers the counts and the watches, so that a reading is of one instant, and a peak goes
// with the range that set it. Threads would queue for it, so the room below the lowest peak is lent
// out to their shards. What is in use plus all allowances never passes a peak, and so a change
// within an allowance concerns nobody else. A change that might pass one closes all shards first.
#include "memory/adaptors/counter.h"

#include <string.h>

#include "base/invariant.h"
#include "base/numbers.h"

static inline amount plus(amount a, amount b) {
    return (amount){a.bytes + b.bytes, a.blocks + b.blocks};
}

static inline amount minus(amount a, amount b) {
    return (amount){a.bytes - b.bytes, a.blocks - b.blocks};
}

static inline bool is_within(amount a, amount limit) {
    return a.bytes <= limit.bytes && a.blocks <= limit.blocks;
}

static inline amount net_of(turnover t) {
    return minus(t.allocated, t.freed);
}

static inline void add_to(turnover *t, turnover change) {
    t->allocated = plus(t->allocated, change.allocated);
    t->freed = plus(t->freed, change.freed);
}

static inline unsigned shard_of_thread(void) {
    static _Atomic unsigned thread_count;
    static _Thread_local unsigned number;
    if (!number) number = atomic_fetch_add_explicit(&thread_count, 1, memory_order_relaxed) + 1;
    return number % COUNTER_SHARDS;
}

static inline bool is_crowded(const counter *c) {
    return atomic_load_explicit(&c->is_crowded, memory_order_relaxed);
}

// ---- Under the counter's lock ----

// What is neither in use nor lent, below the lowest of the peaks.
static amount spare_of(const counter *c) {
    amount lowest = c->peak;
    for (const watch *w = c->watches; w; w = w->next)
        lowest.bytes = min64(lowest.bytes, w->since.values.peak_bytes);
    return minus(lowest, plus(net_of(c->counted), c->lent));
}

static void close_shards(counter *c, uint32_t wanted) {
    for (uint32_t left = c->open_shards & wanted; left; left &= left - 1) {
        counter_shard *s = &c->shards[__builtin_ctz(left)];
        spin_acquire(&s->lock);
        INVARIANT(s->is_open && is_within(net_of(s->counted), s->allowance));
        add_to(&c->counted, s->counted);
        c->lent = minus(c->lent, s->allowance);
        s->is_open = false;
        spin_release(&s->lock);
    }
    c->open_shards &= ~wanted;
    INVARIANT(c->open_shards || (!c->lent.bytes && !c->lent.blocks));
}

// Each thread that has been seen is left a like part. The watches have all noted a change.
static void open_shard(counter *c, unsigned number) {
    int threads = __builtin_popcount(c->used_shards);
    amount spare = spare_of(c);
    if (!is_within((amount){1, 0}, spare)) return;
    amount part = {spare.bytes / threads, spare.blocks / threads};
    counter_shard *s = &c->shards[number];
    spin_acquire(&s->lock);
    s->is_open = true;
    s->allowance = part;
    s->counted = (turnover){0};
    spin_release(&s->lock);
    c->lent = plus(c->lent, part);
    c->open_shards |= 1U << number;
}

static __attribute__((noinline)) void note_event(watch *w, int64_t current_bytes,
                                                 const open_range *given) {
    reading *since = &w->since;
    open_range range = given ? *given : range_innermost();
    size_t size = range.size < sizeof since->range ? range.size : sizeof since->range - 1;
    memcpy(since->range, range.name, size);
    since->range[size] = '\0';
    since->range_depth = range.depth;
    since->rise_bytes += max64(current_bytes - since->values.peak_bytes, 0);
    since->values.peak_bytes = max64(since->values.peak_bytes, current_bytes);
    since->changed = true;
    if (w->is_armed) sem_post(w->wake);
    w->is_armed = false;
}

// While shards are open, `current` leaves out their part. It is then below every peak, as the
// true figure is.
static inline void count_centrally(counter *c, turnover change, const open_range *range) {
    add_to(&c->counted, change);
    amount current = net_of(c->counted);
    if (change.allocated.blocks)
        c->peak =
            (amount){max64(c->peak.bytes, current.bytes), max64(c->peak.blocks, current.blocks)};
    for (watch *w = c->watches; w; w = w->next)
        if (!w->since.changed || current.bytes > w->since.values.peak_bytes)
            note_event(w, current.bytes, range);
}

// One thread that has met a monitor at the lock is no crowd.
static void count_beside_others(counter *c, unsigned number, turnover change,
                                const open_range *range) {
    c->used_shards |= 1U << number;
    close_shards(c, 1U << number);
    if (!is_within(net_of(change), spare_of(c))) close_shards(c, UINT32_MAX);
    count_centrally(c, change, range);
    if (c->used_shards == 1U << number) return;
    if (!is_crowded(c)) atomic_store_explicit(&c->is_crowded, true, memory_order_relaxed);
    open_shard(c, number);
}

// ---- From any thread ----

// Shards are begun once two threads have found the lock taken. With or without them, the usual
// change costs one atomic operation. Gives the lock, which is still held.
static inline __attribute__((always_inline)) spin_lock *count(counter *c, turnover change,
                                                              const open_range *range) {
    if (!is_crowded(c) && spin_try(&c->lock)) {
        if (c->open_shards) close_shards(c, UINT32_MAX);
        count_centrally(c, change, range);
        return &c->lock;
    }
    unsigned number = shard_of_thread();
    counter_shard *s = &c->shards[number];
    spin_acquire(&s->lock);
    if (s->is_open && is_within(plus(net_of(s->counted), net_of(change)), s->allowance)) {
        add_to(&s->counted, change);
        return &s->lock;
    }
    spin_release(&s->lock);
    spin_acquire(&c->lock);
    count_beside_others(c, number, change, range);
    return &c->lock;
}

// Each lock is held until the next is taken, so that no sum is left or freed meanwhile.
static inline __attribute__((always_inline)) void add(counter *c, turnover change,
                                                      const open_range *range) {
    spin_lock *held = count(c, change, range);
    while ((c = c->sum)) {
        spin_lock *next = count(c, change, range);
        spin_release(held);
        held = next;
    }
    spin_release(held);
}

void counter_allocate(counter *c, int64_t size_bytes) {
    add(c, (turnover){.allocated = {size_bytes, 1}}, NULL);
}

void counter_free(counter *c, int64_t size_bytes) {
    add(c, (turnover){.freed = {size_bytes, 1}}, NULL);
}

void counter_add(counter *c, turnover change, const open_range *range) {
    add(c, change, range);
}

// Until the lock is released, the counter's own figures are whole and nothing changes them.
static counter *lock_whole(counter *c) {
    spin_acquire(&c->lock);
    close_shards(c, UINT32_MAX);
    return c;
}

nostall_statistics counter_read(counter *c) {
    const turnover *t = &lock_whole(c)->counted;
    nostall_statistics values = {.current_bytes = net_of(*t).bytes,
                                 .peak_bytes = c->peak.bytes,
                                 .allocated_bytes = t->allocated.bytes,
                                 .freed_bytes = t->freed.bytes,
                                 .current_count = net_of(*t).blocks,
                                 .peak_count = c->peak.blocks,
                                 .allocated_count = t->allocated.blocks,
                                 .freed_count = t->freed.blocks};
    spin_release(&c->lock);
    return values;
}

void counter_move_to(counter *c, counter *sum) {
    amount current = net_of(lock_whole(c)->counted);
    if (c->sum) counter_add(c->sum, (turnover){.freed = current}, NULL);
    c->sum = sum;
    if (sum && current.bytes) counter_add(sum, (turnover){.allocated = current}, NULL);
    spin_release(&c->lock);
}

// ---- Watches ----

// No shard is open, so the next change comes to the watch.
static void restart(const counter *c, reading *since) {
    since->changed = false;
    since->rise_bytes = 0;
    since->values.peak_bytes = net_of(c->counted).bytes;
}

void watch_begin(watch *w) {
    counter *c = lock_whole(w->counter);
    restart(c, &w->since);
    w->next = c->watches;
    c->watches = w;
    spin_release(&c->lock);
}

void watch_end(watch *w) {
    counter *c = w->counter;
    spin_acquire(&c->lock);
    watch **link = &c->watches;
    while (*link != w) link = &(*link)->next;
    *link = w->next;
    spin_release(&c->lock);
}

bool watch_changed_or_arm(watch *w) {
    spin_acquire(&w->counter->lock);
    bool changed = w->since.changed;
    w->is_armed = !changed;
    spin_release(&w->counter->lock);
    return changed;
}

void watch_read(watch *w, reading *out) {
    counter *c = lock_whole(w->counter);
    *out = w->since;
    out->values.allocated_bytes = c->counted.allocated.bytes;
    out->values.freed_bytes = c->counted.freed.bytes;
    out->values.current_bytes = net_of(c->counted).bytes;
    restart(c, &w->since);
    w->is_armed = false;
    spin_release(&c->lock);
}
