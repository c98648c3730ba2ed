/* Finds an address at which a peer answers. The addresses are dialled a short time apart, as in
 * RFC 8305, and the first right greeting wins. Rounds of that follow until the endpoint's
 * deadline. */
#include "comm/tcp/handshake.h"
#include "comm/tcp/patience.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STAGGER_NS (50 * SA2A_NS_PER_MS)

/* The pause between rounds doubles from the first of these to the second. */
#define SHORTEST_PAUSE_NS (2 * SA2A_NS_PER_MS)
#define LONGEST_PAUSE_NS SA2A_NS_PER_S

/* How long the peer's host, or the peer itself, must keep saying no before that is believed. */
#define REFUSAL_NS (500 * SA2A_NS_PER_MS)

/* How an attempt has ended. */
typedef enum outcome {
    NO_OUTCOME,
    UNREACHED,   /* the network said why; that may pass */
    DENIED_HERE, /* this process was refused a socket, or a call */
    NO_LISTENER, /* the host at that address reset the connection */
    STRANGER,
    NOT_KNOWN,
    CROSSED,
    EXHAUSTED
} outcome_t;

typedef struct attempt {
    sa2a_watch_t watch; /* its descriptor is -1 while the attempt is not under way */
    struct target *target;
    uint64_t started_ns;
    size_t got;
    sa2a_tcp_reply_t reply;
} attempt_t;

/* The first attempt stays, so it can cross a slow network. The second is renewed, since the kernel
 * waits ever longer before it repeats a lost packet, and could miss the end of an outage. */
typedef struct target {
    sa2a_dialer_t *dialer;
    sa2a_tcp_address_t address;
    attempt_t attempts[2];
    outcome_t outcome; /* of the last attempt that ended */
    int failure;       /* its errno value, or 0 */
} target_t;

struct sa2a_dialer {
    sa2a_endpoint_t *ep;
    sa2a_dial_t purpose;
    sa2a_tcp_position_t position;
    sa2a_dialed_fn *dialed;
    void *arg;
    sa2a_timer_t timer;
    attempt_t *winner; /* has sent the hello, and is the only attempt; or NULL */
    size_t next;       /* the target whose turn it is */
    uint64_t pause_ns;
    uint64_t unreached_ns; /* the sum of the pauses after rounds that reached nobody */
    uint64_t refused_ns;   /* the same, for the latest run of rounds that were refused */
    size_t n_targets;
    target_t targets[];
};

static sa2a_engine_t *engine_of(const sa2a_dialer_t *dialer)
{
    return sa2a_context_engine(sa2a_endpoint_context(dialer->ep));
}

/* A short deadline shortens every wait, so that it still covers many rounds. */
static uint64_t scaled(const sa2a_dialer_t *dialer, uint64_t ns)
{
    return sa2a_min(ns, sa2a_context_peer_timeout_ns(sa2a_endpoint_context(dialer->ep)) / 32);
}

static bool is_connected(const attempt_t *attempt)
{
    struct sockaddr_storage name;
    return attempt->watch.fd >= 0 && getpeername(attempt->watch.fd, (struct sockaddr *)&name,
                                                 &(socklen_t){sizeof(name)}) == 0;
}

static void hang_up_all_but(sa2a_dialer_t *dialer, const attempt_t *kept)
{
    for (size_t i = 0; i < dialer->n_targets; i++) {
        for (size_t k = 0; k < SA2A_COUNT_OF(dialer->targets[i].attempts); k++) {
            attempt_t *attempt = &dialer->targets[i].attempts[k];
            if (attempt != kept)
                sa2a_engine_hang_up(engine_of(dialer), &attempt->watch);
        }
    }
}

/* ---- One attempt ---- */

/* While dialling, the kernel is asked to keep ICMP errors, which tell a firewall's rejection from a
 * host's reset. An open connection must not have that, or each would end it. */
static void keep_icmp_errors(const attempt_t *attempt, int keep)
{
    if (IN6_IS_ADDR_V4MAPPED(&attempt->target->address.ip))
        setsockopt(attempt->watch.fd, IPPROTO_IP, IP_RECVERR, &keep, sizeof(keep));
    else
        setsockopt(attempt->watch.fd, IPPROTO_IPV6, IPV6_RECVERR, &keep, sizeof(keep));
}

/* An ICMP error that comes during connect(), as a nearby firewall's does, makes the socket ready
 * but fails no read. Returns that error, or 0. */
static int soft_error(int fd)
{
    int failure = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof(failure)});
    return failure;
}

static outcome_t classify(const attempt_t *attempt, int failure)
{
    if (failure == ECONNREFUSED && (attempt->target->address.kind == SA2A_IP_NONE ||
                                    recv(attempt->watch.fd, NULL, 0, MSG_ERRQUEUE) < 0))
        return NO_LISTENER;
    bool here = failure == EMFILE || failure == ENFILE || failure == ENOMEM || failure == EPERM ||
                failure == ENOSYS;
    return here ? DENIED_HERE : UNREACHED;
}

static void end_attempt(attempt_t *attempt, outcome_t outcome, int failure)
{
    target_t *target = attempt->target;
    sa2a_dialer_t *dialer = target->dialer;
    sa2a_engine_hang_up(engine_of(dialer), &attempt->watch);
    target->failure = failure;
    target->outcome = outcome;

    /* A listener that closes while it is being dialled can leave that attempt connected to nothing,
     * with no reset. Only the refusal of a later one shows it. */
    bool orphaned = outcome == NO_LISTENER && is_connected(&target->attempts[0]);
    if (orphaned)
        sa2a_engine_hang_up(engine_of(dialer), &target->attempts[0].watch);

    /* Within a round, the next address need not wait for one that has failed. */
    if (dialer->winner == attempt)
        sa2a_engine_start_timer(engine_of(dialer), &dialer->timer, dialer->pause_ns);
    else if (dialer->next > 0 || orphaned)
        sa2a_engine_start_timer(engine_of(dialer), &dialer->timer, 0);
    dialer->winner = NULL;
}

static void fail_attempt(attempt_t *attempt, int failure)
{
    end_attempt(attempt, classify(attempt, failure), failure);
}

static void say_hello(attempt_t *attempt)
{
    sa2a_dialer_t *dialer = attempt->target->dialer;
    const sa2a_context_t *ctx = sa2a_endpoint_context(dialer->ep);
    hang_up_all_but(dialer, attempt);
    sa2a_task_cancel(&dialer->timer.task);
    dialer->winner = attempt;
    dialer->next = 0;
    if (dialer->purpose == SA2A_DIAL_AFTER_RESET)
        dialer->unreached_ns = 0;
    attempt->got = 0;
    keep_icmp_errors(attempt, false);
    sa2a_tcp_keep_trying(attempt->watch.fd);

    sa2a_tcp_hello_t hello = {SA2A_TCP_MAGIC, (uint32_t)sa2a_context_rank(ctx),
                              sa2a_context_identity(ctx)->incarnation,
                              sa2a_endpoint_address(dialer->ep)->secret, dialer->position};
    if (send(attempt->watch.fd, &hello, sizeof(hello), MSG_NOSIGNAL) != sizeof(hello))
        fail_attempt(attempt, errno);
}

static void take_acceptance(attempt_t *attempt)
{
    sa2a_dialer_t *dialer = attempt->target->dialer;
    int fd = attempt->watch.fd;
    sa2a_tcp_position_t peers = attempt->reply.position;
    if (dialer->purpose == SA2A_DIAL_PROBE) {
        dialer->dialed(dialer->arg, -1, &peers);
    } else if (dialer->winner == NULL) {
        say_hello(attempt);
    } else {
        sa2a_log(&sa2a_context_config(sa2a_endpoint_context(dialer->ep))->log, SA2A_LOG_INFO,
                 "rank %d dialled rank %d at %s",
                 sa2a_context_rank(sa2a_endpoint_context(dialer->ep)),
                 sa2a_endpoint_peer(dialer->ep), sa2a_tcp_text(&attempt->target->address).text);
        sa2a_engine_unwatch(engine_of(dialer), &attempt->watch);
        attempt->watch.fd = -1;
        dialer->dialed(dialer->arg, fd, &peers);
    }
}

static outcome_t outcome_of(uint32_t verdict)
{
    return verdict == SA2A_TCP_UNKNOWN     ? NOT_KNOWN
           : verdict == SA2A_TCP_EXHAUSTED ? EXHAUSTED
                                           : CROSSED;
}

/* A peer that once knew this rank's address, and lacks it now, has replaced the rank. */
static bool has_dropped_this_rank(const sa2a_dialer_t *dialer, uint32_t verdict)
{
    return verdict == SA2A_TCP_PEER_FAILED ||
           (verdict == SA2A_TCP_UNKNOWN && dialer->position.generation > 0);
}

static void read_reply(sa2a_watch_t *watch)
{
    attempt_t *attempt = SA2A_CONTAINER_OF(watch, attempt_t, watch);
    sa2a_dialer_t *dialer = attempt->target->dialer;
    sa2a_tcp_reply_t *reply = &attempt->reply;
    int failure = sa2a_tcp_read_message(watch->fd, reply, sizeof(*reply), &attempt->got);
    if (failure == EAGAIN && (dialer->winner != NULL || (failure = soft_error(watch->fd)) == 0))
        return;
    if (failure != 0) {
        fail_attempt(attempt, failure);
    } else if (reply->magic != SA2A_TCP_MAGIC || reply->token != attempt->target->address.token) {
        end_attempt(attempt, STRANGER, 0);
    } else if (reply->verdict == SA2A_TCP_ACCEPTED || dialer->purpose == SA2A_DIAL_PROBE) {
        take_acceptance(attempt);
    } else {
        if (dialer->winner != NULL && reply->verdict == SA2A_TCP_CLOSED)
            sa2a_endpoint_peer_closed(dialer->ep);
        else if (dialer->winner != NULL && has_dropped_this_rank(dialer, reply->verdict))
            sa2a_endpoint_peer_dropped(dialer->ep);
        end_attempt(attempt, outcome_of(reply->verdict), 0);
    }
}

static void start_attempt(attempt_t *attempt, uint64_t now_ns)
{
    target_t *target = attempt->target;
    struct sockaddr_storage name;
    socklen_t len = sa2a_tcp_to_sockaddr(&target->address, &name);
    sa2a_engine_hang_up(engine_of(target->dialer), &attempt->watch);
    attempt->started_ns = now_ns;
    attempt->got = 0;
    attempt->watch.fd = socket(name.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (attempt->watch.fd >= 0)
        keep_icmp_errors(attempt, true);
    if (attempt->watch.fd < 0 ||
        (connect(attempt->watch.fd, (struct sockaddr *)&name, len) != 0 && errno != EINPROGRESS) ||
        sa2a_engine_watch(engine_of(target->dialer), &attempt->watch) != SA2A_OK)
        fail_attempt(attempt, errno);
}

/* ---- Rounds ---- */

static void dial(target_t *target)
{
    const sa2a_dialer_t *dialer = target->dialer;
    attempt_t *first = &target->attempts[0], *second = &target->attempts[1];
    uint64_t now_ns = sa2a_engine_now(engine_of(dialer));
    uint64_t age_ns = now_ns - sa2a_max(first->started_ns, second->started_ns);

    /* A peer on this host may stay stopped for any time, and no packet to it is lost. */
    if (first->watch.fd < 0)
        start_attempt(first, now_ns);
    else if (age_ns >= scaled(dialer, LONGEST_PAUSE_NS) &&
             !(sa2a_endpoint_is_watched(dialer->ep) && is_connected(first)))
        start_attempt(second, now_ns);
}

static size_t count_outcomes(const sa2a_dialer_t *dialer, outcome_t outcome)
{
    size_t count = 0;
    for (size_t i = 0; i < dialer->n_targets; i++)
        count += dialer->targets[i].outcome == outcome;
    return count;
}

/* Whether every address has no listener. Bridges and link-local addresses often lead nowhere, so
 * their silence counts only where there are no others. */
static bool finds_no_listener(const sa2a_dialer_t *dialer)
{
    size_t n_likely = 0, n_refusing = 0;
    for (size_t i = 0; i < dialer->n_targets; i++) {
        bool likely = dialer->targets[i].address.kind < SA2A_IP_BRIDGE;
        n_likely += likely;
        n_refusing += likely && dialer->targets[i].outcome == NO_LISTENER;
    }
    return n_likely > 0 ? n_refusing == n_likely
                        : count_outcomes(dialer, NO_LISTENER) == dialer->n_targets;
}

static void give_up(const sa2a_dialer_t *dialer, sa2a_status_t status, const char *reason)
{
    sa2a_error_t error;
    sa2a_endpoint_t *ep = dialer->ep;
    if (sa2a_endpoint_has_failed(ep))
        return;
    sa2a_error_set(&error, status, -1, "rank %d cannot reach rank %d: %s",
                   sa2a_context_rank(sa2a_endpoint_context(ep)), sa2a_endpoint_peer(ep), reason);
    sa2a_dialer_explain(dialer, &error);
    sa2a_endpoint_fail(ep, status, "%s", error.text);
}

static const char *explain_refusal(const sa2a_dialer_t *dialer)
{
    const sa2a_context_t *ctx = sa2a_endpoint_context(dialer->ep);
    bool only_loopback =
        !sa2a_address_may_be_local(sa2a_context_identity(ctx), sa2a_endpoint_address(dialer->ep));
    for (size_t i = 0; i < dialer->n_targets; i++)
        only_loopback &= dialer->targets[i].address.kind >= SA2A_IP_LOOPBACK;
    return only_loopback ? "it is on another host, and offers only loopback addresses"
                         : "it has ended, or is firewalled";
}

/* Fails the endpoint if another round is of no use. The endpoint keeps the deadline of a peer on
 * another host. One on this host has no deadline once the kernel has connected to it. */
static void judge_round(sa2a_dialer_t *dialer)
{
    const sa2a_context_t *ctx = sa2a_endpoint_context(dialer->ep);
    bool connected = false;
    for (size_t i = 0; i < dialer->n_targets; i++)
        connected |= is_connected(&dialer->targets[i].attempts[0]);
    bool exhausted = count_outcomes(dialer, EXHAUSTED) > 0;
    bool refused = exhausted || (!connected && finds_no_listener(dialer));
    dialer->refused_ns = refused ? dialer->refused_ns + dialer->pause_ns : 0;
    dialer->unreached_ns += connected ? 0 : dialer->pause_ns;

    bool ended = (refused && !exhausted) || count_outcomes(dialer, STRANGER) == dialer->n_targets;
    if (dialer->purpose == SA2A_DIAL_AFTER_RESET && ended)
        sa2a_endpoint_peer_gone(dialer->ep);
    else if (dialer->n_targets == 0)
        give_up(dialer, SA2A_ERR_PEER, "they have no network in common");
    else if (count_outcomes(dialer, DENIED_HERE) == dialer->n_targets)
        give_up(dialer, SA2A_ERR_SYSTEM, "the system refused");
    else if (refused && (dialer->refused_ns >= REFUSAL_NS || sa2a_context_is_closing(ctx)))
        give_up(dialer, SA2A_ERR_PEER, exhausted ? "it refuses" : explain_refusal(dialer));
    else if (sa2a_endpoint_is_watched(dialer->ep) &&
             dialer->unreached_ns >= sa2a_context_peer_timeout_ns(ctx))
        sa2a_endpoint_time_out(dialer->ep);
}

static void take_turn(sa2a_task_t *task)
{
    sa2a_dialer_t *dialer = SA2A_CONTAINER_OF(task, sa2a_dialer_t, timer.task);
    if (dialer->next == 0 && dialer->pause_ns > SHORTEST_PAUSE_NS &&
        dialer->purpose != SA2A_DIAL_PROBE)
        judge_round(dialer);
    while (dialer->next < dialer->n_targets) {
        target_t *target = &dialer->targets[dialer->next++];
        dial(target);
        if (target->attempts[0].watch.fd >= 0 && dialer->next < dialer->n_targets) {
            /* However many addresses there are, a round takes no longer than the longest pause. */
            uint64_t share_ns = scaled(dialer, LONGEST_PAUSE_NS) / dialer->n_targets;
            sa2a_engine_start_timer(engine_of(dialer), &dialer->timer,
                                    sa2a_min(STAGGER_NS, share_ns));
            return;
        }
    }
    dialer->next = 0;
    dialer->pause_ns = sa2a_min(2 * dialer->pause_ns, scaled(dialer, LONGEST_PAUSE_NS));
    sa2a_engine_start_timer(engine_of(dialer), &dialer->timer, dialer->pause_ns);
}

sa2a_status_t sa2a_dialer_create(sa2a_endpoint_t *ep, const sa2a_tcp_addresses_t *addresses,
                                 sa2a_dial_t purpose, sa2a_tcp_position_t own,
                                 sa2a_dialed_fn *dialed, void *arg, sa2a_dialer_t **dialer_p)
{
    sa2a_dialer_t *dialer = malloc(sizeof(*dialer) + addresses->count * sizeof(target_t));
    if (dialer == NULL)
        return SA2A_FAIL_NO_MEMORY("a connection");
    *dialer = (sa2a_dialer_t){.ep = ep,
                              .purpose = purpose,
                              .position = own,
                              .dialed = dialed,
                              .arg = arg,
                              .pause_ns = SHORTEST_PAUSE_NS,
                              .n_targets = addresses->count};
    for (size_t i = 0; i < addresses->count; i++) {
        attempt_t idle = {.watch = {-1, read_reply}, .target = &dialer->targets[i]};
        dialer->targets[i] = (target_t){dialer, addresses->items[i], {idle, idle}};
    }
    sa2a_task_init(&dialer->timer.task, take_turn);
    sa2a_engine_schedule(sa2a_context_engine(sa2a_endpoint_context(ep)), &dialer->timer.task);
    *dialer_p = dialer;
    return SA2A_OK;
}

void sa2a_dialer_destroy(sa2a_dialer_t **dialer_p)
{
    if (*dialer_p == NULL)
        return;

    /* The peer may have accepted the hello. */
    const attempt_t *winner = (*dialer_p)->winner;
    if (winner != NULL && winner->watch.fd >= 0)
        sa2a_tcp_give_up(winner->watch.fd);
    hang_up_all_but(*dialer_p, NULL);
    sa2a_task_cancel(&(*dialer_p)->timer.task);
    free(*dialer_p);
    *dialer_p = NULL;
}

bool sa2a_dialer_has_said_hello(const sa2a_dialer_t *dialer)
{
    return dialer->winner != NULL;
}

/* ---- Explaining ---- */

static const char *describe_answer(const target_t *target, char *buffer, size_t size)
{
    static const char *const words[] = {[NO_OUTCOME] = "no reply",
                                        [STRANGER] = "another program answered",
                                        [NOT_KNOWN] = "it lacks this rank's address",
                                        [CROSSED] = "it is dialling too",
                                        [EXHAUSTED] = "it is out of descriptors or memory"};
    if (target->outcome < STRANGER && is_connected(&target->attempts[0]))
        return "connected, then silent";
    return target->failure != 0 ? strerror_r(target->failure, buffer, size)
                                : words[target->outcome];
}

void sa2a_dialer_explain(const sa2a_dialer_t *dialer, sa2a_error_t *error)
{
    static const char remedy[] = "; open the port, or set SA2A_TCP_PORTS or SA2A_TCP_INTERFACES";
    const sa2a_context_t *ctx = sa2a_endpoint_context(dialer->ep);
    size_t room = sizeof(error->text) - sizeof(remedy) - sizeof(" and 99 more in the log");
    size_t n_named = 0;
    sa2a_error_append(error, "%s", dialer->n_targets > 0 ? "; tried" : "");

    /* The error has room for the best few addresses, and the log gets them all. */
    for (size_t i = 0; i < dialer->n_targets; i++) {
        char buffer[64], entry[sizeof(sa2a_tcp_text_t) + sizeof(buffer) + sizeof(" ()")];
        snprintf(entry, sizeof(entry), "%s (%s)", sa2a_tcp_text(&dialer->targets[i].address).text,
                 describe_answer(&dialer->targets[i], buffer, sizeof(buffer)));
        sa2a_log(&sa2a_context_config(ctx)->log,
                 sa2a_context_is_closing(ctx) ? SA2A_LOG_DEBUG : SA2A_LOG_WARN,
                 "rank %d tried rank %d at %s", sa2a_context_rank(ctx),
                 sa2a_endpoint_peer(dialer->ep), entry);
        if (n_named == i && strlen(error->text) + strlen(", ") + strlen(entry) <= room)
            sa2a_error_append(error, "%s %s", n_named++ > 0 ? "," : "", entry);
    }
    if (n_named < dialer->n_targets)
        sa2a_error_append(error, " and %zu more in the log", dialer->n_targets - n_named);
    if (count_outcomes(dialer, DENIED_HERE) + count_outcomes(dialer, NOT_KNOWN) +
            count_outcomes(dialer, EXHAUSTED) ==
        0)
        sa2a_error_append(error, "%s", remedy);
}
