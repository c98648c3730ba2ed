/* The bytes that every method writes and reads. The two loops are compiled once, apart from their
 * callers, so that all methods run the very same machine code. */
#ifndef BENCH_PAYLOAD_H
#define BENCH_PAYLOAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Writes `len` bytes, as 64-bit words that depend on `seed` and on their position. */
void payload_fill(void *data, size_t len, uint64_t seed);

/* Sums every word, and says whether the sum is that of what payload_fill() writes. */
bool payload_sum_is_right(const void *data, size_t len, uint64_t seed);

#endif
