#include "comm/bootstrap/address.h"

#include "comm/record.h"
#include "util/config.h"
#include "util/error.h"
#include "util/system.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC UINT32_C(0x61326173) /* "sa2a" */

sa2a_status_t sa2a_address_init(sa2a_address_t *address, const sa2a_comm_params_t *params)
{
    uint64_t random[4];
    sa2a_status_t status = sa2a_random(random, sizeof(random));
    if (status != SA2A_OK)
        return status;
    *address = (sa2a_address_t){.magic = MAGIC,
                                .version = SA2A_WIRE_VERSION,
                                .rank = (uint32_t)params->rank,
                                .n_ranks = (uint32_t)params->n_ranks,
                                .incarnation = random[0],
                                .memory_limit = params->memory_limit,
                                .socket_name = random[1],
                                .secret = {{random[2], random[3]}},
                                .is_auto = params->transport == SA2A_TRANSPORT_AUTO,
                                .heartbeat_ms =
                                    (uint16_t)sa2a_min(params->peer_timeout_ms / 16, UINT16_MAX)};
    return SA2A_OK;
}

static uint32_t hash_bytes(const void *bytes, size_t len)
{
    uint32_t hash = UINT32_C(0x811c9dc5); /* FNV-1a */
    for (size_t i = 0; i < len; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * UINT32_C(0x01000193);
    return hash;
}

/* Link-local IPv6 addresses are left out, since they come and go with every container. */
uint32_t sa2a_address_hash_ips(void)
{
    struct ifaddrs *interfaces;
    uint32_t sum = 0;
    if (getifaddrs(&interfaces) != 0)
        return 0;
    for (const struct ifaddrs *one = interfaces; one != NULL; one = one->ifa_next) {
        const struct sockaddr_in *ipv4 = (const void *)one->ifa_addr;
        const struct sockaddr_in6 *ipv6 = (const void *)one->ifa_addr;
        int family = one->ifa_addr != NULL ? one->ifa_addr->sa_family : AF_UNSPEC;
        if (family == AF_INET)
            sum += hash_bytes(&ipv4->sin_addr, sizeof(ipv4->sin_addr));
        else if (family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&ipv6->sin6_addr))
            sum += hash_bytes(&ipv6->sin6_addr, sizeof(ipv6->sin6_addr));
    }
    freeifaddrs(interfaces);
    return sum;
}

sa2a_status_t sa2a_address_check(const sa2a_address_t *own, int peer, const void *bytes, size_t len)
{
    sa2a_address_t address = {0};
    memcpy(&address, bytes, sa2a_min(len, sizeof(address)));
    if (len < offsetof(sa2a_address_t, transport) || address.magic != MAGIC)
        return SA2A_FAIL_PEER(SA2A_ERR_INVALID, peer, "rank %d's address is not sa2a's", peer);
    if (address.version != own->version)
        return SA2A_FAIL_PEER(SA2A_ERR_MISMATCH, peer,
                              "rank %d speaks wire version %u, and rank %u version %u", peer,
                              address.version, own->rank, own->version);
    if (len < sizeof(address) || len > SA2A_ADDRESS_MAX || sa2a_address_len(&address) != len)
        return SA2A_FAIL_PEER(SA2A_ERR_INVALID, peer, "rank %d's address has the wrong length",
                              peer);
    if (address.rank != (uint32_t)peer || address.n_ranks != own->n_ranks)
        return SA2A_FAIL_PEER(SA2A_ERR_MISMATCH, peer,
                              "the address for rank %d of %u is that of rank %u of %u", peer,
                              own->n_ranks, address.rank, address.n_ranks);
    if (address.transport != own->transport && (address.tcp_len == 0 || own->tcp_len == 0))
        return SA2A_FAIL_PEER(
            SA2A_ERR_MISMATCH, peer,
            "rank %d has %s and rank %u has %s; give them the same SA2A_TRANSPORT", peer,
            sa2a_transport_name(address.transport), own->rank, sa2a_transport_name(own->transport));
    return SA2A_OK;
}

sa2a_status_t sa2a_address_parse(const sa2a_address_t *own, int peer, const void *bytes, size_t len,
                                 sa2a_address_t **address_p)
{
    sa2a_status_t status = sa2a_address_check(own, peer, bytes, len);
    if (status != SA2A_OK)
        return status;
    sa2a_address_t *address = malloc(len);
    if (address == NULL)
        return SA2A_FAIL_NO_MEMORY("an address");
    memcpy(address, bytes, len);
    *address_p = address;
    return SA2A_OK;
}
