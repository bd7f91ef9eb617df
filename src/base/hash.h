// Fast non-cryptographic hashes for tables in memory. They are never stored.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Folds one more word into a hash.
static inline uint64_t hash_mix(uint64_t hash, uint64_t word) {
    __uint128_t product =
        (__uint128_t)(hash ^ word ^ UINT64_C(0x2545F4914F6CDD1D)) * UINT64_C(0x9E3779B97F4A7C15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(const void *bytes, size_t size) {
    const char *at = bytes;
    uint64_t hash = hash_mix(0, size), word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = hash_mix(hash, word);
    }
    word = 0;
    if (size) memcpy(&word, at, size);
    return hash_mix(hash, word);
}
