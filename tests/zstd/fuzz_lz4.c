// A libFuzzer target for the LZ4 kernel, which must agree with the reference on any input.
#include "lz4_reference.h"

// NOLINTNEXTLINE(misc-use-internal-linkage)
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    size_t capacity_bytes = size_bytes % 3 ? 20000 : 2 * size_bytes + 1, decoded_bytes;
    byte_list input = {.at = (uint8_t *)data, .count = size_bytes}, plain = {0};
    void *output = malloc(capacity_bytes);
    const void *start = data;
    nostall_zstd_status fault;
    lz4_job job = {{0, 1, &start, &size_bytes, &output, &capacity_bytes, &decoded_bytes, &fault,
                    .largest_bytes = 0}};
    CHECK_OK(emulate_launch(NULL, &(zstd_launch){ZSTD_KERNEL_lz4, 1, WARP, lz4_shared_bytes(WARP)},
                            &job));
    CHECK_EQ(!fault, decode_plainly(&input, capacity_bytes, &plain));
    CHECK(fault || (decoded_bytes == plain.count && !memcmp(output, plain.at, plain.count)));
    vec_free(&plain);
    free(output);
    return 0;
}
