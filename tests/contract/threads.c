/* Many threads on one exchange. */
#include "support/counters.h"
#include "support/crew.h"
#include "support/round.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { N_THREADS = 4, N_EACH = 1500 };

/* Where chunks can come in any order, their metadata says which they are. */
typedef struct label {
    uint32_t thread, index;
} label_t;

static size_t len_of(label_t label)
{
    return label.index % 250 == 249 ? 70 * KIB : (label.index * 7 + label.thread) % 300;
}

static uint64_t seed_of(label_t label)
{
    return pattern_mix(label.thread, label.index);
}

static void insert_labelled(void *ex, int thread)
{
    unsigned char payload[70 * KIB];
    for (label_t label = {(uint32_t)thread, 0}; label.index < N_EACH; label.index++) {
        pattern_fill(payload, len_of(label), seed_of(label));
        CHECK_OK(sa2a_insert(ex, 1, &label, sizeof(label), payload, len_of(label)));
    }
}

static void write_labelled(void *ex, int thread)
{
    sa2a_writer_t *writer = NULL;
    CHECK_OK(sa2a_writer_open(ex, 1, &writer));
    for (label_t label = {(uint32_t)thread, 0}; label.index < N_EACH; label.index++) {
        void *payload = NULL;
        CHECK_OK(sa2a_writer_reserve(writer, &label, sizeof(label), len_of(label), &payload));
        pattern_fill(payload, len_of(label), seed_of(label));
        CHECK_OK(sa2a_writer_commit(writer, len_of(label)));
    }
    CHECK_OK(sa2a_writer_close(writer));
}

typedef struct tally {
    sa2a_exchange_t *ex;
    bool in_order; /* only a lone reader can tell */
    atomic_uint n_seen[N_THREADS];
    atomic_bool seen[N_THREADS][N_EACH];
} tally_t;

static void count_chunk(tally_t *tally, const sa2a_chunk_t *chunk)
{
    label_t label;
    CHECK_EQ(chunk->meta_len, sizeof(label));
    memcpy(&label, chunk->meta, sizeof(label));
    CHECK(label.thread < N_THREADS && label.index < N_EACH);
    CHECK_EQ(chunk->len, len_of(label));
    CHECK_EQ(pattern_match(chunk->data, chunk->len, seed_of(label)), chunk->len);
    CHECK(!atomic_exchange(&tally->seen[label.thread][label.index], true));
    unsigned position = tally->n_seen[label.thread]++;
    if (tally->in_order)
        CHECK_EQ(label.index, position);
}

static void read_labelled(void *arg, int thread)
{
    tally_t *tally = arg;
    int src = thread % 2 == 0 ? 0 : SA2A_ANY_SOURCE;
    sa2a_batch_t *batch = NULL;
    sa2a_status_t extracted;
    while ((extracted = sa2a_extract(tally->ex, src, PATIENCE, &batch)) == SA2A_OK) {
        sa2a_chunk_t chunk;
        size_t n = 0;
        while (sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &n) == SA2A_OK)
            count_chunk(tally, &chunk);
        sa2a_batch_release(batch);
    }
    CHECK_STATUS(extracted, SA2A_END);
}

static void run_labelled(rank_t *self, crew_fn send, int n_readers)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, (load_t){0}));
    if (self->rank == 0)
        crew_join(crew_start(self, N_THREADS, send, round->ex));
    round_send(round);
    if (self->rank == 1) {
        tally_t tally = {.ex = round->ex, .in_order = n_readers == 1};
        crew_join(crew_start(self, n_readers, read_labelled, &tally));
        for (int thread = 0; thread < N_THREADS; thread++)
            CHECK_EQ(tally.n_seen[thread], N_EACH);
    }
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    round_destroy(round);
}

WORLD_TEST(threads, concurrent_inserts_keep_each_threads_order, .n_ranks = 2)
{
    run_labelled(self, insert_labelled, 1);
}

WORLD_TEST(threads, concurrent_writers_keep_each_writers_order, .n_ranks = 2)
{
    run_labelled(self, write_labelled, 1);
}

WORLD_TEST(threads, competing_readers_get_each_chunk_once, .n_ranks = 2)
{
    run_labelled(self, insert_labelled, N_THREADS);
}

typedef struct relay {
    round_t *round;
    pthread_mutex_t baton;
} relay_t;

static void insert_in_turn(void *arg, int thread)
{
    (void)thread;
    relay_t *relay = arg;
    flow_t *flow = &relay->round->out[0];
    for (size_t i = 0; i < flow->load.n_chunks / N_THREADS; i++) {
        pthread_mutex_lock(&relay->baton);
        CHECK_OK(flow_send_one(flow, relay->round->ex));
        pthread_mutex_unlock(&relay->baton);
        timing_pause();
    }
}

WORLD_TEST(threads, insertion_order_holds_across_threads, .n_ranks = 2)
{
    load_t load = {.n_chunks = 50 * N_THREADS, .len = MIB, .ragged = true, .way = WAY_MIXED};
    relay_t relay = {round_open(self->comm, round_ring(self->comm, load)),
                     PTHREAD_MUTEX_INITIALIZER};
    crew_join(crew_start(self, N_THREADS, insert_in_turn, &relay));
    round_complete(relay.round);
}

static void drain_one_source(void *arg, int thread)
{
    round_t *round = arg;
    round_drain(round, round->spec.srcs.ranks[thread]);
}

WORLD_TEST(threads, sources_are_extracted_concurrently, .n_ranks = 3)
{
    load_t load = {.n_chunks = 300, .len = 100 * KIB, .meta_len = 16, .ragged = true};
    round_t *round = round_open(self->comm, round_all_to_all(self->comm, load));
    crew_t *readers = crew_start(self, self->n_ranks, drain_one_source, round);
    round_send(round);
    crew_join(readers);
    round_complete(round);
}

static void run_own_op_id(void *comm, int thread)
{
    for (uint64_t i = 0; i < 25; i++) {
        load_t load = {.round = i * N_THREADS + (uint64_t)thread, .n_chunks = 4, .len = 20 * KIB};
        round_spec_t spec = round_ring(comm, load);
        spec.params.op_id = (uint64_t)thread;
        round_run(comm, spec);
    }
}

WORLD_TEST(threads, each_thread_runs_exchanges_of_its_own, .n_ranks = 2)
{
    crew_join(crew_start(self, N_THREADS, run_own_op_id, self->comm));
}

enum { N_TRICKLED = 100 };

/* Each chunk is inserted as soon as the one before it has left, so well before a flush is due. */
static void trickle(void *arg, int thread)
{
    const rank_t *self = ((void **)arg)[0];
    round_t *round = ((void **)arg)[1];
    (void)thread;
    for (uint64_t i = 0; i < N_TRICKLED; i++) {
        CHECK_OK(sa2a_insert(round->ex, 0, NULL, 0, NULL, 0));
        AWAIT(counters_with(self->comm, 0).chunks_sent > i);
    }
    CHECK_OK(sa2a_insert_finished(round->ex));
}

WORLD_TEST(threads, a_sleeping_waiter_sends_what_another_thread_inserts, .n_ranks = 1,
           .params.spin_us = 1)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, (load_t){0}));
    void *args[] = {self, round};
    crew_t *crew = crew_start(self, 1, trickle, args);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    crew_join(crew);
    CHECK_EQ(counters_with(self->comm, 0).chunks_received, N_TRICKLED);
    round_destroy(round);
}
