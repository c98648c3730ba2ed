/* A job on two hosts, in which some bytes pass through both shared memory and the transport. */
#include "api/handles.h"
#include "conformance/probe.h"
#include "support/counters.h"

#include <sa2a/plan.h>

#define TWO_HOSTS .manual = true, .params.share = SA2A_ON

/* Ranks 0 and 1 are on one host, and the others on a second. */
static void meet(rank_t *self)
{
    for (int peer = 0; peer < self->n_ranks; peer++) {
        rank_meet(self, peer);
        sa2a_engine_enter(self->comm->engine);
        if (peer / 2 != self->rank / 2)
            self->comm->ctx->addresses[peer]->host++;
        sa2a_engine_leave(self->comm->engine);
    }
    rank_barrier(self);
}

/* Rank 1 has the chunk in a read-only mapping, which an RDMA card may be unable to register. */
WORLD_TEST(hosts, a_chunk_that_a_neighbour_lent_is_forwarded, .n_ranks = 3, TWO_HOSTS)
{
    const size_t len = 300 * KIB;
    int dst = self->rank + 1, src = self->rank - 1;
    sa2a_exchange_params_t params = {.struct_size = sizeof(params),
                                     .dsts = &dst,
                                     .n_dsts = dst < self->n_ranks,
                                     .srcs = &src,
                                     .n_srcs = src >= 0};
    sa2a_exchange_t *ex;
    sa2a_buffer_t *buffer;
    meet(self);
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    if (self->rank == 0) {
        CHECK_OK(sa2a_buffer_alloc(self->comm, len, &buffer));
        pattern_fill(sa2a_buffer_data(buffer), len, 1);
    } else {
        sa2a_batch_t *batch;
        sa2a_chunk_t chunk;
        CHECK_OK(sa2a_extract(ex, src, PATIENCE, &batch));
        CHECK_OK(sa2a_batch_next(batch, &chunk));
        CHECK_EQ(pattern_match(chunk.data, chunk.len, 1), len);
        CHECK_OK(sa2a_batch_retain(batch, &chunk, &buffer));
        sa2a_batch_release(batch);
    }
    if (dst < self->n_ranks)
        CHECK_OK(sa2a_insert_buffer(ex, dst, NULL, 0, buffer, len));
    else
        sa2a_buffer_free(buffer);
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_OK(sa2a_wait(ex, PATIENCE));
    sa2a_exchange_destroy(ex);

    sa2a_peer_counters_t sent = counters_with(self->comm, SA2A_ANY_PEER);
    CHECK_EQ(sent.bytes_shared >= len, self->rank == 0);
    CHECK_EQ(sent.bytes_transport >= len, self->rank == 1);
}

/* Rounds alternate between the usual length, none, and one that outgrows its slot. */
static size_t len_of(int round, size_t usual_len)
{
    return round % 3 == 0 ? usual_len : round % 3 == 1 ? 0 : usual_len + 5000;
}

static void run_dense_plan(rank_t *self, size_t usual_len)
{
    const int ranks[] = {0, 1, 2, 3};
    const size_t lens[] = {usual_len, usual_len, usual_len, usual_len};
    sa2a_plan_params_t params = {.struct_size = sizeof(params),
                                 .dsts = ranks,
                                 .lens = lens,
                                 .n_dsts = COUNT_OF(ranks),
                                 .srcs = ranks,
                                 .n_srcs = COUNT_OF(ranks)};
    sa2a_plan_t *plan;
    CHECK_OK(sa2a_plan_create(self->comm, &params, &plan));
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE));
    for (int round = 0; round < 4; round++) {
        size_t len = len_of(round, usual_len);
        for (int dst = 0; dst < self->n_ranks; dst++) {
            void *data;
            CHECK_OK(sa2a_plan_reserve(plan, dst, len, &data));
            pattern_fill(data, len, pattern_seed(self->rank, dst, (uint64_t)round));
        }
        CHECK_OK(sa2a_plan_start(plan));
        for (int src = 0; src < self->n_ranks; src++) {
            sa2a_plan_message_t message;
            uint64_t seed = pattern_seed(src, self->rank, (uint64_t)round);
            CHECK_OK(sa2a_plan_read(plan, src, PATIENCE, &message));
            CHECK(message.len == len && pattern_match(message.data, len, seed) == len);
        }
        CHECK_OK(sa2a_plan_wait(plan, PATIENCE));
    }
    rank_barrier(self);
    sa2a_plan_destroy(plan);
}

/* Short messages go through a carrier, and long ones straight to their receiver. */
WORLD_TEST(hosts, a_plan_runs_between_them, .n_ranks = 4, TWO_HOSTS)
{
    meet(self);
    run_dense_plan(self, 600);
    uint64_t before = counters_with(self->comm, SA2A_ANY_PEER).bytes_transport;
    run_dense_plan(self, 40 * KIB);
    CHECK_LE(before + 6 * (40 * KIB), counters_with(self->comm, SA2A_ANY_PEER).bytes_transport);
}
