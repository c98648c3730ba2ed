/* A plan's graph as one rank sees it, and the set-up that builds it.
 *
 * Set-up is four discovery exchanges on the plan's op id. In each of the first three, the routes
 * travel one leg, and the two ends of that leg open a pipe. The fourth is a barrier that a rank
 * enters once its pipes are connected. A rank that fails aborts every exchange that is left. */
#ifndef SA2A_COLL_SETUP_H
#define SA2A_COLL_SETUP_H

#include "coll/exchange.h"
#include "coll/route.h"

/* A hop says on which pipe the messages for one destination leave. */
typedef struct sa2a_hop {
    sa2a_entry_t entry;
    sa2a_pipe_t *pipe;

    /* The rest is for this rank's own edges. */
    int dst;
    uint64_t sent_round;  /* the last whose message the user has sent ahead of its start */
    size_t offset, room;  /* of its place in a bundle of the usual lengths */
    sa2a_payload_t draft; /* in that place, or in a block if it is too long, or without `data` */
} sa2a_hop_t;

typedef struct sa2a_source {
    int rank;
    sa2a_pipe_t *pipe;
    uint64_t round; /* the last in which its message has arrived */
    sa2a_plan_message_t message;
    sa2a_list_t unread_node;
    sa2a_entry_t entry;
} sa2a_source_t;

/* The steps of set-up. Each sends routes on the leg of its number or on the next, and the first on
 * direct legs too. */
enum { SA2A_STEP_FIRST = SA2A_LEG_GATHER, SA2A_STEP_BARRIER = SA2A_LEGS, SA2A_STEP_DONE };

typedef struct sa2a_graph {
    sa2a_coll_t *coll;
    uint64_t op_id;
    sa2a_list_t inputs, outputs; /* pipes */
    sa2a_table_t table;          /* hops by destination and step, and sources by rank and 0 */
    sa2a_hop_t *hops[SA2A_LEGS]; /* by step; those of the first are this rank's own edges */
    size_t n_hops[SA2A_LEGS];
    bool has_routed_edges;  /* among this rank's own */
    sa2a_source_t *sources; /* in ascending order */
    size_t n_sources;

    /* The rest is for set-up. */
    unsigned step;
    sa2a_exchange_t *ex; /* the step's, or NULL if it has not been opened */
    bool finished;       /* this rank has sent all that it has for the step */
    sa2a_group_t *group;
    sa2a_route_t *routes; /* those that take the next leg */
    size_t n_routes;
    int *listed; /* the sources that the user expects, sorted; NULL if they are to be discovered */
    size_t n_listed;
} sa2a_graph_t;

/* The ranks in `params` must be members. If this fails, no peer has heard of the plan, and the
 * graph need only be freed. */
sa2a_status_t sa2a_setup_begin(sa2a_graph_t *graph, sa2a_coll_t *coll,
                               const sa2a_plan_params_t *params);

/* Takes what steps it can. An error is the thread's last, and the caller then aborts. */
sa2a_status_t sa2a_setup_advance(sa2a_graph_t *graph);

/* Fails the steps that are left, if there are any, on every member. */
void sa2a_setup_abort(sa2a_graph_t *graph, const sa2a_error_t *cause);

void sa2a_graph_free(sa2a_graph_t *graph);

static inline sa2a_hop_t *sa2a_graph_hop(const sa2a_graph_t *graph, int dst, unsigned step)
{
    return SA2A_TABLE_FIND(&graph->table, (uint64_t)dst, step, sa2a_hop_t, entry);
}

static inline sa2a_source_t *sa2a_graph_source(const sa2a_graph_t *graph, int src)
{
    return SA2A_TABLE_FIND(&graph->table, (uint64_t)src, 0, sa2a_source_t, entry);
}

#endif
