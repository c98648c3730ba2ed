/* A communicator's counters, as structs and as JSON. */
#include "api/handles.h"
#include "util/text.h"

/* Both structs are a size and then only uint64_t, so a table can walk them. */
typedef struct counter {
    const char *name;
    size_t offset;
} counter_t;

/* clang-format off */
#define PEER(field) {#field, offsetof(sa2a_peer_counters_t, field)}
#define COMM(field) {#field, offsetof(sa2a_comm_counters_t, field)}

static const counter_t peer_counters[] = {
    PEER(chunks_sent), PEER(chunks_received), PEER(bytes_sent), PEER(bytes_received),
    PEER(messages_sent), PEER(messages_received), PEER(bytes_inline), PEER(bytes_shared),
    PEER(bytes_transport), PEER(mappings_refused), PEER(bytes_staged), PEER(bytes_copied)};

static const counter_t comm_counters[] = {
    COMM(pool_bytes), COMM(pool_bytes_peak), COMM(used_bytes), COMM(used_bytes_peak),
    COMM(lent_bytes), COMM(lent_bytes_peak), COMM(held_bytes), COMM(held_bytes_peak),
    COMM(stalls), COMM(stall_ns), COMM(device_pool_bytes), COMM(device_pool_bytes_peak),
    COMM(device_used_bytes), COMM(device_used_bytes_peak)};
/* clang-format on */

static_assert(sizeof(sa2a_peer_counters_t) == (1 + SA2A_COUNT_OF(peer_counters)) * sizeof(uint64_t),
              "each counter of a peer is listed");
static_assert(sizeof(sa2a_comm_counters_t) == (1 + SA2A_COUNT_OF(comm_counters)) * sizeof(uint64_t),
              "each counter of a communicator is listed");

static uint64_t *field_of(void *counters, const counter_t *counter)
{
    return (uint64_t *)(void *)((char *)counters + counter->offset);
}

static void add_link(sa2a_peer_counters_t *sum, sa2a_link_t *link)
{
    for (size_t i = 0; i < SA2A_COUNT_OF(peer_counters); i++)
        *field_of(sum, &peer_counters[i]) += *field_of(&link->counters, &peer_counters[i]);
}

/* A rank that was replaced has a link for each of its lives. */
static sa2a_peer_counters_t count_peer(sa2a_net_t *net, int peer)
{
    sa2a_peer_counters_t sum = {0};
    SA2A_LIST_FOREACH (sa2a_link_t, link, &net->links, node) {
        if (peer == SA2A_ANY_PEER || peer == link->peer)
            add_link(&sum, link);
    }
    return sum;
}

static sa2a_comm_counters_t count_comm(sa2a_comm_t *comm)
{
    const sa2a_net_t *net = &comm->net;
    sa2a_engine_poll(comm->engine); /* releases do not wake a sleeping rank */
    sa2a_count_stalls(comm);
    return (sa2a_comm_counters_t){.pool_bytes = net->pool.mapped.now,
                                  .pool_bytes_peak = net->pool.mapped.peak,
                                  .used_bytes = net->pool.used.now,
                                  .used_bytes_peak = net->pool.used.peak,
                                  .lent_bytes = net->lent.now,
                                  .lent_bytes_peak = net->lent.peak,
                                  .held_bytes = comm->coll.held.now,
                                  .held_bytes_peak = comm->coll.held.peak,
                                  .stalls = comm->stalls,
                                  .stall_ns = comm->stall_ns,
                                  .device_pool_bytes = net->pool.device_mapped.now,
                                  .device_pool_bytes_peak = net->pool.device_mapped.peak,
                                  .device_used_bytes = net->pool.device_used.now,
                                  .device_used_bytes_peak = net->pool.device_used.peak};
}

sa2a_status_t sa2a_comm_peer_counters(sa2a_comm_t *comm, int peer, sa2a_peer_counters_t *counters)
{
    if (comm == NULL || counters == NULL)
        return SA2A_FAIL_NULL("the communicator and the counters");
    sa2a_status_t status = peer == SA2A_ANY_PEER ? SA2A_OK : sa2a_check_rank(comm, peer, "peer");
    if (status != SA2A_OK)
        return status;

    sa2a_engine_enter(comm->engine);
    sa2a_peer_counters_t sum = count_peer(&comm->net, peer);
    sa2a_engine_leave(comm->engine);
    return sa2a_struct_write(&sum, sizeof(sum), counters, "sa2a_peer_counters_t");
}

sa2a_status_t sa2a_comm_counters(sa2a_comm_t *comm, sa2a_comm_counters_t *counters)
{
    if (comm == NULL || counters == NULL)
        return SA2A_FAIL_NULL("the communicator and the counters");
    sa2a_engine_enter(comm->engine);
    sa2a_comm_counters_t now = count_comm(comm);
    sa2a_engine_leave(comm->engine);
    return sa2a_struct_write(&now, sizeof(now), counters, "sa2a_comm_counters_t");
}

static void write_counters(sa2a_text_t *json, void *counters, const counter_t *table, size_t n)
{
    for (size_t i = 0; i < n; i++)
        sa2a_text_add(json, "%s\"%s\":%" PRIu64, i > 0 ? "," : "", table[i].name,
                      *field_of(counters, &table[i]));
}

static void write_peer(sa2a_text_t *json, sa2a_comm_t *comm, int peer, sa2a_peer_counters_t *sum)
{
    const sa2a_error_t *failure = sa2a_failure_of(comm, peer);
    sa2a_text_add(json, "{\"rank\":%d,\"path\":\"%s\",\"failure\":", peer,
                  sa2a_path_to(comm, peer));
    if (failure != NULL)
        sa2a_text_add_json(json, failure->text);
    sa2a_text_add(json, failure != NULL ? "," : "null,");
    write_counters(json, sum, peer_counters, SA2A_COUNT_OF(peer_counters));
    sa2a_text_add(json, "}");
}

static int compare_peers(const void *a, const void *b)
{
    return (*(sa2a_link_t *const *)a)->peer - (*(sa2a_link_t *const *)b)->peer;
}

/* In rank order. The links are sorted, so that the cost follows them and not the job's size. */
static void write_peers(sa2a_text_t *json, sa2a_comm_t *comm)
{
    size_t n = 0;
    SA2A_LIST_FOREACH (sa2a_link_t, link, &comm->net.links, node)
        n++;
    sa2a_link_t **links = calloc(n + 1, sizeof(sa2a_link_t *));
    if (links == NULL) {
        json->failed = true;
        return;
    }
    n = 0;
    SA2A_LIST_FOREACH (sa2a_link_t, link, &comm->net.links, node)
        links[n++] = link;
    qsort(links, n, sizeof(sa2a_link_t *), compare_peers);

    for (size_t i = 0; i < n;) {
        int peer = links[i]->peer;
        sa2a_peer_counters_t sum = {0};
        for (; i < n && links[i]->peer == peer; i++)
            add_link(&sum, links[i]);
        write_peer(json, comm, peer, &sum);
        sa2a_text_add(json, "%s", i < n ? "," : "");
    }
    free(links);
}

sa2a_status_t sa2a_comm_counters_json(sa2a_comm_t *comm, char **text_p)
{
    if (comm == NULL || text_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the output");
    sa2a_text_t json = {0};
    sa2a_text_add(&json, "{\"rank\":%d,\"n_ranks\":%d,\"transport\":\"%s\",\"transport_detail\":",
                  comm->net.rank, comm->net.n_ranks, sa2a_comm_transport(comm));
    sa2a_text_add_json(&json, sa2a_comm_transport_detail(comm));

    sa2a_engine_enter(comm->engine);
    sa2a_comm_counters_t own = count_comm(comm);
    sa2a_peer_counters_t sum = count_peer(&comm->net, SA2A_ANY_PEER);
    sa2a_text_add(&json, ",");
    write_counters(&json, &own, comm_counters, SA2A_COUNT_OF(comm_counters));
    sa2a_text_add(&json, ",");
    write_counters(&json, &sum, peer_counters, SA2A_COUNT_OF(peer_counters));
    sa2a_text_add(&json, ",\"peers\":[");
    write_peers(&json, comm);
    sa2a_text_add(&json, "]}");
    sa2a_engine_leave(comm->engine);
    return sa2a_text_finish(&json, text_p);
}
