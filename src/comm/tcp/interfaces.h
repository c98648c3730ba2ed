/* This host's IP addresses, and the order in which to try a peer's. */
#ifndef SA2A_COMM_TCP_INTERFACES_H
#define SA2A_COMM_TCP_INTERFACES_H

#include "util/base.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* The most addresses that a rank offers, and the most that a peer tries. */
enum { SA2A_TCP_MAX_ADDRESSES = 64 };

/* What kind of interface has an address, from the most promising to the least. */
typedef enum sa2a_ip_kind {
    SA2A_IP_DEFAULT_ROUTE,
    SA2A_IP_PLAIN,
    SA2A_IP_BRIDGE, /* or that of an interface that is down: either often leads nowhere */
    SA2A_IP_LINK_LOCAL,
    SA2A_IP_LOOPBACK,
    SA2A_IP_NONE /* a Unix socket, which stands in where the loopback interface is down */
} sa2a_ip_kind_t;

/* One place where a rank listens. An array of these is TCP's part of the rank's address. */
typedef struct sa2a_tcp_address {
    uint64_t token;     /* the listener sends it first, to show who has answered here */
    struct in6_addr ip; /* an IPv4 address is mapped, as ::ffff:192.0.2.1 */
    uint16_t port;
    uint8_t prefix_len; /* of the subnet, out of 128 bits */
    uint8_t kind;
    uint32_t scope; /* the interface's index on the host that uses this struct */
} sa2a_tcp_address_t;

static_assert(sizeof(sa2a_tcp_address_t) == 32, "no padding on the wire");

typedef struct sa2a_tcp_addresses {
    size_t count;
    sa2a_tcp_address_t items[SA2A_TCP_MAX_ADDRESSES];
} sa2a_tcp_addresses_t;

/* Lists the addresses that `choice`, a value of SA2A_TCP_INTERFACES, allows, best first. They have
 * tokens, but no ports yet. */
sa2a_status_t sa2a_tcp_list_addresses(const char *choice, sa2a_tcp_addresses_t *own);

/* Picks those of a peer's addresses that are worth dialling, best first. `may_be_here` says that
 * the peer is not known to be on another host. */
void sa2a_tcp_rank_addresses(const sa2a_tcp_addresses_t *own, const sa2a_tcp_addresses_t *peer,
                             bool may_be_here, sa2a_tcp_addresses_t *ranked);

/* Leaves only the address that has `ip`, if there is one. */
void sa2a_tcp_narrow_addresses(sa2a_tcp_addresses_t *addresses, const struct in6_addr *ip);

/* Returns the address at the other end of a connection, of which only the IP address and the port
 * are known. */
sa2a_tcp_address_t sa2a_tcp_peer_of(int fd);

/* Converts `address` for bind() or connect(), and returns the length. */
socklen_t sa2a_tcp_to_sockaddr(const sa2a_tcp_address_t *address, struct sockaddr_storage *name);

/* The one of `own` at which a connection was accepted, or NULL. */
const sa2a_tcp_address_t *sa2a_tcp_accepted_at(const sa2a_tcp_addresses_t *own, int fd);

typedef struct sa2a_tcp_text {
    char text[INET6_ADDRSTRLEN + sizeof("[]:65535")];
} sa2a_tcp_text_t;

/* Gives "192.0.2.1:4000" or "[2001:db8::1]:4000". */
sa2a_tcp_text_t sa2a_tcp_text(const sa2a_tcp_address_t *address);

#endif
