/* What a word is, and its hash. */
#ifndef WORDCOUNT_WORD_H
#define WORDCOUNT_WORD_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct word {
    const char *bytes; /* any but white space, NUL included; not terminated */
    size_t len;        /* at least 1 */
    uint64_t count;
} word_t;

static inline bool is_space(char c)
{
    return c == ' ' || (unsigned char)(c - '\t') <= '\r' - '\t';
}

/* Reads up to 8 bytes as a little-endian number, so that all hosts agree on a hash. */
static inline uint64_t load_bytes(const char *bytes, size_t len)
{
    uint64_t value = 0;
    memcpy(&value, bytes, len);
    return le64toh(value);
}

static inline uint64_t mix_bits(uint64_t bits)
{
    bits *= UINT64_C(0x9e3779b97f4a7c15);
    return bits ^ bits >> 32;
}

/* The end of a word is read by loads that overlap, which is quicker than a loop over bytes. */
static inline uint64_t word_hash(word_t word)
{
    const char *at = word.bytes;
    const char *end = at + word.len;
    uint64_t hash = mix_bits(word.len);
    if (word.len < 4) {
        hash ^= load_bytes(at, 1) | load_bytes(at + word.len / 2, 1) << 8 |
                load_bytes(end - 1, 1) << 16;
    } else if (word.len <= 8) {
        hash ^= load_bytes(at, 4) | load_bytes(end - 4, 4) << 32;
    } else {
        for (; end - at > 8; at += 8)
            hash = mix_bits(hash ^ load_bytes(at, 8));
        hash ^= load_bytes(end - 8, 8);
    }
    return mix_bits(mix_bits(hash));
}

/* Takes the hash's high bits, which leaves the low ones to the owner's table. */
static inline int word_owner(word_t word, int n_ranks)
{
    return (int)((word_hash(word) >> 32) * (uint64_t)n_ranks >> 32);
}

#endif
