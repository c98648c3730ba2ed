/* Senders that are named late, in a shuffle and in the exchange beneath it. */
#include "shuffle/deal.h"
#include "support/counters.h"

static sa2a_shuffle_t *create_among_0_and_1(const rank_t *self)
{
    sa2a_group_t *group;
    CHECK_OK(sa2a_group_create((int[]){0, 1}, 2, &group));
    sa2a_shuffle_t *shuffle = deal_create(
        self,
        (sa2a_shuffle_params_t){.group = group, .n_partitions = 4, .flags = SA2A_LATE_SOURCES});
    sa2a_group_destroy(group);
    return shuffle;
}

/* Rank 2 sends many windows before it is named, rank 3 starts after that, and rank 4 never does. */
WORLD_TEST(late, senders_come_before_and_after_their_naming, .n_ranks = 5,
           .params.memory_limit = 256 * KIB)
{
    deal_t deal = {.n_chunks = 40, .len = 20 * KIB, .senders = 0xf};
    sa2a_shuffle_t *shuffle = self->rank < 3 ? create_among_0_and_1(self) : NULL;
    if (shuffle != NULL) {
        CHECK_OK(deal_insert(self, shuffle, deal));
        CHECK_OK(sa2a_shuffle_insert_finished(shuffle));
    }
    rank_barrier(self);
    if (self->rank < 2) {
        CHECK_STATUS(sa2a_shuffle_wait(shuffle, 5), SA2A_TIMEOUT);
        CHECK_HAS(sa2a_last_error()->text, "yet to be named");
        CHECK_OK(sa2a_shuffle_name_senders(shuffle, (int[]){3, 0, 2, 3}, 4));
        CHECK_STATUS(sa2a_shuffle_name_senders(shuffle, NULL, 0), SA2A_ERR_STATE);
    }
    rank_barrier(self);
    if (self->rank == 3)
        deal_complete(self, shuffle = create_among_0_and_1(self), deal);
    if (shuffle != NULL) {
        CHECK_OK(sa2a_shuffle_wait(shuffle, PATIENCE));
        deal_check(self, shuffle, deal);
    }
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(late, a_sender_that_is_not_named_is_an_error, .n_ranks = 3)
{
    sa2a_shuffle_t *shuffle = create_among_0_and_1(self);
    if (self->rank == 0) {
        AWAIT(counters_with(self->comm, 2).chunks_received > 0);
        CHECK_STATUS(sa2a_shuffle_name_senders(shuffle, NULL, 0), SA2A_ERR_MISMATCH);
    }
    CHECK_STATUS(sa2a_shuffle_wait(shuffle, PATIENCE), SA2A_ERR_MISMATCH);
    CHECK_HAS(sa2a_last_error()->text, "rank 2 has sent");
    rank_barrier(self);
    sa2a_shuffle_destroy(shuffle);
}

/* The members cannot tell such a sender from one that is early for the op id's next round. */
WORLD_TEST(late, an_unnamed_sender_that_starts_after_the_naming_is_left_out, .n_ranks = 3)
{
    deal_t deal = {.n_chunks = 4, .len = 100, .senders = 0x3};
    sa2a_shuffle_t *shuffle = self->rank < 2 ? create_among_0_and_1(self) : NULL;
    if (self->rank < 2)
        CHECK_OK(sa2a_shuffle_name_senders(shuffle, NULL, 0));
    rank_barrier(self);
    if (self->rank == 2) {
        deal.senders = 0x4;
        deal_complete(self, shuffle = create_among_0_and_1(self), deal);
    }
    rank_barrier(self);
    if (self->rank < 2) {
        deal_complete(self, shuffle, deal);
        deal_check(self, shuffle, deal);
    }
    sa2a_shuffle_destroy(shuffle);
}

WORLD_TEST(late, a_sender_that_is_named_after_a_failure_hears_of_it, .n_ranks = 3)
{
    sa2a_shuffle_t *shuffle = self->rank < 2 ? create_among_0_and_1(self) : NULL;
    if (self->rank == 0)
        sa2a_shuffle_cancel(shuffle, "the query has ended");
    if (self->rank < 2) {
        CHECK_STATUS(sa2a_shuffle_wait(shuffle, PATIENCE), SA2A_ERR_CANCELLED);
        CHECK_STATUS(sa2a_shuffle_name_senders(shuffle, (int[]){2}, 1), SA2A_ERR_CANCELLED);
        sa2a_shuffle_destroy(shuffle);
    }
    rank_barrier(self);
    if (self->rank == 2) {
        CHECK_STATUS(sa2a_shuffle_wait(shuffle = create_among_0_and_1(self), PATIENCE),
                     SA2A_ERR_CANCELLED);
        CHECK_HAS(sa2a_last_error()->text, "the query has ended");
        sa2a_shuffle_destroy(shuffle);
    }
}

WORLD_TEST(late, a_holding_exchange_takes_what_came_before_it, .n_ranks = 2)
{
    sa2a_exchange_t *ex;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params)};
    if (self->rank == 1) {
        params.dsts = (const int[]){0};
        params.n_dsts = 1;
        CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
        CHECK_OK(sa2a_insert(ex, 0, NULL, 0, "early", 5));
        CHECK_OK(sa2a_insert_finished(ex));
    } else {
        AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK &&
              counters_with(self->comm, 1).chunks_received > 0);
        params.flags = SA2A_LATE_SOURCES | SA2A_DISCOVER;
        CHECK_INVALID(sa2a_exchange_create(self->comm, &params, &ex));
        params.flags = SA2A_LATE_SOURCES;
        CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
        CHECK_OK(sa2a_insert_finished(ex));

        sa2a_batch_t *batch;
        CHECK_OK(sa2a_extract(ex, SA2A_ANY_SOURCE, PATIENCE, &batch));
        CHECK(sa2a_batch_source(batch) == 1 && sa2a_batch_count(batch) == 1);
        sa2a_batch_release(batch);
        CHECK_STATUS(sa2a_wait(ex, 1), SA2A_TIMEOUT);
        CHECK_INVALID(sa2a_exchange_name_sources(ex, (int[]){1, 2}, 2));
        CHECK_OK(sa2a_exchange_name_sources(ex, (int[]){1}, 1));
    }
    CHECK_OK(sa2a_wait(ex, PATIENCE));
    sa2a_exchange_destroy(ex);
}
