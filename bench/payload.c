#include "payload.h"

#include <string.h>

#define WORD sizeof(uint64_t)

/* From one word to the next. It is odd, so no word repeats, and it changes every byte. */
#define STEP UINT64_C(0x9e3779b97f4a7c15)

void payload_fill(void *data, size_t len, uint64_t seed)
{
    char *bytes = data;
    size_t n_words = len / WORD;
    uint64_t word = seed;

    for (size_t i = 0; i < n_words; i++, word += STEP)
        memcpy(bytes + i * WORD, &word, WORD);
    for (size_t i = n_words * WORD; i < len; i++, word >>= 8)
        bytes[i] = (char)word;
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

    uint64_t tail = seed + n_words * STEP;
    for (size_t i = n_words * WORD; i < len; i++, tail >>= 8) {
        if (bytes[i] != (unsigned char)tail)
            return false;
    }

    /* n(n - 1)/2, with the even factor halved first so that wrapping loses nothing. */
    uint64_t n_steps = (n_words / 2) * ((n_words - 1) | 1);
    return sum == n_words * seed + n_steps * STEP;
}
