/* A shuffle is a streaming exchange with an edge from each sender to each member of the group, and
 * a thread that drains it into a store.
 *
 * One chunk of the exchange is a bundle of the user's chunks. Its metadata is the index: an entry
 * for each chunk, followed by that chunk's metadata, padded to 8. Its payload is theirs, in the
 * same order, each at the shuffle's alignment. */
#ifndef SA2A_SHUFFLE_INTERNAL_H
#define SA2A_SHUFFLE_INTERNAL_H

#include "shuffle/store.h"

#include <sys/types.h>

typedef struct sa2a_index_entry {
    uint32_t partition : 24;
    uint32_t is_greeting : 1;    /* the edge's first entry, whose metadata sums up the params */
    uint32_t crowded : 1;        /* the sender has lent more than its budget allows */
    uint32_t is_declaration : 1; /* its metadata is the text */
    uint32_t unused : 5;
    uint32_t meta_len;
    uint64_t len;
} sa2a_index_entry_t;

typedef struct sa2a_greeting {
    uint32_t n_partitions, alignment;
    uint64_t owners_hash;
} sa2a_greeting_t;

struct sa2a_shuffle {
    sa2a_comm_t *comm;
    sa2a_exchange_t *ex;
    sa2a_store_t *store;
    sa2a_shuffle_params_t
        params; /* with the alignment set; the pointers are the user's, and stale */
    sa2a_greeting_t greeting;
    int *members; /* their ranks, by index */
    uint32_t n_members;
    int index;        /* this rank's, or -1 */
    uint32_t *owners; /* a member's index for each partition, or NULL if a formula gives it */
    pid_t process;
    pthread_t thread;

    /* The first declaration that arrived, which only the thread uses. */
    char *declaration;
    int declarer;

    _Atomic uint64_t declared; /* the checksum of the last that this rank sent */
    atomic_size_t inserted_bytes;
    atomic_bool crowded;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t ended;
    bool has_ended;
    sa2a_error_t error; /* its status is SA2A_OK unless the shuffle has failed */
};

/* Returns the index of the member that owns a partition. */
static inline uint32_t sa2a_shuffle_member(const sa2a_shuffle_t *shuffle, uint32_t partition)
{
    if (shuffle->owners != NULL)
        return shuffle->owners[partition];
    if (shuffle->params.ownership == SA2A_OWNERS_ROUND_ROBIN)
        return partition % shuffle->n_members;
    return (uint32_t)((uint64_t)partition * shuffle->n_members / shuffle->params.n_partitions);
}

sa2a_status_t sa2a_shuffle_check_partition(const sa2a_shuffle_t *shuffle, uint32_t partition);

/* Returns the status of a call on the exchange. If the shuffle's thread has cancelled the exchange,
 * it returns the cause of that instead. */
sa2a_status_t sa2a_shuffle_explain(sa2a_shuffle_t *shuffle, sa2a_status_t status);

#endif
