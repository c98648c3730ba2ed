/* The sa2a methods. They differ in a flag, and in whether chunks start in the user's memory. Each
 * has a communicator of its own, so that its first round is cold and its counters are its own. */
#include "exchange/method.h"

#include <stdlib.h>

enum { OP_ID = 1, VIEWS_A_CALL = 64 };

typedef struct state {
    sa2a_comm_t *comm;
    sa2a_exchange_params_t params;
} state_t;

static state_t *open_with(const setting_t *setting, uint32_t flags, uint64_t memory_limit)
{
    const workload_t *work = setting->work;
    state_t *state = job_calloc(1, sizeof(*state));

    state->comm =
        library_open((sa2a_comm_params_t){.memory_limit = memory_limit}, setting->memory->kind);
    state->params = (sa2a_exchange_params_t){.struct_size = sizeof(state->params),
                                             .op_id = OP_ID,
                                             .dsts = work->out.peers,
                                             .n_dsts = work->out.count,
                                             .flags = flags};
    if ((flags & SA2A_DISCOVER) == 0) {
        state->params.srcs = work->in.peers;
        state->params.n_srcs = work->in.count;
    }
    return state;
}

static void *open_holding(const setting_t *setting)
{
    return open_with(setting, 0, 0);
}

static void *open_stream(const setting_t *setting)
{
    return open_with(setting, SA2A_STREAMING, setting->stream_memory);
}

static void *open_discover(const setting_t *setting)
{
    return open_with(setting, SA2A_DISCOVER, 0);
}

/* Reads the next batch. Returns false if there is none: all were read, or none came in time. */
static bool read_batch(sa2a_exchange_t *ex, round_t *round, int timeout_ms)
{
    sa2a_chunk_t chunks[VIEWS_A_CALL];
    sa2a_batch_t *batch;
    sa2a_status_t status = sa2a_extract(ex, SA2A_ANY_SOURCE, timeout_ms, &batch);

    if (status == SA2A_END || status == SA2A_TIMEOUT)
        return false;
    library_require(status);

    int src = sa2a_batch_source(batch);
    memory_acquire(round->memory, batch);
    for (size_t n, n_left = sa2a_batch_count(batch); n_left > 0; n_left -= n) {
        library_require(sa2a_batch_read(batch, chunks, VIEWS_A_CALL, sizeof(chunks[0]), &n));
        for (const sa2a_chunk_t *chunk = chunks; chunk < chunks + n; chunk++)
            round_read(round, src, chunk->meta, chunk->meta_len, chunk->data, chunk->len);
    }
    sa2a_batch_release(batch);
    return true;
}

/* Reads while it waits, since `dst` may itself be stalled until this rank does. A failed exchange
 * is SA2A_DONE, and extracting from it brings up the error. */
static void wait_for_room(sa2a_exchange_t *ex, round_t *round, int dst)
{
    uint32_t events;

    do {
        library_require(sa2a_exchange_poll(ex, SA2A_READABLE | SA2A_WRITABLE, SA2A_ANY_PEER, dst,
                                           SA2A_FOREVER, &events));
        if (events & (SA2A_READABLE | SA2A_DONE))
            read_batch(ex, round, 0);
    } while ((events & SA2A_WRITABLE) == 0);
}

static void write_in_place(sa2a_exchange_t *ex, round_t *round, const edge_t *edge)
{
    sa2a_writer_t *writer;

    library_require(sa2a_writer_open(ex, edge->peer, &writer));
    for (uint64_t i = 0; i < edge->n_chunks; i++) {
        uint64_t stamp = edge_chunk_stamp(edge, round->number, i);
        size_t len = edge_chunk_len(edge, i);
        sa2a_status_t status;
        void *data;

        while ((status = sa2a_writer_reserve(writer, &stamp, sizeof(stamp), len, &data)) ==
               SA2A_AGAIN)
            wait_for_room(ex, round, edge->peer);
        library_require(status);
        payload_fill(data, len, stamp);
        library_require(sa2a_writer_commit(writer, len));
    }
    library_require(sa2a_writer_close(writer));
}

/* A writer's frames are ordinary host memory, so a chunk of another kind is a pool buffer. */
static void insert_buffers(sa2a_comm_t *comm, sa2a_exchange_t *ex, round_t *round,
                           const edge_t *edge)
{
    const memory_t *memory = round->memory;

    for (uint64_t i = 0; i < edge->n_chunks; i++) {
        uint64_t stamp = edge_chunk_stamp(edge, round->number, i);
        size_t len = edge_chunk_len(edge, i);
        sa2a_buffer_t *buffer = memory_take_buffer(memory, comm, len);
        sa2a_status_t status;

        memory_fill(memory, sa2a_buffer_data(buffer), len, stamp);
        while ((status = memory_insert_buffer(memory, ex, edge->peer, stamp, buffer, len)) ==
               SA2A_AGAIN)
            wait_for_room(ex, round, edge->peer);
        library_require(status);
    }
}

static void insert_copies(sa2a_comm_t *comm, sa2a_exchange_t *ex, const round_t *round,
                          const edge_t *edge)
{
    for (uint64_t i = 0; i < edge->n_chunks; i++) {
        uint64_t stamp = edge_chunk_stamp(edge, round->number, i);
        size_t len = edge_chunk_len(edge, i);

        memory_fill(round->memory, round->user_memory, len, stamp);
        memory_insert_copy(round->memory, comm, ex, edge->peer, stamp, round->user_memory, len);
    }
}

static void run(void *opaque, round_t *round)
{
    const state_t *state = opaque;
    const edge_list_t *out = &round->work->out;
    sa2a_exchange_t *ex;

    library_require(sa2a_exchange_create(state->comm, &state->params, &ex));
    for (const edge_t *edge = out->edges; edge < out->edges + out->count; edge++) {
        if (round->user_memory != NULL)
            insert_copies(state->comm, ex, round, edge);
        else if (round->memory->kind == SA2A_MEMORY_HOST)
            write_in_place(ex, round, edge);
        else
            insert_buffers(state->comm, ex, round, edge);
    }
    library_require(sa2a_insert_finished(ex));

    while (read_batch(ex, round, SA2A_FOREVER))
        continue;
    library_end_exchange(ex);
}

static traffic_t traffic(void *opaque)
{
    const state_t *state = opaque;

    return traffic_survey(state->comm);
}

static void close_comm(void *opaque)
{
    state_t *state = opaque;

    library_close(state->comm);
    free(state);
}

const method_ops_t sa2a_holding_ops = {
    .open = open_holding, .run = run, .traffic = traffic, .close = close_comm};
const method_ops_t sa2a_stream_ops = {
    .open = open_stream, .run = run, .traffic = traffic, .close = close_comm};
const method_ops_t sa2a_discover_ops = {
    .open = open_discover, .run = run, .traffic = traffic, .close = close_comm};
