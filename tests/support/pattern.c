#include "support/pattern.h"

#include <string.h>

/* Odd, so that no word comes twice in one chunk, however long. */
#define STEP UINT64_C(0x9e3779b97f4a7c15)

/* The finalizer of SplitMix64. */
uint64_t pattern_mix(uint64_t seed, uint64_t salt)
{
    uint64_t x = seed + (salt + 1) * STEP;
    x = (x ^ (x >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ (x >> 27)) * UINT64_C(0x94d049bb133111eb);
    return x ^ (x >> 31);
}

uint64_t pattern_seed(int src, int dst, uint64_t round)
{
    uint64_t edge = pattern_mix(pattern_mix(0, (uint64_t)src), (uint64_t)dst);
    return pattern_mix(edge, round);
}

void pattern_fill(void *data, size_t len, uint64_t seed)
{
    unsigned char *bytes = data;
    uint64_t word = seed;
    size_t at = 0;
    for (; len - at >= sizeof(word); at += sizeof(word), word += STEP)
        memcpy(bytes + at, &word, sizeof(word));
    if (at < len)
        memcpy(bytes + at, &word, len - at);
}

size_t pattern_match(const void *data, size_t len, uint64_t seed)
{
    const unsigned char *bytes = data;
    uint64_t word = seed;
    size_t at = 0;
    for (; len - at >= sizeof(word); at += sizeof(word), word += STEP) {
        uint64_t found = 0;
        memcpy(&found, bytes + at, sizeof(found));
        if (found != word)
            break;
    }
    unsigned char expected[sizeof(word)];
    memcpy(expected, &word, sizeof(word));
    for (size_t i = 0; i < sizeof(word) && at < len && bytes[at] == expected[i]; i++)
        at++;
    return at;
}
