/* The verbs core on the simulated card: its queues, credits, budget and failures. */
#include "verbs/host.h"
#include "verbs/strict.h"

#include <criterion/criterion.h>

enum { WINDOW = SA2A_CORE_WINDOW, CODE = 12, SEQ = 1 << 24, CREDIT = 1 << 16 };

static void open_star(void)
{
    rig_open(0);
    host_connect(0, 1);
    host_connect(0, 2);
}

/* The simulated card has no clock, so after this many passes nothing more will happen. */
static void settle(void)
{
    for (int i = 0; i < 200; i++)
        host_pass();
}

static void fill_backlog(int end, int conn)
{
    while (host_has_room(end, conn))
        host_send(end, conn);
}

/* Ends a test in which end 0's connection to end 1 has gone wrong. */
static void expect_failure(sa2a_core_fault_t fault, uint32_t code)
{
    settle();
    const host_conn_t *view = &hosts[0].conns[1];
    CHECK_EQ(view->n_failures, 1);
    CHECK_EQ(view->failure.value, fault);
    CHECK_EQ(view->failure.extra, code);
    host_stream(0, 2, 100);
    host_stream(2, 0, 100);
    rig_close();
}

Test(core, a_burst_goes_in_chains_of_which_only_the_ends_are_signalled)
{
    open_star();
    fill_backlog(0, 1);
    host_pass();
    CHECK_EQ(strict_tally(0).requests, WINDOW - 1);
    CHECK_EQ(strict_tally(0).chains, 2);
    host_stream(0, 1, SA2A_CORE_BACKLOG);
    rig_close();
}

Test(core, the_send_queue_is_filled_and_never_overrun)
{
    rig_open(SA2A_CORE_SLOT_BYTES);
    host_connect(0, 1);
    rig_memory_t memory = rig_alloc(500 * SA2A_CORE_SLOT_BYTES);
    rig_memory_t target = rig_alloc(500 * SA2A_CORE_SLOT_BYTES);
    host_submit(0, (sa2a_core_command_t){SA2A_CORE_WRITE, 1, 500 * SA2A_CORE_SLOT_BYTES,
                                         .local = memory.local, .remote = target.remote});
    HOST_AWAIT(hosts[0].conns[1].n_done == 1);
    CHECK_EQ(strict_tally(0).requests, 500);
    CHECK_EQ(strict_tally(0).most_queued, SA2A_CORE_SEND_DEPTH);
    rig_close();
}

Test(core, a_receiver_that_reads_nothing_holds_up_only_its_own_sender)
{
    open_star();
    hosts[1].rx_paused = true;
    for (int i = 0; i < 3; i++) {
        fill_backlog(0, 1);
        settle();
    }
    CHECK_EQ(hosts[0].conns[1].n_done, WINDOW - 1);
    host_stream(0, 2, 1000);
    hosts[1].rx_paused = false;
    host_stream(0, 1, 1000);
    rig_close();
}

Test(core, two_ends_that_have_both_spent_their_credits_go_on)
{
    open_star();
    for (int round = 0; round < 20; round++) {
        hosts[0].rx_paused = hosts[1].rx_paused = true;
        fill_backlog(0, 1);
        fill_backlog(1, 0);
        settle();
        hosts[0].rx_paused = hosts[1].rx_paused = false;
        host_stream(0, 1, hosts[0].conns[1].n_sent);
        host_stream(1, 0, hosts[1].conns[0].n_sent);
    }
    CHECK_EQ(hosts[1].conns[0].n_received, 20 * SA2A_CORE_BACKLOG);
    rig_close();
}

Test(core, an_idle_core_falls_silent)
{
    open_star();
    host_stream(0, 1, 1000);
    settle();
    for (int end = 0; end < RIG_ENDS; end++)
        CHECK(!sa2a_core_step(rig_core(end), rig_rings(end), 1));
    CHECK_EQ(strict_tally(1).receives, WINDOW);
    CHECK_LE(strict_tally(1).requests, 1000 / (WINDOW / 2));
    rig_close();
}

Test(core, a_step_keeps_to_its_budget)
{
    open_star();
    fill_backlog(0, 1);
    CHECK(sa2a_core_step(rig_core(0), rig_rings(0), 3));
    CHECK_EQ(sa2a_rings_room(rig_rings(0)), SA2A_CORE_RING_ENTRIES - SA2A_CORE_BACKLOG + 3);
    while (strict_tally(1).completions < 3)
        rig_run();
    CHECK(sa2a_core_step(rig_core(1), rig_rings(1), 2));
    CHECK_EQ(sa2a_rings_events(rig_rings(1)), 2);

    hosts[0].budget = hosts[1].budget = 1;
    host_stream(0, 1, 1000);
    rig_close();
}

Test(core, completions_wait_while_the_event_ring_is_full)
{
    open_star();
    host_stream(0, 1, 1);

    /* As if the host had yet to take all but two of a ring of earlier events. */
    _Atomic uint32_t *taken = &rig_rings(1)->host.events;
    hosts[1].rx_paused = true;
    *taken -= SA2A_CORE_RING_ENTRIES - 2;
    for (int i = 0; i < 5; i++)
        host_send(0, 1);
    settle();
    CHECK_EQ(strict_tally(1).completions, 3);
    *taken += SA2A_CORE_RING_ENTRIES - 2;
    hosts[1].rx_paused = false;
    host_stream(0, 1, 6);
    rig_close();
}

Test(core, an_error_completion_fails_its_connection_once_and_no_other)
{
    open_star();
    strict_break(0, 1, CODE);
    fill_backlog(0, 1);
    expect_failure(SA2A_CORE_FAULT_COMPLETION, CODE);
}

Test(core, a_refused_post_fails_its_connection)
{
    open_star();
    strict_refuse_post(0, CODE);
    host_send(0, 1);
    expect_failure(SA2A_CORE_FAULT_POST, CODE);
}

Test(core, a_message_longer_than_a_slot_is_not_sent)
{
    open_star();
    host_submit(0, (sa2a_core_command_t){SA2A_CORE_SEND, 1, SA2A_CORE_SLOT_BYTES + 1});
    expect_failure(SA2A_CORE_FAULT_HOST, SA2A_CORE_SEND);
}

Test(core, a_host_that_overfills_the_backlog_is_refused)
{
    open_star();
    fill_backlog(0, 1);
    host_send(0, 1);
    expect_failure(SA2A_CORE_FAULT_HOST, SA2A_CORE_SEND);
}

static void expect_rejection(uint32_t immediate)
{
    open_star();
    strict_forge(0, 1, immediate);
    settle();
    CHECK_EQ(strict_tally(0).receives, 2 * WINDOW);
    expect_failure(SA2A_CORE_FAULT_PEER, immediate);
}

Test(core, a_message_out_of_sequence_is_rejected)
{
    expect_rejection(SEQ);
}

Test(core, a_length_beyond_the_slot_is_rejected)
{
    expect_rejection(SA2A_CORE_SLOT_BYTES + 1);
}

Test(core, credit_that_was_never_spent_is_rejected)
{
    expect_rejection(CREDIT);
}

Test(core, a_message_beyond_the_peers_credit_is_rejected)
{
    open_star();
    for (uint32_t seq = 0; seq <= WINDOW; seq++)
        strict_forge(0, 1, seq * SEQ);
    expect_failure(SA2A_CORE_FAULT_PEER, WINDOW * SEQ);
}

Test(core, a_closed_connection_leaves_its_slots_and_its_number_to_the_next)
{
    open_star();
    for (int round = 0; round < 3; round++) {
        host_stream(1, 0, 40);
        settle();
        for (int i = 0; i < 10; i++)
            host_send(1, 0);
        sa2a_core_step(rig_core(1), rig_rings(1), SA2A_CORE_RING_ENTRIES);
        while (strict_tally(0).completions < 10)
            rig_run();

        /* With this budget, most of those messages are still in the card's queue at the close. */
        hosts[0].budget = 1;
        host_submit(0, (sa2a_core_command_t){SA2A_CORE_CLOSE, 1});
        host_submit(1, (sa2a_core_command_t){SA2A_CORE_CLOSE, 0});
        HOST_AWAIT(hosts[0].conns[1].closed && hosts[1].conns[0].closed);
        CHECK_EQ(hosts[0].conns[1].n_received, 40);
        CHECK_EQ(strict_tally(0).receives, 2 * WINDOW);
        host_connect(0, 1);
    }
    rig_close();
}

/* The other tests are worth only as much as the card's objections. */
Test(backend, objects_to_what_soft_roce_forgives)
{
    rig_open(1000);
    rig_connect(0, 1);
    rig_memory_t memory = rig_alloc(2000);
    sa2a_core_request_t request = {SA2A_CORE_WRITE, true, 1001, 0, memory.local, memory.remote};
    sa2a_platform_post(rig_core(0), 1, &request);
    cr_assert_str_eq(strict_take_violation(), "a request over the message limit");

    request.op = SA2A_CORE_FETCH_ADD;
    request.len = 64;
    sa2a_platform_post(rig_core(0), 1, &request);
    cr_assert_str_eq(strict_take_violation(), "an atomic that is not 8 aligned bytes");

    request.len = 8;
    for (int i = 0; i < SA2A_CORE_SEND_DEPTH; i++)
        sa2a_platform_post(rig_core(0), 1, &request);
    cr_assert_null(strict_take_violation());
    sa2a_platform_post(rig_core(0), 1, &request);
    cr_assert_str_eq(strict_take_violation(), "a send queue overrun");

    strict_forge(1, 0, 0);
    cr_assert_str_eq(strict_take_violation(), "a message with no receive posted");
    rig_close();
}
