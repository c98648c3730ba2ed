/* The simulated job: what was drawn for it, and how far it has come.
 *
 * A node is a process, with the library's real communicator and a user who makes its calls. A round
 * is one use of an op id by some of the nodes; each of them plays a part in it, as one exchange.
 * The rounds of an op id form a lane, and a node plays the parts of a lane in order. */
#ifndef SIM_WORLD_H
#define SIM_WORLD_H

#include "tape.h"
#include "util/container.h"
#include "util/system.h"

enum {
    MAX_RANKS = 64,            /* so that a set of ranks is one word */
    MAX_NODES = MAX_RANKS + 1, /* one rank can be replaced */
    MAX_ROUNDS = 16,
    LATE_LANE = 3, /* the last lane, which waits for the replacement */
    N_ERRORS = 1 - SA2A_ERR_SYSTEM
};

#define ALL_RANKS UINT64_MAX
#define RANK_BIT(rank) (UINT64_C(1) << (rank))

typedef struct node node_t;
typedef struct part part_t;

typedef struct edge {
    part_t *from, *to;
    chunk_t *chunks;
    size_t n_chunks;
    bool listed; /* a discovery need not list its destinations */

    size_t n_inserted, n_extracted;
    uint64_t bytes_inserted, bytes_extracted;
    sa2a_writer_t *writer;
    bool blocked;  /* by SA2A_AGAIN, until the library says otherwise */
    bool finished; /* the sender has said so */
    bool ended;    /* the receiver has had the last batch */
} edge_t;

typedef struct round {
    int index;
    int lane;
    uint32_t flags;
    uint32_t alignment;
    part_t *parts[MAX_NODES];    /* by node, or NULL */
    uint64_t suspects[N_ERRORS]; /* by negated status: the ranks that an error may name */
} round_t;

typedef enum part_state { PART_WAITING, PART_LIVE, PART_OVER, PART_GONE } part_state_t;

struct part {
    round_t *round;
    node_t *node;
    uint32_t flags;
    edge_t **out;
    size_t n_out;
    edge_t **in; /* by rank, or NULL */
    bool has_callback, has_allocator;

    part_state_t state;
    sa2a_exchange_t *ex;
    sa2a_status_t status; /* once it is over */
    unsigned n_callbacks;
    bool finished;
    bool readable; /* the library said so, and has not yet said otherwise */
    bool orphaned; /* a source will never send, so only a cancel ends it */
    bool in_call;  /* so its callback must leave it alone */
};

typedef enum node_state { NODE_UNBORN, NODE_OPEN, NODE_CLOSING, NODE_GONE } node_state_t;

/* What a user does about a lane while an earlier one is unfinished. */
typedef enum neglect { NEGLECT_NOTHING, NEGLECT_OPENING, NEGLECT_READING } neglect_t;

struct node {
    int index;
    int rank;
    uint64_t host; /* 0 for a rank with no local sockets */
    uint64_t memory_limit;
    part_t *parts[MAX_ROUNDS];
    size_t n_parts;
    struct member *member; /* NULL unless the job runs a plan */

    /* The user's habits. */
    uint64_t pace_ns;
    neglect_t neglect;
    bool shares;
    bool event_driven; /* learns only from sa2a_comm_next_ready() */
    bool hoards;       /* releases nothing until the job has ended */
    bool computes;     /* once done, makes no call until all others are */

    sa2a_comm_t *comm;
    struct station *station;
    void *address;
    size_t address_len;
    uint64_t strangers; /* ranks whose addresses it has yet to set */
    uint64_t introduction_ns;
    sa2a_list_t kept;
    node_state_t state;
    bool knows_replacement;

    bool asleep;
    unsigned idle_steps;
    uint64_t n_steps;
    uint64_t wake_ns, listened_ns;

    uint64_t traffic;      /* bytes inserted by it and for it */
    uint64_t cut_from;     /* ranks */
    struct fault *faults;  /* those yet to strike */
    struct famine *famine; /* or NULL */
    bool starved;          /* an allocation has failed */
};

typedef struct world {
    int n_ranks;
    int n_nodes;
    node_t *nodes;
    node_t *victim, *replacement; /* both, or neither */
    round_t *rounds[MAX_ROUNDS];
    int n_rounds;
    uint64_t first_op_id;
    uint64_t members[LATE_LANE + 1]; /* by lane: the ranks that take part in its discoveries */
    size_t largest_chunk;

    bool loopback; /* the nodes are a loopback group, and need no network */
    uint32_t peer_timeout_ms;
    uint64_t latency_ns;
    size_t ring_slots;
    uint64_t refusal_odds; /* of a local connection or a mapping; 0 for never */

    uint64_t now_ns;
    uint64_t advanced_ns; /* when a user last got anywhere */
    node_t *running;
    bool troubled; /* something was injected, or an exchange has failed */
} world_t;

extern world_t world;

/* Draws the job of `seed`, and runs it to its end. Returns only if every check has held. */
void world_run(uint64_t seed);

static inline uint64_t world_op_id(int lane)
{
    return world.first_op_id + (uint64_t)lane;
}

static inline void world_advance(void)
{
    world.advanced_ns = world.now_ns;
}

/* Ends every sleep, for news that comes by no transport. */
void world_wake_all(void);

#endif
