// The adaptor that counts, and the tally, which counts for some other allocator.
#include "memory/adaptors/statistics.h"

#include <nostall/monitor.h>
#include <string.h>

typedef struct statistics_adaptor {
    resource base;
    char name[64];
    struct statistics_adaptor *sum; // the tally that includes this one, under `links_lock`
    counter counts;
} statistics_adaptor;

counter *statistics_counter(resource *statistics) {
    return &((statistics_adaptor *)statistics)->counts;
}

static status allocate(resource *self, size_t size_bytes, nostall_stream stream, void **block) {
    TRY(resource_allocate(self->upstream, size_bytes, stream, block));
    counter_allocate(statistics_counter(self), (int64_t)size_bytes);
    return STATUS_OK;
}

// Counted first, or another thread could reuse the memory and make a peak that never was.
static status release(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    counter_free(statistics_counter(self), (int64_t)size_bytes);
    status result = resource_free(self->upstream, block, size_bytes, stream);
    if (result != STATUS_OK)
        counter_add(statistics_counter(self), (turnover){.freed = {-(int64_t)size_bytes, -1}},
                    NULL);
    return result;
}

static void destroy(resource *self) {
    nostall_resource_release((resource *)((statistics_adaptor *)self)->sum);
}

static status refuse_allocation(resource *self, size_t size_bytes, nostall_stream stream,
                                void **block) {
    (void)self, (void)size_bytes, (void)stream, (void)block;
    return FAIL(STATUS_BAD_INPUT, "a tally has no memory; allocate from a resource");
}

static status refuse_free(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    (void)self, (void)block, (void)size_bytes, (void)stream;
    return FAIL(STATUS_BAD_POINTER, "a tally has no memory; free through the block's resource");
}

static const resource_class statistics_class = {allocate, .free = release, .destroy = destroy};
static const resource_class tally_class = {refuse_allocation, .free = refuse_free,
                                           .destroy = destroy};

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

// Such a name needs no quoting in a CSV, and no spreadsheet takes it for a formula.
static status set_name(statistics_adaptor *a, const char *name) {
    if (!name || !strspn(name, LETTERS) || strlen(name) >= sizeof a->name ||
        name[strspn(name, LETTERS "0123456789 _-.:/")])
        return FAIL(STATUS_BAD_INPUT,
                    "a name of statistics is 1 to 63 ASCII letters, digits, spaces and \"_-.:/\", "
                    "beginning with a letter");
    snprintf(a->name, sizeof a->name, "%s", name);
    if (a->base.is == &statistics_class)
        a->base.account = account_open(name, a->base.gpu, (memory_kind)a->base.kind, LAYER_TRACKED);
    return STATUS_OK;
}

nostall_status nostall_statistics_create(resource *upstream, const char *name, resource **made) {
    TRY(adaptor_new(&statistics_class, sizeof(statistics_adaptor), upstream, made));
    return resource_finish(set_name((statistics_adaptor *)*made, name), made);
}

status statistics_name(resource *statistics, const char **name) {
    if (!statistics || (statistics->is != &statistics_class && statistics->is != &tally_class))
        return FAIL(STATUS_BAD_INPUT, "the resource is not from nostall_statistics_create");
    *name = ((statistics_adaptor *)statistics)->name;
    return STATUS_OK;
}

nostall_status nostall_statistics_get(resource *statistics, nostall_statistics *given) {
    const char *name;
    TRY(statistics_name(statistics, &name));
    nostall_statistics values = counter_read(statistics_counter(statistics));
    return write_sized(given, &values, sizeof values);
}

nostall_status nostall_tally_create(nostall_memory_kind kind, const char *name, resource **made) {
    TRY(resource_new(&tally_class, sizeof(statistics_adaptor), kind, made));
    return resource_finish(set_name((statistics_adaptor *)*made, name), made);
}

static status check_tally(const resource *tally) {
    if (tally && tally->is == &tally_class) return STATUS_OK;
    return FAIL(STATUS_BAD_INPUT, "the resource is not from nostall_tally_create");
}

nostall_status nostall_tally_count(resource *tally, size_t allocated_bytes, size_t freed_bytes,
                                   const char *range, unsigned range_depth) {
    TRY(check_tally(tally));
    if (allocated_bytes > RESOURCE_MAX_BYTES || freed_bytes > RESOURCE_MAX_BYTES)
        return FAIL(STATUS_BAD_INPUT, "no memory holds that much; give sizes without a sign");
    open_range given = {range, range ? strlen(range) : 0, range_depth};
    turnover change = {{(int64_t)allocated_bytes, allocated_bytes > 0},
                       {(int64_t)freed_bytes, freed_bytes > 0}};
    counter_add(statistics_counter(tally), change, range ? &given : NULL);
    return STATUS_OK;
}

static void move_to(statistics_adaptor *a, statistics_adaptor *sum) {
    statistics_adaptor *old = a->sum;
    a->sum = (statistics_adaptor *)nostall_resource_retain((resource *)sum);
    counter_move_to(&a->counts, sum ? &sum->counts : NULL);
    nostall_resource_release((resource *)old);
}

nostall_status nostall_tally_include(resource *tally, resource *statistics) {
    static spin_lock links_lock;
    const char *name;
    TRY(statistics_name(statistics, &name));
    if (tally) TRY(check_tally(tally));
    statistics_adaptor *a = (statistics_adaptor *)statistics, *above = (statistics_adaptor *)tally;
    spin_acquire(&links_lock);
    while (above && above != a) above = above->sum;
    if (!above && a->sum != (statistics_adaptor *)tally) move_to(a, (statistics_adaptor *)tally);
    spin_release(&links_lock);
    return above ? FAIL(STATUS_BAD_INPUT, "the tally \"%s\" would include itself", name)
                 : STATUS_OK;
}
