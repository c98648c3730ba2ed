/* A channel's life, from the link's first need of it until the core has let go of it. */
#include "comm/verbs/channel.h"

#include "util/error.h"

static sa2a_status_t add_channel(sa2a_verbs_t *verbs)
{
    if (verbs->n_channels == verbs->card->max_conns)
        return SA2A_FAIL(SA2A_ERR_SYSTEM,
                         "verbs can connect a rank to %u others: for more, set SA2A_TRANSPORT=ucx",
                         verbs->card->max_conns);
    sa2a_channel_t *channel = calloc(1, sizeof(*channel));
    if (channel == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    sa2a_status_t status = sa2a_region_enrol(verbs->card, &channel->slots, sizeof(channel->slots),
                                             SA2A_ACCESS_RECEIVE, &channel->region);
    if (status != SA2A_OK) {
        free(channel);
        return status;
    }
    channel->id = (uint16_t)verbs->n_channels;
    sa2a_list_init(&channel->node);
    verbs->channels[verbs->n_channels++] = channel;
    return SA2A_OK;
}

static sa2a_status_t find_free_channel(sa2a_verbs_t *verbs, sa2a_channel_t **channel_p)
{
    uint32_t id = 0;
    while (id < verbs->n_channels && verbs->channels[id]->state != SA2A_CHANNEL_FREE)
        id++;
    sa2a_status_t status = id < verbs->n_channels ? SA2A_OK : add_channel(verbs);
    if (status == SA2A_OK)
        *channel_p = verbs->channels[id];
    return status;
}

static sa2a_status_t get_pair(sa2a_verbs_t *verbs, uint32_t peer, uint32_t conn, sa2a_ticket_t *own)
{
    sa2a_card_t *card = verbs->card;
    if (peer < verbs->n_tickets && card->ops->take_spare(card, peer, conn))
        return SA2A_OK;
    return card->ops->add_pair(card, conn, own);
}

sa2a_status_t sa2a_channel_connect(sa2a_port_t *port, sa2a_link_t *link,
                                   const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(port);
    sa2a_handshake_t handshake = {.incarnation = address->incarnation};
    sa2a_channel_t *channel;
    sa2a_status_t status = sa2a_handshake_parse(verbs, address, &handshake.peer);
    if (status != SA2A_OK || (status = find_free_channel(verbs, &channel)) != SA2A_OK ||
        (status = get_pair(verbs, (uint32_t)link->peer, channel->id, &handshake.ticket)) != SA2A_OK)
        return status;

    channel->conn = (sa2a_conn_t){port, link};
    channel->state = SA2A_CHANNEL_GREETING;
    channel->open_due = true;
    channel->handshake = handshake;
    sa2a_list_init(&channel->handshake.node);
    sa2a_traffic_init(&channel->traffic);
    sa2a_channel_wake(channel);
    sa2a_engine_rouse(port->net->engine);
    *conn_p = &channel->conn;
    return SA2A_OK;
}

void sa2a_channel_disconnect(sa2a_conn_t *conn)
{
    sa2a_channel_t *channel = sa2a_channel_of(conn);
    sa2a_card_t *card = sa2a_card_of(channel);
    card->ops->stop_pair(card, channel->id);
    sa2a_handshake_hang_up(channel);
    channel->state = SA2A_CHANNEL_CLOSING;
    channel->open_due = false;
    channel->close_due = true;
    sa2a_channel_wake(channel);
    sa2a_engine_rouse(conn->port->net->engine);
}

void sa2a_channel_vacate(sa2a_channel_t *channel)
{
    sa2a_card_t *card = sa2a_card_of(channel);
    card->ops->remove_pair(card, channel->id);
    sa2a_traffic_abandon(&channel->traffic);
    sa2a_list_remove(&channel->node);
    channel->state = SA2A_CHANNEL_FREE;
}

void sa2a_channel_fail(sa2a_channel_t *channel)
{
    sa2a_link_t *link = channel->conn.link;
    const sa2a_error_t *error = sa2a_last_error();
    channel->state = SA2A_CHANNEL_FAILED;
    sa2a_link_fail(link, error->status, "rank %d cannot reach rank %d: %s", link->net->rank,
                   link->peer, error->text);
}

bool sa2a_channel_feed(sa2a_channel_t *channel)
{
    sa2a_core_rings_t *rings = sa2a_card_of(channel)->rings;
    while (sa2a_rings_room(rings) >= 2) {
        if (channel->open_due || channel->close_due) {
            sa2a_core_command_t command = {
                .op = channel->open_due ? SA2A_CORE_OPEN : SA2A_CORE_CLOSE,
                .conn = channel->id,
                .local = {(uintptr_t)channel->slots.in, channel->region->lkey}};
            sa2a_rings_submit(rings, &command);
            channel->open_due = channel->close_due = false;
        } else if (channel->state != SA2A_CHANNEL_OPEN || !sa2a_traffic_submit(channel)) {
            return true;
        }
    }
    return false;
}

static void reject(sa2a_channel_t *channel, const char *fault)
{
    channel->state = SA2A_CHANNEL_FAILED;
    sa2a_link_reject(channel->conn.link, fault);
}

static void receive(sa2a_channel_t *channel, uint32_t slot, uint32_t len)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(channel->conn.port);
    const uint8_t *message =
        verbs->channels[slot / SA2A_CORE_WINDOW]->slots.in[slot % SA2A_CORE_WINDOW];
    const char *fault =
        sa2a_channel_live(channel) ? sa2a_traffic_receive(channel, message, len) : NULL;
    if (fault != NULL)
        reject(channel, fault);
    sa2a_core_command_t release = {.op = SA2A_CORE_RELEASE, .conn = channel->id, .operand = slot};
    sa2a_rings_submit(verbs->card->rings, &release);
}

static void report_fault(sa2a_channel_t *channel, sa2a_core_fault_t fault, uint32_t code)
{
    sa2a_link_t *link = channel->conn.link;
    assert(fault != SA2A_CORE_FAULT_HOST);
    if (fault == SA2A_CORE_FAULT_PEER) {
        reject(channel, "a message out of sequence, too long or beyond its credit");
    } else if (fault == SA2A_CORE_FAULT_POST) {
        sa2a_hca_fail(&sa2a_verbs_of(channel->conn.port)->hca, "posting", (int)code);
        sa2a_channel_fail(channel);
    } else {
        channel->state = SA2A_CHANNEL_FAILED;
        sa2a_link_fail(link, SA2A_ERR_PEER, "rank %d has died, or cannot be reached: %s",
                       link->peer, sa2a_card_of(channel)->ops->explain(code));
    }
}

void sa2a_channel_handle(sa2a_channel_t *channel, const sa2a_core_event_t *event)
{
    sa2a_channel_wake(channel);
    if (event->news == SA2A_CORE_RECEIVED)
        receive(channel, event->value, event->extra);
    else if (event->news == SA2A_CORE_DONE)
        sa2a_traffic_finish(&channel->traffic, event->value, NULL);
    else if (event->news == SA2A_CORE_CLOSED)
        sa2a_channel_vacate(channel);
    else if (event->news == SA2A_CORE_OPENED && sa2a_channel_live(channel))
        sa2a_handshake_begin(channel);
    else if (event->news == SA2A_CORE_FAILED && sa2a_channel_live(channel))
        report_fault(channel, (sa2a_core_fault_t)event->value, event->extra);
}
