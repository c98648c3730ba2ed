/* How a connection's blob reaches the peer: in the address, or else by the UD queue pair. */
#include "comm/verbs/verbs.h"
#include "dpa/double/double.h"
#include "support/round.h"
#include "support/stand_in.h"

#include <string.h>

static const load_t SOME = {.n_chunks = 2, .len = 4 * KIB};

static void talk_to(rank_t *self, int peer)
{
    round_run(self->comm, (round_spec_t){.dsts = PEERS(peer), .srcs = PEERS(peer), .load = SOME});
}

static void close_and_expect_nothing_left(rank_t *self)
{
    rank_barrier(self);
    rank_close(self);
    CHECK_EQ(the_double.n_objects, 0);
}

WORLD_TEST(blobs, the_bootstrap_carries_them_and_only_neighbours_are_joined, .n_ranks = 5)
{
    CHECK_EQ(the_double.n_exported, 4);
    CHECK_EQ(the_double.n_joined, 0);
    rank_barrier(self);
    if (self->rank < 4)
        talk_to(self, self->rank ^ 1);
    close_and_expect_nothing_left(self);
    CHECK_EQ(the_double.n_exported, 4);
    CHECK_EQ(the_double.n_joined, self->rank < 4);
    CHECK_EQ(the_double.n_blobs_sent, 0);
}

/* ---- The bounds. Two ranks of each job exist ---- */

typedef struct job {
    int n_ranks;
    unsigned max_receives[2];
    bool in_address[2];
} job_t;

static const job_t *job;

static void join_job(int rank, sa2a_comm_params_t *params)
{
    params->n_ranks = job->n_ranks;
    the_double.max_receives = job->max_receives[rank];
}

static void check_the_way(rank_t *self)
{
    bool in_address = job->in_address[self->rank];
    size_t len = 0;
    rank_address(self->rank, &len);
    CHECK_EQ(len > SA2A_BLOB_MAX, in_address);
    rank_meet(self, 1 - self->rank);
    talk_to(self, 1 - self->rank);
    close_and_expect_nothing_left(self);
    CHECK_EQ(the_double.n_exported, in_address ? job->n_ranks - 1 : 1);
    CHECK_EQ(the_double.n_blobs_sent == 0, in_address);
}

static void run_job(const job_t *which)
{
    job = which;
    world_run(
        &(world_t){.n_ranks = 2, .body = check_the_way, .manual = true, .configure = join_job});
}

Test(blobs, they_are_in_the_address_up_to_32_ranks_and_go_by_datagram_past_that)
{
    static const job_t most = {32, .in_address = {true, true}}, more = {33};
    run_job(&most);
    run_job(&more);
}

Test(blobs, a_card_with_few_connections_sends_its_own_and_still_reads_its_peers)
{
    static const job_t uneven = {4, {4 * SA2A_CORE_WINDOW, 0}, {false, true}};
    run_job(&uneven);
}

/* ---- Replacement ---- */

/* Rank 1 has talked to rank 0, and not to rank 2. */
WORLD_TEST(blobs, only_one_that_a_replaced_rank_used_up_goes_by_datagram, .n_ranks = 3,
           .manual = true)
{
    posted_address_t *posted = self->shared;
    for (int peer = 0; peer < 3; peer++)
        rank_meet(self, peer);
    if (self->rank < 2)
        talk_to(self, 1 - self->rank);
    rank_barrier(self);
    CHECK_EQ(the_double.n_blobs_sent, 0);

    if (self->rank == 1) {
        rank_close(self);
        self->comm = create_stand_in(self, 3);
        post_address(self->comm, posted);
        rank_meet(self, 0);
        rank_meet(self, 2);
    }
    rank_barrier(self);
    if (self->rank != 1)
        CHECK_OK(sa2a_comm_set_peer(self->comm, 1, posted->bytes, posted->len));
    round_run(self->comm, round_all_to_all(self->comm, SOME));
    close_and_expect_nothing_left(self);
    CHECK_EQ(the_double.n_blobs_sent > 0, self->rank == 0);
}

/* ---- Bad addresses, which rank 0 of three is given for rank 1 ---- */

typedef struct address {
    _Alignas(sa2a_address_t) uint8_t header[sizeof(sa2a_address_t)];
    sa2a_verbs_address_t verbs;
    sa2a_qp_info_t qp_infos[4];
} address_t;

static address_t address_of_rank_1(void)
{
    address_t address = {0};
    size_t len = 0;
    const void *bytes = rank_address(1, &len);
    CHECK_EQ(len, offsetof(address_t, qp_infos[3]));
    memcpy(&address, bytes, len);
    return address;
}

/* Makes the header agree with `len`, so that only the transport can tell what is wrong. */
static sa2a_error_t expect_failure(sa2a_comm_t *comm, address_t *address, size_t len,
                                   sa2a_status_t status)
{
    uint32_t transport_len = (uint32_t)(len - sizeof(address->header));
    memcpy(address->header + offsetof(sa2a_address_t, transport_len), &transport_len,
           sizeof(transport_len));
    CHECK_OK(sa2a_comm_set_peer(comm, 1, address, len));
    round_t *round = round_open(comm, (round_spec_t){.srcs = PEERS(1)});
    sa2a_error_t error = round_expect_failure(round, status, 1);
    round_destroy(round);
    return error;
}

/* As another incarnation on another host each time, which is how one rank can be given many. */
static void expect_refusal(rank_t *self, address_t address, size_t len)
{
    static uint8_t n_given;
    address.header[offsetof(sa2a_address_t, incarnation)] ^= ++n_given;
    address.header[offsetof(sa2a_address_t, host)]++;
    CHECK_HAS(expect_failure(self->comm, &address, len, SA2A_ERR_INVALID).text, "not one of verbs");
}

WORLD_TEST(blobs, a_malformed_address_fails_only_its_own_rank, .n_ranks = 3, .manual = true)
{
    const size_t whole = offsetof(address_t, qp_infos[3]);
    if (self->rank == 0) {
        address_t good = address_of_rank_1(), bad = good;
        for (size_t len = 0; len < whole; len++)
            CHECK_INVALID(sa2a_comm_set_peer(self->comm, 1, &good, len));

        const size_t lens[] = {offsetof(address_t, verbs),
                               offsetof(address_t, qp_infos) - 1,
                               offsetof(address_t, qp_infos) + 1,
                               offsetof(address_t, qp_infos[1]),
                               whole - 1,
                               whole + 1,
                               whole + sizeof(sa2a_qp_info_t)};
        for (size_t i = 0; i < COUNT_OF(lens); i++)
            expect_refusal(self, good, lens[i]);

        bad.verbs.on_dpa = false;
        expect_refusal(self, bad, whole);
        const uint32_t blob_lens[] = {0, SA2A_BLOB_MAX + 1, UINT32_MAX};
        for (size_t i = 0; i < 2 * COUNT_OF(blob_lens); i++) {
            bad = good;
            bad.qp_infos[i % 2 * 2].blob_len = blob_lens[i / 2];
            expect_refusal(self, bad, whole);
        }
    }
    if (self->rank != 1) {
        rank_meet(self, 2 - self->rank);
        talk_to(self, 2 - self->rank);
    }
    close_and_expect_nothing_left(self);
}

WORLD_TEST(blobs, no_connection_is_joined_once_they_are_cut_from_the_address, .n_ranks = 3,
           .manual = true)
{
    if (self->rank == 0) {
        address_t address = address_of_rank_1();
        sa2a_error_t error =
            expect_failure(self->comm, &address, offsetof(address_t, qp_infos), SA2A_ERR_PROTOCOL);
        CHECK_HAS(error.text, "neither its connect request nor its address has a blob");
        CHECK_EQ(the_double.n_joined, 0);
    } else if (self->rank == 1) {
        rank_meet(self, 0);
        round_t *round = round_open(self->comm, (round_spec_t){.dsts = PEERS(0), .srcs = PEERS(0)});
        sa2a_insert_finished(round->ex);
        round_expect_failure(round, SA2A_ERR_PEER, 0);
        round_destroy(round);
    }
    close_and_expect_nothing_left(self);
}
