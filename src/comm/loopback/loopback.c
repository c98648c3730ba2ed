#include "comm/loopback/loopback.h"

#include "util/error.h"

#include <stdlib.h>
#include <string.h>

typedef struct member {
    sa2a_port_t port;
    sa2a_loopback_group_t *group; /* NULL if it is alone */
    sa2a_list_t inbox;            /* others' packets */
    sa2a_task_t delivery;
} member_t;

struct sa2a_loopback_group {
    int n_members;
    member_t *members[]; /* by rank; NULL once closed */
};

static member_t *member_of(sa2a_port_t *port)
{
    return SA2A_CONTAINER_OF(port, member_t, port);
}

static member_t *find_member(sa2a_port_t *port, int rank)
{
    member_t *own = member_of(port);
    return own->group != NULL ? own->group->members[rank] : own;
}

static void deliver(member_t *member, sa2a_packet_t *packet)
{
    sa2a_link_t *link;
    sa2a_link_t *sender = packet->link;
    sa2a_net_t *net = member->port.net;
    if (sa2a_net_admit(net, (uint32_t)sender->net->rank, 0, &link) != SA2A_OK) {
        if (net->closing)
            sa2a_link_peer_closed(sender);
        sa2a_link_sent(packet, "it has dropped the connection");
        return;
    }
    sa2a_landing_t *landing =
        sa2a_link_arrive(link, packet->head, packet->head_len, packet->payload_len);
    if (landing != NULL) {
        if (landing->place != NULL)
            memcpy(landing->place, packet->payload, packet->payload_len);
        sa2a_link_landed(landing, NULL);
    }
    sa2a_link_sent(packet, NULL);
}

static void empty_inbox(member_t *member)
{
    for (sa2a_packet_t *packet;
         (packet = SA2A_LIST_POP(&member->inbox, sa2a_packet_t, node)) != NULL;)
        deliver(member, packet);
}

static void run_delivery(sa2a_task_t *task)
{
    empty_inbox(SA2A_CONTAINER_OF(task, member_t, delivery));
}

static sa2a_status_t loopback_connect(sa2a_port_t *port, sa2a_link_t *link,
                                      const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    (void)address;
    member_t *peer = find_member(port, link->peer);
    sa2a_link_t *reverse = peer != NULL ? sa2a_net_find(peer->port.net, port->net->rank) : NULL;
    sa2a_conn_t *conn = malloc(sizeof(*conn));
    if (conn == NULL) {
        if (reverse != NULL && reverse != link)
            sa2a_link_peer_dropped(reverse);
        return SA2A_FAIL_NO_MEMORY("a connection");
    }

    *conn = (sa2a_conn_t){port, link};
    *conn_p = conn;
    if (peer == NULL)
        sa2a_link_peer_closed(link);
    else if (reverse != NULL && reverse->broken)
        sa2a_link_peer_dropped(link);
    return SA2A_OK;
}

static void loopback_disconnect(sa2a_conn_t *conn)
{
    sa2a_net_t *net = conn->port->net;
    member_t *peer = find_member(conn->port, conn->link->peer);
    if (peer != NULL) {
        empty_inbox(peer);
        sa2a_link_t *reverse = sa2a_net_find(peer->port.net, net->rank);
        if (reverse != NULL && !net->closing)
            sa2a_link_peer_dropped(reverse);
    }
    free(conn);
}

static sa2a_send_result_t loopback_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    member_t *peer = find_member(conn->port, conn->link->peer);
    sa2a_list_append(&peer->inbox, &packet->node);
    sa2a_engine_schedule(conn->port->net->engine, &peer->delivery);
    return SA2A_SEND_PENDING;
}

static sa2a_status_t loopback_export_slab(sa2a_conn_t *conn, const sa2a_slab_t *slab)
{
    (void)conn;
    (void)slab;
    return SA2A_OK;
}

static sa2a_status_t loopback_import_slab(sa2a_conn_t *conn, uint32_t id, size_t size,
                                          sa2a_slab_t **slab_p)
{
    member_t *peer = find_member(conn->port, conn->link->peer);
    sa2a_slab_t *slab = peer != NULL ? sa2a_pool_find(&peer->port.net->pool, id) : NULL;
    if (slab == NULL || slab->size != size)
        return SA2A_FAIL(SA2A_ERR_STATE, "the slab is gone");
    slab->refs++;
    *slab_p = slab;
    return SA2A_OK;
}

static void loopback_destroy(sa2a_port_t *port)
{
    member_t *member = member_of(port);
    sa2a_loopback_group_t *group = member->group;
    empty_inbox(member);
    sa2a_task_cancel(&member->delivery);
    if (group != NULL) {
        group->members[port->net->rank] = NULL;
        for (int rank = 0; rank < port->net->n_ranks; rank++) {
            member_t *peer = group->members[rank];
            sa2a_link_t *link = peer ? sa2a_net_find(peer->port.net, port->net->rank) : NULL;
            if (link != NULL)
                sa2a_link_peer_closed(link);
        }
        if (--group->n_members == 0)
            free(group);
    }
    free(member);
}

static const sa2a_port_ops_t loopback_ops = {.name = "loopback",
                                             .connect = loopback_connect,
                                             .disconnect = loopback_disconnect,
                                             .send = loopback_send,
                                             .export_slab = loopback_export_slab,
                                             .import_slab = loopback_import_slab,
                                             .destroy = loopback_destroy};

sa2a_status_t sa2a_loopback_attach_alone(sa2a_net_t *net, sa2a_port_t **port_p)
{
    member_t *member = malloc(sizeof(*member));
    if (member == NULL)
        return SA2A_FAIL_NO_MEMORY("the loopback transport");
    *member = (member_t){.port = {&loopback_ops, net}};
    sa2a_list_init(&member->inbox);
    sa2a_task_init(&member->delivery, run_delivery);
    *port_p = &member->port;
    return SA2A_OK;
}

sa2a_status_t sa2a_loopback_attach(sa2a_net_t *net, sa2a_loopback_group_t **group_p,
                                   sa2a_port_t **port_p)
{
    sa2a_status_t status = sa2a_loopback_attach_alone(net, port_p);
    if (status != SA2A_OK)
        return status;
    if (*group_p == NULL)
        *group_p = calloc(1, sizeof(**group_p) + (size_t)net->n_ranks * sizeof(member_t *));
    if (*group_p == NULL)
        return SA2A_FAIL_NO_MEMORY("a loopback group");

    member_t *member = member_of(*port_p);
    member->group = *group_p;
    member->group->members[net->rank] = member;
    member->group->n_members++;
    return SA2A_OK;
}
