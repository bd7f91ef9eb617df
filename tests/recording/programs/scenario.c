// The entry point of every recorded program, and their common steps.
#include "scenario.h"

void use_device(int device) {
    CUcontext context;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxSetCurrent(context));
}

CUfunction kernel_named(const char *name) {
    static CUmodule module;
    CUfunction kernel;
    if (!module) CU(cuModuleLoadData(&module, ""));
    CU(cuModuleGetFunction(&kernel, module, name));
    return kernel;
}

CUstream new_stream(void) {
    CUstream stream;
    CU(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

CUdeviceptr allocate(size_t size_bytes) {
    CUdeviceptr block;
    CU(cuMemAlloc(&block, size_bytes));
    return block;
}

pthread_t start_thread(void *(*run)(void *argument), void *argument) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, run, argument));
    return thread;
}

long parse_number(const char *text) {
    return strtol(text, NULL, 10);
}

void sleep_ms(int64_t duration_ms) {
    struct timespec left = {duration_ms / 1000, duration_ms % 1000 * MILLISECOND_NS};
    while (nanosleep(&left, &left)) continue;
}

int main(int count, char **arguments) {
    for (const scenario *each = scenarios; count > 1 && each->name; each++) {
        if (strcmp(each->name, arguments[1]) != 0) continue;
        each->run(count > 2 ? arguments[2] : "");
        return 0;
    }
    fprintf(stderr, "usage: %s SCENARIO [ARGUMENT]\n", arguments[0]);
    return 2;
}
