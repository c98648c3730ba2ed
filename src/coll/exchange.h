/* One round of the collective on one rank: an outbox for each destination, and a source for each
 * edge in. It completes, or fails as a whole and tells the peers on its unfinished edges why. */
#ifndef SA2A_COLL_EXCHANGE_H
#define SA2A_COLL_EXCHANGE_H

#include "coll/coll.h"
#include "coll/frame.h"

#define SA2A_INTO_FLAGS (SA2A_INTO_HOST | SA2A_INTO_PINNED | SA2A_INTO_DEVICE)

typedef struct sa2a_outbox sa2a_outbox_t;
typedef struct sa2a_source sa2a_source_t;

/* What the layer above keeps in an exchange. */
typedef struct sa2a_exchange_handle {
    sa2a_done_fn done;
    void *user;
    sa2a_alloc_fn alloc;
    sa2a_free_fn free;
    void *alloc_arg;
    sa2a_list_t ready_node;
    sa2a_list_t writers;
    sa2a_task_t callback;
    bool callback_owed;   /* until it has returned */
    bool room_unreported; /* an edge has gained some since the ready list last gave the exchange */
    bool destroyed;
    bool free_after_callback;
} sa2a_exchange_handle_t;

struct sa2a_exchange {
    /* Constant, and so read with no lock. */
    sa2a_coll_t *coll;
    uint64_t op_id;
    uint64_t round; /* tells this exchange's edges from earlier ones with its op id */
    uint32_t alignment;
    uint32_t into;       /* one of the SA2A_INTO_ flags, or 0 */
    uint16_t wire_flags; /* the mode and the alignment, as its records carry them */
    sa2a_peer_map_t outbox_map;
    sa2a_peer_map_t source_map;

    sa2a_status_t status; /* SA2A_AGAIN while it is live */
    bool finished;
    sa2a_error_t *error; /* NULL unless it has failed */
    sa2a_list_t node;
    sa2a_entry_t entry;
    sa2a_list_t outboxes;
    sa2a_list_t sources;
    sa2a_list_t batches;        /* of all sources, in order of arrival */
    size_t n_sending;           /* outboxes that are not done */
    size_t n_arriving;          /* sources that are not whole */
    size_t n_copying;           /* batches */
    size_t n_blocked;           /* outboxes that refused an insert, and still would */
    size_t n_unblocked;         /* those that now would not */
    sa2a_tally_t replies;       /* the records for which peers are waiting */
    struct sa2a_census *census; /* while a discovery is live */
    sa2a_exchange_handle_t handle;
};

/* The ranks and flags in `params` are in range. The exchange does nothing until it is started. */
sa2a_status_t sa2a_exchange_prepare(sa2a_coll_t *coll, const sa2a_exchange_params_t *params,
                                    sa2a_exchange_t **ex_p);
void sa2a_exchange_start(sa2a_exchange_t *ex);

/* It is not live. */
void sa2a_exchange_free(sa2a_exchange_t *ex);

/* Completes the exchange if nothing is left to wait for. */
void sa2a_exchange_advance(sa2a_exchange_t *ex);

/* Has no effect unless the exchange is live. */
void sa2a_exchange_fail(sa2a_exchange_t *ex, const sa2a_error_t *cause);
void sa2a_exchange_fail_for_memory(sa2a_exchange_t *ex);

/* Returns SA2A_OK, or else the exchange's failure, which it makes the thread's last error. */
sa2a_status_t sa2a_exchange_check(const sa2a_exchange_t *ex);

static inline bool sa2a_exchange_is_live(const sa2a_exchange_t *ex)
{
    return ex->status == SA2A_AGAIN;
}

static inline bool sa2a_exchange_streams(const sa2a_exchange_t *ex)
{
    return SA2A_UNLIKELY(ex->wire_flags & SA2A_FLAG_STREAMING);
}

static inline bool sa2a_exchange_discovers(const sa2a_exchange_t *ex)
{
    return ex->wire_flags & SA2A_FLAG_DISCOVER;
}

/* These two need no lock. */
static inline sa2a_outbox_t *sa2a_exchange_outbox(sa2a_exchange_t *ex, int peer)
{
    return sa2a_peer_map_find(&ex->outbox_map, peer);
}

static inline sa2a_source_t *sa2a_exchange_source(sa2a_exchange_t *ex, int peer)
{
    return sa2a_peer_map_find(&ex->source_map, peer);
}

static inline sa2a_exchange_t *sa2a_exchange_find_live(const sa2a_coll_t *coll, uint64_t op_id)
{
    return SA2A_TABLE_FIND(&coll->live_by_op, op_id, 0, sa2a_exchange_t, entry);
}

#endif
