/* One unreliable datagram queue pair, at which any rank can leave a short note. It is how two ranks
 * that have only each other's addresses set up a reliable connection. */
#ifndef SA2A_COMM_VERBS_MAILBOX_H
#define SA2A_COMM_VERBS_MAILBOX_H

#include "comm/verbs/hca.h"

/* The transport's part of a rank's address. */
typedef struct sa2a_mailbox_address {
    sa2a_route_t route;
    uint32_t number;
} sa2a_mailbox_address_t;

typedef struct sa2a_note {
    uint64_t from, to; /* incarnations, so a stray or stale note matches nobody */
    uint32_t rank;     /* the sender's */
    uint32_t flags;
    uint32_t pair; /* the number of the sender's queue pair for this connection */
    uint32_t unused;
} sa2a_note_t;

static_assert(sizeof(sa2a_mailbox_address_t) == 24 && sizeof(sa2a_note_t) == 32,
              "no padding on the wire");

enum { SA2A_MAILBOX_DEPTH = 64 };

typedef struct sa2a_mailbox {
    sa2a_hca_t *hca;
    sa2a_mailbox_address_t address;
    struct ibv_cq *arrivals;
    struct ibv_cq *departures;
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

/* After a failure too, close `mailbox`, which starts zeroed. */
sa2a_status_t sa2a_mailbox_open(sa2a_mailbox_t *mailbox, sa2a_hca_t *hca);
void sa2a_mailbox_close(sa2a_mailbox_t *mailbox);

/* SA2A_OK does not mean that it will arrive. An error means that there is no way to `address`. */
sa2a_status_t sa2a_mailbox_send(sa2a_mailbox_t *mailbox, const sa2a_mailbox_address_t *address,
                                const sa2a_note_t *note);

/* False if none has come. A datagram that is no note gives one of zeros. */
bool sa2a_mailbox_receive(sa2a_mailbox_t *mailbox, sa2a_note_t *note);

#endif
