// Maps a capture and checks each record's size before anyone reads it.
#include "pack/capture_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static const size_t least_bytes[RECORD_TYPE_COUNT] = {
    [RECORD_STRING] = sizeof(string_record) + 1,
    [RECORD_MODULE] = sizeof(module_record),
    [RECORD_NATIVE_STACK] = sizeof(native_stack_record),
    [RECORD_PYTHON_STACK] = sizeof(python_stack_record),
    [RECORD_THREAD] = sizeof(thread_record),
    [RECORD_DEVICE] = sizeof(device_record),
    [RECORD_CONTEXT] = sizeof(context_record),
    [RECORD_STREAM] = sizeof(stream_record),
    [RECORD_CALL] = sizeof(call_record),
    [RECORD_MEMORY_CALL] = sizeof(memory_call_record),
    [RECORD_CONTEXT_END] = sizeof(context_end_record),
    [RECORD_KERNEL] = sizeof(kernel_record),
    [RECORD_TRANSFER] = sizeof(transfer_record),
    [RECORD_OVERHEAD] = sizeof(overhead_record),
    [RECORD_POOL] = sizeof(pool_record),
    [RECORD_RESIDENT] = sizeof(resident_record),
    [RECORD_RANGE] = sizeof(range_record),
    [RECORD_SAMPLE] = sizeof(sample_record),
};

status capture_file_open(capture_file *file, const char *path) {
    *file = (capture_file){0};
    struct stat found;
    void *bytes = MAP_FAILED;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0 && !fstat(descriptor, &found))
        bytes = found.st_size < CAPTURE_HEADER_BYTES
                    ? NULL
                    : mmap(NULL, (size_t)found.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
    int error = errno;
    if (descriptor >= 0) close(descriptor);
    if (bytes == MAP_FAILED) return FAIL(STATUS_IO, "cannot read %s: %s", path, strerror(error));
    if (!bytes) return STATUS_OK;
    *file = (capture_file){bytes, (size_t)found.st_size};
    if (memcmp(file->header->magic, CAPTURE_MAGIC, sizeof file->header->magic) != 0 ||
        file->header->version != CAPTURE_VERSION)
        capture_file_close(file);
    return STATUS_OK;
}

void capture_file_close(capture_file *file) {
    if (file->header) munmap((void *)file->header, file->size_bytes);
    *file = (capture_file){0};
}

static bool is_whole(record_type type, const void *record, size_t size_bytes) {
    if (!type || type >= RECORD_TYPE_COUNT || size_bytes % 8 || size_bytes < least_bytes[type])
        return false;
    size_t spare_bytes = size_bytes - least_bytes[type];
    switch (type) {
    case RECORD_STRING: return !((const char *)record)[size_bytes - 1];
    case RECORD_MODULE:
        return ((const module_record *)record)->build_id_bytes <= CAPTURE_BUILD_ID_MAX_BYTES;
    case RECORD_NATIVE_STACK:
        return ((const native_stack_record *)record)->count <= spare_bytes / sizeof(native_frame);
    case RECORD_PYTHON_STACK:
        return ((const python_stack_record *)record)->count <= spare_bytes / sizeof(python_frame);
    default: return true;
    }
}

bool capture_next(const capture_file *file, capture_cursor *cursor) {
    const char *chunks = (const char *)file->header + CAPTURE_HEADER_BYTES;
    size_t end = file->size_bytes - CAPTURE_HEADER_BYTES;
    while (cursor->offset + sizeof(record_tag) <= end) {
        size_t chunk_end = (cursor->offset / CAPTURE_CHUNK_BYTES + 1) * CAPTURE_CHUNK_BYTES;
        cursor->record = chunks + cursor->offset;
        uint32_t tag =
            atomic_load_explicit((const record_tag *)cursor->record, memory_order_acquire);
        size_t next = cursor->offset + (tag >> 16);
        cursor->type = (record_type)(tag & 0xFFFF);
        if (next <= chunk_end && next <= end && is_whole(cursor->type, cursor->record, tag >> 16)) {
            cursor->offset = next;
            return true;
        }
        cursor->damaged_chunks += tag != 0;
        cursor->offset = chunk_end;
    }
    return false;
}
