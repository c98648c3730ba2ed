/* Owners, inserting and reading, while everything fits in memory. */
#include "shuffle/deal.h"
#include "support/counters.h"
#include "support/crew.h"

#include <stdatomic.h>
#include <stdlib.h>

static const deal_t mixed = {.n_chunks = 200, .len = 100 * KIB, .varied = true, .per_round = 30};

static void run(const rank_t *self, sa2a_shuffle_params_t params, deal_t deal, const char *owners)
{
    sa2a_shuffle_t *shuffle = deal_create(self, params);
    for (uint32_t i = 0; owners[i] != '\0'; i++)
        CHECK_EQ(sa2a_shuffle_owner(shuffle, i), owners[i] - '0');
    CHECK_EQ(sa2a_shuffle_owner(shuffle, params.n_partitions), -1);
    deal_complete(self, shuffle, deal);
    deal_check(self, shuffle, deal);
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(partitions, each_kind_of_ownership_gives_chunks_by_source_and_insertion, .n_ranks = 3)
{
    deal_t copied = mixed, without_rank_1 = mixed;
    copied.per_round = 0;
    without_rank_1.senders = 1 << 0 | 1 << 2;
    run(self, (sa2a_shuffle_params_t){.n_partitions = 7}, mixed, "0120120");
    run(self, (sa2a_shuffle_params_t){.n_partitions = 7, .ownership = SA2A_OWNERS_CONTIGUOUS},
        copied, "0001122");
    run(self,
        (sa2a_shuffle_params_t){
            .n_partitions = 4, .ownership = SA2A_OWNERS_TABLE, .owners = (int[]){2, 1, 2, 2}},
        without_rank_1, "2122");
    run(self, (sa2a_shuffle_params_t){.n_partitions = 1}, mixed, "0");
    run(self, (sa2a_shuffle_params_t){.n_partitions = 5}, (deal_t){.n_chunks = 0}, "01201");
}

/* The index of the one reservation is longer than a chunk's metadata may be. */
WORLD_TEST(partitions, a_million, .n_ranks = 1)
{
    run(self, (sa2a_shuffle_params_t){.n_partitions = 1000000},
        (deal_t){.n_chunks = 360000, .per_round = 360000}, "00");
}

WORLD_TEST(partitions, two_groups_share_an_op_id, .n_ranks = 4)
{
    sa2a_group_t *group;
    bool odd = self->rank % 2 != 0;
    CHECK_OK(sa2a_group_create((int[]){2 + odd, odd}, 2, &group));
    deal_t deal = mixed;
    deal.senders = (1U << 0 | 1U << 2) << odd;
    run(self, (sa2a_shuffle_params_t){.group = group, .n_partitions = 3}, deal,
        odd ? "131" : "020");
    sa2a_group_destroy(group);
}

enum { N_THREADS = 4, PER_THREAD = 2000 };

static void insert_numbers(void *shuffle, int thread)
{
    for (uint32_t i = 0; i < PER_THREAD; i++)
        CHECK_OK(
            sa2a_shuffle_insert(shuffle, i % 2, &thread, sizeof(thread), &i, sizeof(i), PATIENCE));
}

WORLD_TEST(partitions, threads_keep_their_own_order, .n_ranks = 2, .params.memory_limit = 256 * KIB)
{
    sa2a_shuffle_t *shuffle = deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 2});
    crew_join(crew_start(self, N_THREADS, insert_numbers, shuffle));
    deal_complete(self, shuffle, (deal_t){.n_chunks = 0});

    uint32_t seen[2][N_THREADS] = {{0}};
    sa2a_partition_t *reader;
    sa2a_piece_t piece;
    CHECK_OK(sa2a_partition_open(shuffle, (uint32_t)self->rank, &reader));
    for (int i = 0; i < N_THREADS * PER_THREAD; i++) {
        CHECK_OK(sa2a_partition_next(reader, &piece));
        CHECK_EQ(piece.source, i / (N_THREADS * PER_THREAD / 2));
        uint32_t *count = &seen[piece.source][*(const int *)piece.chunk.meta];
        CHECK_EQ(*(const uint32_t *)piece.chunk.data, 2 * (*count)++ + (uint32_t)self->rank);
        sa2a_piece_release(&piece);
    }
    CHECK_STATUS(sa2a_partition_next(reader, &piece), SA2A_END);
    sa2a_partition_close(reader);
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(partitions, nobody_has_to_drain, .n_ranks = 2, .params.memory_limit = 256 * KIB)
{
    /* Rank 1 makes no call while rank 0 sends it many windows. */
    deal_t deal = {.n_chunks = 64, .len = 32 * KIB, .senders = 1 << 0};
    sa2a_shuffle_t *shuffle = deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 2});
    CHECK_OK(deal_insert(self, shuffle, deal));
    rank_barrier_idle(self);
    deal_complete(self, shuffle, (deal_t){.n_chunks = 0});
    deal_check(self, shuffle, deal);
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(partitions, a_commit_that_timed_out_goes_on_where_it_stopped, .n_ranks = 2,
           .params.memory_limit = 256 * KIB)
{
    sa2a_shuffle_params_t params = {.n_partitions = 2};
    sa2a_shuffle_t *shuffle = self->rank == 0 ? deal_create(self, params) : NULL;
    sa2a_reservation_t *reservation = NULL;
    deal_t deal = {.n_chunks = 2, .len = 100 * KIB, .senders = 1 << 0};
    if (self->rank == 0) {
        /* Rank 1 has yet to open the shuffle, so the chunk for it cannot leave. */
        sa2a_shuffle_chunk_t chunks[] = {{0, deal.len, &(uint64_t){0}, 8},
                                         {1, deal.len, &(uint64_t){1}, 8}};
        CHECK_OK(sa2a_shuffle_reserve(shuffle, SA2A_MEMORY_HOST, chunks, 2, &reservation));
        for (uint64_t i = 0; i < 2; i++)
            pattern_fill(chunks[i].data, deal.len, pattern_seed(0, 0, i));
        AWAIT(sa2a_reservation_commit(reservation, 5) == SA2A_TIMEOUT &&
              sa2a_last_error()->peer == 1);
        CHECK_STATUS(sa2a_shuffle_wait(shuffle, 1), SA2A_TIMEOUT);
        CHECK_HAS(sa2a_last_error()->text, "has not finished inserting");
        char *text = NULL;
        CHECK_INVALID(sa2a_shuffle_describe(NULL, &text));
        CHECK_OK(sa2a_shuffle_describe(shuffle, &text));
        CHECK_HAS(text, "rank 1 owes room for more");
        free(text);
    }
    rank_barrier(self);
    if (self->rank == 0)
        CHECK_OK(sa2a_reservation_commit(reservation, PATIENCE));
    else
        shuffle = deal_create(self, params);
    deal_complete(self, shuffle, (deal_t){.n_chunks = 0});
    deal_check(self, shuffle, deal);
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(partitions, dropping_frees_memory_and_spares_open_readers, .n_ranks = 1)
{
    sa2a_shuffle_t *shuffle = deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 2});
    sa2a_partition_t *reader;
    CHECK_STATUS(sa2a_partition_open(shuffle, 0, &reader), SA2A_ERR_STATE);
    deal_complete(self, shuffle, mixed);
    deal_check(self, shuffle, mixed);
    CHECK_OK(sa2a_partition_open(shuffle, 0, &reader));
    for (uint32_t i = 0; i < 2; i++)
        CHECK_OK(sa2a_partition_drop(shuffle, i));
    CHECK_STATUS(sa2a_partition_drop(shuffle, 0), SA2A_ERR_STATE);
    CHECK_STATUS(sa2a_partition_open(shuffle, 0, &reader), SA2A_ERR_STATE);
    CHECK(counters_of(self->comm).used_bytes > 0);
    deal_read(self, reader, 0, 2, mixed);
    AWAIT(counters_after_progress(self->comm).used_bytes == 0);
    sa2a_shuffle_destroy(shuffle);
}

static void note_done(sa2a_shuffle_t *shuffle, sa2a_status_t status, void *user)
{
    CHECK_STATUS(sa2a_shuffle_wait(shuffle, 0), status);
    atomic_fetch_add((atomic_int *)user, status == SA2A_OK ? 1 : 100);
}

WORLD_TEST(partitions, an_event_loop_gets_a_callback_and_no_strange_exchange, .n_ranks = 2)
{
    atomic_int calls = 0;
    sa2a_shuffle_t *shuffle = deal_create(
        self, (sa2a_shuffle_params_t){.n_partitions = 2, .done = note_done, .user = &calls});
    deal_complete(self, shuffle, mixed);
    sa2a_exchange_t *ex;
    uint32_t events;
    CHECK_STATUS(sa2a_comm_next_ready(self->comm, 0, &ex, &events), SA2A_TIMEOUT);
    sa2a_shuffle_destroy(shuffle);
    CHECK_EQ(calls, 1);
}

static _Thread_local bool is_rank_thread;
static _Thread_local int idle_calls;

static bool count_idle_call(void *arg)
{
    (void)arg;
    CHECK(is_rank_thread);
    idle_calls++;
    return false;
}

/* With MPI_THREAD_FUNNELED, the idle function may run on the main thread only. */
WORLD_TEST(partitions, only_the_waiting_user_calls_the_idle_function, .n_ranks = 1,
           .params.idle = count_idle_call)
{
    is_rank_thread = true;
    sa2a_shuffle_t *shuffle = deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 1});
    AWAIT(sa2a_shuffle_wait(shuffle, 20) == SA2A_TIMEOUT && idle_calls > 0);
    deal_complete(self, shuffle, mixed);
    sa2a_shuffle_destroy(shuffle);
}

static void refuse(const rank_t *self, sa2a_shuffle_params_t params, const char *text)
{
    sa2a_shuffle_t *shuffle;
    params.struct_size = sizeof(params);
    CHECK_INVALID(sa2a_shuffle_create(self->comm, &params, &shuffle));
    CHECK_HAS(sa2a_last_error()->text, text);
}

WORLD_TEST(partitions, bad_arguments_are_explained, .n_ranks = 2)
{
    sa2a_group_t *other;
    CHECK_OK(sa2a_group_create((int[]){1 - self->rank}, 1, &other));
    refuse(self, (sa2a_shuffle_params_t){.n_partitions = 1, .group = other}, "not in the shuffle");
    sa2a_group_destroy(other);
    refuse(self, (sa2a_shuffle_params_t){.n_partitions = 0}, "from 1 to");
    refuse(self, (sa2a_shuffle_params_t){.n_partitions = 1, .alignment = 24}, "power of two");
    refuse(self, (sa2a_shuffle_params_t){.n_partitions = 1, .flags = SA2A_DISCOVER}, "flags");
    refuse(self, (sa2a_shuffle_params_t){.n_partitions = 1, .spill_dir = ""}, "is empty");
    sa2a_shuffle_params_t params = {.n_partitions = 2, .ownership = SA2A_OWNERS_TABLE};
    refuse(self, params, "`owners`");
    params.owners = (int[]){0, 2};
    refuse(self, params, "rank 2 owns partition 1");

    sa2a_shuffle_t *shuffle = deal_create(self, (sa2a_shuffle_params_t){.n_partitions = 2});
    sa2a_reservation_t *reservation;
    sa2a_partition_t *reader;
    CHECK_INVALID(sa2a_shuffle_insert(shuffle, 2, NULL, 0, NULL, 0, 0));
    CHECK_INVALID(sa2a_shuffle_insert(shuffle, 0, NULL, 1, NULL, 0, 0));
    CHECK_INVALID(sa2a_shuffle_insert(shuffle, 0, NULL, 0, NULL, 1, 0));
    CHECK_INVALID(sa2a_shuffle_insert(shuffle, 0, "", SA2A_SHUFFLE_MAX_META_LEN + 1, NULL, 0, 0));
    CHECK_INVALID(sa2a_shuffle_reserve(shuffle, SA2A_MEMORY_HOST,
                                       (sa2a_shuffle_chunk_t[]){{0, 1}, {1, SIZE_MAX}}, 2,
                                       &reservation));
    CHECK_STATUS(sa2a_shuffle_name_senders(shuffle, NULL, 0), SA2A_ERR_STATE);
    deal_complete(self, shuffle, (deal_t){.n_chunks = 0});
    CHECK_STATUS(sa2a_shuffle_insert(shuffle, 0, NULL, 0, NULL, 0, 0), SA2A_ERR_STATE);
    CHECK_INVALID(sa2a_partition_open(shuffle, (uint32_t)(1 - self->rank), &reader));
    deal_check(self, shuffle, (deal_t){.n_chunks = 0});
    sa2a_shuffle_destroy(shuffle);
}
