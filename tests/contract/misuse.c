/* Calls out of place are refused and change nothing. Each round is completed afterwards, which
 * would show a chunk too many or an ordinal used up. */
#include "support/round.h"

static const load_t SOME = {.n_chunks = 3, .len = 1000, .meta_len = 4};

static void must_not_release(void *arg, void *data, size_t len)
{
    (void)arg, (void)data, (void)len;
    FAIL("memory that was refused has been released");
}

static void expect_every_insert_refused(rank_t *self, round_t *round, int dst, sa2a_status_t why)
{
    char bytes[8] = "refused";
    sa2a_segment_t segment = {bytes, sizeof(bytes)};
    sa2a_writer_t *writer = NULL;
    CHECK_STATUS(sa2a_insert(round->ex, dst, NULL, 0, bytes, sizeof(bytes)), why);
    CHECK_STATUS(sa2a_insert_gather(round->ex, dst, NULL, 0, &segment, 1), why);
    CHECK_STATUS(
        sa2a_insert_wrapped(round->ex, dst, NULL, 0, bytes, sizeof(bytes), must_not_release, NULL),
        why);
    CHECK_STATUS(sa2a_writer_open(round->ex, dst, &writer), why);
    CHECK(writer == NULL);

    const size_t len = 100 * KIB;
    sa2a_buffer_t *buffer = NULL;
    CHECK_OK(sa2a_buffer_alloc(self->comm, len, &buffer));
    pattern_fill(sa2a_buffer_data(buffer), len, 1);
    CHECK_STATUS(sa2a_insert_buffer(round->ex, dst, NULL, 0, buffer, len), why);
    CHECK_EQ(pattern_match(sa2a_buffer_data(buffer), len, 1), len);
    sa2a_buffer_release(buffer);
}

WORLD_TEST(misuse, an_undeclared_peer_is_refused, .n_ranks = 3)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    int dst = round->out[0].dst;
    int src = round->in[0].src;
    CHECK_OK(flow_send_one(&round->out[0], round->ex));

    const int strangers[] = {src, self->rank, self->n_ranks, -1};
    for (size_t i = 0; i < COUNT_OF(strangers); i++) {
        expect_every_insert_refused(self, round, strangers[i], SA2A_ERR_INVALID);
        CHECK_INVALID(sa2a_insert_finished_for(round->ex, strangers[i]));
    }
    CHECK_INVALID(round_take(round, dst, 0, NULL));
    round_complete(round);
}

WORLD_TEST(misuse, inserting_or_finishing_after_finishing_is_refused, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_all_to_all(self->comm, SOME));
    CHECK(round_offer(round));
    CHECK_OK(sa2a_insert_finished_for(round->ex, 0));
    expect_every_insert_refused(self, round, 0, SA2A_ERR_STATE);
    CHECK_STATUS(sa2a_insert_finished_for(round->ex, 0), SA2A_ERR_STATE);

    round_send(round);
    expect_every_insert_refused(self, round, 1, SA2A_ERR_STATE);
    CHECK_STATUS(sa2a_insert_finished_for(round->ex, 1), SA2A_ERR_STATE);
    CHECK_STATUS(sa2a_insert_finished(round->ex), SA2A_ERR_STATE);
    round_complete(round);
}

WORLD_TEST(misuse, finishing_with_an_open_writer_is_refused, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_all_to_all(self->comm, SOME));
    sa2a_writer_t *writer = NULL;
    CHECK_OK(sa2a_writer_open(round->ex, self->rank, &writer));
    CHECK_STATUS(sa2a_insert_finished_for(round->ex, self->rank), SA2A_ERR_STATE);
    CHECK_STATUS(sa2a_insert_finished(round->ex), SA2A_ERR_STATE);
    CHECK_OK(sa2a_writer_close(writer));
    round_complete(round);
}

WORLD_TEST(misuse, a_commit_needs_a_reservation_that_is_long_enough, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_ring(self->comm, SOME));
    sa2a_writer_t *writer = NULL;
    void *data = NULL;
    CHECK_OK(sa2a_writer_open(round->ex, 1 - self->rank, &writer));
    CHECK_STATUS(sa2a_writer_commit(writer, 0), SA2A_ERR_STATE);

    CHECK_OK(sa2a_writer_reserve(writer, NULL, 0, 16, &data));
    CHECK_INVALID(sa2a_writer_commit(writer, 17));
    CHECK_OK(sa2a_writer_flush(writer));
    CHECK_STATUS(sa2a_writer_commit(writer, 16), SA2A_ERR_STATE);
    CHECK_OK(sa2a_writer_close(writer));
    round_complete(round);
}
