/* Fails each call to the driver in turn. A round must then end whole or with an error: never with
 * wrong bytes, a hang or a leak. */
#include "cuda/mock/mock.h"
#include "cuda/ring.h"

#include <stdatomic.h>

enum { MAX_LOCAL_RANKS = 2, FEWEST_CALLS = 30 };

static void check_fault_explains(sa2a_status_t status)
{
    CHECK_THAT(status == SA2A_ERR_NO_MEMORY || status == SA2A_ERR_SYSTEM ||
                   status == SA2A_ERR_CANCELLED || status == SA2A_ERR_UNSUPPORTED,
               "a fault in the driver gave \"%s\": %s", sa2a_status_string(status),
               sa2a_last_error()->text);
}

static void send_all(ring_t *ring, void *own)
{
    static const size_t lens[] = {KIB, 7};
    sa2a_status_t status = ring_try_send(ring, SA2A_MEMORY_DEVICE, 20 * KIB);
    if (status == SA2A_OK)
        status = ring_send_own(ring, own, lens, COUNT_OF(lens));
    if (status == SA2A_OK)
        status = ring_try_send(ring, SA2A_MEMORY_PINNED, 20 * KIB);
    CHECK_OK(sa2a_cuda_begin_run(ring->comm, ring->stream));
    for (int i = 0; i < 2 && status == SA2A_OK; i++)
        status = ring_try_send(ring, SA2A_MEMORY_DEVICE, KIB);
    CHECK_OK(sa2a_cuda_end_run(ring->comm, ring->stream));
    if (status == SA2A_OK)
        status = sa2a_insert_finished(ring->ex);
    if (status != SA2A_OK) {
        check_fault_explains(status);
        sa2a_exchange_cancel(ring->ex, NULL);
    }
}

static bool receive_all(ring_t *ring)
{
    sa2a_status_t status = ring_drain(ring, PATIENCE);
    if (status == SA2A_END) {
        CHECK_EQ(ring->n_taken, 6);
        status = sa2a_wait(ring->ex, PATIENCE);
    }
    if (status != SA2A_OK) {
        check_fault_explains(status);
        sa2a_exchange_cancel(ring->ex, NULL);
    }
    return status == SA2A_OK;
}

/* Plays the ranks of this process on one thread. True if all went well. */
static bool try_round(sa2a_comm_t **comms, int n_comms)
{
    ring_t rings[MAX_LOCAL_RANKS];
    void *own[MAX_LOCAL_RANKS];
    for (int i = 0; i < n_comms; i++) {
        rings[i] = ring_open(comms[i], (sa2a_exchange_params_t){.flags = SA2A_INTO_DEVICE});
        own[i] = gpu_alloc(GPU_MALLOC, MIB, rings[i].stream);
        send_all(&rings[i], own[i]);
    }
    bool whole = true;
    for (int i = 0; i < n_comms; i++) {
        whole &= receive_all(&rings[i]);
        gpu_free(GPU_MALLOC, own[i], MIB, rings[i].stream);
        ring_close(&rings[i]);
    }
    return whole;
}

static bool try_whole_life(sa2a_switch_t share)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .progress = SA2A_PROGRESS_CALLER,
                                 .spin_us = 1,
                                 .share = share,
                                 .cuda_copy = SA2A_ON,
                                 .cuda = &gpu_params};
    sa2a_comm_t *comms[MAX_LOCAL_RANKS];
    sa2a_status_t status = sa2a_comm_create_loopback(&params, MAX_LOCAL_RANKS, comms);
    if (status != SA2A_OK) {
        check_fault_explains(status);
        return false;
    }
    bool whole = try_round(comms, MAX_LOCAL_RANKS);
    for (int i = 0; i < MAX_LOCAL_RANKS; i++)
        CHECK_OK(sa2a_comm_close(comms[i], PATIENCE));
    return whole;
}

static void fail_each_call(mock_fault_t fault, sa2a_switch_t share)
{
    gpu_allow_waits();
    unsigned n_failed = 0;
    for (unsigned nth = 1;; nth++) {
        mock_plan_fault(fault, nth);
        bool whole = try_whole_life(share);
        const char *victim = mock_end_fault();
        const char *leak = mock_leak();
        CHECK_THAT(leak == NULL, "%s is left after a fault in %s", leak, victim);
        if (victim == NULL) {
            CHECK(whole && nth > FEWEST_CALLS && n_failed > 0);
            return;
        }
        n_failed += !whole;
    }
}

Test(faults, each_call_is_refused_with_sharing)
{
    fail_each_call(MOCK_REFUSAL, SA2A_ON);
}

Test(faults, each_call_is_refused_with_staging)
{
    fail_each_call(MOCK_REFUSAL, SA2A_OFF);
}

Test(faults, the_gpu_crashes_at_each_call_with_sharing)
{
    fail_each_call(MOCK_CRASH, SA2A_ON);
}

Test(faults, the_gpu_crashes_at_each_call_with_staging)
{
    fail_each_call(MOCK_CRASH, SA2A_OFF);
}

/* Trimming makes each round export and import its slabs anew. */
GPU_TEST(faults, each_call_is_refused_between_processes, .n_ranks = 2, .needs_processes = true,
         .params.share = SA2A_ON, .params.progress = SA2A_PROGRESS_CALLER, .params.spin_us = 1)
{
    atomic_uint *last_hit = self->shared;
    bool whole = false;
    unsigned nth = 0;
    do {
        nth++;
        rank_barrier(self);
        mock_plan_fault(MOCK_REFUSAL, self->rank == 0 ? nth : 0);
        whole = try_round(&self->comm, 1);
        rank_barrier(self);
        AWAIT(counters_after_progress(self->comm).device_used_bytes == 0);
        CHECK_OK(sa2a_comm_trim(self->comm));
        if (mock_end_fault() != NULL)
            *last_hit = nth;
        rank_barrier(self);
    } while (*last_hit == nth);
    CHECK(whole && nth >= FEWEST_CALLS);
}
