/* alltoallv and neighbor, and the frame that they share with ucc. */
#include "exchange/methods/collective.h"

#include "exchange/packed.h"

#include <stdlib.h>

static void side_init(side_t *side, size_t n_slots)
{
    side->n_slots = n_slots;
    side->counts = job_calloc(n_slots, sizeof(*side->counts));
    side->offsets = job_calloc(n_slots, sizeof(*side->offsets));
}

void collective_lay_out(side_t *side)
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

static size_t send_slot(const collective_t *state, const edge_list_t *out, size_t edge)
{
    return state->on_graph ? edge : (size_t)out->peers[edge];
}

void collective_init(collective_t *state, const workload_t *work)
{
    const edge_list_t *out = &work->out;
    bool on_graph = state->on_graph;

    side_init(&state->send, on_graph ? out->count : (size_t)work->n_ranks);
    side_init(&state->receive, on_graph ? work->in.count : (size_t)work->n_ranks);
    for (size_t i = 0; i < out->count; i++)
        state->send.counts[send_slot(state, out, i)] = packed_words(out->edges[i].packed_bytes);
    collective_lay_out(&state->send);
}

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

void collective_run(void *opaque, round_t *round)
{
    collective_t *state = opaque;
    const workload_t *work = round->work;
    const side_t *receive = &state->receive;

    for (size_t i = 0; i < work->out.count; i++)
        packed_write(round, &work->out.edges[i],
                     side_message(&state->send, send_slot(state, &work->out, i)));
    state->exchange(state);
    for (size_t slot = 0; slot < receive->n_slots; slot++) {
        if (receive->counts[slot] > 0)
            packed_read(round, state->on_graph ? work->in.peers[slot] : (int)slot,
                        side_message(receive, slot), packed_bytes(receive->counts[slot]));
    }
}

void collective_close(void *opaque)
{
    collective_t *state = opaque;

    MPI_Comm_free(&state->comm);
    side_free(&state->send);
    side_free(&state->receive);
    free(state);
}

const method_ops_t alltoallv_ops = {.obstacle = method_packed_obstacle,
                                    .open = open_alltoallv,
                                    .run = collective_run,
                                    .close = collective_close};
const method_ops_t neighbor_ops = {.obstacle = method_packed_obstacle,
                                   .open = open_neighbor,
                                   .run = collective_run,
                                   .close = collective_close};
