/* A quick hash for tables and cache keys. */
#ifndef DN_BASE_HASH_H
#define DN_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* SplitMix64's finaliser: every bit of the input reaches every bit of the result. */
static inline uint64_t dn_hash_mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return value ^ value >> 31;
}

static inline uint64_t dn_hash_bytes(uint64_t seed, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    uint64_t hash = seed + size, word;
    for (; size >= sizeof word; bytes += sizeof word, size -= sizeof word) {
        memcpy(&word, bytes, sizeof word);
        hash = dn_hash_mix(hash ^ word);
    }
    word = 0;
    if (size)
        memcpy(&word, bytes, size);
    return dn_hash_mix(hash ^ word);
}

/* The next of a repeatable random sequence. */
static inline uint64_t dn_random_next(uint64_t *state)
{
    return dn_hash_mix(*state += 0x9e3779b97f4a7c15);
}

#endif
