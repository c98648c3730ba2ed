#include "shuffle/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

uint64_t sa2a_checksum(const void *data, size_t len, uint64_t seed)
{
    return XXH3_64bits_withSeed(data, len, seed);
}
