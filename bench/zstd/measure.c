// Times the Zstd decoder beside nvCOMP and libzstd, and checks every byte that each gives.
//
//   zstd_measure [--peer FOLDER/peer.so] [--host] [--row NAME]... [--try SETTINGS]... FOLDER/SET...
//
// prepare.py fills FOLDER. --host adds the routes from host memory. --try adds a run with some of
// the schedule's choices overridden, as in group=4,execute=128,fill=256,jump=528,wide=BYTES,
// scratch=BYTES. Each run is followed by its milliseconds in each kernel.
#include <dlfcn.h>
#include <getopt.h>

#include "base/numbers.h"
#include "base/text.h"
#include "base/vec.h"
#include "batches.h"

enum { MOST_LAUNCHES = 1024 };

typedef struct {
    const char *name;
    nostall_zstd_decoder *decoder;
} variant;

static struct {
    int (*scratch_bytes)(const nostall_zstd_batch *batch, size_t *size_bytes);
    int (*decode)(const nostall_zstd_batch *batch, void *scratch, size_t size_bytes,
                  CUstream stream);
    void *scratch;
    size_t size_bytes;
} peer;

static CUstream stream;
static CUevent events[MOST_LAUNCHES + 1];
static zstd_kernel launched[MOST_LAUNCHES];
static size_t launch_count;
static bool times_launches, has_failed;

// ---- What is timed ----

typedef void decode_function(const bench_batch *batch, void *state);

static status launch(void *queue, const zstd_launch *l, const void *job) {
    if (times_launches && !launch_count) CU(cuEventRecord(events[0], stream));
    TRY(zstd_launch_on(queue, l, job));
    if (!times_launches || launch_count == MOST_LAUNCHES) return STATUS_OK;
    launched[launch_count++] = l->kernel;
    return CUDA_CALL(cuEventRecord, events[launch_count], stream);
}

static void decode_on_gpu(const bench_batch *batch, void *state) {
    CHECK_OK(nostall_zstd_decode(((variant *)state)->decoder, &batch->on_gpu, stream));
}

static void decode_then_verify(const bench_batch *batch, void *state) {
    nostall_zstd_batch later = batch->on_gpu;
    later.has_verdict_stream = true;
    later.verdict_stream = stream;
    CHECK_OK(nostall_zstd_decode(((variant *)state)->decoder, &later, stream));
}

static void decode_by_peer(const bench_batch *batch, void *state) {
    (void)state;
    CHECK_EQ(peer.decode(&batch->on_gpu, peer.scratch, peer.size_bytes, stream), 0);
}

static nostall_zstd_route last_route;

static void decode_from_host(const bench_batch *batch, void *decoder) {
    CHECK_OK(nostall_zstd_decode_host(decoder, &batch->from_host, NOSTALL_MEMORY_DEVICE, stream,
                                      &last_route));
}

// On one core, into pinned memory, and then one upload.
static void decode_by_libzstd(const bench_batch *batch, void *context) {
    const nostall_zstd_batch *b = &batch->from_host;
    for (size_t i = 0; i < b->count; i++) {
        b->decoded_bytes[i] =
            libzstd.ZSTD_decompressDCtx(context, host_outputs() + i * b->largest_bytes,
                                        b->largest_bytes, b->inputs[i], b->input_bytes[i]);
        b->statuses[i] = (nostall_zstd_status)libzstd.ZSTD_isError(b->decoded_bytes[i]);
    }
    CU(cuMemcpyAsync((CUdeviceptr)b->outputs[0], (CUdeviceptr)host_outputs(), b->total_bytes,
                     stream));
}

// ---- Timing ----

typedef struct {
    decode_function *decode;
    const bench_batch *batch;
    void *state;
} timed_decode;

static void spoil(const void *timed) {
    spoil_results(((const timed_decode *)timed)->batch);
}

static void run(const void *timed) {
    const timed_decode *t = timed;
    t->decode(t->batch, t->state);
}

// The bytes that are checked are the last run's.
static double time_ms(const char *name, decode_function *decode, const bench_batch *batch,
                      void *state) {
    double ms = median_ms(spoil, run, &(timed_decode){decode, batch, state}, stream);
    bool is_on_gpu = decode != decode_from_host && decode != decode_by_libzstd;
    bool is_good = is_right(batch, is_on_gpu ? &batch->on_gpu : &batch->from_host);
    has_failed |= !is_good;
    printf("  %-28s %9.3f ms %7.2f GB/s%s", name, ms, (double)batch->on_gpu.total_bytes / ms / 1e6,
           is_good ? "" : "  WRONG");
    return ms;
}

static void print_kernels(const bench_batch *batch, variant *v) {
    float sums_ms[ZSTD_KERNEL_COUNT] = {0}, ms;
    __typeof__(cuEventElapsedTime) *elapsed; // which the fake, that this is linked against, lacks
    *(void **)&elapsed = dlsym(RTLD_DEFAULT, "cuEventElapsedTime");
    launch_count = 0;
    times_launches = true;
    decode_on_gpu(batch, v);
    CU(cuStreamSynchronize(stream));
    times_launches = false;
    for (size_t i = 0; i < launch_count; i++) {
        CU(elapsed(&ms, events[i], events[i + 1]));
        sums_ms[launched[i]] += ms;
    }
    for (int k = 0; k < ZSTD_KERNEL_COUNT; k++)
        if (sums_ms[k] >= 0.0005F)
            printf(" %s %.3f", strrchr(zstd_kernel_names[k], '_') + 1, sums_ms[k]);
    putchar('\n');
}

// ---- The contestants ----

static nostall_zstd_decoder *new_decoder(nostall_zstd_route route) {
    nostall_zstd_decoder *decoder;
    nostall_zstd_options options = {.struct_bytes = sizeof options, .route = route};
    CHECK_OK(nostall_zstd_create(0, &options, &decoder));
    return decoder;
}

static variant new_variant(const char *name, const char *settings) {
    variant v = {name, new_decoder(NOSTALL_ZSTD_ROUTE_AUTO)};
    zstd_settings *s = &v.decoder->settings;
    v.decoder->launcher = launch;
    char key[16], value[256];
    for (int used = 0; *settings; settings += used + (settings[used] == ',')) {
        CHECK_THAT(sscanf(settings, "%15[a-z]=%255[^,]%n", key, value, &used) == 2,
                   "cannot read %s", settings);
        uint64_t number = strtoull(value, NULL, 10);
        if (!strcmp(key, "group"))
            s->tuning.group_blocks = (uint32_t)number;
        else if (!strcmp(key, "execute"))
            s->tuning.execute_threads = (uint32_t)number;
        else if (!strcmp(key, "fill"))
            s->tuning.fill_threads = (uint32_t)number;
        else if (!strcmp(key, "jump"))
            s->tuning.jump_teams = (uint32_t)number;
        else if (!strcmp(key, "wide"))
            s->tuning.wide_bytes = number;
        else if (!strcmp(key, "scratch"))
            s->scratch_limit_bytes = number;
        else
            CHECK_THAT(false, "there is no setting %s", key);
    }
    return v;
}

static void load_peer(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    CHECK_THAT(library, "%s", dlerror());
    *(void **)&peer.scratch_bytes = dlsym(library, "peer_scratch_bytes");
    *(void **)&peer.decode = dlsym(library, "peer_decode");
}

static void measure_peer(const bench_batch *batch, double own_ms) {
    CHECK_EQ(peer.scratch_bytes(&batch->on_gpu, &peer.size_bytes), 0);
    CU(cuMemAlloc((CUdeviceptr *)&peer.scratch, peer.size_bytes));
    double ms = time_ms("nvCOMP", decode_by_peer, batch, NULL);
    printf(" scratch %zu MiB; nostall is %.2f times as fast\n", peer.size_bytes >> 20, ms / own_ms);
    CU(cuMemFree((CUdeviceptr)peer.scratch));
}

static void measure_host(const bench_batch *batch) {
    static const char *const names[] = {"from host", "from host by GPU", "from host by CPU"};
    for (nostall_zstd_route route = 0; route < COUNT_OF(names); route++) {
        nostall_zstd_decoder *decoder = new_decoder(route);
        time_ms(names[route], decode_from_host, batch, decoder);
        puts(route ? "" : last_route == NOSTALL_ZSTD_ROUTE_GPU ? " took the GPU" : " took the CPU");
        nostall_zstd_destroy(decoder);
    }
}

static void measure_libzstd(const bench_batch *batch) {
    ZSTD_DCtx *context = libzstd.ZSTD_createDCtx();
    time_ms("libzstd on a core, and upload", decode_by_libzstd, batch, context);
    putchar('\n');
    libzstd.ZSTD_freeDCtx(context);
}

typedef VEC(variant) variant_list;

static void add_variant(variant_list *variants, const char *name, const char *settings) {
    CHECK_OK(vec_resize(variants, variants->count + 1));
    vec_last(variants) = new_variant(name, settings);
}

static void measure_row(const char *data_set, const uint8_t *plain, const batch_row *row,
                        variant_list *variants, bool adds_host) {
    bench_batch batch = load_batch(data_set, plain, row, false);
    printf("%s %s from frame %zu, scratch %zu MiB\n", file_name_of(data_set), row->name,
           row->first_frame,
           zstd_scratch_bytes(&variants->at->decoder->settings, &batch.on_gpu, false) >> 20);
    for (variant *v = variants->at; v < variants->at + variants->count; v++) {
        double ms = time_ms(v->name, decode_on_gpu, &batch, v);
        print_kernels(&batch, v);
        if (v == variants->at && peer.decode) measure_peer(&batch, ms);
    }
    if (adds_host) measure_host(&batch);
    if (adds_host || peer.decode) measure_libzstd(&batch);
    free_batch(&batch);
    if (!peer.decode && variants->count > 1) return;
    batch = load_batch(data_set, plain, row, true);
    time_ms("with checksums", decode_on_gpu, &batch, variants->at);
    print_kernels(&batch, variants->at);
    time_ms("with a verdict stream", decode_then_verify, &batch, variants->at);
    if (adds_host) {
        putchar('\n');
        time_ms("with checksums, from host", decode_from_host, &batch, variants->at->decoder);
    }
    putchar('\n');
    free_batch(&batch);
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"peer", 1, NULL, 'p'},
                                            {"host", 0, NULL, 'h'},
                                            {"row", 1, NULL, 'r'},
                                            {"try", 1, NULL, 't'},
                                            {0}};
    static variant_list variants;
    unsigned chosen_rows = 0;
    bool adds_host = false;
    stream = start_gpu();
    for (size_t i = 0; i < COUNT_OF(events); i++) CU(cuEventCreate(&events[i], 0));
    add_variant(&variants, "nostall", "");
    for (int letter; (letter = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (letter == '?') return 2;
        if (letter == 'p') load_peer(optarg);
        if (letter == 't') add_variant(&variants, optarg, optarg);
        adds_host |= letter == 'h';
        if (letter == 'r') chosen_rows |= rows_named(optarg);
    }
    for (int set = optind; set < argc; set++) {
        size_t size_bytes;
        uint8_t *plain = read_file(argv[set], &size_bytes);
        CHECK_EQ(size_bytes, DATA_BYTES);
        for (size_t i = 0; i < COUNT_OF(rows); i++)
            if (!chosen_rows || chosen_rows >> i & 1)
                measure_row(argv[set], plain, &rows[i], &variants, adds_host);
        free(plain);
    }
    return has_failed;
}
