/* What a communicator tells of itself: counters, paths and settings. */
#include "api/handles.h"

static void add_link(sa2a_peer_counters_t *sum, const sa2a_link_t *link)
{
    const sa2a_peer_counters_t *counters = &link->counters;
    sum->chunks_sent += counters->chunks_sent;
    sum->chunks_received += counters->chunks_received;
    sum->bytes_sent += counters->bytes_sent;
    sum->bytes_received += counters->bytes_received;
    sum->messages_sent += counters->messages_sent;
    sum->messages_received += counters->messages_received;
    sum->bytes_inline += counters->bytes_inline;
    sum->bytes_shared += counters->bytes_shared;
    sum->bytes_transport += counters->bytes_transport;
    sum->mappings_refused += counters->mappings_refused;
    sum->bytes_staged += counters->bytes_staged;
    sum->bytes_copied += counters->bytes_copied;
}

sa2a_status_t sa2a_comm_peer_counters(sa2a_comm_t *comm, int peer, sa2a_peer_counters_t *counters)
{
    if (comm == NULL || counters == NULL)
        return SA2A_FAIL_NULL("the communicator and the counters");
    sa2a_status_t status = peer == SA2A_ANY_PEER ? SA2A_OK : sa2a_check_rank(comm, peer, "peer");
    if (status != SA2A_OK)
        return status;

    sa2a_peer_counters_t sum = {0};
    sa2a_engine_enter(comm->engine);
    SA2A_LIST_FOREACH (sa2a_link_t, link, &comm->net.links, node) {
        if (peer == SA2A_ANY_PEER || peer == link->peer)
            add_link(&sum, link);
    }
    sa2a_engine_leave(comm->engine);
    return sa2a_struct_write(&sum, sizeof(sum), counters, "sa2a_peer_counters_t");
}

sa2a_status_t sa2a_comm_counters(sa2a_comm_t *comm, sa2a_comm_counters_t *counters)
{
    if (comm == NULL || counters == NULL)
        return SA2A_FAIL_NULL("the communicator and the counters");

    const sa2a_net_t *net = &comm->net;
    sa2a_engine_enter(comm->engine);
    sa2a_engine_poll(comm->engine); /* releases do not wake a sleeping rank */
    sa2a_count_stalls(comm);
    sa2a_comm_counters_t now = {.pool_bytes = net->pool.mapped.now,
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
    sa2a_engine_leave(comm->engine);
    return sa2a_struct_write(&now, sizeof(now), counters, "sa2a_comm_counters_t");
}

const char *sa2a_comm_transport(const sa2a_comm_t *comm)
{
    return comm != NULL ? comm->net.wide->ops->name : "";
}

const char *sa2a_comm_transport_detail(const sa2a_comm_t *comm)
{
    if (comm == NULL || comm->net.wide->detail[0] == '\0')
        return sa2a_comm_transport(comm);
    return comm->net.wide->detail;
}

const char *sa2a_comm_path(sa2a_comm_t *comm, int peer)
{
    if (comm == NULL)
        return "none";
    if (peer == comm->net.rank)
        return "self";
    sa2a_engine_enter(comm->engine);
    const sa2a_link_t *link = sa2a_net_find(&comm->net, peer);
    bool connected = link != NULL && link->answered && link->state == SA2A_LINK_OPEN;
    const char *path = !connected ? "none" : link->lends ? "shared" : sa2a_comm_transport(comm);
    sa2a_engine_leave(comm->engine);
    return path;
}

sa2a_status_t sa2a_comm_setting(const sa2a_comm_t *comm, size_t index, const char **name_p,
                                const char **value_p, const char **help_p)
{
    if (comm == NULL)
        return SA2A_FAIL_NULL("the communicator");
    if (index >= SA2A_N_SETTINGS)
        return SA2A_END;
    if (name_p != NULL)
        *name_p = sa2a_setting_name(index);
    if (value_p != NULL)
        *value_p = comm->net.config.values[index];
    if (help_p != NULL)
        *help_p = sa2a_setting_help(index);
    return SA2A_OK;
}
