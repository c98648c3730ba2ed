/* Seeded test data, which both ends of an edge can work out with no message between them. */
#ifndef TEST_PATTERN_H
#define TEST_PATTERN_H

#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Makes an unrelated seed, or a random number, from `seed` and `salt`. */
uint64_t pattern_mix(uint64_t seed, uint64_t salt);

/* The seed of one edge in one round. Mixed with a chunk's index, it gives that chunk's. */
uint64_t pattern_seed(int src, int dst, uint64_t round);

/* Writes bytes that depend on `seed` and on their position. */
void pattern_fill(void *data, size_t len, uint64_t seed);

/* Counts the leading bytes that are as pattern_fill() writes them. */
size_t pattern_match(const void *data, size_t len, uint64_t seed);

#endif
