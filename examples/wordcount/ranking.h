/* Picks and orders the most frequent words: by falling count, and then by their bytes. */
#ifndef WORDCOUNT_RANKING_H
#define WORDCOUNT_RANKING_H

#include "table.h"

typedef struct ranking {
    word_t *words; /* to free; they point into the table */
    size_t n_words;
} ranking_t;

/* The first `top` words of that order, or all if there are fewer, in any order. */
ranking_t ranking_select(const table_t *table, size_t top);

void ranking_sort(ranking_t *ranking);

#endif
