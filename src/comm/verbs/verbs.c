/* The transport's table, and the passes that carry commands to the core and events back. */
#include "comm/verbs/verbs.h"

#include "comm/verbs/channel.h"
#include "util/error.h"

#include <stdio.h>

/* Gives the core all that the channels have for it, and lets it run. Reports nothing. */
static bool run_core(sa2a_verbs_t *verbs)
{
    bool worked = false;
    do {
        SA2A_LIST_FOREACH (sa2a_channel_t, channel, &verbs->woken, node) {
            if (sa2a_channel_feed(channel))
                sa2a_list_remove(&channel->node);
        }
        worked |= sa2a_core_step(&verbs->nic->core, SA2A_CORE_RING_ENTRIES);
    } while (!sa2a_list_empty(&verbs->woken));
    return worked;
}

static bool verbs_poll(sa2a_poller_t *poller)
{
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(poller, sa2a_verbs_t, poller);
    sa2a_core_rings_t *rings = &verbs->nic->rings;
    bool worked = sa2a_handshake_poll(verbs);
    worked |= run_core(verbs);
    if (sa2a_rings_events(rings) == 0)
        return worked;

    while (sa2a_rings_events(rings) > 0 && sa2a_rings_room(rings) > 0) {
        sa2a_core_event_t event = sa2a_rings_take(rings);
        sa2a_channel_handle(verbs->channels[event.conn], &event);
    }
    /* The peers' credits must not wait for another pass, which may never come. */
    run_core(verbs);
    return true;
}

static bool verbs_arm(sa2a_poller_t *poller)
{
    /* Only later completions raise the descriptor, so look once more for earlier ones. */
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(poller, sa2a_verbs_t, poller);
    return ibv_req_notify_cq(verbs->nic->completions, 0) == 0 &&
           ibv_req_notify_cq(verbs->mailbox.arrivals, 0) == 0 && !verbs_poll(poller);
}

static void verbs_woken(sa2a_watch_t *watch)
{
    sa2a_hca_clear_wakeups(&SA2A_CONTAINER_OF(watch, sa2a_verbs_t, watch)->hca);
}

static sa2a_send_result_t verbs_send(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    sa2a_channel_t *channel = sa2a_channel_of(conn);
    sa2a_list_append(&channel->traffic.queued, &packet->node);
    sa2a_channel_wake(channel);
    return SA2A_SEND_PENDING;
}

static void verbs_flush(sa2a_port_t *port)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(port);
    if (sa2a_list_empty(&verbs->woken))
        return;
    run_core(verbs);

    /* Not every event comes of a completion, which would have woken a sleeper. */
    if (sa2a_rings_events(&verbs->nic->rings) > 0)
        sa2a_engine_rouse(port->net->engine);
}

static void verbs_forget_slab(sa2a_port_t *port, sa2a_slab_t *slab)
{
    (void)port;
    sa2a_hca_forget_slab(slab);
}

/* Undoes as much of attaching as was done. */
static void dismantle(sa2a_verbs_t *verbs)
{
    sa2a_nic_destroy(verbs->nic);
    for (uint32_t id = 0; id < verbs->n_channels; id++) {
        sa2a_hca_deregister(&verbs->channels[id]->region);
        free(verbs->channels[id]);
    }
    sa2a_mailbox_close(&verbs->mailbox);
    sa2a_hca_close(&verbs->hca);
    free(verbs);
}

static void verbs_destroy(sa2a_port_t *port)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(port);
    sa2a_list_remove(&verbs->poller.node);
    sa2a_engine_unwatch(port->net->engine, &verbs->watch);
    sa2a_task_cancel(&verbs->retry.task);
    for (uint32_t id = 0; id < verbs->n_channels; id++) {
        if (verbs->channels[id]->state != SA2A_CHANNEL_FREE)
            sa2a_channel_vacate(verbs->channels[id]);
    }
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &port->net->pool.slabs, node)
        sa2a_hca_forget_slab(slab);
    dismantle(verbs);
}

static const sa2a_port_ops_t verbs_ops = {.name = "verbs",
                                          .connect = sa2a_channel_connect,
                                          .disconnect = sa2a_channel_disconnect,
                                          .send = verbs_send,
                                          .flush = verbs_flush,
                                          .forget_slab = verbs_forget_slab,
                                          .destroy = verbs_destroy};

static sa2a_status_t assemble(sa2a_verbs_t *verbs, sa2a_net_t *net)
{
    /* A failed peer's connection may still be closing when its replacement's is made. */
    uint32_t max_conns = 2 * (uint32_t)net->n_ranks;
    sa2a_status_t status = sa2a_hca_open(&verbs->hca, &net->config.params);
    if (status == SA2A_OK)
        status = sa2a_mailbox_open(&verbs->mailbox, &verbs->hca);
    if (status == SA2A_OK)
        status = sa2a_nic_create(&verbs->hca, max_conns, &verbs->nic);
    if (status != SA2A_OK)
        return status;
    verbs->watch = (sa2a_watch_t){verbs->hca.wakeups->fd, verbs_woken};
    return sa2a_engine_watch(net->engine, &verbs->watch);
}

sa2a_status_t sa2a_verbs_attach(sa2a_net_t *net, sa2a_port_t **port_p)
{
    sa2a_verbs_t *verbs = calloc(1, sizeof(*verbs));
    if (verbs == NULL)
        return SA2A_FAIL_NO_MEMORY("the verbs transport");
    sa2a_status_t status = assemble(verbs, net);
    if (status != SA2A_OK) {
        dismantle(verbs);
        return status;
    }

    verbs->port =
        (sa2a_port_t){&verbs_ops, net, &verbs->mailbox.address, sizeof(verbs->mailbox.address)};
    snprintf(verbs->port.detail, sizeof(verbs->port.detail), "%s:%u, GID index %u",
             ibv_get_device_name(verbs->hca.context->device), verbs->hca.port,
             verbs->hca.gid_index);
    verbs->poller = (sa2a_poller_t){.poll = verbs_poll, .arm = verbs_arm};
    sa2a_list_init(&verbs->woken);
    sa2a_handshake_init(verbs);
    sa2a_engine_add_poller(net->engine, &verbs->poller);
    *port_p = &verbs->port;
    return SA2A_OK;
}
