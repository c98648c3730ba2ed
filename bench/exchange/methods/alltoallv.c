/* alltoallv and neighbor: MPI's collectives, on the whole job and on a graph of its edges. */
#include "exchange/methods/collective.h"
#include "exchange/packed.h"

/* The two forms of each collective take the same arguments. */
static void exchange(collective_t *state)
{
    const side_t *send = &state->send;
    side_t *receive = &state->receive;

    (state->on_graph ? MPI_Neighbor_alltoall : MPI_Alltoall)(
        send->counts, 1, MPI_INT, receive->counts, 1, MPI_INT, state->comm);
    collective_lay_out(receive);
    (state->on_graph ? MPI_Neighbor_alltoallv : MPI_Alltoallv)(
        send->buffer.data, send->counts, send->offsets, PACKED_WORD, receive->buffer.data,
        receive->counts, receive->offsets, PACKED_WORD, state->comm);
}

static collective_t *open_on(const workload_t *work, MPI_Comm comm, bool on_graph)
{
    collective_t *state = job_calloc(1, sizeof(*state));

    *state = (collective_t){.exchange = exchange, .comm = comm, .on_graph = on_graph};
    collective_init(state, work);
    return state;
}

static void *open_alltoallv(const setting_t *setting)
{
    MPI_Comm comm;

    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    return open_on(setting->work, comm, false);
}

static void *open_neighbor(const setting_t *setting)
{
    const workload_t *work = setting->work;
    /* MPI_UNWEIGHTED can be a small integer; GCC warns of reading through one that it can see. */
    const int *volatile unweighted = MPI_UNWEIGHTED;
    MPI_Comm comm;

    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, (int)work->in.count, work->in.peers, unweighted,
                                   (int)work->out.count, work->out.peers, unweighted, MPI_INFO_NULL,
                                   false, &comm);
    return open_on(work, comm, true);
}

const method_ops_t alltoallv_ops = {.obstacle = method_packed_obstacle,
                                    .open = open_alltoallv,
                                    .run = collective_run,
                                    .close = collective_close};
const method_ops_t neighbor_ops = {.obstacle = method_packed_obstacle,
                                   .open = open_neighbor,
                                   .run = collective_run,
                                   .close = collective_close};
