/* The transport's table, and the passes that carry commands to the core and events back. */
#include "comm/verbs/verbs.h"

#include "comm/verbs/channel.h"
#include "util/error.h"

#include <stdio.h>

#define CHECKUP_NS (250 * SA2A_NS_PER_MS)

/* Gives the core what the channels have for it, and lets it run. Reports nothing. A core on the
 * card makes room in its own time, and what did not fit then waits for a later pass. */
static bool run_core(sa2a_verbs_t *verbs)
{
    bool worked = false, ran;
    do {
        SA2A_LIST_FOREACH (sa2a_channel_t, channel, &verbs->woken, node) {
            if (sa2a_channel_feed(channel))
                sa2a_list_remove(&channel->node);
        }
        ran = verbs->card->ops->run(verbs->card);
        worked |= ran;
    } while (ran && !sa2a_list_empty(&verbs->woken));
    return worked;
}

/* An event may need a command in answer. */
static bool can_take_event(const sa2a_core_rings_t *rings)
{
    return sa2a_rings_events(rings) > 0 && sa2a_rings_room(rings) > 0;
}

static bool verbs_poll(sa2a_poller_t *poller)
{
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(poller, sa2a_verbs_t, poller);
    sa2a_core_rings_t *rings = verbs->card->rings;
    bool worked = run_core(verbs);
    if (!can_take_event(rings))
        return worked;

    while (can_take_event(rings)) {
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
    return verbs->card->ops->arm(verbs->card) && !verbs_poll(poller);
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
    if (sa2a_rings_events(verbs->card->rings) > 0)
        sa2a_engine_rouse(port->net->engine);
}

static void verbs_catch_up(sa2a_port_t *port)
{
    sa2a_card_t *card = sa2a_verbs_of(port)->card;
    if (card->ops->catch_up != NULL)
        card->ops->catch_up(card);
}

/* A core that has crashed raises nothing, so it has to be asked. */
static void check_up(sa2a_task_t *task)
{
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(task, sa2a_verbs_t, checkup.task);
    bool crashed = verbs->card->ops->check(verbs->card) != SA2A_OK;
    for (uint32_t id = 0; crashed && id < verbs->n_channels; id++) {
        if (sa2a_channel_live(verbs->channels[id]))
            sa2a_channel_fail(verbs->channels[id]);
    }
    sa2a_engine_start_timer(verbs->port.net->engine, &verbs->checkup, CHECKUP_NS);
}

static void verbs_forget_slab(sa2a_port_t *port, sa2a_slab_t *slab)
{
    (void)port;
    sa2a_region_forget_slab(slab);
}

/* Undoes as much of attaching as was done. */
static void dismantle(sa2a_verbs_t *verbs)
{
    for (uint32_t id = 0; id < verbs->n_channels; id++) {
        sa2a_region_release(&verbs->channels[id]->region);
        free(verbs->channels[id]);
    }
    if (verbs->card != NULL)
        verbs->card->ops->destroy(verbs->card);
    sa2a_mailbox_close(&verbs->mailbox);
    sa2a_hca_close(&verbs->hca);
    free(verbs);
}

static void verbs_destroy(sa2a_port_t *port)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(port);
    sa2a_list_remove(&verbs->poller.node);
    sa2a_engine_unwatch(port->net->engine, &verbs->mailbox_watch);
    sa2a_engine_unwatch(port->net->engine, &verbs->card_watch);
    sa2a_task_cancel(&verbs->retry.task);
    sa2a_task_cancel(&verbs->checkup.task);
    for (uint32_t id = 0; id < verbs->n_channels; id++) {
        if (verbs->channels[id]->state != SA2A_CHANNEL_FREE)
            sa2a_channel_vacate(verbs->channels[id]);
    }
    SA2A_LIST_FOREACH (sa2a_slab_t, slab, &port->net->pool.slabs, node)
        sa2a_region_forget_slab(slab);
    dismantle(verbs);
}

static const sa2a_port_ops_t verbs_ops = {.name = "verbs",
                                          .connect = sa2a_channel_connect,
                                          .disconnect = sa2a_channel_disconnect,
                                          .send = verbs_send,
                                          .flush = verbs_flush,
                                          .catch_up = verbs_catch_up,
                                          .forget_slab = verbs_forget_slab,
                                          .destroy = verbs_destroy};

static sa2a_status_t watch(sa2a_verbs_t *verbs, sa2a_engine_t *engine)
{
    sa2a_handshake_init(verbs);
    verbs->card_watch = (sa2a_watch_t){verbs->card->fd, NULL};
    sa2a_status_t status = sa2a_engine_watch(engine, &verbs->mailbox_watch);
    if (status == SA2A_OK && (status = sa2a_engine_watch(engine, &verbs->card_watch)) != SA2A_OK)
        sa2a_engine_unwatch(engine, &verbs->mailbox_watch);
    return status;
}

/* Fills the address's tickets, unless the card would be left with no room for replacements. */
static sa2a_status_t add_spares(sa2a_verbs_t *verbs, const sa2a_net_t *net)
{
    sa2a_card_t *card = verbs->card;
    if (2 * (uint32_t)(net->n_ranks - 1) > card->max_conns)
        verbs->n_tickets = 0;
    sa2a_status_t status = SA2A_OK;
    for (uint32_t peer = 0; peer < verbs->n_tickets && status == SA2A_OK; peer++) {
        if (peer != (uint32_t)net->rank)
            status = card->ops->add_spare(card, peer, &verbs->tickets[peer]);
    }
    return status;
}

static sa2a_status_t assemble(sa2a_verbs_t *verbs, sa2a_net_t *net,
                              sa2a_card_create_fn *create_card)
{
    /* A failed peer's connection may still be closing when its replacement's is made. */
    uint32_t max_conns = 2 * (uint32_t)net->n_ranks;
    sa2a_status_t status = sa2a_hca_open(&verbs->hca, &net->config);
    if (status == SA2A_OK)
        status = sa2a_mailbox_open(&verbs->mailbox, &verbs->hca);
    if (status == SA2A_OK)
        status = create_card(&verbs->hca, max_conns, &verbs->card);
    if (status == SA2A_OK)
        status = add_spares(verbs, net);
    return status == SA2A_OK ? watch(verbs, net->engine) : status;
}

sa2a_status_t sa2a_verbs_attach(sa2a_net_t *net, sa2a_card_create_fn *create_card,
                                sa2a_port_t **port_p)
{
    bool on_dpa = net->config.params.progress == SA2A_PROGRESS_DPA;
    uint32_t n_tickets = on_dpa && net->n_ranks <= SA2A_MAX_SPARES ? (uint32_t)net->n_ranks : 0;
    sa2a_verbs_t *verbs = calloc(1, sizeof(*verbs) + n_tickets * sizeof(sa2a_ticket_t));
    if (verbs == NULL)
        return SA2A_FAIL_NO_MEMORY("the verbs transport");
    verbs->n_tickets = n_tickets;
    sa2a_status_t status = assemble(verbs, net, create_card);
    if (status != SA2A_OK) {
        dismantle(verbs);
        return status;
    }

    verbs->address = (sa2a_verbs_address_t){verbs->mailbox.address, on_dpa};
    verbs->port =
        (sa2a_port_t){&verbs_ops, net, &verbs->address, sa2a_verbs_address_len(verbs->n_tickets)};
    snprintf(verbs->port.detail, sizeof(verbs->port.detail), "%s:%u, GID index %u%s",
             verbs->hca.name, verbs->hca.port, verbs->hca.gid_index, on_dpa ? ", on the DPA" : "");
    verbs->poller = (sa2a_poller_t){.poll = verbs_poll, .arm = verbs_arm};
    sa2a_list_init(&verbs->woken);
    sa2a_task_init(&verbs->checkup.task, check_up);
    if (verbs->card->ops->check != NULL)
        sa2a_engine_start_timer(net->engine, &verbs->checkup, CHECKUP_NS);
    sa2a_engine_add_poller(net->engine, &verbs->poller);
    *port_p = &verbs->port;
    return SA2A_OK;
}
