/* What senders and receivers have in common. Each is one end of an edge, which carries chunks from
 * one rank to another. They read a topology, keep a round's counts, and return verdicts.
 *
 * Nothing in coll/ does I/O or names a transport. Except where noted, the caller of any of its
 * functions holds the engine's lock. */
#ifndef SA2A_COLL_EDGE_H
#define SA2A_COLL_EDGE_H

#include "coll/budget.h"
#include "coll/group.h"
#include "util/container.h"
#include "util/error.h"
#include "util/text.h"

#include <inttypes.h>

#define SA2A_INTO_FLAGS (SA2A_INTO_HOST | SA2A_INTO_PINNED | SA2A_INTO_DEVICE)

/* What all the edges of a rank share. */
typedef struct sa2a_rank {
    int id;
    sa2a_context_t *ctx;
    sa2a_budget_t budget;
    sa2a_cache_t edge_tables[28]; /* by order */
    sa2a_error_t cause;           /* the latest that was made */
    sa2a_error_t no_memory;       /* stands in for a cause that cannot be kept */
} sa2a_rank_t;

/* A sender and a receiver each start with this. */
typedef struct sa2a_edge {
    int peer;
    sa2a_endpoint_t *ep;
    sa2a_rank_t *rank;
    struct sa2a_round *round; /* NULL for a receiver that has no exchange */
    sa2a_list_t node;
} sa2a_edge_t;

typedef struct sa2a_edge_table {
    struct sa2a_edge_table *outgrown;
    unsigned order;
    _Atomic(sa2a_edge_t *) slots[];
} sa2a_edge_table_t;

enum { SA2A_DIRECT_EDGES = 8 };

/* A set of edges, listed in order and indexed by peer. Finding one needs no lock, because edges are
 * only added, and an outgrown table stays until the set is cleared. */
typedef struct sa2a_edges {
    _Atomic(sa2a_edge_t *) direct[SA2A_DIRECT_EDGES]; /* by the low bits of the peer */
    _Atomic(sa2a_edge_table_t *) table;               /* for those whose place there is taken */
    uint32_t count;
    uint32_t table_room; /* for this many more */
    sa2a_list_t list;
} sa2a_edges_t;

/* The part of an exchange that is the same in every round. It is read without the lock. */
typedef struct sa2a_topology {
    uint64_t op_id;
    uint32_t alignment;
    uint32_t into;       /* one of the SA2A_INTO_ flags, or 0 */
    uint16_t wire_flags; /* the mode and the alignment, as records carry them */
    sa2a_group_t *group; /* of a discovery, or NULL for all ranks */
    sa2a_edges_t senders;
    sa2a_edges_t receivers;
} sa2a_topology_t;

/* The part that starts afresh with each round: what has arrived, and the work that is pending. */
typedef struct sa2a_round {
    const sa2a_topology_t *topology;
    uint64_t number;           /* tells this round's records from those of earlier ones */
    size_t n_sending;          /* senders that have not retired */
    size_t n_arriving;         /* receivers whose edges are not whole */
    size_t n_copying;          /* batches that wait for the GPU */
    size_t n_blocked;          /* senders that refused an insert, and still would */
    size_t n_unblocked;        /* senders that refused one, and have room again */
    sa2a_list_t batches;       /* of all receivers, in order of arrival */
    sa2a_list_t writers;       /* those that are open */
    sa2a_completion_t replies; /* the records for which peers are waiting */
    sa2a_list_t node;          /* these two list it while it is live */
    sa2a_entry_t entry;
} sa2a_round_t;

/* A verdict tells an exchange what has happened on one of its edges. A zeroed one says nothing. */
typedef struct sa2a_verdict {
    const sa2a_error_t *failure; /* the exchange must fail with this cause */
    unsigned events;             /* SA2A_READABLE, SA2A_WRITABLE and those below */
    int peer;                    /* with SA2A_ONE_PEER */
} sa2a_verdict_t;

enum {
    SA2A_PROGRESSED = 1 << 8, /* some pending work is done, so the round may be complete */
    SA2A_BUFFERED = 1 << 9,   /* a postbox holds a frame, which must be flushed before long */
    SA2A_ONE_PEER = 1 << 10   /* nothing has become readable or writable but the edge of `peer` */
};

#define SA2A_NO_VERDICT ((sa2a_verdict_t){NULL, 0})

/* Sets up a zeroed topology, with no edges yet. */
void sa2a_topology_init(sa2a_topology_t *topology, const sa2a_exchange_params_t *params);

static inline bool sa2a_topology_streams(const sa2a_topology_t *topology)
{
    return SA2A_UNLIKELY(topology->wire_flags & SA2A_FLAG_STREAMING);
}

static inline bool sa2a_topology_discovers(const sa2a_topology_t *topology)
{
    return topology->wire_flags & SA2A_FLAG_DISCOVER;
}

/* Makes room for the edge of `peer`, which is the first of `more` that are about to be added.
 * Returns false if there is no memory. */
bool sa2a_edges_reserve(sa2a_edges_t *edges, sa2a_rank_t *rank, int peer, size_t more);
void sa2a_edges_add(sa2a_edges_t *edges, sa2a_edge_t *edge);

/* Frees the tables. The edges belong to the caller. */
void sa2a_edges_clear(sa2a_edges_t *edges, sa2a_rank_t *rank);

static inline size_t sa2a_edge_table_home(const sa2a_edge_table_t *table, int peer)
{
    return ((uint32_t)peer * UINT32_C(0x9e3779b1)) >> (32 - table->order);
}

/* Returns the sender or receiver for `peer`, or NULL. */
static inline void *sa2a_edges_find(const sa2a_edges_t *edges, int peer)
{
    /* The acquire loads see each table and edge complete, as it was when it was published. */
    sa2a_edge_t *direct = atomic_load_explicit(&edges->direct[(unsigned)peer % SA2A_DIRECT_EDGES],
                                               memory_order_acquire);
    if (SA2A_LIKELY(direct != NULL && direct->peer == peer) || direct == NULL)
        return direct;
    sa2a_edge_table_t *table = atomic_load_explicit(&edges->table, memory_order_acquire);
    if (table == NULL)
        return NULL;
    size_t mask = ((size_t)1 << table->order) - 1;
    for (size_t i = sa2a_edge_table_home(table, peer);; i = (i + 1) & mask) {
        sa2a_edge_t *edge = atomic_load_explicit(&table->slots[i], memory_order_acquire);
        if (edge == NULL || edge->peer == peer)
            return edge;
    }
}

/* ---- Causes. A cause says why an edge ended early. It names ranks by number, so that it can be
 * passed on unchanged. The first four functions return one that lasts until the next is made.
 * --- */

SA2A_PRINTF(4, 5)
const sa2a_error_t *sa2a_cause(sa2a_rank_t *rank, sa2a_status_t status, int peer,
                               const char *format, ...);
SA2A_COLD const sa2a_error_t *sa2a_cause_limit(sa2a_rank_t *rank, uint64_t op_id);

/* Says how the mode or the alignment in an incoming edge's `flags` fails to suit its exchange. */
SA2A_COLD const sa2a_error_t *sa2a_cause_mismatch(const sa2a_edge_t *edge, uint16_t flags);
SA2A_COLD const sa2a_error_t *sa2a_cause_no_memory(sa2a_rank_t *rank, uint64_t op_id);

/* Returns NULL if `body` is not a cause. */
SA2A_COLD const sa2a_error_t *sa2a_cause_decode(sa2a_rank_t *rank, const sa2a_body_t *body);

/* Sends `record` with `cause` as its body. */
SA2A_COLD void sa2a_cause_post(sa2a_endpoint_t *ep, sa2a_record_t record,
                               const sa2a_error_t *cause);

/* Returns a lasting copy, or a stand-in if there is no memory. Freeing NULL does nothing. */
SA2A_COLD sa2a_error_t *sa2a_cause_keep(sa2a_rank_t *rank, const sa2a_error_t *cause);
void sa2a_cause_free(sa2a_rank_t *rank, sa2a_error_t *kept);

/* ---- Descriptions of pending work. A remark explains a delay, and may be NULL. ---- */

/* A clause of a timeout's message, which names only its first few ranks. */
typedef struct sa2a_clause {
    sa2a_error_t *error;
    const char *title;
    size_t n_ranks;
} sa2a_clause_t;

/* The second also makes the peer the error's culprit, unless it has one. */
void sa2a_clause_add(sa2a_clause_t *clause, int peer, const char *remark);
void sa2a_clause_blame(sa2a_clause_t *clause, const sa2a_endpoint_t *ep, const char *remark);
void sa2a_clause_end(const sa2a_clause_t *clause);

/* Ends a line of the full description, on work that is pending on `ep`. */
void sa2a_pending_end_line(sa2a_text_t *text, const sa2a_endpoint_t *ep, const char *remark);

#endif
