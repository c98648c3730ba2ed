/* How the memory limit is divided.
 *
 * Streaming edges share a quarter of it for what they have sent, and a quarter for what they may
 * receive; lending has the other half. Holding exchanges count all that they keep against the
 * whole, and fail past it. */
#ifndef SA2A_COLL_BUDGET_H
#define SA2A_COLL_BUDGET_H

#include "coll/coll.h"

/* Streaming bytes that may go to a peer before it grants any: enough for a small exchange. */
#define SA2A_ALLOWANCE (32 * SA2A_KIB)

/* What an edge counts for while it waits for its exchange, however empty it is. */
#define SA2A_EDGE_CHARGE SA2A_KIB

/* What a body counts for: its block, and the structures that describe it. */
static inline uint64_t sa2a_charge(size_t len)
{
    return len == 0 ? 0 : sa2a_align_up(len, 2 * SA2A_POOL_GRANULE) + 512;
}

/* The part of the budget that streaming edges share, in each direction. */
uint64_t sa2a_budget_pot(const sa2a_coll_t *coll);

/* One edge's fair window, of `n_edges`. */
uint64_t sa2a_budget_share(const sa2a_coll_t *coll, size_t n_edges);

/* How large frames should be on `link`, for an exchange with `n_edges` out. */
size_t sa2a_budget_frame_bytes(const sa2a_coll_t *coll, const sa2a_link_t *link, bool streaming,
                               size_t n_edges);

/* Whether holding exchanges may keep `charge` more. */
bool sa2a_budget_can_hold(const sa2a_coll_t *coll, uint64_t charge);

/* Counts early bytes from `link`. False if they pass its allowance. */
bool sa2a_budget_lend(sa2a_link_t *link, uint64_t charge);

/* Notes that early bytes from `link` are no longer held, and in time tells their sender. */
void sa2a_budget_refund(sa2a_link_t *link, uint64_t charge);

#endif
