#include "comm/ucx/worker.h"

#include "util/error.h"
#include "util/system.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OLDEST_VERSION "1.13"

sa2a_ucx_library_t sa2a_ucx;

/* ---- Loading ---- */

static bool is_before(const char *version)
{
    return strverscmp(sa2a_ucx.ucp_get_version_string(), version) < 0;
}

static sa2a_status_t open_library(void)
{
#define SYMBOL(name) {#name, offsetof(sa2a_ucx_library_t, name)},
    static const sa2a_symbol_t symbols[] = {SA2A_UCX_FUNCTIONS(SYMBOL)};
    static sa2a_library_t library = {"UCX library", "libucp.so.0", symbols, SA2A_COUNT_OF(symbols),
                                     &sa2a_ucx};
    sa2a_ucx.loaded_by_host = dlopen(library.soname, RTLD_NOW | RTLD_NOLOAD) != NULL;
    sa2a_status_t status = sa2a_library_load(&library);
    if (status == SA2A_OK && is_before(OLDEST_VERSION))
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "this UCX is too old: sa2a needs " OLDEST_VERSION " or later");
    return status;
}

/* UCX installs signal handlers as it loads, and at no other time. The host's are put back. */
static sa2a_status_t load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static sa2a_status_t result = SA2A_AGAIN;
    struct sigaction saved[NSIG] = {0}, now;
    pthread_mutex_lock(&lock);
    if (result != SA2A_OK) {
        for (int number = 1; number < NSIG; number++)
            sigaction(number, NULL, &saved[number]);
        result = open_library();
        for (int number = 1; number < NSIG; number++) {
            if (sigaction(number, NULL, &now) == 0 && now.sa_handler != saved[number].sa_handler)
                sigaction(number, &saved[number], NULL);
        }
    }
    sa2a_status_t status = result;
    pthread_mutex_unlock(&lock);
    return status;
}

/* ---- Settings ---- */

/* Whether a comma-separated list has one of `names`, which are patterns separated by '|'. */
static bool lists(const char *list, const char *names)
{
    char pattern[96];
    snprintf(pattern, sizeof(pattern), "?(*,)?(\\\\)@(%s)?(,*)", names);
    return fnmatch(pattern, list, FNM_EXTMATCH) == 0;
}

/* Whether one of UCX's allow-lists lets through some of a family of transports or devices.
 * `members` names any part of the family, and `family` the whole of it. */
static bool allows(const char *variable, const char *members, const char *family)
{
    const char *list = getenv(variable);
    if (list == NULL || lists(list, "all"))
        return true;
    return list[0] == '^' ? !lists(list + 1, family) : lists(list, members);
}

/* An RDMA device is named with its port, as in mlx5_0:1. UCX's shared memory is used only by
 * request, since a sender that is killed can block it for all the others. */
static void infer_transports(sa2a_ucx_worker_t *worker)
{
    worker->has_rdma = access("/dev/infiniband", F_OK) == 0 &&
                       allows("UCX_TLS", "ib*|rc*|dc*|ud*|srd*|gga*", "ib") &&
                       allows("UCX_NET_DEVICES", "*:*", "all");
    worker->has_tcp =
        allows("UCX_TLS", "tcp", "tcp") && allows("UCX_NET_DEVICES", "+([!:,])", "all");
    worker->has_shm =
        getenv("UCX_TLS") != NULL && allows("UCX_TLS", "sm|shm|mm|posix|sysv|xpmem", "sm|shm|mm");
}

/* The user's value of the variable UCX_<prefix><key>, which UCX also reads without the prefix. */
static const char *user_value(const char *prefix, const char *key)
{
    char name[64], short_name[64];
    snprintf(name, sizeof(name), "UCX_%s%s", prefix, key);
    snprintf(short_name, sizeof(short_name), "UCX_%s", key);
    const char *value = getenv(name);
    return value != NULL ? value : getenv(short_name);
}

/* Before 1.17, UCX knows the keys of its TCP transport only without their prefix. */
static void modify(ucp_config_t *config, const char *prefix, const char *key, const char *value)
{
    char name[64];
    bool bare = strcmp(prefix, "TCP_") == 0 && is_before("1.17");
    snprintf(name, sizeof(name), "%s%s", bare ? "" : prefix, key);
    sa2a_ucx.ucp_config_modify(config, name, value);
}

/* Makes sa2a's settings, except where the user has set the variable. UCX before 1.21 warns of a
 * setting for a transport that is not in use. docs/ucx.md gives the reason for each. */
static void configure(const sa2a_ucx_worker_t *worker, ucp_config_t *config)
{
    bool on_tcp = worker->has_tcp && !worker->has_rdma;
    const struct {
        bool applies;
        const char *prefix, *key, *value;
    } settings[] = {
        {true, "", "KEEPALIVE_INTERVAL", "inf"},
        {!is_before("1.18"), "", "RNDV_FRAG_MEM_TYPES", "host"},
        {!worker->has_rdma, "", "RNDV_THRESH", "380k"},
        {worker->has_shm, "MM_", "ERROR_HANDLING", "y"},
        {worker->has_shm, "", "ADAPTIVE_PROGRESS", "n"},
        {on_tcp && user_value("TCP_", "RX_SEG_SIZE") == NULL, "TCP_", "TX_SEG_SIZE", "64k"},
        {on_tcp, "TCP_", "CONN_NB", "y"},
        {on_tcp && is_before("1.16"), "", "ZCOPY_THRESH", "inf"},
        {on_tcp && is_before("1.16"), "TCP_", "PUT_ENABLE", "n"},
    };
    for (size_t i = 0; i < SA2A_COUNT_OF(settings); i++) {
        if (settings[i].applies && user_value(settings[i].prefix, settings[i].key) == NULL)
            modify(config, settings[i].prefix, settings[i].key, settings[i].value);
    }
}

/* ---- The worker ---- */

static sa2a_status_t check(ucs_status_t status, const char *call)
{
    if (status == UCS_OK)
        return SA2A_OK;
    return SA2A_FAIL(status == UCS_ERR_NO_MEMORY ? SA2A_ERR_NO_MEMORY : SA2A_ERR_SYSTEM,
                     "UCX %s: %s: %s", sa2a_ucx.ucp_get_version_string(), call,
                     sa2a_ucx.ucs_status_string(status));
}

#define CALL(function, ...) check(sa2a_ucx.function(__VA_ARGS__), #function)

/* `port` is the one to listen on, or 0 to leave that to UCX. Returns SA2A_AGAIN if it is taken. */
static sa2a_status_t create(sa2a_ucx_worker_t *worker, int n_ranks, unsigned long port)
{
    ucp_config_t *config;
    sa2a_status_t status = CALL(ucp_config_read, NULL, NULL, &config);
    if (status != SA2A_OK)
        return status;
    configure(worker, config);
    if (port != 0) {
        char text[24];
        snprintf(text, sizeof(text), "%lu", port);
        modify(config, "TCP_", "PORT_RANGE", text);
    }
    ucp_params_t params = {.field_mask =
                               UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
                           .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP,
                           .estimated_num_eps = (size_t)n_ranks};
    status =
        CALL(ucp_init_version, UCP_API_MAJOR, UCP_API_MINOR, &params, config, &worker->context);
    sa2a_ucx.ucp_config_release(config);
    if (status != SA2A_OK)
        return status;

    ucp_worker_params_t mode = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    ucs_status_t created = sa2a_ucx.ucp_worker_create(worker->context, &mode, &worker->handle);
    if (created != UCS_OK)
        sa2a_ucx_worker_close(worker);
    return created == UCS_ERR_BUSY && port != 0 ? SA2A_AGAIN : check(created, "ucp_worker_create");
}

/* Whether the port is in use on any address of the family. Both kinds of address start alike. */
static bool is_taken(sa_family_t family, unsigned long port)
{
    struct sockaddr_in6 any = {.sin6_family = family, .sin6_port = htons((uint16_t)port)};
    int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    bool taken = bind(fd, (struct sockaddr *)&any, sizeof(any)) != 0 && errno == EADDRINUSE;
    sa2a_close(&fd);
    return taken;
}

/* Given a range of ports, UCX draws from it for ever if none is free. Given a single port, it uses
 * that on every device or fails. So the ports of the user's range are offered one at a time. */
static sa2a_status_t create_in_port_range(sa2a_ucx_worker_t *worker, int n_ranks)
{
    enum { MAX_ATTEMPTS = 32 };
    const char *range = worker->has_tcp ? user_value("TCP_", "PORT_RANGE") : NULL;
    char *dash = NULL;
    unsigned long first = range != NULL ? strtoul(range, &dash, 10) : 0;
    if (first == 0)
        return create(worker, n_ranks, 0);
    unsigned long last = *dash == '-' ? strtoul(dash + 1, NULL, 10) : first;
    if (last < first || last > UINT16_MAX)
        return SA2A_FAIL(SA2A_ERR_INVALID, "UCX_TCP_PORT_RANGE=%s is not a range of ports", range);

    /* Ranks that start together begin at different ports, so that few of them collide. */
    unsigned long n_ports = last - first + 1, start = (unsigned long)getpid();
    for (unsigned long i = 0, attempts = 0; i < n_ports && attempts < MAX_ATTEMPTS; i++) {
        unsigned long port = first + (start + i) % n_ports;
        if (is_taken(AF_INET, port) || is_taken(AF_INET6, port))
            continue;
        sa2a_status_t status = create(worker, n_ranks, port);
        if (status != SA2A_AGAIN)
            return status;
        attempts++;
    }
    return SA2A_FAIL(SA2A_ERR_SYSTEM,
                     "no port of UCX_TCP_PORT_RANGE=%s is free on all of UCX's devices; allow one "
                     "for each communicator on this host, or name fewer in UCX_NET_DEVICES",
                     range);
}

sa2a_status_t sa2a_ucx_worker_open(sa2a_ucx_worker_t *worker, int n_ranks,
                                   ucp_am_recv_callback_t on_message, void *arg)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = SA2A_UCX_AM_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = arg};
    *worker = (sa2a_ucx_worker_t){.fd = -1};
    infer_transports(worker);

    sa2a_status_t status = load();
    if (status == SA2A_OK)
        status = create_in_port_range(worker, n_ranks);
    if (status == SA2A_OK)
        status = CALL(ucp_worker_set_am_recv_handler, worker->handle, &handler);
    if (status == SA2A_OK)
        status = CALL(ucp_worker_get_efd, worker->handle, &worker->fd);
    if (status == SA2A_OK)
        status =
            CALL(ucp_worker_get_address, worker->handle, &worker->address, &worker->address_len);
    if (status == SA2A_OK)
        status = CALL(ucp_context_query, worker->context, &attributes);
    worker->has_cuda = attributes.memory_types & UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    if (status != SA2A_OK)
        sa2a_ucx_worker_close(worker);
    return status;
}

void sa2a_ucx_worker_stop(sa2a_ucx_worker_t *worker)
{
    if (worker->address != NULL)
        sa2a_ucx.ucp_worker_release_address(worker->handle, worker->address);
    if (worker->handle != NULL)
        sa2a_ucx.ucp_worker_destroy(worker->handle);
    worker->address = NULL;
    worker->handle = NULL;
}

void sa2a_ucx_worker_close(sa2a_ucx_worker_t *worker)
{
    sa2a_ucx_worker_stop(worker);
    if (worker->context != NULL)
        sa2a_ucx.ucp_cleanup(worker->context);
    worker->context = NULL;
}
