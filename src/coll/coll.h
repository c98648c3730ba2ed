/* The collective's state on one rank. This layer does no I/O, reads no clock and names no
 * transport. Except where noted, its functions are called with the engine entered. */
#ifndef SA2A_COLL_COLL_H
#define SA2A_COLL_COLL_H

#include "coll/peer_map.h"
#include "comm/net.h"

typedef struct sa2a_coll sa2a_coll_t;

/* How the layer above hears of changes. Neither may call back into this one. */
typedef struct sa2a_coll_hooks {
    void (*event)(sa2a_exchange_t *ex, sa2a_events_t event);
    void (*stall)(sa2a_coll_t *coll, bool begins);
} sa2a_coll_hooks_t;

typedef struct sa2a_op_range {
    uint64_t first, last;
} sa2a_op_range_t;

struct sa2a_coll {
    sa2a_net_t *net;
    sa2a_coll_hooks_t hooks;
    uint64_t next_round;

    sa2a_list_t live; /* exchanges that are neither complete nor failed */
    sa2a_table_t live_by_op;
    sa2a_list_t sources;    /* all of them */
    sa2a_table_t arriving;  /* by op id and peer: the source whose edge is on the wire */
    sa2a_table_t unmatched; /* likewise: the first that lacks its edge, or its exchange */
    sa2a_list_t open_postboxes;
    sa2a_task_t flush;
    sa2a_list_t copying; /* batches on their way to another kind of memory */

    sa2a_table_t epochs_by_op;
    sa2a_list_t epochs;
    sa2a_table_t censuses_by_round;
    sa2a_list_t censuses;

    sa2a_op_range_t *discarded; /* sorted and disjoint */
    size_t n_discarded;

    sa2a_gauge_t held;      /* arrived and not extracted */
    uint64_t holding;       /* of holding exchanges: that, and what is not sent yet */
    uint64_t uncredited;    /* published by streaming exchanges, and not known to be extracted */
    uint64_t promised;      /* the windows granted to sources */
    size_t n_streaming_out; /* edges that share the budget */
    size_t n_streaming_in;

    sa2a_error_t no_memory; /* stands in for a cause that cannot be kept */

    sa2a_cache_t exchange_cache, outbox_cache, source_cache, batch_cache, census_cache;
    sa2a_cache_t small_cells, large_cells;
    sa2a_peer_tables_t peer_tables;
};

/* Returns the sink with which to initialise `net`. */
sa2a_sink_t sa2a_coll_init(sa2a_coll_t *coll, sa2a_net_t *net, sa2a_coll_hooks_t hooks);

sa2a_status_t sa2a_coll_discard(sa2a_coll_t *coll, uint64_t first, uint64_t last);
bool sa2a_coll_is_discarded(const sa2a_coll_t *coll, uint64_t op_id);

/* The cause that senders to a discarded op id are given. */
void sa2a_coll_describe_discard(const sa2a_coll_t *coll, uint64_t op_id, sa2a_error_t *cause);

void sa2a_coll_trim(sa2a_coll_t *coll);

/* Fails the live exchanges, and drops what was kept for future ones. */
void sa2a_coll_close(sa2a_coll_t *coll);

/* Follows that, once every exchange is destroyed and every batch released. */
void sa2a_coll_cleanup(sa2a_coll_t *coll);

/* cause.c */

void sa2a_describe_limit(const sa2a_coll_t *coll, uint64_t op_id, sa2a_error_t *cause);
void sa2a_describe_no_memory(const sa2a_coll_t *coll, uint64_t op_id, sa2a_error_t *cause);

/* Sends `record` with a cause as its body. A cause names ranks, never "this rank", so that it can
 * be passed on unchanged. */
void sa2a_cause_post(sa2a_link_t *link, const sa2a_record_t *record, const sa2a_error_t *cause);

/* Gives a copy of `cause`, or else the collective's `no_memory`. Failure is rare, so exchanges and
 * sources have no room of their own for one. */
sa2a_error_t *sa2a_cause_keep(sa2a_coll_t *coll, const sa2a_error_t *cause);

/* `kept` may be NULL. */
static inline void sa2a_cause_free(sa2a_coll_t *coll, sa2a_error_t *kept)
{
    if (SA2A_UNLIKELY(kept != NULL && kept != &coll->no_memory))
        free(kept);
}

/* False if `body` is no cause. */
bool sa2a_cause_decode(const sa2a_net_t *net, const sa2a_body_t *body, sa2a_error_t *cause);

#endif
