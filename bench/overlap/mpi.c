/* ialltoallv and ialltoallv-test: MPI's nonblocking collective, left alone or driven by MPI_Test.
 * The receivers are given the sizes, which spares MPI the collective that would tell them. */
#include "buffer.h"
#include "overlap/mover.h"

#include <mpi.h>
#include <stdlib.h>

typedef struct state {
    const load_t *load;
    MPI_Comm comm;
    MPI_Datatype chunk;
    MPI_Request request;
    buffer_t sent, received;
    int *send_counts, *receive_counts, *offsets; /* by rank, in chunks */
} state_t;

static void *open_collective(const load_t *load)
{
    state_t *state = job_calloc(1, sizeof(*state));
    size_t n_ranks = (size_t)job_size();

    state->load = load;
    MPI_Comm_dup(MPI_COMM_WORLD, &state->comm);
    MPI_Type_contiguous((int)load->len, MPI_BYTE, &state->chunk);
    MPI_Type_commit(&state->chunk);
    buffer_reserve(&state->sent, load->n_chunks * load->len);
    buffer_reserve(&state->received, load->n_chunks * load->len);
    state->send_counts = job_calloc(n_ranks, sizeof(int));
    state->receive_counts = job_calloc(n_ranks, sizeof(int));
    state->offsets = job_calloc(n_ranks, sizeof(int));
    state->send_counts[job_next_rank()] = (int)load->n_chunks;
    state->receive_counts[job_previous_rank()] = (int)load->n_chunks;
    return state;
}

static void write_message(void *opaque)
{
    const state_t *state = opaque;
    const load_t *load = state->load;

    for (size_t i = 0; i < load->n_chunks; i++)
        payload_fill(state->sent.data + i * load->len, load->len, load_seed(load, job_rank(), i));
}

static void start_collective(void *opaque)
{
    state_t *state = opaque;

    MPI_Ialltoallv(state->sent.data, state->send_counts, state->offsets, state->chunk,
                   state->received.data, state->receive_counts, state->offsets, state->chunk,
                   state->comm, &state->request);
}

static void test_collective(void *opaque)
{
    state_t *state = opaque;
    int done;

    MPI_Test(&state->request, &done, MPI_STATUS_IGNORE);
}

static void await_collective(void *opaque)
{
    state_t *state = opaque;

    MPI_Wait(&state->request, MPI_STATUS_IGNORE);
}

static bool read_message(void *opaque)
{
    const state_t *state = opaque;
    const load_t *load = state->load;
    bool right = true;

    for (size_t i = 0; i < load->n_chunks; i++)
        right &= payload_matches(state->received.data + i * load->len, load->len,
                                 load_seed(load, job_previous_rank(), i));
    return right;
}

static traffic_t close_collective(void *opaque)
{
    state_t *state = opaque;

    MPI_Comm_free(&state->comm);
    MPI_Type_free(&state->chunk);
    buffer_free(&state->sent);
    buffer_free(&state->received);
    free(state->send_counts);
    free(state->receive_counts);
    free(state->offsets);
    free(state);
    return (traffic_t){0};
}

const mover_t mover_ialltoallv = {.name = "ialltoallv",
                                  .open = open_collective,
                                  .write = write_message,
                                  .start = start_collective,
                                  .wait = await_collective,
                                  .read = read_message,
                                  .close = close_collective};
const mover_t mover_ialltoallv_test = {.name = "ialltoallv-test",
                                       .open = open_collective,
                                       .write = write_message,
                                       .start = start_collective,
                                       .poll = test_collective,
                                       .wait = await_collective,
                                       .read = read_message,
                                       .close = close_collective};
