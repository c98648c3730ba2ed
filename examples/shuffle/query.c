/* A shuffle of columnar batches. Each scanning thread writes its batches in place, with a writer
 * for each worker. They arrive in the engine's own memory, with every column aligned for SIMD. */
#include "engine.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 64, BATCH_ROWS = 1000 };

/* A batch is a chunk. Its metadata is the number of rows, and its payload is the columns. */
typedef struct columns {
    uint64_t keys[BATCH_ROWS];
    _Alignas(ALIGNMENT) uint32_t values[BATCH_ROWS];
} columns_t;

typedef struct query {
    int id, rank;
    sa2a_exchange_t *ex;
    pthread_t threads[N_THREADS];
    atomic_int n_started, n_finished;
    uint64_t n_rows, key_sum;
} query_t;

static atomic_size_t bytes_in_use;

static void *engine_alloc(void *arg, size_t len, size_t alignment)
{
    void *data;
    if (posix_memalign(&data, alignment, len) != 0)
        return NULL;
    atomic_fetch_add((atomic_size_t *)arg, len);
    return data;
}

static void engine_free(void *arg, void *data, size_t len)
{
    atomic_fetch_sub((atomic_size_t *)arg, len);
    free(data);
}

size_t query_bytes_in_use(void)
{
    return bytes_in_use;
}

static uint32_t value_of(uint64_t key)
{
    return (uint32_t)(key * 2654435761U);
}

/* Sends the rows from `first` up to `end` whose keys `dst` owns. */
static sa2a_status_t send_batch(sa2a_exchange_t *ex, sa2a_writer_t *writer, int dst, uint64_t first,
                                uint64_t end)
{
    first += ((uint64_t)dst + N_WORKERS - first % N_WORKERS) % N_WORKERS;
    uint64_t n_rows = (end + N_WORKERS - 1 - first) / N_WORKERS;

    /* This thread may sleep until there is room, since another one extracts. */
    void *data;
    sa2a_status_t status;
    while ((status = sa2a_writer_reserve(writer, &n_rows, sizeof(n_rows), sizeof(columns_t),
                                         &data)) == SA2A_AGAIN) {
        uint32_t events;
        check(sa2a_exchange_poll(ex, SA2A_WRITABLE, SA2A_ANY_PEER, dst, TIMEOUT_MS, &events));
    }
    if (status != SA2A_OK)
        return status;

    columns_t *columns = data;
    for (uint64_t row = 0; row < n_rows; row++) {
        columns->keys[row] = first + row * N_WORKERS;
        columns->values[row] = value_of(columns->keys[row]);
    }
    return sa2a_writer_commit(writer, sizeof(columns_t));
}

static void *scan(void *arg)
{
    query_t *query = arg;
    sa2a_writer_t *writers[N_WORKERS] = {NULL};
    sa2a_status_t status = SA2A_OK;
    for (int dst = 0; dst < N_WORKERS && status == SA2A_OK; dst++)
        status = sa2a_writer_open(query->ex, dst, &writers[dst]);

    const uint64_t step = N_WORKERS * BATCH_ROWS;
    uint64_t key = (uint64_t)(query->rank * N_THREADS + query->n_started++) * ROWS_PER_THREAD;
    uint64_t end = query->id == ENDLESS_QUERY ? UINT64_MAX : key + ROWS_PER_THREAD;
    for (; key < end && status == SA2A_OK; key += step) {
        for (int dst = 0; dst < N_WORKERS && status == SA2A_OK; dst++)
            status =
                send_batch(query->ex, writers[dst], dst, key, end - key < step ? end : key + step);
    }

    /* If only this thread has failed, its rows are missing, and the others must not finish. */
    if (status != SA2A_OK)
        sa2a_exchange_cancel(query->ex, sa2a_last_error()->text);
    for (int dst = 0; dst < N_WORKERS; dst++)
        sa2a_writer_close(writers[dst]);
    if (++query->n_finished == N_THREADS)
        sa2a_insert_finished(query->ex); /* the event loop hears of a failure */
    return NULL;
}

sa2a_exchange_t *query_start(sa2a_comm_t *comm, int id)
{
    query_t *query = calloc(1, sizeof(*query));
    if (query == NULL)
        fail("out of memory");
    query->id = id;
    query->rank = sa2a_comm_rank(comm);

    int everyone[N_WORKERS];
    for (int rank = 0; rank < N_WORKERS; rank++)
        everyone[rank] = rank;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .op_id = (uint64_t)id,
                                     .dsts = everyone,
                                     .n_dsts = N_WORKERS,
                                     .srcs = everyone,
                                     .n_srcs = N_WORKERS,
                                     .flags = SA2A_STREAMING,
                                     .alignment = ALIGNMENT,
                                     .user = query,
                                     .alloc = engine_alloc,
                                     .free = engine_free,
                                     .alloc_arg = &bytes_in_use};
    check(sa2a_exchange_create(comm, &params, &query->ex));
    for (int i = 0; i < N_THREADS; i++) {
        if (pthread_create(&query->threads[i], NULL, scan, query) != 0)
            fail("cannot start a thread");
    }
    return query->ex;
}

static void aggregate(query_t *query, const sa2a_chunk_t *chunk)
{
    if ((uintptr_t)chunk->data % ALIGNMENT != 0 || bytes_in_use < chunk->len)
        fail("a batch is not in the engine's aligned memory");
    const columns_t *columns = chunk->data;
    uint64_t n_rows = *(const uint64_t *)chunk->meta;
    for (uint64_t row = 0; row < n_rows; row++) {
        uint64_t key = columns->keys[row];
        if (key % N_WORKERS != (uint64_t)query->rank || columns->values[row] != value_of(key))
            fail("a row is damaged, or at the wrong worker");
        query->key_sum += key;
    }
    query->n_rows += n_rows;
}

int query_id(const sa2a_exchange_t *ex)
{
    return ((const query_t *)sa2a_exchange_user(ex))->id;
}

bool query_consume(sa2a_exchange_t *ex)
{
    sa2a_batch_t *batch;
    sa2a_status_t status = sa2a_extract(ex, SA2A_ANY_SOURCE, 0, &batch);
    if (status < 0) /* the allocator's refusal would leave the exchange live */
        sa2a_exchange_cancel(ex, sa2a_last_error()->text);
    if (status != SA2A_OK)
        return false;
    for (sa2a_chunk_t chunk; check(sa2a_batch_next(batch, &chunk)) == SA2A_OK;)
        aggregate(sa2a_exchange_user(ex), &chunk);
    sa2a_batch_release(batch);
    return true;
}

void query_end(sa2a_exchange_t *ex, message_t *result)
{
    query_t *query = sa2a_exchange_user(ex);
    for (int i = 0; i < N_THREADS; i++)
        pthread_join(query->threads[i], NULL);

    sa2a_error_t error = {.text = ""};
    result->status = sa2a_exchange_status(ex, &error);
    result->n_rows = query->n_rows;
    result->key_sum = query->key_sum;
    memcpy(result->bytes, error.text, sizeof(error.text));
    sa2a_exchange_destroy(ex);
    free(query);
}
