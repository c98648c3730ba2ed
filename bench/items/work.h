/* The work of `sa2a-bench items`, and the two ways to do it. An item names a word of some rank's
 * table. A histogram adds one to that word, and an index-gather fetches it. */
#ifndef BENCH_ITEMS_WORK_H
#define BENCH_ITEMS_WORK_H

#include <sa2a/sa2a.h>

typedef struct items_work {
    bool gathers;
    size_t n_items, n_words;
    uint64_t *items;   /* the rank in the lower half, and the word in the upper */
    uint64_t *table;   /* n_words */
    uint64_t *fetched; /* n_items */
} items_work_t;

static inline int item_rank(uint64_t item)
{
    return (int)(uint32_t)item;
}

static inline size_t item_word(uint64_t item)
{
    return item >> 32;
}

/* Items may still be in another core's cache, so these two ask for them 2 KiB ahead. */
enum { IN_A_LINE = 8, AHEAD = 256 };

static inline void items_count(uint64_t *table, const uint64_t *items, size_t n)
{
    size_t i = 0;
    for (; i + AHEAD < n; i += IN_A_LINE) {
        __builtin_prefetch(items + i + AHEAD);
        for (size_t j = 0; j < IN_A_LINE; j++)
            table[item_word(items[i + j])]++;
    }
    for (; i < n; i++)
        table[item_word(items[i])]++;
}

/* `words` may be `items`. */
static inline void items_look_up(const uint64_t *table, const uint64_t *items, size_t n,
                                 uint64_t *words)
{
    size_t i = 0;
    for (; i + AHEAD < n; i += IN_A_LINE) {
        __builtin_prefetch(items + i + AHEAD);
        SA2A_PREFETCH_AHEAD((char *)(words + i), 2048);
        for (size_t j = 0; j < IN_A_LINE; j++)
            words[i + j] = table[item_word(items[i + j])];
    }
    for (; i < n; i++)
        words[i] = table[item_word(items[i])];
}

/* Collective. One round, which serves the other ranks after each `block` of items. */
void items_run_sa2a(sa2a_comm_t *comm, const items_work_t *work, size_t block);

typedef enum items_transfer {
    ITEMS_ALLTOALLV,
    ITEMS_ISEND,
    ITEMS_ISEND_AHEAD,   /* a block travels while the next is sorted */
    ITEMS_ISEND_PREFETCH /* ITEMS_ISEND, and sorting prefetches as sa2a_push() does */
} items_transfer_t;

typedef struct items_mpi items_mpi_t;

/* The buckets are made once, and have room for a whole block each. */
items_mpi_t *items_mpi_create(items_transfer_t transfer, size_t block);
void items_mpi_destroy(items_mpi_t *mpi);

/* Collective. One round. */
void items_run_mpi(items_mpi_t *mpi, const items_work_t *work);

#endif
