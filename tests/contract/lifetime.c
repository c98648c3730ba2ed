/* Extracted data outlives everything else. */
#include "support/crew.h"
#include "support/round.h"

#include <sys/wait.h>
#include <unistd.h>

enum { N_CHUNKS = 6 };

/* One for each way that bytes can be stored: in a record, a frame, or a block of their own. */
static const size_t LENS[N_CHUNKS] = {8, 30 * KIB, 70 * KIB, 0, 2 * MIB, 100};
static const load_t LOAD = {.n_chunks = N_CHUNKS, .lens = LENS, .meta_len = 8, .way = WAY_MIXED};

/* Batches that have not been read yet, and what they must hold. */
typedef struct hoard {
    flow_t flow;
    size_t n;
    sa2a_batch_t *batches[N_CHUNKS + 1];
} hoard_t;

/* Sends from rank 0 to rank 1, which keeps the batches. The exchange is gone on return. */
static hoard_t collect(rank_t *self)
{
    round_t *round = round_open(self->comm, round_fan_in(self->comm, 1, LOAD));
    hoard_t hoard = {.flow = round->in[0]};
    round_send(round);
    sa2a_batch_t *batch = NULL;
    sa2a_status_t extracted;
    while ((extracted = sa2a_extract(round->ex, SA2A_ANY_SOURCE, PATIENCE, &batch)) == SA2A_OK) {
        CHECK(hoard.n < COUNT_OF(hoard.batches));
        hoard.batches[hoard.n++] = batch;
    }
    CHECK_STATUS(extracted, SA2A_END);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    round_destroy(round);
    return hoard;
}

static void check_and_release(void *arg, int thread)
{
    (void)thread;
    hoard_t *hoard = arg;
    for (size_t i = 0; i < hoard->n; i++) {
        flow_check_batch(&hoard->flow, hoard->batches[i], 8);
        sa2a_batch_release(hoard->batches[i]);
    }
    CHECK(hoard->flow.ended);
}

WORLD_TEST(lifetime, batches_outlive_their_exchange_later_traffic_and_a_trim, .n_ranks = 2)
{
    hoard_t hoard = collect(self);
    for (load_t load = LOAD; ++load.round < 5;) {
        round_run(self->comm, round_ring(self->comm, load));
        CHECK_OK(sa2a_comm_trim(self->comm));
    }
    if (self->rank == 1)
        crew_join(crew_start(self, 1, check_and_release, &hoard));
}

WORLD_TEST(lifetime, batches_outlive_the_sender_and_the_communicator, .n_ranks = 2)
{
    hoard_t hoard = collect(self);
    if (self->rank == 1)
        rank_await_exit(self, 0);
    rank_close(self);
    if (self->rank == 1)
        crew_join(crew_start(self, 1, check_and_release, &hoard));
}

WORLD_TEST(lifetime, batches_outlive_a_sender_that_is_killed, .n_ranks = 2, .needs_processes = true)
{
    hoard_t hoard = collect(self);
    rank_barrier(self);
    if (self->rank == 0)
        rank_kill(0);
    rank_await_exit(self, 0);
    AWAIT(sa2a_comm_progress(self->comm) == SA2A_OK &&
          sa2a_comm_peer_status(self->comm, 0, NULL) == SA2A_ERR_PEER);
    CHECK_OK(sa2a_comm_trim(self->comm));
    check_and_release(&hoard, 0);
}

WORLD_TEST(lifetime, an_exchange_and_a_buffer_outlive_the_communicator, .n_ranks = 2)
{
    round_t *round = round_open(self->comm, round_all_to_all(self->comm, LOAD));
    sa2a_buffer_t *buffer = NULL;
    CHECK_OK(sa2a_buffer_alloc(self->comm, MIB, &buffer));
    pattern_fill(sa2a_buffer_data(buffer), MIB, 1);
    round_send(round);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    rank_close(self);

    round_complete(round);
    CHECK_EQ(pattern_match(sa2a_buffer_data(buffer), MIB, 1), MIB);
    sa2a_buffer_release(buffer);
}

WORLD_TEST(lifetime, a_sender_may_leave_before_its_receiver_opens, .n_ranks = 2)
{
    if (self->rank == 1)
        rank_await_exit(self, 0);
    round_run(self->comm, round_fan_in(self->comm, 1, LOAD));
    rank_close(self);
}

/* As its exit handlers and destructors would. */
WORLD_TEST(lifetime, a_forked_child_that_cleans_up_leaves_its_parent_intact, .n_ranks = 2,
           .needs_processes = true)
{
    round_t *round =
        round_open(self->comm, round_ring(self->comm, (load_t){.n_chunks = 4, .len = 40 * KIB}));
    sa2a_batch_t *batch = NULL;
    round_send_unfinished(round);
    CHECK_OK(round_take(round, SA2A_ANY_SOURCE, PATIENCE, &batch));

    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        alarm((unsigned)PATIENCE / 1000);
        sa2a_batch_release(batch);
        sa2a_exchange_destroy(round->ex);
        _exit(sa2a_comm_close(self->comm, 0) != SA2A_ERR_STATE);
    }
    int status = -1;
    CHECK_EQ(waitpid(child, &status, 0), child);
    sa2a_batch_release(batch);
    round_complete(round);
    CHECK_EQ(status, 0);
}
