#include "library.h"

#include <sa2a/cuda.h>
#include <sa2a/mpi.h>

enum { CLOSE_TIMEOUT_MS = 30000 };

static void log_line(void *arg, sa2a_log_level_t level, const char *line)
{
    (void)arg;
    (void)level;
    job_say("rank %d: %s", job_rank(), line);
}

static void complete_params(sa2a_comm_params_t *params, sa2a_memory_kind_t memory)
{
    static const sa2a_cuda_params_t first_gpu = {.struct_size = sizeof(first_gpu), .device = 0};

    params->struct_size = sizeof(*params);
    params->log = log_line;
    params->cuda = memory != SA2A_MEMORY_HOST ? &first_gpu : NULL;
}

sa2a_comm_t *library_open(sa2a_comm_params_t params, sa2a_memory_kind_t memory)
{
    sa2a_comm_t *comm;

    complete_params(&params, memory);
    library_require(sa2a_comm_create_mpi(MPI_COMM_WORLD, &params, &comm));
    return comm;
}

void library_open_loopback(sa2a_memory_kind_t memory, int n_ranks, sa2a_comm_t **comms)
{
    sa2a_comm_params_t params = {0};

    complete_params(&params, memory);
    library_require(sa2a_comm_create_loopback(&params, n_ranks, comms));
}

sa2a_exchange_t *library_begin_exchange(sa2a_comm_t *comm, int dst, int src)
{
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .dsts = &dst,
                                     .n_dsts = dst != LIBRARY_NOBODY,
                                     .srcs = &src,
                                     .n_srcs = src != LIBRARY_NOBODY};
    sa2a_exchange_t *ex;

    library_require(sa2a_exchange_create(comm, &params, &ex));
    return ex;
}

void library_drain(sa2a_exchange_t *ex, library_read_fn read, void *arg)
{
    sa2a_batch_t *batch;
    sa2a_status_t status;

    while ((status = sa2a_extract(ex, SA2A_ANY_SOURCE, SA2A_FOREVER, &batch)) != SA2A_END) {
        library_require(status);
        for (size_t n, n_left = sa2a_batch_count(batch); n_left > 0; n_left -= n) {
            sa2a_chunk_t chunk;

            library_require(sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &n));
            read(arg, &chunk);
        }
        sa2a_batch_release(batch);
    }
}

void library_end_exchange(sa2a_exchange_t *ex)
{
    library_require(sa2a_wait(ex, SA2A_FOREVER));
    sa2a_exchange_destroy(ex);
}

void library_barrier(sa2a_comm_t *comm)
{
    MPI_Request barrier;

    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; !done; MPI_Test(&barrier, &done, MPI_STATUS_IGNORE))
        library_require(sa2a_comm_progress(comm));
}

void library_close(sa2a_comm_t *comm)
{
    library_require(sa2a_comm_close(comm, CLOSE_TIMEOUT_MS));
}
