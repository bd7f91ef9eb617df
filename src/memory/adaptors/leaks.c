// The adaptor that remembers who made each live block.
#include <execinfo.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/spin_lock.h"
#include "memory/live_blocks.h"
#include "memory/ranges.h"
#include "memory/resource.h"

enum { MAX_FRAMES = 64 };

// Shared by the table and by the visits that are under way.
typedef struct {
    nostall_leak leak;
    int64_t serial;
    _Atomic size_t references;
    void *frames[]; // followed by the range's name
} origin;

typedef struct {
    resource base;
    bool takes_stacks;
    spin_lock lock;
    int64_t serial;
    live_blocks blocks;
} leaks_adaptor;

static origin *describe(bool takes_stack, size_t size_bytes, nostall_stream stream) {
    void *frames[MAX_FRAMES];
    size_t count = takes_stack ? (size_t)backtrace(frames, MAX_FRAMES) : 0;
    const char *range = range_innermost().name;
    size_t frames_bytes = count * sizeof *frames, range_bytes = strlen(range) + 1;
    origin *o = malloc(sizeof *o + frames_bytes + range_bytes);
    if (!o) return NULL;
    memcpy(o->frames, frames, frames_bytes);
    range = memcpy(o->frames + count, range, range_bytes);
    o->leak = (nostall_leak){NULL, size_bytes, stream, range, o->frames, count};
    o->references = 1;
    return o;
}

static void let_go(origin *o) {
    if (!--o->references) free(o);
}

static status remember(leaks_adaptor *a, origin *o, bool is_new) {
    spin_acquire(&a->lock);
    if (is_new) o->serial = a->serial++;
    status result = live_add(&a->blocks, (live_block){o->leak.block, o->leak.size_bytes, o});
    spin_release(&a->lock);
    return result;
}

static status allocate(resource *self, size_t size_bytes, nostall_stream stream, void **block) {
    leaks_adaptor *a = (leaks_adaptor *)self;
    origin *o = describe(a->takes_stacks, size_bytes, stream);
    if (!o) return FAIL_NO_MEMORY();
    status result = resource_allocate(self->upstream, size_bytes, stream, block);
    if (result == STATUS_OK) {
        o->leak.block = *block;
        result = remember(a, o, true);
        if (result != STATUS_OK) resource_free(self->upstream, *block, size_bytes, stream);
    }
    if (result != STATUS_OK) free(o);
    return result;
}

static status release(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    leaks_adaptor *a = (leaks_adaptor *)self;
    live_block taken;
    spin_acquire(&a->lock);
    status result = live_take(&a->blocks, block, size_bytes, &taken);
    spin_release(&a->lock);
    TRY(result);
    result = resource_free(self->upstream, block, size_bytes, stream);
    if (result == STATUS_OK || remember(a, taken.detail, false) != STATUS_OK) let_go(taken.detail);
    return result;
}

static void destroy(resource *self) {
    live_blocks *blocks = &((leaks_adaptor *)self)->blocks;
    for (size_t i = 0; i < blocks->all.count; i++) let_go(blocks->all.at[i].detail);
    live_free(blocks);
}

static const resource_class leaks_class = {allocate, release, .destroy = destroy};

nostall_status nostall_leaks_create(resource *upstream, bool take_stacks, resource **made) {
    TRY(adaptor_new(&leaks_class, sizeof(leaks_adaptor), upstream, made));
    ((leaks_adaptor *)*made)->takes_stacks = take_stacks;
    return STATUS_OK;
}

static int by_age(const void *a, const void *b) {
    return compare64((*(origin *const *)a)->serial, (*(origin *const *)b)->serial);
}

nostall_status nostall_leaks_visit(resource *leaks,
                                   void (*visit)(void *state, const nostall_leak *leak),
                                   void *state) {
    if (!leaks || leaks->is != &leaks_class)
        return FAIL(STATUS_BAD_INPUT, "the resource is not from nostall_leaks_create");
    if (!visit) return FAIL_NULL("visit");
    leaks_adaptor *a = (leaks_adaptor *)leaks;
    VEC(origin *) live = {0};
    spin_acquire(&a->lock);
    status result = vec_resize(&live, a->blocks.all.count);
    for (size_t i = 0; i < live.count; i++) {
        live.at[i] = a->blocks.all.at[i].detail;
        live.at[i]->references++;
    }
    spin_release(&a->lock);
    vec_sort(&live, by_age);
    for (size_t i = 0; i < live.count; i++) {
        visit(state, &live.at[i]->leak);
        let_go(live.at[i]);
    }
    vec_free(&live);
    return result;
}
