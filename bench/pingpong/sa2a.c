/* sa2a and sa2a-copy: one exchange for all the messages. A value is its chunk's metadata. */
#include "pingpong/carrier.h"

#include <stdlib.h>

enum { VIEWS_A_CALL = 64, HELD_MAX_BYTES = 4096 };

typedef struct state {
    tally_t *tally;
    const memory_t *memory;
    sa2a_comm_t *comm;
    sa2a_exchange_t *ex;
    sa2a_writer_t *writer; /* for host chunks written in place */
    void *user_memory;     /* for chunks that are copied */
    sa2a_batch_t *batch;   /* the latest, or NULL */
    size_t n_unread;       /* of its chunks */
} state_t;

static state_t *open_exchange(tally_t *tally)
{
    const pingpong_options_t *options = tally->options;
    const sa2a_setting_t rdma[] = {{"SA2A_VERBS_DEVICE", options->rdma_device},
                                   {"SA2A_VERBS_PORT", options->rdma_port},
                                   {"SA2A_VERBS_GID_INDEX", options->rdma_gid_index}};
    sa2a_comm_params_t params = {.settings = rdma, .n_settings = sizeof(rdma) / sizeof(rdma[0])};
    state_t *state = job_calloc(1, sizeof(*state));

    state->tally = tally;
    state->memory = &options->memory;
    state->comm = library_open(params, state->memory->kind);
    state->ex = library_begin_exchange(state->comm, tally->peer, tally->peer);
    return state;
}

static void *open_in_place(tally_t *tally, size_t len, size_t window)
{
    state_t *state = open_exchange(tally);

    (void)len;
    (void)window;
    if (state->memory->kind == SA2A_MEMORY_HOST)
        library_require(sa2a_writer_open(state->ex, tally->peer, &state->writer));
    return state;
}

static void *open_copying(tally_t *tally, size_t len, size_t window)
{
    state_t *state = open_exchange(tally);

    (void)window;
    state->user_memory = memory_alloc_own(state->memory, len);
    /* Pages that were never written would all be read from the one page of zeros. */
    memory_fill(state->memory, state->user_memory, len, 0);
    return state;
}

static void write_in_place(const state_t *state, size_t len)
{
    tally_t *tally = state->tally;
    void *data;

    library_require(
        sa2a_writer_reserve(state->writer, &tally->n_sent, sizeof(tally->n_sent), len, &data));
    tally_write(tally, data, len);
    library_require(sa2a_writer_commit(state->writer, len));
}

static void insert_buffer(const state_t *state, size_t len)
{
    sa2a_buffer_t *buffer = memory_take_buffer(state->memory, state->comm, len);
    uint64_t value = tally_write(state->tally, sa2a_buffer_data(buffer), len);

    library_require(
        memory_insert_buffer(state->memory, state->ex, state->tally->peer, value, buffer, len));
}

/* An acknowledgement has no payload, so it need not involve the GPU. */
static void insert_empty(const state_t *state)
{
    uint64_t value = state->tally->n_sent++;

    library_require(sa2a_insert(state->ex, state->tally->peer, &value, sizeof(value), NULL, 0));
}

static void send_chunks(void *opaque, size_t count, size_t len)
{
    const state_t *state = opaque;

    for (size_t i = 0; i < count; i++) {
        if (state->writer != NULL)
            write_in_place(state, len);
        else if (len == 0)
            insert_empty(state);
        else if (state->user_memory == NULL)
            insert_buffer(state, len);
        else
            memory_insert_copy(state->memory, state->comm, state->ex, state->tally->peer,
                               tally_write(state->tally, state->user_memory, len),
                               state->user_memory, len);
    }
    library_require(state->writer != NULL ? sa2a_writer_flush(state->writer)
                                          : sa2a_flush(state->ex));
}

static void release_batch(state_t *state)
{
    sa2a_batch_release(state->batch);
    state->batch = NULL;
}

static void next_batch(state_t *state)
{
    release_batch(state);
    library_require(sa2a_extract(state->ex, state->tally->peer, SA2A_FOREVER, &state->batch));
    state->n_unread = sa2a_batch_count(state->batch);
    if (state->tally->options->validate)
        memory_acquire(state->memory, state->batch);
}

static void receive_chunks(void *opaque, size_t count, size_t len)
{
    state_t *state = opaque;
    sa2a_chunk_t chunks[VIEWS_A_CALL];

    for (size_t n; count > 0; count -= n, state->n_unread -= n) {
        while (state->n_unread == 0)
            next_batch(state);
        library_require(sa2a_batch_read(state->batch, chunks,
                                        count < VIEWS_A_CALL ? count : VIEWS_A_CALL,
                                        sizeof(chunks[0]), &n));
        for (const sa2a_chunk_t *chunk = chunks; chunk < chunks + n; chunk++)
            tally_read(state->tally, library_meta_word(chunk), chunk->data, chunk->len, len);
    }

    /* A small batch is released after the reply has left, off the critical path. A large one goes
     * back first, so that its sender can write the same cached memory again. */
    if (state->n_unread == 0 && len > HELD_MAX_BYTES)
        release_batch(state);
}

static void pause_exchange(void *opaque)
{
    const state_t *state = opaque;

    library_barrier(state->comm);
}

static void note_surplus(void *tally, const sa2a_chunk_t *chunk)
{
    (void)chunk;
    tally_read(tally, 0, NULL, 0, 0);
}

static traffic_t close_exchange(void *opaque)
{
    state_t *state = opaque;

    if (state->n_unread > 0)
        note_surplus(state->tally, NULL);
    release_batch(state);
    library_require(sa2a_writer_close(state->writer));
    library_require(sa2a_insert_finished(state->ex));
    library_drain(state->ex, note_surplus, state->tally);
    library_end_exchange(state->ex);

    traffic_t traffic = traffic_survey(state->comm);
    library_close(state->comm);
    memory_free_own(state->memory, state->user_memory);
    free(state);
    return traffic;
}

const carrier_t carrier_sa2a = {.name = "sa2a",
                                .open = open_in_place,
                                .send = send_chunks,
                                .receive = receive_chunks,
                                .pause = pause_exchange,
                                .close = close_exchange};
const carrier_t carrier_sa2a_copy = {.name = "sa2a-copy",
                                     .open = open_copying,
                                     .send = send_chunks,
                                     .receive = receive_chunks,
                                     .pause = pause_exchange,
                                     .close = close_exchange};
