/* alltoallv and neighbor: one collective for the sizes, and one for the packed messages. MPI's
 * arrays have a slot for each rank in the first method, and for each edge in the second. */
#include "exchange/method.h"
#include "exchange/packed.h"

#include <mpi.h>
#include <stdlib.h>

/* One direction's arguments, in words. */
typedef struct side {
    buffer_t buffer;
    int *counts;
    int *offsets;
    size_t n_slots;
} side_t;

typedef struct state {
    MPI_Comm comm;
    bool on_graph;
    side_t send;
    side_t receive;
} state_t;

static void side_init(side_t *side, size_t n_slots)
{
    side->n_slots = n_slots;
    side->counts = job_calloc(n_slots, sizeof(*side->counts));
    side->offsets = job_calloc(n_slots, sizeof(*side->offsets));
}

/* Places the messages end to end, and makes room for them. */
static void side_lay_out(side_t *side)
{
    int n_words = 0;

    for (size_t slot = 0; slot < side->n_slots; slot++) {
        side->offsets[slot] = n_words;
        n_words += side->counts[slot];
    }
    buffer_reserve(&side->buffer, packed_bytes(n_words));
}

static char *side_message(const side_t *side, size_t slot)
{
    return side->buffer.data + packed_bytes(side->offsets[slot]);
}

static void side_free(side_t *side)
{
    buffer_free(&side->buffer);
    free(side->counts);
    free(side->offsets);
}

static size_t send_slot(const state_t *state, const edge_list_t *out, size_t edge)
{
    return state->on_graph ? edge : (size_t)out->peers[edge];
}

static state_t *open_on(const workload_t *work, MPI_Comm comm, bool on_graph)
{
    state_t *state = job_calloc(1, sizeof(*state));
    const edge_list_t *out = &work->out;

    state->comm = comm;
    state->on_graph = on_graph;
    side_init(&state->send, on_graph ? out->count : (size_t)work->n_ranks);
    side_init(&state->receive, on_graph ? work->in.count : (size_t)work->n_ranks);
    for (size_t i = 0; i < out->count; i++)
        state->send.counts[send_slot(state, out, i)] = packed_words(out->edges[i].packed_bytes);
    side_lay_out(&state->send);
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

/* The two forms of each collective take the same arguments. */
static void exchange(state_t *state)
{
    const side_t *send = &state->send;
    side_t *receive = &state->receive;

    (state->on_graph ? MPI_Neighbor_alltoall : MPI_Alltoall)(
        send->counts, 1, MPI_INT, receive->counts, 1, MPI_INT, state->comm);
    side_lay_out(receive);
    (state->on_graph ? MPI_Neighbor_alltoallv : MPI_Alltoallv)(
        send->buffer.data, send->counts, send->offsets, PACKED_WORD, receive->buffer.data,
        receive->counts, receive->offsets, PACKED_WORD, state->comm);
}

static void run(void *opaque, round_t *round)
{
    state_t *state = opaque;
    const workload_t *work = round->work;
    const side_t *receive = &state->receive;

    for (size_t i = 0; i < work->out.count; i++)
        packed_write(round, &work->out.edges[i],
                     side_message(&state->send, send_slot(state, &work->out, i)));
    exchange(state);
    for (size_t slot = 0; slot < receive->n_slots; slot++) {
        if (receive->counts[slot] > 0)
            packed_read(round, state->on_graph ? work->in.peers[slot] : (int)slot,
                        side_message(receive, slot), packed_bytes(receive->counts[slot]));
    }
}

static void close_collective(void *opaque)
{
    state_t *state = opaque;

    MPI_Comm_free(&state->comm);
    side_free(&state->send);
    side_free(&state->receive);
    free(state);
}

const method_ops_t alltoallv_ops = {.obstacle = method_packed_obstacle,
                                    .open = open_alltoallv,
                                    .run = run,
                                    .close = close_collective};
const method_ops_t neighbor_ops = {.obstacle = method_packed_obstacle,
                                   .open = open_neighbor,
                                   .run = run,
                                   .close = close_collective};
