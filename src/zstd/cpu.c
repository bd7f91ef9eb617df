// The CPU's route. Each thread takes the next input that is left.
#include "zstd/cpu.h"

#include "base/workers.h"

typedef struct {
    zstd_cpu *cpu;
    const nostall_zstd_batch *batch;
    _Atomic size_t next;
} shared_batch;

void zstd_cpu_free(zstd_cpu *cpu) {
    if (cpu->spare) libzstd.ZSTD_freeDCtx(cpu->spare);
    cpu->spare = NULL;
}

nostall_zstd_status zstd_status_of(size_t error) {
    unsigned code = libzstd.ZSTD_getErrorCode(error);
    if (code == LIBZSTD_WINDOW_TOO_LARGE) return NOSTALL_ZSTD_WINDOW_TOO_LARGE;
    if (code == LIBZSTD_BAD_CHECKSUM) return NOSTALL_ZSTD_BAD_CHECKSUM;
    return code == LIBZSTD_OUTPUT_TOO_SMALL ? NOSTALL_ZSTD_OUTPUT_TOO_SMALL : NOSTALL_ZSTD_CORRUPT;
}

// The headers are read first, so that their faults have the same statuses on both routes.
static nostall_zstd_status decode_input(ZSTD_DCtx *context, const nostall_zstd_batch *batch,
                                        size_t index) {
    const void *input = batch->inputs[index];
    size_t input_bytes = batch->input_bytes[index], capacity = batch->capacity_bytes[index], bound;
    batch->decoded_bytes[index] = 0;
    nostall_zstd_status fault = nostall_zstd_get_bound(input, input_bytes, &bound);
    if (fault) return fault;
    char nowhere;
    size_t result = libzstd.ZSTD_decompressDCtx(
        context, capacity ? batch->outputs[index] : &nowhere, capacity, input, input_bytes);
    if (!libzstd.ZSTD_isError(result)) {
        batch->decoded_bytes[index] = result;
        return NOSTALL_ZSTD_OK;
    }
    fault = zstd_status_of(result);
    return fault == NOSTALL_ZSTD_OUTPUT_TOO_SMALL ? zstd_excess_status(capacity, bound) : fault;
}

static void *decode_inputs(void *state) {
    shared_batch *shared = state;
    ZSTD_DCtx *context = atomic_exchange(&shared->cpu->spare, NULL);
    if (!context) {
        context = libzstd.ZSTD_createDCtx();
        if (!context) return NULL;
        // libzstd before 1.4.7 refuses this, and verifies all the same.
        if (!shared->cpu->verifies)
            libzstd.ZSTD_DCtx_setParameter(context, LIBZSTD_IGNORE_CHECKSUM, 1);
    }
    for (size_t index; (index = shared->next++) < shared->batch->count;)
        shared->batch->statuses[index] = decode_input(context, shared->batch, index);
    libzstd.ZSTD_freeDCtx(atomic_exchange(&shared->cpu->spare, context));
    return NULL;
}

status zstd_cpu_decode(zstd_cpu *cpu, const nostall_zstd_batch *batch, const zstd_survey *all) {
    TRY(libzstd_load());
    shared_batch shared = {.cpu = cpu, .batch = batch};
    workers_run(workers_for(all->cpu_ns, batch->count, cpu->most_threads), decode_inputs, &shared);
    return shared.next < batch->count ? FAIL_NO_MEMORY() : STATUS_OK;
}
