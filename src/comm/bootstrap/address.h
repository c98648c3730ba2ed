/* What a rank tells the others so that they can reach it. */
#ifndef SA2A_COMM_ADDRESS_H
#define SA2A_COMM_ADDRESS_H

#include "util/base.h"

#define SA2A_ADDRESS_MAX (64 * SA2A_KIB)

typedef struct sa2a_secret {
    uint64_t words[2];
} sa2a_secret_t;

/* The first two fields keep their place in every wire version. */
typedef struct sa2a_address {
    uint32_t magic;
    uint16_t version;
    uint8_t transport;    /* the one that it prefers */
    uint8_t takes_device; /* its transport can deliver payloads to device memory */
    uint32_t rank;
    uint32_t n_ranks;
    uint64_t incarnation;        /* tells a rank from its replacement */
    uint64_t memory_limit;       /* 0 for none */
    uint64_t host;               /* equal where local sockets reach; 0 if the rank has none */
    uint64_t socket_name;        /* names its local socket, and is public on the host */
    sa2a_secret_t secret;        /* shown at its sockets as proof of being in the job */
    uint16_t is_auto;            /* it was free to choose its transport */
    uint16_t heartbeat_ms;       /* how often it wants a sign of life */
    uint32_t tcp_len;            /* 0 if it does not offer TCP */
    uint32_t transport_len;      /* 0 if it prefers TCP */
    uint32_t ip_hash;            /* of its host's IP addresses */
    uint8_t transport_address[]; /* the preferred transport's part, and then TCP's */
} sa2a_address_t;

/* Fills all but `host`, `ip_hash` and the transports' parts. */
sa2a_status_t sa2a_address_init(sa2a_address_t *address, const sa2a_comm_params_t *params);

/* The value of `ip_hash` for this host, as it is now. */
uint32_t sa2a_address_hash_ips(void);

/* Both check bytes that claim to be `peer`'s address against `own`. The second gives a copy to
 * free. */
sa2a_status_t sa2a_address_check(const sa2a_address_t *own, int peer, const void *bytes,
                                 size_t len);
sa2a_status_t sa2a_address_parse(const sa2a_address_t *own, int peer, const void *bytes, size_t len,
                                 sa2a_address_t **address_p);

static inline size_t sa2a_address_len(const sa2a_address_t *address)
{
    return sizeof(*address) + address->transport_len + address->tcp_len;
}

static inline const uint8_t *sa2a_address_tcp(const sa2a_address_t *address)
{
    return address->transport_address + address->transport_len;
}

/* Virtual machines that were restored from one snapshot have the same `host`, but they need IP
 * addresses of their own to talk. Ranks of one host fail this too, if its addresses changed between
 * their starts. */
static inline bool sa2a_address_is_surely_local(const sa2a_address_t *own,
                                                const sa2a_address_t *peer)
{
    return own->host != 0 && peer->host == own->host && peer->ip_hash == own->ip_hash;
}

/* A host that is unknown may be any. */
static inline bool sa2a_address_may_be_local(const sa2a_address_t *own, const sa2a_address_t *peer)
{
    return peer->host == own->host || peer->host == 0 || own->host == 0;
}

/* Whether the rank would open a second transport for a peer that has no TCP. */
static inline bool sa2a_address_can_adapt(const sa2a_address_t *address)
{
    return address->is_auto && address->transport == SA2A_TRANSPORT_TCP;
}

/* Takes the same time wherever they differ. */
static inline bool sa2a_secret_equal(const sa2a_secret_t *a, const sa2a_secret_t *b)
{
    return ((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1])) == 0;
}

#endif
