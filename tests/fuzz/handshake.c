/* Both sides of the TCP handshake, on a real communicator. The fuzzer plays the other side.
 *
 * The input is: the side (1), the length of each write (1), and bytes to send. Where a true rank
 * would send the handshake, those are XORed with it, so zeroes stand for a correct one. */
#include "comm/tcp/handshake.h"
#include "api/handles.h"
#include "comm/link/link.h"
#include "fuzz.h"

#include <netinet/tcp.h>
#include <unistd.h>

enum { TARGET, PEER, N_RANKS };

/* A listener says the most: a greeting and a verdict. */
enum { MESSAGE_BYTES = 2 * sizeof(sa2a_tcp_reply_t), MAX_BYTES = 1024 };

typedef struct scene {
    sa2a_comm_t *comm;
    uint64_t peer_incarnation;
    sa2a_secret_t peer_secret;
    sa2a_tcp_address_t peer_tcp;
    int listener; /* at `peer_tcp` */

    size_t step, n_sent, n_heard;
    uint8_t noise[MAX_BYTES], heard[MESSAGE_BYTES];
} scene_t;

static void progress(sa2a_comm_t *comm)
{
    sa2a_engine_enter(comm->engine);
    sa2a_engine_catch_up(comm->engine);
    sa2a_engine_leave(comm->engine);
}

static void set_up(scene_t *scene)
{
    sa2a_setting_t settings[] = {{"SA2A_TCP_INTERFACES", "127.0.0.1"}, {"SA2A_TCP_PORTS", "auto"}};
    sa2a_comm_params_t params = {.struct_size = sizeof(params),
                                 .bootstrap = SA2A_BOOTSTRAP_MANUAL,
                                 .n_ranks = N_RANKS,
                                 .transport = SA2A_TRANSPORT_TCP,
                                 .progress = SA2A_PROGRESS_CALLER,
                                 .log_level = SA2A_LOG_ERROR,
                                 .settings = settings,
                                 .n_settings = SA2A_COUNT_OF(settings)};
    REQUIRE(sa2a_comm_create(&params, &scene->comm) == SA2A_OK);

    /* The peer is at a Unix socket, which leaves no port lingering after each input. */
    struct sockaddr_storage name;
    scene->peer_tcp = (sa2a_tcp_address_t){.token = 7, .kind = SA2A_IP_NONE};
    REQUIRE(sa2a_random(&scene->peer_tcp.ip, sizeof(scene->peer_tcp.ip)) == SA2A_OK);
    socklen_t len = sa2a_tcp_to_sockaddr(&scene->peer_tcp, &name);
    scene->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
    REQUIRE(bind(scene->listener, (struct sockaddr *)&name, len) == 0);
    REQUIRE(listen(scene->listener, SOMAXCONN) == 0);

    sa2a_address_t peer;
    params.rank = PEER;
    REQUIRE(sa2a_address_init(&peer, &params) == SA2A_OK);
    peer.transport = SA2A_TRANSPORT_TCP;
    peer.tcp_len = sizeof(scene->peer_tcp);
    scene->peer_incarnation = peer.incarnation;
    scene->peer_secret = peer.secret;
    uint8_t address[sizeof(peer) + sizeof(scene->peer_tcp)];
    memcpy(address, &peer, sizeof(peer));
    memcpy(address + sizeof(peer), &scene->peer_tcp, sizeof(scene->peer_tcp));
    REQUIRE(sa2a_comm_set_peer(scene->comm, PEER, address, sizeof(address)) == SA2A_OK);
}

/* Sends the noise over `truth`, and listens until the target hangs up. */
static void converse(scene_t *scene, int fd, const void *truth, size_t len)
{
    uint8_t bytes[MAX_BYTES] = {0};
    memcpy(bytes, truth, len);
    for (size_t i = 0; i < MAX_BYTES; i++)
        bytes[i] ^= scene->noise[i];
    for (size_t sent = 0; sent < scene->n_sent; sent += scene->step) {
        send(fd, bytes + sent, sa2a_min(scene->step, scene->n_sent - sent), MSG_NOSIGNAL);
        progress(scene->comm);
    }
    shutdown(fd, SHUT_WR);

    for (ssize_t got = -1; got != 0;) {
        progress(scene->comm);
        got = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
        if (got < 0 && errno != EAGAIN)
            break;
        for (ssize_t i = 0; i < got && scene->n_heard < MESSAGE_BYTES; i++)
            scene->heard[scene->n_heard++] = bytes[i];
    }
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(fd);
}

/* Whether that part of the handshake was sent, and unchanged. */
static bool was_true(const scene_t *scene, size_t offset, size_t len)
{
    static const uint8_t zeroes[MESSAGE_BYTES];
    return scene->n_sent >= offset + len && memcmp(scene->noise + offset, zeroes, len) == 0;
}

static void call_the_listener(scene_t *scene)
{
    const sa2a_address_t *target = scene->comm->ctx->address;
    const sa2a_tcp_address_t *tcp = (const void *)sa2a_address_tcp(target);
    struct sockaddr_storage name;
    socklen_t len = sa2a_tcp_to_sockaddr(tcp, &name);
    int fd = socket(name.ss_family, SOCK_STREAM, 0);
    REQUIRE(connect(fd, (struct sockaddr *)&name, len) == 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    sa2a_tcp_hello_t hello = {SA2A_TCP_MAGIC, PEER, scene->peer_incarnation, target->secret};
    converse(scene, fd, &hello, sizeof(hello));

    /* Only a caller with the secret gets a verdict, and only the true peer is accepted. */
    sa2a_tcp_reply_t replies[2];
    memcpy(replies, scene->heard, sizeof(replies));
    bool has_secret = scene->n_sent >= sizeof(hello) && was_true(scene, 0, sizeof(uint32_t)) &&
                      was_true(scene, offsetof(sa2a_tcp_hello_t, secret), sizeof(sa2a_secret_t));
    REQUIRE(scene->n_heard == (has_secret ? 2 : 1) * sizeof(*replies));
    REQUIRE((replies[1].verdict == SA2A_TCP_ACCEPTED) ==
            (has_secret && was_true(scene, 0, offsetof(sa2a_tcp_hello_t, position))));
    REQUIRE(has_secret || sa2a_context_find(scene->comm->ctx, PEER) == NULL);
}

static void answer_the_dialer(scene_t *scene)
{
    sa2a_endpoint_t *ep;
    sa2a_engine_enter(scene->comm->engine);
    REQUIRE(sa2a_context_endpoint(scene->comm->ctx, PEER, &ep) == SA2A_OK);
    sa2a_engine_leave(scene->comm->engine);
    int fd;
    while ((fd = accept(scene->listener, NULL, NULL)) < 0)
        progress(scene->comm);
    sa2a_tcp_reply_t reply = {SA2A_TCP_MAGIC, SA2A_TCP_ACCEPTED, scene->peer_tcp.token};
    converse(scene, fd, (sa2a_tcp_reply_t[]){reply, reply}, MESSAGE_BYTES);

    /* Only the true greeting is answered with the secret, or can fail the endpoint. */
    sa2a_tcp_hello_t hello;
    memcpy(&hello, scene->heard, sizeof(hello));
    if (scene->n_sent >= sizeof(reply) && was_true(scene, 0, offsetof(sa2a_tcp_reply_t, position)))
        REQUIRE(sa2a_secret_equal(&hello.secret, &scene->peer_secret));
    else
        REQUIRE(scene->n_heard == 0 && ep->state == SA2A_EP_OPEN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input_t input = {data, size};
    bool dials = input_u8(&input) & 1;
    scene_t scene = {.step = 1 + (size_t)input_u8(&input)};
    scene.n_sent = sa2a_min(input.size, MAX_BYTES);
    input_read(&input, scene.noise, MAX_BYTES);

    set_up(&scene);
    if (dials)
        answer_the_dialer(&scene);
    else
        call_the_listener(&scene);
    sa2a_comm_close(scene.comm, 0);
    close(scene.listener);
    return 0;
}
