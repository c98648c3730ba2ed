/* A bad argument is refused. Tests end by completing a round, which shows that nothing changed. */
#include "api/environment.h"

TestSuite(arguments, .init = environment_clear);

static const load_t SOME = {.n_chunks = 2, .len = 100};
static const size_t TOO_LONG = (size_t)1 << SA2A_MAX_CHUNK_BITS;

static char bytes[8];

static round_t *open_to_self(rank_t *self)
{
    return round_open(self->comm, round_ring(self->comm, SOME));
}

static void never_called(void *arg, void *data, size_t len)
{
    (void)arg, (void)data, (void)len;
    FAIL("a refused call has run its callback");
}

Test(arguments, a_job_needs_a_size_a_rank_within_it_and_a_way_to_join)
{
    const sa2a_comm_params_t cases[] = {
        {.bootstrap = 3, .n_ranks = 1},
        {.bootstrap = SA2A_BOOTSTRAP_ALLGATHER, .n_ranks = 2},
        {.bootstrap = SA2A_BOOTSTRAP_MANUAL},
        {.bootstrap = SA2A_BOOTSTRAP_MANUAL, .n_ranks = SA2A_MAX_RANKS + 1},
        {.bootstrap = SA2A_BOOTSTRAP_MANUAL, .n_ranks = 2, .rank = 2},
        {.bootstrap = SA2A_BOOTSTRAP_MANUAL, .n_ranks = 2, .rank = -1}};
    sa2a_comm_t *comm = NULL;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sa2a_comm_params_t params = cases[i];
        params.struct_size = sizeof(params);
        CHECK_INVALID(sa2a_comm_create(&params, &comm));
    }
    CHECK_INVALID(sa2a_comm_create(NULL, NULL));
    CHECK_INVALID(sa2a_comm_create_loopback(NULL, 0, &comm));
    CHECK_INVALID(sa2a_comm_create_loopback(NULL, SA2A_MAX_RANKS + 1, &comm));
    CHECK_INVALID(sa2a_comm_create_loopback(NULL, 1, NULL));
    CHECK(comm == NULL);
}

Test(arguments, a_null_communicator_is_refused)
{
    const void *address = NULL;
    sa2a_exchange_t *ex = NULL;
    CHECK_INVALID(sa2a_comm_address(NULL, &address, &(size_t){0}));
    CHECK_INVALID(sa2a_comm_set_peer(NULL, 0, bytes, sizeof(bytes)));
    CHECK_INVALID(sa2a_comm_fail_peer(NULL, 0, NULL));
    CHECK_INVALID(sa2a_comm_peer_status(NULL, 0, NULL));
    CHECK_INVALID(sa2a_comm_discard(NULL, 0, 0));
    CHECK_INVALID(sa2a_comm_trim(NULL));
    CHECK_INVALID(sa2a_comm_progress(NULL));
    CHECK_INVALID(sa2a_comm_next_ready(NULL, 0, &ex, &(uint32_t){0}));
    CHECK_INVALID(sa2a_comm_fd(NULL, &(int){0}));
    CHECK_INVALID(sa2a_comm_counters(NULL, &(sa2a_comm_counters_t){sizeof(sa2a_comm_counters_t)}));
    CHECK_INVALID(sa2a_comm_counters_json(NULL, &(char *){NULL}));
    CHECK_INVALID(sa2a_comm_placement(NULL, &(char *){NULL}));
    CHECK_INVALID(sa2a_buffer_alloc(NULL, 1, &(sa2a_buffer_t *){NULL}));
    CHECK_INVALID(
        sa2a_exchange_create(NULL, &(sa2a_exchange_params_t){sizeof(sa2a_exchange_params_t)}, &ex));
}

Test(arguments, any_other_null_handle_is_refused_or_ignored)
{
    sa2a_exchange_cancel(NULL, NULL);
    sa2a_exchange_destroy(NULL);
    sa2a_batch_release(NULL);
    sa2a_buffer_release(NULL);
    CHECK_OK(sa2a_writer_close(NULL));
    CHECK_OK(sa2a_comm_close(NULL, 0));

    sa2a_chunk_t chunk = {0};
    CHECK_INVALID(sa2a_exchange_status(NULL, NULL));
    CHECK_INVALID(sa2a_exchange_describe(NULL, &(char *){NULL}));
    CHECK_INVALID(sa2a_wait(NULL, 0));
    CHECK_INVALID(sa2a_exchange_poll(NULL, SA2A_DONE, 0, 0, 0, &(uint32_t){0}));
    CHECK_INVALID(sa2a_insert(NULL, 0, NULL, 0, NULL, 0));
    CHECK_INVALID(sa2a_insert_gather(NULL, 0, NULL, 0, NULL, 0));
    CHECK_INVALID(sa2a_insert_wrapped(NULL, 0, NULL, 0, bytes, 1, never_called, NULL));
    CHECK_INVALID(sa2a_flush(NULL));
    CHECK_INVALID(sa2a_insert_finished_for(NULL, 0));
    CHECK_INVALID(sa2a_insert_finished(NULL));
    CHECK_INVALID(sa2a_writer_open(NULL, 0, &(sa2a_writer_t *){NULL}));
    CHECK_INVALID(sa2a_writer_reserve(NULL, NULL, 0, 1, &(void *){NULL}));
    CHECK_INVALID(sa2a_writer_commit(NULL, 0));
    CHECK_INVALID(sa2a_writer_flush(NULL));
    CHECK_INVALID(sa2a_extract(NULL, 0, 0, &(sa2a_batch_t *){NULL}));
    CHECK_INVALID(sa2a_batch_read(NULL, &chunk, 1, sizeof(chunk), &(size_t){0}));
    CHECK_INVALID(sa2a_batch_next(NULL, &chunk));
    CHECK_INVALID(sa2a_batch_retain(NULL, &chunk, &(sa2a_buffer_t *){NULL}));
}

WORLD_TEST(arguments, calls_on_a_communicator, .n_ranks = 1)
{
    sa2a_comm_t *comm = self->comm;
    sa2a_peer_counters_t counters = {.struct_size = sizeof(counters)};
    const int strangers[] = {1, -2};
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        CHECK_INVALID(sa2a_comm_fail_peer(comm, strangers[i], NULL));
        CHECK_INVALID(sa2a_comm_peer_status(comm, strangers[i], NULL));
        CHECK_INVALID(sa2a_comm_peer_counters(comm, strangers[i], &counters));
    }
    CHECK_INVALID(sa2a_comm_fail_peer(comm, self->rank, NULL));
    CHECK_INVALID(sa2a_comm_discard(comm, 1, 0));
    CHECK_INVALID(sa2a_comm_peer_counters(comm, 0, NULL));
    CHECK_INVALID(sa2a_comm_counters(comm, NULL));
    CHECK_INVALID(sa2a_comm_counters_json(comm, NULL));
    CHECK_INVALID(sa2a_comm_placement(comm, NULL));
    CHECK_INVALID(sa2a_comm_fd(comm, NULL));
    CHECK_INVALID(sa2a_comm_next_ready(comm, 0, NULL, &(uint32_t){0}));
    CHECK_INVALID(sa2a_buffer_alloc(comm, 1, NULL));
    CHECK_INVALID(sa2a_buffer_alloc(comm, TOO_LONG, &(sa2a_buffer_t *){NULL}));
    CHECK_INVALID(sa2a_buffer_alloc(comm, SIZE_MAX, &(sa2a_buffer_t *){NULL}));
    CHECK_STATUS(sa2a_comm_address(comm, &(const void *){NULL}, &(size_t){0}),
                 self->is_process ? SA2A_OK : SA2A_ERR_UNSUPPORTED);
    round_complete(open_to_self(self));
}

WORLD_TEST(arguments, params_of_an_exchange, .n_ranks = 1)
{
    const int rank = 0;
    const sa2a_exchange_params_t cases[] = {{.n_dsts = 1},
                                            {.n_srcs = 1},
                                            {.dsts = &rank, .n_dsts = SIZE_MAX},
                                            {.flags = SA2A_DISCOVER, .srcs = &rank, .n_srcs = 1},
                                            {.alignment = 24},
                                            {.alignment = 2 * SA2A_MAX_ALIGNMENT},
                                            {.free = never_called}};
    sa2a_exchange_t *ex = NULL;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sa2a_exchange_params_t params = cases[i];
        params.struct_size = sizeof(params);
        CHECK_INVALID(sa2a_exchange_create(self->comm, &params, &ex));
    }
    const sa2a_exchange_params_t newer = {sizeof(newer), .flags = 1U << 31};
    CHECK_STATUS(sa2a_exchange_create(self->comm, &newer, &ex), SA2A_ERR_UNSUPPORTED);
    CHECK_INVALID(sa2a_exchange_create(self->comm, NULL, &ex));
    CHECK_INVALID(sa2a_exchange_create(
        self->comm, &(sa2a_exchange_params_t){sizeof(sa2a_exchange_params_t)}, NULL));
    CHECK(ex == NULL);
    round_complete(open_to_self(self));
}

/* The lengths are far beyond `bytes`, so a refusal must come before any copy. */
WORLD_TEST(arguments, inserts, .n_ranks = 1)
{
    round_t *round = open_to_self(self);
    sa2a_exchange_t *ex = round->ex;
    CHECK_INVALID(sa2a_insert(ex, 0, NULL, 1, NULL, 0));
    CHECK_INVALID(sa2a_insert(ex, 0, NULL, 0, NULL, 1));
    CHECK_INVALID(sa2a_insert(ex, 0, bytes, (size_t)SA2A_MAX_META_LEN + 1, NULL, 0));
    CHECK_INVALID(sa2a_insert(ex, 0, NULL, 0, bytes, TOO_LONG));
    CHECK_INVALID(sa2a_insert(ex, 0, NULL, 0, bytes, SIZE_MAX));

    const sa2a_segment_t pairs[][2] = {{{bytes, 1}, {NULL, 1}},
                                       {{bytes, TOO_LONG / 2}, {bytes, TOO_LONG / 2}},
                                       {{bytes, 2}, {bytes, SIZE_MAX}}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        CHECK_INVALID(sa2a_insert_gather(ex, 0, NULL, 0, pairs[i], 2));
    CHECK_INVALID(sa2a_insert_gather(ex, 0, NULL, 0, NULL, 1));
    CHECK_INVALID(sa2a_insert_buffer(ex, 0, NULL, 0, NULL, 0));
    CHECK_INVALID(sa2a_insert_wrapped(ex, 0, NULL, 0, NULL, 1, never_called, NULL));
    CHECK_INVALID(sa2a_insert_wrapped(ex, 0, NULL, 0, bytes, TOO_LONG, never_called, NULL));
    round_complete(round);
}

WORLD_TEST(arguments, reservations, .n_ranks = 1)
{
    round_t *round = open_to_self(self);
    sa2a_writer_t *writer = NULL;
    void *data = NULL;
    CHECK_INVALID(sa2a_writer_open(round->ex, 0, NULL));
    CHECK_OK(sa2a_writer_open(round->ex, 0, &writer));
    CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, 8, &data)); /* so that a frame is open */
    data = NULL;
    CHECK_INVALID(sa2a_writer_reserve(writer, NULL, 0, 8, NULL));
    CHECK_INVALID(sa2a_writer_reserve(writer, NULL, 1, 8, &data));
    CHECK_INVALID(sa2a_writer_reserve(writer, bytes, SIZE_MAX, 8, &data));
    CHECK_INVALID(sa2a_writer_reserve(writer, NULL, 0, TOO_LONG, &data));
    CHECK_INVALID(sa2a_writer_reserve(writer, NULL, 0, SIZE_MAX, &data));
    CHECK(data == NULL);
    CHECK_OK(sa2a_writer_close(writer));
    round_complete(round);
}

WORLD_TEST(arguments, extracts_and_polls, .n_ranks = 1)
{
    round_t *round = open_to_self(self);
    uint32_t events = 0;
    CHECK_INVALID(round_take(round, -2, 0, NULL));
    CHECK_INVALID(sa2a_extract(round->ex, 0, 0, NULL));
    CHECK_INVALID(sa2a_exchange_describe(round->ex, NULL));
    CHECK_STATUS(sa2a_exchange_poll(round->ex, 1U << 31, 0, 0, 0, &events), SA2A_ERR_UNSUPPORTED);
    CHECK_INVALID(sa2a_exchange_poll(round->ex, SA2A_READABLE, 1, 0, 0, &events));
    CHECK_INVALID(sa2a_exchange_poll(round->ex, SA2A_WRITABLE, 0, 1, 0, &events));
    round_complete(round);
}

WORLD_TEST(arguments, reads_of_a_batch, .n_ranks = 1)
{
    round_t *round = open_to_self(self);
    round_send(round);
    sa2a_batch_t *batch = NULL;
    CHECK_OK(sa2a_extract(round->ex, 0, PATIENCE, &batch));

    sa2a_chunk_t chunks[2];
    sa2a_chunk_t foreign = {.meta = bytes, .data = bytes, .len = sizeof(bytes)};
    size_t n = 0;
    CHECK_INVALID(sa2a_batch_read(batch, NULL, 1, sizeof(chunks[0]), &n));
    CHECK_INVALID(sa2a_batch_read(batch, chunks, 2, 0, &n));
    CHECK_INVALID(sa2a_batch_read(batch, chunks, 2, sizeof(chunks[0]), NULL));
    CHECK_INVALID(sa2a_batch_next(batch, NULL));
    CHECK_INVALID(sa2a_batch_retain(batch, NULL, &(sa2a_buffer_t *){NULL}));
    CHECK_INVALID(sa2a_batch_retain(batch, &foreign, &(sa2a_buffer_t *){NULL}));

    flow_check_batch(&round->in[0], batch, 8);
    sa2a_batch_release(batch);
    round_complete(round);
}
