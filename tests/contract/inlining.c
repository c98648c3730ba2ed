/* Inserts and a writer's calls are both inline and exported, and one program can mix the two. */

/* This file has the inline ones even in a build that is not optimised. */
#define SA2A_INLINE extern inline __attribute__((gnu_inline, always_inline))
#include "support/round.h"

static __typeof__(sa2a_insert) *volatile exported_insert = sa2a_insert;
static __typeof__(sa2a_writer_reserve) *volatile exported_reserve = sa2a_writer_reserve;
static __typeof__(sa2a_writer_commit) *volatile exported_commit = sa2a_writer_commit;

static sa2a_status_t reserve(bool exported, sa2a_writer_t *writer, const void *meta,
                             size_t meta_len, size_t max_len, void **data_p)
{
    return exported ? exported_reserve(writer, meta, meta_len, max_len, data_p)
                    : sa2a_writer_reserve(writer, meta, meta_len, max_len, data_p);
}

static sa2a_status_t commit(bool exported, sa2a_writer_t *writer, size_t len)
{
    return exported ? exported_commit(writer, len) : sa2a_writer_commit(writer, len);
}

WORLD_TEST(inlining, the_inline_and_the_exported_calls_share_a_writer, .n_ranks = 2)
{
    size_t lens[3000];
    for (size_t i = 0; i < COUNT_OF(lens); i++)
        lens[i] = i * 7 % 211;
    for (uint32_t alignment = 8; alignment <= SA2A_MAX_ALIGNMENT; alignment *= 2) {
        round_spec_t spec =
            round_ring(self->comm, (load_t){.n_chunks = COUNT_OF(lens), .lens = lens});
        spec.params.alignment = alignment;
        round_t *round = round_open(self->comm, spec);
        round->out[0].n_done = COUNT_OF(lens);
        uint64_t seed = pattern_seed(self->rank, 1 - self->rank, 0);
        sa2a_writer_t *writer = NULL;
        CHECK_OK(sa2a_writer_open(round->ex, 1 - self->rank, &writer));
        for (size_t i = 0; i < COUNT_OF(lens); i++) {
            bool first = i & 1, second = i & 2;
            void *data = NULL;
            CHECK_OK(reserve(second, writer, "a dropped chunk", i % 16, 0, &data));
            CHECK_OK(reserve(first, writer, NULL, 0, lens[i], &data));
            CHECK_EQ((uintptr_t)data % alignment, 0);
            pattern_fill(data, lens[i], pattern_mix(seed, i));

            /* A bad argument leaves the reservation as it was. */
            CHECK_INVALID(reserve(second, writer, NULL, 1, 0, &data));
            CHECK_INVALID(reserve(second, writer, NULL, 0, SIZE_MAX, &data));
            CHECK_INVALID(commit(second, writer, lens[i] + 1));
            CHECK_OK(commit(second, writer, lens[i]));
            CHECK_STATUS(commit(first, writer, 0), SA2A_ERR_STATE);
        }
        CHECK_OK(sa2a_writer_close(writer));
        round_complete(round);
    }
}

/* There are more destinations than an exchange has cursors. */
WORLD_TEST(inlining, the_inline_and_the_exported_insert_share_a_run,
           .n_ranks = SA2A_INSERT_CURSORS + 2)
{
    unsigned char payload[100];
    for (size_t len = 1; len <= sizeof(payload); len += 7) {
        load_t load = {.round = len, .n_chunks = 90, .len = len};
        round_t *round = round_open(self->comm, round_all_to_all(self->comm, load));
        for (size_t i = 0; i < load.n_chunks * (size_t)self->n_ranks; i++) {
            flow_t *flow = &round->out[i / 3 % (size_t)self->n_ranks];
            pattern_fill(payload, len, pattern_mix(flow->seed, flow->n_done++));
            CHECK_OK(i % 2 ? exported_insert(round->ex, flow->dst, NULL, 0, payload, len)
                           : sa2a_insert(round->ex, flow->dst, NULL, 0, payload, len));
            CHECK_INVALID(sa2a_insert(round->ex, flow->dst, NULL, 0, NULL, len));
            CHECK_INVALID(
                sa2a_insert(round->ex, flow->dst - 2 * SA2A_INSERT_CURSORS, NULL, 0, payload, len));
        }
        round_send(round);
        CHECK_STATUS(sa2a_insert(round->ex, self->n_ranks - 1, NULL, 0, payload, len),
                     SA2A_ERR_STATE);
        round_complete(round);
    }
}
