#include "pingpong/end.h"

enum { VIEWS_A_CALL = 64, HELD_MAX_BYTES = 4096 };

static void begin(pingpong_end_t *end, tally_t *tally, sa2a_comm_t *comm)
{
    *end = (pingpong_end_t){.tally = tally,
                            .memory = &tally->options->memory,
                            .comm = comm,
                            .ex = library_begin_exchange(comm, tally->peer, tally->peer)};
}

void end_open_in_place(pingpong_end_t *end, tally_t *tally, sa2a_comm_t *comm)
{
    begin(end, tally, comm);
    if (end->memory->kind == SA2A_MEMORY_HOST)
        library_require(sa2a_writer_open(end->ex, tally->peer, &end->writer));
}

void end_open_copying(pingpong_end_t *end, tally_t *tally, sa2a_comm_t *comm, size_t len)
{
    begin(end, tally, comm);
    end->user_memory = memory_alloc_own(end->memory, len);
    /* Pages that were never written would all be read from the one page of zeros. */
    memory_fill(end->memory, end->user_memory, len, 0);
}

static void write_in_place(const pingpong_end_t *end, size_t len)
{
    tally_t *tally = end->tally;
    void *data;

    library_require(
        sa2a_writer_reserve(end->writer, &tally->n_sent, sizeof(tally->n_sent), len, &data));
    tally_write(tally, data, len);
    library_require(sa2a_writer_commit(end->writer, len));
}

static void insert_buffer(const pingpong_end_t *end, size_t len)
{
    sa2a_buffer_t *buffer = memory_take_buffer(end->memory, end->comm, len);
    uint64_t value = tally_write(end->tally, sa2a_buffer_data(buffer), len);

    library_require(
        memory_insert_buffer(end->memory, end->ex, end->tally->peer, value, buffer, len));
}

/* An acknowledgement has no payload, so it need not involve the GPU. */
static void insert_empty(const pingpong_end_t *end)
{
    uint64_t value = end->tally->n_sent++;

    library_require(sa2a_insert(end->ex, end->tally->peer, &value, sizeof(value), NULL, 0));
}

void end_send(void *opaque, size_t count, size_t len)
{
    const pingpong_end_t *end = opaque;

    for (size_t i = 0; i < count; i++) {
        if (end->writer != NULL)
            write_in_place(end, len);
        else if (len == 0)
            insert_empty(end);
        else if (end->user_memory == NULL)
            insert_buffer(end, len);
        else
            memory_insert_copy(end->memory, end->comm, end->ex, end->tally->peer,
                               tally_write(end->tally, end->user_memory, len), end->user_memory,
                               len);
    }
    library_require(end->writer != NULL ? sa2a_writer_flush(end->writer) : sa2a_flush(end->ex));
}

static void release_batch(pingpong_end_t *end)
{
    sa2a_batch_release(end->batch);
    end->batch = NULL;
}

static void next_batch(pingpong_end_t *end)
{
    release_batch(end);
    library_require(sa2a_extract(end->ex, end->tally->peer, SA2A_FOREVER, &end->batch));
    end->n_unread = sa2a_batch_count(end->batch);
    if (end->tally->options->validate)
        memory_acquire(end->memory, end->batch);
}

void end_receive(void *opaque, size_t count, size_t len)
{
    pingpong_end_t *end = opaque;
    sa2a_chunk_t chunks[VIEWS_A_CALL];

    for (size_t n; count > 0; count -= n, end->n_unread -= n) {
        while (end->n_unread == 0)
            next_batch(end);
        library_require(sa2a_batch_read(end->batch, chunks,
                                        count < VIEWS_A_CALL ? count : VIEWS_A_CALL,
                                        sizeof(chunks[0]), &n));
        for (const sa2a_chunk_t *chunk = chunks; chunk < chunks + n; chunk++)
            tally_read(end->tally, library_meta_word(chunk), chunk->data, chunk->len, len);
    }

    /* A small batch is released after the reply has left, off the critical path. A large one goes
     * back first, so that its sender can write the same cached memory again. */
    if (end->n_unread == 0 && len > HELD_MAX_BYTES)
        release_batch(end);
}

static void note_surplus(void *tally, const sa2a_chunk_t *chunk)
{
    (void)chunk;
    tally_read(tally, 0, NULL, 0, 0);
}

void end_finish(pingpong_end_t *end)
{
    if (end->n_unread > 0)
        note_surplus(end->tally, NULL);
    release_batch(end);
    library_require(sa2a_writer_close(end->writer));
    library_require(sa2a_insert_finished(end->ex));
}

void end_drain(pingpong_end_t *end)
{
    library_drain(end->ex, note_surplus, end->tally);
    library_end_exchange(end->ex);
}

void end_close(pingpong_end_t *end)
{
    library_close(end->comm);
    memory_free_own(end->memory, end->user_memory);
}
