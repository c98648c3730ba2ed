/* The inner loops of partitioning, compiled for each set of vector instructions. Every set gives
 * the same results. */
#ifndef SA2A_ARROW_KERNELS_H
#define SA2A_ARROW_KERNELS_H

#include "arrow/schema.h"

/* A number is hashed as its residue modulo this prime. */
#define SA2A_HASH_PRIME ((INT64_C(1) << 61) - 1)

/* A loop over a long buffer prefetches this far ahead, since the processor stops at each page. */
enum { SA2A_CACHE_LINE_BYTES = 64, SA2A_PREFETCH_BYTES = 4096 };

/* The strings of one column. */
typedef struct sa2a_strings {
    const void *offsets;
    size_t width; /* of an offset */
    const uint8_t *data;
    int64_t data_len;
    uint64_t length_bits; /* the bitwise or of the lengths, and so a bound on the longest */
} sa2a_strings_t;

/* Where the next strings go. */
typedef struct sa2a_string_sink {
    void *ends;   /* for the offset after each */
    size_t width; /* of those, which is not less than the source's */
    uint8_t *data;
    int64_t offset; /* that `data` has in its buffer */
    int64_t room;   /* the bytes from `data` on that may be written */
} sa2a_string_sink_t;

enum { SA2A_MAX_GROUPS = 64 };

/* Groups that strings are dealt into. The bytes of each are followed by a spare cache line. */
typedef struct sa2a_string_groups {
    uint32_t *offsets;
    uint8_t *data;
    uint32_t slots[SA2A_MAX_GROUPS]; /* of each group's last offset so far */
    uint32_t ends[SA2A_MAX_GROUPS];  /* that offset */
} sa2a_string_groups_t;

typedef struct sa2a_kernels {
    const char *name;

    /* Gives the residues of signed integers of `width` bytes. */
    void (*residues)(const void *values, size_t width, size_t n, uint64_t *words);

    /* Mixes each word into its hash. */
    void (*mix)(const uint64_t *words, size_t n, uint64_t *hashes);

    /* Copies the values at `rows` to consecutive places. */
    void (*gather)(const void *values, size_t width, const uint32_t *rows, size_t n, void *to);

    /* Does so for strings, and returns their total length. */
    int64_t (*gather_strings)(const sa2a_strings_t *strings, const uint32_t *rows, size_t n,
                              const sa2a_string_sink_t *sink);

    /* Appends each of the first `n` strings to its group. */
    void (*deal_strings)(const sa2a_strings_t *strings, const uint8_t *groups, size_t n,
                         sa2a_string_groups_t *to);

    /* Copies whole cache lines without reading the destination into the cache, where the processor
     * can. sa2a_stream_fence() must come before another thread is told of them. */
    void (*stream)(uint8_t *to, const uint8_t *from, size_t n_lines);

    /* Writes `n` offsets that begin at `first` and are `len` apart. */
    void (*count)(uint64_t first, uint64_t len, size_t width, size_t n, void *to);

    /* Says whether the `n + 1` offsets are `len` apart. */
    bool (*evenly_spaced)(const void *offsets, size_t width, size_t n, uint64_t len);

    /* Says whether none of the `n + 1` offsets is less than the one before it. */
    bool (*ascending)(const void *offsets, size_t width, size_t n);
} sa2a_kernels_t;

/* Returns the sets that this processor can run: the best for 0, and NULL after the last. */
const sa2a_kernels_t *sa2a_kernels(size_t index);

/* Gathers values straight into whole cache lines, as `stream` writes them. It returns how many of
 * the `n` it took, which is none unless the processor can do so for this width. */
size_t sa2a_stream_gather(const void *values, size_t width, const uint32_t *rows, size_t n,
                          uint8_t *to);

void sa2a_stream_fence(void);

static SA2A_ALWAYS_INLINE uint64_t sa2a_residue(int64_t value)
{
    /* 2^61 is 1 modulo the prime. */
    int64_t sum = (value & SA2A_HASH_PRIME) + (value >> 61);
    sum += sum < 0 ? SA2A_HASH_PRIME : 0;
    return (uint64_t)(sum >= SA2A_HASH_PRIME ? sum - SA2A_HASH_PRIME : sum);
}

/* This is one step of SplitMix64. */
static SA2A_ALWAYS_INLINE uint64_t sa2a_mix(uint64_t hash, uint64_t word)
{
    uint64_t bits = hash + word + UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
    return bits ^ (bits >> 31);
}

#endif
