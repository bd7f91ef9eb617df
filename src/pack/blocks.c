// Pairs allocations with their frees.
//
// A block from cuMemCreate lives until its handle is released and all its mappings are gone, so
// every block counts its references. A context's end takes its blocks with it, except those of
// pools and handles, which belong to the device.
#include "base/sort.h"
#include "pack/packer.h"

typedef struct {
    uint64_t size_bytes;
    uint32_t block;
} mapping;

typedef struct {
    map addresses, handles; // to the block
    map mappings;           // by address, to index + 1
    map newest_in_context;
    uint32_t newest_block;
} process_blocks;

typedef struct {
    uint32_t references;
    uint32_t older_in_context;
} block_state;

typedef struct {
    VEC(process_blocks) processes; // by capture
    VEC(block_state) states;       // by block
    VEC(mapping) mappings;
} block_packer;

static status touch(packer *k, const timed_record *at, uint32_t block, bool displaces) {
    if (!k->folding || !block) return STATUS_OK;
    return vec_push(&k->touches, (block_touch){at->record, block, at->call, displaces});
}

static void release(block_packer *b, packer *k, const timed_record *at, uint32_t block) {
    if (!block || !b->states.at[block].references) return;
    if (--b->states.at[block].references) return;
    block_row *row = &k->p->blocks.at[block];
    row->end_ns = pack_time(k, at->time_ns);
    row->free_call = at->call;
    row->fate = at->call ? BLOCK_FREED : BLOCK_RESET;
    process_blocks *process = &b->processes.at[at->capture];
    map_take(row->source == SOURCE_MAPPED ? &process->handles : &process->addresses, row->address);
}

static status allocate(block_packer *b, packer *k, const timed_record *at) {
    profile *p = k->p;
    const memory_call_record *record = at->record;
    const call_row *call = &p->calls.at[at->call];
    capture *c = &k->captures.at[at->capture];
    process_blocks *process = &b->processes.at[at->capture];
    map *live = record->source == SOURCE_MAPPED ? &process->handles : &process->addresses;
    bool failed = call->result != 0;
    if (!failed && !record->call.object) return STATUS_OK; // zero bytes were asked for
    block_row row = {
        .start_ns = call->end_ns,
        .end_ns = failed ? call->end_ns : max64(call->end_ns, p->processes.at[c->process].end_ns),
        .size_bytes = pack_bytes(record->size_bytes),
        .address = record->call.object,
        .process = c->process,
        .device = p->streams.at[call->stream].device,
        .call = at->call,
        .memory = record->memory,
        .source = record->source,
        .fate = failed ? BLOCK_FAILED : BLOCK_LIVE_AT_EXIT};
    if (!row.device) row.device = call->device;
    if (record->device >= 0 && !failed)
        TRY(pack_device(k, c, (uint32_t)record->device, &row.device));
    TRY(vec_push(&p->blocks, row));
    TRY(vec_push(&b->states, (block_state){.references = !failed}));
    TRY(touch(k, at, LAST_ROW(&p->blocks), false));
    if (failed) return STATUS_OK;

    // An address that is still taken was freed in a way that is not traced, such as by a graph.
    TRY(touch(k, at, map_get(live, row.address), true));
    release(b, k, &(timed_record){at->time_ns, NULL, at->capture, 0}, map_get(live, row.address));
    uint32_t block = process->newest_block = LAST_ROW(&p->blocks);
    TRY(map_put(live, row.address, block));
    if (row.source == SOURCE_MAPPED || row.source == SOURCE_STREAM_ORDERED) return STATUS_OK;
    b->states.at[block].older_in_context =
        map_get(&process->newest_in_context, record->call.context);
    return map_put(&process->newest_in_context, record->call.context, block);
}

static status unmap(block_packer *b, packer *k, const timed_record *at) {
    const memory_call_record *record = at->record;
    // One call may cover several mappings that lie end to end.
    for (uint64_t done = 0; done < record->size_bytes;) {
        uint32_t number =
            map_take(&b->processes.at[at->capture].mappings, record->call.object + done);
        if (!number) break;
        TRY(touch(k, at, b->mappings.at[number - 1].block, false));
        release(b, k, at, b->mappings.at[number - 1].block);
        done += b->mappings.at[number - 1].size_bytes;
    }
    return STATUS_OK;
}

static status apply(block_packer *b, packer *k, const timed_record *at) {
    process_blocks *process = &b->processes.at[at->capture];
    if (record_type_of(at->record) == RECORD_CONTEXT_END) {
        uint32_t context = ((const context_end_record *)at->record)->context;
        for (uint32_t block = map_take(&process->newest_in_context, context); block;
             block = b->states.at[block].older_in_context)
            release(b, k, at, block);
        return STATUS_OK;
    }
    const memory_call_record *record = at->record;
    if (record->action == MEMORY_ALLOCATE) return allocate(b, k, at);
    if (record->call.result) return STATUS_OK;
    if (record->action == MEMORY_UNMAP) return unmap(b, k, at);
    uint64_t key = record->action == MEMORY_MAP ? record->handle : record->call.object;
    bool by_handle = record->action == MEMORY_MAP || record->source == SOURCE_MAPPED;
    uint32_t block = map_get(by_handle ? &process->handles : &process->addresses, key);
    TRY(touch(k, at, block, false));
    if (record->action == MEMORY_FREE) release(b, k, at, block);
    if (block && (record->action == MEMORY_RETAIN || record->action == MEMORY_MAP))
        b->states.at[block].references++;
    if (record->action != MEMORY_MAP) return STATUS_OK;
    TRY(vec_push(&b->mappings, (mapping){record->size_bytes, block}));
    return map_put(&process->mappings, record->call.object, (uint32_t)b->mappings.count);
}

// A context that ends after its process's last allocation is the teardown at exit.
static void mark_teardown(const block_packer *b, packer *k) {
    EACH_ROW(block, &k->p->blocks) {
        uint32_t newest = b->processes.at[block->process - 1].newest_block;
        if (block->fate == BLOCK_RESET && block->end_ns > k->p->blocks.at[newest].start_ns)
            block->fate = BLOCK_LIVE_AT_EXIT;
    }
}

static status pair_all(block_packer *b, packer *k) {
    TRY(vec_resize(&b->processes, k->captures.count + 1));
    TRY(vec_resize(&b->states, 1));
    TRY(vec_sort_by_key(&k->memory));
    for (size_t i = 0; i < k->memory.count; i++) TRY(apply(b, k, &k->memory.at[i]));
    mark_teardown(b, k);
    return STATUS_OK;
}

status pack_blocks(packer *k) {
    block_packer b = {0};
    status result = pair_all(&b, k);
    for (size_t i = 0; i < b.processes.count; i++) {
        map_free(&b.processes.at[i].addresses);
        map_free(&b.processes.at[i].handles);
        map_free(&b.processes.at[i].mappings);
        map_free(&b.processes.at[i].newest_in_context);
    }
    vec_free(&b.processes);
    vec_free(&b.states);
    vec_free(&b.mappings);
    return result;
}
