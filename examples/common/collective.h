/* The steps that begin and end most exchanges, and two familiar collectives made from them. */
#ifndef EXAMPLES_COLLECTIVE_H
#define EXAMPLES_COLLECTIVE_H

#include <sa2a/sa2a.h>

/* Creates an exchange that sends to each rank below `n_dsts` and hears from each below `n_srcs`. */
sa2a_exchange_t *open_with_first(sa2a_comm_t *comm, uint64_t op_id, int n_dsts, int n_srcs,
                                 uint32_t flags);

/* Creates such an exchange, gives each destination a copy of `data`, and finishes inserting. */
sa2a_exchange_t *send_to_first(sa2a_comm_t *comm, uint64_t op_id, int n_dsts, int n_srcs,
                               const void *data, size_t len);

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
