/* An endpoint's life: connecting, heartbeats, leaving and failing. */
#include "comm/link/link.h"

#include <stdlib.h>

/* Draining is bounded, since other peers can keep the transports busy for ever. */
enum { DRAIN_POLLS = 1024 };

/* ---- States ---- */

typedef enum event {
    FAILURE,  /* what has already arrived is still to be handled */
    FAULT,    /* nothing more from the peer is to be believed */
    GOODBYE,  /* from the peer */
    REPORTED, /* to the layer above */
    N_EVENTS
} event_t;

static void transition(sa2a_endpoint_t *ep, event_t event)
{
    /* clang-format off */
    static const uint8_t next[][N_EVENTS] = {
        /*                    FAILURE           FAULT            GOODBYE          REPORTED */
        [SA2A_EP_OPEN] =     {SA2A_EP_DRAINING, SA2A_EP_FAILING, SA2A_EP_LEAVING, SA2A_EP_CLOSED},
        [SA2A_EP_DRAINING] = {SA2A_EP_DRAINING, SA2A_EP_FAILING, SA2A_EP_FAILING, SA2A_EP_CLOSED},
        [SA2A_EP_FAILING] =  {SA2A_EP_FAILING,  SA2A_EP_FAILING, SA2A_EP_FAILING, SA2A_EP_CLOSED},
        [SA2A_EP_LEAVING] =  {SA2A_EP_FAILING,  SA2A_EP_FAILING, SA2A_EP_LEAVING, SA2A_EP_LEFT},
        [SA2A_EP_LEFT] =     {SA2A_EP_CLOSED,   SA2A_EP_CLOSED,  SA2A_EP_LEFT,    SA2A_EP_LEFT},
        [SA2A_EP_CLOSED] =   {SA2A_EP_CLOSED,   SA2A_EP_CLOSED,  SA2A_EP_CLOSED,  SA2A_EP_CLOSED}};
    /* clang-format on */
    sa2a_endpoint_state_t before = ep->state;
    ep->state = next[before][event];
    if (ep->state != before && event != REPORTED)
        sa2a_endpoint_wake(ep);
}

bool sa2a_endpoint_is_receiving(const sa2a_endpoint_t *ep)
{
    return ep->state <= SA2A_EP_DRAINING;
}

bool sa2a_endpoint_has_failed(const sa2a_endpoint_t *ep)
{
    return ep->state != SA2A_EP_OPEN && ep->state != SA2A_EP_LEAVING && ep->state != SA2A_EP_LEFT;
}

bool sa2a_endpoint_is_down(const sa2a_endpoint_t *ep)
{
    return ep->state >= SA2A_EP_LEFT;
}

bool sa2a_endpoint_has_departed(const sa2a_endpoint_t *ep)
{
    return ep->departed;
}

const sa2a_error_t *sa2a_endpoint_error(const sa2a_endpoint_t *ep)
{
    return &ep->error;
}

/* ---- What the endpoint knows of its peer ---- */

int sa2a_endpoint_peer(const sa2a_endpoint_t *ep)
{
    return ep->peer;
}

void sa2a_endpoint_hold(sa2a_endpoint_t *ep)
{
    ep->n_holds++;
}

void sa2a_endpoint_release(sa2a_endpoint_t *ep)
{
    assert(ep->n_holds > 0);
    ep->n_holds--;
}

sa2a_context_t *sa2a_endpoint_context(const sa2a_endpoint_t *ep)
{
    return ep->ctx;
}

void *sa2a_endpoint_user(sa2a_endpoint_t *ep)
{
    return ep->user;
}

sa2a_peer_counters_t *sa2a_endpoint_counters(sa2a_endpoint_t *ep)
{
    return &ep->counters;
}

const sa2a_address_t *sa2a_endpoint_address(const sa2a_endpoint_t *ep)
{
    return sa2a_context_peer_address(ep->ctx, (uint32_t)ep->peer);
}

bool sa2a_endpoint_has_address(const sa2a_endpoint_t *ep)
{
    return ep->path != SA2A_PATH_NO_ADDRESS;
}

uint64_t sa2a_endpoint_peer_memory_limit(const sa2a_endpoint_t *ep)
{
    return ep->peer_memory_limit;
}

bool sa2a_endpoint_is_watched(const sa2a_endpoint_t *ep)
{
    return ep->path == SA2A_PATH_ASKING_HOST || ep->path >= SA2A_PATH_COPY;
}

bool sa2a_endpoint_lends(const sa2a_endpoint_t *ep)
{
    return ep->path >= SA2A_PATH_SHARED;
}

void sa2a_endpoint_prepare(const sa2a_endpoint_t *ep, size_t len)
{
    if (ep->path == SA2A_PATH_RING && ep->state == SA2A_EP_OPEN && len <= SA2A_RING_INLINE_MAX &&
        ep->shm->transport->ring->prepare != NULL)
        ep->shm->transport->ring->prepare(ep->shm, len);
}

void sa2a_endpoint_expect(const sa2a_endpoint_t *ep)
{
    if (ep->path == SA2A_PATH_REMOTE && ep->network != NULL &&
        ep->network->transport->ops->expect != NULL)
        ep->network->transport->ops->expect(ep->network);
}

bool sa2a_endpoint_prefers_pool(const sa2a_endpoint_t *ep)
{
    return sa2a_endpoint_lends(ep) ||
           (ep->path == SA2A_PATH_ASKING_HOST && ep->ctx->config.params.share == SA2A_ON);
}

const char *sa2a_endpoint_hindrance(const sa2a_endpoint_t *ep)
{
    if (ep->path == SA2A_PATH_NO_ADDRESS)
        return "its address is not set";
    return ep->path < SA2A_PATH_REMOTE ? "it has not answered" : NULL;
}

/* ---- Heartbeats ----
 * They are for peers whose death the system would not report. The first one is also the greeting:
 * no record goes to a peer until it has been heard from, and so is known to have this rank's
 * address. */

static uint64_t tick_ns(const sa2a_context_t *ctx)
{
    return sa2a_min(sa2a_context_peer_timeout_ns(ctx) / 32, 250 * SA2A_NS_PER_MS);
}

void sa2a_context_keep_alive(sa2a_context_t *ctx)
{
    if (sa2a_thread_start_keepalive(ctx->engine, tick_ns(ctx), &ctx->config.log) != SA2A_OK)
        sa2a_log(&ctx->config.log, SA2A_LOG_WARN,
                 "peers will take a long computation on rank %d for a failure: %s", ctx->rank,
                 sa2a_last_error()->text);
}

static void start_heartbeats(sa2a_endpoint_t *ep)
{
    sa2a_context_t *ctx = ep->ctx;
    ep->due |= SA2A_DUE_PING;
    if (sa2a_list_empty(&ctx->heartbeat.task.node))
        sa2a_engine_start_timer(ctx->engine, &ctx->heartbeat, tick_ns(ctx));
    sa2a_context_keep_alive(ctx);
}

void sa2a_endpoint_tidy(sa2a_endpoint_t *ep)
{
    if (ep->network != NULL && ep->network->transport->ops->tidy != NULL)
        ep->network->transport->ops->tidy(ep->network);
}

/* A host that has never been reached must first be found by ARP, which asks only once a second. So
 * the deadline of a first contact always leaves time to ask twice. */
static uint64_t deadline_ns(const sa2a_endpoint_t *ep, uint64_t timeout_ns)
{
    return sa2a_max(timeout_ns, ep->path == SA2A_PATH_GREETING ? 1250 * SA2A_NS_PER_MS : 0);
}

static void tick(sa2a_endpoint_t *ep)
{
    /* Silence is counted in ticks, so time for which this rank was stopped fails nobody. The
     * current tick is counted in advance, to stay within the deadline. */
    uint64_t step_ns = tick_ns(ep->ctx), timeout_ns = sa2a_context_peer_timeout_ns(ep->ctx);
    ep->silent_ns += step_ns;
    ep->idle_ns = ep->counters.messages_sent == ep->sent_at_tick ? ep->idle_ns + step_ns : 0;
    ep->sent_at_tick = ep->counters.messages_sent;
    if (ep->silent_ns + step_ns >= deadline_ns(ep, timeout_ns)) {
        sa2a_endpoint_time_out(ep);
        return;
    }

    /* A peer's ping can wait behind all the data that it is sending, so a rank that has nothing to
     * send does not wait to be asked. */
    if (ep->idle_ns > 0 && ep->idle_ns >= sa2a_endpoint_address(ep)->heartbeat_ms * SA2A_NS_PER_MS)
        sa2a_endpoint_ask(ep, SA2A_DUE_PONG);
    if (ep->path == SA2A_PATH_GREETING || ep->silent_ns > timeout_ns / 8)
        sa2a_endpoint_ask(ep, SA2A_DUE_PING);
    if (ep->silent_ns > timeout_ns / 4 && ep->network != NULL &&
        ep->network->transport->ops->probe != NULL)
        ep->network->transport->ops->probe(ep->network);
}

void sa2a_endpoints_tick(sa2a_task_t *task)
{
    sa2a_context_t *ctx = SA2A_CONTAINER_OF(task, sa2a_context_t, heartbeat.task);
    bool needed = false;
    SA2A_LIST_FOREACH (sa2a_endpoint_t, ep, &ctx->endpoints, node) {
        /* A peer that has left needs a deadline too, since packets may still be held for it. */
        if ((ep->path == SA2A_PATH_GREETING || ep->path == SA2A_PATH_REMOTE) &&
            !sa2a_endpoint_has_failed(ep)) {
            tick(ep);
            sa2a_endpoint_tidy(ep);
            needed = true;
        }
    }
    if (needed)
        sa2a_engine_start_timer(ctx->engine, &ctx->heartbeat, tick_ns(ctx));
}

sa2a_record_type_t sa2a_endpoint_take_heartbeat(sa2a_endpoint_t *ep)
{
    /* A ping asks for a pong, and shows as much life as one. */
    bool ping = ep->due & SA2A_DUE_PING;
    ep->due &= ~(unsigned)(SA2A_DUE_PING | SA2A_DUE_PONG);
    return ping ? SA2A_RECORD_PING : SA2A_RECORD_PONG;
}

uint64_t sa2a_endpoint_silence_ns(const sa2a_endpoint_t *ep)
{
    return ep->silent_ns;
}

void sa2a_endpoint_heard(sa2a_endpoint_t *ep)
{
    ep->silent_ns = 0;
}

void sa2a_endpoint_note_packet(sa2a_endpoint_t *ep, const sa2a_record_t *record)
{
    sa2a_endpoint_heard(ep);
    ep->counters.messages_received++;
    if (SA2A_UNLIKELY(record->type == SA2A_RECORD_PING))
        sa2a_endpoint_ask(ep, SA2A_DUE_PONG);
    if (SA2A_UNLIKELY(ep->path == SA2A_PATH_GREETING)) {
        ep->path = SA2A_PATH_REMOTE;
        sa2a_endpoint_wake(ep);
    }
}

/* ---- Connecting ---- */

sa2a_status_t sa2a_endpoint_create(sa2a_context_t *ctx, int peer, sa2a_endpoint_t **ep_p)
{
    sa2a_endpoint_t *ep = calloc(1, sizeof(*ep) + ctx->sink.endpoint_user_size);
    if (ep == NULL)
        return SA2A_FAIL_NO_MEMORY("an endpoint");
    ep->ctx = ctx;
    ep->peer = peer;
    ep->serial = ++ctx->n_endpoints_made;
    sa2a_list_init(&ep->woken_node);
    sa2a_tx_init(&ep->tx);
    sa2a_rx_init(&ep->rx);
    sa2a_loans_init(&ep->loans);
    sa2a_table_insert(&ctx->endpoints_by_rank, &ep->entry, (uint64_t)peer, 0);
    sa2a_list_append(&ctx->endpoints, &ep->node);
    *ep_p = ep;
    return SA2A_OK;
}

static bool is_in_process(const sa2a_endpoint_t *ep)
{
    return ep->ctx->addresses == NULL || ep->peer == ep->ctx->rank;
}

void sa2a_endpoint_reached(sa2a_endpoint_t *ep, sa2a_reach_t reach)
{
    static const char *const words[] = {"the transport, with heartbeats", "the transport",
                                        "shared memory"};
    sa2a_log(&ep->ctx->config.log, SA2A_LOG_INFO, "rank %d reaches rank %d through %s",
             ep->ctx->rank, ep->peer, words[reach]);
    if (reach != SA2A_REACH_NONE) {
        ep->path = reach == SA2A_REACH_RECORDS ? SA2A_PATH_RING : SA2A_PATH_COPY;
    } else {
        ep->path = ep->counters.messages_received > 0 ? SA2A_PATH_REMOTE : SA2A_PATH_GREETING;
        start_heartbeats(ep);
    }
    sa2a_endpoint_wake(ep);
}

SA2A_COLD void sa2a_endpoint_start(sa2a_endpoint_t *ep)
{
    sa2a_context_t *ctx = ep->ctx;
    const sa2a_address_t *address = sa2a_endpoint_address(ep);
    if (is_in_process(ep)) {
        bool shares = ep->peer == ctx->rank || ctx->config.params.share == SA2A_ON;
        ep->path = shares ? SA2A_PATH_SHARED : SA2A_PATH_COPY;
        ep->peer_memory_limit = ctx->config.params.memory_limit;
        sa2a_endpoint_connect(ep);
    }
    if (address == NULL)
        return;

    ep->peer_memory_limit = address->memory_limit;
    ep->path = SA2A_PATH_ASKING_HOST;
    if (ctx->shm == NULL || address->host != ctx->address->host) {
        sa2a_endpoint_reached(ep, SA2A_REACH_NONE);
    } else if (ctx->shm->ops->connect(ctx->shm, ep, address, &ep->shm) != SA2A_OK &&
               ep->state == SA2A_EP_OPEN) {
        ep->counters.mappings_refused += ctx->config.params.share == SA2A_ON;
        sa2a_log(&ctx->config.log, SA2A_LOG_WARN, "no local socket to rank %d: %s", ep->peer,
                 sa2a_last_error()->text);
        sa2a_endpoint_reached(ep, SA2A_REACH_NONE);
    }
}

sa2a_transport_base_t *sa2a_endpoint_transport(const sa2a_endpoint_t *ep)
{
    const sa2a_context_t *ctx = ep->ctx;
    if (is_in_process(ep))
        return ctx->self != NULL ? ctx->self : ctx->network;

    /* Ranks that prefer different transports use TCP, which is this rank's fallback or its only
     * one. */
    bool differs = sa2a_endpoint_address(ep)->transport != ctx->network_kind;
    return differs && ctx->fallback != NULL ? ctx->fallback : ctx->network;
}

sa2a_conn_t *sa2a_endpoint_connect(sa2a_endpoint_t *ep)
{
    if (ep->network != NULL || sa2a_endpoint_has_failed(ep))
        return ep->network;
    sa2a_transport_base_t *transport = sa2a_endpoint_transport(ep);
    sa2a_status_t status =
        transport->ops->connect(transport, ep, sa2a_endpoint_address(ep), &ep->network);
    if (status != SA2A_OK)
        sa2a_endpoint_cannot_reach(ep, status);
    else if (transport->buffers_sends)
        sa2a_context_keep_alive(ep->ctx);
    return ep->network;
}

sa2a_conn_t *sa2a_endpoint_slab_conn(const sa2a_endpoint_t *ep)
{
    return is_in_process(ep) ? ep->network : ep->shm;
}

uint64_t sa2a_endpoint_reader(const sa2a_endpoint_t *ep)
{
    return is_in_process(ep) ? SA2A_READER_IN_PROCESS : ep->serial;
}

/* ---- Failing ---- */

SA2A_PRINTF(4, 0)
static void fail(sa2a_endpoint_t *ep, event_t event, sa2a_status_t status, const char *format,
                 va_list args)
{
    if (ep->state == SA2A_EP_OPEN)
        sa2a_error_vset(&ep->error, status, ep->peer, format, args);
    transition(ep, event);
}

void sa2a_endpoint_fail(sa2a_endpoint_t *ep, sa2a_status_t status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fail(ep, FAILURE, status, format, args);
    va_end(args);
}

void sa2a_endpoint_fail_now(sa2a_endpoint_t *ep, sa2a_status_t status, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fail(ep, FAULT, status, format, args);
    va_end(args);
}

SA2A_COLD void sa2a_endpoint_reject(sa2a_endpoint_t *ep, const char *fault)
{
    sa2a_endpoint_fail_now(ep, SA2A_ERR_PROTOCOL, "rank %d sent %s", ep->peer, fault);
}

static void note_departure(sa2a_endpoint_t *ep)
{
    sa2a_error_set(&ep->error, SA2A_ERR_PEER, ep->peer, "rank %d has closed its communicator",
                   ep->peer);
    ep->departed = true;
}

void sa2a_endpoint_peer_closed(sa2a_endpoint_t *ep)
{
    if (ep->state == SA2A_EP_OPEN)
        note_departure(ep);
    transition(ep, FAILURE);
}

SA2A_COLD void sa2a_endpoint_peer_gone(sa2a_endpoint_t *ep)
{
    sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "rank %d has died, or dropped the connection", ep->peer);
}

SA2A_COLD void sa2a_endpoint_peer_dropped(sa2a_endpoint_t *ep)
{
    sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "rank %d has dropped the connection", ep->peer);
}

SA2A_COLD void sa2a_endpoint_send_failed(sa2a_endpoint_t *ep, const char *failure)
{
    sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "sending to rank %d failed: %s", ep->peer, failure);
}

SA2A_COLD void sa2a_endpoint_cannot_reach(sa2a_endpoint_t *ep, sa2a_status_t status)
{
    sa2a_endpoint_fail(ep, status, "rank %d cannot reach rank %d: %s", ep->ctx->rank, ep->peer,
                       sa2a_last_error()->text);
}

SA2A_COLD void sa2a_endpoint_time_out(sa2a_endpoint_t *ep)
{
    sa2a_error_t error;
    sa2a_error_set(&error, SA2A_ERR_PEER, ep->peer, "rank %d %s for %u ms (SA2A_PEER_TIMEOUT_MS)",
                   ep->peer, ep->path == SA2A_PATH_REMOTE ? "has been silent" : "did not answer",
                   ep->ctx->config.params.peer_timeout_ms);
    if (ep->state == SA2A_EP_OPEN && ep->network != NULL &&
        ep->network->transport->ops->explain != NULL)
        ep->network->transport->ops->explain(ep->network, &error);
    sa2a_endpoint_fail(ep, error.status, "%s", error.text);
}

/* ---- Leaving ---- */

void sa2a_endpoint_say_goodbye(sa2a_endpoint_t *ep)
{
    if (ep->state != SA2A_EP_OPEN || ep->path == SA2A_PATH_NO_ADDRESS)
        return;
    /* What is in a ring is the peer's already. What a transport has taken can end with this
     * rank. */
    bool certain = ep->path == SA2A_PATH_RING && ep->tx.network_bytes == 0;
    sa2a_record_t record = {.type = SA2A_RECORD_GOODBYE, .flags = certain ? 0 : SA2A_FLAG_WANT_ACK};
    sa2a_endpoint_post(ep, &record, NULL, 0, NULL);
    ep->goodbye = certain ? SA2A_GOODBYE_SETTLED : SA2A_GOODBYE_SAID;
}

void sa2a_endpoint_receive_parting(sa2a_endpoint_t *ep, const sa2a_record_t *record)
{
    if (record->type == SA2A_RECORD_GOODBYE) {
        /* A goodbye that is found while draining shows that the failure was a clean exit. */
        note_departure(ep);
        ep->due |= record->flags & SA2A_FLAG_WANT_ACK ? SA2A_DUE_FAREWELL : 0;
        transition(ep, GOODBYE);
    } else if (ep->goodbye == SA2A_GOODBYE_SAID) {
        ep->goodbye = SA2A_GOODBYE_SETTLED;
        sa2a_endpoint_wake(ep);
    }
}

bool sa2a_endpoint_lingers(const sa2a_endpoint_t *ep)
{
    bool unsettled = ep->state == SA2A_EP_OPEN ? ep->goodbye != SA2A_GOODBYE_SETTLED
                                               : ep->state == SA2A_EP_LEAVING;
    return sa2a_endpoint_has_address(ep) && !sa2a_endpoint_has_failed(ep) &&
           (unsettled || sa2a_tx_is_busy(&ep->tx));
}

static void go_down(sa2a_endpoint_t *ep)
{
    transition(ep, REPORTED);
    sa2a_tx_drop_all(ep);
    sa2a_rx_drop_all(ep);
    sa2a_loans_end(ep);
}

static void disconnect(sa2a_conn_t **conn_p)
{
    sa2a_conn_t *conn = *conn_p;
    *conn_p = NULL;
    if (conn != NULL)
        conn->transport->ops->disconnect(conn);
}

void sa2a_endpoint_shut_down(sa2a_endpoint_t *ep)
{
    transition(ep, FAULT);
    go_down(ep);
    disconnect(&ep->shm);
    disconnect(&ep->network);
}

/* ---- Serving ---- */

void sa2a_endpoint_wake(sa2a_endpoint_t *ep)
{
    sa2a_list_enlist(&ep->ctx->woken, &ep->woken_node);
    sa2a_engine_schedule(ep->ctx->engine, &ep->ctx->service);
}

void sa2a_endpoint_ask(sa2a_endpoint_t *ep, unsigned due)
{
    ep->due |= due;
    sa2a_endpoint_wake(ep);
}

void sa2a_endpoint_answer(sa2a_endpoint_t *ep)
{
    sa2a_endpoint_ask(ep, SA2A_DUE_PONG);
}

static void report_down(sa2a_endpoint_t *ep)
{
    sa2a_context_t *ctx = ep->ctx;
    sa2a_log(&ctx->config.log, ep->departed || ctx->closing ? SA2A_LOG_DEBUG : SA2A_LOG_INFO, "%s",
             ep->error.text);
    go_down(ep);
    ctx->sink.endpoint_down(ctx->sink.arg, ep);
}

static void drain(sa2a_endpoint_t *ep)
{
    for (int i = 0; i < DRAIN_POLLS && ep->state == SA2A_EP_DRAINING; i++) {
        if (!sa2a_engine_poll(ep->ctx->engine))
            return;
    }
}

void sa2a_endpoint_service(sa2a_endpoint_t *ep)
{
    if ((ep->due & SA2A_DUE_CONNECT) && ep->state == SA2A_EP_OPEN)
        sa2a_endpoint_connect(ep);
    if (ep->state == SA2A_EP_DRAINING || ep->state == SA2A_EP_FAILING) {
        drain(ep);
        report_down(ep);
    } else if (ep->state == SA2A_EP_LEAVING && ep->tx.packets_in_flight == 0) {
        report_down(ep);
        if (ep->due & SA2A_DUE_FAREWELL)
            sa2a_tx_queue_control(ep, &(sa2a_record_t){.type = SA2A_RECORD_FAREWELL}, NULL, 0,
                                  NULL);
    }

    if (ep->state == SA2A_EP_CLOSED)
        sa2a_endpoint_shut_down(ep);
    else if (ep->state != SA2A_EP_LEAVING)
        sa2a_tx_send_queued(ep);
    if (ep->ctx->closing)
        sa2a_engine_notify(ep->ctx->engine, ep->ctx);
}
