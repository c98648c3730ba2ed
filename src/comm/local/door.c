#include "comm/local/door.h"

#include "comm/internal.h"
#include "util/error.h"

#include <fcntl.h>
#include <stdlib.h>

/* Tells a caller that it will get no ring, but should not take this rank for dead. */
static void decline(sa2a_net_t *net, int fd)
{
    sa2a_socket_send(fd, &(sa2a_note_t){.kind = SA2A_NOTE_DECLINE}, -1);
    if (!net->closing)
        sa2a_liveness_stay_awake(net);
}

/* This ends the caller's link at once, so it is not for one that may have records on the way. */
static void say_closed(const sa2a_inlet_t *inlet)
{
    sa2a_socket_send(inlet->watch.fd, &(sa2a_note_t){.kind = SA2A_NOTE_CLOSED}, -1);
}

static sa2a_status_t welcome(sa2a_inlet_t *inlet, sa2a_link_t *link)
{
    sa2a_net_t *net = link->net;
    int ring_fd = -1;
    if (inlet->knock.shares && net->config.params.share == SA2A_ON &&
        sa2a_ring_create(&inlet->ring, &ring_fd) != SA2A_OK)
        sa2a_local_report_no_ring(link);

    sa2a_note_t note = {.kind = SA2A_NOTE_WELCOME, .secret = net->addresses[link->peer]->secret};
    sa2a_status_t status = sa2a_socket_send(inlet->watch.fd, &note, ring_fd);
    sa2a_close(&ring_fd);
    if (status != SA2A_OK)
        return status;

    inlet->link = link;
    SA2A_CONTAINER_OF(link->local, sa2a_local_conn_t, conn)->inlet = inlet;
    sa2a_list_remove(&inlet->node);
    if (inlet->ring.memory != NULL)
        sa2a_list_append(&inlet->door->readers, &inlet->node);
    sa2a_engine_wake(net->engine);
    return SA2A_OK;
}

/* Admits a visitor that has knocked, sends it away, or leaves it to wait for its address. */
static void consider(sa2a_inlet_t *inlet)
{
    sa2a_net_t *net = inlet->net;
    sa2a_link_t *link = NULL;
    sa2a_status_t status =
        sa2a_net_admit(net, inlet->knock.number, inlet->knock.incarnation, &link);
    if (status == SA2A_AGAIN)
        return;
    if (status == SA2A_OK && link->local != NULL && link->peer != net->rank &&
        SA2A_CONTAINER_OF(link->local, sa2a_local_conn_t, conn)->inlet == NULL &&
        welcome(inlet, link) == SA2A_OK)
        return;

    /* A rank that was declared failed gets no answer, and so fails the link in turn. */
    if (status != SA2A_ERR_STATE)
        decline(net, inlet->watch.fd);
    else if (net->closing)
        say_closed(inlet);
    sa2a_inlet_close(inlet);
}

static void read_visitor(sa2a_inlet_t *inlet)
{
    sa2a_note_t note;
    int fd;
    sa2a_status_t status = sa2a_socket_receive(inlet->watch.fd, &note, &fd);
    sa2a_close(&fd);
    if (status == SA2A_AGAIN)
        return;
    if (status == SA2A_OK && note.kind == SA2A_NOTE_KNOCK && inlet->knock.kind == 0 &&
        sa2a_secret_equal(&note.secret, &inlet->net->address->secret)) {
        inlet->knock = note;
        consider(inlet);
    } else {
        sa2a_inlet_close(inlet);
    }
}

static void inlet_ready(sa2a_watch_t *watch)
{
    sa2a_inlet_t *inlet = SA2A_CONTAINER_OF(watch, sa2a_inlet_t, watch);
    if (inlet->link == NULL)
        read_visitor(inlet);
    else
        sa2a_inlet_read_notes(inlet);
}

/* Takes `fd`. */
static void receive_visitor(sa2a_door_t *door, int fd)
{
    bool fit = door->spare_fd >= 0 && sa2a_socket_same_user(fd);
    sa2a_inlet_t *inlet = fit ? malloc(sizeof(*inlet)) : NULL;
    if (inlet != NULL) {
        *inlet = (sa2a_inlet_t){.net = door->net, .door = door, .watch = {fd, inlet_ready}};
        sa2a_list_init(&inlet->parcels);
        if (sa2a_engine_watch(door->net->engine, &inlet->watch) == SA2A_OK) {
            sa2a_list_append(&door->visitors, &inlet->node);
            read_visitor(inlet);
            return;
        }
    }
    decline(door->net, fd);
    sa2a_close(&fd);
    free(inlet);
}

static void keep_spare_fd(sa2a_door_t *door)
{
    if (door->spare_fd < 0)
        door->spare_fd = fcntl(door->net->engine->wake_fd, F_DUPFD_CLOEXEC, 0);
}

static void listener_ready(sa2a_watch_t *watch)
{
    sa2a_door_t *door = SA2A_CONTAINER_OF(watch, sa2a_door_t, listener);
    int fd;
    do {
        keep_spare_fd(door);
        fd = sa2a_socket_accept(watch->fd);
        if (fd < 0 && (errno == EMFILE || errno == ENFILE)) {
            sa2a_close(&door->spare_fd);
            fd = sa2a_socket_accept(watch->fd);
        }
        if (fd >= 0)
            receive_visitor(door, fd);
    } while (fd >= 0);

    /* Callers that can never be accepted would wait for ever, and keep this rank from sleeping. */
    if (errno != EAGAIN && errno != ENOMEM && errno != ECONNABORTED && !door->net->closing) {
        sa2a_error_raise_errno(SA2A_ERR_SYSTEM, errno, "accept4");
        sa2a_log(&door->net->config.log, SA2A_LOG_ERROR,
                 "ranks that have yet to connect will take rank %d for failed: %s", door->net->rank,
                 sa2a_last_error()->text);
        sa2a_local_hang_up(door->net->engine, watch);
    }
    keep_spare_fd(door);
}

sa2a_status_t sa2a_door_open(sa2a_door_t *door, sa2a_net_t *net)
{
    *door = (sa2a_door_t){.net = net, .listener = {-1, listener_ready}, .spare_fd = -1};
    sa2a_list_init(&door->visitors);
    sa2a_list_init(&door->readers);
    sa2a_status_t status = sa2a_socket_listen(net->address->door, &door->listener.fd);
    if (status == SA2A_OK)
        status = sa2a_engine_watch(net->engine, &door->listener);
    if (status == SA2A_OK)
        keep_spare_fd(door);
    else
        sa2a_close(&door->listener.fd);
    return status;
}

void sa2a_door_close(sa2a_door_t *door)
{
    /* First, so that nobody can call after the last caller has been answered. */
    sa2a_socket_end(door->listener.fd);
    listener_ready(&door->listener);
    SA2A_LIST_FOREACH (sa2a_inlet_t, inlet, &door->visitors, node) {
        say_closed(inlet);
        sa2a_inlet_close(inlet);
    }
    sa2a_local_hang_up(door->net->engine, &door->listener);
    sa2a_close(&door->spare_fd);
}

void sa2a_door_readmit(sa2a_door_t *door)
{
    SA2A_LIST_FOREACH (sa2a_inlet_t, inlet, &door->visitors, node) {
        if (inlet->knock.kind != 0)
            consider(inlet);
    }
}

bool sa2a_door_poll(sa2a_door_t *door)
{
    bool worked = false;
    SA2A_LIST_FOREACH (sa2a_inlet_t, inlet, &door->readers, node) {
        size_t len;
        const uint8_t *head = sa2a_ring_peek(&inlet->ring, &len);
        if (head != NULL) {
            sa2a_inlet_read_ring(inlet, head, len);
            worked = true;
        }
    }
    return worked;
}

void sa2a_door_prefetch(sa2a_door_t *door)
{
    SA2A_LIST_FOREACH (sa2a_inlet_t, inlet, &door->readers, node)
        sa2a_ring_prefetch(&inlet->ring);
}

void sa2a_door_set_asleep(sa2a_door_t *door, bool asleep)
{
    SA2A_LIST_FOREACH (sa2a_inlet_t, inlet, &door->readers, node)
        sa2a_ring_set_asleep(&inlet->ring, asleep);
}

bool sa2a_door_has_records(sa2a_door_t *door)
{
    SA2A_LIST_FOREACH (sa2a_inlet_t, inlet, &door->readers, node) {
        size_t len;
        if (sa2a_ring_peek(&inlet->ring, &len) != NULL)
            return true;
    }
    return false;
}
