#include "fault/rig/trial.h"

#include "support/pattern.h"
#include "support/timing.h"

#include <stdatomic.h>
#include <string.h>

enum { COPY_TINY, COPY_LARGE, BUFFER, WRAPPED, WRITTEN, N_CHUNKS, LARGEST = 400 * 1000 };

static const size_t lens[N_CHUNKS] = {24, LARGEST, 40 * 1000, 30 * 1000, 2000};

/* Each chunk is a prefix of this. */
static unsigned char payload[LARGEST];
static atomic_int n_unreleased;

typedef struct side {
    sa2a_comm_t *comm;
    sa2a_exchange_t *ex;
    int peer;
    int n_received;
    bool over;
} side_t;

static void release(void *arg, void *data, size_t len)
{
    (void)arg, (void)data, (void)len;
    n_unreleased--;
}

static sa2a_status_t send_buffer(const side_t *side, size_t len)
{
    sa2a_buffer_t *buffer = NULL;
    sa2a_status_t status = sa2a_buffer_alloc(side->comm, len, &buffer);
    if (status != SA2A_OK)
        return status;
    memcpy(sa2a_buffer_data(buffer), payload, len);
    status = sa2a_insert_buffer(side->ex, side->peer, NULL, 0, buffer, len);
    if (status != SA2A_OK)
        sa2a_buffer_release(buffer);
    return status;
}

static sa2a_status_t send_wrapped(const side_t *side, size_t len)
{
    sa2a_status_t status =
        sa2a_insert_wrapped(side->ex, side->peer, NULL, 0, payload, len, release, NULL);
    n_unreleased += status == SA2A_OK;
    return status;
}

/* A writer that fails is left to the exchange's destruction. */
static sa2a_status_t send_written(const side_t *side, size_t len)
{
    sa2a_writer_t *writer = NULL;
    void *data = NULL;
    sa2a_status_t status = sa2a_flush(side->ex);
    if (status != SA2A_OK ||
        (status = sa2a_writer_open(side->ex, side->peer, &writer)) != SA2A_OK ||
        (status = sa2a_writer_reserve(writer, NULL, 0, len, &data)) != SA2A_OK)
        return status;
    memcpy(data, payload, len);
    status = sa2a_writer_commit(writer, len);
    return status == SA2A_OK ? sa2a_writer_close(writer) : status;
}

static sa2a_status_t send_chunk(const side_t *side, int index)
{
    switch (index) {
    case BUFFER:
        return send_buffer(side, lens[index]);
    case WRAPPED:
        return send_wrapped(side, lens[index]);
    case WRITTEN:
        return send_written(side, lens[index]);
    default:
        return sa2a_insert(side->ex, side->peer, NULL, 0, payload, lens[index]);
    }
}

/* With no memory limit, even a streaming exchange has room for this much. */
static sa2a_status_t send_all(const side_t *side)
{
    sa2a_status_t status = SA2A_OK;
    for (int i = 0; i < N_CHUNKS && status == SA2A_OK; i++)
        status = send_chunk(side, i);
    return status == SA2A_OK ? sa2a_insert_finished(side->ex) : status;
}

static sa2a_status_t check_batch(side_t *side, sa2a_batch_t *batch)
{
    sa2a_chunk_t chunk;
    size_t n = 0;
    while (sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &n) == SA2A_OK) {
        CHECK(side->n_received < N_CHUNKS);
        CHECK_EQ(chunk.len, lens[side->n_received++]);
        CHECK(memcmp(chunk.data, payload, chunk.len) == 0);
        sa2a_buffer_t *retained = NULL;
        sa2a_status_t status = sa2a_batch_retain(batch, &chunk, &retained);
        if (status != SA2A_OK)
            return status;
        sa2a_buffer_release(retained);
    }
    return SA2A_OK;
}

/* Returns SA2A_TIMEOUT while there is more to do. */
static sa2a_status_t step(side_t *side)
{
    sa2a_batch_t *batch = NULL;
    sa2a_status_t status;
    while ((status = sa2a_extract(side->ex, SA2A_ANY_SOURCE, 0, &batch)) == SA2A_OK) {
        status = check_batch(side, batch);
        sa2a_batch_release(batch);
        if (status != SA2A_OK)
            return status;
    }
    if (status != SA2A_END)
        return status;
    CHECK_EQ(side->n_received, N_CHUNKS);
    return sa2a_wait(side->ex, 0);
}

static void note(sa2a_status_t status, sa2a_error_t *first)
{
    CHECK_THAT(status <= SA2A_OK, "a call gave \"%s\"", sa2a_status_string(status));
    CHECK_STATUS(status, status); /* that is, an error comes with its text */
    if (status != SA2A_OK && first->status == SA2A_OK)
        *first = *sa2a_last_error();
}

/* A rank whose call was refused gives up, as a program would. The other must hear of that. */
static void conclude(side_t *side, sa2a_status_t status, sa2a_error_t *first)
{
    note(status, first);
    sa2a_exchange_cancel(side->ex, NULL);
    side->over = true;
}

static void drive(side_t *sides, sa2a_error_t *first)
{
    int64_t end_ms = timing_now_ms() + PATIENCE;
    for (int turn = 0; !sides[0].over || !sides[1].over; turn++) {
        side_t *side = &sides[turn % 2];
        CHECK_OK(sa2a_comm_progress(side->comm));
        if (side->over)
            continue;
        sa2a_status_t status = step(side);
        if (status != SA2A_TIMEOUT)
            conclude(side, status, first);
        else if (timing_now_ms() > end_ms)
            CHECK_STATUS(sa2a_wait(side->ex, 0), SA2A_END); /* fails, and says who is owing */
    }
}

static void run_exchange(const pair_t *pair, uint32_t flags, sa2a_error_t *first)
{
    side_t sides[2] = {{pair->comms[0], .peer = 1}, {pair->comms[1], .peer = 0}};
    for (int rank = 0; rank < 2; rank++)
        note(pair_exchange(pair, rank, flags, &sides[rank].ex), first);
    if (first->status == SA2A_OK) {
        for (int rank = 0; rank < 2; rank++) {
            sa2a_status_t sent = send_all(&sides[rank]);
            if (sent != SA2A_OK)
                conclude(&sides[rank], sent, first);
        }
        drive(sides, first);
    }
    for (int rank = 0; rank < 2; rank++)
        sa2a_exchange_destroy(sides[rank].ex);
}

sa2a_error_t trial_exchange(const pair_t *pair)
{
    static const uint32_t modes[] = {0, SA2A_STREAMING, SA2A_DISCOVER};
    sa2a_error_t first = {.status = SA2A_OK};
    pattern_fill(payload, sizeof(payload), 1);
    for (size_t i = 0; i < COUNT_OF(modes) && first.status == SA2A_OK; i++)
        run_exchange(pair, modes[i], &first);
    return first;
}

sa2a_error_t trial_run(pair_t *pair, sa2a_status_t opened)
{
    sa2a_error_t first = {.status = SA2A_OK};
    note(opened, &first);
    if (opened == SA2A_OK)
        first = trial_exchange(pair);
    pair_close(pair);
    CHECK_EQ(n_unreleased, 0);
    return first;
}
