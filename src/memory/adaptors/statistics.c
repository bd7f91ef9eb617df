// The adaptor that counts. One lock covers the counts and the watches, so that a reading is of one
// instant, and a peak goes with the range that set it. It costs one atomic operation a call.
#include "memory/adaptors/statistics.h"

#include <string.h>

#include "base/numbers.h"
#include "base/spin_lock.h"
#include "memory/ranges.h"

typedef struct {
    resource base;
    char name[64];
    _Alignas(64) spin_lock lock;
    int64_t allocated_bytes, freed_bytes, peak_bytes;
    int64_t allocated_count, freed_count, peak_count;
    watch *watches;
} statistics_adaptor;

static __attribute__((noinline)) void note_event(watch *w, int64_t current_bytes) {
    reading *since = &w->since;
    open_range range = range_innermost();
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

static inline void count(statistics_adaptor *a, int64_t allocated_bytes, int64_t allocations,
                         int64_t freed_bytes, int64_t frees) {
    spin_acquire(&a->lock);
    a->allocated_bytes += allocated_bytes;
    a->allocated_count += allocations;
    a->freed_bytes += freed_bytes;
    a->freed_count += frees;
    int64_t current_bytes = a->allocated_bytes - a->freed_bytes;
    if (allocations) {
        a->peak_bytes = max64(a->peak_bytes, current_bytes);
        a->peak_count = max64(a->peak_count, a->allocated_count - a->freed_count);
    }
    for (watch *w = a->watches; w; w = w->next)
        if (!w->since.changed || current_bytes > w->since.values.peak_bytes)
            note_event(w, current_bytes);
    spin_release(&a->lock);
}

static status allocate(resource *self, size_t size_bytes, nostall_stream stream, void **block) {
    TRY(resource_allocate(self->upstream, size_bytes, stream, block));
    count((statistics_adaptor *)self, (int64_t)size_bytes, 1, 0, 0);
    return STATUS_OK;
}

// Counted first, or another thread could reuse the memory and make a peak that never was.
static status release(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    count((statistics_adaptor *)self, 0, 0, (int64_t)size_bytes, 1);
    status result = resource_free(self->upstream, block, size_bytes, stream);
    if (result != STATUS_OK) count((statistics_adaptor *)self, 0, 0, -(int64_t)size_bytes, -1);
    return result;
}

static const resource_class statistics_class = {allocate, .free = release};

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// Such a name needs no quoting in a CSV, and no spreadsheet takes it for a formula.
static status set_name(statistics_adaptor *a, const char *name) {
    if (!name || !strspn(name, LETTERS) || strlen(name) >= sizeof a->name ||
        name[strspn(name, LETTERS "0123456789 _-.:/")])
        return FAIL(STATUS_BAD_INPUT,
                    "a name of statistics is 1 to 63 ASCII letters, digits, spaces and \"_-.:/\", "
                    "beginning with a letter");
    snprintf(a->name, sizeof a->name, "%s", name);
    a->base.account = account_open(name, a->base.gpu, (memory_kind)a->base.kind, LAYER_TRACKED);
    return STATUS_OK;
}

nostall_status nostall_statistics_create(resource *upstream, const char *name, resource **made) {
    TRY(adaptor_new(&statistics_class, sizeof(statistics_adaptor), upstream, made));
    return resource_finish(set_name((statistics_adaptor *)*made, name), made);
}

status statistics_name(resource *statistics, const char **name) {
    if (!statistics || statistics->is != &statistics_class)
        return FAIL(STATUS_BAD_INPUT, "the resource is not from nostall_statistics_create");
    *name = ((statistics_adaptor *)statistics)->name;
    return STATUS_OK;
}

nostall_status nostall_statistics_get(resource *statistics, nostall_statistics *given) {
    const char *name;
    TRY(statistics_name(statistics, &name));
    statistics_adaptor *a = (statistics_adaptor *)statistics;
    spin_acquire(&a->lock);
    nostall_statistics values = {.current_bytes = a->allocated_bytes - a->freed_bytes,
                                 .peak_bytes = a->peak_bytes,
                                 .allocated_bytes = a->allocated_bytes,
                                 .freed_bytes = a->freed_bytes,
                                 .current_count = a->allocated_count - a->freed_count,
                                 .peak_count = a->peak_count,
                                 .allocated_count = a->allocated_count,
                                 .freed_count = a->freed_count};
    spin_release(&a->lock);
    return write_sized(given, &values, sizeof values);
}

static statistics_adaptor *lock_watched(const watch *w) {
    statistics_adaptor *a = (statistics_adaptor *)w->statistics;
    spin_acquire(&a->lock);
    return a;
}

static void restart(const statistics_adaptor *a, reading *since) {
    since->changed = false;
    since->rise_bytes = 0;
    since->values.peak_bytes = a->allocated_bytes - a->freed_bytes;
}

void watch_begin(watch *w) {
    statistics_adaptor *a = lock_watched(w);
    restart(a, &w->since);
    w->next = a->watches;
    a->watches = w;
    spin_release(&a->lock);
}

void watch_end(watch *w) {
    statistics_adaptor *a = lock_watched(w);
    watch **link = &a->watches;
    while (*link != w) link = &(*link)->next;
    *link = w->next;
    spin_release(&a->lock);
}

bool watch_changed_or_arm(watch *w) {
    statistics_adaptor *a = lock_watched(w);
    bool changed = w->since.changed;
    w->is_armed = !changed;
    spin_release(&a->lock);
    return changed;
}

void watch_read(watch *w, reading *out) {
    statistics_adaptor *a = lock_watched(w);
    *out = w->since;
    out->values.allocated_bytes = a->allocated_bytes;
    out->values.freed_bytes = a->freed_bytes;
    out->values.current_bytes = a->allocated_bytes - a->freed_bytes;
    restart(a, &w->since);
    w->is_armed = false;
    spin_release(&a->lock);
}
