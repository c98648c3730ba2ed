/* The port below the transport: turns, wake-ups, and completions that no exchange brings about. */
#include "dpa/bench.h"

static void submit(uint16_t op, uint16_t conn, sa2a_ref_t local)
{
    sa2a_rings_submit(bench->card.rings, &(sa2a_core_command_t){op, conn, .local = local});
}

static void run_to_rest(void)
{
    sa2a_doca_run(&bench->card);
    double_settle(bench->dpa);
}

/* Each of these commands gives one event. */
static void submit_closes(unsigned count)
{
    for (unsigned conn = 0; conn < count; conn++)
        submit(SA2A_CORE_CLOSE, (uint16_t)conn, (sa2a_ref_t){0});
}

Test(port, more_work_than_a_turn_holds_is_finished_after_one_ring, .init = bench_open)
{
    submit_closes(SA2A_CORE_RING_ENTRIES - 1);
    run_to_rest();
    CHECK_EQ(sa2a_rings_events(bench->card.rings), SA2A_CORE_RING_ENTRIES - 1);
    CHECK_EQ(bench->n_rings, 1);
    CHECK_LE(2, the_double.n_turns);
    bench_close();
}

Test(port, a_thread_whose_event_ring_is_full_still_answers_and_goes_on, .init = bench_open)
{
    sa2a_core_rings_t *rings = bench->card.rings;
    submit_closes(SA2A_CORE_RING_ENTRIES);
    sa2a_doca_run(&bench->card);
    AWAIT(sa2a_rings_events(rings) == SA2A_CORE_RING_ENTRIES);
    submit_closes(5);
    sa2a_doca_catch_up(&bench->card);
    CHECK_OK(sa2a_doca_check(&bench->card));
    for (unsigned i = 0; i < SA2A_CORE_RING_ENTRIES; i++)
        CHECK_EQ(sa2a_rings_take(rings).conn, i);
    run_to_rest();
    CHECK_EQ(sa2a_rings_events(rings), 5);
    bench_close();
}

Test(port, both_sides_sleep_until_the_other_has_news, .init = bench_open)
{
    struct pollfd news = {bench->card.fd, POLLIN};
    CHECK(sa2a_doca_arm(&bench->card));
    run_to_rest();
    CHECK_EQ(the_double.n_turns, 0);
    CHECK_EQ(poll(&news, 1, 0), 0);

    submit_closes(1);
    run_to_rest();
    CHECK_EQ(the_double.n_turns, 1);
    CHECK_EQ(poll(&news, 1, 0), 1);
    CHECK(sa2a_doca_arm(&bench->card));
    CHECK_EQ(poll(&news, 1, 0), 0);
    bench_close();
}

Test(port, an_id_is_not_reused_while_completions_may_bear_it, .init = bench_open)
{
    sa2a_card_t *card = &bench->card;
    sa2a_ticket_t ticket;
    bench_join();
    card->ops->stop_pair(card, 0);
    CHECK_OK(card->ops->add_pair(card, 2, &ticket));
    CHECK_EQ(bench->window.id_of[2], 2);
    card->ops->remove_pair(card, 0);
    CHECK_OK(card->ops->add_pair(card, 3, &ticket));
    CHECK_EQ(bench->window.id_of[3], 0);
    bench_close();
}

Test(port, a_failed_receive_fails_its_connection_and_keeps_its_slot, .init = bench_open)
{
    static uint8_t slots[SA2A_CORE_WINDOW][SA2A_CORE_SLOT_BYTES];
    sa2a_region_t *region;
    CHECK_OK(sa2a_region_enrol(&bench->card, slots, sizeof(slots), SA2A_ACCESS_RECEIVE, &region));
    bench_join();
    submit(SA2A_CORE_OPEN, 1, (sa2a_ref_t){(uintptr_t)slots, region->lkey});
    run_to_rest();
    CHECK_EQ(sa2a_rings_take(bench->card.rings).news, SA2A_CORE_OPENED);

    double_lock();
    bench->rdma->n_filled++;
    double_complete(bench->dpa, (completion_t){DOCA_DPA_DEV_COMP_RECV_ERR, .user_data = 1});
    double_unlock();
    run_to_rest();
    sa2a_core_event_t event = sa2a_rings_take(bench->card.rings);
    CHECK(event.news == SA2A_CORE_FAILED && event.conn == 1);
    CHECK_HAS(bench->card.ops->explain(event.extra), "a receive failed");
    CHECK_EQ(bench->rdma->n_stocked - bench->rdma->n_filled, SA2A_CORE_WINDOW);
    sa2a_region_release(&region);
    bench_close();
}
