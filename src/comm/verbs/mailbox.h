/* One unreliable datagram queue pair, at which any rank can leave a short note. It is how two ranks
 * that have only each other's addresses set up a reliable connection.
 *
 * Nobody polls it: its queues are read when a descriptor says that the card has added to them. */
#ifndef SA2A_COMM_VERBS_MAILBOX_H
#define SA2A_COMM_VERBS_MAILBOX_H

#include "comm/verbs/completions.h"

typedef struct sa2a_mailbox_address {
    sa2a_route_t route;
    uint32_t number;
} sa2a_mailbox_address_t;

/* The longest description of a connection or a region that a note or a message has room for. */
enum { SA2A_BLOB_MAX = 464 };

/* What one end of a connection must know of the other: a queue pair's number, or DOCA's blob. */
typedef struct sa2a_ticket {
    uint32_t number;
    uint32_t blob_len;
    uint8_t blob[SA2A_BLOB_MAX];
} sa2a_ticket_t;

typedef struct sa2a_note {
    uint64_t from, to; /* incarnations, so a stray or stale note matches nobody */
    uint32_t rank;     /* the sender's */
    uint32_t flags;
    sa2a_ticket_t ticket; /* the sender's; it ends where its blob does */
} sa2a_note_t;

static_assert(sizeof(sa2a_mailbox_address_t) == 24 && offsetof(sa2a_note_t, ticket.blob) == 32,
              "no padding on the wire");

static inline size_t sa2a_note_len(const sa2a_note_t *note)
{
    return offsetof(sa2a_note_t, ticket.blob) + note->ticket.blob_len;
}

enum { SA2A_MAILBOX_DEPTH = 64 };

typedef struct sa2a_mailbox {
    sa2a_hca_t *hca;
    sa2a_mailbox_address_t address;
    sa2a_completions_t arrivals, departures;
    struct ibv_qp *qp;
    struct ibv_mr *region;
    struct ibv_ah *leaving; /* the path of the note that the card still has, or NULL */
    struct {
        sa2a_note_t out;
        struct {
            struct ibv_grh header; /* the card writes one before each datagram */
            sa2a_note_t note;
        } in[SA2A_MAILBOX_DEPTH];
    } trays;
} sa2a_mailbox_t;

/* Leaves `arrivals` armed. After a failure too, close `mailbox`, which starts zeroed. */
sa2a_status_t sa2a_mailbox_open(sa2a_mailbox_t *mailbox, sa2a_hca_t *hca);
void sa2a_mailbox_close(sa2a_mailbox_t *mailbox);

/* SA2A_OK does not mean that it will arrive. An error means that there is no way to `address`. */
sa2a_status_t sa2a_mailbox_send(sa2a_mailbox_t *mailbox, const sa2a_mailbox_address_t *address,
                                const sa2a_note_t *note);

/* False if none has come. A datagram that is no note gives one of zeros. */
bool sa2a_mailbox_receive(sa2a_mailbox_t *mailbox, sa2a_note_t *note);

#endif
