#include "comm/ucx/worker.h"

#include "comm/ucx/description.h"
#include "comm/ucx/rehearsal.h"
#include "util/error.h"
#include "util/system.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* More than any file that UCX makes for shared memory. */
#define LARGEST_SEGMENT (256 * SA2A_MIB)

/* A value of UCX_TLS. It leaves the transports of CUDA. */
#define WITHOUT_SHARED_MEMORY "^sm"

/* What sa2a wants different from UCX's defaults, unless the user has set the variable. */
static const struct {
    const char *variable;
    const char *key;
    const char *value;
    const char *before; /* the first version that can do without it, or NULL */
} preferences[] = {
    /* Without this, asking to hear of failures rules out shared memory. */
    {"UCX_MM_ERROR_HANDLING", "MM_ERROR_HANDLING", "y"},

    /* Offered device fragments, UCX tries one out at the first send, and freeing it waits for every
     * kernel of the process. */
    {"UCX_RNDV_FRAG_MEM_TYPES", "RNDV_FRAG_MEM_TYPES", "host"},

    /* Several packets should fit in one read. Up to 1.16 the keys have no prefix. */
    {"UCX_TCP_TX_SEG_SIZE", "TX_SEG_SIZE", "384k"},
    {"UCX_TCP_TX_SEG_SIZE", "TCP_TX_SEG_SIZE", "384k"},
    {"UCX_TCP_RX_SEG_SIZE", "RX_SEG_SIZE", "384k"},
    {"UCX_TCP_RX_SEG_SIZE", "TCP_RX_SEG_SIZE", "384k"},

    /* A blocking connect holds the lock for as long as a lost host stays silent, and UCX asserts if
     * the peer dies during one. */
    {"UCX_TCP_CONN_NB", "TCP_CONN_NB", "y"},
    {"UCX_TCP_CONN_NB", "CONN_NB", "y"},

    /* Links watch their peers themselves. UCX's check crashes on an endpoint that it has failed to
     * connect to a dead peer, and would begin the handshake before the connection is made. */
    {"UCX_KEEPALIVE_INTERVAL", "KEEPALIVE_INTERVAL", "inf"},

    /* This bounds a short message in shared memory, and 1.13 is sent no other kind. */
    {"UCX_MM_FIFO_ELEM_SIZE", "MM_FIFO_ELEM_SIZE", "24576", "1.14"},

    /* A zero-copy TCP send that meets a reset is completed twice, which is fatal in a build with
     * assertions, such as Debian's 1.13. Short messages are not of that kind. Rendezvous by
     * RDMA heeds neither setting, until the protocols of 1.16. */
    {"UCX_ZCOPY_THRESH", "ZCOPY_THRESH", "inf", "1.16"},
    {"UCX_TCP_PUT_ENABLE", "PUT_ENABLE", "n", "1.16"},
};

static sa2a_status_t check(ucs_status_t status, const char *call)
{
    if (status == UCS_OK)
        return SA2A_OK;
    return SA2A_FAIL(status == UCS_ERR_NO_MEMORY ? SA2A_ERR_NO_MEMORY : SA2A_ERR_SYSTEM,
                     "UCX %s: %s: %s (UCX_LOG_LEVEL=warn says more)",
                     sa2a_ucx.ucp_get_version_string(), call, sa2a_ucx.ucs_status_string(status));
}

static bool may_use_rdma(void)
{
    const char *transports = getenv("UCX_TLS");
    return access("/dev/infiniband", F_OK) == 0 &&
           (transports == NULL || strcmp(transports, "tcp") != 0);
}

/* `transports` is NULL to leave the choice to UCX and the user. */
static sa2a_status_t open_context(sa2a_ucx_worker_t *worker, const char *transports)
{
    ucp_config_t *config;
    sa2a_status_t status = check(sa2a_ucx.ucp_config_read(NULL, NULL, &config), "ucp_config_read");
    if (status != SA2A_OK)
        return status;
    for (size_t i = 0; i < SA2A_COUNT_OF(preferences); i++) {
        const char *before = preferences[i].before;
        if (getenv(preferences[i].variable) == NULL &&
            (before == NULL || sa2a_ucx_is_before(before)))
            sa2a_ucx.ucp_config_modify(config, preferences[i].key, preferences[i].value);
    }
    /* Without RDMA, a rendezvous saves no copy and costs two trips. */
    if (!worker->may_use_rdma && getenv("UCX_RNDV_THRESH") == NULL)
        sa2a_ucx.ucp_config_modify(config, "RNDV_THRESH", "380k");
    if (transports != NULL)
        sa2a_ucx.ucp_config_modify(config, "TLS", transports);

    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP};
    status = check(
        sa2a_ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &params, config, &worker->context),
        "ucp_init");
    sa2a_ucx.ucp_config_release(config);
    return status;
}

static int drop_complaint(const char *file, unsigned line, const char *function, int level,
                          const void *component, const char *format, va_list args)
{
    (void)file, (void)line, (void)level, (void)component, (void)format, (void)args;
    return strcmp(function, "ucp_warn_unused_uct_config") != 0;
}

/* A new worker warns of each preference that is for another version, or for a transport that is not
 * in use. That would be printed where the host has loaded UCX first. */
static ucs_status_t create_quietly(sa2a_ucx_worker_t *worker)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SERIALIZED};
    pthread_mutex_lock(&lock);
    sa2a_ucx.ucs_log_push_handler(drop_complaint);
    ucs_status_t status = sa2a_ucx.ucp_worker_create(worker->context, &params, &worker->handle);
    sa2a_ucx.ucs_log_pop_handler();
    pthread_mutex_unlock(&lock);
    return status;
}

static sa2a_status_t open_worker(sa2a_ucx_worker_t *worker, ucp_am_recv_callback_t on_message,
                                 void *arg)
{
    ucp_am_handler_param_t handler = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = SA2A_UCX_AM_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG,
        .cb = on_message,
        .arg = arg};

    sa2a_status_t status = check(create_quietly(worker), "ucp_worker_create");
    if (status == SA2A_OK)
        status = check(sa2a_ucx.ucp_worker_set_am_recv_handler(worker->handle, &handler),
                       "ucp_worker_set_am_recv_handler");
    if (status == SA2A_OK)
        status =
            check(sa2a_ucx.ucp_worker_get_efd(worker->handle, &worker->fd), "ucp_worker_get_efd");
    if (status == SA2A_OK)
        status = check(
            sa2a_ucx.ucp_worker_get_address(worker->handle, &worker->address, &worker->address_len),
            "ucp_worker_get_address");
    return status;
}

/* UCX sizes those files without a look at the limit, and so would raise SIGXFSZ. */
static bool files_may_be_large(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= LARGEST_SEGMENT;
}

static sa2a_status_t open_with(sa2a_ucx_worker_t *worker, const char *transports,
                               ucp_am_recv_callback_t on_message, void *arg)
{
    sa2a_status_t status = open_context(worker, transports);
    if (status == SA2A_OK && transports == NULL && !files_may_be_large() &&
        sa2a_ucx_may_make_files(worker->context))
        status = SA2A_FAIL(SA2A_ERR_SYSTEM,
                           "UCX_TLS allows posix, whose files may pass this process's file size "
                           "limit; leave it out, or raise the limit to 256 MiB");
    if (status == SA2A_OK)
        status = open_worker(worker, on_message, arg);
    if (status != SA2A_OK) {
        sa2a_ucx_worker_close(worker);
        return status;
    }
    worker->may_use_shared_memory =
        (transports == NULL || strcmp(transports, WITHOUT_SHARED_MEMORY) != 0) &&
        sa2a_ucx_may_have_shared_memory(worker->context);
    return SA2A_OK;
}

/* In the environment, or in one of UCX's files, where `all` looks like no choice. */
static bool user_chose_transports(void)
{
    ucp_config_t *config;
    if (getenv("UCX_TLS") != NULL || sa2a_ucx.ucp_config_read(NULL, NULL, &config) != UCS_OK)
        return true;
    bool chose = sa2a_ucx_restricts_transports(config);
    sa2a_ucx.ucp_config_release(config);
    return chose;
}

/* A sender that is killed can block UCX's shared memory for all the others (see canary.c), so that
 * is used only where there is no network. One transport that cannot start fails the whole worker,
 * and containers restrict shared memory: the last try leaves a rank that can at least share. */
static sa2a_status_t open_what_works(sa2a_ucx_worker_t *worker, ucp_am_recv_callback_t on_message,
                                     void *arg)
{
    if (user_chose_transports())
        return open_with(worker, NULL, on_message, arg);

    sa2a_status_t status = open_with(worker, WITHOUT_SHARED_MEMORY, on_message, arg);
    if (status != SA2A_OK || sa2a_ucx_may_have_network(worker->context))
        return status;
    sa2a_ucx_worker_close(worker);
    status = open_with(worker, files_may_be_large() ? NULL : "^posix", on_message, arg);
    return status == SA2A_OK ? status : open_with(worker, WITHOUT_SHARED_MEMORY, on_message, arg);
}

sa2a_status_t sa2a_ucx_worker_open(sa2a_ucx_worker_t *worker, ucp_am_recv_callback_t on_message,
                                   void *arg)
{
    *worker = (sa2a_ucx_worker_t){.fd = -1, .may_use_rdma = may_use_rdma()};

    /* UCX starts a thread of its own. */
    sigset_t signals;
    sa2a_signals_block(&signals);
    sa2a_status_t status = sa2a_ucx_rehearse_worker();
    if (status == SA2A_OK)
        status = sa2a_ucx_load();
    if (status == SA2A_OK)
        status = open_what_works(worker, on_message, arg);
    sa2a_signals_restore(&signals);
    return status;
}

uint64_t sa2a_ucx_worker_memory_types(const sa2a_ucx_worker_t *worker)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    return sa2a_ucx.ucp_context_query(worker->context, &attributes) == UCS_OK
               ? attributes.memory_types
               : 0;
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
