/* Counts the connections and messages of a routed plan on many hosts. The hosts form a ring, on
 * which each talks to the nearest few, and each rank sends to a few ranks on each of those. */
#include "api/handles.h"
#include "draw.h"
#include "heap.h"
#include "launch.h"
#include "member.h"
#include "node.h"
#include "report.h"
#include "station.h"

#include <stdio.h>

enum { RANKS_PER_HOST = 32, REACH = 3, EDGES_PER_HOST = 4, ROUNDS = 4, MESSAGE_BYTES = 64 };

static void add_edges(node_t *node, int n_hosts)
{
    for (int step = -REACH; step <= REACH; step++) {
        int host = (node->rank / RANKS_PER_HOST + n_hosts + step) % n_hosts;
        for (int i = 0; i < EDGES_PER_HOST && step != 0; i++)
            member_add_edge(node, host * RANKS_PER_HOST + (node->rank + i) % RANKS_PER_HOST,
                            MESSAGE_BYTES);
    }
}

/* Nodes share one copy of each address, since a copy for each pair would take gigabytes. */
static void share_addresses(bool shared)
{
    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
        for (int peer = 0; peer < world.n_ranks; peer++)
            node->comm->ctx->addresses[peer] =
                shared && peer != node->rank ? world.nodes[peer].address : NULL;
    }
}

static void run_until(int round)
{
    members_hold(round);
    for (int n_sweeps = 0, n_behind = 1; n_behind > 0; n_sweeps++) {
        CHECK(n_sweeps < 1000, "round %d does not complete", round);
        n_behind = 0;
        for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
            sa2a_comm_progress(node->comm);
            while (member_act(node))
                continue;
            n_behind += member_rounds(node) < round;
        }
    }
}

typedef struct counts {
    uint64_t connections, most_connections; /* between hosts: in all, and of one rank */
    uint64_t used, most_used;               /* those that carry messages of rounds */
    uint64_t records;
} counts_t;

static counts_t count(void)
{
    counts_t counts = {0};
    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
        uint64_t n_connections = 0, n_used = 0;
        SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &node->comm->ctx->endpoints, node) {
            if (world.nodes[ep->peer].host == node->host)
                continue;
            n_connections++;
            n_used += ep->counters.chunks_routed > 0;
            counts.records += ep->counters.messages_sent;
        }
        counts.connections += n_connections;
        counts.used += n_used;
        counts.most_connections = sa2a_max(counts.most_connections, n_connections);
        counts.most_used = sa2a_max(counts.most_used, n_used);
    }
    return counts;
}

static void print_and_check(int n_hosts, counts_t before, counts_t after)
{
    uint64_t n_pairs = (uint64_t)n_hosts * 2 * REACH, records = after.records - before.records;
    printf("%d hosts of %d ranks, %" PRIu64 " ordered pairs of hosts, %" PRIu64 " edges\n"
           "records between hosts in %d rounds, with credits: %" PRIu64 "\n"
           "connections between hosts that rounds use: %" PRIu64 ", at most %" PRIu64 " a rank\n"
           "with those of the set-up: %" PRIu64 ", at most %" PRIu64 " a rank\n",
           n_hosts, RANKS_PER_HOST, n_pairs, n_pairs * RANKS_PER_HOST * EDGES_PER_HOST, ROUNDS,
           records, after.used / 2, after.most_used, after.connections / 2, after.most_connections);
    CHECK(after.used == n_pairs && after.most_used <= 1 + (uint64_t)(n_hosts % RANKS_PER_HOST != 0),
          "the connections in use are not one for each pair of hosts, spread over their ranks");
    CHECK(records >= ROUNDS * n_pairs && records <= (ROUNDS + 1) * n_pairs,
          "a round is not one message for each pair of hosts, and a credit now and then");
    uint64_t n_partners = 2 * (uint64_t)sa2a_log2(2 * (uint64_t)world.n_ranks - 1);
    CHECK(after.most_connections <= after.most_used + n_partners,
          "the set-up connects to more than the partners of a barrier");
}

void members_run_at_scale(int n_hosts)
{
    CHECK(n_hosts > 2 * REACH && n_hosts <= 1024, "there must be 7 to 1024 hosts");
    draw_restart(1);
    int n_ranks = n_hosts * RANKS_PER_HOST;
    world = (world_t){.n_ranks = n_ranks,
                      .n_nodes = n_ranks,
                      .nodes = HEAP_NEW(node_t, (size_t)n_ranks),
                      .peer_timeout_ms = 1000,
                      .ring_slots = 128};
    members_create(ROUNDS + 1, true);
    for (int rank = 0; rank < n_ranks; rank++) {
        node_t *node = &world.nodes[rank];
        node->index = node->rank = rank;
        node->host = 1 + (uint64_t)rank / RANKS_PER_HOST;
        node->shares = true;
        add_edges(node, n_hosts);
        launch_node(node);
    }
    share_addresses(true);
    run_until(1);
    counts_t before = count();
    run_until(1 + ROUNDS);
    print_and_check(n_hosts, before, count());

    share_addresses(false);
    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++)
        node_die(node);
    heap_end_run();
}
