/* Plans below the public interface: carriers between real processes, peers that send nonsense, and
 * what a plan costs. */
#include "api/handles.h"
#include "comm/link/link.h"
#include "fault/rig/descriptors.h"
#include "fault/rig/heap.h"
#include "fault/rig/job.h"
#include "fault/rig/pair.h"
#include "support/counters.h"

#include <sys/resource.h>
#include <sys/stat.h>

enum { SMALL = 64, MEDIUM = 8000, LARGE = 40000, N_RANKS = 4, ROUNDS = 10 };

static sa2a_plan_t *create(sa2a_comm_t *comm, const int *dsts, size_t n_dsts, size_t len)
{
    const size_t lens[] = {len, len, len, len};
    sa2a_plan_params_t params = {
        sizeof(params), 7, NULL, dsts, lens, n_dsts, .flags = SA2A_PLAN_DISCOVER};
    sa2a_plan_t *plan;
    CHECK_OK(sa2a_plan_create(comm, &params, &plan));
    return plan;
}

/* ---- Two hosts of two ranks. The carriers of small edges are ranks 1 and 2. ---- */

static uint64_t *host_in_address(const rank_t *self, int rank)
{
    sa2a_context_t *ctx = self->comm->ctx;
    sa2a_address_t *address =
        sa2a_unconst(rank == self->rank ? ctx->address : ctx->addresses[rank]);
    return &address->host;
}

/* Routes are chosen at creation, so the ranks need seem to be on two hosts only for that call. Each
 * sends to the two ranks of the other host. */
static sa2a_plan_t *open_routed(rank_t *self, size_t len)
{
    round_run(self->comm, round_all_to_all(self->comm, (load_t){.n_chunks = 1, .len = 1}));
    uint64_t real = *host_in_address(self, 0);
    for (int rank = 0; rank < N_RANKS; rank++)
        *host_in_address(self, rank) = 1 + (uint64_t)rank / 2;
    sa2a_plan_t *plan = create(self->comm, self->rank < 2 ? (int[]){2, 3} : (int[]){0, 1}, 2, len);
    for (int rank = 0; rank < N_RANKS; rank++)
        *host_in_address(self, rank) = real;
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE));
    rank_barrier(self);
    return plan;
}

/* Within one bundle, these are usual, shorter, empty and too long. */
static size_t len_of(size_t usual_len, int dst, int round)
{
    return usual_len * (size_t)((round + dst * (round / 4)) % 4) / 2;
}

static void run_round(const rank_t *self, sa2a_plan_t *plan, size_t usual_len, int round)
{
    int far = self->rank < 2 ? 2 : 0;
    for (int dst = far; dst < far + 2; dst++) {
        void *data;
        CHECK_OK(sa2a_plan_reserve(plan, dst, len_of(usual_len, dst, round), &data));
        memset(data, round * 16 + self->rank * 4 + dst, len_of(usual_len, dst, round));
    }
    CHECK_OK(sa2a_plan_start(plan));
    for (int src = far; src < far + 2; src++) {
        sa2a_plan_message_t message;
        CHECK_OK(sa2a_plan_read(plan, src, PATIENCE, &message));
        CHECK_EQ(message.len, len_of(usual_len, self->rank, round));
        for (size_t i = 0; i < message.len; i++)
            CHECK(((const uint8_t *)message.data)[i] == round * 16 + src * 4 + self->rank);
    }
    CHECK_OK(sa2a_plan_wait(plan, PATIENCE));
}

JOB_TEST(plans, the_length_decides_who_sends_to_the_other_host, .n_ranks = N_RANKS)
{
    /* Ranks 0 and 3 face each other, as do 1 and 2. */
    int facing = 3 - self->rank, carries = self->rank == 1 || self->rank == 2;
    const struct {
        size_t len;
        int n_routed, n_direct;
    } cases[] = {{SMALL, 4 * carries, 0}, {MEDIUM, 2, 0}, {LARGE, 0, 1}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sa2a_plan_t *plan = open_routed(self, cases[i].len);
        sa2a_peer_counters_t before = counters_with(self->comm, facing);
        for (int round = 0; round < ROUNDS; round++)
            run_round(self, plan, cases[i].len, round);
        sa2a_peer_counters_t after = counters_with(self->comm, facing);
        CHECK_EQ(after.chunks_routed - before.chunks_routed, ROUNDS * cases[i].n_routed);
        CHECK_EQ(after.chunks_sent - before.chunks_sent, ROUNDS * cases[i].n_direct);
        sa2a_plan_destroy(plan);
    }
}

/* Rank 1 is neither a source nor a destination of rank 0. */
JOB_TEST(plans, the_death_of_a_carrier_is_named_by_every_member, .n_ranks = N_RANKS)
{
    sa2a_plan_t *plan = open_routed(self, SMALL);
    if (self->rank != 1)
        CHECK_OK(sa2a_plan_start(plan));
    rank_barrier(self);
    if (self->rank == 1)
        rank_kill(1);
    CHECK_STATUS(sa2a_plan_wait(plan, PATIENCE), SA2A_ERR_PEER);
    job_check_blame(sa2a_last_error(), 1);
    sa2a_plan_destroy(plan);
}

JOB_TEST(plans, a_timeout_names_a_late_source_behind_its_carrier, .n_ranks = N_RANKS)
{
    sa2a_plan_t *plan = open_routed(self, SMALL);
    if (self->rank != 3)
        CHECK_OK(sa2a_plan_start(plan));
    if (self->rank == 0) {
        CHECK_STATUS(sa2a_plan_read(plan, 3, 20, &(sa2a_plan_message_t){0}), SA2A_TIMEOUT);
        CHECK_HAS(sa2a_last_error()->text,
                  "rank 1 (a carrier); lacking the routed message of rank 3");
    }
    char *text;
    CHECK_OK(sa2a_plan_describe(plan, &text));
    CHECK(self->rank != 1 || strstr(text, "rank 1 owes") == NULL);
    free(text);
    rank_barrier(self);
    sa2a_plan_destroy(plan);
}

/* Rank 0 sends the world's two headers to its carrier, as a bundle. */
static void send_bundle(rank_t *self)
{
    sa2a_plan_t *plan = open_routed(self, SMALL);
    if (self->rank == 0) {
        sa2a_engine_enter(self->comm->engine);
        sa2a_pipe_t *pipe = sa2a_graph_hop(&plan->graph, 2, SA2A_STEP_FIRST)->pipe;
        size_t len = 2 * sizeof(sa2a_bundle_header_t);
        if (pipe->message.room < len)
            CHECK_OK(sa2a_payload_grow(&pipe->message, pipe->rank, len));
        memcpy(pipe->message.data, self->arg, pipe->message.len = len);
        sa2a_pipe_publish(pipe);
        CHECK_OK(sa2a_pipe_send(pipe));
        sa2a_engine_leave(self->comm->engine);
    }
    rank_barrier(self);
    if (self->rank != 0) {
        sa2a_status_t status = sa2a_plan_start(plan);
        CHECK_STATUS(status == SA2A_OK ? sa2a_plan_wait(plan, PATIENCE) : status,
                     SA2A_ERR_PROTOCOL);
        CHECK_HAS(sa2a_last_error()->text, "rank 0 sent a malformed bundle");
    }
    rank_barrier(self);
    sa2a_plan_destroy(plan);
}

Test(plans, a_malformed_bundle_fails_the_plan_and_names_its_sender)
{
    static const sa2a_bundle_header_t bundles[][2] = {
        {{0, 2, 0}, {0, 3, UINT64_MAX}}, {{0, 2, 16}}, {{0, 2, 0}, {0, -1, 0}}};
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        job_run((world_t){.n_ranks = N_RANKS, .body = send_bundle, .arg = bundles[i]});
}

/* The hosts form a square, whose side is the number of ranks on each. Rank 0 is in a corner. */
static void choose_on_a_grid(const void *arg)
{
    (void)arg;
    enum { SIDE = 8, N_HOSTS = SIDE * SIDE };
    sa2a_comm_params_t params = {sizeof(params), SA2A_BOOTSTRAP_MANUAL, .n_ranks = N_HOSTS * SIDE};
    sa2a_comm_t *comm;
    CHECK_OK(sa2a_comm_create(&params, &comm));
    sa2a_engine_enter(comm->engine);
    for (int rank = 1; rank < params.n_ranks; rank++) {
        sa2a_address_t *address = check_calloc(1, sizeof(*address));
        address->host = comm->ctx->address->host + (uint64_t)rank / SIDE;
        comm->ctx->addresses[rank] = address;
    }
    const int dsts[] = {SIDE, (SIDE - 1) * SIDE, SIDE * SIDE, (N_HOSTS - SIDE) * SIDE};
    sa2a_plan_params_t plan = {.dsts = dsts, .lens = (size_t[]){1, 1, 1, 1}, .n_dsts = 4};
    sa2a_route_t routes[4];
    CHECK_OK(sa2a_routes_choose(comm->ctx, &plan, routes));
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        CHECK_EQ(routes[i].leg, SA2A_LEG_GATHER);
        for (size_t j = 0; j < i; j++)
            CHECK(routes[i].next != routes[j].next);
    }
    for (int rank = 1; rank < params.n_ranks; rank++) {
        free(comm->ctx->addresses[rank]);
        comm->ctx->addresses[rank] = NULL;
    }
    sa2a_engine_leave(comm->engine);
    CHECK_OK(sa2a_comm_close(comm, 0));
}

Test(plans, the_neighbours_in_a_grid_of_hosts_have_different_carriers)
{
    job_run_alone(choose_on_a_grid, NULL);
}

/* ---- Two ranks that one thread drives ---- */

static void wait_for_both(sa2a_plan_t *plans[2])
{
    AWAIT((sa2a_plan_wait(plans[0], 0) == SA2A_OK) + (sa2a_plan_wait(plans[1], 0) == SA2A_OK) == 2);
}

static void open_both(sa2a_comm_t *const comms[2], sa2a_plan_t *plans[2])
{
    for (int rank = 0; rank < 2; rank++)
        plans[rank] = create(comms[rank], &(int){1 - rank}, 1, SMALL);
    wait_for_both(plans);
}

static void open_loopback(sa2a_comm_t *comms[2])
{
    sa2a_comm_params_t params = {sizeof(params), .progress = SA2A_PROGRESS_CALLER,
                                 .share = SA2A_ON};
    CHECK_OK(sa2a_comm_create_loopback(&params, 2, comms));
}

/* Rank 1 has sent nonsense to rank 0, whose `plan` is in its set-up or a round. */
static void expect_rejection(sa2a_comm_t *comms[2], sa2a_plan_t *plan, const char *words)
{
    CHECK_STATUS(sa2a_plan_wait(plan, PATIENCE), SA2A_ERR_PROTOCOL);
    job_check_blame(sa2a_last_error(), 1);
    CHECK_HAS(sa2a_last_error()->text, words);
    sa2a_plan_destroy(plan);
    for (int rank = 0; rank < 2; rank++)
        sa2a_comm_close(comms[rank], 0);
}

/* The kinds of docs/wire.md. */
enum { OPEN, ACCEPT, READY, DATA, CREDIT, WAKE, END, UNKNOWN };

static void post(sa2a_comm_t *comm, uint64_t pipe_id, uint32_t kind, uint64_t round)
{
    sa2a_record_t record = {
        .type = SA2A_RECORD_PIPE, .count = kind, .op_id = pipe_id, .round = round};
    sa2a_endpoint_t *ep;
    sa2a_engine_enter(comm->engine);
    CHECK_OK(sa2a_context_endpoint(comm->ctx, 0, &ep));
    sa2a_endpoint_post(ep, &record, NULL, 0, NULL);
    sa2a_engine_leave(comm->engine);
}

static sa2a_pipe_t *first_of(sa2a_list_t *pipes)
{
    return SA2A_CONTAINER_OF(pipes->next, sa2a_pipe_t, node);
}

Test(plans, a_malformed_pipe_record_fails_its_sender)
{
    static const struct {
        enum { TO_READER, TO_WRITER, IN_SET_UP } target;
        uint32_t kind;
        uint64_t round;
        const char *words;
    } cases[] = {{TO_READER, DATA, 0, "has no room"},
                 {TO_READER, DATA, 1 + SA2A_PIPE_DEPTH_MAX, "has no room"},
                 {TO_READER, DATA, 2, "has no room"}, /* the second time */
                 {TO_WRITER, DATA, 2, "has no room"},
                 {TO_READER, CREDIT, 0, "out of order"},
                 {TO_WRITER, CREDIT, 2, "out of order"},
                 {TO_READER, ACCEPT, 0, "out of order"},
                 {TO_WRITER, OPEN, 1, "out of order"},
                 {TO_READER, UNKNOWN, 0, "out of order"},
                 {TO_READER, END, 0, "a malformed cause"},
                 {IN_SET_UP, OPEN, 0, "out of order"},
                 {IN_SET_UP, READY, 0, "out of order"},
                 {IN_SET_UP, DATA, 1, "out of order"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        sa2a_comm_t *comms[2];
        sa2a_plan_t *plans[2] = {NULL};
        open_loopback(comms);
        if (cases[i].target == IN_SET_UP) {
            plans[0] = create(comms[0], &(int){1}, 1, SMALL);
        } else {
            open_both(comms, plans);
            CHECK_OK(sa2a_plan_start(plans[0]));
        }
        post(comms[1], UINT64_MAX, cases[i].kind, cases[i].round); /* for no pipe, so ignored */
        CHECK_STATUS(sa2a_plan_wait(plans[0], 0), SA2A_TIMEOUT);

        sa2a_graph_t *graph = &plans[0]->graph;
        uint64_t id = first_of(cases[i].target == TO_READER ? &graph->inputs : &graph->outputs)->id;
        for (int n = cases[i].target == TO_READER && cases[i].round == 2 ? 2 : 1; n > 0; n--)
            post(comms[1], id, cases[i].kind,
                 cases[i].round + (cases[i].target == IN_SET_UP ? 0 : SA2A_WARM_UP_ROUNDS));
        expect_rejection(comms, plans[0], cases[i].words);
        sa2a_plan_destroy(plans[1]);
    }
}

Test(plans, a_length_beyond_its_slot_fails_its_sender)
{
    sa2a_comm_t *comms[2];
    sa2a_plan_t *plans[2];
    open_loopback(comms);
    open_both(comms, plans);
    sa2a_pipe_t *pipe = first_of(&plans[1]->graph.outputs);
    pipe->message.len = pipe->message.room + 1;
    sa2a_pipe_publish(pipe);
    CHECK_OK(sa2a_plan_start(plans[0]));
    expect_rejection(comms, plans[0], "longer than its slot");
    sa2a_plan_destroy(plans[1]);
}

Test(plans, malformed_routes_fail_the_set_up)
{
    static const sa2a_route_t routes[] = {
        {SMALL, .src = 0},
        {SMALL, .src = 1, .dst = 1},
        {UINT64_MAX, .src = 1},
        {SMALL, .src = 1, .leg = SA2A_LEG_SCATTER},
        {SMALL, .src = 1, .dst = 2, .leg = SA2A_LEG_TRUNK},
        {SMALL, .src = 1, .far_carrier = -1, .leg = SA2A_LEG_GATHER}};
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        sa2a_comm_t *comms[2];
        open_loopback(comms);
        sa2a_exchange_params_t params = {sizeof(params), 7, .flags = SA2A_DISCOVER};
        sa2a_exchange_t *ex;
        CHECK_OK(sa2a_exchange_create(comms[1], &params, &ex));
        CHECK_OK(sa2a_insert(ex, 0, &(uint64_t){1}, sizeof(uint64_t), &routes[i], sizeof(*routes)));
        CHECK_OK(sa2a_insert_finished(ex));
        expect_rejection(comms, create(comms[0], NULL, 0, 0), "something other than routes");
        sa2a_exchange_destroy(ex);
    }
}

/* ---- Costs ---- */

static void run_both(sa2a_plan_t *plans[2])
{
    static const char bytes[SMALL];
    for (int rank = 0; rank < 2; rank++) {
        CHECK_OK(sa2a_plan_write(plans[rank], 1 - rank, bytes, sizeof(bytes)));
        CHECK_OK(sa2a_plan_start(plans[rank]));
    }
    wait_for_both(plans);
}

static int count_threads(void)
{
    struct stat tasks;
    CHECK_EQ(stat("/proc/self/task", &tasks), 0);
    return (int)tasks.st_nlink - 2;
}

static void count_costs(const void *arg)
{
    (void)arg;
    sa2a_comm_t *rehearsal[2];
    sa2a_plan_t *plans[2], *more[2];
    open_loopback(rehearsal); /* This faults in the code. */
    open_both(rehearsal, plans);
    run_both(plans);

    pair_t pair;
    CHECK_OK(pair_open(&pair));
    open_both(pair.comms, plans);
    struct rusage before, after;
    int64_t n_requests = heap_now().n_requests;
    CHECK_EQ(getrusage(RUSAGE_THREAD, &before), 0);
    for (int round = 0; round < 2 * SA2A_PIPE_DEPTH_MAX; round++)
        run_both(plans);
    CHECK_EQ(getrusage(RUSAGE_THREAD, &after), 0);
    CHECK_EQ(after.ru_minflt - before.ru_minflt, 0);
    CHECK_EQ(heap_now().n_requests - n_requests, 0);

    descriptors_t descriptors = descriptors_count();
    int n_threads = count_threads();
    open_both(pair.comms, more);
    run_both(more);
    CHECK_EQ(descriptors_count().n_open, descriptors.n_open);
    CHECK_EQ(count_threads(), n_threads);
}

Test(plans, one_is_warm_from_its_first_round_and_has_no_thread_or_descriptor)
{
#ifdef TEST_SANITIZED
    skip_test(SKIP_INAPPLICABLE, "a sanitizer takes page faults of its own");
#endif
    job_run_alone(count_costs, NULL);
}
