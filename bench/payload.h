/* The bytes that every method writes and reads. The loops are compiled once, apart from their
 * callers, so that all methods run the very same machine code. */
#ifndef BENCH_PAYLOAD_H
#define BENCH_PAYLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From one word to the next. It is odd, so no word repeats, and it changes every byte. */
#define PAYLOAD_STEP UINT64_C(0x9e3779b97f4a7c15)

/* The factors are odd and unrelated, so a chunk of another round or another place shows. */
static inline uint64_t payload_seed(uint64_t round, uint64_t index)
{
    return round * UINT64_C(0xd1b54a32d192ed03) + index * UINT64_C(0x2545f4914f6cdd1d);
}

/* Writes `len` bytes, as 64-bit words that depend on `seed` and on their position. */
void payload_fill(void *data, size_t len, uint64_t seed);

/* Says whether every byte is the one that payload_fill() writes in that place. */
bool payload_matches(const void *data, size_t len, uint64_t seed);

/* Sums every word, and says whether the sum is that of what payload_fill() writes. */
bool payload_sum_is_right(const void *data, size_t len, uint64_t seed);

#endif
