// A libFuzzer target for the kernels. Whatever they accept, libzstd must decode to the same bytes,
// and the query of sizes and the host's bound must agree. The input's length picks the strategy.
// If it begins as a dictionary does, then that is what precedes its first frame.
#include "emulator.h"
#include "unit/check.h"
#include "zstd/cpu.h"

enum { CAPACITY_BYTES = 140000 }; // more than a block

// NOLINTNEXTLINE(misc-use-internal-linkage)
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

static void run(const zstd_settings *settings, const nostall_zstd_batch *batch,
                bool only_measures) {
    void *scratch;
    CHECK(
        !posix_memalign(&scratch, ARENA_GRAIN, zstd_scratch_bytes(settings, batch, only_measures)));
    CHECK_OK(zstd_schedule(settings, batch, only_measures, scratch, emulate_launch, NULL));
    free(scratch);
}

static void compare_with_libzstd(const zstd_dictionary *dictionary, const uint8_t *data,
                                 size_t size_bytes, const uint8_t *output, size_t decoded_bytes,
                                 bool verifies) {
    static uint8_t expected[CAPACITY_BYTES];
    CHECK_OK(libzstd_load());
    ZSTD_DCtx *context = zstd_dictionary_new_context(dictionary);
    CHECK(context && zstd_dictionary_renew(dictionary, context));
    libzstd.ZSTD_DCtx_setParameter(context, LIBZSTD_IGNORE_CHECKSUM, !verifies);
    size_t result =
        libzstd.ZSTD_decompressDCtx(context, expected, sizeof expected, data, size_bytes);
    libzstd.ZSTD_freeDCtx(context);
    // Earlier ones refuse some valid frames.
    if (libzstd.ZSTD_isError(result) && strverscmp(libzstd.ZSTD_versionString(), "1.5.7") < 0)
        return;
    CHECK_THAT(result == decoded_bytes, "libzstd says: %s", libzstd.ZSTD_getErrorName(result));
    CHECK(!memcmp(output, expected, result));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    static const zstd_tuning tunings[] = {
        {.group_blocks = 1, .execute_threads = 32, .wide_bytes = UINT64_MAX},
        {.group_blocks = 2,
         .execute_threads = 32,
         .fill_threads = 64,
         .jump_teams = 1,
         .wide_bytes = 1},
        {.has_no_rounds = true},
    };
    zstd_settings settings = {1, 64 << 10, UINT32_MAX, 2 << 20, .verifies = size_bytes / 8 % 2};
    settings.tuning = tunings[size_bytes % 8 == 7 ? 1 : size_bytes % 2 * 2];
    const uint8_t *frame = memmem(data, size_bytes, &(uint32_t){FRAME_MAGIC}, 4);
    zstd_dictionary dictionary;
    if (zstd_dictionary_read(&dictionary, data, frame ? (size_t)(frame - data) : 0, false))
        return 0;
    if (frame && dictionary.is_trained) {
        settings.dictionary = zstd_dictionary_at(&dictionary, &dictionary.tables, frame);
        data = frame;
        size_bytes -= dictionary.size_bytes;
    } else {
        dictionary = (zstd_dictionary){0};
    }
    // At any alignment, and ending where its allocation does.
    size_t skipped = size_bytes / 16 % 4, capacity_bytes = CAPACITY_BYTES, decoded_bytes,
           bound_bytes;
    uint8_t *copy = malloc(skipped + size_bytes + !size_bytes), *output = malloc(CAPACITY_BYTES);
    CHECK(copy && output);
    const void *input = memcpy(copy + skipped, data, size_bytes);
    nostall_zstd_status fault;
    nostall_zstd_batch batch = {
        sizeof batch,   1,      &input,         &size_bytes,     (void **)&output, &capacity_bytes,
        &decoded_bytes, &fault, CAPACITY_BYTES, .total_bytes = 0};
    run(&settings, &batch, false);
    nostall_zstd_status header_fault = nostall_zstd_get_bound(input, size_bytes, &bound_bytes);
    bool is_decoded = !fault;
    size_t first_size = decoded_bytes;
    if (is_decoded) {
        compare_with_libzstd(&dictionary, data, size_bytes, output, decoded_bytes,
                             settings.verifies);
        CHECK((!header_fault || (dictionary.id && header_fault == NOSTALL_ZSTD_NEEDS_DICTIONARY)) &&
              bound_bytes >= decoded_bytes);
    }
    if (size_bytes % 5 == 0) run(&settings, &batch, true);
    CHECK(!is_decoded || (!fault && decoded_bytes == first_size));
    free(output);
    free(copy);
    return 0;
}
