#include "oracle.h"

#include "api/handles.h"
#include "member.h"
#include "report.h"

#include <inttypes.h>

/* What the documentation promises, stated apart from the code that delivers it. */
#define DEFAULT_BUDGET (64 * SA2A_MIB)
#define LARGEST_FRAME (256 * SA2A_KIB)
#define SMALLEST_FRAME (2 * SA2A_KIB)
#define CHUNK_OVERHEAD (2 * SA2A_KIB) /* metadata, padding and records, at most */

void oracle_excuse_round(round_t *round, sa2a_status_t status, uint64_t suspects)
{
    round->suspects[-status] |= suspects;
    world.troubled = true;
}

void oracle_excuse_node(const node_t *node, sa2a_status_t status, uint64_t suspects)
{
    for (size_t i = 0; i < node->n_parts; i++)
        oracle_excuse_round(node->parts[i]->round, status, suspects);
    world.troubled = true;
}

void oracle_excuse_pair(const node_t *a, const node_t *b)
{
    for (int i = 0; i < world.n_rounds; i++) {
        round_t *round = world.rounds[i];
        if (round->parts[a->index] != NULL && round->parts[b->index] != NULL)
            oracle_excuse_round(round, SA2A_ERR_PEER, RANK_BIT(a->rank) | RANK_BIT(b->rank));
    }
    world.troubled = true;
}

/* Half of the limit can be lent, and frames are charged before they are filled. */
static bool can_have_passed_limit(const round_t *round, int rank)
{
    for (int i = 0; i < world.n_nodes; i++) {
        const node_t *node = &world.nodes[i];
        bool holds = (round->flags & SA2A_STREAMING) == 0 || round->suspects[-SA2A_ERR_MISMATCH];
        if (node->rank == rank && holds && node->memory_limit != 0 &&
            node->traffic > node->memory_limit / 4)
            return true;
    }
    return false;
}

static bool has_failed_on(const round_t *round, int rank)
{
    for (int i = 0; i < world.n_nodes; i++) {
        const part_t *part = round->parts[i];
        if (part != NULL && part->node->rank == rank &&
            (part->ex != NULL ? sa2a_exchange_result(part->ex) : part->status) < SA2A_OK)
            return true;
    }
    return false;
}

static bool is_excused(const round_t *round, sa2a_status_t status, int rank)
{
    if (status == SA2A_ERR_LIMIT)
        return can_have_passed_limit(round, rank);

    /* A rank keeps no cause for a discovery that is over, so an edge that comes late hears less. */
    if (status == SA2A_ERR_CANCELLED && (round->flags & SA2A_DISCOVER) &&
        has_failed_on(round, rank))
        return true;

    /* The news that a lost rank was replaced can come before that of its loss. */
    if (status == SA2A_ERR_STATE && (round->flags & SA2A_DISCOVER) && world.victim != NULL &&
        world.victim->rank == rank && world.replacement->state != NODE_UNBORN)
        status = SA2A_ERR_PEER;
    return round->suspects[-status] & RANK_BIT(rank);
}

void oracle_check_failure(const part_t *part, const sa2a_error_t *error)
{
    const round_t *round = part->round;
    bool names_rank = error->peer >= 0 && error->peer < world.n_ranks;
    CHECK(names_rank && is_excused(round, error->status, error->peer),
          "round %d fails for no reason: %s, blaming rank %d: %s", round->index,
          sa2a_status_string(error->status), error->peer, error->text);
    world.troubled = true;
}

bool oracle_check_call(const node_t *node, sa2a_status_t status)
{
    CHECK(status == SA2A_OK || (status == SA2A_ERR_NO_MEMORY && node->starved),
          "a call is refused for no reason: %s: %s", sa2a_status_string(status),
          sa2a_last_error()->text);
    return status == SA2A_OK;
}

static uint64_t streaming_budget(const node_t *node)
{
    return (node->memory_limit != 0 ? node->memory_limit : DEFAULT_BUDGET) / 4;
}

/* The most that a frame of this sender's takes, with the chunk that does not fit in it. */
static uint64_t largest_unit(const node_t *sender)
{
    uint64_t frame = sa2a_min(streaming_budget(sender) / 4, LARGEST_FRAME);
    return sa2a_max(frame, SMALLEST_FRAME) + world.largest_chunk + CHUNK_OVERHEAD;
}

static uint64_t largest_unit_of_rank(int rank)
{
    uint64_t unit = largest_unit(&world.nodes[rank]);
    bool replaced = world.victim != NULL && world.victim->rank == rank;
    return replaced ? sa2a_max(unit, largest_unit(world.replacement)) : unit;
}

void oracle_check_budget(const node_t *node)
{
    uint64_t limit = node->memory_limit;
    if (limit == 0)
        return;

    /* An edge may hold its eager credits, or else one unit, beyond its part of the budget. */
    sa2a_comm_t *comm = node->comm;
    uint64_t holding = 0;
    uint64_t streaming = 0;
    sa2a_receiver_t *receiver = NULL;
    while ((receiver = sa2a_receivers_next(&comm->coll.receivers, receiver)) != NULL) {
        bool streams;
        uint64_t held = sa2a_receiver_held(receiver, &streams);
        uint64_t unit = largest_unit_of_rank(sa2a_receiver_edge(receiver)->peer);
        if (streams)
            streaming += sa2a_excess(held, sa2a_max(SA2A_EAGER_CREDITS, unit));
        else
            holding += held;
    }
    CHECK(holding <= limit && streaming <= streaming_budget(node) &&
              sa2a_context_lent(comm->ctx).now <= limit / 2,
          "with a limit of %" PRIu64 ", it holds %" PRIu64 ", streams %" PRIu64
          " and lends %" PRIu64,
          limit, holding, streaming, sa2a_context_lent(comm->ctx).now);
}

void oracle_check_back_pressure(const edge_t *edge)
{
    /* Beyond the budget, the postbox and the writer can each have been admitted a frame. */
    const node_t *sender = edge->from->node;
    uint64_t ahead = sa2a_excess(edge->bytes_inserted, edge->bytes_extracted);
    CHECK(ahead <= streaming_budget(sender) + 2 * largest_unit(sender),
          "round %d is %" PRIu64 " bytes ahead of rank %d", edge->from->round->index, ahead,
          edge->to->node->rank);
}

void oracle_check_peers(const node_t *node)
{
    for (int peer = 0; peer < world.n_ranks && !world.troubled; peer++) {
        CHECK(sa2a_comm_peer_status(node->comm, peer, NULL) == SA2A_OK,
              "rank %d counts as failed: %s", peer, sa2a_last_error()->text);
    }
}

static void describe_wait(node_t *node)
{
    world.running = node;
    if (node->state == NODE_CLOSING)
        report_line("is closing");
    member_describe(node);
    for (size_t i = 0; i < node->n_parts; i++) {
        const part_t *part = node->parts[i];
        if (part->state == PART_LIVE) {
            sa2a_exchange_time_out(part->ex, SA2A_ANY_SOURCE);
            report_line("round %d: %s", part->round->index, sa2a_last_error()->text);
        }
    }
    world.running = NULL;
}

void oracle_report_hang(void)
{
    for (int i = 0; i < world.n_nodes; i++)
        describe_wait(&world.nodes[i]);
    report_failure("the job hangs");
}
