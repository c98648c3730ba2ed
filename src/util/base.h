/* Macros and arithmetic that every layer uses. */
#ifndef SA2A_UTIL_BASE_H
#define SA2A_UTIL_BASE_H

#include <assert.h>
#include <sa2a/sa2a.h>
#include <stddef.h>
#include <stdint.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "wire structs are copied, not swapped");
static_assert(sizeof(size_t) == sizeof(uint64_t), "lengths from the wire must fit a size_t");

#define SA2A_CONTAINER_OF(ptr, type, member) \
    ((type *)(void *)((char *)(ptr)-offsetof(type, member)))
/* Checks a change of state against a table that has, for each state, a bit for each successor. */
#define SA2A_ASSERT_TRANSITION(table, from, to) ((void)(table), assert((table)[from] & 1U << (to)))

#define SA2A_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SA2A_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define SA2A_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* A function that formats text is marked cold, and so the branches that lead to it are too. */
#define SA2A_PRINTF(format_at, args_at) __attribute__((cold, format(printf, format_at, args_at)))
#define SA2A_ALWAYS_INLINE inline __attribute__((always_inline))
#define SA2A_NOINLINE __attribute__((noinline))
#define SA2A_COLD __attribute__((cold, noinline))

#define SA2A_KIB ((size_t)1 << 10)
#define SA2A_MIB ((size_t)1 << 20)
#define SA2A_HUGE_PAGE (2 * SA2A_MIB)

enum { SA2A_CACHE_LINE = 64 };

/* Sequence numbers, ordinals, rounds and credit totals start from this value. It is zero, unless a
 * test moves it to just under a power of two. Every rank of a job must use the same value. */
extern uint64_t sa2a_counter_origin;

static inline uint64_t sa2a_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t sa2a_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* Returns a - b, or zero if b is the larger. */
static inline uint64_t sa2a_excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static inline uint64_t sa2a_align_up(uint64_t value, uint64_t alignment)
{
    assert(alignment != 0 && (alignment & (alignment - 1)) == 0);
    return (value + alignment - 1) & ~(alignment - 1);
}

static inline unsigned sa2a_log2(uint64_t value)
{
    assert(value != 0);
    return 63U - (unsigned)__builtin_clzll(value);
}

/* Calls such as sendmsg() want a writable pointer to bytes that they only read. */
static inline void *sa2a_unconst(const void *bytes)
{
    union {
        const void *given;
        void *wanted;
    } pointer = {bytes};
    return pointer.wanted;
}

/* A gauge is a quantity with its high-water mark. */
typedef struct sa2a_gauge {
    uint64_t now;
    uint64_t peak;
} sa2a_gauge_t;

static inline void sa2a_gauge_add(sa2a_gauge_t *gauge, uint64_t amount)
{
    gauge->now += amount;
    gauge->peak = sa2a_max(gauge->peak, gauge->now);
}

static inline void sa2a_gauge_sub(sa2a_gauge_t *gauge, uint64_t amount)
{
    assert(gauge->now >= amount);
    gauge->now -= amount;
}

#endif
