/* The card as DOCA presents it, with the link core on its DPA: the table, and connections. */
#include "comm/verbs/doca/host.h"

#include "util/error.h"

#include <stdlib.h>
#include <string.h>

static void disconnect(struct doca_rdma_connection **connection_p)
{
    if (*connection_p != NULL)
        doca_rdma_connection_disconnect(*connection_p);
    *connection_p = NULL;
}

/* After a failure too, disconnect. */
static bool export_connection(sa2a_doca_t *doca, sa2a_ticket_t *own,
                              struct doca_rdma_connection **connection_p, uint32_t *id_p)
{
    const void *blob;
    size_t len;
    if (!SA2A_DOCA(doca_rdma_export, doca->rdma, &blob, &len, connection_p) ||
        !sa2a_doca_blob_fits("doca_rdma_export", len) ||
        !SA2A_DOCA(doca_rdma_connection_get_id, *connection_p, id_p))
        return false;
    memcpy(own->blob, blob, len);
    own->blob_len = (uint32_t)len;
    if (*id_p >= SA2A_DPA_NO_ID)
        sa2a_error_raise(SA2A_ERR_UNSUPPORTED, -1, "the DPA's connection id %u is too high", *id_p);
    return *id_p < SA2A_DPA_NO_ID;
}

static void tell_thread(sa2a_doca_t *doca, uint32_t conn, uint32_t id)
{
    sa2a_mark_set(&doca->window.conn_of[id], conn);
    sa2a_mark_set(&doca->window.id_of[conn], id);
}

static sa2a_status_t add_pair(sa2a_card_t *card, uint32_t conn, sa2a_ticket_t *own)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    uint32_t id;
    for (;;) {
        if (!export_connection(doca, own, &doca->connections[conn], &id)) {
            disconnect(&doca->connections[conn]);
            return sa2a_doca_status(false);
        }
        uint32_t owner = sa2a_mark_get(&doca->window.conn_of[id]);
        if (owner == SA2A_DPA_NO_ID)
            break;

        /* A stopped connection had this id, and completions of its own may still bear it. It keeps
         * the new one, unused, until the core has seen the last of those. */
        doca->connections[owner] = doca->connections[conn];
        doca->connections[conn] = NULL;
    }
    tell_thread(doca, conn, id);
    return SA2A_OK;
}

/* Spares are made before any other connection, so no completion bears their ids. */
static sa2a_status_t add_spare(sa2a_card_t *card, uint32_t peer, sa2a_ticket_t *own)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    sa2a_doca_spare_t *spare = &doca->spares[peer];
    return sa2a_doca_status(export_connection(doca, own, &spare->connection, &spare->id));
}

static bool take_spare(sa2a_card_t *card, uint32_t peer, uint32_t conn)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    sa2a_doca_spare_t *spare = &doca->spares[peer];
    if (spare->connection == NULL)
        return false;
    doca->connections[conn] = spare->connection;
    spare->connection = NULL;
    tell_thread(doca, conn, spare->id);
    return true;
}

static sa2a_status_t join_pair(sa2a_card_t *card, uint32_t conn, const sa2a_route_t *route,
                               const sa2a_ticket_t *peer, uint64_t seed)
{
    (void)route; /* the blob has its own */
    (void)seed;
    sa2a_doca_t *doca = sa2a_doca_of(card);
    return sa2a_doca_status(SA2A_DOCA(doca_rdma_connect, doca->rdma, peer->blob, peer->blob_len,
                                      doca->connections[conn]));
}

static void stop_pair(sa2a_card_t *card, uint32_t conn)
{
    /* The thread must have stopped posting to it before it goes. */
    sa2a_doca_t *doca = sa2a_doca_of(card);
    sa2a_mark_set(&doca->window.id_of[conn], SA2A_DPA_NO_ID);
    sa2a_doca_catch_up(card);
    disconnect(&doca->connections[conn]);
}

static void remove_pair(sa2a_card_t *card, uint32_t conn)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    disconnect(&doca->connections[conn]);
    for (uint32_t id = 0; id < SA2A_DPA_NO_ID; id++) {
        if (sa2a_mark_get(&doca->window.conn_of[id]) == conn)
            sa2a_mark_set(&doca->window.conn_of[id], SA2A_DPA_NO_ID);
    }
}

static const char *explain(uint32_t code)
{
    return code == SA2A_DPA_SEND_FAILED ? "a send failed on the DPA"
                                        : "a receive failed on the DPA";
}

static void destroy(sa2a_card_t *card)
{
    sa2a_doca_t *doca = sa2a_doca_of(card);
    for (size_t peer = 0; peer < SA2A_MAX_SPARES; peer++)
        disconnect(&doca->spares[peer].connection);
    sa2a_doca_tear_down(doca);
    free(doca);
}

sa2a_status_t sa2a_doca_create(sa2a_hca_t *hca, uint32_t max_conns, sa2a_card_t **card_p)
{
    static const sa2a_card_ops_t ops = {.add_pair = add_pair,
                                        .add_spare = add_spare,
                                        .take_spare = take_spare,
                                        .join_pair = join_pair,
                                        .stop_pair = stop_pair,
                                        .remove_pair = remove_pair,
                                        .enrol = sa2a_doca_enrol,
                                        .import = sa2a_doca_import,
                                        .release = sa2a_doca_release,
                                        .run = sa2a_doca_run,
                                        .arm = sa2a_doca_arm,
                                        .catch_up = sa2a_doca_catch_up,
                                        .check = sa2a_doca_check,
                                        .explain = explain,
                                        .destroy = destroy};
    sa2a_doca_t *doca = aligned_alloc(_Alignof(sa2a_doca_t), sizeof(*doca));
    if (doca == NULL)
        return SA2A_FAIL_NO_MEMORY("the DPA's rings");
    memset(doca, 0, sizeof(*doca));
    doca->card = (sa2a_card_t){.ops = &ops, .rings = &doca->window.rings};
    doca->hca = hca;
    if (!sa2a_doca_set_up(doca, max_conns)) {
        destroy(&doca->card);
        return sa2a_doca_status(false);
    }
    doca->card.fd = doca->news.fd;
    *card_p = &doca->card;
    return SA2A_OK;
}
