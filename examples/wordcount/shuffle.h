/* An exchange of words: those that a rank receives are added to its table. */
#ifndef WORDCOUNT_SHUFFLE_H
#define WORDCOUNT_SHUFFLE_H

#include "table.h"

#include <sa2a/sa2a.h>

typedef struct shuffle {
    sa2a_exchange_t *ex;
    sa2a_writer_t **writers; /* by destination */
    int n_dsts;
    table_t *table;
} shuffle_t;

/* This rank will send to the ranks below `n_dsts`, and receive from those below `n_srcs`. */
shuffle_t shuffle_begin(sa2a_comm_t *comm, uint64_t op_id, int n_dsts, int n_srcs, bool streaming,
                        table_t *table);

/* May count what has arrived meanwhile, so `word` must not point into a table that receives. */
void shuffle_send(shuffle_t *shuffle, int dst, word_t word);

/* Counts what has arrived so far. */
void shuffle_receive(shuffle_t *shuffle);

/* Counts the rest, and frees the shuffle. */
void shuffle_end(shuffle_t *shuffle);

#endif
