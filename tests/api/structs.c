/* A program and the library may have been built against different versions of a struct. */
#include "api/environment.h"

#include <stdlib.h>
#include <string.h>

TestSuite(structs, .init = environment_clear);

/* One struct that the library reads, and a call that hands it over and cleans up. */
typedef struct input {
    size_t size;
    size_t older_size; /* cuts off at least one field in which JUNK would be refused */
    sa2a_status_t (*pass)(sa2a_comm_t *comm, const void *params);
} input_t;

enum { JUNK = 0xa5, GROWTH = 16 };

static sa2a_status_t pass_to_create_comm(sa2a_comm_t *comm, const void *params)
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

static const input_t INPUTS[] = {
    {sizeof(sa2a_comm_params_t), offsetof(sa2a_comm_params_t, progress), pass_to_create_comm},
    {sizeof(sa2a_exchange_params_t), offsetof(sa2a_exchange_params_t, flags),
     pass_to_create_exchange}};

/* Passes a struct that claims `claimed` bytes, and is zero up to `junk_from`. */
static sa2a_status_t pass(rank_t *self, const input_t *input, size_t claimed, size_t junk_from)
{
    size_t room = input->size + GROWTH;
    char *bytes = check_calloc(room, 1);
    memset(bytes + junk_from, JUNK, room - junk_from);
    memcpy(bytes, &claimed, sizeof(claimed));
    sa2a_status_t status = input->pass(self->comm, bytes);
    free(bytes);
    return status;
}

WORLD_TEST(structs, shorter_params_get_defaults_for_the_rest, .n_ranks = 1)
{
    for (const input_t *input = INPUTS; input < INPUTS + COUNT_OF(INPUTS); input++) {
        CHECK_OK(pass(self, input, input->older_size, input->older_size));
        CHECK_INVALID(pass(self, input, input->size, input->older_size));
    }
}

WORLD_TEST(structs, longer_params_are_accepted_only_if_the_rest_is_zero, .n_ranks = 1)
{
    for (const input_t *input = INPUTS; input < INPUTS + COUNT_OF(INPUTS); input++) {
        size_t newer_size = input->size + GROWTH;
        CHECK_OK(pass(self, input, newer_size, newer_size));
        CHECK(pass(self, input, newer_size, newer_size - 1) < 0);
    }
}

WORLD_TEST(structs, a_size_that_was_never_set_is_refused, .n_ranks = 1)
{
    for (const input_t *input = INPUTS; input < INPUTS + COUNT_OF(INPUTS); input++) {
        CHECK_INVALID(pass(self, input, 0, input->size));
        CHECK_HAS(sa2a_last_error()->text, "struct_size");
        CHECK_INVALID(pass(self, input, sizeof(size_t) - 1, input->size));
    }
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
    round_run(self->comm, round_ring(self->comm, (load_t){.n_chunks = 3}));
    struct {
        sa2a_peer_counters_t known;
        uint64_t newer;
    } edge = {{.struct_size = sizeof(edge)}, JUNK};
    CHECK_OK(sa2a_comm_peer_counters(self->comm, 0, &edge.known));
    CHECK_EQ(edge.known.chunks_sent, 3);
    CHECK_EQ(edge.newer, 0);
}
