/* The TCP stream's decoder, over a socket pair. Some valid packets come first, and must be decoded
 * exactly however they are split. Arbitrary bytes follow.
 *
 * The input is: the lengths of the writes (2 each, of 8, used in turn), the number of valid packets
 * (1), the length of each one's body (2), and the arbitrary bytes. */
#include "comm/tcp/stream.h"
#include "fuzz.h"
#include "impostor.h"

#include <sys/socket.h>
#include <unistd.h>

enum { TARGET, PEER, N_RANKS };

enum { N_SPLITS = 8, MAX_PACKETS = 8, MAX_NOISE = 4096 };

typedef struct script {
    size_t n_packets, n_received;
    size_t lens[MAX_PACKETS];
    size_t len;
    uint8_t bytes[MAX_PACKETS * (UINT16_MAX + 2 * SA2A_HEAD_MAX) + MAX_NOISE];
} script_t;

static uint8_t body_byte(size_t packet, size_t offset)
{
    return (uint8_t)(packet + offset % 251);
}

static void append(script_t *script, const void *bytes, size_t len)
{
    memcpy(script->bytes + script->len, bytes, len);
    script->len += len;
}

static void append_packet(script_t *script, size_t len)
{
    size_t index = script->n_packets++;
    bool carried = len > SA2A_INLINE_MAX;
    sa2a_record_t record = {.version = SA2A_WIRE_VERSION,
                            .type = SA2A_RECORD_FRAME,
                            .flags = carried ? SA2A_FLAG_CARRIED : 0,
                            .seq = sa2a_counter_origin + index,
                            .ordinal = index};
    sa2a_span_t span = {.len = len};
    sa2a_stream_prefix_t prefix = {.head_len =
                                       (uint16_t)(sizeof(record) + (carried ? sizeof(span) : len)),
                                   .payload_len = carried ? (uint32_t)len : 0};
    append(script, &prefix, sizeof(prefix));
    append(script, &record, sizeof(record));
    append(script, &span, carried ? sizeof(span) : 0);
    for (size_t i = 0; i < len; i++)
        script->bytes[script->len++] = body_byte(index, i);
    script->lens[index] = len;
}

static const char *receive(void *arg, sa2a_endpoint_t *ep, const sa2a_record_t *record,
                           const sa2a_body_t *body)
{
    (void)ep;
    script_t *script = arg;
    size_t index = script->n_received++;
    if (index >= script->n_packets)
        return NULL;
    REQUIRE(record->ordinal == index && body->len == script->lens[index]);
    for (size_t i = 0; i < body->len; i++)
        REQUIRE(body->data[i] == body_byte(index, i));
    return NULL;
}

static bool has_room(void *arg, size_t len)
{
    (void)arg;
    return len <= UINT16_MAX;
}

static void feed(const script_t *script, const uint16_t *splits, sa2a_endpoint_t *ep)
{
    int fds[2];
    sa2a_tcp_stream_t stream;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds) == 0);
    sa2a_stream_init(&stream, ep);
    stream.fd = fds[0];

    /* The writes grow after a while, or a long body in single bytes would take most of the time. */
    sa2a_io_t result = SA2A_IO_BLOCKED;
    for (size_t sent = 0, turn = 0; sent < script->len && result != SA2A_IO_FAILED; turn++) {
        size_t len = sa2a_min(splits[turn % N_SPLITS] + 1 + turn / 64, script->len - sent);
        ssize_t written = write(fds[1], script->bytes + sent, len);
        REQUIRE(written > 0);
        sent += (size_t)written;
        do
            result = sa2a_stream_read(&stream, turn % 2 == 0 ? 1 : SA2A_MIB);
        while (result == SA2A_IO_DONE || result == SA2A_IO_MORE);
    }
    REQUIRE(result != SA2A_IO_FAILED || sa2a_endpoint_has_failed(ep));
    REQUIRE(script->n_received >= script->n_packets);
    sa2a_stream_close(&stream);
    close(fds[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static script_t script;
    input_t input = {data, size};
    uint16_t splits[N_SPLITS];
    input_read(&input, splits, sizeof(splits));
    script.n_packets = script.n_received = script.len = 0;
    for (size_t n = input_u8(&input) % (MAX_PACKETS + 1); n > 0; n--)
        append_packet(&script, input_u16(&input));
    size_t n_noise = sa2a_min(input.size, MAX_NOISE);
    input_read(&input, script.bytes + script.len, n_noise);
    script.len += n_noise;

    sa2a_comm_t *comms[N_RANKS];
    impostor_t impostor;
    sa2a_comm_params_t params = {.struct_size = sizeof(params), .progress = SA2A_PROGRESS_CALLER};
    REQUIRE(sa2a_comm_create_loopback(&params, N_RANKS, comms) == SA2A_OK);
    REQUIRE(sa2a_comm_close(comms[PEER], 0) == SA2A_OK);
    impostor_attach(&impostor, comms[TARGET], PEER, input);

    sa2a_context_t *ctx = comms[TARGET]->ctx;
    sa2a_sink_t genuine = ctx->sink;
    sa2a_engine_enter(ctx->engine);
    ctx->sink = (sa2a_sink_t){.receive = receive, .has_room = has_room, .arg = &script};
    feed(&script, splits, impostor.conn.ep);
    REQUIRE(n_noise > 0 || impostor.conn.ep->state == SA2A_EP_OPEN);
    ctx->sink = genuine;
    sa2a_engine_leave(ctx->engine);
    sa2a_comm_close(comms[TARGET], 0);
    return 0;
}
