/* perchunk: a metadata message and a payload message for each chunk, with nothing packed.
 *
 * A round goes in waves of up to WINDOW chunks an edge. Every rank posts all the sends of a wave
 * before it blocks on that wave's receives, so no pattern can deadlock. */
#include "exchange/method.h"
#include "exchange/packed.h"

#include <mpi.h>
#include <stdlib.h>

enum {
    WINDOW = 32,
    CACHED_BYTES = 512 << 10, /* read what has landed before more than this evicts it */
    TAG = 0,                  /* one tag will do: an edge's messages alternate, in order */
};

typedef struct notice {
    uint64_t n_left; /* this chunk and those after it; 0 on an edge that has none at all */
    uint64_t len;
    uint64_t meta;
} notice_t;

typedef struct outbox {
    buffer_t payloads;
    notice_t notices[WINDOW];
} outbox_t;

/* The posted receives of one source. */
typedef struct inbox {
    buffer_t payloads;
    size_t used_bytes;
    size_t count;
    notice_t notices[WINDOW];
    MPI_Request requests[WINDOW];
} inbox_t;

typedef struct state {
    MPI_Comm comm;
    outbox_t *outboxes; /* one for each destination */
    size_t n_outboxes;
    MPI_Request *sends; /* of this wave */
    int n_sends;
    inbox_t inbox;
    int *open_sources; /* those with more to come in this round */
} state_t;

static const char *obstacle(const setting_t *setting)
{
    if (setting->work->longest_chunk > PACKED_MAX_BYTES)
        return "a chunk has 16 GiB or more, which MPI's int counts cannot describe";
    return NULL;
}

static void *open_perchunk(const setting_t *setting)
{
    const workload_t *work = setting->work;
    state_t *state = job_calloc(1, sizeof(*state));

    MPI_Comm_dup(MPI_COMM_WORLD, &state->comm);
    state->n_outboxes = work->out.count;
    state->outboxes = job_calloc(work->out.count, sizeof(*state->outboxes));
    for (size_t i = 0; i < work->out.count; i++) {
        const edge_t *edge = &work->out.edges[i];
        size_t wave_bytes = WINDOW * packed_padded(edge->longest_chunk);

        buffer_reserve(&state->outboxes[i].payloads,
                       wave_bytes < edge->packed_bytes ? wave_bytes : edge->packed_bytes);
    }
    state->sends = job_calloc(work->out.count * 2 * WINDOW, sizeof(MPI_Request));
    state->open_sources = job_calloc(work->in.count, sizeof(*state->open_sources));
    return state;
}

static void post_send(state_t *state, const void *data, size_t len, int dst)
{
    MPI_Isend(data, packed_words(len), PACKED_WORD, dst, TAG, state->comm,
              &state->sends[state->n_sends++]);
}

/* Sends the wave that starts at chunk `first`, and returns whether another follows. */
static bool send_wave(state_t *state, const round_t *round, const edge_t *edge, outbox_t *outbox,
                      uint64_t first)
{
    static const notice_t nothing = {.n_left = 0};
    char *data = outbox->payloads.data;

    if (first == 0 && edge->n_chunks == 0)
        post_send(state, &nothing, sizeof(nothing), edge->peer);

    for (uint64_t i = first; i < edge->n_chunks && i < first + WINDOW; i++) {
        notice_t *notice = &outbox->notices[i - first];

        *notice = (notice_t){.n_left = edge->n_chunks - i,
                             .len = edge_chunk_len(edge, i),
                             .meta = edge_chunk_stamp(edge, round->number, i)};
        round_write(round, data, notice->len, notice->meta);
        post_send(state, notice, sizeof(*notice), edge->peer);
        post_send(state, data, notice->len, edge->peer);
        data += packed_padded(notice->len);
    }
    return first + WINDOW < edge->n_chunks;
}

static void inbox_drain(inbox_t *inbox, round_t *round, int src)
{
    size_t offset = 0;

    for (size_t i = 0; i < inbox->count; i++) {
        const notice_t *notice = &inbox->notices[i];

        MPI_Wait(&inbox->requests[i], MPI_STATUS_IGNORE);
        round_read(round, src, &notice->meta, sizeof(notice->meta), inbox->payloads.data + offset,
                   notice->len);
        offset += packed_padded(notice->len);
    }
    inbox->count = 0;
    inbox->used_bytes = 0;
}

static void post_receive(state_t *state, round_t *round, int src, const notice_t *notice)
{
    inbox_t *inbox = &state->inbox;
    size_t bytes = packed_padded(notice->len);

    if (inbox->used_bytes + bytes > CACHED_BYTES)
        inbox_drain(inbox, round, src);
    /* This grows the buffer only while no receive is posted into it. */
    char *data = buffer_reserve(&inbox->payloads, bytes > CACHED_BYTES ? bytes : CACHED_BYTES);

    MPI_Irecv(data + inbox->used_bytes, packed_words(bytes), PACKED_WORD, src, TAG, state->comm,
              &inbox->requests[inbox->count]);
    inbox->notices[inbox->count++] = *notice;
    inbox->used_bytes += bytes;
}

/* Receives one wave, and returns whether another follows. */
static bool receive_wave(state_t *state, round_t *round, int src)
{
    bool more = true;

    for (int i = 0; i < WINDOW && more; i++) {
        notice_t notice;

        MPI_Recv(&notice, packed_words(sizeof(notice)), PACKED_WORD, src, TAG, state->comm,
                 MPI_STATUS_IGNORE);
        if (notice.n_left > 0)
            post_receive(state, round, src, &notice);
        more = notice.n_left > 1;
    }
    inbox_drain(&state->inbox, round, src);
    return more;
}

static void run(void *opaque, round_t *round)
{
    state_t *state = opaque;
    const workload_t *work = round->work;
    size_t n_open = work->in.count;
    bool sending = true;

    memcpy(state->open_sources, work->in.peers, n_open * sizeof(*state->open_sources));
    for (uint64_t first = 0; sending || n_open > 0; first += WINDOW) {
        sending = false;
        for (size_t i = 0; i < work->out.count; i++)
            sending |= send_wave(state, round, &work->out.edges[i], &state->outboxes[i], first);

        size_t n_kept = 0;
        for (size_t i = 0; i < n_open; i++) {
            if (receive_wave(state, round, state->open_sources[i]))
                state->open_sources[n_kept++] = state->open_sources[i];
        }
        n_open = n_kept;

        MPI_Waitall(state->n_sends, state->sends, MPI_STATUSES_IGNORE);
        state->n_sends = 0;
    }
}

static void close_perchunk(void *opaque)
{
    state_t *state = opaque;

    MPI_Comm_free(&state->comm);
    for (size_t i = 0; i < state->n_outboxes; i++)
        buffer_free(&state->outboxes[i].payloads);
    buffer_free(&state->inbox.payloads);
    free(state->outboxes);
    free(state->sends);
    free(state->open_sources);
    free(state);
}

const method_ops_t perchunk_ops = {
    .obstacle = obstacle, .open = open_perchunk, .run = run, .close = close_perchunk};
