/* Listens for the ranks of the job, and keeps everyone else out. */
#include "comm/tcp/handshake.h"
#include "util/error.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* A connection has this long to show the secret. Only this many more than the job has ranks may be
 * waiting to; one more drops the oldest. A rank that is dropped by either rule dials again. */
#define PENDING_NS (10 * SA2A_NS_PER_S)
enum { SPARE_PENDING = 64 };

/* Beyond the first few, waiting connections leave the last descriptors to the rest of the
 * process. */
enum { FEW_PENDING = 4, RESERVED_FDS = 32 };

/* This bounds the time for which a flood of connections holds the lock. */
enum { ACCEPTS_PER_EVENT = 16 };

/* How long a socket is left alone after the system has refused to accept from it. */
#define PAUSE_NS (100 * SA2A_NS_PER_MS)

typedef struct socket {
    sa2a_watch_t watch;
    sa2a_timer_t pause;
    sa2a_listener_t *listener;
} socket_t;

/* A connection that has been greeted, and has yet to say who it is. */
typedef struct pending {
    sa2a_list_t node;
    sa2a_watch_t watch;
    sa2a_listener_t *listener;
    uint64_t token;
    uint64_t deadline_ns;
    size_t got;
    sa2a_tcp_hello_t hello;
} pending_t;

struct sa2a_listener {
    sa2a_context_t *ctx;
    sa2a_tcp_addresses_t *own;
    sa2a_accept_fn *accept;
    void *arg;
    int spare_fd;        /* is given up to answer a caller when descriptors run out */
    sa2a_list_t pending; /* oldest first */
    size_t n_pending, max_pending;
    sa2a_timer_t expiry;
    size_t n_sockets;
    socket_t sockets[SA2A_TCP_MAX_ADDRESSES];
};

/* ---- Pending connections ---- */

/* A new socket has room for this. If it cannot be sent anyway, the connection is ended. */
static void reply(int fd, sa2a_tcp_verdict_t verdict, uint64_t token, sa2a_tcp_position_t position)
{
    sa2a_tcp_reply_t message = {SA2A_TCP_MAGIC, verdict, token, position};
    if (send(fd, &message, sizeof(message), MSG_NOSIGNAL) != sizeof(message))
        shutdown(fd, SHUT_RDWR);
}

static void drop(pending_t *pending)
{
    sa2a_engine_hang_up(sa2a_context_engine(pending->listener->ctx), &pending->watch);
    sa2a_list_remove(&pending->node);
    pending->listener->n_pending--;
    free(pending);
}

static pending_t *oldest(sa2a_listener_t *listener)
{
    return SA2A_LIST_FIRST(&listener->pending, pending_t, node);
}

static void expire(sa2a_task_t *task)
{
    sa2a_listener_t *listener = SA2A_CONTAINER_OF(task, sa2a_listener_t, expiry.task);
    uint64_t now_ns = sa2a_engine_now(sa2a_context_engine(listener->ctx));
    SA2A_LIST_FOREACH (pending_t, pending, &listener->pending, node) {
        if (pending->deadline_ns > now_ns) {
            sa2a_engine_start_timer(sa2a_context_engine(listener->ctx), &listener->expiry,
                                    pending->deadline_ns - now_ns);
            return;
        }
        drop(pending);
    }
}

static void read_hello(sa2a_watch_t *watch)
{
    pending_t *pending = SA2A_CONTAINER_OF(watch, pending_t, watch);
    sa2a_listener_t *listener = pending->listener;
    sa2a_tcp_hello_t *hello = &pending->hello;
    int failure = sa2a_tcp_read_message(watch->fd, hello, sizeof(*hello), &pending->got);
    if (failure == EAGAIN)
        return;
    if (failure == 0 && hello->magic == SA2A_TCP_MAGIC &&
        sa2a_secret_equal(&hello->secret, &sa2a_context_identity(listener->ctx)->secret)) {
        sa2a_tcp_position_t position = {0};
        sa2a_tcp_verdict_t verdict = listener->accept(listener->arg, hello, watch->fd, &position);
        reply(watch->fd, verdict, pending->token, position);
        if (verdict == SA2A_TCP_ACCEPTED) {
            sa2a_engine_unwatch(sa2a_context_engine(listener->ctx), watch);
            watch->fd = -1;
        }
    }
    drop(pending);
    if (listener->n_pending == 0)
        sa2a_task_cancel(&listener->expiry.task);
}

/* The kernel gives out the lowest free descriptor, so a high one shows that few are left. */
static bool is_near_the_limit(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd + RESERVED_FDS >= limit.rlim_cur;
}

/* Returns false if the connection cannot be kept. */
static bool add_pending(sa2a_listener_t *listener, int fd, uint64_t token)
{
    sa2a_engine_t *engine = sa2a_context_engine(listener->ctx);
    pending_t *pending = listener->spare_fd >= 0 ? malloc(sizeof(*pending)) : NULL;
    if (pending == NULL)
        return false;
    *pending = (pending_t){.watch = {fd, read_hello},
                           .listener = listener,
                           .token = token,
                           .deadline_ns = sa2a_engine_now(engine) + PENDING_NS};
    if (sa2a_engine_watch(engine, &pending->watch) != SA2A_OK) {
        free(pending);
        return false;
    }
    if (listener->n_pending == 0)
        listener->max_pending = SPARE_PENDING + (size_t)sa2a_context_size(listener->ctx);
    if (is_near_the_limit(fd))
        listener->max_pending = sa2a_max(listener->n_pending, (size_t)FEW_PENDING);
    if (listener->n_pending == listener->max_pending)
        drop(oldest(listener));
    if (listener->n_pending++ == 0)
        sa2a_engine_start_timer(engine, &listener->expiry, PENDING_NS);
    sa2a_list_append(&listener->pending, &pending->node);
    return true;
}

/* Takes `fd`. */
static void greet(sa2a_listener_t *listener, int fd)
{
    const sa2a_tcp_address_t *address = sa2a_tcp_accepted_at(listener->own, fd);
    bool kept = address != NULL && add_pending(listener, fd, address->token);
    if (address != NULL)
        reply(fd, kept ? SA2A_TCP_ACCEPTED : SA2A_TCP_EXHAUSTED, address->token,
              (sa2a_tcp_position_t){0});
    if (!kept)
        sa2a_close(&fd);
}

/* ---- Accepting ---- */

static void accept_some(sa2a_watch_t *watch)
{
    socket_t *socket = SA2A_CONTAINER_OF(watch, socket_t, watch);
    sa2a_listener_t *listener = socket->listener;
    int failure = 0;
    for (int i = 0; i < ACCEPTS_PER_EVENT && failure == 0; i++) {
        int fd = sa2a_accept(watch->fd, &listener->spare_fd);
        if (fd < 0) {
            failure = errno;
            continue;
        }

        /* Strangers must not keep a rank out, so their descriptors are the first to go. */
        if (listener->spare_fd < 0 && listener->n_pending > 0) {
            drop(oldest(listener));
            listener->spare_fd = sa2a_spare_fd();
        }
        greet(listener, fd);
    }

    if (failure == EPERM || failure == ENOSYS) {
        /* Callers are better refused than left to wait for ever. */
        sa2a_error_raise_errno(SA2A_ERR_SYSTEM, failure, "accept4");
        sa2a_log(&sa2a_context_config(listener->ctx)->log, SA2A_LOG_ERROR,
                 "rank %d has stopped listening: %s", sa2a_context_rank(listener->ctx),
                 sa2a_last_error()->text);
        sa2a_engine_hang_up(sa2a_context_engine(listener->ctx), watch);
    } else if (failure != 0 && failure != EAGAIN && failure != ECONNABORTED) {
        /* The socket stays readable, and would keep this rank from sleeping. */
        sa2a_engine_unwatch(sa2a_context_engine(listener->ctx), watch);
        sa2a_engine_start_timer(sa2a_context_engine(listener->ctx), &socket->pause, PAUSE_NS);
    }
}

static void resume(sa2a_task_t *task)
{
    socket_t *socket = SA2A_CONTAINER_OF(task, socket_t, pause.task);
    sa2a_engine_t *engine = sa2a_context_engine(socket->listener->ctx);
    if (sa2a_engine_watch(engine, &socket->watch) != SA2A_OK)
        sa2a_engine_start_timer(engine, &socket->pause, PAUSE_NS);
}

/* ---- Opening ---- */

typedef struct port_range {
    uint64_t first, last; /* both 0 to let the system choose */
} port_range_t;

static sa2a_status_t parse_ports(const char *text, port_range_t *range)
{
    *range = (port_range_t){0};
    if (strcasecmp(text, "auto") == 0)
        return SA2A_OK;
    const char *rest = sa2a_parse_digits(text, &range->first);
    range->last = range->first;
    if (rest != NULL && *rest == '-')
        rest = sa2a_parse_digits(rest + 1, &range->last);
    if (rest == NULL || *rest != '\0' || range->first == 0 || range->first > range->last ||
        range->last > UINT16_MAX)
        return SA2A_FAIL(SA2A_ERR_INVALID,
                         "SA2A_TCP_PORTS is '%.64s', but accepts auto, a port from 1 to 65535, or "
                         "a range such as 20000-20099",
                         text);
    return SA2A_OK;
}

/* Returns a socket that listens at `address` and sets the port there, or -1 with errno set. */
static int open_socket(sa2a_tcp_address_t *address)
{
    struct sockaddr_storage name;
    socklen_t len = sa2a_tcp_to_sockaddr(address, &name);
    int fd = socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;

    /* A port may be reused while the last job's connections linger, and an IPv6 address may be
     * bound while the host is still checking that it is unique. */
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (name.ss_family == AF_INET6) {
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
        setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){1}, sizeof(int));
    }
    if (bind(fd, (struct sockaddr *)&name, len) != 0 || listen(fd, SOMAXCONN) != 0 ||
        getsockname(fd, (struct sockaddr *)&name, &len) != 0) {
        int failure = errno;
        sa2a_close(&fd);
        errno = failure;
    } else if (name.ss_family != AF_UNIX) {
        /* The port has the same place in both families. */
        address->port = ntohs(((struct sockaddr_in *)&name)->sin_port);
    }
    return fd;
}

static sa2a_status_t listen_at(sa2a_listener_t *listener, sa2a_tcp_address_t *address,
                               port_range_t range)
{
    /* Each rank starts at its own place in the range, so that few have to search. */
    sa2a_context_t *ctx = listener->ctx;
    uint64_t n_ports = range.last - range.first + 1;
    int fd = -1;
    errno = EADDRINUSE;
    for (uint64_t i = 0; i < n_ports && fd < 0 && errno == EADDRINUSE; i++) {
        address->port = (uint16_t)(range.first + ((uint64_t)sa2a_context_rank(ctx) + i) % n_ports);
        fd = open_socket(address);
    }
    if (fd < 0 && errno == EADDRINUSE && range.first != 0)
        return SA2A_FAIL(
            SA2A_ERR_SYSTEM,
            "every port of SA2A_TCP_PORTS=%.32s is taken; each rank of a host needs one",
            sa2a_context_config(ctx)->tcp.ports);
    if (fd < 0)
        return SA2A_FAIL_ERRNO(SA2A_ERR_SYSTEM, "cannot listen at %s", sa2a_tcp_text(address).text);

    socket_t *socket = &listener->sockets[listener->n_sockets++];
    *socket = (socket_t){.watch = {fd, accept_some}, .listener = listener};
    sa2a_task_init(&socket->pause.task, resume);
    return sa2a_engine_watch(sa2a_context_engine(ctx), &socket->watch);
}

/* One socket serves all addresses, unless the user has chosen some: then no other is listened
 * at. */
static sa2a_status_t open_sockets(sa2a_listener_t *listener, port_range_t range)
{
    sa2a_tcp_addresses_t *own = listener->own;
    bool chosen = strcasecmp(sa2a_context_config(listener->ctx)->tcp.interfaces, "auto") != 0;
    sa2a_tcp_address_t any = {.ip.s6_addr = {[10] = 0xff, 0xff}};
    for (size_t i = 0; i < own->count; i++) {
        if (own->items[i].kind != SA2A_IP_NONE && !IN6_IS_ADDR_V4MAPPED(&own->items[i].ip))
            any.ip = in6addr_any;
    }

    sa2a_status_t status = SA2A_OK;
    for (size_t i = 0; i < own->count && status == SA2A_OK; i++) {
        sa2a_tcp_address_t *address = &own->items[i];
        if (chosen || address->kind == SA2A_IP_NONE) {
            status = listen_at(listener, address, range);
        } else {
            status = any.port == 0 ? listen_at(listener, &any, range) : SA2A_OK;
            address->port = any.port;
        }
    }
    return status;
}

sa2a_status_t sa2a_listener_create(sa2a_context_t *ctx, sa2a_tcp_addresses_t *own,
                                   sa2a_accept_fn *accept, void *arg, sa2a_listener_t **listener_p)
{
    port_range_t range;
    sa2a_status_t status = parse_ports(sa2a_context_config(ctx)->tcp.ports, &range);
    if (status != SA2A_OK)
        return status;
    sa2a_listener_t *listener = malloc(sizeof(*listener));
    if (listener == NULL)
        return SA2A_FAIL_NO_MEMORY("a listener");
    *listener =
        (sa2a_listener_t){.ctx = ctx, .own = own, .accept = accept, .arg = arg, .spare_fd = -1};
    sa2a_list_init(&listener->pending);
    sa2a_task_init(&listener->expiry.task, expire);

    status = open_sockets(listener, range);
    if (status != SA2A_OK) {
        sa2a_listener_destroy(listener);
        return status;
    }
    listener->spare_fd = sa2a_spare_fd();
    *listener_p = listener;
    return SA2A_OK;
}

void sa2a_listener_destroy(sa2a_listener_t *listener)
{
    SA2A_LIST_FOREACH (pending_t, pending, &listener->pending, node)
        drop(pending);
    for (size_t i = 0; i < listener->n_sockets; i++) {
        sa2a_task_cancel(&listener->sockets[i].pause.task);
        sa2a_engine_hang_up(sa2a_context_engine(listener->ctx), &listener->sockets[i].watch);
    }
    sa2a_task_cancel(&listener->expiry.task);
    sa2a_close(&listener->spare_fd);
    free(listener);
}
