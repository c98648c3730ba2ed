/* A program and the library may have been built against different versions of a struct. */
#include "api/environment.h"
#include "cuda/mock/mock.h"

#include <sa2a/arrow.h>
#include <sa2a/plan.h>

#include <assert.h>
#include <stdlib.h>
#include <string.h>

TestSuite(structs, .init = environment_clear);

/* One struct that the library reads, and a call that hands it over and cleans up. */
typedef struct input {
    size_t size;
    size_t picky_field; /* the offset of one in which JUNK is refused */
    sa2a_status_t (*pass)(sa2a_comm_t *comm, const void *params);
    const void *base; /* what it has to start with, if zeroes will not do */
    size_t base_size;
} input_t;

enum { JUNK = 0xa5, GROWTH = 16 };

/* Padding at the end would be a newer library's field, and an older program need not zero it. */
#define ENDS_WITH(type, field) \
    (offsetof(type, field) + sizeof(__typeof__((type){0}.field)) == sizeof(type))
static_assert(ENDS_WITH(sa2a_comm_params_t, idle_arg) && ENDS_WITH(sa2a_exchange_params_t, group) &&
                  ENDS_WITH(sa2a_cuda_params_t, peer_devices) &&
                  ENDS_WITH(sa2a_shuffle_params_t, pinned_budget) &&
                  ENDS_WITH(sa2a_arrow_params_t, flags) && ENDS_WITH(sa2a_plan_params_t, done),
              "no params struct has padding at its end");

/* No exported call has this type, so scripts/abi does not see it. */
#define IS_WORD(field, n) (offsetof(sa2a_writer_cursor_t, field) == (n) * sizeof(uint64_t))
static_assert(IS_WORD(next, 0) && IS_WORD(end, 1) && IS_WORD(alignment_mask, 2) &&
                  IS_WORD(n_chunks, 3) && IS_WORD(payload, 4) && IS_WORD(bound, 5) &&
                  IS_WORD(header, 6) && IS_WORD(run_end, 7) && IS_WORD(run_meta_len, 8) &&
                  IS_WORD(run_len, 9) && IS_WORD(run_step, 10) && IS_WORD(run_reserved, 11),
              "programs have the layout of a writer's cursor compiled in");
#define IS_AT(field, offset) (offsetof(sa2a_insert_cursor_t, field) == (offset))
static_assert(IS_AT(owner, 0) && IS_AT(dst, 8) && IS_AT(owner_inside, 12) && IS_AT(mode, 13) &&
                  IS_AT(meta_len, 16) && IS_AT(len, 24) && IS_AT(step, 32) && IS_AT(next, 40) &&
                  IS_AT(end, 48) && SA2A_INSERT_CURSORS == 8 && SA2A_INSERT_BIASED == 1,
              "and that of an exchange's cursors");

static sa2a_status_t pass_to_create_comm(sa2a_comm_t *comm, const void *params)
{
    (void)comm;
    sa2a_comm_t *created = NULL;
    sa2a_status_t status = sa2a_comm_create(params, &created);
    if (status == SA2A_OK)
        CHECK_OK(sa2a_comm_close(created, PATIENCE));
    return status;
}

static sa2a_status_t pass_to_create_loopback(sa2a_comm_t *comm, const void *params)
{
    (void)comm;
    return environment_try(params);
}

static sa2a_status_t pass_to_create_exchange(sa2a_comm_t *comm, const void *params)
{
    sa2a_exchange_t *ex = NULL;
    sa2a_status_t status = sa2a_exchange_create(comm, params, &ex);
    sa2a_exchange_destroy(ex);
    return status;
}

static sa2a_status_t pass_as_cuda(sa2a_comm_t *comm, const void *cuda)
{
    (void)comm;
    return environment_try(&(sa2a_comm_params_t){sizeof(sa2a_comm_params_t), .cuda = cuda});
}

/* Passes a struct that claims `claimed` bytes, and is zero but from `junk_from` to `junk_to`. */
static sa2a_status_t pass(rank_t *self, const input_t *input, size_t claimed, size_t junk_from,
                          size_t junk_to)
{
    char *bytes = check_calloc(input->size + GROWTH, 1);
    if (input->base != NULL)
        memcpy(bytes, input->base, input->base_size);
    memset(bytes + junk_from, JUNK, junk_to - junk_from);
    memcpy(bytes, &claimed, sizeof(claimed));
    sa2a_status_t status = input->pass(self->comm, bytes);
    free(bytes);
    return status;
}

static void expect_any_age_to_work(rank_t *self, const input_t *input)
{
    size_t shortest = input->base != NULL ? input->base_size : sizeof(size_t);
    size_t picky = input->picky_field;
    size_t newer = input->size + GROWTH;

    /* What a shorter one lacks has its default, and is not read. */
    for (size_t size = shortest; size <= input->size; size += sizeof(size_t))
        CHECK_OK(pass(self, input, size, size, newer));
    CHECK_INVALID(pass(self, input, input->size, picky, picky + sizeof(int)));

    /* A longer one is taken only if the rest is zero. */
    CHECK_OK(pass(self, input, newer, 0, 0));
    CHECK_INVALID(pass(self, input, newer, picky, picky + sizeof(int)));
    for (size_t at = input->size; at < newer; at++) {
        CHECK_STATUS(pass(self, input, newer, at, at + 1), SA2A_ERR_UNSUPPORTED);
        CHECK_HAS(sa2a_last_error()->text, "does not know");
    }

    /* A size that was never set, or would cut a pointer in half, is refused. */
    const size_t impossible[] = {0, sizeof(size_t) - 1, input->size - sizeof(int), SIZE_MAX - 7};
    for (size_t i = 0; i < COUNT_OF(impossible); i++) {
        CHECK_INVALID(pass(self, input, impossible[i], 0, 0));
        CHECK_HAS(sa2a_last_error()->text, "struct_size");
    }
}

WORLD_TEST(structs, the_params_of_a_communicator_can_be_older_or_newer, .n_ranks = 1)
{
    input_t input = {sizeof(sa2a_comm_params_t), offsetof(sa2a_comm_params_t, progress),
                     pass_to_create_comm};
    expect_any_age_to_work(self, &input);
    input.pass = pass_to_create_loopback;
    expect_any_age_to_work(self, &input);
}

WORLD_TEST(structs, the_params_of_an_exchange_can_be_older_or_newer, .n_ranks = 1)
{
    expect_any_age_to_work(self, &(input_t){sizeof(sa2a_exchange_params_t),
                                            offsetof(sa2a_exchange_params_t, alignment),
                                            pass_to_create_exchange});
}

/* CTest runs this on the mock driver. */
WORLD_TEST(structs, cuda_params_can_be_older_or_newer, .n_ranks = 1)
{
    const sa2a_cuda_params_t base = {.struct_size = sizeof(base), .device = MOCK_GPU};
    CHECK_OK(pass_as_cuda(NULL, &base));
    expect_any_age_to_work(
        self, &(input_t){sizeof(base), offsetof(sa2a_cuda_params_t, n_peer_devices), pass_as_cuda,
                         &base, offsetof(sa2a_cuda_params_t, peer_devices)});
}

WORLD_TEST(structs, counters_whose_size_was_never_set_are_refused, .n_ranks = 1)
{
    CHECK_INVALID(sa2a_comm_counters(self->comm, &(sa2a_comm_counters_t){0}));
    CHECK_INVALID(sa2a_comm_peer_counters(self->comm, 0, &(sa2a_peer_counters_t){0}));
}

WORLD_TEST(structs, shorter_counters_are_filled_no_further_than_their_size, .n_ranks = 1)
{
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 3, .len = MIB}));
    sa2a_peer_counters_t edge = {offsetof(sa2a_peer_counters_t, bytes_sent), .bytes_sent = JUNK};
    CHECK_OK(sa2a_comm_peer_counters(self->comm, 0, &edge));
    CHECK_EQ(edge.struct_size, offsetof(sa2a_peer_counters_t, bytes_sent));
    CHECK_EQ(edge.chunks_received, 3);
    CHECK_EQ(edge.bytes_sent, JUNK);

    sa2a_comm_counters_t memory = {offsetof(sa2a_comm_counters_t, used_bytes), .used_bytes = JUNK};
    CHECK_OK(sa2a_comm_counters(self->comm, &memory));
    CHECK_LE(3 * MIB, memory.pool_bytes_peak);
    CHECK_EQ(memory.used_bytes, JUNK);
}

WORLD_TEST(structs, longer_counters_read_zero_where_the_library_has_none, .n_ranks = 1)
{
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 3, .len = 100}));
    struct {
        sa2a_peer_counters_t known;
        uint64_t newer;
    } edge = {{.struct_size = sizeof(edge)}, JUNK};
    CHECK_OK(sa2a_comm_peer_counters(self->comm, 0, &edge.known));
    CHECK_EQ(edge.known.chunks_sent, 3);
    CHECK_EQ(edge.newer, 0);

    struct {
        sa2a_comm_counters_t known;
        uint64_t newer;
    } memory = {{.struct_size = sizeof(memory)}, JUNK};
    CHECK_OK(sa2a_comm_counters(self->comm, &memory.known));
    CHECK_LE(1, memory.known.held_bytes_peak);
    CHECK_EQ(memory.newer, 0);
}
