/* Finds the words of a text. */
#ifndef WORDCOUNT_SPLIT_H
#define WORDCOUNT_SPLIT_H

#include "word.h"

enum { SPLIT_MAX_WORDS = 256 };

typedef struct text {
    const char *bytes;
    size_t len;
} text_t;

/* Takes words off the front of `text`, and returns how many: 0 when none is left. */
size_t split_words(text_t *text, word_t words[SPLIT_MAX_WORDS]);

#endif
