/* A rank is killed. One other depends on it, and a third does the killing and is not harmed. */
#include "fault/rig/hosts.h"
#include "fault/rig/job.h"
#include "fault/rig/tripwire.h"
#include "support/counters.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum { SURVIVOR, KILLER, VICTIM, N_RANKS, SPARE = N_RANKS };
enum { DOOMED_OP = 1, OTHER_OP, EARLIER_OP };

/* More than a transport takes before its receiver has done anything. */
static const load_t ONE_HUGE = {.n_chunks = 1, .len = 16 * MIB};

/* Barriers cannot order a scene in which a rank is stopped. */
typedef struct cues {
    atomic_bool stopped, sent;
} cues_t;

/* Opens an exchange between the two that live, and leaves it half done. */
static round_t *begin_other_work(rank_t *self)
{
    if (self->rank == VICTIM)
        return NULL;
    round_t *round = job_open_with(self, OTHER_OP, SURVIVOR + KILLER - self->rank, SOME_CHUNKS);
    round_send_unfinished(round);
    return round;
}

static void end_other_work(rank_t *self, round_t *round)
{
    round_complete(round);
    round_complete(begin_other_work(self));
}

static void expect_death(rank_t *self, round_t *round)
{
    job_expect_loss(self, round, VICTIM, NOTICE_MS);
    sa2a_error_t error = {0};
    CHECK_STATUS(sa2a_comm_peer_status(self->comm, VICTIM, &error), SA2A_ERR_PEER);
    job_check_blame(&error, VICTIM);
}

JOB_TEST(death, before_anyone_connects, .n_ranks = N_RANKS)
{
    rank_barrier(self);
    if (self->rank == KILLER)
        job_kill(self, VICTIM);
    rank_await_exit(self, VICTIM);
    expect_death(self, self->rank == SURVIVOR
                           ? job_open_edge(self, DOOMED_OP, VICTIM, SURVIVOR, SOME_CHUNKS)
                           : job_open_edge(self, DOOMED_OP, KILLER, VICTIM, SOME_CHUNKS));
    end_other_work(self, begin_other_work(self));
}

/* Stops `dst`, has `src` begin a huge chunk for it, and kills the victim, which is one of them.
 * Returns the survivor's end of that edge. */
static round_t *kill_in_mid_chunk(rank_t *self, int src, int dst)
{
    cues_t *cues = self->shared;
    rank_barrier(self);
    if (self->rank == KILLER) {
        rank_stop(dst);
        cues->stopped = true;
        AWAIT(cues->sent);
        job_kill(self, VICTIM);
        if (dst != VICTIM)
            rank_resume(dst);
        return NULL;
    }

    AWAIT(cues->stopped);
    round_t *round = job_open_edge(self, DOOMED_OP, src, dst, ONE_HUGE);
    if (self->rank == src) {
        round_send(round);
        CHECK_STATUS(sa2a_wait(round->ex, 20), SA2A_TIMEOUT);
        cues->sent = true;
    }
    if (self->rank == VICTIM)
        rank_await_exit(self, VICTIM);
    return round;
}

static void lose_a_chunk(rank_t *self, int src, int dst)
{
    round_t *other = begin_other_work(self);
    round_t *doomed = kill_in_mid_chunk(self, src, dst);
    if (self->rank == SURVIVOR)
        expect_death(self, doomed);
    end_other_work(self, other);

    /* The transport lets go of the chunk too, and not only when the communicator is closed. */
    AWAIT(counters_after_progress(self->comm).used_bytes < ONE_HUGE.len);
}

JOB_TEST(death, before_it_has_answered, .n_ranks = N_RANKS)
{
    lose_a_chunk(self, SURVIVOR, VICTIM);
}

JOB_TEST(death, of_a_receiver_in_mid_chunk, .n_ranks = N_RANKS)
{
    round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    lose_a_chunk(self, SURVIVOR, VICTIM);
}

JOB_TEST(death, of_a_sender_in_mid_chunk_spares_what_was_extracted, .n_ranks = N_RANKS)
{
    sa2a_batch_t *batch = NULL;
    sa2a_chunk_t chunk;
    flow_t unread;
    if (self->rank != KILLER) {
        load_t load = {.n_chunks = 1, .len = MIB};
        round_t *earlier = job_open_edge(self, EARLIER_OP, VICTIM, SURVIVOR, load);
        round_send(earlier);
        if (self->rank == SURVIVOR) {
            unread = *round_from(earlier, VICTIM);
            CHECK_OK(sa2a_extract(earlier->ex, VICTIM, PATIENCE, &batch));
            CHECK_OK(sa2a_batch_read(batch, &chunk, 1, sizeof(chunk), &(size_t){0}));
        }
        CHECK_OK(sa2a_wait(earlier->ex, PATIENCE));
        round_destroy(earlier);
    }

    lose_a_chunk(self, VICTIM, SURVIVOR);
    CHECK_OK(sa2a_comm_trim(self->comm));
    rank_close(self);
    if (batch != NULL)
        flow_check_chunk(&unread, &chunk);
    sa2a_batch_release(batch);
}

/* Streams for ever, so that the kill finds data at every stage, both ways. */
JOB_TEST(death, in_full_flow, .n_ranks = N_RANKS, .params.memory_limit = 8 * MIB)
{
    cues_t *cues = self->shared;
    if (self->rank == KILLER) {
        AWAIT(cues->sent);
        job_kill(self, VICTIM);
        return;
    }

    int peer = SURVIVOR + VICTIM - self->rank;
    round_spec_t spec = {{.flags = SA2A_STREAMING}, PEERS(peer), PEERS(peer), SOME_CHUNKS};
    spec.load.n_chunks = SIZE_MAX;
    round_t *round = round_open(self->comm, spec);
    while (self->rank == VICTIM || sa2a_exchange_status(round->ex, NULL) == SA2A_AGAIN) {
        flow_send_one(round_to(round, peer), round->ex);
        round_take(round, peer, 0, NULL);
        if (round_from(round, peer)->n_done > 50)
            cues->sent = true;
    }
    expect_death(self, round);
}

/* The victim dies wherever it then is in connecting or in its first chunks. */
static void die_while_connecting(rank_t *self)
{
    enum { DOOMED = 1 };
    job_skip_if_wireup_can_abort(self);
    rank_barrier_idle(self);
    if (self->rank == DOOMED)
        job_die_after(self, *(const int64_t *)self->arg);
    round_t *round = job_open_with(self, 0, 1 - self->rank, (load_t){.n_chunks = 4, .len = MIB});
    flow_send(round_to(round, 1 - self->rank), round->ex);
    if (self->rank == DOOMED)
        sa2a_wait(round->ex, SA2A_FOREVER);
    job_expect_loss(self, round, DOOMED, NOTICE_MS);

    /* No leak check: UCX can lose memory of its own in some of these deaths. */
    rank_close(self);
    _exit(EXIT_SUCCESS);
}

static void die_at_moments(int n_moments)
{
    enum { LATEST_US = 6000 };
    for (int64_t after_us = 0; after_us < LATEST_US; after_us += LATEST_US / n_moments)
        job_run((world_t){.n_ranks = 2, .body = die_while_connecting, .arg = &after_us});
}

Test(death, at_ten_moments_of_connecting)
{
    die_at_moments(10);
}

Test(slow, death_at_three_hundred_moments_of_connecting)
{
    die_at_moments(300);
}

JOB_TEST(death, after_finishing_loses_nothing, .n_ranks = N_RANKS)
{
    round_t *other = begin_other_work(self);
    if (self->rank == VICTIM) {
        round_complete(job_open_edge(self, DOOMED_OP, VICTIM, SURVIVOR, SOME_CHUNKS));
        job_kill(self, VICTIM);
    }
    rank_await_exit(self, VICTIM);
    if (self->rank == SURVIVOR) {
        round_t *next = job_open_edge(self, EARLIER_OP, VICTIM, SURVIVOR, SOME_CHUNKS);
        expect_death(self, next);
        round_complete(job_open_edge(self, DOOMED_OP, VICTIM, SURVIVOR, SOME_CHUNKS));
    }
    end_other_work(self, other);
}

/* The edge is too short to be acknowledged, and its receiver takes nothing before the kill. */
JOB_TEST(death, after_finishing_a_short_edge_gives_all_of_it_or_an_error, .n_ranks = N_RANKS)
{
    load_t load = {.n_chunks = 1, .len = self->has_thread ? 200 * KIB : 4 * KIB};
    round_run(self->comm, round_all_to_all(self->comm, (load_t){.n_chunks = 1, .len = KIB}));
    rank_barrier(self);
    if (self->rank == VICTIM) {
        rank_stop(SURVIVOR);
        round_t *round = job_open_edge(self, DOOMED_OP, VICTIM, SURVIVOR, load);
        round_send(round);
        ((cues_t *)self->shared)->sent = sa2a_wait(round->ex, 200) == SA2A_OK;
        job_kill(self, VICTIM);
    }
    rank_await_exit(self, VICTIM);
    if (self->rank == KILLER) {
        rank_resume(SURVIVOR);
        return;
    }

    round_t *round = job_open_edge(self, DOOMED_OP, VICTIM, SURVIVOR, load);
    round_send(round);
    bool certain =
        ((cues_t *)self->shared)->sent && ((self->shares && !hosts_wanted()) || !job_uses_tcp());
    if (certain || sa2a_wait(round->ex, PATIENCE) == SA2A_OK) {
        round_complete(round);
    } else {
        round_expect_failure(round, SA2A_ERR_PEER, VICTIM);
        round_destroy(round);
    }
}

/* ---- A sender dies as it copies a chunk that is not shared ---- */

static void die(void)
{
    rank_kill(VICTIM);
}

static void die_in_mid_copy(rank_t *self)
{
    round_t *doomed = job_open_edge(self, DOOMED_OP, VICTIM, SURVIVOR, SOME_CHUNKS);
    job_mark_fault(self);
    tripwire_insert(doomed->ex, SURVIVOR, die);
    CHECK_OK(sa2a_insert_finished(doomed->ex));
    sa2a_status_t status = sa2a_wait(doomed->ex, PATIENCE);
    CHECK_THAT(false, "the sender outlived its copy, with status %d", status);
}

static void outlive_a_copy(rank_t *self)
{
    round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    round_t *other = begin_other_work(self);
    rank_barrier(self);
    if (self->rank == VICTIM)
        die_in_mid_copy(self);
    if (self->rank == SURVIVOR)
        expect_death(self, job_open_edge(self, DOOMED_OP, VICTIM, SURVIVOR, SOME_CHUNKS));
    rank_await_exit(self, VICTIM);

    end_other_work(self, other);
}

Test(death, in_mid_copy_fails_no_other_by_default)
{
    if (!job_uses_tcp())
        skip_test(SKIP_INAPPLICABLE, "such a death blocks UCX's shared memory");
    job_run((world_t){.n_ranks = N_RANKS, .body = outlive_a_copy, TRIPWIRE_PARAMS});
}

JOB_TEST(death, is_seen_by_a_rank_that_only_sends, .n_ranks = N_RANKS)
{
    round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    rank_barrier(self);
    rank_barrier_idle(self);
    if (self->rank == KILLER)
        job_kill(self, VICTIM);
    if (self->rank != SURVIVOR) {
        rank_await_exit(self, VICTIM);
        return;
    }

    /* Slowly, since a ring that filled up would give the death away. */
    for (;; timing_sleep_ms(NOTICE_MS / 32)) {
        round_t *round = job_open_edge(self, DOOMED_OP, SURVIVOR, VICTIM, (load_t){0});
        if (sa2a_insert_finished(round->ex) != SA2A_OK ||
            sa2a_wait(round->ex, PATIENCE) != SA2A_OK) {
            expect_death(self, round);
            return;
        }
        round_destroy(round);
    }
}

JOB_TEST(death, fails_a_discovery_on_every_rank, .n_ranks = 5)
{
    round_t *round = NULL;
    round_run(self->comm, round_all_to_all(self->comm, SOME_CHUNKS));
    if (self->rank != VICTIM) {
        round = round_open(self->comm, (round_spec_t){.params.flags = SA2A_DISCOVER});
        round_send(round);
    }
    rank_barrier(self);
    if (self->rank == VICTIM)
        job_kill(self, VICTIM);
    job_expect_loss(self, round, VICTIM, NOTICE_MS);
}

static void make_spare(int rank, sa2a_comm_params_t *params)
{
    params->n_ranks = N_RANKS;
    params->rank = rank == SPARE ? VICTIM : rank;
}

JOB_TEST(death, is_made_good_by_a_replacement, .n_ranks = N_RANKS + 1, .manual = true,
         .configure = make_spare)
{
    round_spec_t everyone = round_all_to_all(self->comm, SOME_CHUNKS);
    for (int peer = 0; peer < N_RANKS; peer++) {
        if (peer != sa2a_comm_rank(self->comm))
            rank_meet(self, peer);
    }
    if (self->rank != SPARE)
        round_run(self->comm, everyone);
    rank_barrier(self);

    /* The victim leaves behind a round that nobody has opened, which must not pass for the spare's.
     * It is small, so that no thread is still writing it to UCX's shared memory at the kill. */
    if (self->rank == VICTIM) {
        everyone.load = (load_t){.round = 1, .n_chunks = 4, .len = KIB};
        round_send_unfinished(round_open(self->comm, everyone));
        job_kill(self, VICTIM);
    }
    if (self->rank != SPARE) {
        expect_death(self, job_open_with(self, DOOMED_OP, VICTIM, SOME_CHUNKS));
        size_t len = 0;
        const void *address = rank_address(SPARE, &len);
        CHECK_OK(sa2a_comm_set_peer(self->comm, VICTIM, address, len));
        CHECK_OK(sa2a_comm_peer_status(self->comm, VICTIM, NULL));
    }
    round_run(self->comm, everyone);
    everyone.params.op_id = DOOMED_OP;
    round_run(self->comm, everyone);
}
