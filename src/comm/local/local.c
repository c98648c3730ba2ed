/* The calling side of a local connection, and the transport table. */
#include "comm/local/local.h"

#include "comm/local/door.h"
#include "util/error.h"

#include <stdlib.h>

typedef struct local {
    sa2a_port_t port;
    sa2a_poller_t poller;
    sa2a_door_t door;
    sa2a_list_t written; /* outlets whose readers may need the bell */
    sa2a_list_t full;    /* those that wait for room */
} local_t;

typedef struct outlet {
    sa2a_local_conn_t base;
    sa2a_watch_t watch;
    sa2a_watch_t process; /* the peer's, since a child of it can keep the socket open */
    bool welcomed;
    sa2a_ring_t ring;
    sa2a_list_t written_node;
    sa2a_list_t full_node;
} outlet_t;

static local_t *local_of(sa2a_port_t *port)
{
    return SA2A_CONTAINER_OF(port, local_t, port);
}

static outlet_t *outlet_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, outlet_t, base.conn);
}

static sa2a_engine_t *engine_of(const outlet_t *outlet)
{
    return outlet->base.conn.port->net->engine;
}

static void hang_up(outlet_t *outlet)
{
    sa2a_local_hang_up(engine_of(outlet), &outlet->watch);
}

/* The socket then gives the peer's last notes, and its end, as if no child held it. */
static void process_ended(sa2a_watch_t *watch)
{
    outlet_t *outlet = SA2A_CONTAINER_OF(watch, outlet_t, process);
    sa2a_local_hang_up(engine_of(outlet), watch);
    if (outlet->watch.fd >= 0)
        sa2a_socket_end(outlet->watch.fd);
}

static void watch_process(outlet_t *outlet)
{
    sa2a_status_t status = sa2a_socket_process(outlet->watch.fd, &outlet->process.fd);
    if (status == SA2A_ERR_PEER)
        process_ended(&outlet->process);
    else if (status == SA2A_OK && sa2a_engine_watch(engine_of(outlet), &outlet->process) != SA2A_OK)
        sa2a_close(&outlet->process.fd);
}

static void take_answer(outlet_t *outlet, const sa2a_note_t *note, int ring_fd)
{
    sa2a_link_t *link = outlet->base.conn.link;
    sa2a_net_t *net = link->net;
    if (note->kind == SA2A_NOTE_WELCOME &&
        sa2a_secret_equal(&note->secret, &net->address->secret)) {
        outlet->welcomed = true;
        if (ring_fd >= 0 && sa2a_ring_map(&outlet->ring, ring_fd) != SA2A_OK)
            sa2a_local_report_no_ring(link);
        sa2a_link_reached(link, outlet->ring.memory ? SA2A_REACH_RECORDS : SA2A_REACH_WATCH);
        return;
    }

    hang_up(outlet);
    if (note->kind == SA2A_NOTE_DECLINE)
        sa2a_link_reached(link, SA2A_REACH_NONE);
    else if (note->kind == SA2A_NOTE_CLOSED)
        sa2a_link_peer_closed(link);
    else
        sa2a_local_report_gone(link); /* a stranger has taken the dead rank's name */
}

static void outlet_ready(sa2a_watch_t *watch)
{
    outlet_t *outlet = SA2A_CONTAINER_OF(watch, outlet_t, watch);
    sa2a_status_t status = SA2A_OK;
    while (status == SA2A_OK && watch->fd >= 0) {
        sa2a_note_t note;
        int fd;
        status = sa2a_socket_receive(watch->fd, &note, &fd);
        if (status == SA2A_OK && !outlet->welcomed)
            take_answer(outlet, &note, fd);
        sa2a_close(&fd);
    }
    if (status == SA2A_END) {
        hang_up(outlet);
        sa2a_local_report_gone(outlet->base.conn.link);
    }
}

static sa2a_status_t dial(outlet_t *outlet, const sa2a_address_t *address)
{
    sa2a_link_t *link = outlet->base.conn.link;
    sa2a_net_t *net = link->net;
    sa2a_status_t status = sa2a_socket_connect(address->door, &outlet->watch.fd);
    if (status == SA2A_ERR_PEER)
        sa2a_link_fail(link, status, "rank %d is gone: it has died or closed", link->peer);
    if (status != SA2A_OK)
        return status;
    if (!sa2a_socket_same_user(outlet->watch.fd))
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "it runs as another user");
    status = sa2a_engine_watch(net->engine, &outlet->watch);
    if (status != SA2A_OK)
        return status;
    watch_process(outlet);

    /* If the listener has hung up already, its reason is waiting to be read. */
    sa2a_note_t knock = {.kind = SA2A_NOTE_KNOCK,
                         .shares = net->config.params.share == SA2A_ON,
                         .number = (uint32_t)net->rank,
                         .incarnation = net->address->incarnation,
                         .secret = address->secret};
    status = sa2a_socket_send(outlet->watch.fd, &knock, -1);
    return status != SA2A_OK && (errno == EPIPE || errno == ECONNRESET) ? SA2A_OK : status;
}

static void local_disconnect(sa2a_conn_t *conn)
{
    outlet_t *outlet = outlet_of(conn);
    if (outlet->base.inlet != NULL)
        sa2a_inlet_close(outlet->base.inlet);
    hang_up(outlet);
    sa2a_local_hang_up(engine_of(outlet), &outlet->process);
    sa2a_list_remove(&outlet->written_node);
    sa2a_list_remove(&outlet->full_node);
    sa2a_ring_unmap(&outlet->ring);
    free(outlet);
}

static sa2a_status_t local_connect(sa2a_port_t *port, sa2a_link_t *link,
                                   const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    outlet_t *outlet = malloc(sizeof(*outlet));
    if (outlet == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    *outlet = (outlet_t){
        .base = {{port, link}}, .watch = {-1, outlet_ready}, .process = {-1, process_ended}};
    sa2a_list_init(&outlet->written_node);
    sa2a_list_init(&outlet->full_node);

    sa2a_status_t status = dial(outlet, address);
    if (status == SA2A_OK)
        *conn_p = &outlet->base.conn;
    else
        local_disconnect(&outlet->base.conn);
    return status;
}

static bool local_has_room(sa2a_conn_t *conn)
{
    outlet_t *outlet = outlet_of(conn);
    if (sa2a_ring_has_room(&outlet->ring))
        return true;

    /* The ring may be full of records that were not worth a bell. */
    local_t *local = local_of(conn->port);
    sa2a_list_enlist(&local->written, &outlet->written_node);
    sa2a_list_enlist(&local->full, &outlet->full_node);
    sa2a_engine_wake(conn->port->net->engine);
    return false;
}

static void local_post(sa2a_conn_t *conn, const sa2a_record_t *record, const void *rest,
                       size_t rest_len)
{
    outlet_t *outlet = outlet_of(conn);
    sa2a_ring_write(&outlet->ring, record, rest, rest_len);
    if (sa2a_record_is_urgent(record))
        sa2a_list_enlist(&local_of(conn->port)->written, &outlet->written_node);
}

static void local_flush(sa2a_port_t *port)
{
    local_t *local = local_of(port);
    if (sa2a_list_empty(&local->written))
        return;

    /* One fence for all rings, so that their stores travel side by side. In an exchange, the peers'
     * records can travel meanwhile too. */
    if (local->written.next != local->written.prev)
        sa2a_door_prefetch(&local->door);
    sa2a_ring_fence();
    for (outlet_t *outlet;
         (outlet = SA2A_LIST_POP(&local->written, outlet_t, written_node)) != NULL;)
        sa2a_local_ring_bell(&outlet->ring, outlet->watch.fd);
}

static sa2a_status_t local_export_slab(sa2a_conn_t *conn, const sa2a_slab_t *slab)
{
    if (slab->fd < 0)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "the system refused a descriptor for it");
    sa2a_note_t note = {.kind = SA2A_NOTE_SLAB, .number = slab->id};
    return sa2a_socket_send(outlet_of(conn)->watch.fd, &note, slab->fd);
}

static sa2a_status_t local_import_slab(sa2a_conn_t *conn, uint32_t id, size_t size,
                                       sa2a_slab_t **slab_p)
{
    sa2a_inlet_t *inlet = outlet_of(conn)->base.inlet;
    int fd = inlet != NULL ? sa2a_inlet_take_slab(inlet, id) : -1;
    if (fd < 0)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "its descriptor did not arrive");
    sa2a_status_t status = sa2a_net_map_slab(conn->port->net, fd, id, size, slab_p);
    sa2a_close(&fd);
    return status;
}

static void local_readmit(sa2a_port_t *port)
{
    sa2a_door_readmit(&local_of(port)->door);
}

static void local_destroy(sa2a_port_t *port)
{
    local_t *local = local_of(port);
    sa2a_list_remove(&local->poller.node);
    sa2a_door_close(&local->door);
    free(local);
}

static bool local_poll(sa2a_poller_t *poller)
{
    local_t *local = SA2A_CONTAINER_OF(poller, local_t, poller);
    bool worked = sa2a_door_poll(&local->door);
    SA2A_LIST_FOREACH (outlet_t, outlet, &local->full, full_node) {
        if (sa2a_ring_has_room(&outlet->ring)) {
            sa2a_ring_set_asleep(&outlet->ring, false);
            sa2a_list_remove(&outlet->full_node);
            sa2a_link_wake(outlet->base.conn.link);
            worked = true;
        }
    }
    return worked;
}

static void set_asleep(local_t *local, bool asleep)
{
    sa2a_door_set_asleep(&local->door, asleep);
    SA2A_LIST_FOREACH (outlet_t, outlet, &local->full, full_node)
        sa2a_ring_set_asleep(&outlet->ring, asleep);
}

static bool local_arm(sa2a_poller_t *poller)
{
    local_t *local = SA2A_CONTAINER_OF(poller, local_t, poller);
    set_asleep(local, true);
    sa2a_ring_fence();
    SA2A_LIST_FOREACH (outlet_t, outlet, &local->full, full_node) {
        if (sa2a_ring_has_room(&outlet->ring))
            return false;
    }
    return !sa2a_door_has_records(&local->door);
}

static void local_disarm(sa2a_poller_t *poller)
{
    set_asleep(SA2A_CONTAINER_OF(poller, local_t, poller), false);
}

static const sa2a_port_ops_t local_ops = {.name = "local",
                                          .connect = local_connect,
                                          .disconnect = local_disconnect,
                                          .has_room = local_has_room,
                                          .post = local_post,
                                          .flush = local_flush,
                                          .export_slab = local_export_slab,
                                          .import_slab = local_import_slab,
                                          .readmit = local_readmit,
                                          .destroy = local_destroy};

sa2a_status_t sa2a_local_attach(sa2a_net_t *net, sa2a_port_t **port_p)
{
    uint64_t host;
    sa2a_status_t status = sa2a_socket_host(&host);
    if (status != SA2A_OK)
        return status;
    local_t *local = malloc(sizeof(*local));
    if (local == NULL)
        return SA2A_FAIL_NO_MEMORY("the local sockets");
    *local = (local_t){.port = {&local_ops, net},
                       .poller = {.poll = local_poll, .arm = local_arm, .disarm = local_disarm}};
    sa2a_list_init(&local->written);
    sa2a_list_init(&local->full);

    status = sa2a_door_open(&local->door, net);
    if (status != SA2A_OK) {
        free(local);
        return status;
    }
    sa2a_engine_add_poller(net->engine, &local->poller);
    net->address->host = host;
    *port_p = &local->port;
    return SA2A_OK;
}
