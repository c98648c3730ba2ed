#include "comm/bootstrap.h"

#include "util/error.h"

#include <stdlib.h>
#include <string.h>

static sa2a_status_t gather(const sa2a_comm_params_t *params, const void *mine, void *all,
                            size_t len)
{
    /* A callback that uses sa2a's error text has said more than its result can. */
    sa2a_error_raise(SA2A_OK, -1, "%s", "");
    int result = params->allgather(params->allgather_arg, mine, all, len);
    if (result == 0)
        return SA2A_OK;
    if (sa2a_last_error()->status < 0)
        return sa2a_last_error()->status;
    return SA2A_FAIL(SA2A_ERR_SYSTEM, "the allgather callback failed, with %d", result);
}

static sa2a_status_t find_stride(const sa2a_comm_params_t *params, sa2a_roster_t *roster)
{
    for (int rank = 0; rank < params->n_ranks; rank++) {
        if (roster->lens[rank] == 0 || roster->lens[rank] > SA2A_ADDRESS_MAX)
            return SA2A_FAIL_PEER(SA2A_ERR_PEER, rank, "rank %d could not create its communicator",
                                  rank);
        roster->stride = sa2a_max(roster->stride, roster->lens[rank]);
    }
    return SA2A_OK;
}

sa2a_status_t sa2a_roster_gather(const sa2a_comm_params_t *params, sa2a_status_t status,
                                 const sa2a_address_t *own, sa2a_roster_t *roster)
{
    size_t n_ranks = (size_t)params->n_ranks;
    sa2a_error_t own_error = *sa2a_last_error();
    *roster = (sa2a_roster_t){.lens = calloc(n_ranks, sizeof(*roster->lens))};
    if (roster->lens == NULL)
        return SA2A_FAIL_NO_MEMORY("the address table");

    uint32_t len = status == SA2A_OK ? (uint32_t)sa2a_address_len(own) : 0;
    sa2a_status_t gathered = gather(params, &len, roster->lens, sizeof(len));
    if (status != SA2A_OK)
        return sa2a_error_repeat(&own_error);
    if (gathered != SA2A_OK || (gathered = find_stride(params, roster)) != SA2A_OK)
        return gathered;
    if (roster->lens[params->rank] != len)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the allgather callback did not gather in rank order");

    /* One more place holds this rank's own, padded to the common length. */
    roster->addresses = calloc(n_ranks + 1, roster->stride);
    if (roster->addresses == NULL)
        return SA2A_FAIL_NO_MEMORY("the address table");
    uint8_t *mine = memcpy(roster->addresses + n_ranks * roster->stride, own, len);
    return gather(params, mine, roster->addresses, roster->stride);
}

const void *sa2a_roster_address(const sa2a_roster_t *roster, int rank, size_t *len_p)
{
    *len_p = roster->lens[rank];
    return roster->addresses + (size_t)rank * roster->stride;
}

void sa2a_roster_free(sa2a_roster_t *roster)
{
    free(roster->addresses);
    free(roster->lens);
}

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

sa2a_status_t sa2a_launcher_open(sa2a_launcher_t *launcher, sa2a_comm_params_t *params)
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
