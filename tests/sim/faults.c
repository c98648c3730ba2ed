#include "faults.h"

#include "draw.h"
#include "heap.h"
#include "member.h"
#include "node.h"
#include "oracle.h"
#include "part.h"
#include "report.h"

typedef void (*strike_fn)(node_t *node);

typedef struct fault {
    struct fault *next;
    uint64_t step; /* of its node */
    strike_fn strike;
} fault_t;

/* A time of failing allocations. It has a stream of its own because builds differ in how often
 * they allocate, and that should change as little else as it can. */
typedef struct famine {
    uint64_t stream;
    uint64_t odds;
    uint64_t failures_left;
} famine_t;

static void cancel(node_t *node)
{
    member_cancel(node);
    size_t first = draw(MAX_ROUNDS);
    for (size_t i = 0; i < node->n_parts; i++) {
        part_t *part = node->parts[(first + i) % node->n_parts];
        if (part->state == PART_LIVE) {
            part_cancel(part);
            return;
        }
    }
}

static void discard(node_t *node)
{
    int first = (int)draw(LATE_LANE);
    int last = first + (int)draw((uint64_t)(LATE_LANE - first));
    node_discard(node, first, last);
}

/* Returns another node, or NULL. It is never the victim, whose rank comes to mean two nodes. */
static node_t *draw_other(const node_t *node)
{
    node_t *other = &world.nodes[draw((uint64_t)world.n_ranks)];
    return other->rank != node->rank && other != world.victim ? other : NULL;
}

static void cut_endpoint(node_t *node)
{
    /* Within a host there is no cable to cut, and no heartbeat that would tell. */
    node_t *other = draw_other(node);
    if (other == NULL || (node->host != 0 && node->host == other->host))
        return;
    TRACE("is cut off from rank %d", other->rank);
    report_count(COUNT_CUTS);
    node->cut_from |= RANK_BIT(other->rank);
    oracle_excuse_pair(node, other);
}

static void accuse(node_t *node)
{
    /* An address that is set for a failed rank is taken to be its replacement's. */
    const node_t *other = draw_other(node);
    if (other == NULL || (node->strangers & RANK_BIT(other->rank)))
        return;
    TRACE("declares rank %d failed", other->rank);
    oracle_excuse_pair(node, other);
    oracle_check_call(node, sa2a_comm_fail_peer(node->comm, other->rank, "it seemed slow"));
}

static void starve(node_t *node)
{
    node->famine = HEAP_NEW(famine_t, 1);
    node->famine->stream = draw(UINT64_MAX);
    node->famine->odds = 1 + draw_scale(32);
    node->famine->failures_left = 1 + draw_scale(16);
}

/* Roughly how many steps the node will take. */
static uint64_t estimate_steps(const node_t *node)
{
    uint64_t n_steps = node->member != NULL ? 200 : 4;
    for (size_t i = 0; i < node->n_parts; i++) {
        n_steps += 16;
        for (size_t j = 0; j < node->parts[i]->n_out; j++)
            n_steps += 4 + node->parts[i]->out[j]->n_chunks / 2;
    }
    return n_steps;
}

static void plan(node_t *node, strike_fn strike)
{
    fault_t *fault = HEAP_NEW(fault_t, 1);
    uint64_t n_steps = estimate_steps(node);
    *fault = (fault_t){node->faults, one_in(4) ? draw_scale(n_steps) : draw(n_steps), strike};
    node->faults = fault;
}

/* As when a query is given up everywhere, or a whole host runs short. */
static void plan_epidemic(strike_fn strike)
{
    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
        if (!one_in(4))
            plan(node, strike);
    }
}

void faults_draw(void)
{
    static const strike_fn strikes[] = {cancel,       cancel,       cancel,  starve,     starve,
                                        starve,       discard,      discard, node_close, node_die,
                                        cut_endpoint, cut_endpoint, accuse};
    if (world.victim != NULL)
        plan(world.victim, node_die);
    for (uint64_t n = draw_scale(8) + (world.victim == NULL); n > 0; n--) {
        node_t *node = &world.nodes[draw((uint64_t)world.n_nodes)];
        plan(node, DRAW_FROM(strikes));
    }
    while (one_in(4))
        plan_epidemic(DRAW_FROM(strikes));
}

void faults_strike(node_t *node)
{
    for (fault_t **place = &node->faults; *place != NULL;) {
        fault_t *fault = *place;
        if (fault->step > node->n_steps) {
            place = &fault->next;
            continue;
        }
        *place = fault->next;
        if (node->state == NODE_OPEN || fault->strike == node_die)
            fault->strike(node);
        if (world.loopback)
            world_wake_all();
        if (node->state == NODE_GONE)
            return;
    }
}

/* It can cost a connection, and then each end of that blames the other. */
static void excuse_starvation(node_t *node)
{
    node->starved = true;
    oracle_excuse_node(node, SA2A_ERR_NO_MEMORY, ALL_RANKS);
    oracle_excuse_node(node, SA2A_ERR_PEER, ALL_RANKS);
}

bool faults_refuse_allocation(void)
{
    node_t *node = world.running;
    famine_t *famine = node != NULL ? node->famine : NULL;
    if (famine == NULL || famine->failures_left == 0 ||
        draw_next(&famine->stream) % famine->odds != 0)
        return false;
    TRACE("an allocation fails");
    report_count(COUNT_ALLOCATIONS_FAILED);
    famine->failures_left--;

    /* In a loopback group, a node's call allocates for the others too. */
    for (int i = 0; i < world.n_nodes; i++) {
        if (world.loopback || i == node->index)
            excuse_starvation(&world.nodes[i]);
    }
    if (world.loopback)
        world_wake_all();

    /* A discovery that outlives the victim can send to its replacement. */
    if (node == world.replacement)
        excuse_starvation(world.victim);
    return true;
}
