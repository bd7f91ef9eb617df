// Runs the cases, and moves samples to the GPU and back.
#include "support.h"

#include "base/clock.h"

enum { GUARD_BYTES = 64, GUARD = 0xA5 };

const strategy strategies[] = {
    {"as chosen", {0}, 0},
    {"small teams", {.wide_bytes = UINT64_MAX, .execute_threads = 32, .group_blocks = 16}, 0},
    {"large teams", {.wide_bytes = UINT64_MAX, .execute_threads = 1024, .group_blocks = 1}, 0},
    {"wide", {.wide_bytes = 1, .fill_threads = 128, .group_blocks = 8}, 0},
    {"both", {.wide_bytes = 30000, .execute_threads = 64, .fill_threads = 512}, 0},
    {"teams in rounds", {.wide_bytes = UINT64_MAX, .execute_threads = 256}, 1 << 19},
    {"wide in rounds", {.wide_bytes = 1, .fill_threads = 64, .group_blocks = 3}, 1 << 20},
    {"only the last resort", {.has_no_rounds = true}, 0},
};

size_t scaled(size_t amount) {
    const char *scale = getenv("NOSTALL_TEST_SCALE");
    return scale ? amount * strtoul(scale, NULL, 10) : amount;
}

static nostall_resource *plain_memory(void) {
    static nostall_resource *memory;
    if (!memory)
        CHECK_OK(is_emulated() ? nostall_default_get(NOSTALL_ROLE_LARGE_WORKSPACE, &memory)
                               : nostall_plain_create(NOSTALL_MEMORY_DEVICE, 0, &memory));
    return memory;
}

nostall_zstd_decoder *new_decoder(const strategy *how) {
    return new_decoder_with(how, (nostall_zstd_options){0});
}

nostall_zstd_decoder *new_decoder_with(const strategy *how, nostall_zstd_options options) {
    nostall_zstd_decoder *decoder;
    options.struct_bytes = sizeof options;
    options.scratch = plain_memory();
    CHECK_OK(nostall_zstd_create(0, &options, &decoder));
    decoder->settings.tuning = how->tuning;
    if (how->scratch_limit_bytes) decoder->settings.scratch_limit_bytes = how->scratch_limit_bytes;
    return decoder;
}

void copy_now(void *to, const void *from, size_t size_bytes) {
    if (!size_bytes) return;
    if (is_emulated()) {
        memcpy(to, from, size_bytes);
        return;
    }
    CU(cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, size_bytes));
    CU(cuStreamSynchronize(NULL));
}

static void *upload(placed_batch *placed, const void *from, size_t size_bytes) {
    void *block = NULL;
    if (is_emulated())
        block = malloc(size_bytes);
    else
        CU(cuMemAlloc((CUdeviceptr *)&block, size_bytes));
    CHECK(block);
    CHECK_OK(vec_resize(&placed->allocations, placed->allocations.count + 1));
    vec_last(&placed->allocations) = block;
    copy_now(block, from, size_bytes);
    return block;
}

static size_t append_guarded(byte_list *slab, const byte_list *content, size_t size_bytes) {
    size_t start =
        slab->count + (draw(2) ? GUARD_BYTES - slab->count % 32 : GUARD_BYTES + draw(16));
    CHECK_OK(vec_reserve(slab, start + size_bytes + GUARD_BYTES));
    CHECK(slab->at);
    memset(slab->at + slab->count, GUARD, start + size_bytes + GUARD_BYTES - slab->count);
    if (content && size_bytes) memcpy(slab->at + start, content->at, size_bytes);
    slab->count = start + size_bytes;
    return start;
}

static void place_buffers(placed_batch *p, bool are_apart) {
    byte_list slab = {0};
    size_t count = p->samples->count;
    for (size_t i = 0; i < 2 * count; i++) {
        const sample *s = &p->samples->at[i / 2];
        size_t start = i % 2 ? append_guarded(&slab, NULL, s->capacity_bytes)
                             : append_guarded(&slab, &s->packed, s->packed.count);
        if (are_apart) start += (size_t)upload(p, slab.at, slab.count), slab.count = 0;
        (i % 2 ? p->outputs : p->inputs)[i / 2] = (void *)start;
    }
    if (!are_apart) {
        p->slab_bytes = slab.count + GUARD_BYTES;
        p->slab = upload(p, slab.at, p->slab_bytes);
        for (size_t i = 0; i < count; i++) {
            p->inputs[i] = p->slab + (size_t)p->inputs[i];
            p->outputs[i] = p->slab + (size_t)p->outputs[i];
        }
    }
    vec_free(&slab);
}

placed_batch place_samples(const sample_list *samples, bool are_apart) {
    size_t count = samples->count, array_bytes = count * sizeof(size_t);
    placed_batch p = {.samples = samples,
                      .batch = {.struct_bytes = sizeof p.batch, .count = count}};
    size_t *sizes = malloc(array_bytes);
    p.inputs = (void **)malloc(array_bytes);
    p.outputs = (void **)malloc(array_bytes);
    CHECK(sizes && p.inputs && p.outputs);
    place_buffers(&p, are_apart);
    p.batch.inputs = (const void **)upload(&p, (void *)p.inputs, array_bytes);
    p.batch.outputs = (void **)upload(&p, (void *)p.outputs, array_bytes);
    for (size_t i = 0; i < count; i++) sizes[i] = samples->at[i].packed.count;
    p.batch.input_bytes = upload(&p, sizes, array_bytes);
    for (size_t i = 0; i < count; i++) {
        sizes[i] = samples->at[i].capacity_bytes;
        p.batch.total_bytes += sizes[i];
        if (sizes[i] > p.batch.largest_bytes) p.batch.largest_bytes = sizes[i];
    }
    p.batch.capacity_bytes = upload(&p, sizes, array_bytes);
    memset(sizes, 0xFF, array_bytes);
    p.batch.decoded_bytes = upload(&p, sizes, array_bytes);
    p.batch.statuses = upload(&p, sizes, count * sizeof *p.batch.statuses);
    free(sizes);
    return p;
}

void free_placed(placed_batch *placed) {
    for (size_t i = 0; i < placed->allocations.count; i++) {
        if (is_emulated())
            free(placed->allocations.at[i]);
        else
            CU(cuMemFree((CUdeviceptr)placed->allocations.at[i]));
    }
    vec_free(&placed->allocations);
    free((void *)placed->inputs);
    free((void *)placed->outputs);
}

static void check_bytes(const sample *s, const uint8_t *got, const char *context) {
    if (!s->plain.count || !memcmp(got, s->plain.at, s->plain.count)) return;
    size_t at = 0;
    while (got[at] == s->plain.at[at]) at++;
    CHECK_THAT(false, "%s, %s: byte %zu is %d, not %d", context, s->name, at, got[at],
               s->plain.at[at]);
}

// All but the outputs of failed inputs, and what the others decoded to, is as it was.
static void check_guards(const placed_batch *p, uint8_t *slab, const nostall_zstd_status *statuses,
                         const char *context) {
    for (size_t i = 0; i < p->samples->count; i++) {
        const sample *s = &p->samples->at[i];
        uint8_t *input = slab + ((uint8_t *)p->inputs[i] - p->slab);
        CHECK(!s->packed.count || !memcmp(input, s->packed.at, s->packed.count));
        memset(input, GUARD, s->packed.count);
        memset(slab + ((uint8_t *)p->outputs[i] - p->slab), GUARD,
               statuses[i] ? s->capacity_bytes : s->plain.count);
    }
    CHECK_THAT(*slab == GUARD && !memcmp(slab, slab + 1, p->slab_bytes - 1), "%s: a guard changed",
               context);
}

size_t check_placed(const placed_batch *p, const char *context) {
    if (!is_emulated()) CU(cuCtxSynchronize());
    size_t count = p->samples->count, stricter = 0, *sizes = malloc(count * sizeof *sizes);
    nostall_zstd_status *statuses = malloc(count * sizeof *statuses);
    uint8_t *copied = malloc(p->slab_bytes + p->batch.total_bytes + 1);
    CHECK(sizes && statuses && copied);
    copy_now(sizes, p->batch.decoded_bytes, count * sizeof *sizes);
    copy_now(statuses, p->batch.statuses, count * sizeof *statuses);
    copy_now(copied, p->slab, p->slab_bytes);
    for (size_t i = 0; i < count; i++) {
        const sample *s = &p->samples->at[i];
        bool is_refusal = statuses[i] > 0 && statuses[i] <= NOSTALL_ZSTD_MAY_NEED_DICTIONARY;
        CHECK_THAT(statuses[i] == s->status || (s->is_mutated && is_refusal),
                   "%s, input %zu, %s: %s (%d), but expected: %s", context, i, s->name,
                   nostall_zstd_status_text(statuses[i]), statuses[i],
                   nostall_zstd_status_text(s->status));
        stricter += statuses[i] && !s->status;
        CHECK_EQ(sizes[i], statuses[i] ? 0 : s->plain.count);
        if (statuses[i]) continue;
        if (!p->slab) copy_now(copied, p->outputs[i], sizes[i]);
        check_bytes(s, copied + (p->slab ? (uint8_t *)p->outputs[i] - p->slab : 0), context);
    }
    if (p->slab) check_guards(p, copied, statuses, context);
    free(copied);
    free(statuses);
    free(sizes);
    return stricter;
}

size_t check_decode(const sample_list *samples, const strategy *how, bool are_apart) {
    return check_decode_with(new_decoder(how), samples, how->name, are_apart);
}

size_t check_decode_with(nostall_zstd_decoder *decoder, const sample_list *samples,
                         const char *context, bool are_apart) {
    placed_batch placed = place_samples(samples, are_apart);
    CHECK_OK(nostall_zstd_decode(decoder, &placed.batch, NULL));
    size_t stricter = check_placed(&placed, context);
    free_placed(&placed);
    nostall_zstd_destroy(decoder);
    return stricter;
}

nostall_zstd_route check_from_host(const sample_list *samples, nostall_zstd_decoder *decoder,
                                   nostall_memory_kind kind) {
    size_t count = samples->count, *sizes = calloc(3 * count, sizeof *sizes);
    void **pointers = (void **)calloc(2 * count, sizeof *pointers);
    nostall_zstd_status *statuses = calloc(count, sizeof *statuses);
    CHECK(sizes && pointers && statuses);
    placed_batch placed = place_samples(samples, false);
    for (size_t i = 0; i < count; i++) {
        pointers[i] = samples->at[i].packed.at;
        sizes[i] = samples->at[i].packed.count;
        size_t capacity = sizes[count + i] = samples->at[i].capacity_bytes;
        pointers[count + i] =
            kind == NOSTALL_MEMORY_HOST ? malloc(capacity + 1) : placed.outputs[i];
    }
    nostall_zstd_batch batch = {
        sizeof batch,     count,         (const void **)pointers, sizes,
        pointers + count, sizes + count, sizes + 2 * count,       .statuses = statuses};
    nostall_zstd_route route;
    CHECK_OK(nostall_zstd_decode_host(decoder, &batch, kind, NULL, &route));
    if (kind == NOSTALL_MEMORY_DEVICE) CU(cuStreamSynchronize(NULL));
    for (size_t i = 0; kind == NOSTALL_MEMORY_HOST && i < count; i++) {
        copy_now(placed.outputs[i], batch.outputs[i], batch.decoded_bytes[i]);
        free(batch.outputs[i]);
    }
    copy_now(placed.batch.decoded_bytes, batch.decoded_bytes, count * sizeof *sizes);
    copy_now(placed.batch.statuses, statuses, count * sizeof *statuses);
    check_placed(&placed, "from host memory");
    free_placed(&placed);
    free(statuses);
    free((void *)pointers);
    free(sizes);
    nostall_zstd_destroy(decoder);
    return route;
}

void check_every_strategy(const sample_list *samples) {
    for (size_t i = 0; i < STRATEGY_COUNT; i++) check_decode(samples, &strategies[i], true);
}

CUstream new_stream(void) {
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUstream begin_capture(void) {
    CUstream stream = new_stream();
    CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    return stream;
}

void check_graph(CUgraph graph, CUstream stream, const placed_batch *captured,
                 placed_batch *other) {
    CUgraphExec executable;
    CU(cuGraphInstantiate(&executable, graph, 0));
    CU(cuGraphLaunch(executable, stream));
    check_placed(captured, "in a graph");

    const nostall_zstd_batch *to = &captured->batch;
    nostall_zstd_batch *from = &other->batch;
    size_t array_bytes = to->count * sizeof(size_t);
    copy_now((void *)to->inputs, (const void *)from->inputs, array_bytes);
    copy_now((void *)to->input_bytes, from->input_bytes, array_bytes);
    copy_now((void *)to->outputs, (const void *)from->outputs, array_bytes);
    copy_now((void *)to->capacity_bytes, from->capacity_bytes, array_bytes);
    from->decoded_bytes = to->decoded_bytes;
    from->statuses = to->statuses;
    CU(cuGraphLaunch(executable, stream));
    check_placed(other, "in the graph again");
    CU(cuGraphExecDestroy(executable));
    CU(cuGraphDestroy(graph));
}

int main(int argc, char **argv) {
    CUcontext context;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    int done = 0;
    for (const test_case *c = cases; c->name; c++) {
        bool is_named = argc == 1;
        for (int i = 1; i < argc; i++) is_named |= !strcmp(argv[i], c->name);
        if (!is_named) continue;
        int64_t start_ns = clock_now_ns();
        if (c->needs_gpu && is_emulated()) {
            printf("skipped %s: it needs a GPU\n", c->name);
        } else {
            c->run();
            printf("ok %s (%.1f s)\n", c->name, (double)(clock_now_ns() - start_ns) / 1e9);
        }
        fflush(stdout);
        done++;
    }
    CHECK_THAT(done >= argc - 1, "there is no such case");
    return 0;
}
