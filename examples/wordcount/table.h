/* A hash table from words to their counts. All zeros is an empty one. */
#ifndef WORDCOUNT_TABLE_H
#define WORDCOUNT_TABLE_H

#include "word.h"

enum { TABLE_MAX_ADD = 128 };

typedef struct table {
    uint64_t *slots;
    size_t n_slots; /* a power of two */
    char *entries;  /* end to end, in order of first appearance, so frequent words sit together */
    size_t entries_len, entries_capacity;
    size_t n_distinct;
    uint64_t n_words;
} table_t;

/* Adds the counts of up to TABLE_MAX_ADD words, and copies those that are new. Given many at once,
 * it overlaps their cache misses. */
void table_add(table_t *table, const word_t *words, size_t n);

/* Gives the word at `*cursor_p`, which starts at 0, and moves on. Valid until the table changes. */
bool table_next(const table_t *table, size_t *cursor_p, word_t *word);

void table_free(table_t *table);

#endif
