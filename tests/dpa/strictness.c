/* The other tests are worth only as much as the double's objections. */
#include "dpa/bench.h"

TestSuite(strictness, .init = bench_open, .fini = bench_close);

static void expect_refusal(doca_error_t result, const char *call)
{
    CHECK_EQ(result, DOCA_ERROR_BAD_STATE);
    CHECK_HAS(double_take_complaint(), call);
}

Test(strictness, calls_out_of_order_are_refused)
{
    struct doca_dpa *dpa;
    struct doca_dpa_thread *thread;
    CHECK_EQ(doca_dpa_create(bench->device, &dpa), DOCA_SUCCESS);
    expect_refusal(doca_dpa_start(dpa), "doca_dpa_start");
    expect_refusal(doca_dpa_thread_create(dpa, &thread), "doca_dpa_thread_create");
    CHECK_EQ(doca_dpa_destroy(dpa), DOCA_SUCCESS);
    expect_refusal(doca_rdma_set_gid_index(bench->rdma, 1), "doca_rdma_set_gid_index");
    expect_refusal(doca_rdma_destroy(bench->rdma), "doca_rdma_destroy");
    expect_refusal(doca_dpa_thread_destroy(bench->thread), "doca_dpa_thread_destroy");
    expect_refusal(doca_dpa_completion_destroy(bench->completions), "doca_dpa_completion_destroy");
    expect_refusal(doca_sync_event_destroy(bench->doorbell), "doca_sync_event_destroy");
    expect_refusal(doca_dev_close(bench->device), "doca_dev_close");
}

static uint64_t use_window(uint64_t unused)
{
    (void)unused;
    _Atomic uint32_t *host = &bench->window.id_of[9];
    uintptr_t address =
        doca_dpa_dev_mmap_get_external_ptr(bench->handles.window_mmap, (uintptr_t)host);
    uint32_t *view =
        (void *)(bench->dpa->window.view + (address - (uintptr_t)bench->dpa->window.view));
    *host = 7;
    CHECK_EQ(*view, SA2A_DPA_NO_ID);
    __dpa_thread_window_read_inv();
    CHECK_EQ(*view, 7);
    *view = 8;
    CHECK_EQ(*host, 7);
    __dpa_thread_window_writeback();
    return *host;
}

Test(strictness, each_side_sees_the_others_stores_only_through_a_fence)
{
    CHECK_EQ(bench_run(use_window), 8);
}

static uint32_t flags = DOCA_DPA_DEV_SUBMIT_FLAG_OPTIMIZE_REPORTS;

static uint64_t post_receive(uint64_t zero)
{
    doca_dpa_dev_rdma_post_receive(bench->handles.rdma, bench->handles.window_mmap,
                                   bench->handles.window_address, 1);
    return zero;
}

static uint64_t post_send(uint64_t zero)
{
    doca_dpa_dev_rdma_post_send_imm(bench->handles.rdma, 0, bench->handles.window_mmap,
                                    bench->handles.window_address, 1, 0, flags);
    return zero;
}

Test(strictness, a_post_stays_back_until_one_is_flushed)
{
    the_double.crashed = true; /* so that the core does not meet these completions */
    bench_join();
    for (unsigned n = 0; n < 2; n++) {
        bench_run(post_receive);
        bench_run(post_send);
        double_settle(bench->dpa);
        CHECK_EQ(the_double.n_transmitted, 2 * n);
        flags = DOCA_DPA_DEV_SUBMIT_FLAG_FLUSH;
    }
}

static void overfill(uint64_t (*post)(uint64_t), unsigned depth, const char *complaint)
{
    for (unsigned i = 0; i < depth; i++)
        bench_run(post);
    cr_assert_str_empty(double_take_complaint());
    bench_run(post);
    CHECK_HAS(double_take_complaint(), complaint);
}

static uint64_t complete(uint64_t id)
{
    bench_complete((completion_t){.user_data = (uint32_t)id});
    return 0;
}

Test(strictness, no_queue_may_overflow)
{
    the_double.crashed = true;
    bench_join();
    overfill(post_send, SA2A_CORE_SEND_DEPTH, "a full send queue");
    overfill(post_receive, bench->handles.receive_depth, "a full receive queue");
    overfill(complete, bench->completions->depth, "a full completion queue");
}

static uint64_t spin(uint64_t value)
{
    for (int i = 0; i < 100000; i++)
        doca_dpa_dev_sync_event_get(bench->handles.doorbell, &value);
    return value;
}

Test(strictness, code_that_spins_meets_the_watchdog)
{
    bench_run(spin);
    CHECK_HAS(double_take_complaint(), "watchdog");
}

static void sleep_unarmed(uint64_t argument)
{
    (void)argument;
    __dpa_thread_window_read_inv();
    doca_dpa_dev_thread_reschedule();
}

static uint64_t rearm(uint64_t zero)
{
    doca_dpa_dev_completion_request_notification(bench->handles.completions);
    return zero;
}

Test(strictness, a_notification_fires_once_and_only_for_a_later_completion)
{
    bench->thread->function = sleep_unarmed;
    for (unsigned turns = 1; turns <= 2; turns++) {
        for (int i = 0; i < 3; i++) {
            bench_run(complete);
            double_settle(bench->dpa);
            CHECK_EQ(the_double.n_turns, turns);
        }
        bench_run(rearm);
        double_settle(bench->dpa);
        CHECK_EQ(the_double.n_turns, turns);
    }
    the_double.crashed = true; /* this thread would never finish */
}

Test(strictness, the_host_may_not_poll_the_ud_queue_pair)
{
    sa2a_hca_t hca = {0};
    static sa2a_ud_t ud;
    sa2a_datagram_t datagram;
    bench_open_device(&hca);
    CHECK_OK(sa2a_ud_open(&ud, &hca));
    CHECK(!sa2a_ud_receive(&ud, &datagram));
    CHECK_HAS(double_take_complaint(), "polling");
    sa2a_ud_close(&ud);
    sa2a_hca_close(&hca);
}
