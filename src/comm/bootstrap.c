#include "comm/bootstrap.h"

#include "comm/record.h"
#include "util/error.h"

#include <stdlib.h>
#include <string.h>

/* Addresses are padded to a multiple of the step, so that ranks seldom need a second comparison. */
enum { STRIDE_STEP = 128, SPARE_RANKS = 1 << 18 };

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

/* Tells the others that this rank has failed, and keeps its error. The gathering needs room even
 * so, which may be what is lacking. Nothing here reads the spare room, so threads can share it. */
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

sa2a_status_t sa2a_roster_gather(const sa2a_comm_params_t *params, sa2a_status_t status,
                                 const sa2a_address_t *own, sa2a_roster_t *roster)
{
    size_t n_ranks = (size_t)params->n_ranks;
    uint32_t *strides = calloc(n_ranks, sizeof(*strides));
    *roster = (sa2a_roster_t){0};
    if (status == SA2A_OK)
        status = agree_on_table(params, sa2a_align_up(sa2a_address_len(own), STRIDE_STEP), strides,
                                roster);
    else
        withdraw(params, strides);
    free(strides);
    if (status != SA2A_OK)
        return status;

    void *mine = memcpy(roster->addresses + n_ranks * roster->stride, own, sa2a_address_len(own));
    return gather(params, mine, roster->addresses, roster->stride);
}

const void *sa2a_roster_address(const sa2a_roster_t *roster, int rank, size_t *len_p)
{
    const sa2a_address_t *address =
        (const void *)(roster->addresses + (size_t)rank * roster->stride);
    *len_p = sa2a_min(sa2a_address_len(address), roster->stride);
    return address;
}

const sa2a_address_t *sa2a_roster_find_demand(const sa2a_roster_t *roster, int n_ranks)
{
    const sa2a_address_t *demand = NULL;
    bool can_adapt = false;
    for (int rank = 0; rank < n_ranks; rank++) {
        const sa2a_address_t *address = sa2a_roster_address(roster, rank, &(size_t){0});
        if (address->version != SA2A_WIRE_VERSION)
            return NULL;
        if (demand == NULL && address->tcp_len == 0)
            demand = address;
        can_adapt |= sa2a_address_can_adapt(address);
    }
    return can_adapt ? demand : NULL;
}

void sa2a_roster_free(sa2a_roster_t *roster)
{
    free(roster->addresses);
}
