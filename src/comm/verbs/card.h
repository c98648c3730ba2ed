/* What the transport asks of a network card and the link core that drives it. hosted.c runs the
 * core on this processor, through libibverbs, and doca/ runs it on the card's own. */
#ifndef SA2A_COMM_VERBS_CARD_H
#define SA2A_COMM_VERBS_CARD_H

#include "comm/verbs/core/rings.h"
#include "comm/verbs/mailbox.h"
#include "memory/slab.h"

typedef struct sa2a_card sa2a_card_t;

typedef enum sa2a_access {
    SA2A_ACCESS_SEND,
    SA2A_ACCESS_RECEIVE,
    SA2A_ACCESS_REMOTE_WRITE /* each allows those before it too */
} sa2a_access_t;

/* Memory that the card can reach: this process's, or by import a peer's. */
typedef struct sa2a_region {
    sa2a_card_t *card;
    void *handle;
    uint32_t lkey, rkey;
    const void *blob; /* what a peer must import in order to write, if a key is not enough */
    size_t blob_len;  /* up to SA2A_BLOB_MAX */
} sa2a_region_t;

/* In a job of up to this many ranks, the DPA's tickets go in the address. Every rank keeps every
 * address, and each ticket holds one of the card's connections, used or not. */
enum { SA2A_MAX_SPARES = 32 };

/* Those marked optional may be NULL. A pair is the queues of the core's connection `conn`. */
typedef struct sa2a_card_ops {
    sa2a_status_t (*add_pair)(sa2a_card_t *card, uint32_t conn, sa2a_ticket_t *own);

    /* Only on the DPA. The first makes a pair ahead of need, for a `peer` below SA2A_MAX_SPARES.
     * The second gives it to `conn` in place of `add_pair`, or is false if it has been taken. */
    sa2a_status_t (*add_spare)(sa2a_card_t *card, uint32_t peer, sa2a_ticket_t *own);
    bool (*take_spare)(sa2a_card_t *card, uint32_t peer, uint32_t conn);

    /* Both ends give the same `seed`. */
    sa2a_status_t (*join_pair)(sa2a_card_t *card, uint32_t conn, const sa2a_route_t *route,
                               const sa2a_ticket_t *peer, uint64_t seed);

    /* The first comes before the core is told to close, and the second once it has. After that,
     * neither the card nor the peer touches memory on the pair's behalf. */
    void (*stop_pair)(sa2a_card_t *card, uint32_t conn);
    void (*remove_pair)(sa2a_card_t *card, uint32_t conn);

    /* These fill a region that is zeroed but for its card. `import` is optional. */
    sa2a_status_t (*enrol)(sa2a_region_t *region, const void *bytes, size_t len,
                           sa2a_access_t access);
    sa2a_status_t (*import)(sa2a_region_t *region, const void *blob, size_t len);
    void (*release)(sa2a_region_t *region);

    /* Has the core act on the rings. True if it has done so by now, and found work. */
    bool (*run)(sa2a_card_t *card);

    /* Lowers `fd`. True if the core's next work will raise it, or if no more can come. */
    bool (*arm)(sa2a_card_t *card);

    /* Optional, for a core that runs by itself. The first returns once it has had a turn, and the
     * second fails if it has stopped for good. */
    void (*catch_up)(sa2a_card_t *card);
    sa2a_status_t (*check)(sa2a_card_t *card);

    /* Puts the code of a failed completion into words. */
    const char *(*explain)(uint32_t code);

    /* No region is left, and no pair but spares. */
    void (*destroy)(sa2a_card_t *card);
} sa2a_card_ops_t;

struct sa2a_card {
    const sa2a_card_ops_t *ops;
    sa2a_core_rings_t *rings;
    uint32_t max_conns;
    int fd;
};

/* Makes room for `max_conns` connections, or for as many as the device allows. */
typedef sa2a_status_t sa2a_card_create_fn(sa2a_hca_t *hca, uint32_t max_conns,
                                          sa2a_card_t **card_p);

sa2a_card_create_fn sa2a_hosted_create, sa2a_doca_create;

/* region.c */
sa2a_status_t sa2a_region_enrol(sa2a_card_t *card, const void *bytes, size_t len,
                                sa2a_access_t access, sa2a_region_t **region_p);
sa2a_status_t sa2a_region_import(sa2a_card_t *card, const void *blob, size_t len,
                                 sa2a_region_t **region_p);

/* Undoes either, unless `*region_p` is NULL, and leaves it so. */
void sa2a_region_release(sa2a_region_t **region_p);

/* Makes a payload available to the card: to send from, or if `incoming` for a peer to write into.
 * A slab is registered once and for all. Other memory's region is also put in `*temporary_p`. */
sa2a_status_t sa2a_region_expose(sa2a_card_t *card, sa2a_slab_t *slab, const void *bytes,
                                 size_t len, bool incoming, const sa2a_region_t **region_p,
                                 sa2a_region_t **temporary_p);

void sa2a_region_forget_slab(sa2a_slab_t *slab);

#endif
