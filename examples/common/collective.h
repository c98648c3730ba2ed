/* The steps that end most exchanges, and two familiar collectives made from them. */
#ifndef EXAMPLES_COLLECTIVE_H
#define EXAMPLES_COLLECTIVE_H

#include <sa2a/sa2a.h>

/* Returns 0, 1, 2 and so on for the job's ranks, to use as a list of peers and then free. */
int *list_all_ranks(const sa2a_comm_t *comm);

/* Copies all that `src` sends into `into`, which has room for `max_len`. Returns the length. */
size_t receive_from(sa2a_exchange_t *ex, int src, void *into, size_t max_len);

/* Destroys a finished exchange, but not before its peers have what they need from it. */
void complete_and_destroy(sa2a_exchange_t *ex);

/* Copies rank 0's `data` over that of every other rank. */
void broadcast(sa2a_comm_t *comm, uint64_t op_id, void *data, size_t len);

/* Joins what the ranks give, in their order. Returns those `total_len` bytes on rank 0, to free,
 * and NULL elsewhere. */
void *gather(sa2a_comm_t *comm, uint64_t op_id, const void *mine, size_t len, size_t total_len);

#endif
