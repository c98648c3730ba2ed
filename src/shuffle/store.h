/* A store keeps what a rank has received, on the device, on the host and in the spill file. One
 * thread fills it and seals it. After that, any thread may read its partitions. */
#ifndef SA2A_SHUFFLE_STORE_H
#define SA2A_SHUFFLE_STORE_H

#include "shuffle/piece.h"

typedef struct sa2a_store sa2a_store_t;

/* The params are valid, and their alignment is set. */
sa2a_status_t sa2a_store_create(sa2a_comm_t *comm, const sa2a_shuffle_params_t *params,
                                sa2a_store_t **store_p);

/* Frees all that no reader or piece holds. NULL is ignored. */
void sa2a_store_destroy(sa2a_store_t *store);

/* Frees the batches and the file of a store that is not sealed, and never will be. */
void sa2a_store_clear(sa2a_store_t *store);

/* ---- Filling ---- */

/* Takes over `memory`, which has a batch with chunks, whatever it returns. With `crowded`, its
 * sender has lent more than its own budget allows. */
sa2a_status_t sa2a_store_add(sa2a_store_t *store, sa2a_piece_memory_t *memory, bool crowded);

/* Makes one write to the file, if one is due. Returns SA2A_AGAIN if it may have more to write. */
sa2a_status_t sa2a_store_spill(sa2a_store_t *store);

/* Says whether to receive more while sa2a_store_spill() has more to write. */
bool sa2a_store_has_room(const sa2a_store_t *store);

/* Makes the partitions readable. The last sa2a_store_spill() has returned SA2A_OK. */
void sa2a_store_seal(sa2a_store_t *store);

/* Any thread may call these two. The second gives the bytes that lie in other ranks' pools. */
sa2a_shuffle_counters_t sa2a_store_counters(sa2a_store_t *store);
uint64_t sa2a_store_borrowed(sa2a_store_t *store);

/* ---- Reading a sealed store ---- */

sa2a_status_t sa2a_store_open(sa2a_store_t *store, uint32_t partition, sa2a_partition_t **reader_p);
sa2a_status_t sa2a_store_drop(sa2a_store_t *store, uint32_t partition);

#endif
