/* A link's life: connecting, leaving and failing. */
#include "comm/internal.h"
#include "util/error.h"

/* A bound on draining, since other peers can keep the transports busy for ever. */
enum { DRAIN_POLLS = 1024 };

void sa2a_link_init(sa2a_link_t *link, sa2a_net_t *net, int peer)
{
    *link = (sa2a_link_t){.net = net,
                          .peer = peer,
                          .next_seq_out = sa2a_counter_origin,
                          .next_seq_in = sa2a_counter_origin};
    sa2a_list_init(&link->woken_node);
    sa2a_list_init(&link->control);
    sa2a_list_init(&link->control_in_flight);
    sa2a_list_init(&link->packets);
    sa2a_list_init(&link->flows);
    sa2a_list_init(&link->flows_set_aside);
    sa2a_list_init(&link->arrivals);
    sa2a_list_init(&link->assemblies);
    sa2a_share_init(&link->sharing);
}

void sa2a_link_wake(sa2a_link_t *link)
{
    sa2a_net_t *net = link->net;
    sa2a_list_enlist(&net->woken_links, &link->woken_node);
    sa2a_engine_schedule(net->engine, &net->service);
}

static bool in_process(const sa2a_link_t *link)
{
    return link->net->addresses == NULL || link->peer == link->net->rank;
}

static bool on_this_host(const sa2a_link_t *link)
{
    const sa2a_net_t *net = link->net;
    return link->started && !in_process(link) && net->local != NULL &&
           net->addresses[link->peer]->host == net->address->host;
}

void sa2a_link_reached(sa2a_link_t *link, sa2a_reach_t reach)
{
    static const char *const paths[] = {"the transport, with heartbeats", "the transport",
                                        "shared memory"};
    sa2a_log(&link->net->config.log, SA2A_LOG_INFO, "rank %d reaches rank %d through %s",
             link->net->rank, link->peer, paths[reach]);
    link->reach = reach;
    link->lends = reach == SA2A_REACH_RECORDS;
    link->watched = reach != SA2A_REACH_NONE;
    link->answered = link->watched || link->counters.messages_received > 0;
    if (!link->watched)
        sa2a_liveness_track(link);
    sa2a_link_wake(link);
}

SA2A_COLD void sa2a_link_start(sa2a_link_t *link)
{
    sa2a_net_t *net = link->net;
    if (in_process(link)) {
        link->started = link->answered = link->watched = true;
        link->lends = link->peer == net->rank || net->config.params.share == SA2A_ON;
        link->peer_memory_limit = net->config.params.memory_limit;
        sa2a_link_wide(link);
        return;
    }

    const sa2a_address_t *address = net->addresses[link->peer];
    if (address == NULL)
        return;
    link->started = true;
    link->peer_memory_limit = address->memory_limit;
    if (!on_this_host(link)) {
        sa2a_link_reached(link, SA2A_REACH_NONE);
    } else if (net->local->ops->connect(net->local, link, address, &link->local) == SA2A_OK) {
        link->watched = true;
    } else if (link->state == SA2A_LINK_OPEN) {
        sa2a_log(&net->config.log, SA2A_LOG_WARN, "no local socket to rank %d: %s", link->peer,
                 sa2a_last_error()->text);
        sa2a_link_reached(link, SA2A_REACH_NONE);
    }
}

sa2a_port_t *sa2a_link_transport(const sa2a_link_t *link)
{
    const sa2a_net_t *net = link->net;
    if (in_process(link))
        return net->self != NULL ? net->self : net->wide;

    /* Ranks that prefer different transports use TCP, which is this rank's fallback or its only
     * one. */
    bool differs = link->started && net->addresses[link->peer]->transport != net->wide_kind;
    return differs && net->fallback != NULL ? net->fallback : net->wide;
}

sa2a_conn_t *sa2a_link_wide(sa2a_link_t *link)
{
    if (link->wide != NULL || link->broken)
        return link->wide;

    sa2a_net_t *net = link->net;
    sa2a_port_t *port = sa2a_link_transport(link);
    const sa2a_address_t *address = in_process(link) ? NULL : net->addresses[link->peer];
    sa2a_status_t status = port->ops->connect(port, link, address, &link->wide);
    if (status != SA2A_OK)
        sa2a_link_cannot_reach(link, status);
    else if (port->buffers_sends)
        sa2a_liveness_stay_awake(net);
    return link->wide;
}

sa2a_conn_t *sa2a_link_slab_conn(sa2a_link_t *link)
{
    return in_process(link) ? link->wide : link->local;
}

bool sa2a_link_prefers_pool(const sa2a_link_t *link)
{
    if (link->answered)
        return link->lends;
    return on_this_host(link) && link->net->config.params.share == SA2A_ON;
}

const char *sa2a_link_hindrance(const sa2a_link_t *link)
{
    if (!link->started)
        return "its address is not set";
    return link->answered ? NULL : "it has not answered";
}

SA2A_PRINTF(3, 0)
static void fail(sa2a_link_t *link, sa2a_status_t status, const char *format, va_list args)
{
    if (link->state == SA2A_LINK_OPEN)
        sa2a_error_vset(&link->error, status, link->peer, format, args);
    if (link->state != SA2A_LINK_DOWN)
        link->state = SA2A_LINK_DYING;
    if (!link->broken)
        sa2a_link_wake(link);
    link->broken = true;
}

void sa2a_link_fail(sa2a_link_t *link, sa2a_status_t status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fail(link, status, format, args);
    va_end(args);
}

void sa2a_link_condemn(sa2a_link_t *link, sa2a_status_t status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fail(link, status, format, args);
    va_end(args);
    link->deaf = true;
}

SA2A_COLD void sa2a_link_reject(sa2a_link_t *link, const char *fault)
{
    sa2a_link_condemn(link, SA2A_ERR_PROTOCOL, "rank %d sent %s", link->peer, fault);
}

void sa2a_link_say_goodbye(sa2a_link_t *link)
{
    if (link->state != SA2A_LINK_OPEN || !link->started)
        return;
    /* What is in a ring is the peer's already. What a transport has taken can die with us. */
    bool certain = link->reach == SA2A_REACH_RECORDS && link->wide_bytes == 0;
    sa2a_record_t record = {.type = SA2A_RECORD_GOODBYE, .flags = certain ? 0 : SA2A_FLAG_WANT_ACK};
    sa2a_link_post(link, &record, NULL, 0, NULL);
    link->said_goodbye = true;
    link->goodbye_settled = certain;
}

static void note_departure(sa2a_link_t *link)
{
    sa2a_error_set(&link->error, SA2A_ERR_PEER, link->peer, "rank %d has closed its communicator",
                   link->peer);
    link->departed = true;
}

void sa2a_link_peer_closed(sa2a_link_t *link)
{
    bool first_news = link->state == SA2A_LINK_OPEN;
    sa2a_link_fail(link, SA2A_ERR_PEER, "closed");
    if (first_news)
        note_departure(link);
}

SA2A_COLD void sa2a_link_cannot_reach(sa2a_link_t *link, sa2a_status_t status)
{
    sa2a_link_fail(link, status, "rank %d cannot reach rank %d: %s", link->net->rank, link->peer,
                   sa2a_last_error()->text);
}

SA2A_COLD void sa2a_link_peer_dropped(sa2a_link_t *link)
{
    sa2a_link_fail(link, SA2A_ERR_PEER, "rank %d has dropped the connection", link->peer);
}

SA2A_COLD void sa2a_link_send_failed(sa2a_link_t *link, const char *failure)
{
    sa2a_link_fail(link, SA2A_ERR_PEER, "sending to rank %d failed: %s", link->peer, failure);
}

void sa2a_link_receive_goodbye(sa2a_link_t *link, const sa2a_record_t *record)
{
    /* A goodbye found while draining shows that the death was a clean exit. */
    note_departure(link);
    link->deaf = true;
    link->farewell_due = record->flags & SA2A_FLAG_WANT_ACK;
    if (link->state == SA2A_LINK_OPEN)
        link->state = SA2A_LINK_LEAVING;
    sa2a_link_wake(link);
}

static void go_down(sa2a_link_t *link)
{
    link->state = SA2A_LINK_DOWN;
    link->deaf = true;
    sa2a_queue_drop_all(link);
    sa2a_receive_drop_pending(link);
    sa2a_share_end(link);
}

static void disconnect_one(sa2a_conn_t **conn_p)
{
    sa2a_conn_t *conn = *conn_p;
    *conn_p = NULL;
    if (conn != NULL)
        conn->port->ops->disconnect(conn);
}

void sa2a_link_shut_down(sa2a_link_t *link)
{
    link->broken = true;
    go_down(link);
    disconnect_one(&link->local);
    disconnect_one(&link->wide);
}

static void report_down(sa2a_link_t *link)
{
    sa2a_net_t *net = link->net;
    sa2a_log(&net->config.log, link->departed || net->closing ? SA2A_LOG_DEBUG : SA2A_LOG_INFO,
             "%s", link->error.text);
    go_down(link);
    net->sink.link_down(net->sink.arg, link);
}

/* Handles some of what has arrived. False if there was nothing. */
static bool drain(sa2a_link_t *link)
{
    if (link->wide != NULL && link->wide->port->ops->catch_up != NULL)
        link->wide->port->ops->catch_up(link->wide->port);
    return sa2a_engine_poll(link->net->engine);
}

void sa2a_link_service(sa2a_link_t *link)
{
    sa2a_net_t *net = link->net;
    if (link->wide_due && link->state == SA2A_LINK_OPEN)
        sa2a_link_wide(link);
    if (link->state == SA2A_LINK_DYING) {
        for (int i = 0; i < DRAIN_POLLS && !link->deaf && drain(link); i++)
            continue;
        report_down(link);
    } else if (link->state == SA2A_LINK_LEAVING && link->packets_in_flight == 0) {
        /* The connections stay until the peer drops them, or the farewell could be lost. */
        report_down(link);
        if (link->farewell_due)
            sa2a_queue_control(link, &(sa2a_record_t){.type = SA2A_RECORD_FAREWELL}, NULL, 0, NULL);
    }

    if (link->broken && link->state == SA2A_LINK_DOWN)
        sa2a_link_shut_down(link);
    else if (link->state != SA2A_LINK_LEAVING)
        sa2a_send_queued(link);
    if (net->closing)
        sa2a_engine_notify(net->engine);
}
