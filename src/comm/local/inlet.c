#include "comm/local/inlet.h"

#include <stdlib.h>

/* A slab's descriptor, come ahead of the record that offers it. */
typedef struct parcel {
    sa2a_list_t node;
    uint32_t id;
    int fd;
} parcel_t;

void sa2a_local_report_gone(sa2a_link_t *link)
{
    sa2a_link_fail(link, SA2A_ERR_PEER, "rank %d has died, or dropped the connection", link->peer);
}

void sa2a_local_report_no_ring(const sa2a_link_t *link)
{
    sa2a_log(&link->net->config.log, SA2A_LOG_WARN, "no memory is shared with rank %d: %s",
             link->peer, sa2a_last_error()->text);
}

void sa2a_local_hang_up(sa2a_engine_t *engine, sa2a_watch_t *watch)
{
    if (watch->fd < 0)
        return;
    sa2a_engine_unwatch(engine, watch);
    sa2a_socket_end(watch->fd);
    sa2a_close(&watch->fd);
}

static void hang_up(sa2a_inlet_t *inlet)
{
    sa2a_local_hang_up(inlet->net->engine, &inlet->watch);
}

void sa2a_inlet_close(sa2a_inlet_t *inlet)
{
    SA2A_LIST_FOREACH (parcel_t, parcel, &inlet->parcels, node) {
        sa2a_close(&parcel->fd);
        free(parcel);
    }
    hang_up(inlet);
    sa2a_list_remove(&inlet->node);
    sa2a_ring_unmap(&inlet->ring);
    free(inlet);
}

void sa2a_inlet_read_notes(sa2a_inlet_t *inlet)
{
    sa2a_note_t note;
    int fd;
    sa2a_status_t status;
    while ((status = sa2a_socket_receive(inlet->watch.fd, &note, &fd)) == SA2A_OK) {
        parcel_t *parcel = note.kind == SA2A_NOTE_SLAB && fd >= 0 ? malloc(sizeof(*parcel)) : NULL;
        if (parcel != NULL) {
            *parcel = (parcel_t){.id = note.number, .fd = fd};
            sa2a_list_append(&inlet->parcels, &parcel->node);
        } else {
            sa2a_close(&fd);
        }
    }
    if (status == SA2A_END) {
        hang_up(inlet);
        sa2a_local_report_gone(inlet->link);
    }
}

int sa2a_inlet_take_slab(sa2a_inlet_t *inlet, uint32_t id)
{
    if (inlet->watch.fd >= 0)
        sa2a_inlet_read_notes(inlet);
    SA2A_LIST_FOREACH (parcel_t, parcel, &inlet->parcels, node) {
        if (parcel->id == id) {
            int fd = parcel->fd;
            sa2a_list_remove(&parcel->node);
            free(parcel);
            return fd;
        }
    }
    return -1;
}

void sa2a_inlet_read_ring(sa2a_inlet_t *inlet, const uint8_t *head, size_t len)
{
    bool made_room = false;
    for (int i = 0; i < SA2A_RING_SLOTS && head != NULL; i++) {
        sa2a_ring_prefetch_following(&inlet->ring);
        sa2a_link_arrive(inlet->link, head, len, 0);
        made_room |= sa2a_ring_advance(&inlet->ring);
        head = sa2a_ring_peek(&inlet->ring, &len);
    }
    if (!made_room)
        return;
    sa2a_ring_fence();
    sa2a_local_ring_bell(&inlet->ring, inlet->watch.fd);
}
