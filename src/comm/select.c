/* Chooses and opens a rank's transports, and writes them into its address. */
#include "comm/link/link.h"

#include <glob.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sa2a_status_t attach_dpa(sa2a_context_t *ctx, sa2a_transport_base_t **transport_p)
{
#ifdef SA2A_HAVE_DOCA
    if (ctx->config.params.transport != SA2A_TRANSPORT_VERBS)
        return SA2A_FAIL(SA2A_ERR_INVALID,
                         "the DPA (SA2A_PROGRESS=dpa) needs SA2A_TRANSPORT=verbs");
    if (sa2a_dpa_attach(ctx, transport_p) == SA2A_OK)
        return SA2A_OK;
    sa2a_error_t cause = *sa2a_last_error();
    return SA2A_FAIL(cause.status, "cannot use the DPA (SA2A_PROGRESS=dpa): %s", cause.text);
#else
    (void)ctx, (void)transport_p;
    return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                     "SA2A_PROGRESS is dpa, but sa2a was built without the DPA (SA2A_WITH_DOCA)");
#endif
}

static sa2a_status_t attach(sa2a_context_t *ctx, sa2a_transport_t kind,
                            sa2a_transport_base_t **transport_p)
{
    if (ctx->config.params.progress == SA2A_PROGRESS_DPA)
        return attach_dpa(ctx, transport_p);
    if (kind == SA2A_TRANSPORT_TCP)
        return sa2a_tcp_attach(ctx, transport_p);
#ifdef SA2A_HAVE_UCX
    if (kind == SA2A_TRANSPORT_UCX)
        return sa2a_ucx_attach(ctx, transport_p);
#endif
#ifdef SA2A_HAVE_VERBS
    if (kind == SA2A_TRANSPORT_VERBS)
        return sa2a_verbs_attach(ctx, transport_p);
#endif
    return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "SA2A_TRANSPORT is %s, but sa2a was built without it",
                     sa2a_transport_name(kind));
}

/* Opens a transport and makes it the preferred one. TCP, if it was open, stays as the fallback. */
static sa2a_status_t prefer(sa2a_context_t *ctx, sa2a_transport_t kind)
{
    sa2a_transport_base_t *transport;
    sa2a_status_t status = attach(ctx, kind, &transport);
    if (status == SA2A_OK) {
        ctx->fallback = ctx->network;
        ctx->network = transport;
        ctx->network_kind = kind;
    }
    return status;
}

/* ---- TCP beside UCX ---- */

/* An empty variable counts as unset. */
static const char *variable_value(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && *value != '\0' ? value : NULL;
}

/* Writes a value of UCX_NET_DEVICES as one of SA2A_TCP_INTERFACES. In UCX's list, a leading ^
 * applies to every name. Returns false if there is no room. */
static bool translate_devices(const char *devices, char *text, size_t size)
{
    const char *mark = devices[0] == '^' ? "^" : "";
    size_t len = 0;
    for (const char *name = devices + strlen(mark); *name != '\0' && len < size;) {
        int name_len = (int)strcspn(name, ",");
        len += (size_t)snprintf(text + len, size - len, "%s%.*s,", mark, name_len, name);
        name += name_len + (name[name_len] == ',');
    }
    return len > 0 && len < size;
}

/* Opens TCP for the peers that have no UCX, but only where UCX's variables let UCX listen, unless
 * the settings of TCP say otherwise. UCX may need every port of its range, so TCP takes none of
 * those. A rank can do without TCP, so only a bad setting is an error. */
static sa2a_status_t add_fallback(sa2a_context_t *ctx)
{
    const char *interfaces = ctx->config.tcp.interfaces;
    const char *devices = variable_value("UCX_NET_DEVICES");
    bool has_interfaces = strcasecmp(interfaces, "auto") != 0;
    bool has_ports = strcasecmp(ctx->config.tcp.ports, "auto") != 0;
    if ((!has_interfaces && !ctx->network->uses_tcp) ||
        (!has_ports && variable_value("UCX_TCP_PORT_RANGE") != NULL))
        return SA2A_OK;

    char translated[512];
    bool follows_ucx = !has_interfaces && devices != NULL && strcmp(devices, "all") != 0;
    if (follows_ucx && !translate_devices(devices, translated, sizeof(translated)))
        return SA2A_OK;
    ctx->config.tcp.interfaces = follows_ucx ? translated : interfaces;
    sa2a_status_t status = sa2a_tcp_attach(ctx, &ctx->fallback);
    ctx->config.tcp.interfaces = interfaces;
    return status == SA2A_ERR_INVALID && !follows_ucx ? status : SA2A_OK;
}

/* ---- SA2A_TRANSPORT=auto ---- */

/* The variable with which the user has configured UCX, or NULL. */
static const char *ucx_variable(void)
{
    static const char *const names[] = {"UCX_TLS", "UCX_NET_DEVICES", "UCX_TCP_PORT_RANGE"};
    for (size_t i = 0; i < SA2A_COUNT_OF(names); i++) {
        if (variable_value(names[i]) != NULL)
            return names[i];
    }
    return NULL;
}

/* A container can see its host's devices in sysfs without having their device files. */
static bool has_active_rdma_port(void)
{
    glob_t states;
    if (access("/dev/infiniband", F_OK) != 0 ||
        glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &states) != 0)
        return false;
    bool active = false;
    for (size_t i = 0; i < states.gl_pathc && !active; i++) {
        char state[32];
        active = sa2a_read_kernel_file(states.gl_pathv[i], state, sizeof(state)) &&
                 strstr(state, ": ACTIVE");
    }
    globfree(&states);
    return active;
}

/* Says whether a value of UCX_NET_DEVICES has any bearing on IP, unlike "all" or RDMA ports. */
static bool limits_interfaces(const char *devices)
{
    bool limits = devices[0] == '^';
    for (const char *item = devices; *item != '\0' && !limits; item += strspn(item, ",")) {
        char name[IF_NAMESIZE];
        size_t len = strcspn(item, ",");
        snprintf(name, sizeof(name), "%.*s", (int)len, item);
        limits = if_nametoindex(name) != 0;
        item += len;
    }
    return limits;
}

/* Takes TCP where UCX cannot run, on the interfaces and the ports that UCX was given, unless the
 * settings of TCP say otherwise. To UCX, port 0 is any port. */
static sa2a_status_t stand_in_for_ucx(sa2a_context_t *ctx)
{
    const char *interfaces = ctx->config.tcp.interfaces, *ports = ctx->config.tcp.ports;
    const char *devices = variable_value("UCX_NET_DEVICES");
    const char *range = variable_value("UCX_TCP_PORT_RANGE");
    char translated[512];
    if (strcasecmp(interfaces, "auto") == 0 && devices != NULL && limits_interfaces(devices) &&
        translate_devices(devices, translated, sizeof(translated)))
        ctx->config.tcp.interfaces = translated;
    if (strcasecmp(ports, "auto") == 0 && range != NULL && range[0] != '0')
        ctx->config.tcp.ports = range;
    bool follows_ucx = ctx->config.tcp.interfaces != interfaces || ctx->config.tcp.ports != ports;
    sa2a_status_t status = prefer(ctx, SA2A_TRANSPORT_TCP);
    ctx->config.tcp.interfaces = interfaces;
    ctx->config.tcp.ports = ports;
    if (status == SA2A_OK || !follows_ucx)
        return status;
    sa2a_error_t cause = *sa2a_last_error();
    return SA2A_FAIL(status, "UCX cannot be used, so TCP takes its devices and ports: %s",
                     cause.text);
}

static sa2a_status_t choose(sa2a_context_t *ctx)
{
    const char *variable = ucx_variable();
    if (variable == NULL && !has_active_rdma_port()) {
        snprintf(ctx->reason, sizeof(ctx->reason),
                 "there is no active RDMA port, and no UCX variable chooses a network");
        return prefer(ctx, SA2A_TRANSPORT_TCP);
    }
    int len = variable != NULL
                  ? snprintf(ctx->reason, sizeof(ctx->reason), "%s is set", variable)
                  : snprintf(ctx->reason, sizeof(ctx->reason), "there is an active RDMA port");
    sa2a_status_t status = prefer(ctx, SA2A_TRANSPORT_UCX);
    if (status == SA2A_OK)
        return add_fallback(ctx);

    /* A UCX that refuses the user's configuration is an error: TCP might take another network. */
    if (variable != NULL && status != SA2A_ERR_UNSUPPORTED)
        return status;
    snprintf(ctx->reason + len, sizeof(ctx->reason) - (size_t)len, ", but UCX cannot be used: %s",
             sa2a_last_error()->text);
    if ((status = stand_in_for_ucx(ctx)) == SA2A_OK)
        sa2a_log(&ctx->config.log, SA2A_LOG_WARN, "rank %d uses TCP: %s", ctx->rank, ctx->reason);
    return status;
}

/* A peer that took TCP by default opens UCX for this rank if they meet in an allgather. With a
 * manual bootstrap it has given out its address before it hears of this rank, so this one offers
 * TCP. */
static sa2a_status_t obey(sa2a_context_t *ctx, sa2a_transport_t asked)
{
    snprintf(ctx->reason, sizeof(ctx->reason), "SA2A_TRANSPORT asks for it");
    sa2a_status_t status = prefer(ctx, asked);
    bool is_manual = ctx->config.params.bootstrap == SA2A_BOOTSTRAP_MANUAL;
    return status == SA2A_OK && asked == SA2A_TRANSPORT_UCX && is_manual ? add_fallback(ctx)
                                                                         : status;
}

/* ---- The rank's address ---- */

/* Writes the transports into the address, which keeps the identity that it has. */
static sa2a_status_t describe_transports(sa2a_context_t *ctx)
{
    assert(ctx->network != NULL);
    const sa2a_transport_base_t *other =
        ctx->network_kind != SA2A_TRANSPORT_TCP ? ctx->network : NULL;
    const sa2a_transport_base_t *tcp = other != NULL ? ctx->fallback : ctx->network;
    size_t other_len = other != NULL ? other->address_len : 0;
    size_t tcp_len = tcp != NULL ? tcp->address_len : 0;
    sa2a_address_t *address = realloc(ctx->address, sizeof(*address) + other_len + tcp_len);
    if (address == NULL)
        return SA2A_FAIL_NO_MEMORY("an address");

    ctx->address = address;
    address->transport = (uint8_t)ctx->network_kind;
    address->takes_device = ctx->network->carries_device;
    address->transport_len = (uint32_t)other_len;
    address->tcp_len = (uint32_t)tcp_len;
    if (other_len > 0)
        memcpy(address->transport_address, other->address, other_len);
    if (tcp_len > 0)
        memcpy(address->transport_address + other_len, tcp->address, tcp_len);
    return SA2A_OK;
}

sa2a_status_t sa2a_context_make_address(sa2a_context_t *ctx)
{
    ctx->address = malloc(sizeof(*ctx->address));
    ctx->addresses = calloc((size_t)ctx->n_ranks, sizeof(sa2a_address_t *));
    if (ctx->address == NULL || ctx->addresses == NULL)
        return SA2A_FAIL_NO_MEMORY("the address table");

    sa2a_status_t status = sa2a_address_init(ctx->address, &ctx->config.params);
    if (status == SA2A_OK)
        status = describe_transports(ctx);
    return status == SA2A_OK ? sa2a_loopback_attach(ctx, NULL, &ctx->self) : status;
}

sa2a_status_t sa2a_context_open(sa2a_context_t *ctx, sa2a_loopback_group_t **group_p)
{
    if (group_p != NULL && ctx->config.params.progress == SA2A_PROGRESS_DPA)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "SA2A_PROGRESS is dpa, but a job within one process cannot use the DPA");
    if (group_p != NULL)
        return sa2a_loopback_attach(ctx, group_p, &ctx->network);

    sa2a_transport_t asked = ctx->config.params.transport;
    sa2a_status_t status = asked == SA2A_TRANSPORT_AUTO ? choose(ctx) : obey(ctx, asked);
    if (status != SA2A_OK || (status = sa2a_context_make_address(ctx)) != SA2A_OK)
        return status;
    ctx->address->ip_hash = sa2a_address_hash_ips();
    if (sa2a_shm_attach(ctx, &ctx->shm, &ctx->address->host) != SA2A_OK) {
        sa2a_log(&ctx->config.log, SA2A_LOG_WARN,
                 "rank %d treats the ranks on its host as remote: %s", ctx->rank,
                 sa2a_last_error()->text);
        ctx->pool.shareable = false;
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_context_adapt_to(sa2a_context_t *ctx, const sa2a_address_t *peer)
{
    if (!sa2a_address_can_adapt(ctx->address))
        return SA2A_OK;
    if (prefer(ctx, peer->transport) != SA2A_OK) {
        sa2a_error_t cause = *sa2a_last_error();
        return SA2A_FAIL_PEER(SA2A_ERR_MISMATCH, (int)peer->rank,
                              "rank %u has only %s (SA2A_TRANSPORT), which rank %d cannot use: %s",
                              peer->rank, sa2a_transport_name(peer->transport), ctx->rank,
                              cause.text);
    }
    snprintf(ctx->reason, sizeof(ctx->reason), "rank %u has no other", peer->rank);
    return describe_transports(ctx);
}
