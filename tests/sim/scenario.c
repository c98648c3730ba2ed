#include "scenario.h"

#include "draw.h"
#include "faults.h"
#include "heap.h"
#include "member.h"
#include "oracle.h"
#include "report.h"

#include <inttypes.h>

/* The edges of one round are alike, so that some rounds are all tiny chunks and some are floods. */
typedef struct load {
    size_t max_len;
    size_t max_chunks;
    size_t max_degree;
} load_t;

/* Most bugs need only a few ranks, and a small job runs a hundred times as fast as the largest. */
static int draw_size(void)
{
    if (one_in(200))
        return one_in(4) ? MAX_RANKS : 17 + (int)draw(MAX_RANKS - 16);
    if (one_in(6))
        return 5 + (int)draw_scale(11);
    return one_in(20) ? 1 : 2 + (int)draw(3);
}

static void draw_network(void)
{
    static const uint64_t latencies_us[] = {0, 20, 500, 5000};
    static const size_t ring_slots[] = {1, 4, 64};
    static const uint64_t refusal_odds[] = {0, 0, 8, 2};
    world.latency_ns = DRAW_FROM(latencies_us) * SA2A_NS_PER_US;
    world.ring_slots = DRAW_FROM(ring_slots);
    world.refusal_odds = DRAW_FROM(refusal_odds);
}

static void draw_counters(void)
{
    static const unsigned powers[] = {16, 24, 32};
    static const uint64_t op_ids[] = {0, UINT32_MAX - 1, UINT64_MAX - LATE_LANE};
    sa2a_counter_origin = 0;
    if (one_in(2)) {
        sa2a_counter_origin = UINT64_C(1) << DRAW_FROM(powers);
        sa2a_counter_origin -= 1 + draw_scale(64);
    }
    world.first_op_id = DRAW_FROM(op_ids);
}

static void draw_habits(node_t *node, bool calm)
{
    static const uint64_t paces_us[] = {2, 2, 100, 2000};
    static const neglect_t neglects[] = {NEGLECT_NOTHING, NEGLECT_NOTHING, NEGLECT_OPENING,
                                         NEGLECT_READING};
    node->pace_ns = DRAW_FROM(paces_us) * SA2A_NS_PER_US;
    node->neglect = DRAW_FROM(neglects);
    node->event_driven = one_in(2);
    node->hoards = one_in(5);
    node->computes = calm && one_in(3);
    node->introduction_ns = one_in(4) ? draw_scale(30 * SA2A_NS_PER_MS) : 0;
}

static void draw_nodes(bool calm)
{
    static const uint64_t limits_kib[] = {64, 64, 256, 4096};
    uint64_t n_hosts = one_in(2) ? 1 : draw(4);
    uint64_t limit_odds = draw(4);
    world.nodes = HEAP_NEW(node_t, (size_t)world.n_nodes);
    for (int i = 0; i < world.n_nodes; i++) {
        node_t *node = &world.nodes[i];
        node->index = node->rank = i;
        node->host = n_hosts == 0 || one_in(16) ? 0 : 1 + draw(n_hosts);
        node->memory_limit = one_in(limit_odds) ? DRAW_FROM(limits_kib) * SA2A_KIB : 0;
        node->shares = !one_in(8);
        if (world.loopback) {
            node->host = 1;
            node->memory_limit = world.nodes[0].memory_limit;
        }
        sa2a_list_init(&node->kept);
        draw_habits(node, calm);
    }
    if (world.n_nodes > world.n_ranks) {
        world.victim = &world.nodes[draw((uint64_t)world.n_ranks)];
        world.replacement = &world.nodes[world.n_ranks];
        world.replacement->rank = world.victim->rank;
    }
}

static load_t draw_load(void)
{
    static const load_t loads[] = {{0, 3, 3},           {64, 4, 3},     {64, 40, 3},
                                   {600, 8, MAX_RANKS}, {2000, 12, 3},  {2000, 4, 3},
                                   {3000, 200, 1},      {20000, 24, 2}, {70000, 6, 2}};
    load_t load = DRAW_FROM(loads);
    if (world.n_ranks <= 4 && one_in(60))
        load = (load_t){TAPE_CHUNK_MAX, 6, 1};
    if (world.n_ranks > 16)
        load.max_chunks = sa2a_min(load.max_chunks, 4);
    world.largest_chunk = sa2a_max(world.largest_chunk, load.max_len);
    return load;
}

static round_t *add_round(int lane, uint32_t flags)
{
    static const uint32_t alignments[] = {0, 0, 8, 64, SA2A_MAX_ALIGNMENT};
    round_t *round = HEAP_NEW(round_t, 1);
    *round = (round_t){world.n_rounds, lane, flags, DRAW_FROM(alignments)};
    world.rounds[world.n_rounds++] = round;
    TRACE("round %d: op id %" PRIu64 ", %s%s", round->index, world_op_id(lane),
          flags & SA2A_STREAMING ? "streaming" : "holding",
          flags & SA2A_DISCOVER ? ", discovery" : "");
    return round;
}

/* The node does not know of this part yet. */
static part_t *part_create(round_t *round, node_t *node)
{
    part_t *part = HEAP_NEW(part_t, 1);
    *part = (part_t){.round = round,
                     .node = node,
                     .flags = round->flags,
                     .out = HEAP_NEW(edge_t *, (size_t)world.n_ranks),
                     .in = HEAP_NEW(edge_t *, (size_t)world.n_ranks)};
    part->has_callback = one_in(2);
    part->has_allocator = one_in(8);
    return part;
}

static part_t *part_for(round_t *round, node_t *node)
{
    if (round->parts[node->index] == NULL)
        round->parts[node->index] = node->parts[node->n_parts++] = part_create(round, node);
    return round->parts[node->index];
}

static void add_edge(part_t *from, part_t *to, const load_t *load)
{
    if (to->in[from->node->rank] != NULL)
        return;
    edge_t *edge = HEAP_NEW(edge_t, 1);
    *edge = (edge_t){.from = from, .to = to, .n_chunks = draw(load->max_chunks + 1)};
    edge->listed = (from->flags & SA2A_DISCOVER) == 0 || edge->n_chunks == 0 || one_in(3);
    edge->chunks = HEAP_NEW(chunk_t, edge->n_chunks);
    bool has_runs = one_in(3);
    for (size_t i = 0; i < edge->n_chunks; i++) {
        edge->chunks[i] = tape_draw(load->max_len);
        if (has_runs && i > 0 && !one_in(16)) {
            edge->chunks[i].meta_len = edge->chunks[i - 1].meta_len;
            edge->chunks[i].len = edge->chunks[i - 1].len;
        }
    }
    from->out[from->n_out++] = to->in[from->node->rank] = edge;
    TRACE("    %d -> %d: %zu chunks", from->node->rank, to->node->rank, edge->n_chunks);
}

static node_t *player(int lane, uint64_t rank)
{
    node_t *node = &world.nodes[rank];
    return lane == LATE_LANE && node == world.victim ? world.replacement : node;
}

static void draw_round(int lane, bool calm)
{
    uint32_t flags = one_in(2) ? SA2A_STREAMING : 0;
    flags |= one_in(3) ? SA2A_DISCOVER : 0;
    round_t *round = add_round(lane, flags);
    load_t load = draw_load();
    uint64_t n_ranks = (uint64_t)world.n_ranks;
    uint64_t hub = one_in(5) ? draw(n_ranks) : n_ranks;
    uint64_t members = flags & SA2A_DISCOVER ? world.members[lane] : ALL_RANKS;

    for (uint64_t rank = 0; rank < n_ranks; rank++) {
        node_t *node = player(lane, rank);
        if (!(members & RANK_BIT(rank)))
            continue;
        if ((flags & SA2A_DISCOVER) || one_in(8))
            part_for(round, node);
        for (uint64_t degree = draw(sa2a_min(load.max_degree, n_ranks) + 1); degree > 0; degree--) {
            uint64_t dst = hub < n_ranks ? hub : draw(n_ranks);
            if (members & RANK_BIT(dst))
                add_edge(part_for(round, node), part_for(round, player(lane, dst)), &load);
        }
    }

    part_t *dissenter = calm || !one_in(20) ? NULL : round->parts[draw(n_ranks)];
    if (dissenter != NULL) {
        dissenter->flags ^= SA2A_STREAMING;
        oracle_excuse_round(round, SA2A_ERR_MISMATCH, ALL_RANKS);
    }
}

/* The victim sends what nobody will open, under the op id that its replacement will use. */
static void draw_last_words(void)
{
    round_t *round = add_round(LATE_LANE, 0);
    load_t load = draw_load();

    /* Its receivers have no part in it, so what befalls them brings no excuse. */
    static const sa2a_status_t excused[] = {SA2A_ERR_PEER, SA2A_ERR_NO_MEMORY};
    for (size_t i = 0; i < SA2A_COUNT_OF(excused); i++)
        oracle_excuse_round(round, excused[i], ALL_RANKS);
    for (uint64_t n_edges = draw(3); n_edges > 0; n_edges--) {
        node_t *node = &world.nodes[draw((uint64_t)world.n_ranks)];
        if (node != world.victim && round->parts[node->index] == NULL) {
            round->parts[node->index] = part_create(round, node);
            add_edge(part_for(round, world.victim), round->parts[node->index], &load);
        }
    }
}

void scenario_draw(void)
{
    bool calm = one_in(4);
    world.n_ranks = draw_size();
    world.loopback = one_in(8);
    bool plans = one_in(16);
    if (plans)
        world.n_ranks = 1 + (int)draw(8);
    world.n_nodes =
        world.n_ranks + (!plans && !calm && !world.loopback && world.n_ranks > 1 && one_in(6));

    /* The thread that answers heartbeats for a computing rank is not simulated. */
    world.peer_timeout_ms = calm ? 4000 : 400;
    draw_network();
    draw_counters();
    draw_nodes(calm);
    if (plans) {
        members_draw(calm);
        return;
    }

    for (int lane = 0; lane <= LATE_LANE; lane++) {
        world.members[lane] = ALL_RANKS;
        for (uint64_t n = one_in(2) ? draw((uint64_t)world.n_ranks) : 0; n > 0; n--)
            world.members[lane] &= ~RANK_BIT(draw((uint64_t)world.n_ranks));
    }
    uint64_t n_lanes = 1 + draw(LATE_LANE);
    for (uint64_t n = 1 + draw(world.n_ranks > 16 ? 3 : 6); n > 0; n--)
        draw_round((int)draw(n_lanes), calm);
    if (world.victim != NULL) {
        draw_last_words();
        for (uint64_t n = 1 + draw(2); n > 0; n--)
            draw_round(LATE_LANE, calm);
    }
    if (!calm)
        faults_draw();
}
