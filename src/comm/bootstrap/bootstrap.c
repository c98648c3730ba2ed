/* Joining a job: finding this rank's place in it, and gathering the addresses of the others. */
#include "comm/bootstrap/bootstrap.h"

#include <stdlib.h>
#include <string.h>

/* ---- The launcher ---- */

/* The name of a variable that shows this process to be one of several that were launched. */
static const char *sign_of_launcher(void)
{
    static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS",
                                        "MV2_COMM_WORLD_SIZE", "PALS_LOCAL_SIZE"};
    static const char *const channels[] = {"PMIX_NAMESPACE", "PMI_FD", "PMI_PORT"};
    bool size_known = false;
    for (size_t i = 0; i < SA2A_COUNT_OF(sizes); i++) {
        const char *size = getenv(sizes[i]);
        if (size != NULL && strcmp(size, "1") != 0)
            return sizes[i];
        size_known |= size != NULL;
    }
    for (size_t i = 0; i < SA2A_COUNT_OF(channels) && !size_known; i++) {
        if (getenv(channels[i]) != NULL)
            return channels[i];
    }
    return NULL;
}

static sa2a_status_t find_job(sa2a_launcher_t *launcher, sa2a_comm_params_t *params)
{
#ifdef SA2A_HAVE_PMIX
    if (getenv("PMIX_NAMESPACE") != NULL)
        return sa2a_pmix_open(launcher, params);
    const char *remedy = "the launcher offers no PMIx: use Open MPI's mpirun, srun --mpi=pmix";
#else
    (void)launcher;
    const char *remedy = "sa2a was built without PMIx: rebuild it";
#endif
    const char *sign = sign_of_launcher();
    if (sign != NULL)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                         "%s shows a launched job, but %s, or sa2a_comm_create_mpi()", sign,
                         remedy);
    params->n_ranks = 1;
    return SA2A_OK;
}

sa2a_status_t sa2a_bootstrap_ask_launcher(sa2a_launcher_t *launcher, sa2a_comm_params_t *params)
{
    sa2a_status_t status = find_job(launcher, params);

    /* torchrun and its like set these, and offer no way to exchange addresses. Scripts under
     * mpirun often set them too, so there they count only if each rank has started several workers.
     */
    const char *size = getenv("RANK") != NULL ? getenv("WORLD_SIZE") : NULL;
    long n_workers = size != NULL ? strtol(size, NULL, 10) : 0;
    const char *local_size = getenv("LOCAL_WORLD_SIZE");
    bool has_siblings = local_size != NULL && strtol(local_size, NULL, 10) > 1;
    if (status == SA2A_OK && n_workers > params->n_ranks && (params->n_ranks == 1 || has_siblings))
        return SA2A_FAIL(
            SA2A_ERR_UNSUPPORTED,
            "RANK and WORLD_SIZE show a job of %ld, under a launcher that sa2a cannot "
            "talk to, such as torchrun: call sa2a_comm_create() with rank, n_ranks and "
            "SA2A_BOOTSTRAP_ALLGATHER or SA2A_BOOTSTRAP_MANUAL",
            n_workers);
    return status;
}

/* ---- Addresses ---- */

/* Addresses are padded to a multiple of the step, so that ranks seldom need a second comparison. */
enum { STRIDE_STEP = 128, SPARE_RANKS = 1 << 18 };

static sa2a_status_t gather(const sa2a_comm_params_t *params, const void *mine, void *all,
                            size_t len)
{
    /* A callback that calls sa2a leaves a last error, which says more than its result does. */
    sa2a_error_raise(SA2A_OK, -1, "%s", "");
    int result = params->allgather(params->allgather_arg, mine, all, len);
    if (result == 0)
        return SA2A_OK;
    if (sa2a_last_error()->status < 0)
        return sa2a_last_error()->status;
    return SA2A_FAIL(SA2A_ERR_SYSTEM, "the allgather callback failed, with %d", result);
}

/* Tells the others how long an address this rank has a table for, 0 if it has failed, and finds the
 * shortest and the longest of all. */
static sa2a_status_t compare_strides(const sa2a_comm_params_t *params, uint32_t stride,
                                     uint32_t *strides, size_t *least_p, size_t *most_p)
{
    sa2a_status_t status = gather(params, &stride, strides, sizeof(stride));
    if (status != SA2A_OK)
        return status;
    *least_p = *most_p = stride;
    for (int rank = 0; rank < params->n_ranks; rank++) {
        if (strides[rank] == 0 || strides[rank] > SA2A_ADDRESS_MAX ||
            strides[rank] % STRIDE_STEP != 0)
            return SA2A_FAIL_PEER(SA2A_ERR_PEER, rank, "rank %d could not create its communicator",
                                  rank);
        *least_p = sa2a_min(*least_p, strides[rank]);
        *most_p = sa2a_max(*most_p, strides[rank]);
    }
    if (strides[params->rank] != stride)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the allgather callback did not gather in rank order");
    return SA2A_OK;
}

/* Tells the others that this rank has failed, and keeps its error. The failure may be a lack of
 * memory, so there is a static buffer to gather into. Nothing reads it, so threads can share it. */
static sa2a_status_t withdraw(const sa2a_comm_params_t *params, uint32_t *strides)
{
    static uint32_t spare[SPARE_RANKS];
    sa2a_error_t error = *sa2a_last_error();
    if (strides != NULL || params->n_ranks <= SPARE_RANKS)
        gather(params, &(uint32_t){0}, strides != NULL ? strides : spare, sizeof(uint32_t));
    return sa2a_error_repeat(&error);
}

/* Ends with a table of the same stride on every rank, or with an error on every rank. */
static sa2a_status_t agree_on_table(const sa2a_comm_params_t *params, size_t stride,
                                    uint32_t *strides, sa2a_roster_t *roster)
{
    sa2a_status_t status = SA2A_OK;
    for (size_t least = 0; status == SA2A_OK && least != stride;) {
        /* One more place holds this rank's own address, padded to the stride. */
        free(roster->addresses);
        *roster = (sa2a_roster_t){calloc((size_t)params->n_ranks + 1, stride), stride};
        if (roster->addresses == NULL || strides == NULL) {
            (void)SA2A_FAIL_NO_MEMORY("the address table");
            return withdraw(params, strides);
        }
        status = compare_strides(params, (uint32_t)stride, strides, &least, &stride);
    }
    return status;
}

sa2a_status_t sa2a_roster_gather(const sa2a_comm_params_t *params, const sa2a_address_t *own,
                                 sa2a_roster_t *roster)
{
    size_t n_ranks = (size_t)params->n_ranks;
    uint32_t *strides = calloc(n_ranks, sizeof(*strides));
    *roster = (sa2a_roster_t){0};
    sa2a_status_t status =
        own == NULL ? withdraw(params, strides)
                    : agree_on_table(params, sa2a_align_up(sa2a_address_len(own), STRIDE_STEP),
                                     strides, roster);
    free(strides);
    if (status != SA2A_OK)
        return status;

    assert(own != NULL && roster->addresses != NULL);
    void *mine = memcpy(roster->addresses + n_ranks * roster->stride, own, sa2a_address_len(own));
    return gather(params, mine, roster->addresses, roster->stride);
}

const sa2a_address_t *sa2a_roster_address(const sa2a_roster_t *roster, int rank, size_t *len_p)
{
    const sa2a_address_t *address =
        (const void *)(roster->addresses + (size_t)rank * roster->stride);
    *len_p = sa2a_min(sa2a_address_len(address), roster->stride);
    return address;
}

/* Returns the address of a rank that has no TCP, or NULL. All ranks must have its transport, and
 * `*can_adapt_p` says whether any would open it now. All ranks get the same answer. */
static const sa2a_address_t *find_demand(const sa2a_roster_t *roster, int n_ranks,
                                         bool *can_adapt_p)
{
    const sa2a_address_t *demand = NULL;
    for (int rank = 0; rank < n_ranks; rank++) {
        const sa2a_address_t *address = sa2a_roster_address(roster, rank, &(size_t){0});
        if (address->version != SA2A_WIRE_VERSION)
            return NULL;
        if (demand == NULL && address->tcp_len == 0)
            demand = address;
        *can_adapt_p |= sa2a_address_can_adapt(address);
    }
    return demand;
}

static sa2a_status_t set_peers(sa2a_context_t *ctx, const sa2a_roster_t *roster)
{
    const sa2a_address_t *demand = find_demand(roster, ctx->n_ranks, &(bool){false});
    sa2a_status_t status = SA2A_OK;
    sa2a_engine_enter(ctx->engine);
    for (int peer = 0; peer < ctx->n_ranks && status == SA2A_OK; peer++) {
        size_t len;
        const void *address = sa2a_roster_address(roster, peer, &len);
        status = sa2a_context_set_peer(ctx, peer, address, len);

        /* If two other ranks have no transport in common they fail, and so must this one. */
        if (status == SA2A_OK && demand != NULL)
            status = sa2a_address_check(demand, peer, address, len);
    }
    sa2a_engine_leave_with_error(ctx->engine);
    return status;
}

sa2a_status_t sa2a_bootstrap_meet(const sa2a_comm_params_t *params, sa2a_context_t *ctx)
{
    sa2a_roster_t roster;
    sa2a_status_t status = sa2a_roster_gather(params, ctx != NULL ? ctx->address : NULL, &roster);
    if (ctx == NULL) {
        free(roster.addresses);
        return status;
    }
    bool can_adapt = false;
    const sa2a_address_t *demand =
        status == SA2A_OK ? find_demand(&roster, params->n_ranks, &can_adapt) : NULL;
    if (demand != NULL && can_adapt) {
        sa2a_engine_enter(ctx->engine);
        status = sa2a_context_adapt_to(ctx, demand);
        sa2a_engine_leave_with_error(ctx->engine);
        free(roster.addresses);
        status = sa2a_roster_gather(params, status == SA2A_OK ? ctx->address : NULL, &roster);
    }
    if (status == SA2A_OK)
        status = set_peers(ctx, &roster);
    free(roster.addresses);
    return status;
}
