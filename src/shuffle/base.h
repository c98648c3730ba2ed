/* What every file of the shuffle needs. The shuffle uses only sa2a's public interface. */
#ifndef SA2A_SHUFFLE_BASE_H
#define SA2A_SHUFFLE_BASE_H

#include <sa2a/shuffle.h>

#include <assert.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* These are macros so that static analysis sees their values. */
#define FAIL_PEER(status, peer, ...) (sa2a_set_last_error(status, peer, __VA_ARGS__), (status))
#define FAIL(status, ...) FAIL_PEER(status, -1, __VA_ARGS__)
#define FAIL_NO_MEMORY(what) FAIL(SA2A_ERR_NO_MEMORY, "out of memory for %s", what)
#define FAIL_NULL(what) FAIL(SA2A_ERR_INVALID, "%s must not be NULL", what)

static inline size_t align_up(size_t n, size_t alignment)
{
    return (n + alignment - 1) & ~(alignment - 1);
}

static inline uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Returns `items` with room for one more than `count`, or NULL with `items` still valid. An array
 * that has grown only through this is full exactly when its count is a power of two, or zero. */
static inline void *grow_array(void *items, size_t count, size_t item_size)
{
    return (count & (count - 1)) == 0 ? realloc(items, larger(2 * count, 1) * item_size) : items;
}

/* Returns `items` without the room beyond `count`, which is not zero. */
static inline void *fit_array(void *items, size_t count, size_t item_size)
{
    void *fitted = realloc(items, count * item_size);
    return fitted != NULL ? fitted : items;
}

#endif
