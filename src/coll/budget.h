/* The accounts by which a rank keeps within its memory limit.
 *
 * Streaming edges share a quarter of the limit for what they have sent, and a quarter for what they
 * may receive. Loans have the other half. Holding exchanges count all that they keep against the
 * whole limit, and fail if they pass it. */
#ifndef SA2A_COLL_BUDGET_H
#define SA2A_COLL_BUDGET_H

#include "comm/comm.h"

/* A rank may stream this much to a peer before it is granted a window, which is enough for a small
 * exchange. */
#define SA2A_EAGER_CREDITS (32 * SA2A_KIB)

/* An edge counts for this much while it waits for its exchange, however empty it is. */
#define SA2A_EDGE_CHARGE SA2A_KIB

typedef struct sa2a_budget {
    uint64_t limit;         /* 0 for none */
    sa2a_gauge_t held;      /* bytes that have arrived and are not extracted */
    uint64_t holding;       /* those of holding exchanges, plus what these have yet to send */
    uint64_t uncredited;    /* published by streaming senders, and not known to be extracted */
    uint64_t promised;      /* the windows that receivers have granted */
    uint64_t open_room;     /* of the frames in the pool that are still being written */
    size_t n_streaming_out; /* the senders that share the budget */
    size_t n_streaming_in;  /* the receivers that do */
} sa2a_budget_t;

/* Returns what a body counts for: its block, and the structures that describe it. */
static inline uint64_t sa2a_charge(size_t len)
{
    return len == 0 ? 0 : sa2a_align_up(len, 2 * SA2A_POOL_GRANULE) + 512;
}

/* Returns the part of the budget that streaming edges share, in each direction. */
static inline uint64_t sa2a_budget_streaming(const sa2a_budget_t *budget)
{
    return (budget->limit != 0 ? budget->limit : 64 * SA2A_MIB) / 4;
}

/* Returns the fair window of one edge among `n_edges`. */
static inline uint64_t sa2a_budget_share(const sa2a_budget_t *budget, size_t n_edges)
{
    return sa2a_budget_streaming(budget) / sa2a_max(n_edges, 1);
}

static inline bool sa2a_budget_can_hold(const sa2a_budget_t *budget, const sa2a_context_t *ctx,
                                        uint64_t charge)
{
    return budget->limit == 0 ||
           budget->holding + sa2a_context_in_transit(ctx) + charge <= budget->limit;
}

/* The eager credits between this rank and one peer. */
typedef struct sa2a_eager {
    uint64_t spent;    /* by this rank, and not yet returned by the peer */
    uint64_t accepted; /* from the peer, and not yet returned to it */
    uint64_t released; /* the part of that whose memory is free again */
} sa2a_eager_t;

/* What outlasts the edges to and from one peer. It is the endpoint's user data. */
typedef struct sa2a_peer_state {
    sa2a_eager_t eager;
    size_t last_frame_len;     /* of the last frame with chunks that was published for the peer */
    uint32_t last_frame_count; /* likewise */
} sa2a_peer_state_t;

static inline sa2a_peer_state_t *sa2a_peer_state(sa2a_endpoint_t *ep)
{
    return sa2a_endpoint_user(ep);
}

static inline bool sa2a_eager_add(uint64_t *total, uint64_t charge)
{
    bool fits = charge <= SA2A_EAGER_CREDITS - *total;
    *total += fits ? charge : 0;
    return fits;
}

/* Spends credits to send, unless too few are left. */
static inline bool sa2a_eager_spend(sa2a_endpoint_t *ep, uint64_t charge)
{
    return sa2a_eager_add(&sa2a_peer_state(ep)->eager.spent, charge);
}

/* Takes back credits that the peer has returned. */
static inline void sa2a_eager_regain(sa2a_endpoint_t *ep, uint64_t charge)
{
    sa2a_eager_t *eager = &sa2a_peer_state(ep)->eager;
    eager->spent = sa2a_excess(eager->spent, charge);
}

/* Counts credits that the peer has spent. Returns false if it had too few. */
static inline bool sa2a_eager_accept(sa2a_endpoint_t *ep, uint64_t charge)
{
    return sa2a_eager_add(&sa2a_peer_state(ep)->eager.accepted, charge);
}

/* Frees accepted credits, and returns them to the peer once they make up half of its supply. */
static inline void sa2a_eager_release(sa2a_endpoint_t *ep, uint64_t charge)
{
    sa2a_eager_t *eager = &sa2a_peer_state(ep)->eager;
    eager->released += charge;
    if (eager->released < SA2A_EAGER_CREDITS / 2)
        return;
    sa2a_record_t record = {.type = SA2A_RECORD_EAGER_CREDIT, .ordinal = eager->released};
    eager->accepted -= eager->released;
    eager->released = 0;
    sa2a_endpoint_post(ep, &record, NULL, 0, NULL);
}

#endif
