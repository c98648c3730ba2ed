/* One rank's view of the job: its transports, its peers' addresses, and a link to each peer that
 * it has dealt with. Every function is called with the engine entered. */
#ifndef SA2A_COMM_NET_H
#define SA2A_COMM_NET_H

#include "comm/link.h"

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

SA2A_COLD sa2a_status_t sa2a_net_add_link(sa2a_net_t *net, int peer, sa2a_link_t **link_p);

/* Maps a slab that a peer has passed by descriptor. `fd` stays the caller's. */
sa2a_status_t sa2a_net_map_slab(sa2a_net_t *net, int fd, uint32_t id, size_t size,
                                sa2a_slab_t **slab_p);

static inline uint64_t sa2a_net_peer_timeout_ns(const sa2a_net_t *net)
{
    return net->config.params.peer_timeout_ms * SA2A_NS_PER_MS;
}

/* Frees what the context holds, once no block is in use. */
void sa2a_net_cleanup(sa2a_net_t *net);

#endif
