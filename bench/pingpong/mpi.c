/* mpi: blocking calls for one message, and a window of nonblocking ones for more. A value travels
 * as the tag, so the message is the payload and nothing else. */
#include "buffer.h"
#include "pingpong/carrier.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum {
    TAG_MASK = 0x7fff, /* the largest tag that every MPI has */
    CACHE_LINE = 64
};

/* One direction's messages in flight. */
typedef struct lane {
    buffer_t slots;
    size_t stride;
    MPI_Request *requests;
    size_t n_posted;
} lane_t;

typedef struct state {
    tally_t *tally;
    MPI_Comm comm;
    lane_t out;
    lane_t in;
} state_t;

static void lane_init(lane_t *lane, size_t len, size_t window, bool one_slot)
{
    lane->stride = one_slot ? 0 : (len + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    lane->requests = job_calloc(window, sizeof(MPI_Request));

    /* Pages that were never written would all be read from the one page of zeros. */
    size_t bytes = (window - 1) * lane->stride + len;
    memset(buffer_reserve(&lane->slots, bytes), 1, bytes);
}

static char *lane_slot(const lane_t *lane, size_t index)
{
    return lane->slots.data + index * lane->stride;
}

static void lane_free(lane_t *lane)
{
    buffer_free(&lane->slots);
    free(lane->requests);
}

static void *open_mpi(tally_t *tally, size_t len, size_t window)
{
    state_t *state = job_calloc(1, sizeof(*state));

    state->tally = tally;
    MPI_Comm_dup(MPI_COMM_WORLD, &state->comm);
    lane_init(&state->out, len, window, !tally->options->validate);
    lane_init(&state->in, len, window, false);
    return state;
}

static void await_sends(void *opaque)
{
    lane_t *out = &((state_t *)opaque)->out;

    if (out->n_posted > 0)
        MPI_Waitall((int)out->n_posted, out->requests, MPI_STATUSES_IGNORE);
    out->n_posted = 0;
}

static void post_receives(state_t *state, size_t count, size_t len)
{
    lane_t *in = &state->in;

    for (; in->n_posted < count; in->n_posted++)
        MPI_Irecv(lane_slot(in, in->n_posted), (int)len, MPI_BYTE, state->tally->peer, MPI_ANY_TAG,
                  state->comm, &in->requests[in->n_posted]);
}

static void send_messages(void *opaque, size_t count, size_t len)
{
    state_t *state = opaque;
    tally_t *tally = state->tally;
    lane_t *out = &state->out;

    /* A message that finds its receive posted is spared a copy. */
    if (tally->options->both_ways)
        post_receives(state, count, len);
    await_sends(state);

    for (size_t i = 0; i < count; i++) {
        char *data = lane_slot(out, i);
        int tag = (int)(tally_write(tally, data, len) & TAG_MASK);

        if (count == 1 && !tally->options->both_ways)
            MPI_Send(data, (int)len, MPI_BYTE, tally->peer, tag, state->comm);
        else
            MPI_Isend(data, (int)len, MPI_BYTE, tally->peer, tag, state->comm,
                      &out->requests[out->n_posted++]);
    }
}

static void read_message(tally_t *tally, const MPI_Status *status, const char *data, size_t len)
{
    uint64_t value = (tally->n_received & ~(uint64_t)TAG_MASK) | (uint64_t)status->MPI_TAG;
    int received = (int)len;

    if (tally->options->validate)
        MPI_Get_count(status, MPI_BYTE, &received);
    tally_read(tally, value, data, (size_t)received, len);
}

static void receive_messages(void *opaque, size_t count, size_t len)
{
    state_t *state = opaque;
    lane_t *in = &state->in;
    MPI_Status status;

    if (count == 1 && in->n_posted == 0) {
        MPI_Recv(in->slots.data, (int)len, MPI_BYTE, state->tally->peer, MPI_ANY_TAG, state->comm,
                 &status);
        read_message(state->tally, &status, in->slots.data, len);
        return;
    }
    post_receives(state, count, len);
    for (size_t i = 0; i < count; i++) {
        MPI_Wait(&in->requests[i], &status);
        read_message(state->tally, &status, lane_slot(in, i), len);
    }
    in->n_posted = 0;
}

static traffic_t close_mpi(void *opaque)
{
    state_t *state = opaque;

    MPI_Comm_free(&state->comm);
    lane_free(&state->out);
    lane_free(&state->in);
    free(state);
    return (traffic_t){0};
}

const carrier_t carrier_mpi = {.name = "mpi",
                               .is_yardstick = true,
                               .open = open_mpi,
                               .send = send_messages,
                               .receive = receive_messages,
                               .pause = await_sends,
                               .close = close_mpi};
