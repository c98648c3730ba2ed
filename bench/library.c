#include "library.h"

#include <sa2a/mpi.h>

enum { CLOSE_TIMEOUT_MS = 30000 };

static void log_line(void *arg, sa2a_log_level_t level, const char *line)
{
    (void)arg;
    (void)level;
    job_say("rank %d: %s", job_rank(), line);
}

sa2a_comm_t *library_open(uint64_t memory_limit)
{
    sa2a_comm_params_t params = {
        .struct_size = sizeof(params), .memory_limit = memory_limit, .log = log_line};
    sa2a_comm_t *comm;

    library_require(sa2a_comm_create_mpi(MPI_COMM_WORLD, &params, &comm));
    return comm;
}

traffic_t library_traffic(sa2a_comm_t *comm)
{
    enum { N_PATHS = 3 };
    static const char *const names[N_PATHS] = {"inline", "shared", "transport"};
    sa2a_peer_counters_t counters = {.struct_size = sizeof(counters)};

    library_require(sa2a_comm_peer_counters(comm, SA2A_ANY_PEER, &counters));
    double bytes[N_PATHS] = {(double)counters.bytes_inline, (double)counters.bytes_shared,
                             (double)counters.bytes_transport};
    MPI_Allreduce(MPI_IN_PLACE, bytes, N_PATHS, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);

    double total = 0;
    int most = 0;
    for (int path = 0; path < N_PATHS; path++) {
        total += bytes[path];
        if (bytes[path] > bytes[most])
            most = path;
    }
    if (total == 0)
        return (traffic_t){.transport = sa2a_comm_transport(comm)};
    return (traffic_t){sa2a_comm_transport(comm), names[most], bytes[most] / total};
}

void library_close(sa2a_comm_t *comm)
{
    library_require(sa2a_comm_close(comm, CLOSE_TIMEOUT_MS));
}
