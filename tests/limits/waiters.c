/* An event wakes only the threads that wait for it, however many others are blocked. */
#include "api/handles.h"
#include "limits/steps.h"
#include "support/world.h"

#include <semaphore.h>
#include <sys/resource.h>

#ifdef TEST_SANITIZED
enum { N_THREADS = 100 };
#else
enum { N_THREADS = 1000 };
#endif

enum { SENDER, RECEIVER };

static const int ranks[] = {SENDER, RECEIVER};
static sa2a_comm_t *comms[2];
static sa2a_exchange_t *receiving[N_THREADS];
static pthread_t threads[N_THREADS];
static sem_t served;
static pthread_barrier_t all_served;
static atomic_long n_switches;
static void (*block)(sa2a_exchange_t *ex);

static sa2a_exchange_t *open_end(int rank, uint64_t op_id)
{
    sa2a_exchange_params_t params = {sizeof(params),           op_id,
                                     .dsts = &ranks[RECEIVER], .n_dsts = rank == SENDER,
                                     .srcs = &ranks[SENDER],   .n_srcs = rank == RECEIVER};
    sa2a_exchange_t *ex;
    CHECK_OK(sa2a_exchange_create(comms[rank], &params, &ex));
    if (rank == RECEIVER)
        CHECK_OK(sa2a_insert_finished(ex));
    return ex;
}

static long switches_of_thread(void)
{
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_THREAD, &usage), 0);
    return usage.ru_nvcsw;
}

static void *run_waiter(void *ex)
{
    long before = switches_of_thread();
    block(ex);
    n_switches += switches_of_thread() - before;
    sem_post(&served);
    pthread_barrier_wait(&all_served);
    return NULL;
}

static int count_sleepers(void)
{
    sa2a_engine_t *engine = comms[RECEIVER]->engine;
    sa2a_engine_enter(engine);
    int n = engine->leader != NULL;
    for (sa2a_list_t *node = engine->followers.next; node != &engine->followers; node = node->next)
        n++;
    sa2a_engine_leave(engine);
    return n;
}

/* Blocks the threads on `n_exchanges` exchanges, and then sends a chunk for each, one at a time. */
static void serve_one_by_one(void (*wait)(sa2a_exchange_t *ex), int n_exchanges)
{
    sa2a_comm_params_t params = {sizeof(params), .progress = SA2A_PROGRESS_CALLER, .spin_us = 1};
    CHECK_OK(sa2a_comm_create_loopback(&params, 2, comms));
    sem_init(&served, 0, 0);
    pthread_barrier_init(&all_served, NULL, N_THREADS + 1);
    block = wait;
    sa2a_exchange_t *sending[N_THREADS];
    for (int i = 0; i < n_exchanges; i++) {
        receiving[i] = open_end(RECEIVER, (uint64_t)i);
        sending[i] = open_end(SENDER, (uint64_t)i);
    }

    /* One at a time, since each thread that queues for the lock wakes every millisecond. */
    for (int i = 0; i < N_THREADS; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, run_waiter, receiving[i % n_exchanges]), 0);
        AWAIT(count_sleepers() == i + 1);
    }

    for (int i = 0; i < N_THREADS; i++) {
        CHECK_OK(sa2a_insert(sending[i % n_exchanges], RECEIVER, NULL, 0, &i, sizeof(i)));
        CHECK_OK(sa2a_flush(sending[i % n_exchanges]));
        struct timespec deadline =
            sa2a_timespec(sa2a_now_ns() + (uint64_t)PATIENCE * SA2A_NS_PER_MS);
        CHECK_EQ(sem_clockwait(&served, CLOCK_MONOTONIC, &deadline), 0);
    }
    pthread_barrier_wait(&all_served);
    for (int i = 0; i < N_THREADS; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    CHECK_LE(n_switches, 9 * N_THREADS);

    for (int i = 0; i < n_exchanges; i++) {
        sa2a_exchange_destroy(sending[i]);
        sa2a_exchange_destroy(receiving[i]);
    }
    for (int rank = 0; rank < 2; rank++)
        CHECK_OK(sa2a_comm_close(comms[rank], PATIENCE));
}

static void extract(sa2a_exchange_t *ex)
{
    sa2a_batch_t *batch;
    CHECK_OK(sa2a_extract(ex, SA2A_ANY_SOURCE, SA2A_FOREVER, &batch));
    sa2a_batch_release(batch);
}

static void await_any(sa2a_exchange_t *ex)
{
    uint32_t events;
    CHECK_OK(sa2a_comm_next_ready(comms[RECEIVER], SA2A_FOREVER, &ex, &events));
    CHECK_EQ(events, SA2A_READABLE);
}

/* Its own exchange comes last, after more than a waiter has room for without allocating. */
static void poll_several(sa2a_exchange_t *ex)
{
    sa2a_poll_entry_t entries[8];
    for (size_t i = 0; i < COUNT_OF(entries); i++)
        entries[i] = (sa2a_poll_entry_t){receiving[i], SA2A_DONE, SENDER, SA2A_ANY_PEER};
    entries[7] = (sa2a_poll_entry_t){ex, SA2A_READABLE, SENDER, SA2A_ANY_PEER};
    CHECK_OK(sa2a_poll(entries, COUNT_OF(entries), SA2A_FOREVER));
    CHECK_EQ(entries[7].found, SA2A_READABLE);
}

Test(waiters, on_exchanges_of_their_own_are_woken_one_at_a_time)
{
    serve_one_by_one(extract, N_THREADS);
}

Test(waiters, on_one_exchange_are_woken_one_for_each_batch)
{
    serve_one_by_one(extract, 1);
}

Test(waiters, for_any_exchange_are_woken_one_for_each_event)
{
    serve_one_by_one(await_any, N_THREADS);
}

Test(waiters, that_poll_several_exchanges_are_woken_one_at_a_time)
{
    serve_one_by_one(poll_several, N_THREADS);
}

static void *await_exchange(void *arg)
{
    CHECK_OK(sa2a_comm_next_ready(comms[RECEIVER], SA2A_FOREVER, &(sa2a_exchange_t *){NULL},
                                  &(uint32_t){0}));
    return arg;
}

static void *await_plan(void *expected)
{
    sa2a_plan_t *plan;
    CHECK_OK(sa2a_comm_next_ready_any(comms[RECEIVER], SA2A_FOREVER, &(sa2a_exchange_t *){NULL},
                                      &plan, &(uint32_t){0}));
    CHECK(plan == expected);
    sem_post(&served);
    return NULL;
}

static void expect_cancel(sa2a_plan_t *plan, sa2a_status_t status, void *user)
{
    CHECK(status == SA2A_ERR_CANCELLED && sa2a_plan_user(plan) == user);
}

/* Both waiters are passed over while the callback is due, and only the second takes plans. */
Test(waiters, for_a_plan_are_woken_behind_one_that_takes_only_exchanges)
{
    sa2a_comm_params_t comm_params = {sizeof(comm_params), .progress = SA2A_PROGRESS_CALLER};
    CHECK_OK(sa2a_comm_create_loopback(&comm_params, 2, comms));
    sem_init(&served, 0, 0);
    sa2a_plan_params_t params = {sizeof(params), 1, .done = expect_cancel};
    sa2a_plan_t *plan;
    CHECK_OK(sa2a_plan_create(comms[RECEIVER], &params, &plan));
    sa2a_exchange_t *ex = open_end(RECEIVER, 0);

    /* With no leader among them, the threads look again only if they are woken. */
    comms[RECEIVER]->engine->waiter_drives = true;
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, i == 0 ? await_exchange : await_plan, plan), 0);
        AWAIT(count_sleepers() == i + 1);
    }
    sa2a_plan_cancel(plan, NULL);
    AWAIT(sem_trywait(&served) == 0);
    sa2a_exchange_cancel(ex, NULL);
    for (int i = 0; i < 2; i++)
        CHECK_EQ(pthread_join(threads[i], NULL), 0);

    comms[RECEIVER]->engine->waiter_drives = false;
    sa2a_exchange_destroy(ex);
    sa2a_plan_destroy(plan);
    for (int rank = 0; rank < 2; rank++)
        CHECK_OK(sa2a_comm_close(comms[rank], PATIENCE));
}

/* ---- What an event costs the thread that brings it ---- */

/* Each waits on the event's exchange, or with the event's communicator, for something else. */
static void *wait_for_something_else(void *arg)
{
    static atomic_int n_begun;
    sa2a_exchange_t *ex = arg;
    sa2a_poll_entry_t entries[] = {{ex, SA2A_READABLE, RECEIVER, SA2A_ANY_PEER},
                                   {receiving[1], SA2A_READABLE, SENDER, SA2A_ANY_PEER}};
    switch (n_begun++ % 4) {
    case 0:
        sa2a_wait(ex, SA2A_FOREVER);
        break;
    case 1:
        sa2a_extract(ex, RECEIVER, SA2A_FOREVER, &(sa2a_batch_t *){NULL});
        break;
    case 2:
        sa2a_poll(entries, COUNT_OF(entries), SA2A_FOREVER);
        break;
    default:
        sa2a_comm_next_ready(comms[RECEIVER], SA2A_FOREVER, &ex, &(uint32_t){0});
    }
    abort();
}

static void send_past_blocked_threads(int n_threads)
{
    sa2a_comm_params_t comm_params = {sizeof(comm_params), .progress = SA2A_PROGRESS_CALLER};
    CHECK_OK(sa2a_comm_create_loopback(&comm_params, 2, comms));
    sa2a_exchange_params_t params = {sizeof(params), .srcs = ranks, .n_srcs = 2,
                                     .flags = SA2A_UNREPORTED};
    CHECK_OK(sa2a_exchange_create(comms[RECEIVER], &params, &receiving[0]));
    receiving[1] = open_end(RECEIVER, 1);
    sa2a_exchange_t *sending = open_end(SENDER, 0);

    /* With no leader among them, the threads take the lock only if they are woken. */
    comms[RECEIVER]->engine->waiter_drives = true;
    for (int i = 0; i < n_threads; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, wait_for_something_else, receiving[0]), 0);
    AWAIT(count_sleepers() == n_threads);
    for (int i = 0; i < 3; i++) {
        if (i > 0)
            steps_mark();
        CHECK_OK(sa2a_insert(sending, RECEIVER, NULL, 0, &i, sizeof(i)));
        CHECK_OK(sa2a_flush(sending));
    }
}

Test(waiters, a_thousand_cost_an_event_no_more_than_ten)
{
    int few_steps = steps_count(send_past_blocked_threads, 10);
    CHECK_LE(steps_count(send_past_blocked_threads, N_THREADS), few_steps * 110 / 100);
}
