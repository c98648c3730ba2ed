/* Routes: the way that each edge of a plan takes, and the bundles in which routed messages travel.
 *
 * For each pair of hosts, one member on either side is the carrier of the small edges, in both
 * directions. A host's members take the other hosts in turn, so the pairs are spread over them. One
 * carrier would be too slow for longer edges, so a source sends those itself, in one bundle to a
 * carrier of its own on the other host. The longest go directly. */
#ifndef SA2A_COLL_ROUTE_H
#define SA2A_COLL_ROUTE_H

#include "coll/pipe.h"

/* An edge's route. During set-up, it is sent along the legs that it describes. */
typedef struct sa2a_route {
    uint64_t usual_len;
    int32_t src, dst;
    int32_t far_carrier; /* on the destination's host */
    int32_t next;        /* the rank at the end of `leg` */
    uint32_t leg;        /* the one that it takes next */
    uint32_t unused;
} sa2a_route_t;

/* Fills in a route for each of the destinations in `params`. */
sa2a_status_t sa2a_routes_choose(const sa2a_context_t *ctx, const sa2a_plan_params_t *params,
                                 sa2a_route_t *routes);

/* A bundle is a run of messages, each with this header and padded to the alignment. */
typedef struct sa2a_bundle_header {
    int32_t src, dst;
    uint64_t len;
} sa2a_bundle_header_t;

static inline size_t sa2a_bundled_len(size_t len)
{
    return sizeof(sa2a_bundle_header_t) + sa2a_align_up(len, SA2A_PLAN_ALIGNMENT);
}

/* Adds a message to the bundle that `pipe` will send next. It may lie further on in that bundle. */
sa2a_status_t sa2a_bundle_append(sa2a_pipe_t *pipe, sa2a_bundle_header_t header,
                                 const uint8_t *data);

/* Takes the first message off `bundle`, whose bytes are not trusted. Returns NULL if it has no
 * whole one. */
const uint8_t *sa2a_bundle_take(sa2a_payload_t *bundle, sa2a_bundle_header_t *header);

#endif
