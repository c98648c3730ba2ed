/* What a TCP stream holds of the packets that it has written. */
#include "comm/tcp/replay.h"

#include <criterion/criterion.h>

enum { N_PACKETS = 5, PAYLOAD = 1000, LEN = sizeof(sa2a_stream_prefix_t) + 40 + PAYLOAD };

static sa2a_replay_t replay;
static sa2a_packet_t packets[N_PACKETS];

/* The test has a hold of its own on each packet, so none is freed. */
static void set_up(void)
{
    sa2a_replay_init(&replay);
    for (size_t i = 0; i < N_PACKETS; i++)
        packets[i] = (sa2a_packet_t){.n_holds = 2, .head_len = 40, .payload_len = PAYLOAD};
}

TestSuite(replay, .init = set_up);

Test(replay, releases_a_packet_at_its_last_byte_and_no_sooner)
{
    for (size_t i = 0; i < N_PACKETS; i++)
        sa2a_replay_add(&replay, &packets[i]);
    for (size_t i = 0; i < N_PACKETS; i++) {
        sa2a_replay_forget(&replay, (i + 1) * LEN - 1);
        cr_assert_eq(packets[i].n_holds, 2);
        sa2a_replay_forget(&replay, (i + 1) * LEN);
        cr_assert_eq(packets[i].n_holds, 1);
        cr_assert_eq(replay.start, (i + 1) * LEN);
    }
    cr_assert_eq(replay.memory, 0);
}

Test(replay, counts_the_packets_that_it_does_not_hold)
{
    sa2a_replay_add(&replay, &packets[0]);
    sa2a_replay_skip(&replay, &packets[1]);
    cr_assert(packets[0].n_holds == 1 && packets[1].n_holds == 2);
    cr_assert(replay.start == (uint64_t)2 * LEN && replay.end == replay.start);
}

Test(replay, rewinds_to_the_front_of_the_queue_in_order)
{
    sa2a_list_t queue;
    sa2a_list_init(&queue);
    for (size_t i = 0; i < N_PACKETS - 1; i++)
        sa2a_replay_add(&replay, &packets[i]);
    sa2a_list_append(&queue, &packets[N_PACKETS - 1].node);
    sa2a_replay_forget(&replay, LEN + 7);
    sa2a_replay_rewind(&replay, &queue);
    cr_assert(replay.start == LEN && replay.end == LEN && replay.memory == 0);
    for (size_t i = 1; i < N_PACKETS; i++) {
        cr_assert_eq(SA2A_LIST_POP(&queue, sa2a_packet_t, node), &packets[i]);
        cr_assert_eq(packets[i].n_holds, 2);
    }
    cr_assert(sa2a_list_empty(&queue));
}
