/* A worker: one epoll loop serves both the scheduler and the exchanges. */
#include "engine.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

typedef struct worker {
    sa2a_comm_t *comm;
    int scheduler;
    sa2a_exchange_t *queries[N_QUERIES]; /* NULL unless running */
    uint32_t events[N_QUERIES];          /* reported, and not yet dealt with */
} worker_t;

static void announce_address(const worker_t *worker)
{
    const void *address;
    message_t message = {.type = ADDRESS, .subject = sa2a_comm_rank(worker->comm)};
    check(sa2a_comm_address(worker->comm, &address, &message.len));
    if (message.len > sizeof(message.bytes))
        fail("the address does not fit in a message");
    memcpy(message.bytes, address, message.len);
    message_send(worker->scheduler, &message);
}

/* False once the scheduler has closed its socket. */
static bool obey_scheduler(worker_t *worker)
{
    message_t order;
    if (!message_receive(worker->scheduler, &order))
        return false;
    if (order.type == ADDRESS)
        check(sa2a_comm_set_peer(worker->comm, order.subject, order.bytes, order.len));
    else if (order.type == RUN)
        worker->queries[order.subject] = query_start(worker->comm, order.subject);
    else
        sa2a_exchange_cancel(worker->queries[order.subject], order.bytes);
    return true;
}

/* Each query takes one batch in its turn, so that none starves another, or the scheduler. sa2a
 * reports a change only once, so the events are remembered. Returns whether there is more to do. */
static bool serve_queries(worker_t *worker)
{
    sa2a_exchange_t *ex;
    uint32_t events;
    while (sa2a_comm_next_ready(worker->comm, 0, &ex, &events) == SA2A_OK)
        worker->events[query_id(ex)] |= events;

    bool busy = false;
    for (int id = 0; id < N_QUERIES; id++) {
        if (worker->events[id] != 0 && query_consume(worker->queries[id])) {
            busy = true;
            continue;
        }
        if (worker->events[id] & SA2A_DONE) {
            message_t result = {.type = RESULT, .subject = id};
            query_end(worker->queries[id], &result);
            worker->queries[id] = NULL;
            message_send(worker->scheduler, &result);
        }
        worker->events[id] = 0;
    }
    return busy;
}

static void watch(int epoll, int fd)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = fd};
    if (epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) != 0)
        fail("cannot watch a descriptor");
}

void worker_run(int rank, int scheduler)
{
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                 .rank = rank,
                                 .n_ranks = N_WORKERS,
                                 .memory_limit = 4 << 20};
    worker_t worker = {.scheduler = scheduler};
    int comm_fd;
    check(sa2a_comm_create(&params, &worker.comm));
    check(sa2a_comm_fd(worker.comm, &comm_fd));
    announce_address(&worker);

    int epoll = epoll_create1(EPOLL_CLOEXEC);
    watch(epoll, scheduler);
    watch(epoll, comm_fd);
    for (bool serving = true; serving;) {
        bool busy = serve_queries(&worker);
        struct epoll_event events[2];
        int n_events = epoll_wait(epoll, events, 2, busy ? 0 : TIMEOUT_MS);
        if (n_events < 0 ? errno != EINTR : n_events == 0 && !busy)
            fail("nothing is happening");
        for (int i = 0; i < n_events; i++) {
            if (events[i].data.fd == scheduler)
                serving = obey_scheduler(&worker);
        }
    }
    check(sa2a_comm_close(worker.comm, TIMEOUT_MS));
    if (query_bytes_in_use() != 0)
        fail("some of the engine's memory was not given back");
}
