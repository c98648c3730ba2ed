/* sa2a: filled pool buffers are inserted, and no call follows until the wait. */
#include "overlap/mover.h"

#include <stdlib.h>

typedef struct state {
    const load_t *load;
    sa2a_comm_t *comm;
    sa2a_exchange_t *ex;
    sa2a_buffer_t **buffers;
    size_t n_read;
    bool right;
} state_t;

static void *open_comm(const load_t *load)
{
    state_t *state = job_calloc(1, sizeof(*state));

    state->load = load;
    state->comm = library_open((sa2a_comm_params_t){0}, SA2A_MEMORY_HOST);
    state->buffers = job_calloc(load->n_chunks, sizeof(sa2a_buffer_t *));
    return state;
}

static void write_buffers(void *opaque)
{
    const state_t *state = opaque;
    const load_t *load = state->load;

    for (size_t i = 0; i < load->n_chunks; i++) {
        library_require(sa2a_buffer_alloc(state->comm, load->len, &state->buffers[i]));
        payload_fill(sa2a_buffer_data(state->buffers[i]), load->len,
                     load_seed(load, job_rank(), i));
    }
}

static void insert_buffers(void *opaque)
{
    state_t *state = opaque;

    state->ex = library_begin_exchange(state->comm, job_next_rank(), job_previous_rank());
    for (size_t i = 0; i < state->load->n_chunks; i++)
        library_require(sa2a_insert_buffer(state->ex, job_next_rank(), NULL, 0, state->buffers[i],
                                           state->load->len));
    library_require(sa2a_insert_finished(state->ex));
}

static void await_exchange(void *opaque)
{
    const state_t *state = opaque;

    library_require(sa2a_wait(state->ex, SA2A_FOREVER));
}

static void check_chunk(void *opaque, const sa2a_chunk_t *chunk)
{
    state_t *state = opaque;
    uint64_t seed = load_seed(state->load, job_previous_rank(), state->n_read++);

    state->right &=
        chunk->len == state->load->len && payload_matches(chunk->data, chunk->len, seed);
}

static bool read_chunks(void *opaque)
{
    state_t *state = opaque;

    state->n_read = 0;
    state->right = true;
    library_drain(state->ex, check_chunk, state);
    library_end_exchange(state->ex);
    return state->right && state->n_read == state->load->n_chunks;
}

static traffic_t close_comm(void *opaque)
{
    state_t *state = opaque;
    traffic_t traffic = traffic_survey(state->comm);

    library_close(state->comm);
    free(state->buffers);
    free(state);
    return traffic;
}

const mover_t mover_sa2a = {.name = "sa2a",
                            .open = open_comm,
                            .write = write_buffers,
                            .start = insert_buffers,
                            .wait = await_exchange,
                            .read = read_chunks,
                            .close = close_comm};
