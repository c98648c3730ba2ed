/* A loop over bytes mispredicts a branch at each end of each word. This one turns a stretch of
 * text into a bit mask, and visits only the places where the mask changes. */
#include "split.h"

enum { STRETCH = 64 };

/* Sets bit i if byte i is part of a word. Bytes past `len` count as space. */
static uint64_t mask_of_words(const char *bytes, size_t len)
{
    char padded[STRETCH];
    if (len < STRETCH) {
        memset(padded, ' ', STRETCH);
        bytes = memcpy(padded, bytes, len);
    }
    char flags[STRETCH];
    for (size_t i = 0; i < STRETCH; i++)
        flags[i] = (char)!is_space(bytes[i]);

    /* The product collects the low bits of eight bytes in its top byte. */
    uint64_t mask = 0;
    for (size_t i = 0; i < STRETCH; i += 8)
        mask |= (load_bytes(flags + i, 8) * UINT64_C(0x0102040810204080) >> 56) << i;
    return mask;
}

size_t split_words(text_t *text, word_t words[SPLIT_MAX_WORDS])
{
    size_t edges[2 * SPLIT_MAX_WORDS]; /* the starts and ends of words, by turns */
    size_t n_edges = 0;
    size_t at = 0;
    /* Going one byte past the text finds the end of its last word. */
    for (; at <= text->len && n_edges + STRETCH <= 2 * SPLIT_MAX_WORDS; at += STRETCH) {
        uint64_t mask = mask_of_words(text->bytes + at, text->len - at);
        uint64_t changes = mask ^ (mask << 1 | n_edges % 2);
        for (; changes; changes &= changes - 1)
            edges[n_edges++] = at + (size_t)__builtin_ctzll(changes);
    }

    size_t n_words = 0;
    size_t taken = 0;
    for (size_t i = 1; i < n_edges; i += 2) {
        words[n_words++] = (word_t){text->bytes + edges[i - 1], edges[i] - edges[i - 1], 1};
        taken = edges[i];
    }
    text->bytes += taken;
    text->len -= taken;
    return n_words;
}
