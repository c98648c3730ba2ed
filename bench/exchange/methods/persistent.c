/* persistent: what a solver does. Both ends know each edge's size, and restart the same
 * requests. */
#include "exchange/method.h"
#include "exchange/packed.h"

#include <stdlib.h>

/* The requests and their messages are the receives, and then the sends. */
typedef struct state {
    MPI_Comm comm;
    size_t n_requests;
    MPI_Request *requests;
    char **messages;
} state_t;

static void *open_requests(const setting_t *setting)
{
    const workload_t *work = setting->work;
    state_t *state = job_calloc(1, sizeof(*state));

    MPI_Comm_dup(MPI_COMM_WORLD, &state->comm);
    state->n_requests = work->in.count + work->out.count;
    state->requests = job_calloc(state->n_requests, sizeof(MPI_Request));
    state->messages = job_calloc(state->n_requests, sizeof(char *));
    for (size_t i = 0; i < state->n_requests; i++) {
        bool receives = i < work->in.count;
        const edge_t *edge = receives ? &work->in.edges[i] : &work->out.edges[i - work->in.count];
        int n_words = packed_words(edge->packed_bytes);
        char *message = state->messages[i] = job_calloc(edge->packed_bytes, 1);

        if (receives)
            MPI_Recv_init(message, n_words, PACKED_WORD, edge->peer, 0, state->comm,
                          &state->requests[i]);
        else
            MPI_Send_init(message, n_words, PACKED_WORD, edge->peer, 0, state->comm,
                          &state->requests[i]);
    }
    return state;
}

/* Each message leaves as soon as it is written, and is read as soon as it has arrived. */
static void run(void *opaque, round_t *round)
{
    state_t *state = opaque;
    const edge_list_t *in = &round->work->in;
    const edge_list_t *out = &round->work->out;
    MPI_Request *sends = state->requests + in->count;

    MPI_Startall((int)in->count, state->requests);
    for (size_t i = 0; i < out->count; i++) {
        packed_write(round, &out->edges[i], state->messages[in->count + i]);
        MPI_Start(&sends[i]);
    }
    for (size_t n_read = 0; n_read < in->count; n_read++) {
        int i;

        MPI_Waitany((int)in->count, state->requests, &i, MPI_STATUS_IGNORE);
        packed_read(round, in->peers[i], state->messages[i], in->edges[i].packed_bytes);
    }
    MPI_Waitall((int)out->count, sends, MPI_STATUSES_IGNORE);
}

static void close_requests(void *opaque)
{
    state_t *state = opaque;

    for (size_t i = 0; i < state->n_requests; i++) {
        MPI_Request_free(&state->requests[i]);
        free(state->messages[i]);
    }
    MPI_Comm_free(&state->comm);
    free(state->requests);
    free(state->messages);
    free(state);
}

const method_ops_t persistent_ops = {
    .obstacle = method_packed_obstacle, .open = open_requests, .run = run, .close = close_requests};
