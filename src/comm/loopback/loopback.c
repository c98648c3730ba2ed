/* The transport between the ranks of one process. They share an engine, and so a lock. */
#include "comm/transport.h"

#include <stdlib.h>
#include <string.h>

typedef struct member {
    sa2a_transport_base_t transport;
    sa2a_loopback_group_t *group; /* NULL if it is alone */
    sa2a_list_t inbox;            /* others' packets */
    sa2a_list_t callers;          /* others' connections to it */
    sa2a_task_t delivery;
} member_t;

typedef struct caller {
    sa2a_conn_t conn;
    sa2a_list_t node;
} caller_t;

struct sa2a_loopback_group {
    int n_members;
    member_t *members[]; /* by rank; NULL once closed */
};

static member_t *member_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, member_t, transport);
}

static member_t *find_member(sa2a_transport_base_t *transport, int rank)
{
    member_t *own = member_of(transport);
    return own->group != NULL ? own->group->members[rank] : own;
}

static void deliver(member_t *member, sa2a_packet_t *packet)
{
    sa2a_endpoint_t *ep;
    sa2a_endpoint_t *sender = packet->ep;
    sa2a_context_t *ctx = member->transport.ctx;
    if (sa2a_context_admit(ctx, (uint32_t)sa2a_context_rank(sa2a_endpoint_context(sender)), 0,
                           &ep) != SA2A_OK) {
        if (sa2a_context_is_closing(ctx))
            sa2a_endpoint_peer_closed(sender);
        sa2a_endpoint_sent(packet, "it has dropped the connection");
        return;
    }
    sa2a_recv_t *receive =
        sa2a_endpoint_arrive(ep, packet->head, packet->head_len, packet->payload_len);
    if (receive != NULL) {
        if (receive->place != NULL)
            memcpy(receive->place, packet->payload, packet->payload_len);
        sa2a_endpoint_received(receive, NULL);
    }
    sa2a_endpoint_sent(packet, NULL);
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

static sa2a_status_t loopback_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                      const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    (void)address;
    member_t *peer = find_member(transport, sa2a_endpoint_peer(ep));
    sa2a_endpoint_t *reverse =
        peer != NULL ? sa2a_context_find(peer->transport.ctx, sa2a_context_rank(transport->ctx))
                     : NULL;
    caller_t *caller = malloc(sizeof(*caller));
    if (caller == NULL) {
        if (reverse != NULL && reverse != ep)
            sa2a_endpoint_peer_dropped(reverse);
        return SA2A_FAIL_NO_MEMORY("a connection");
    }

    caller->conn = (sa2a_conn_t){transport, ep};
    sa2a_list_init(&caller->node);
    if (peer != NULL)
        sa2a_list_append(&peer->callers, &caller->node);
    *conn_p = &caller->conn;
    if (peer == NULL)
        sa2a_endpoint_peer_closed(ep);
    else if (reverse != NULL && sa2a_endpoint_has_failed(reverse))
        sa2a_endpoint_peer_dropped(ep);
    return SA2A_OK;
}

static void loopback_disconnect(sa2a_conn_t *conn)
{
    sa2a_context_t *ctx = conn->transport->ctx;
    member_t *peer = find_member(conn->transport, sa2a_endpoint_peer(conn->ep));
    if (peer != NULL) {
        empty_inbox(peer);
        sa2a_endpoint_t *reverse = sa2a_context_find(peer->transport.ctx, sa2a_context_rank(ctx));
        if (reverse != NULL && !sa2a_context_is_closing(ctx))
            sa2a_endpoint_peer_dropped(reverse);
    }
    caller_t *caller = SA2A_CONTAINER_OF(conn, caller_t, conn);
    sa2a_list_remove(&caller->node);
    free(caller);
}

static sa2a_send_result_t loopback_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    member_t *peer = find_member(conn->transport, sa2a_endpoint_peer(conn->ep));
    sa2a_list_append(&peer->inbox, &packet->node);
    sa2a_engine_schedule(conn->transport->engine, &peer->delivery);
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
    member_t *peer = find_member(conn->transport, sa2a_endpoint_peer(conn->ep));
    sa2a_slab_t *slab =
        peer != NULL ? sa2a_pool_find(sa2a_context_pool(peer->transport.ctx), id) : NULL;
    if (slab == NULL || slab->size != size)
        return SA2A_FAIL(SA2A_ERR_STATE, "the slab is gone");
    slab->refs++;
    *slab_p = slab;
    return SA2A_OK;
}

static void loopback_destroy(sa2a_transport_base_t *transport)
{
    member_t *member = member_of(transport);
    sa2a_loopback_group_t *group = member->group;
    empty_inbox(member);
    sa2a_task_cancel(&member->delivery);
    for (caller_t *caller; (caller = SA2A_LIST_POP(&member->callers, caller_t, node)) != NULL;)
        sa2a_endpoint_peer_closed(caller->conn.ep);
    if (group != NULL) {
        group->members[sa2a_context_rank(transport->ctx)] = NULL;
        if (--group->n_members == 0)
            free(group);
    }
    free(member);
}

static const sa2a_transport_ops_t loopback_ops = {.name = "loopback",
                                                  .connect = loopback_connect,
                                                  .disconnect = loopback_disconnect,
                                                  .send = loopback_send,
                                                  .export_slab = loopback_export_slab,
                                                  .import_slab = loopback_import_slab,
                                                  .destroy = loopback_destroy};

sa2a_status_t sa2a_loopback_attach(sa2a_context_t *ctx, sa2a_loopback_group_t **group_p,
                                   sa2a_transport_base_t **transport_p)
{
    member_t *member = malloc(sizeof(*member));
    if (member == NULL)
        return SA2A_FAIL_NO_MEMORY("the loopback transport");
    *member = (member_t){.transport = sa2a_transport_base(&loopback_ops, ctx)};
    sa2a_list_init(&member->inbox);
    sa2a_list_init(&member->callers);
    sa2a_task_init(&member->delivery, run_delivery);
    *transport_p = &member->transport;
    if (group_p == NULL)
        return SA2A_OK;

    if (*group_p == NULL)
        *group_p =
            calloc(1, sizeof(**group_p) + (size_t)sa2a_context_size(ctx) * sizeof(member_t *));
    if (*group_p == NULL)
        return SA2A_FAIL_NO_MEMORY("a loopback group");

    member->group = *group_p;
    member->group->members[sa2a_context_rank(ctx)] = member;
    member->group->n_members++;
    return SA2A_OK;
}
