/* Heartbeats, for peers whose death no local socket would report. The first one doubles as the
 * greeting: no record goes to a peer until it has been heard from, and so knows this rank. */
#include "comm/internal.h"
#include "progress/engine.h"

static uint64_t tick_ns(const sa2a_net_t *net)
{
    return sa2a_min(sa2a_net_peer_timeout_ns(net) / 16, 250 * SA2A_NS_PER_MS);
}

static void check(sa2a_link_t *link)
{
    /* Silence is counted in ticks, so time for which this rank was stopped condemns nobody. The
     * tick in hand is counted ahead, to stay within the deadline. */
    const sa2a_net_t *net = link->net;
    link->silent_ns += tick_ns(net);
    if (link->silent_ns + tick_ns(net) >= sa2a_net_peer_timeout_ns(net)) {
        sa2a_link_fail(link, SA2A_ERR_PEER, "rank %d %s for %u ms (SA2A_PEER_TIMEOUT_MS)",
                       link->peer, link->answered ? "has been silent" : "did not answer",
                       net->config.params.peer_timeout_ms);
    } else if (!link->answered || link->silent_ns > sa2a_net_peer_timeout_ns(net) / 8) {
        link->ping_due = true;
        sa2a_link_wake(link);
    }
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
