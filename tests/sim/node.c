#include "node.h"

#include "api/handles.h"
#include "draw.h"
#include "faults.h"
#include "member.h"
#include "oracle.h"
#include "part.h"
#include "reader.h"
#include "report.h"
#include "station.h"

/* A user may go this long with no progress pass, which is far inside the heartbeat's deadline. */
#define INATTENTION_NS (2 * SA2A_NS_PER_MS)

/* How often a computing node looks whether the others are done. */
#define COMPUTING_NS (20 * SA2A_NS_PER_MS)

/* The first idle step can itself have stirred something up; a second has seen that too. */
enum { IDLE_STEPS_BEFORE_SLEEP = 2 };

static sa2a_status_t set_peer(const node_t *node, const node_t *peer)
{
    return sa2a_comm_set_peer(node->comm, peer->rank, peer->address, peer->address_len);
}

/* Replacing a rank fails them, even if it had done its part. */
static void excuse_live_discoveries(const node_t *node, int replaced)
{
    for (size_t i = 0; i < node->n_parts; i++) {
        const part_t *part = node->parts[i];
        if ((part->round->flags & SA2A_DISCOVER) && part->ex != NULL &&
            (world.members[part->round->lane] & RANK_BIT(replaced)) &&
            sa2a_exchange_result(part->ex) == SA2A_AGAIN)
            oracle_excuse_round(part->round, SA2A_ERR_PEER, RANK_BIT(replaced));
    }
}

/* Sets the addresses that are due, and returns whether there were any. */
static bool meet_peers(node_t *node)
{
    if (node->strangers != 0 && world.now_ns >= node->introduction_ns) {
        for (int rank = 0; rank < world.n_ranks; rank++) {
            if ((node->strangers & RANK_BIT(rank)) &&
                oracle_check_call(node, set_peer(node, &world.nodes[rank])))
                node->strangers &= ~RANK_BIT(rank);
        }
        return true;
    }

    const node_t *newcomer = world.replacement;
    if (node->strangers != 0 || newcomer == NULL || newcomer->state == NODE_UNBORN ||
        node->knows_replacement)
        return false;
    TRACE("replaces rank %d", newcomer->rank);
    excuse_live_discoveries(node, newcomer->rank);
    sa2a_status_t status = set_peer(node, newcomer);
    if (status == SA2A_ERR_STATE &&
        (status = sa2a_comm_fail_peer(node->comm, newcomer->rank, NULL)) == SA2A_OK)
        status = set_peer(node, newcomer);
    node->knows_replacement = oracle_check_call(node, status);
    return true;
}

void node_discard(node_t *node, int first_lane, int last_lane)
{
    /* Its callbacks run inside the call, and must not open what it is giving up. */
    TRACE("discards lanes %d to %d", first_lane, last_lane);
    report_count(COUNT_DISCARDS);
    for (size_t i = 0; i < node->n_parts; i++) {
        part_t *part = node->parts[i];
        int lane = part->round->lane;
        if (part->state == PART_WAITING && lane >= first_lane && lane <= last_lane)
            part_forgo(part);
        else if (lane >= first_lane && lane <= last_lane && !part_has_completed(part))
            oracle_excuse_round(part->round, SA2A_ERR_CANCELLED, RANK_BIT(node->rank));
    }
    while (!oracle_check_call(
        node, sa2a_comm_discard(node->comm, world_op_id(first_lane), world_op_id(last_lane))))
        continue;
}

/* What it holds outlives the communicator, and is dealt with afterwards. */
static void drop(node_t *node)
{
    sa2a_engine_t *engine = node->comm->engine;
    sa2a_engine_enter(engine);
    sa2a_comm_drop(node->comm);
    sa2a_engine_leave(engine);
    node->comm = NULL;
    node->state = NODE_GONE;
    for (size_t i = 0; i < node->n_parts; i++)
        part_wind_up(node->parts[i]);
    member_wind_up(node);
    world_advance();
}

void node_die(node_t *node)
{
    TRACE("dies");
    report_count(COUNT_DEATHS);
    oracle_excuse_node(node, SA2A_ERR_PEER, RANK_BIT(node->rank));
    oracle_excuse_node(node, SA2A_ERR_CANCELLED, RANK_BIT(node->rank));
    node->state = NODE_GONE;
    drop(node);
}

/* sa2a_comm_close() blocks between these steps and the drop, while here other nodes must run. */
void node_close(node_t *node)
{
    TRACE("closes");
    report_count(COUNT_CLOSES);
    oracle_check_peers(node);
    for (size_t i = 0; i < node->n_parts; i++) {
        const part_t *part = node->parts[i];
        if (part->state == PART_LIVE)
            oracle_excuse_round(part->round, SA2A_ERR_CANCELLED, RANK_BIT(node->rank));
        if (!part_has_completed(part))
            oracle_excuse_round(part->round, SA2A_ERR_PEER, RANK_BIT(node->rank));
    }
    node->state = NODE_CLOSING;
    node->idle_steps = 0;
    world_advance();

    sa2a_comm_t *comm = node->comm;
    sa2a_engine_enter(comm->engine);
    sa2a_plans_close(&comm->plans);
    sa2a_coll_close(&comm->coll);
    sa2a_context_say_goodbye(comm->ctx);
    sa2a_engine_leave(comm->engine);
}

static void linger(node_t *node)
{
    sa2a_comm_progress(node->comm);
    if (sa2a_context_lingering_endpoint(node->comm->ctx) == NULL) {
        TRACE("has closed");
        drop(node);
    }
}

static void take_news(node_t *node)
{
    node->listened_ns = world.now_ns;
    if (node->event_driven) {
        sa2a_exchange_t *ex;
        uint32_t events;
        while (sa2a_comm_next_ready(node->comm, 0, &ex, &events) == SA2A_OK)
            part_notify(sa2a_exchange_user(ex), events);
    } else {
        sa2a_comm_progress(node->comm);
        for (size_t i = 0; i < node->n_parts; i++)
            part_poll(node->parts[i]);
    }
}

static bool is_done(const node_t *node)
{
    for (size_t i = 0; i < node->n_parts; i++) {
        if (node->parts[i]->state != PART_GONE)
            return false;
    }
    return member_is_done(node);
}

/* A complete exchange needs no further call, so the others must end while this node makes none. */
static bool is_computing(const node_t *node)
{
    if (!node->computes || world.troubled || !is_done(node))
        return false;
    for (int i = 0; i < world.n_nodes; i++) {
        if (!is_done(&world.nodes[i]))
            return true;
    }
    return false;
}

/* Returns whether there was anything to do. */
static bool act(node_t *node)
{
    /* Trimming empties the object caches, behind which no allocation could fail. */
    if (one_in(node->famine != NULL ? 2 : 64))
        oracle_check_call(node, sa2a_comm_trim(node->comm));
    if (!node->hoards && one_in(2) && reader_release_one(node))
        return true;
    size_t first = draw(MAX_ROUNDS);
    for (size_t i = 0; i < node->n_parts; i++) {
        if (part_act(node->parts[(first + i) % node->n_parts]))
            return true;
    }
    return member_act(node);
}

static void work(node_t *node)
{
    bool acted = meet_peers(node);
    if (is_done(node)) {
        if (node == world.victim)
            node_die(node);
        else
            node_close(node);
        return;
    }

    if (node->idle_steps > 0 || world.now_ns > node->listened_ns + INATTENTION_NS || one_in(2))
        take_news(node);
    for (uint64_t n = 1 + draw_scale(8); n > 0 && node->state == NODE_OPEN && act(node); n--)
        acted = true;
    if (acted)
        node->idle_steps = 0;
}

/* When the library next has a task, an event or a timer to attend to. */
static uint64_t next_work(const node_t *node)
{
    const sa2a_engine_t *engine = node->comm->engine;
    if (!sa2a_list_empty(&engine->tasks) || !sa2a_list_empty(&engine->idle_tasks) ||
        !sa2a_list_empty(&engine->callbacks))
        return world.now_ns;
    uint64_t next_ns = world.loopback ? SA2A_NEVER : station_next_event(node);
    SA2A_LIST_FOREACH (sa2a_timer_t, timer, &engine->timers, task.node)
        next_ns = sa2a_min(next_ns, sa2a_max(timer->due_ns, engine->slow_poll_due_ns));
    return next_ns;
}

/* A plan polls shared memory, so it must ask to be woken. Returns false if it finds work. */
static bool set_sleeping(node_t *node, bool sleeping)
{
    if (node->member == NULL)
        return true;
    sa2a_poller_t *poller = &node->comm->plans.poller;
    sa2a_engine_enter(node->comm->engine);
    bool quiet = !sleeping || poller->arm(poller);
    if (!sleeping)
        poller->disarm(poller);
    sa2a_engine_leave(node->comm->engine);
    return quiet;
}

static void plan_next_step(node_t *node)
{
    node->wake_ns = world.now_ns + 1 + draw(node->pace_ns);
    if (node->idle_steps > IDLE_STEPS_BEFORE_SLEEP && !set_sleeping(node, true))
        node->idle_steps = 0;
    node->asleep = node->idle_steps > IDLE_STEPS_BEFORE_SLEEP;
    if (!node->asleep)
        return;
    uint64_t next_ns = next_work(node);
    if (node->state == NODE_OPEN && node->strangers != 0)
        next_ns = sa2a_min(next_ns, node->introduction_ns);
    node->wake_ns = sa2a_max(node->wake_ns, next_ns);
}

void node_step(node_t *node)
{
    node->asleep = false;
    set_sleeping(node, false);
    if (node->state == NODE_OPEN && is_computing(node)) {
        node->wake_ns = world.now_ns + COMPUTING_NS;
        return;
    }

    faults_strike(node);
    node->n_steps++;
    node->idle_steps++;
    if (node->state == NODE_OPEN)
        work(node);
    else if (node->state == NODE_CLOSING)
        linger(node);
    if (node->state != NODE_GONE) {
        oracle_check_budget(node);
        plan_next_step(node);
    }

    /* In a loopback group, one rank's call does the work of all. */
    if (world.loopback && (node->idle_steps == 0 || world.advanced_ns == world.now_ns))
        world_wake_all();
}
