#include "coll/route.h"

#include <stdlib.h>
#include <string.h>

/* A carrier moves about this many bytes in the time that one message between hosts costs. */
#define MESSAGE_COST_BYTES (4 * SA2A_KIB)

/* Beyond this length, copying a message out of a bundle costs more than sending it alone. */
#define BUNDLED_MAX (24 * SA2A_KIB)

static_assert(sizeof(sa2a_bundle_header_t) == SA2A_PLAN_ALIGNMENT, "a header keeps the alignment");

/* ---- Choosing routes ---- */

typedef struct host {
    sa2a_entry_t entry;
    size_t n_members;
    size_t first; /* where its members start in the map's `ranks` */
    bool is_destination;
    size_t n_medium; /* this rank's edges to it that are neither small nor long */
} host_t;

/* The members by host. Every member makes the same map, in time linear in their number. */
typedef struct map {
    const sa2a_context_t *ctx;
    sa2a_table_t table;
    host_t *hosts; /* in the order of their lowest members */
    size_t n_hosts;
    int *ranks;
} map_t;

/* Adds the host if it is new. Returns NULL if the rank's address is not set. */
static host_t *host_of(map_t *map, int rank)
{
    uint64_t id;
    if (!sa2a_context_host(map->ctx, rank, &id))
        return NULL;
    uint64_t alone = id == 0 ? (uint64_t)rank : 0;
    host_t *host = SA2A_TABLE_FIND(&map->table, id, alone, host_t, entry);
    if (host == NULL) {
        host = &map->hosts[map->n_hosts++];
        *host = (host_t){.n_members = 0};
        sa2a_table_insert(&map->table, &host->entry, id, alone);
    }
    return host;
}

static sa2a_status_t fill_map(map_t *map, const sa2a_group_t *group, int n_members)
{
    for (int i = 0; i < n_members; i++) {
        int rank = group != NULL ? group->ranks[i] : i;
        host_t *host = host_of(map, rank);
        if (host == NULL)
            return SA2A_FAIL_PEER(
                SA2A_ERR_STATE, rank,
                "a plan needs the address of each member, and rank %d's is not set", rank);
        host->n_members++;
    }
    for (size_t i = 0, end = 0; i < map->n_hosts; i++)
        map->hosts[i].first = end += map->hosts[i].n_members;
    for (int i = n_members - 1; i >= 0; i--) {
        int rank = group != NULL ? group->ranks[i] : i;
        map->ranks[--host_of(map, rank)->first] = rank;
    }
    return SA2A_OK;
}

/* Returns the index, among the members of `host`, of its carrier for `other`. Each aligned run of
 * hosts takes every member once. The runs start at different members, or the neighbours of a host
 * in a grid whose side is a multiple of their number would all have the same carrier. */
static size_t carrier_index(const map_t *map, const host_t *host, const host_t *other)
{
    size_t index = 0, rest = (size_t)(other - map->hosts);
    for (size_t weight = 1; rest > 0 && host->n_members > 1; rest /= host->n_members, weight *= 3)
        index += rest % host->n_members * weight;
    return index % host->n_members;
}

/* Returns the member that comes `lane` places after that carrier. */
static int carrier_on(const map_t *map, const host_t *host, const host_t *other, size_t lane)
{
    return map->ranks[host->first + (carrier_index(map, host, other) + lane) % host->n_members];
}

static void route_edges(map_t *map, sa2a_route_t *routes, size_t n_routes)
{
    int self = sa2a_context_rank(map->ctx);
    const host_t *home = host_of(map, self);
    size_t n_far_hosts = 0, index = 0;
    while (map->ranks[home->first + index] != self)
        index++;
    for (size_t i = 0; i < n_routes; i++) {
        host_t *host = host_of(map, routes[i].dst);
        n_far_hosts += host != home && !host->is_destination;
        host->is_destination = true;
    }
    for (sa2a_route_t *route = routes; route < routes + n_routes; route++) {
        host_t *host = host_of(map, route->dst);
        size_t n_ranks = sa2a_max(home->n_members, host->n_members);
        if (host == home || n_ranks == 1)
            continue;

        /* With fewer hosts than ranks, each carrier moves the bytes of several ranks in turn. */
        if (route->usual_len <= MESSAGE_COST_BYTES / sa2a_max(n_ranks / n_far_hosts, 1)) {
            route->leg = SA2A_LEG_GATHER;
            route->next = carrier_on(map, home, host, 0);
            route->far_carrier = carrier_on(map, host, home, 0);
        } else if (route->usual_len <= BUNDLED_MAX) {
            route->leg = SA2A_LEG_TRUNK;
            host->n_medium++;
        }
    }

    /* Between hosts of one size, a rank and its carrier choose each other, and so one connection
     * serves both directions. */
    for (sa2a_route_t *route = routes; route < routes + n_routes; route++) {
        const host_t *host = host_of(map, route->dst);
        size_t lane = (index + home->n_members - carrier_index(map, home, host)) % home->n_members;
        if (route->leg == SA2A_LEG_TRUNK && host->n_medium == 1)
            route->leg = SA2A_LEG_DIRECT;
        else if (route->leg == SA2A_LEG_TRUNK)
            route->next = route->far_carrier = carrier_on(map, host, home, lane);
    }
}

sa2a_status_t sa2a_routes_choose(const sa2a_context_t *ctx, const sa2a_plan_params_t *params,
                                 sa2a_route_t *routes)
{
    for (size_t i = 0; i < params->n_dsts; i++) {
        int dst = params->dsts[i];
        routes[i] = (sa2a_route_t){params->lens[i], sa2a_context_rank(ctx), dst, dst, dst};
    }
    if ((params->flags & SA2A_PLAN_DIRECT) || sa2a_context_config(ctx)->params.share != SA2A_ON)
        return SA2A_OK;

    int n_members = params->group != NULL ? params->group->size : sa2a_context_size(ctx);
    map_t map = {.ctx = ctx,
                 .hosts = malloc((size_t)n_members * sizeof(*map.hosts)),
                 .ranks = malloc((size_t)n_members * sizeof(*map.ranks))};
    sa2a_table_init(&map.table);
    sa2a_status_t status = map.hosts == NULL || map.ranks == NULL
                               ? SA2A_FAIL_NO_MEMORY("a plan's hosts")
                               : fill_map(&map, params->group, n_members);
    if (status == SA2A_OK)
        route_edges(&map, routes, params->n_dsts);
    sa2a_table_cleanup(&map.table);
    free(map.hosts);
    free(map.ranks);
    return status;
}

/* ---- Bundles ---- */

sa2a_status_t sa2a_bundle_append(sa2a_pipe_t *pipe, sa2a_bundle_header_t header,
                                 const uint8_t *data)
{
    sa2a_payload_t *bundle = &pipe->message;
    size_t len = bundle->len + sa2a_bundled_len(header.len);
    if (len > bundle->room) {
        size_t room = len <= pipe->usual_len ? pipe->usual_len : len + bundle->len;
        sa2a_status_t status = sa2a_payload_grow(bundle, pipe->rank, room);
        if (status != SA2A_OK)
            return status;
    }
    memcpy(bundle->data + bundle->len, &header, sizeof(header));
    if (data != bundle->data + bundle->len + sizeof(header))
        memmove(bundle->data + bundle->len + sizeof(header), data, header.len);
    bundle->len = len;
    return SA2A_OK;
}

const uint8_t *sa2a_bundle_take(sa2a_payload_t *bundle, sa2a_bundle_header_t *header)
{
    if (bundle->len < sizeof(*header))
        return NULL;
    memcpy(header, bundle->data, sizeof(*header));
    if (header->len > bundle->len || sa2a_bundled_len(header->len) > bundle->len)
        return NULL;
    const uint8_t *data = bundle->data + sizeof(*header);
    bundle->data += sa2a_bundled_len(header->len);
    bundle->len -= sa2a_bundled_len(header->len);
    return data;
}
