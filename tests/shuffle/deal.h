/* A deal is seeded chunks that each sender gives to a shuffle, so that an owner can work out what
 * each of its partitions must hold, and in what order. */
#ifndef TEST_DEAL_H
#define TEST_DEAL_H

#include "support/pattern.h"
#include "support/world.h"

#include <sa2a/shuffle.h>

/* Chunk i of each sender goes to partition i % n_partitions, with i as its metadata. */
typedef struct deal {
    uint64_t n_chunks; /* from each sender */
    size_t len;
    bool varied;      /* lengths range from 0 to `len`, and most are short */
    bool skewed;      /* nine chunks of every ten go to partition 0 instead */
    size_t per_round; /* chunks in a reservation; 0 inserts by copy */
    uint32_t senders; /* a bit for each rank that sends; 0 for all */
} deal_t;

/* Fills in the size of the params, and creates the shuffle. */
sa2a_shuffle_t *deal_create(const rank_t *self, sa2a_shuffle_params_t params);

/* Inserts this rank's chunks, and returns the first status that is not SA2A_OK. */
sa2a_status_t deal_insert(const rank_t *self, sa2a_shuffle_t *shuffle, deal_t deal);

/* Checks and releases every piece that an open partition gives, and closes it. */
void deal_read(const rank_t *self, sa2a_partition_t *reader, uint32_t partition,
               uint32_t n_partitions, deal_t deal);

/* Checks every partition of this rank. */
void deal_check(const rank_t *self, sa2a_shuffle_t *shuffle, deal_t deal);

/* Inserts, finishes and waits. */
void deal_complete(const rank_t *self, sa2a_shuffle_t *shuffle, deal_t deal);

sa2a_shuffle_counters_t deal_counters(sa2a_shuffle_t *shuffle);

/* A new directory for one rank's spill files. Removing it checks that it is empty. */
typedef struct scratch {
    char path[64];
} scratch_t;

scratch_t scratch_create(void);
void scratch_remove(const scratch_t *scratch);

/* Returns this process's descriptor of a file in the directory, or -1. */
int scratch_find_file(const scratch_t *scratch);

#endif
