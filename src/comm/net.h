/* One rank's view of the job: its transports, its peers' addresses, and a link to each peer that
 * it has dealt with. Every function is called with the engine entered. */
#ifndef SA2A_COMM_NET_H
#define SA2A_COMM_NET_H

#include "comm/link.h"
#include "memory/pool.h"
#include "progress/engine.h"
#include "util/config.h"

/* A record's body. Inline, it has no block and lasts only for the call. */
typedef struct sa2a_body {
    sa2a_block_t *block;
    const uint8_t *data; /* NULL if there was no memory to receive it */
    size_t len;
    bool unwanted; /* it was `has_room` that denied the memory */
} sa2a_body_t;

/* The layer above. It is called only from tasks and pollers, never from its own calls. */
typedef struct sa2a_sink {
    /* Records come in the order sent. Returns NULL, or what is wrong, which fails the link. */
    const char *(*receive)(void *arg, sa2a_link_t *link, const sa2a_record_t *record,
                           const sa2a_body_t *body);
    /* Whether to allocate for a body that is not a streaming edge's. */
    bool (*has_room)(void *arg, size_t len);
    void (*link_down)(void *arg, sa2a_link_t *link);
    void (*link_replaced)(void *arg, sa2a_link_t *link);
    void (*blocks_written)(void *arg); /* a stream has finished with some */
    void *arg;
} sa2a_sink_t;

struct sa2a_net {
    sa2a_engine_t *engine;
    sa2a_config_t config;
    sa2a_sink_t sink;
    int rank;
    int n_ranks;
    bool closing;

    sa2a_port_t *wide;          /* the transport proper: carries anything to any peer */
    sa2a_port_t *fallback;      /* TCP, for peers that lack `wide`; or NULL */
    sa2a_port_t *local;         /* sockets and rings to ranks on this host, or NULL */
    sa2a_port_t *self;          /* to this rank, where `wide` does not serve for that */
    sa2a_address_t *address;    /* NULL where all peers are in this process */
    sa2a_address_t **addresses; /* by rank, likewise */
    sa2a_transport_t wide_kind;
    char reason[320]; /* why `wide` was chosen */

    sa2a_table_t links_by_rank;
    sa2a_list_t links; /* replaced ones too */
    sa2a_list_t woken_links;
    sa2a_task_t service;
    sa2a_timer_t heartbeat;

    struct sa2a_gpu *gpu; /* NULL without CUDA */
    sa2a_pool_t pool;
    sa2a_gauge_t lent;
    uint64_t lent_to_self; /* of that */
    uint64_t assembling;   /* bytes allocated for holding edges' bodies that are still arriving */
    sa2a_cache_t messages, roomy_messages, packets, arrivals, assemblies, borrowings;
};

/* The ranks are those of `config`. Follow this with a transport's attach function. */
void sa2a_net_init(sa2a_net_t *net, sa2a_engine_t *engine, const sa2a_config_t *config,
                   bool in_process, sa2a_sink_t sink);

/* Attaches the transports that the settings lead to, and makes this rank's address. */
sa2a_status_t sa2a_net_listen(sa2a_net_t *net);

/* The middle part of that, for a caller that has set `wide` itself. */
sa2a_status_t sa2a_net_make_address(sa2a_net_t *net);

/* Opens the transport of a peer that has no TCP, if this rank is free to. That changes this rank's
 * address, which no peer may have been given yet. */
sa2a_status_t sa2a_net_adapt_to(sa2a_net_t *net, const sa2a_address_t *peer);

sa2a_status_t sa2a_net_set_peer(sa2a_net_t *net, int peer, const void *bytes, size_t len);

/* The link to `peer`, or NULL if there has been no need of one. */
static inline sa2a_link_t *sa2a_net_find(const sa2a_net_t *net, int peer)
{
    return SA2A_TABLE_FIND(&net->links_by_rank, (uint64_t)peer, 0, sa2a_link_t, entry);
}

SA2A_COLD sa2a_status_t sa2a_net_add_link(sa2a_net_t *net, int peer, sa2a_link_t **link_p);

/* Gives the link to `peer`, and starts connecting if it is new. It lasts as long as `net`. */
static inline sa2a_status_t sa2a_net_link(sa2a_net_t *net, int peer, sa2a_link_t **link_p)
{
    *link_p = sa2a_net_find(net, peer);
    return *link_p != NULL ? SA2A_OK : sa2a_net_add_link(net, peer, link_p);
}

/* Maps a slab that a peer has passed by descriptor. `fd` stays the caller's. */
sa2a_status_t sa2a_net_map_slab(sa2a_net_t *net, int fd, uint32_t id, size_t size,
                                sa2a_slab_t **slab_p);

static inline bool sa2a_net_has_thread(const sa2a_net_t *net)
{
    return net->config.params.progress != SA2A_PROGRESS_CALLER;
}

static inline uint64_t sa2a_net_peer_timeout_ns(const sa2a_net_t *net)
{
    return net->config.params.peer_timeout_ms * SA2A_NS_PER_MS;
}

void sa2a_net_trim(sa2a_net_t *net);

/* Closing takes three steps. The first says goodbye on every link. */
void sa2a_net_say_goodbye(sa2a_net_t *net);

/* Returns a link on which the goodbye is still unsettled, or NULL. */
sa2a_link_t *sa2a_net_lingering_link(sa2a_net_t *net);

/* The second drops every connection and transport. */
void sa2a_net_shut_down(sa2a_net_t *net);

/* The third frees the rest, once no block is in use. */
void sa2a_net_cleanup(sa2a_net_t *net);

#endif
