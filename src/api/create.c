/* Making communicators. */
#include "api/handles.h"

static sa2a_status_t read_params(const sa2a_comm_params_t *given, sa2a_comm_params_t *params)
{
    *params = (sa2a_comm_params_t){.struct_size = sizeof(*params)};
    return given != NULL ? sa2a_struct_read(given, params, sizeof(*params), "sa2a_comm_params_t")
                         : SA2A_OK;
}

static sa2a_status_t check_size(int n_ranks)
{
    if (n_ranks < 1 || n_ranks > SA2A_MAX_RANKS)
        return SA2A_FAIL(SA2A_ERR_INVALID, "a job has 1 to %d ranks, not %d", SA2A_MAX_RANKS,
                         n_ranks);
    return SA2A_OK;
}

static sa2a_status_t attach_gpu(sa2a_context_t *ctx, const sa2a_cuda_params_t *given)
{
    sa2a_cuda_params_t params;
    sa2a_status_t status = sa2a_struct_read(given, &params, sizeof(params), "sa2a_cuda_params_t");
    if (status != SA2A_OK)
        return status;
    if (params.device < 0 || params.n_peer_devices < 0 ||
        (params.n_peer_devices > 0 && params.peer_devices == NULL))
        return SA2A_FAIL(SA2A_ERR_INVALID, "the CUDA device or the list of its peers is invalid");
    return sa2a_context_use_gpu(ctx, &params);
}

/* Peers connect in their first round, which should not stall. Room for this many, and for a few
 * slabs and listeners, stays within the usual limit of 1024 descriptors. */
static void reserve_fds(const sa2a_engine_t *engine, int n_ranks)
{
    enum { MOST_PEERS = 100, FOR_A_PEER = 4, FOR_THE_RANK = 16 };
    int n_peers = n_ranks > MOST_PEERS ? MOST_PEERS : n_ranks - 1;
    sa2a_reserve_fds(engine->wake_fd, FOR_THE_RANK + FOR_A_PEER * n_peers);
}

/* Makes `n_comms` communicators on a new engine: a loopback group, or one rank that listens. */
static sa2a_status_t create(sa2a_config_t *config, bool in_process, int n_comms,
                            sa2a_comm_t **comms)
{
    sa2a_engine_t *engine;
    sa2a_status_t status = sa2a_engine_create(config->params.spin_us, &engine);
    if (status != SA2A_OK)
        return status;

    if (!in_process)
        reserve_fds(engine, config->params.n_ranks);
    engine->user_idle = config->params.idle;
    engine->user_idle_arg = config->params.idle_arg;
    engine->spin_adapts = config->spin_is_default;
    sa2a_engine_enter(engine);
    sa2a_loopback_group_t *group = NULL;
    int n_made = 0;
    while (n_made < n_comms && status == SA2A_OK) {
        if (in_process)
            config->params.rank = n_made;
        status = sa2a_comm_new(engine, config, in_process, &comms[n_made]);
        if (status != SA2A_OK)
            break;
        sa2a_context_t *ctx = comms[n_made++]->ctx;
        if (config->params.cuda != NULL)
            status = attach_gpu(ctx, config->params.cuda);
        if (status == SA2A_OK)
            status = sa2a_context_open(ctx, in_process ? &group : NULL);
    }
    if (status == SA2A_OK && config->params.progress != SA2A_PROGRESS_CALLER)
        status = sa2a_thread_start(engine, &config->log);

    sa2a_error_t error = *sa2a_last_error();
    while (status != SA2A_OK && n_made > 0) {
        sa2a_comm_drop(comms[--n_made]);
        comms[n_made] = NULL;
    }
    sa2a_error_repeat(&error);
    engine->refs--;
    return sa2a_leave(engine, status);
}

sa2a_status_t sa2a_comm_create_loopback(const sa2a_comm_params_t *params, int n_ranks,
                                        sa2a_comm_t **comms)
{
    if (comms == NULL)
        return SA2A_FAIL_NULL("the array of communicators");
    sa2a_comm_params_t own;
    sa2a_config_t config;
    sa2a_status_t status = read_params(params, &own);
    if (status != SA2A_OK || (status = check_size(n_ranks)) != SA2A_OK ||
        (status = sa2a_config_read(&own, &config)) != SA2A_OK)
        return status;
    config.params.n_ranks = n_ranks;
    return create(&config, true, n_ranks, comms);
}

/* Settles `rank`, `n_ranks` and `allgather`. A job that nobody launched has one rank. */
static sa2a_status_t find_place(sa2a_comm_params_t *params, sa2a_launcher_t *launcher)
{
    if (params->bootstrap == SA2A_BOOTSTRAP_LAUNCHER) {
        if (params->rank != 0 || params->n_ranks != 0 || params->allgather != NULL)
            return SA2A_FAIL(
                SA2A_ERR_INVALID,
                "rank, n_ranks and allgather need `bootstrap` to say how they are used");
        sa2a_status_t status = sa2a_bootstrap_ask_launcher(launcher, params);
        if (status != SA2A_OK)
            return status;
    } else if (params->bootstrap == SA2A_BOOTSTRAP_MANUAL) {
        params->allgather = NULL;
    } else if (params->bootstrap != SA2A_BOOTSTRAP_ALLGATHER) {
        return SA2A_FAIL(SA2A_ERR_INVALID, "%d is no kind of bootstrap", (int)params->bootstrap);
    } else if (params->allgather == NULL) {
        return SA2A_FAIL(SA2A_ERR_INVALID, "SA2A_BOOTSTRAP_ALLGATHER needs an allgather callback");
    } else if (params->n_ranks == 0) {
        return SA2A_FAIL(SA2A_ERR_INVALID, "the job has 0 ranks: set n_ranks, or from MPI give "
                                           "neither MPI_COMM_NULL nor an intercommunicator");
    }

    sa2a_status_t status = check_size(params->n_ranks);
    if (status == SA2A_OK && (params->rank < 0 || params->rank >= params->n_ranks))
        return SA2A_FAIL(SA2A_ERR_INVALID, "rank %d is out of range for a job of %d", params->rank,
                         params->n_ranks);
    return status;
}

sa2a_status_t sa2a_comm_create(const sa2a_comm_params_t *params, sa2a_comm_t **comm_p)
{
    /* Once the rank knows its place, it tells the others of any failure, so that they do not
     * wait. */
    sa2a_comm_params_t own;
    sa2a_launcher_t launcher = {.timeout_ms = SA2A_DEFAULT_LAUNCH_TIMEOUT_MS};
    sa2a_status_t read = read_params(params, &own);
    sa2a_status_t status = read == SA2A_ERR_INVALID ? read : find_place(&own, &launcher);
    if (status != SA2A_OK)
        return status;

    sa2a_config_t config;
    sa2a_comm_t *comm = NULL;
    bool alone = own.bootstrap == SA2A_BOOTSTRAP_LAUNCHER && own.n_ranks == 1;
    if ((status = sa2a_config_read(&own, &config)) == SA2A_OK) {
        launcher.timeout_ms = config.params.launch_timeout_ms;
        status = comm_p == NULL ? SA2A_FAIL_NULL("the output") : read;
    }
    if (status == SA2A_OK)
        status = create(&config, alone, 1, &comm);
    sa2a_status_t met = !alone && own.allgather != NULL
                            ? sa2a_bootstrap_meet(&own, comm != NULL ? comm->ctx : NULL)
                            : status;
    if (status == SA2A_OK)
        status = met;

    if (status == SA2A_OK) {
        *comm_p = comm;
    } else if (comm != NULL) {
        sa2a_error_t error = *sa2a_last_error();
        sa2a_comm_close(comm, 0);
        sa2a_error_repeat(&error);
    }
    return status;
}
