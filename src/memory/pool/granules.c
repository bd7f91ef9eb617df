// The source that reserves ample addresses, and maps physical memory into them granule by granule.
//
// An idle granule can be mapped somewhere else, next to others, so that scattered free memory makes
// one large block. Its old address may still be in use by queued work, which the new user's stream
// is ordered after; that mapping stays, retired, until the work has finished.
#include "base/align.h"
#include "memory/pool/pool.h"

enum {
    PAGES_PER_GRANULE = 8,
    ADDRESSES_PER_BYTE = 16, // so that holes do not use them up
    CHECKED_GRANULES = 16,   // before making more than this, ask whether the GPU has them
};

// Reserved addresses. Runs have its start as their slab.
typedef struct {
    uint64_t start, end;
    CUmemGenericAllocationHandle *handles; // by granule; 0 where it is vacant or retired
} reservation;

typedef struct {
    uint64_t granule_bytes;
    CUmemAllocationProp properties;
    VEC(reservation) reservations; // one, unless holes have used that up
    run_set vacant, retired;
    VEC(uint64_t) donors; // addresses of the idle granules that one growth moves
} granules;

// Where a request will lie, and the vacant addresses within that.
typedef struct {
    uint64_t start, end, new_start, new_end;
} plan;

static const reservation *reservation_of(const granules *g, uint64_t address) {
    const reservation *found = g->reservations.at;
    while (address < found->start || address >= found->end) found++;
    return found;
}

static CUmemGenericAllocationHandle *handle_at(const granules *g, uint64_t address) {
    const reservation *in = reservation_of(g, address);
    return &in->handles[(address - in->start) / g->granule_bytes];
}

static run run_of(const granules *g, uint64_t start, uint64_t end, lane *last_user,
                  uint64_t fence) {
    return (run){start, end, reservation_of(g, start)->start, last_user, fence};
}

static status reserve_addresses(const pool *p, granules *g) {
    TRY(vec_reserve(&g->reservations, g->reservations.count + 1));
    TRY(runs_prepare(&g->vacant));
    CUdeviceptr start = 0;
    uint64_t size_bytes = 0;
    status result = STATUS_NO_MEMORY;
    bool pushed = gpu_push(p->context);
    for (uint64_t times = ADDRESSES_PER_BYTE; times && result != STATUS_OK; times /= 2) {
        size_bytes = times * round_up(p->capacity_bytes, g->granule_bytes);
        result = CUDA_CALL(cuMemAddressReserve, &start, size_bytes, 0, 0, 0);
    }
    gpu_pop(pushed);
    TRY(result);
    reservation added = {start, start + size_bytes,
                         calloc(size_bytes / g->granule_bytes, sizeof *added.handles)};
    if (!added.handles) driver.cuMemAddressFree(start, size_bytes);
    if (!added.handles) return FAIL_NO_MEMORY();
    g->reservations.at[g->reservations.count++] = added;
    runs_add(&g->vacant, run_of(g, added.start, added.end, NULL, 0));
    return STATUS_OK;
}

static int attribute(const pool *p, CUdevice_attribute which) {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, which, p->base.gpu);
    return value;
}

static status start(pool *p) {
    granules *g = p->source_state = calloc(1, sizeof *g);
    if (!g) return FAIL_NO_MEMORY();
    g->properties =
        (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                              .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = p->base.gpu}};
    g->properties.allocFlags.gpuDirectRDMACapable =
        attribute(p, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0;
    // Granules add up to a limit exactly, so that an empty pool can give all of it in one piece.
    uint64_t pages = PAGES_PER_GRANULE;
    while (p->limit_bytes / POOL_PAGE_BYTES % pages) pages--;
    g->granule_bytes = pages * POOL_PAGE_BYTES;
    return reserve_addresses(p, g);
}

// The place that needs the fewest granules, counting the free memory on either side of a vacancy.
static plan choose_place(const request *r, const granules *g) {
    plan best = {.new_end = UINT64_MAX};
    for (const run *hole = g->vacant.at; hole < g->vacant.at + g->vacant.count; hole++) {
        plan each = {idle_reach(r, hole->start, hole->slab, true), .new_start = hole->start};
        each.end = each.start + r->size_bytes;
        if (each.end <= hole->start) continue;
        each.new_end = hole->start + round_up(each.end - hole->start, g->granule_bytes);
        if (each.new_end > hole->end && idle_reach(r, hole->end, hole->slab, false) < each.end)
            continue;
        if (each.new_end > hole->end) each.new_end = hole->end;
        if (each.new_end - each.new_start < best.new_end - best.new_start) best = each;
    }
    return best;
}

// Shrinks [*start, *end) to whole granules that the plan does not use. False if there are none.
static bool whole_granules(const granules *g, const plan *to, uint64_t *start, uint64_t *end) {
    uint64_t base = reservation_of(g, *start)->start;
    if (*start < to->end && *end > to->start) *start = to->end;
    *start = base + round_up(*start - base, g->granule_bytes);
    *end = base + round_down(*end - base, g->granule_bytes);
    return *start < *end;
}

// Lists idle granules that the request may have, the highest first, to keep addresses compact.
static status list_donors(const request *r, granules *g, const plan *to, size_t wanted) {
    const run_set *idle = &r->pool->idle;
    g->donors.count = 0;
    for (size_t i = idle->count; i > 0 && g->donors.count < wanted;) {
        if (!idle_suits(r, &idle->at[--i])) continue;
        uint64_t end = idle->at[i].end;
        while (i && idle->at[i - 1].end == idle->at[i].start &&
               idle->at[i - 1].slab == idle->at[i].slab && idle_suits(r, &idle->at[i - 1]))
            i--;
        uint64_t first = idle->at[i].start;
        if (!whole_granules(g, to, &first, &end)) continue;
        while (end > first && g->donors.count < wanted)
            TRY(vec_push(&g->donors, end -= g->granule_bytes));
    }
    return STATUS_OK;
}

// Makes idle up to `*missing` whole granules that are free in a locked lane.
static status loosen(pool *p, lane *l, const plan *to, size_t *missing) {
    const granules *g = p->source_state;
    TRY(arena_list(&l->arena, g->granule_bytes, false, &p->scratch));
    for (size_t i = 0; i < p->scratch.count && *missing; i++) {
        const piece *each = &l->arena.pieces.at[p->scratch.at[i]];
        uint64_t first = each->address, end = piece_end(each);
        if (!whole_granules(g, to, &first, &end)) continue;
        if (end - first > *missing * g->granule_bytes) first = end - *missing * g->granule_bytes;
        TRY(idle_surrender(p, l, p->scratch.at[i], first, end));
        *missing -= (end - first) / g->granule_bytes;
        if (l != p->locked) l->was_robbed = true;
    }
    return STATUS_OK;
}

static status find_donors(request *r, granules *g, const plan *to, size_t wanted) {
    pool *p = r->pool;
    TRY(list_donors(r, g, to, wanted));
    for (size_t i = 0; i < p->listed.count && g->donors.count < wanted; i++) {
        lane *l = p->listed.at[i];
        size_t missing = wanted - g->donors.count;
        if (l->kind == LANE_GRAPH) continue;
        lane_lock(p, l);
        status result = loosen(p, l, to, &missing);
        lane_unlock(p, l);
        TRY(result);
        if (missing == wanted - g->donors.count) continue;
        fences_poll(&l->fences);
        TRY(list_donors(r, g, to, wanted));
    }
    return STATUS_OK;
}

static status set_access(int gpu, uint64_t first, uint64_t end) {
    CUmemAccessDesc access = {{.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu},
                              CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return CUDA_CALL(cuMemSetAccess, first, end - first, &access, 1);
}

// Some systems report support for RDMA and then refuse it.
static status create(granules *g, CUmemGenericAllocationHandle *handle) {
    CUresult result = driver.cuMemCreate(handle, g->granule_bytes, &g->properties, 0);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY &&
        g->properties.allocFlags.gpuDirectRDMACapable) {
        g->properties.allocFlags.gpuDirectRDMACapable = 0;
        result = driver.cuMemCreate(handle, g->granule_bytes, &g->properties, 0);
    }
    return gpu_result(result, "cuMemCreate");
}

static status map_one(granules *g, uint64_t address, uint64_t donor) {
    CUmemGenericAllocationHandle handle = donor ? *handle_at(g, donor) : 0;
    if (!donor) TRY(create(g, &handle));
    status result = CUDA_CALL(cuMemMap, address, g->granule_bytes, 0, handle, 0);
    if (result == STATUS_OK) *handle_at(g, address) = handle;
    if (result != STATUS_OK && !donor) driver.cuMemRelease(handle);
    return result;
}

static void unmap_one(granules *g, uint64_t address, bool releases) {
    driver.cuMemUnmap(address, g->granule_bytes);
    if (releases) driver.cuMemRelease(*handle_at(g, address));
    *handle_at(g, address) = 0;
}

// Maps the donors and then new granules at the plan's vacant addresses, or changes nothing.
static status map_all(request *r, granules *g, const plan *to, uint64_t *fence) {
    pool *p = r->pool;
    size_t count = (to->new_end - to->new_start) / g->granule_bytes, done = 0;
    status result = STATUS_OK;
    while (done < count && result == STATUS_OK) {
        result = map_one(g, to->new_start + done * g->granule_bytes,
                         done < g->donors.count ? g->donors.at[done] : 0);
        done += result == STATUS_OK;
    }
    for (int gpu = 0; gpu < MAX_GPUS && result == STATUS_OK; gpu++)
        if (gpu == p->base.gpu || p->peers >> gpu & 1)
            result = set_access(gpu, to->new_start, to->new_end);
    for (size_t i = 0; i < g->donors.count && result == STATUS_OK; i++) {
        uint64_t each;
        result = idle_order_after(r, g->donors.at[i], g->donors.at[i] + g->granule_bytes, &each);
        if (each > *fence) *fence = each;
    }
    while (result != STATUS_OK && done--)
        unmap_one(g, to->new_start + done * g->granule_bytes, done >= g->donors.count);
    return result;
}

static status tidy(pool *p) {
    granules *g = p->source_state;
    for (size_t i = g->retired.count; i-- > 0;) {
        run old = g->retired.at[i];
        if (old.lane && old.fence > old.lane->fences.finished) continue;
        TRY(runs_prepare(&g->vacant));
        for (uint64_t address = old.start; address < old.end; address += g->granule_bytes)
            unmap_one(g, address, false);
        runs_remove(&g->retired, old.start, old.end);
        runs_add(&g->vacant, run_of(g, old.start, old.end, NULL, 0));
    }
    return STATUS_OK;
}

static bool gpu_has(const pool *p, uint64_t size_bytes) {
    size_t free_bytes, total_bytes;
    bool pushed = gpu_push(p->context);
    CUresult result = driver.cuMemGetInfo_v2(&free_bytes, &total_bytes);
    gpu_pop(pushed);
    return result != CUDA_SUCCESS || free_bytes >= size_bytes;
}

static status grow(request *r, uint64_t ceiling_bytes, uint64_t move_bytes, uint64_t *place) {
    pool *p = r->pool;
    granules *g = p->source_state;
    plan to = choose_place(r, g);
    if (!to.start && r->size_bytes <= p->capacity_bytes && !idle_find(r)) {
        TRY(reserve_addresses(p, g));
        to = choose_place(r, g);
    }
    if (!to.start) return STATUS_OK;
    uint64_t size_bytes = to.new_end - to.new_start, fence = 0;
    TRY(find_donors(r, g, &to,
                    (move_bytes < size_bytes ? move_bytes : size_bytes) / g->granule_bytes));
    uint64_t moved_bytes = g->donors.count * g->granule_bytes, new_bytes = size_bytes - moved_bytes;
    if ((new_bytes && p->reserved_bytes + new_bytes > ceiling_bytes) ||
        (new_bytes > CHECKED_GRANULES * g->granule_bytes && !gpu_has(p, new_bytes)))
        return STATUS_OK;
    TRY(runs_prepare(&g->vacant));
    TRY(vec_reserve(&p->idle, p->idle.count + g->donors.count + 2));
    TRY(vec_reserve(&g->retired, g->retired.count + g->donors.count));
    TRY(map_all(r, g, &to, &fence));

    lane *last_user = fence ? r->lane : NULL;
    for (size_t i = 0; i < g->donors.count; i++) {
        uint64_t donor = g->donors.at[i];
        *handle_at(g, donor) = 0;
        runs_remove(&p->idle, donor, donor + g->granule_bytes);
        runs_add(&g->retired, run_of(g, donor, donor + g->granule_bytes, last_user, fence));
    }
    runs_remove(&g->vacant, to.new_start, to.new_end);
    runs_add(&p->idle, run_of(g, to.new_start, to.new_end, last_user, fence));
    p->has_labels |= fence != 0;
    p->move_credit_bytes -= moved_bytes < p->move_credit_bytes ? moved_bytes : p->move_credit_bytes;
    if (new_bytes) pool_set_reserved(p, p->reserved_bytes + new_bytes);
    *place = to.start;
    return STATUS_OK;
}

static status shrink(pool *p, uint64_t keep_bytes) {
    granules *g = p->source_state;
    if (p->reserved_bytes <= keep_bytes) return STATUS_OK;
    size_t wanted = round_up(p->reserved_bytes - keep_bytes, g->granule_bytes) / g->granule_bytes;
    TRY(list_donors(&(request){.pool = p}, g, &(plan){0}, wanted));
    TRY(vec_reserve(&p->idle, p->idle.count + g->donors.count));
    TRY(vec_reserve(&g->vacant, g->vacant.count + g->donors.count));
    for (size_t i = 0; i < g->donors.count; i++) {
        uint64_t address = g->donors.at[i];
        unmap_one(g, address, true);
        runs_remove(&p->idle, address, address + g->granule_bytes);
        runs_add(&g->vacant, run_of(g, address, address + g->granule_bytes, NULL, 0));
    }
    pool_set_reserved(p, p->reserved_bytes - g->donors.count * g->granule_bytes);
    return STATUS_OK;
}

// Moves on to the next address that is mapped, retired ones included. False at the end.
static bool skip_vacant(const granules *g, const reservation *in, uint64_t *address) {
    const run *hole = *address < in->end ? runs_at(&g->vacant, *address) : NULL;
    if (hole) *address = hole->end;
    return *address < in->end;
}

static status allow_peer(pool *p, int gpu) {
    const granules *g = p->source_state;
    for (const reservation *in = g->reservations.at;
         in < g->reservations.at + g->reservations.count; in++)
        for (uint64_t at = in->start; skip_vacant(g, in, &at); at += g->granule_bytes)
            TRY(set_access(gpu, at, at + g->granule_bytes));
    return STATUS_OK;
}

static void stop(pool *p) {
    granules *g = p->source_state;
    if (!g) return;
    for (size_t i = 0; i < g->reservations.count; i++) {
        const reservation *in = &g->reservations.at[i];
        for (uint64_t at = in->start; skip_vacant(g, in, &at); at += g->granule_bytes)
            unmap_one(g, at, *handle_at(g, at) != 0);
        driver.cuMemAddressFree(in->start, in->end - in->start);
    }
    for (size_t i = 0; i < g->reservations.count; i++) free(g->reservations.at[i].handles);
    vec_free(&g->reservations);
    vec_free(&g->vacant);
    vec_free(&g->retired);
    vec_free(&g->donors);
    free(g);
}

const source_class granule_source = {true, start, grow, shrink, tidy, allow_peer, stop};
