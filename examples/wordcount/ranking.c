#include "ranking.h"

#include "fail.h"

#include <stdlib.h>

static int compare_words(const void *left, const void *right)
{
    const word_t *a = left;
    const word_t *b = right;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    int order = memcmp(a->bytes, b->bytes, a->len < b->len ? a->len : b->len);
    return order ? order : (a->len > b->len) - (a->len < b->len);
}

void ranking_sort(ranking_t *ranking)
{
    qsort(ranking->words, ranking->n_words, sizeof(word_t), compare_words);
}

static void cut_to(ranking_t *ranking, size_t top)
{
    ranking_sort(ranking);
    ranking->n_words = top;
}

/* Collects twice as many candidates as it needs, and then drops the worse half. From then on, one
 * comparison with the last that it kept rules out most words. */
ranking_t ranking_select(const table_t *table, size_t top)
{
    size_t capacity = top < table->n_distinct ? 2 * top : table->n_distinct;
    ranking_t ranking = {.words = must_allocate(capacity, sizeof(word_t))};
    const word_t *last_kept = NULL;
    word_t word;
    for (size_t cursor = 0; top > 0 && table_next(table, &cursor, &word);) {
        if (last_kept && compare_words(&word, last_kept) > 0)
            continue;
        if (ranking.n_words == capacity) {
            cut_to(&ranking, top);
            last_kept = &ranking.words[top - 1];
        }
        ranking.words[ranking.n_words++] = word;
    }
    if (ranking.n_words > top)
        cut_to(&ranking, top);
    return ranking;
}
