#include "payload.h"

#include <string.h>

#define WORD sizeof(uint64_t)

void payload_fill(void *data, size_t len, uint64_t seed)
{
    char *bytes = data;
    size_t n_words = len / WORD;
    uint64_t word = seed;

    for (size_t i = 0; i < n_words; i++, word += PAYLOAD_STEP)
        memcpy(bytes + i * WORD, &word, WORD);
    for (size_t i = n_words * WORD; i < len; i++, word >>= 8)
        bytes[i] = (char)word;
}

/* Whether the bytes after the last whole word are right. */
static bool tail_matches(const unsigned char *bytes, size_t len, uint64_t seed)
{
    uint64_t word = seed + len / WORD * PAYLOAD_STEP;

    for (size_t i = len / WORD * WORD; i < len; i++, word >>= 8) {
        if (bytes[i] != (unsigned char)word)
            return false;
    }
    return true;
}

bool payload_matches(const void *data, size_t len, uint64_t seed)
{
    const unsigned char *bytes = data;
    uint64_t expected = seed;
    uint64_t difference = 0;

    for (size_t i = 0; i < len / WORD; i++, expected += PAYLOAD_STEP) {
        uint64_t word;
        memcpy(&word, bytes + i * WORD, WORD);
        difference |= word ^ expected;
    }
    return difference == 0 && tail_matches(bytes, len, seed);
}

bool payload_sum_is_right(const void *data, size_t len, uint64_t seed)
{
    const unsigned char *bytes = data;
    uint64_t n_words = len / WORD;
    uint64_t sum = 0;

    for (size_t i = 0; i < n_words; i++) {
        uint64_t word;
        memcpy(&word, bytes + i * WORD, WORD);
        sum += word;
    }

    /* n(n - 1)/2, with the even factor halved first so that wrapping loses nothing. */
    uint64_t n_steps = (n_words / 2) * ((n_words - 1) | 1);
    return sum == n_words * seed + n_steps * PAYLOAD_STEP && tail_matches(bytes, len, seed);
}
