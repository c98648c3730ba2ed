/* What communicators and exchanges report: paths, settings, pending work and counters. */
#include "api/handles.h"
#include "progress/placement.h"

sa2a_status_t sa2a_exchange_describe(sa2a_exchange_t *ex, char **text_p)
{
    if (ex == NULL || text_p == NULL)
        return SA2A_FAIL_NULL("the exchange and the output");
    sa2a_text_t text = {0};
    sa2a_engine_t *engine = sa2a_engine_of(ex);
    sa2a_engine_enter(engine);
    sa2a_exchange_list_pending(ex, &text);
    sa2a_engine_leave(engine);
    return sa2a_text_finish(&text, text_p);
}

sa2a_status_t sa2a_comm_placement(sa2a_comm_t *comm, char **text_p)
{
    if (comm == NULL || text_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the output");
    sa2a_text_t text = {0};
    sa2a_engine_enter(comm->engine);
    sa2a_place_describe(sa2a_thread_handle(comm->engine), &text);
    sa2a_engine_leave(comm->engine);
    return sa2a_text_finish(&text, text_p);
}

const char *sa2a_comm_transport(const sa2a_comm_t *comm)
{
    return comm != NULL ? sa2a_context_transport(comm->ctx) : "";
}

const char *sa2a_comm_transport_detail(const sa2a_comm_t *comm)
{
    return comm != NULL ? sa2a_context_transport_detail(comm->ctx) : "";
}

const char *sa2a_comm_transport_reason(const sa2a_comm_t *comm)
{
    return comm != NULL ? sa2a_context_transport_reason(comm->ctx) : "";
}

const char *sa2a_comm_path(sa2a_comm_t *comm, int peer)
{
    if (comm == NULL)
        return "none";
    sa2a_engine_enter(comm->engine);
    const char *path = sa2a_context_path(comm->ctx, peer);
    sa2a_engine_leave(comm->engine);
    return path;
}

sa2a_status_t sa2a_comm_setting(const sa2a_comm_t *comm, size_t index, const char **name_p,
                                const char **value_p, const char **help_p)
{
    if (index >= SA2A_N_SETTINGS)
        return SA2A_END;
    if (name_p != NULL)
        *name_p = sa2a_setting_name(index);
    if (value_p != NULL)
        *value_p = comm != NULL ? sa2a_config_value(sa2a_context_config(comm->ctx), index)
                                : sa2a_setting_default(index);
    if (help_p != NULL)
        *help_p = sa2a_setting_help(index);
    return SA2A_OK;
}

/* Returns the reason why `peer` has failed, or NULL if it is not known to have. */
static const sa2a_error_t *failure_of(const sa2a_comm_t *comm, int peer)
{
    const sa2a_endpoint_t *ep = sa2a_context_find(comm->ctx, peer);
    bool failed = ep != NULL && sa2a_endpoint_is_down(ep) && !sa2a_endpoint_has_departed(ep);
    return failed ? sa2a_endpoint_error(ep) : NULL;
}

sa2a_status_t sa2a_comm_peer_status(sa2a_comm_t *comm, int peer, sa2a_error_t *error)
{
    if (comm == NULL)
        return SA2A_FAIL_NULL("the communicator");
    sa2a_status_t status = sa2a_check_rank(comm, peer, "peer");
    if (status != SA2A_OK)
        return status;

    sa2a_engine_enter(comm->engine);
    const sa2a_error_t *failure = failure_of(comm, peer);
    if (failure != NULL)
        status = sa2a_error_repeat(failure);
    if (failure != NULL && error != NULL)
        *error = *failure;
    return sa2a_leave(comm->engine, status);
}

/* ---- Structs that lead with their size, so that programs and the library can differ in age ----
 */

/* No struct will grow this large, so a larger size must be garbage. */
#define LARGEST_STRUCT ((size_t)4096)

static sa2a_status_t size_of(const void *user_struct, const char *name, size_t *size_p)
{
    memcpy(size_p, user_struct, sizeof(*size_p));
    if (*size_p < sizeof(size_t) || *size_p > LARGEST_STRUCT || *size_p % sizeof(size_t) != 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "struct_size is %zu; set it to sizeof(%s)", *size_p,
                         name);
    return SA2A_OK;
}

sa2a_status_t sa2a_struct_read(const void *from, void *to, size_t size, const char *name)
{
    size_t given;
    sa2a_status_t status = size_of(from, name, &given);
    if (status != SA2A_OK)
        return status;
    if (SA2A_LIKELY(given == size)) {
        memcpy(to, from, size);
        return SA2A_OK;
    }
    memcpy(to, from, sa2a_min(given, size));
    if (given < size)
        memset((uint8_t *)to + given, 0, size - given);
    for (size_t i = size; i < given; i++) {
        if (((const uint8_t *)from)[i] != 0)
            return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "%s sets a field that sa2a %s does not know",
                             name, sa2a_version());
    }
    return SA2A_OK;
}

/* Fills as much as the caller's struct has, and zeroes the rest of it. */
static sa2a_status_t struct_write(const void *from, size_t size, void *to, const char *name)
{
    size_t given;
    sa2a_status_t status = size_of(to, name, &given);
    if (status != SA2A_OK)
        return status;
    memset(to, 0, given);
    memcpy(to, from, sa2a_min(given, size));
    memcpy(to, &given, sizeof(given));
    return SA2A_OK;
}

/* ---- Counters ---- */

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
    PEER(bytes_transport), PEER(mappings_refused), PEER(bytes_staged), PEER(bytes_copied),
    PEER(chunks_routed)};

static const counter_t comm_counters[] = {
    COMM(pool_bytes), COMM(pool_bytes_peak), COMM(used_bytes), COMM(used_bytes_peak),
    COMM(lent_bytes), COMM(lent_bytes_peak), COMM(held_bytes), COMM(held_bytes_peak),
    COMM(stalls), COMM(stall_ns), COMM(device_pool_bytes), COMM(device_pool_bytes_peak),
    COMM(device_used_bytes), COMM(device_used_bytes_peak), COMM(resident_bytes),
    COMM(peer_pool_bytes), COMM(peer_resident_bytes)};
/* clang-format on */

static_assert(sizeof(sa2a_peer_counters_t) == (1 + SA2A_COUNT_OF(peer_counters)) * sizeof(uint64_t),
              "each counter of a peer is listed");
static_assert(sizeof(sa2a_comm_counters_t) == (1 + SA2A_COUNT_OF(comm_counters)) * sizeof(uint64_t),
              "each counter of a communicator is listed");

static uint64_t *field_of(void *counters, const counter_t *counter)
{
    return (uint64_t *)(void *)((char *)counters + counter->offset);
}

static void add_endpoint(sa2a_peer_counters_t *sum, sa2a_endpoint_t *ep)
{
    for (size_t i = 0; i < SA2A_COUNT_OF(peer_counters); i++)
        *field_of(sum, &peer_counters[i]) +=
            *field_of(sa2a_endpoint_counters(ep), &peer_counters[i]);
}

/* A rank that was replaced has an endpoint for each of its processes. */
static sa2a_peer_counters_t count_peer(sa2a_context_t *ctx, int peer)
{
    sa2a_peer_counters_t sum = {0};
    for (sa2a_endpoint_t *ep = NULL; (ep = sa2a_context_next_endpoint(ctx, ep)) != NULL;) {
        if (peer == SA2A_ANY_PEER || peer == sa2a_endpoint_peer(ep))
            add_endpoint(&sum, ep);
    }
    return sum;
}

static sa2a_comm_counters_t count_comm(sa2a_comm_t *comm, bool ask_kernel)
{
    sa2a_pool_t *pool = sa2a_context_pool(comm->ctx);
    sa2a_coll_t *coll = &comm->coll;
    sa2a_engine_poll(comm->engine); /* releases do not wake a sleeping rank */
    sa2a_comm_counters_t counters = {.pool_bytes = pool->mapped.now,
                                     .pool_bytes_peak = pool->mapped.peak,
                                     .used_bytes = pool->used.now,
                                     .used_bytes_peak = sa2a_pool_used(pool).peak,
                                     .lent_bytes = sa2a_context_lent(comm->ctx).now,
                                     .lent_bytes_peak = sa2a_context_lent(comm->ctx).peak,
                                     .held_bytes = coll->rank.budget.held.now,
                                     .held_bytes_peak = coll->rank.budget.held.peak,
                                     .stalls = coll->senders.stalls,
                                     .stall_ns = sa2a_senders_stall_ns(&coll->senders, &coll->rank),
                                     .device_pool_bytes = pool->device_mapped.now,
                                     .device_pool_bytes_peak = pool->device_mapped.peak,
                                     .device_used_bytes = pool->device_used.now,
                                     .device_used_bytes_peak = pool->device_used.peak};
    if (ask_kernel) {
        counters.resident_bytes = sa2a_pool_resident(pool);
        sa2a_context_count_imports(comm->ctx, &counters);
    }
    return counters;
}

sa2a_status_t sa2a_comm_peer_counters(sa2a_comm_t *comm, int peer, sa2a_peer_counters_t *counters)
{
    if (comm == NULL || counters == NULL)
        return SA2A_FAIL_NULL("the communicator and the counters");
    sa2a_status_t status = peer == SA2A_ANY_PEER ? SA2A_OK : sa2a_check_rank(comm, peer, "peer");
    if (status != SA2A_OK)
        return status;

    sa2a_engine_enter(comm->engine);
    sa2a_peer_counters_t sum = count_peer(comm->ctx, peer);
    sa2a_engine_leave(comm->engine);
    return struct_write(&sum, sizeof(sum), counters, "sa2a_peer_counters_t");
}

sa2a_status_t sa2a_comm_counters(sa2a_comm_t *comm, sa2a_comm_counters_t *counters)
{
    if (comm == NULL || counters == NULL)
        return SA2A_FAIL_NULL("the communicator and the counters");
    sa2a_engine_enter(comm->engine);
    sa2a_comm_counters_t now =
        count_comm(comm, counters->struct_size > offsetof(sa2a_comm_counters_t, resident_bytes));
    sa2a_engine_leave(comm->engine);
    return struct_write(&now, sizeof(now), counters, "sa2a_comm_counters_t");
}

static void write_counters(sa2a_text_t *json, void *counters, const counter_t *table, size_t n)
{
    for (size_t i = 0; i < n; i++)
        sa2a_text_add(json, "%s\"%s\":%" PRIu64, i > 0 ? "," : "", table[i].name,
                      *field_of(counters, &table[i]));
}

static void write_peer(sa2a_text_t *json, sa2a_comm_t *comm, int peer, sa2a_peer_counters_t *sum)
{
    const sa2a_error_t *failure = failure_of(comm, peer);
    sa2a_text_add(json, "{\"rank\":%d,\"path\":\"%s\",\"failure\":", peer,
                  sa2a_context_path(comm->ctx, peer));
    if (failure != NULL)
        sa2a_text_add_json(json, failure->text);
    sa2a_text_add(json, failure != NULL ? "," : "null,");
    write_counters(json, sum, peer_counters, SA2A_COUNT_OF(peer_counters));
    sa2a_text_add(json, "}");
}

static int compare_peers(const void *a, const void *b)
{
    return sa2a_endpoint_peer(*(sa2a_endpoint_t *const *)a) -
           sa2a_endpoint_peer(*(sa2a_endpoint_t *const *)b);
}

/* Sorts the endpoints by rank, so that the cost follows their number and not the job's size. */
static void write_peers(sa2a_text_t *json, sa2a_comm_t *comm)
{
    size_t n = 0;
    for (sa2a_endpoint_t *ep = NULL; (ep = sa2a_context_next_endpoint(comm->ctx, ep)) != NULL;)
        n++;
    sa2a_endpoint_t **endpoints = calloc(n + 1, sizeof(sa2a_endpoint_t *));
    if (endpoints == NULL) {
        json->failed = true;
        return;
    }
    n = 0;
    for (sa2a_endpoint_t *ep = NULL; (ep = sa2a_context_next_endpoint(comm->ctx, ep)) != NULL;)
        endpoints[n++] = ep;
    qsort(endpoints, n, sizeof(sa2a_endpoint_t *), compare_peers);

    for (size_t i = 0; i < n;) {
        int peer = sa2a_endpoint_peer(endpoints[i]);
        sa2a_peer_counters_t sum = {0};
        for (; i < n && sa2a_endpoint_peer(endpoints[i]) == peer; i++)
            add_endpoint(&sum, endpoints[i]);
        write_peer(json, comm, peer, &sum);
        sa2a_text_add(json, "%s", i < n ? "," : "");
    }
    free(endpoints);
}

sa2a_status_t sa2a_comm_counters_json(sa2a_comm_t *comm, char **text_p)
{
    if (comm == NULL || text_p == NULL)
        return SA2A_FAIL_NULL("the communicator and the output");
    sa2a_text_t json = {0};
    sa2a_text_add(&json, "{\"rank\":%d,\"n_ranks\":%d,\"transport\":\"%s\",\"transport_detail\":",
                  sa2a_context_rank(comm->ctx), sa2a_context_size(comm->ctx),
                  sa2a_comm_transport(comm));
    sa2a_text_add_json(&json, sa2a_comm_transport_detail(comm));

    sa2a_engine_enter(comm->engine);
    sa2a_comm_counters_t own = count_comm(comm, true);
    sa2a_peer_counters_t sum = count_peer(comm->ctx, SA2A_ANY_PEER);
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
