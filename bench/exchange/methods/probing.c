/* probe and nbx: one packed message an edge, whose size the receiver learns from a matched probe.
 * Each leaves as soon as it is written, and all arrive in one buffer, which stays cached. */
#include "exchange/method.h"
#include "exchange/packed.h"

#include <mpi.h>
#include <stdlib.h>

typedef struct state {
    MPI_Comm comm;
    buffer_t send;
    buffer_t receive;
    MPI_Request *sends; /* one for each destination */
} state_t;

typedef int (*isend_fn)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static void *open_probing(const setting_t *setting)
{
    const edge_list_t *out = &setting->work->out;
    state_t *state = job_calloc(1, sizeof(*state));

    MPI_Comm_dup(MPI_COMM_WORLD, &state->comm);
    buffer_reserve(&state->send, out->packed_bytes);
    state->sends = job_calloc(out->count, sizeof(MPI_Request));
    return state;
}

static void send_all(state_t *state, const round_t *round, isend_fn isend, int tag)
{
    const edge_list_t *out = &round->work->out;
    char *message = state->send.data;

    for (size_t i = 0; i < out->count; i++) {
        const edge_t *edge = &out->edges[i];

        packed_write(round, edge, message);
        isend(message, packed_words(edge->packed_bytes), PACKED_WORD, edge->peer, tag, state->comm,
              &state->sends[i]);
        message += edge->packed_bytes;
    }
}

static void receive(state_t *state, round_t *round, MPI_Message *matched, const MPI_Status *status)
{
    int n_words;

    MPI_Get_count(status, PACKED_WORD, &n_words);
    char *message = buffer_reserve(&state->receive, packed_bytes(n_words));
    MPI_Mrecv(message, n_words, PACKED_WORD, matched, MPI_STATUS_IGNORE);
    packed_read(round, status->MPI_SOURCE, message, packed_bytes(n_words));
}

/* Naming each source keeps the rounds apart, however far ahead a sender is. */
static void run_probe(void *opaque, round_t *round)
{
    state_t *state = opaque;
    const workload_t *work = round->work;

    send_all(state, round, MPI_Isend, 0);
    for (size_t i = 0; i < work->in.count; i++) {
        MPI_Message matched;
        MPI_Status status;

        MPI_Mprobe(work->in.peers[i], 0, state->comm, &matched, &status);
        receive(state, round, &matched, &status);
    }
    MPI_Waitall((int)work->out.count, state->sends, MPI_STATUSES_IGNORE);
}

/* A rank enters the barrier once its messages are matched, so the barrier ends once all are. */
static void run_nbx(void *opaque, round_t *round)
{
    state_t *state = opaque;
    int tag = (int)(round->number % 2); /* the barrier lets a peer be one round ahead, not two */
    MPI_Request barrier = MPI_REQUEST_NULL;
    int all_sent = 0;
    int done = 0;

    send_all(state, round, MPI_Issend, tag);
    while (!done) {
        MPI_Message matched;
        MPI_Status status;
        int found;

        MPI_Improbe(MPI_ANY_SOURCE, tag, state->comm, &found, &matched, &status);
        if (found)
            receive(state, round, &matched, &status);

        if (all_sent) {
            MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
        } else {
            MPI_Testall((int)round->work->out.count, state->sends, &all_sent, MPI_STATUSES_IGNORE);
            if (all_sent)
                MPI_Ibarrier(state->comm, &barrier);
        }
    }
}

static void close_probing(void *opaque)
{
    state_t *state = opaque;

    MPI_Comm_free(&state->comm);
    buffer_free(&state->send);
    buffer_free(&state->receive);
    free(state->sends);
    free(state);
}

const method_ops_t probe_ops = {.obstacle = method_packed_obstacle,
                                .open = open_probing,
                                .run = run_probe,
                                .close = close_probing};
const method_ops_t nbx_ops = {.obstacle = method_packed_obstacle,
                              .open = open_probing,
                              .run = run_nbx,
                              .close = close_probing};
