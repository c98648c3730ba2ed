/* Setting a connection up, and ending it, with notes that may be lost or repeated.
 *
 * Both ends do the same, so it does not matter who begins. Each repeats a greeting with its ticket
 * until it hears that the other is ready, and answers every greeting that asks.
 * On the DPA, a greeting with an empty ticket means the one in its sender's address.
 * It never gives up: a silent peer may only be computing, and the link knows how to tell. */
#include "comm/verbs/channel.h"

#include "util/error.h"

#include <string.h>

#define FIRST_RETRY_NS (10 * SA2A_NS_PER_MS)
#define LAST_RETRY_NS (250 * SA2A_NS_PER_MS)

enum {
    NOTE_READY = 1 << 0,   /* the sender can receive on the connection */
    NOTE_ASKING = 1 << 1,  /* it has not heard that of the other end */
    NOTE_HANG_UP = 1 << 2, /* it has dropped the connection, or will make none */
    NOTE_CLOSING = 1 << 3  /* because its communicator is closing */
};

/* Copies out the ticket that `address` has for `rank`. False if it has none that is whole. */
static bool read_ticket(const sa2a_address_t *address, uint32_t rank, sa2a_ticket_t *ticket)
{
    if (address->transport_len < sa2a_verbs_address_len(rank + 1))
        return false;
    memcpy(ticket, address->transport_address + sa2a_verbs_address_len(rank), sizeof(*ticket));
    return ticket->blob_len > 0 && ticket->blob_len <= SA2A_BLOB_MAX;
}

static bool has_every_ticket(const sa2a_address_t *address)
{
    sa2a_ticket_t ticket;
    bool whole = address->transport_len == sa2a_verbs_address_len(address->n_ranks);
    for (uint32_t rank = 0; whole && rank < address->n_ranks; rank++)
        whole = rank == address->rank || read_ticket(address, rank, &ticket);
    return whole;
}

sa2a_status_t sa2a_handshake_parse(const sa2a_verbs_t *verbs, const sa2a_address_t *address,
                                   sa2a_mailbox_address_t *peer_p)
{
    sa2a_verbs_address_t peer = {0};
    memcpy(&peer, address->transport_address, sa2a_min(address->transport_len, sizeof(peer)));
    if (address->transport_len != sizeof(peer) && !(peer.on_dpa && has_every_ticket(address)))
        return SA2A_FAIL(SA2A_ERR_INVALID, "its address is not one of verbs");
    if (peer.on_dpa != verbs->address.on_dpa)
        return SA2A_FAIL(SA2A_ERR_MISMATCH, "only one of them uses the DPA (SA2A_PROGRESS=dpa)");
    *peer_p = peer.mailbox;
    return SA2A_OK;
}

static sa2a_status_t send_note(sa2a_verbs_t *verbs, const sa2a_handshake_t *handshake,
                               uint32_t flags)
{
    const sa2a_net_t *net = verbs->port.net;
    sa2a_note_t note = {.from = net->address->incarnation,
                        .to = handshake->incarnation,
                        .rank = (uint32_t)net->rank,
                        .flags = flags | (net->closing ? NOTE_CLOSING : 0),
                        .ticket = handshake->ticket};
    return sa2a_mailbox_send(&verbs->mailbox, &handshake->peer, &note);
}

static void greet(sa2a_channel_t *channel)
{
    uint32_t flags = (channel->handshake.joined ? NOTE_READY : 0) |
                     (channel->state == SA2A_CHANNEL_GREETING ? NOTE_ASKING : 0);
    if (send_note(sa2a_verbs_of(channel->conn.port), &channel->handshake, flags) != SA2A_OK)
        sa2a_channel_fail(channel);
}

static void warn_of_silence(const sa2a_channel_t *channel)
{
    const sa2a_net_t *net = channel->conn.port->net;
    uint64_t waited_ns = channel->handshake.waited_ns;
    uint64_t limit_ns = sa2a_net_peer_timeout_ns(net);
    if (waited_ns >= limit_ns && waited_ns - FIRST_RETRY_NS < limit_ns)
        sa2a_log(&net->config.log, SA2A_LOG_WARN,
                 "rank %d does not answer rank %d over verbs; unless it is computing, check that "
                 "SA2A_VERBS_DEVICE and SA2A_VERBS_GID_INDEX put both on one network",
                 channel->conn.link->peer, net->rank);
}

static void retry(sa2a_task_t *task)
{
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(task, sa2a_verbs_t, retry.task);
    SA2A_LIST_FOREACH (sa2a_channel_t, channel, &verbs->greeting, handshake.node) {
        sa2a_handshake_t *handshake = &channel->handshake;
        handshake->waited_ns += FIRST_RETRY_NS;
        if (channel->state != SA2A_CHANNEL_GREETING) {
            sa2a_list_remove(&handshake->node);
            continue;
        }
        warn_of_silence(channel);
        if (handshake->waited_ns >= handshake->retry_at_ns) {
            handshake->retry_at_ns =
                handshake->waited_ns + sa2a_min(handshake->waited_ns, LAST_RETRY_NS);
            greet(channel);
        }
    }
    if (!sa2a_list_empty(&verbs->greeting))
        sa2a_engine_start_timer(verbs->port.net->engine, &verbs->retry, FIRST_RETRY_NS);
}

void sa2a_handshake_begin(sa2a_channel_t *channel)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(channel->conn.port);
    channel->handshake.stocked = true;
    sa2a_list_append(&verbs->greeting, &channel->handshake.node);
    if (sa2a_list_empty(&verbs->retry.task.node))
        sa2a_engine_start_timer(verbs->port.net->engine, &verbs->retry, FIRST_RETRY_NS);
    greet(channel);
}

void sa2a_handshake_hang_up(sa2a_channel_t *channel)
{
    /* An idle queue pair never notices that its peer has gone. Heartbeats cover a lost note. */
    sa2a_list_remove(&channel->handshake.node);
    send_note(sa2a_verbs_of(channel->conn.port), &channel->handshake, NOTE_HANG_UP);
}

static sa2a_status_t join(sa2a_channel_t *channel, const sa2a_note_t *note)
{
    sa2a_verbs_t *verbs = sa2a_verbs_of(channel->conn.port);
    const sa2a_net_t *net = verbs->port.net;
    sa2a_ticket_t ticket = note->ticket;
    if (verbs->address.on_dpa && ticket.blob_len == 0 &&
        !read_ticket(net->addresses[note->rank], (uint32_t)net->rank, &ticket))
        return SA2A_FAIL(SA2A_ERR_PROTOCOL, "neither its greeting nor its address has a blob");
    return verbs->card->ops->join_pair(verbs->card, channel->id, &channel->handshake.peer.route,
                                       &ticket, note->from ^ note->to);
}

static void hear_greeting(sa2a_channel_t *channel, const sa2a_note_t *note)
{
    sa2a_handshake_t *handshake = &channel->handshake;
    if (!handshake->joined && join(channel, note) != SA2A_OK) {
        sa2a_channel_fail(channel);
        return;
    }
    handshake->joined = true;
    if (note->flags & NOTE_READY) {
        channel->state = SA2A_CHANNEL_OPEN;
        sa2a_channel_wake(channel);
    }
    if ((note->flags & NOTE_ASKING) && handshake->stocked)
        greet(channel);
}

static void hear_hang_up(sa2a_link_t *link, const sa2a_note_t *note)
{
    if (note->flags & NOTE_CLOSING)
        sa2a_link_peer_closed(link);
    else
        sa2a_link_peer_dropped(link);
}

static void hear(sa2a_verbs_t *verbs, const sa2a_note_t *note)
{
    /* A peer whose address is not set yet will greet again. */
    sa2a_net_t *net = verbs->port.net;
    const sa2a_address_t *address =
        note->rank < (uint32_t)net->n_ranks ? net->addresses[note->rank] : NULL;
    if (address == NULL || note->from != address->incarnation ||
        note->to != net->address->incarnation)
        return;

    sa2a_link_t *link;
    bool welcome = sa2a_net_admit(net, note->rank, note->from, &link) == SA2A_OK;
    if (note->flags & NOTE_HANG_UP) {
        if (welcome)
            hear_hang_up(link, note);
        return;
    }
    sa2a_conn_t *conn = welcome ? sa2a_link_wide(link) : NULL;
    sa2a_handshake_t refusal = {.incarnation = note->from};
    if (conn != NULL && sa2a_channel_live(sa2a_channel_of(conn)))
        hear_greeting(sa2a_channel_of(conn), note);
    else if (conn == NULL && sa2a_handshake_parse(verbs, address, &refusal.peer) == SA2A_OK)
        send_note(verbs, &refusal, NOTE_HANG_UP);
}

static void read_mailbox(sa2a_watch_t *watch)
{
    /* Arming fails only on a device that has gone, to which no note can come. No more notes than
     * the mailbox holds came before it, and any later one brings another call. */
    sa2a_verbs_t *verbs = SA2A_CONTAINER_OF(watch, sa2a_verbs_t, mailbox_watch);
    sa2a_completions_arm(&verbs->mailbox.arrivals);
    sa2a_note_t note;
    for (int i = 0; i < SA2A_MAILBOX_DEPTH && sa2a_mailbox_receive(&verbs->mailbox, &note); i++)
        hear(verbs, &note);
}

void sa2a_handshake_init(sa2a_verbs_t *verbs)
{
    sa2a_list_init(&verbs->greeting);
    sa2a_task_init(&verbs->retry.task, retry);
    verbs->mailbox_watch = (sa2a_watch_t){verbs->mailbox.arrivals.wakeups->fd, read_mailbox};
}
