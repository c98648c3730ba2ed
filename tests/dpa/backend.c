/* The back end below the transport: turns, sleep, and completions that no exchange brings about. */
#include "dpa/bench.h"

#include <errno.h>

TestSuite(backend, .init = bench_open);

static void prompt(unsigned count)
{
    for (unsigned conn = 0; conn < count; conn++)
        bench_prompt(conn);
}

Test(backend, more_work_than_a_turn_holds_is_finished_after_one_ring)
{
    prompt(SA2A_CORE_RING_ENTRIES - 1);
    bench_settle();
    CHECK_EQ(sa2a_rings_events(bench->backend.rings), SA2A_CORE_RING_ENTRIES - 1);
    CHECK_EQ(bench->n_rings, 1);
    CHECK_LE(2, the_double.n_turns);
    bench_close();
}

static void keep_completions_coming(void)
{
    const struct doca_dpa_completion *queue = bench->completions;
    if (queue->n_raised < 50000 && queue->n_raised - queue->n_acked < queue->depth)
        bench_complete((completion_t){DOCA_DPA_DEV_COMP_SEND});
}

Test(backend, a_network_that_never_lets_up_does_not_set_off_the_watchdog)
{
    the_double.at_each_moment = keep_completions_coming;
    prompt(1);
    bench_settle();
    CHECK_EQ(bench->completions->n_acked, 50000);
    bench_close();
}

Test(backend, a_thread_whose_event_ring_is_full_rests_but_answers_and_goes_on)
{
    sa2a_core_rings_t *rings = bench->backend.rings;
    prompt(SA2A_CORE_RING_ENTRIES);
    bench_settle();
    prompt(5);
    for (int i = 0; i < 3; i++) {
        bench_complete((completion_t){DOCA_DPA_DEV_COMP_SEND});
        bench->backend.ops->catch_up(&bench->backend);
        bench_settle();
        CHECK_OK(bench->backend.ops->check(&bench->backend));

        /* A card may also notify of completions that are there already, which would be no rest. */
        CHECK(!bench->completions->armed);
    }
    for (unsigned i = 0; i < SA2A_CORE_RING_ENTRIES; i++)
        CHECK_EQ(sa2a_rings_take(rings).conn, i);
    bench_settle();
    CHECK_EQ(sa2a_rings_events(rings), 5);
    CHECK_EQ(bench->completions->n_acked, 3);
    bench_close();
}

Test(backend, both_sides_sleep_until_the_other_has_work)
{
    struct pollfd signalled = {bench->backend.fd, POLLIN};
    CHECK(bench->backend.ops->arm(&bench->backend));
    bench_settle();
    CHECK_EQ(the_double.n_turns, 0);
    CHECK_EQ(poll(&signalled, 1, 0), 0);

    prompt(1);
    bench_settle();
    CHECK_EQ(the_double.n_turns, 1);
    CHECK_EQ(poll(&signalled, 1, 0), 1);
    CHECK(bench->backend.ops->arm(&bench->backend));
    CHECK_EQ(poll(&signalled, 1, 0), 0);
    bench_close();
}

Test(backend, a_host_that_cannot_wait_for_its_event_says_why_and_does_not_spin)
{
    static const char *const calls[] = {"doca_sync_event_task_wait_neq_alloc_init",
                                        "doca_task_submit", "doca_pe_request_notification",
                                        "a wait for the host event"};
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        CHECK(bench->backend.ops->arm(&bench->backend));
        prompt(1);
        bench_settle();
        the_double.fail_name = calls[i];
        CHECK(bench->backend.ops->arm(&bench->backend));
        CHECK_STATUS(bench->backend.ops->check(&bench->backend), SA2A_ERR_SYSTEM);
        CHECK_HAS(sa2a_last_error()->text, calls[i]);
        the_double.fail_name = NULL;
        bench->failure.status = SA2A_OK;
    }
    bench_close();
}

Test(backend, a_wait_for_the_doorbell_that_ends_in_error_finishes_the_thread)
{
    the_double.fails_waits = true;
    prompt(1);
    bench_settle();
    CHECK(!bench->thread->runnable);
    CHECK_STATUS(bench->backend.ops->check(&bench->backend), SA2A_ERR_SYSTEM);
    CHECK_HAS(sa2a_last_error()->text, "cannot wait for the host");
    bench_close();
}

Test(backend, an_id_is_not_reused_while_completions_may_bear_it)
{
    sa2a_backend_t *backend = &bench->backend;
    sa2a_qp_info_t qp_info;
    bench_join();
    backend->ops->stop_qp(backend, 0);
    CHECK_OK(backend->ops->create_qp(backend, 2, &qp_info));
    CHECK_EQ(bench->window.id_of[2], 2);
    backend->ops->destroy_qp(backend, 0);
    CHECK_OK(backend->ops->create_qp(backend, 3, &qp_info));
    CHECK_EQ(bench->window.id_of[3], 0);
    bench_close();
}

static bool thread_was_warned;

static void watch_connection_0(void)
{
    thread_was_warned |=
        bench->window.id_of[0] == SA2A_DPA_NO_ID && bench->rdma->connections[0].connected;
}

Test(backend, a_connection_ends_only_after_a_turn_that_knew_not_to_post_to_it)
{
    bench_join();
    the_double.at_each_moment = watch_connection_0;
    bench->backend.ops->stop_qp(&bench->backend, 0);
    CHECK(thread_was_warned && !bench->rdma->connections[0].connected);
    bench_close();
}

static sa2a_region_t *open_connection_1(void)
{
    static uint8_t slots[SA2A_CORE_WINDOW][SA2A_CORE_SLOT_BYTES];
    sa2a_region_t *region;
    CHECK_OK(
        sa2a_region_register(&bench->backend, slots, sizeof(slots), SA2A_REGION_RECEIVE, &region));
    bench_join();
    sa2a_core_command_t open = {SA2A_CORE_OPEN, 1, .local = {(uintptr_t)slots, region->lkey}};
    sa2a_rings_submit(bench->backend.rings, &open);
    bench_settle();
    CHECK_EQ(sa2a_rings_take(bench->backend.rings).type, SA2A_CORE_OPENED);
    return region;
}

/* Returns the platform's code. */
static uint32_t expect_fault(sa2a_core_fault_t fault)
{
    bench_settle();
    sa2a_core_event_t event = sa2a_rings_take(bench->backend.rings);
    CHECK(event.type == SA2A_CORE_FAILED && event.conn == 1 && event.value == fault);
    return event.extra;
}

Test(backend, a_failed_receive_fails_its_connection_and_keeps_its_slot)
{
    sa2a_region_t *region = open_connection_1();
    bench->rdma->n_filled++;
    bench_complete((completion_t){DOCA_DPA_DEV_COMP_RECV_ERR, .user_data = 1});
    CHECK_HAS(bench->backend.ops->explain(expect_fault(SA2A_CORE_FAULT_COMPLETION)),
              "a receive failed");
    CHECK_EQ(bench->rdma->n_stocked - bench->rdma->n_filled, SA2A_CORE_WINDOW);
    sa2a_region_release(region);
    bench_close();
}

Test(backend, a_read_is_refused)
{
    sa2a_region_t *region = open_connection_1();
    sa2a_rings_submit(bench->backend.rings, &(sa2a_core_command_t){SA2A_CORE_READ, 1, .len = 8});
    CHECK_EQ(expect_fault(SA2A_CORE_FAULT_POST), EOPNOTSUPP);
    sa2a_region_release(region);
    bench_close();
}
