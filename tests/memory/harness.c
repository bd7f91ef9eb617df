// Runs the cases, on whichever driver was found.
#include "harness.h"

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fake/tracer.h"

enum { MAX_TEST_GPUS = 2 };

static struct {
    unsigned long long context_id;
    CUfunction use;
    CUdeviceptr errors;
} gpus[MAX_TEST_GPUS];

static _Thread_local int current;

bool is_fake(void) {
    return dlsym(RTLD_DEFAULT, "fake_call_count") != NULL;
}

uint64_t driver_calls(void) {
    return ((__typeof__(&fake_call_count))dlsym(RTLD_DEFAULT, "fake_call_count"))();
}

static void load_kernel(int gpu) {
    static char image[1 << 20] = "any";
    if (!is_fake()) {
        const char *path = getenv("NOSTALL_TEST_KERNELS");
        FILE *file = path ? fopen(path, "re") : NULL;
        CHECK_THAT(file, "set NOSTALL_TEST_KERNELS to use.cu, compiled");
        CHECK(fread(image, 1, sizeof image - 1, file) > 0);
        fclose(file);
    }
    static CUmodule modules[8]; // kept, so that they are no leak
    static size_t count;
    CU(cuModuleLoadData(&modules[count], image));
    CU(cuModuleGetFunction(&gpus[gpu].use, modules[count++], "use"));
    CU(cuMemAlloc(&gpus[gpu].errors, sizeof(unsigned)));
    CU(cuMemsetD32(gpus[gpu].errors, 0, 1));
    keep_busy(NULL, 0); // loading a kernel lazily may wait for the GPU
    CU(cuCtxSynchronize());
}

void use_gpu(int gpu) {
    CUcontext context;
    unsigned long long id;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, gpu));
    CU(cuCtxSetCurrent(context));
    CU(cuCtxGetId(context, &id));
    current = gpu;
    if (gpus[gpu].use && gpus[gpu].context_id == id) return;
    gpus[gpu].context_id = id;
    load_kernel(gpu);
}

CUstream new_stream(void) {
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

bool is_busy(CUstream stream) {
    return cuStreamQuery(stream) == CUDA_ERROR_NOT_READY;
}

void order_after(CUstream waiting, CUstream awaited) {
    CUevent event;
    CU(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    CU(cuEventRecord(event, awaited));
    CU(cuStreamWaitEvent(waiting, event, 0));
    CU(cuEventDestroy(event));
}

void use(CUstream stream, uint32_t duration_us, void *block, size_t size_bytes, uint32_t expected,
         uint32_t written) {
    void *arguments[] = {&duration_us, (void *)&block, &size_bytes,
                         &expected,    &written,       &gpus[current].errors};
    CU(cuLaunchKernel(gpus[current].use, size_bytes > MIB ? 16 : 1, 1, 1, size_bytes ? 512 : 1, 1,
                      1, 0, stream, arguments, NULL));
}

void use_on_host(void *block, size_t size_bytes, uint32_t expected, uint32_t written) {
    __typeof__(&fake_use_on_host) fake = dlsym(RTLD_DEFAULT, "fake_use_on_host");
    if (fake) fake(&(memory_use){(uintptr_t)block, size_bytes, expected, written});
    for (uint32_t *word = block; !fake && word < (uint32_t *)block + size_bytes / 4; word++) {
        CHECK(!expected || *word == expected);
        if (written) *word = written;
    }
}

void keep_busy(CUstream stream, uint32_t duration_us) {
    use(stream, duration_us, NULL, 0, 0, 0);
}

void check_uses(void) {
    unsigned errors = 0;
    CU(cuCtxSynchronize());
    CU(cuMemcpyDtoH(&errors, gpus[current].errors, sizeof errors));
    CHECK_THAT(!errors, "a block lost its contents");
}

nostall_resource *new_pool(nostall_memory_kind kind, size_t limit_bytes) {
    nostall_resource *pool;
    nostall_pool_options options = {sizeof options, .limit_bytes = limit_bytes};
    use_gpu(current);
    OK(nostall_pool_create(kind, NOSTALL_CURRENT_GPU, &options, &pool));
    return pool;
}

nostall_resource *new_host(void) {
    nostall_resource *host;
    OK(nostall_plain_create(NOSTALL_MEMORY_HOST, 0, &host));
    return host;
}

nostall_pool_usage usage_of(nostall_resource *pool) {
    nostall_pool_usage usage = {.struct_bytes = sizeof usage};
    OK(nostall_pool_get_usage(pool, &usage));
    return usage;
}

nostall_statistics statistics_of(nostall_resource *statistics) {
    nostall_statistics values = {.struct_bytes = sizeof values};
    OK(nostall_statistics_get(statistics, &values));
    return values;
}

void *take(nostall_resource *resource, size_t size_bytes, CUstream stream) {
    void *block;
    OK(nostall_allocate(resource, size_bytes, stream, &block));
    CHECK(block && (uintptr_t)block % NOSTALL_ALIGNMENT == 0);
    return block;
}

void *use_once(nostall_resource *resource, size_t size_bytes, CUstream stream,
               uint32_t duration_us) {
    void *block = take(resource, size_bytes, stream);
    use(stream, duration_us, block, size_bytes, 0, 1);
    OK(nostall_free(resource, block, size_bytes, stream));
    return block;
}

static int run_here(const test_case *c) {
    if (c->fake_setting) putenv((char *)c->fake_setting);
    c->run();
    return 0;
}

static bool passes_apart(const test_case *c) {
    FILE *complaints = tmpfile();
    CHECK(complaints);
    pid_t child = fork();
    if (!child) {
        dup2(fileno(complaints), STDERR_FILENO);
        execl("/proc/self/exe", c->name, c->name, (char *)NULL);
        _exit(1);
    }
    int ending;
    char said[16384] = "";
    CHECK(child > 0 && waitpid(child, &ending, 0) == child);
    CHECK(pread(fileno(complaints), said, sizeof said - 1, 0) >= 0);
    fclose(complaints);
    bool passes = c->dies_of ? ending && strstr(said, c->dies_of) : !ending;
    printf("%s %s\n%s", passes ? "ok    " : "FAILED", c->name, passes ? "" : said);
    fflush(stdout);
    return passes;
}

int main(int argc, char **argv) {
    int failures = 0;
    for (const test_case *c = cases; c->name; c++) {
        if (c->fake_setting && !is_fake()) continue;
        if (argc == 1) failures += !passes_apart(c);
        if (argc > 1 && !strcmp(argv[1], c->name)) return run_here(c);
    }
    CHECK_THAT(argc == 1, "there is no case %s", argv[1]);
    return failures != 0;
}
