#include "memory/service.h"

#include "support/counters.h"
#include "support/pattern.h"
#include "support/timing.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct order {
    enum { HIRE, ROUND, TRIM, CLOSE, CRASH, EXIT } kind;
    uint64_t seed, lifetime;
    size_t most;
} order_t;

/* ---- What both ranks do ---- */

static void tell(int socket, const void *bytes, size_t len)
{
    CHECK_EQ(send(socket, bytes, len, MSG_NOSIGNAL), len);
}

/* Waits for a message, and makes progress meanwhile unless `comm` is NULL. */
static size_t hear(int socket, sa2a_comm_t *comm, void *bytes, size_t most)
{
    while (comm != NULL && poll(&(struct pollfd){socket, POLLIN}, 1, 1) == 0)
        CHECK_OK(sa2a_comm_progress(comm));
    ssize_t len = recv(socket, bytes, most, 0);
    CHECK(len >= 0);
    return (size_t)len;
}

static void join(side_t *side, int rank)
{
    sa2a_comm_params_t params = {sizeof(params), SA2A_BOOTSTRAP_MANUAL, rank, 2,
                                 .memory_limit = side->memory_limit};
    CHECK_OK(sa2a_comm_create(&params, &side->comm));
}

static void meet(side_t *side, int socket)
{
    const void *own = NULL;
    char other[4096];
    size_t len = 0;
    CHECK_OK(sa2a_comm_address(side->comm, &own, &len));
    tell(socket, own, len);
    len = hear(socket, NULL, other, sizeof(other));
    CHECK_OK(sa2a_comm_set_peer(side->comm, 1 - sa2a_comm_rank(side->comm), other, len));
}

static uint64_t seed_of(const sa2a_chunk_t *chunk)
{
    CHECK_EQ(chunk->meta_len, sizeof(uint64_t));
    return *(const uint64_t *)chunk->meta;
}

static void check_chunk(const sa2a_chunk_t *chunk)
{
    CHECK_EQ(pattern_match(chunk->data, chunk->len, seed_of(chunk)), chunk->len);
}

static void release_due(side_t *side, uint64_t round)
{
    for (kept_t *kept = side->kept; kept < side->kept + SIDE_MAX_KEPT; kept++) {
        if (kept->buffer == NULL || kept->last_round > round)
            continue;
        check_chunk(&kept->chunk);
        sa2a_buffer_release(kept->buffer);
        kept->buffer = NULL;
        side->holding.n_chunks--;
        side->holding.bytes -= kept->chunk.len;
    }
}

/* Retains a few chunks of each round, whatever their size, in slots that their seeds choose. */
static void read_batch(side_t *side, sa2a_batch_t *batch, const order_t *order)
{
    for (sa2a_chunk_t chunk; sa2a_batch_next(batch, &chunk) == SA2A_OK;) {
        check_chunk(&chunk);
        uint64_t luck = pattern_mix(seed_of(&chunk), 1);
        kept_t *kept = &side->kept[pattern_mix(luck, 1) % SIDE_MAX_KEPT];
        if (kept->buffer != NULL ||
            luck % (order->most / 4 + 1) > sa2a_batch_count(batch) + chunk.len)
            continue;
        *kept = (kept_t){NULL, chunk, side->n_rounds + 1 + pattern_mix(luck, 2) % order->lifetime};
        CHECK_OK(sa2a_batch_retain(batch, &chunk, &kept->buffer));
        side->holding.n_chunks++;
        side->holding.bytes += chunk.len;
    }
    sa2a_batch_release(batch);
}

static sa2a_status_t read_batches(side_t *side, sa2a_exchange_t *ex, const order_t *order,
                                  int timeout_ms)
{
    sa2a_batch_t *batch = NULL;
    sa2a_status_t status;
    while ((status = sa2a_extract(ex, SA2A_ANY_SOURCE, timeout_ms, &batch)) == SA2A_OK)
        read_batch(side, batch, order);
    return status;
}

static void run_round(side_t *side, const order_t *order)
{
    int peer = 1 - sa2a_comm_rank(side->comm);
    sa2a_exchange_params_t params = {sizeof(params), 0, &peer, 1, &peer, 1};
    params.flags = side->memory_limit != 0 ? SA2A_STREAMING : 0;
    sa2a_exchange_t *ex = NULL;
    sa2a_writer_t *writer = NULL;
    CHECK_OK(sa2a_exchange_create(side->comm, &params, &ex));
    CHECK_OK(sa2a_writer_open(ex, peer, &writer));

    /* A round's chunks are up to a size that is itself drawn, from 512 bytes to 512 KiB. */
    uint64_t seed = pattern_mix(order->seed, (uint64_t)peer);
    size_t largest = (size_t)512 << seed % 11;
    for (side->holding.round_bytes = 0; side->holding.round_bytes < order->most;) {
        seed = pattern_mix(seed, 0);
        size_t len = seed % (largest < order->most ? largest : order->most);
        void *data = NULL;
        sa2a_status_t status;
        while ((status = sa2a_writer_reserve(writer, &seed, sizeof(seed), len, &data)) ==
               SA2A_AGAIN) {
            CHECK_OK(sa2a_exchange_poll(ex, SA2A_READABLE | SA2A_WRITABLE, SA2A_ANY_PEER, peer,
                                        PATIENCE, &(uint32_t){0}));
            CHECK(read_batches(side, ex, order, 0) > SA2A_OK);
        }
        CHECK_OK(status);
        pattern_fill(data, len, seed);
        CHECK_OK(sa2a_writer_commit(writer, len));
        side->holding.round_bytes += len + 3 * sizeof(seed);
    }
    CHECK_OK(sa2a_writer_close(writer));
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_STATUS(read_batches(side, ex, order, PATIENCE), SA2A_END);
    CHECK_OK(sa2a_wait(ex, PATIENCE));
    sa2a_exchange_destroy(ex);
    release_due(side, side->n_rounds++);
}

/* ---- The worker ---- */

static _Noreturn void work(int socket, uint64_t memory_limit)
{
    side_t side = {.memory_limit = memory_limit};
    join(&side, 1);
    meet(&side, socket);
    for (order_t order; hear(socket, side.comm, &order, sizeof(order)) > 0 && order.kind != EXIT;) {
        if (order.kind == ROUND)
            run_round(&side, &order);
        if (order.kind == TRIM)
            CHECK_OK(sa2a_comm_trim(side.comm));
        if (order.kind == CRASH)
            raise(SIGKILL);
        if (order.kind == CLOSE) {
            CHECK_OK(sa2a_comm_close(side.comm, PATIENCE));
            side.comm = NULL;
        }
        tell(socket, &side.holding, sizeof(side.holding));
    }
    release_due(&side, UINT64_MAX);
    _exit(0);
}

/* Workers come from a process that has never used the library, and that reports how each ended. */
static _Noreturn void breed(int socket, uint64_t memory_limit)
{
    for (order_t order; hear(socket, NULL, &order, sizeof(order)) > 0;) {
        CHECK_EQ(order.kind, HIRE);
        tell(socket, &order, sizeof(order));
        pid_t worker = fork();
        if (worker == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            work(socket, memory_limit);
        }
        int status = 0;
        CHECK_EQ(waitpid(worker, &status, 0), worker);
        tell(socket, &status, sizeof(status));
    }
    _exit(0);
}

/* ---- The service ---- */

void service_start(service_t *service, uint64_t memory_limit)
{
    int sockets[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), 0);
    pid_t breeder = fork();
    CHECK(breeder >= 0);
    close(sockets[breeder == 0 ? 0 : 1]);
    if (breeder == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        breed(sockets[1], memory_limit);
    }
    *service = (service_t){.own.memory_limit = memory_limit, .socket = sockets[0]};
    join(&service->own, 0);
}

void service_stop(service_t *service)
{
    CHECK_OK(sa2a_comm_close(service->own.comm, PATIENCE));
    release_due(&service->own, UINT64_MAX);
    close(service->socket);
    CHECK(wait(NULL) > 0);
}

void service_hire(service_t *service)
{
    order_t order = {HIRE};
    tell(service->socket, &order, sizeof(order));
    CHECK_EQ(hear(service->socket, NULL, &order, sizeof(order)), sizeof(order));
    meet(&service->own, service->socket);
}

static void command(service_t *service, order_t order)
{
    tell(service->socket, &order, sizeof(order));
    if (order.kind == ROUND)
        run_round(&service->own, &order);
    CHECK_EQ(hear(service->socket, service->own.comm, &service->worker, sizeof(service->worker)),
             sizeof(service->worker));
}

void service_round(service_t *service, uint64_t seed, size_t most, uint64_t lifetime)
{
    command(service, (order_t){ROUND, seed, lifetime, most});
}

void service_trim(service_t *service)
{
    command(service, (order_t){TRIM});
    CHECK_OK(sa2a_comm_trim(service->own.comm));
}

/* Trims the pool and writes all over it, which would spoil whatever it had wrongly taken back. */
static void churn(sa2a_comm_t *comm)
{
    sa2a_buffer_t *buffers[64];
    CHECK_OK(sa2a_comm_trim(comm));
    for (size_t i = 0; i < COUNT_OF(buffers); i++) {
        CHECK_OK(sa2a_buffer_alloc(comm, (size_t)256 << i % 8, &buffers[i]));
        memset(sa2a_buffer_data(buffers[i]), 0, sa2a_buffer_len(buffers[i]));
    }
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        sa2a_buffer_release(buffers[i]);
}

void service_end_worker(service_t *service, ending_t ending)
{
    sa2a_comm_t *comm = service->own.comm;
    if (ending == WORKER_CLOSES)
        command(service, (order_t){CLOSE});
    if (ending != WORKER_CRASHES) {
        CHECK_OK(sa2a_comm_fail_peer(comm, 1, "the test has dismissed it"));
        churn(comm);
    }

    int status = 0;
    tell(service->socket, &(order_t){ending == WORKER_CRASHES ? CRASH : EXIT}, sizeof(order_t));
    CHECK_EQ(hear(service->socket, comm, &status, sizeof(status)), sizeof(status));
    CHECK_EQ(status, ending == WORKER_CRASHES ? SIGKILL : 0);
    CHECK_OK(sa2a_comm_fail_peer(comm, 1, "it has gone"));
    service->worker = (holding_t){0};
}
