// XXH64 over pieces of any length.
#include "zstd/checksum.h"

#include <string.h>

running_checksum checksum_start(void) {
    running_checksum sum = {0};
    for (uint32_t i = 0; i < 4; i++) sum.accumulators[i] = xxh_first_value(i);
    return sum;
}

static void hash_stripes(uint64_t *accumulators, const uint8_t *at, size_t count) {
    uint64_t values[4], words[4];
    memcpy(values, accumulators, sizeof values);
    for (; count; count--, at += XXH_STRIPE_BYTES) {
        __builtin_prefetch(at + 16384, 0, 2); // the processor's own stops at each page's end
        memcpy(words, at, sizeof words);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) values[i] = xxh_accumulate(values[i], words[i] * XXH_PRIME_2);
    }
    memcpy(accumulators, values, sizeof values);
}

void checksum_add(running_checksum *sum, const uint8_t *at, size_t size_bytes) {
    size_t held = sum->size_bytes % XXH_STRIPE_BYTES;
    size_t first = least64(size_bytes, XXH_STRIPE_BYTES - held), rest = size_bytes - first;
    memcpy(sum->stripe + held, at, first);
    hash_stripes(sum->accumulators, sum->stripe, (held + first) / XXH_STRIPE_BYTES);
    hash_stripes(sum->accumulators, at + first, rest / XXH_STRIPE_BYTES);
    memcpy(sum->stripe, at + size_bytes - rest % XXH_STRIPE_BYTES, rest % XXH_STRIPE_BYTES);
    sum->size_bytes += size_bytes;
}

uint32_t checksum_value(const running_checksum *sum) {
    return xxh_finish(sum->accumulators, sum->stripe, sum->size_bytes);
}
