/* Makes a communicator from an MPI_Comm. It is all inline, so libsa2a needs no MPI library and
 * works with whichever one the program is built against. */
#ifndef SA2A_MPI_H
#define SA2A_MPI_H

#include <limits.h>
#include <mpi.h>
#include <sa2a/sa2a.h>
#include <string.h>

/* An sa2a_allgather_fn whose argument points to an MPI_Comm. */
static inline int sa2a_mpi_allgather(void *arg, const void *mine, void *all, size_t len)
{
    return len > INT_MAX || MPI_Allgather(mine, (int)len, MPI_BYTE, all, (int)len, MPI_BYTE,
                                          *(MPI_Comm *)arg) != MPI_SUCCESS;
}

/* Like sa2a_comm_create(), with the ranks of `mpi`, over which it is collective. `params` may be
 * NULL; its bootstrap fields are ignored. MPI is not used after this returns. SA2A_ERR_INVALID:
 * `mpi` is MPI_COMM_NULL or an intercommunicator. */
static inline sa2a_status_t sa2a_comm_create_mpi(MPI_Comm mpi, const sa2a_comm_params_t *params,
                                                 sa2a_comm_t **comm_p)
{
    sa2a_comm_params_t own;
    memset(&own, 0, sizeof(own));
    own.struct_size = sizeof(own);
    if (params != NULL) {
        memcpy(&own, params, params->struct_size < sizeof(own) ? params->struct_size : sizeof(own));
        /* Params come from this header or an older one. Any other size becomes zero, for the
         * library to refuse. */
        own.struct_size = params->struct_size - sizeof(size_t) < sizeof(own) ? sizeof(own) : 0;
    }

    own.bootstrap = SA2A_BOOTSTRAP_ALLGATHER;
    own.allgather = sa2a_mpi_allgather;
    own.allgather_arg = &mpi;
    int is_inter = 0;
    if (mpi == MPI_COMM_NULL || MPI_Comm_test_inter(mpi, &is_inter) != MPI_SUCCESS || is_inter ||
        MPI_Comm_rank(mpi, &own.rank) != MPI_SUCCESS ||
        MPI_Comm_size(mpi, &own.n_ranks) != MPI_SUCCESS)
        own.n_ranks = 0;
    return sa2a_comm_create(&own, comm_p);
}

#endif
