/* Heartbeats, for peers whose death no local socket would report. The first one doubles as the
 * greeting: no record goes to a peer until it has been heard from, and so knows this rank. */
#include "comm/internal.h"
#include "progress/engine.h"
#include "util/error.h"

static uint64_t tick_ns(const sa2a_net_t *net)
{
    return sa2a_min(sa2a_net_peer_timeout_ns(net) / 32, 250 * SA2A_NS_PER_MS);
}

void sa2a_link_heard(sa2a_link_t *link)
{
    link->silent_ns = 0;
}

SA2A_COLD void sa2a_link_time_out(sa2a_link_t *link)
{
    sa2a_error_t error;
    sa2a_error_set(&error, SA2A_ERR_PEER, link->peer, "rank %d %s for %u ms (SA2A_PEER_TIMEOUT_MS)",
                   link->peer,
                   link->answered && !link->watched ? "has been silent" : "did not answer",
                   link->net->config.params.peer_timeout_ms);
    if (link->wide != NULL && link->wide->port->ops->explain != NULL && !link->broken)
        link->wide->port->ops->explain(link->wide, &error);
    sa2a_link_fail(link, error.status, "%s", error.text);
}

static void check(sa2a_link_t *link)
{
    /* Silence is counted in ticks, so time for which this rank was stopped condemns nobody. The
     * tick in hand is counted ahead, to stay within the deadline. */
    uint64_t tick = tick_ns(link->net), timeout_ns = sa2a_net_peer_timeout_ns(link->net);
    link->silent_ns += tick;
    link->idle_ns = link->counters.messages_sent == link->sent_at_tick ? link->idle_ns + tick : 0;
    link->sent_at_tick = link->counters.messages_sent;
    if (link->silent_ns + tick >= timeout_ns) {
        sa2a_link_time_out(link);
        return;
    }

    /* A peer's question can wait behind all that it is sending, so a rank that has nothing to send
     * says unasked that it lives. */
    link->pong_due |= link->idle_ns >= timeout_ns / 16;
    link->ping_due |= !link->answered || link->silent_ns > timeout_ns / 8;
    if (link->ping_due || link->pong_due)
        sa2a_link_wake(link);
    if (link->silent_ns > timeout_ns / 4 && link->wide != NULL &&
        link->wide->port->ops->probe != NULL)
        link->wide->port->ops->probe(link->wide);
}

static void tick(sa2a_task_t *task)
{
    sa2a_net_t *net = SA2A_CONTAINER_OF(task, sa2a_net_t, heartbeat.task);
    bool needed = false;
    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->links, node) {
        if (link->started && !link->watched && link->state < SA2A_LINK_DYING) {
            check(link);
            needed = true;
        }
    }
    if (needed)
        sa2a_engine_start_timer(net->engine, &net->heartbeat, tick_ns(net));
}

void sa2a_liveness_init(sa2a_net_t *net)
{
    sa2a_task_init(&net->heartbeat.task, tick);
}

void sa2a_liveness_stay_awake(sa2a_net_t *net)
{
    if (sa2a_thread_start_keepalive(net->engine, tick_ns(net), &net->config.log) != SA2A_OK)
        sa2a_log(&net->config.log, SA2A_LOG_WARN,
                 "peers will take a long computation on rank %d for a failure: %s", net->rank,
                 sa2a_last_error()->text);
}

void sa2a_liveness_track(sa2a_link_t *link)
{
    sa2a_net_t *net = link->net;
    link->ping_due = true;
    if (sa2a_list_empty(&net->heartbeat.task.node))
        sa2a_engine_start_timer(net->engine, &net->heartbeat, tick_ns(net));
    sa2a_liveness_stay_awake(net);
}
