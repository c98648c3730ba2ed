/* The transport between hosts, as unhelpful as its contract allows. Packets overtake each other,
 * payloads arrive late and are read only then, and what is in flight can die with its sender. It
 * does not always report a lost peer, and never a cut link. */
#include "draw.h"
#include "faults.h"
#include "heap.h"
#include "report.h"
#include "station.h"
#include "util/error.h"

#include <string.h>

/* A payload up to this size may be copied, and its send called complete at once. */
#define EAGER_MAX (8 * SA2A_KIB)

typedef struct route {
    sa2a_conn_t conn;
    sa2a_list_t node;
    node_t *from, *to;
    bool closed;
} route_t;

typedef struct transfer {
    route_t *route;
    sa2a_packet_t *packet; /* until it is reported */
    sa2a_list_t sending_node;
    sa2a_recv_t *receive; /* likewise */
    sa2a_list_t receive_node;
    bool stuck;    /* its packet is reported only when the transport is destroyed */
    bool in_place; /* the payload is still in the sender's memory */
    const uint8_t *payload;
    size_t payload_len;
    size_t head_len;
    uint8_t head[];
} transfer_t;

static station_t *station_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, station_t, network);
}

static bool is_cut(const route_t *route)
{
    const node_t *from = route->from;
    const node_t *to = route->to;
    if ((from->cut_from | to->cut_from) == 0)
        return false; /* A job with no faults may have more ranks than a set can hold. */
    return (from->cut_from & RANK_BIT(to->rank)) || (to->cut_from & RANK_BIT(from->rank));
}

static void report_sent(transfer_t *transfer, const char *failure)
{
    sa2a_packet_t *packet = transfer->packet;
    transfer->packet = NULL;
    sa2a_list_remove(&transfer->sending_node);
    if (packet != NULL)
        sa2a_endpoint_sent(packet, failure);
}

static void report_received(transfer_t *transfer, const char *failure)
{
    sa2a_list_remove(&transfer->receive_node);
    sa2a_endpoint_received(transfer->receive, failure);
}

static void complete(void *arg)
{
    transfer_t *transfer = arg;
    if (!transfer->stuck)
        report_sent(transfer, transfer->route->closed ? "the connection was closed" : NULL);
}

static void post_completion(transfer_t *transfer)
{
    station_post(transfer->route->from, station_draw_arrival(), complete, transfer);
}

static void let_go_of_payload(transfer_t *transfer)
{
    if (transfer->in_place)
        post_completion(transfer);
}

static void deliver(void *arg)
{
    transfer_t *transfer = arg;
    if (is_cut(transfer->route))
        return;
    if (transfer->in_place && transfer->route->closed) {
        report_received(transfer, "the sender has gone");
        return;
    }
    if (transfer->receive->place != NULL)
        memcpy(transfer->receive->place, transfer->payload, transfer->payload_len);
    report_received(transfer, NULL);
    let_go_of_payload(transfer);
}

static void arrive(void *arg)
{
    transfer_t *transfer = arg;
    const route_t *route = transfer->route;
    if (is_cut(route) || (route->closed && one_in(2)))
        return;

    sa2a_endpoint_t *ep;
    station_trace("from", route->from, transfer->head);
    if (station_admit(route->to, route->from, &ep) == SA2A_OK)
        transfer->receive =
            sa2a_endpoint_arrive(ep, transfer->head, transfer->head_len, transfer->payload_len);
    if (transfer->receive == NULL) {
        let_go_of_payload(transfer);
        return;
    }

    sa2a_list_append(&route->to->station->receiving, &transfer->receive_node);
    if (one_in(2)) {
        deliver(transfer);
    } else {
        report_count(COUNT_LATE_PAYLOADS);
        station_post(route->to, station_draw_arrival(), deliver, transfer);
    }
}

static transfer_t *transfer_create(route_t *route, const sa2a_packet_t *packet, bool in_place)
{
    size_t copied = in_place ? 0 : packet->payload_len;
    transfer_t *transfer = heap_scratch(sizeof(*transfer) + packet->head_len + copied);
    *transfer = (transfer_t){.route = route,
                             .in_place = in_place,
                             .payload = packet->payload,
                             .payload_len = packet->payload_len,
                             .head_len = packet->head_len};
    memcpy(transfer->head, packet->head, packet->head_len);
    if (copied > 0)
        transfer->payload = memcpy(transfer->head + packet->head_len, packet->payload, copied);
    return transfer;
}

static void report_reset(sa2a_endpoint_t *ep)
{
    sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "rank %d has reset the connection", ep->peer);
}

/* Checks and traces a packet, and returns its route. */
static route_t *begin_send(sa2a_conn_t *conn, const sa2a_packet_t *packet)
{
    route_t *route = SA2A_CONTAINER_OF(conn, route_t, conn);
    CHECK(!route->closed, "the library sends on a connection that it has closed");
    station_trace("to", route->to, packet->head);
    return route;
}

/* Returns false if the packet is pending. */
static bool carry(route_t *route, sa2a_packet_t *packet)
{
    if (packet->head[offsetof(sa2a_record_t, type)] == SA2A_RECORD_FRAGMENT)
        report_count(COUNT_FRAGMENTS);

    bool pending = packet->payload_len > EAGER_MAX || one_in(3);
    transfer_t *transfer = transfer_create(route, packet, pending && packet->payload_len > 0);
    station_post(route->to, station_draw_arrival(), arrive, transfer);
    if (!pending)
        return true;
    transfer->packet = packet;
    sa2a_list_append(&route->from->station->sending, &transfer->sending_node);
    if (!transfer->in_place)
        post_completion(transfer);
    return false;
}

static bool network_send_now(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    return carry(begin_send(conn, packet), packet);
}

static sa2a_send_result_t network_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    route_t *route = begin_send(conn, packet);
    if (route->to->state == NODE_GONE && !is_cut(route) && one_in(4)) {
        report_reset(conn->ep);
        return SA2A_SEND_LOST;
    }
    return carry(route, packet) ? SA2A_SEND_DONE : SA2A_SEND_PENDING;
}

static sa2a_status_t network_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                     const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    if (faults_refuse_allocation())
        return SA2A_FAIL_NO_MEMORY("a connection");
    station_t *station = station_of(transport);
    route_t *route = HEAP_NEW(route_t, 1);
    *route = (route_t){.conn = {transport, ep}, .from = station->node, .to = station_find(address)};
    sa2a_list_append(&station->routes, &route->node);
    *conn_p = &route->conn;
    return SA2A_OK;
}

static void reset(void *arg)
{
    const route_t *closed = arg;
    SA2A_LIST_FOREACH (route_t, route, &closed->to->station->routes, node) {
        if (route->to == closed->from && !is_cut(route))
            report_reset(route->conn.ep);
    }
}

static void network_disconnect(sa2a_conn_t *conn)
{
    route_t *route = SA2A_CONTAINER_OF(conn, route_t, conn);
    route->closed = true;
    sa2a_list_remove(&route->node);

    /* The last packet of a clean close has no acknowledgement, so its loss must be reported. */
    if (route->from->state == NODE_CLOSING || !one_in(3))
        station_post(route->to, station_draw_arrival(), reset, route);

    /* A packet is given back now, soon, or only when the transport is destroyed. */
    SA2A_LIST_FOREACH (transfer_t, transfer, &route->from->station->sending, sending_node) {
        if (transfer->route != route)
            continue;
        transfer->stuck = one_in(3);
        if (one_in(2))
            complete(transfer);
        else
            post_completion(transfer);
    }
}

static void network_destroy(sa2a_transport_base_t *transport)
{
    station_t *station = station_of(transport);
    CHECK(sa2a_list_empty(&station->routes), "a connection outlives its transport");
    sa2a_list_remove(&station->poller.node);
    SA2A_LIST_FOREACH (transfer_t, transfer, &station->sending, sending_node)
        report_sent(transfer, "the transport was closed");
    SA2A_LIST_FOREACH (transfer_t, transfer, &station->receiving, receive_node)
        report_received(transfer, "the transport was closed");
}

const sa2a_transport_ops_t network_ops = {.name = "simulated",
                                          .connect = network_connect,
                                          .disconnect = network_disconnect,
                                          .send = network_send,
                                          .send_now = network_send_now,
                                          .destroy = network_destroy};
