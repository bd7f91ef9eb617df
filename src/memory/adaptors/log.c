// The adaptor that logs in RMM's CSV layout.
#include <inttypes.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "memory/resource.h"

typedef struct {
    resource base;
    FILE *file;
} log_adaptor;

static void write_row(FILE *file, const char *action, void *block, size_t size_bytes,
                      nostall_stream stream) {
    long thread = syscall(SYS_gettid);
    flockfile(file); // so that the times are in order
    int64_t now_ns = clock_read_ns(CLOCK_REALTIME);
    struct tm local = {0};
    localtime_r(&(time_t){now_ns / SECOND_NS}, &local);
    fprintf(file, "%ld,%02d:%02d:%02d.%06d,%s,0x%" PRIxPTR ",%zu,0x%" PRIxPTR "\n", thread,
            local.tm_hour, local.tm_min, local.tm_sec, (int)(now_ns % SECOND_NS / MICROSECOND_NS),
            action, (uintptr_t)block, size_bytes, (uintptr_t)stream);
    funlockfile(file);
}

static status allocate(resource *self, size_t size_bytes, nostall_stream stream, void **block) {
    status result = resource_allocate(self->upstream, size_bytes, stream, block);
    write_row(((log_adaptor *)self)->file, result == STATUS_OK ? "allocate" : "allocate failure",
              result == STATUS_OK ? *block : NULL, size_bytes, stream);
    return result;
}

// Holding the file puts the row before that of the address's next allocation, and lets a refused
// free go without one.
static status release(resource *self, void *block, size_t size_bytes, nostall_stream stream) {
    FILE *file = ((log_adaptor *)self)->file;
    flockfile(file);
    status result = resource_free(self->upstream, block, size_bytes, stream);
    if (result == STATUS_OK) write_row(file, "free", block, size_bytes, stream);
    funlockfile(file);
    return result;
}

static void destroy(resource *self) {
    FILE *file = ((log_adaptor *)self)->file;
    if (file) fflush(file);
}

static const resource_class log_class = {allocate, release, .destroy = destroy};

nostall_status nostall_log_create(resource *upstream, FILE *file, resource **made) {
    TRY(adaptor_new(&log_class, sizeof(log_adaptor), upstream, made));
    ((log_adaptor *)*made)->file = file;
    if (file) fputs("Thread,Time,Action,Pointer,Size,Stream\n", file);
    return resource_finish(file ? STATUS_OK : FAIL_NULL("file"), made);
}
