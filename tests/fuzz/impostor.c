#include "impostor.h"

#define SLAB_MAX (4 * SA2A_KIB)

/* The bits of a packet's first byte. */
enum {
    RAW = 1 << 0,        /* the head is given byte for byte */
    LANDS_LATE = 1 << 1, /* the payload comes with the next one's */
    LOST = 1 << 2,       /* the payload held back so far never comes */
    OVERTAKES = 1 << 3,  /* it has the number after the next */
    OVERTAKEN = 1 << 4   /* it has the number that such a one left out */
};

typedef struct head {
    uint8_t bytes[SA2A_HEAD_MAX + SA2A_CHUNK_HEADER];
    size_t len;
    size_t payload_len;
} head_t;

static impostor_t *impostor_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, impostor_t, transport);
}

static void finish_receive(impostor_t *impostor, const char *failure)
{
    sa2a_recv_t *receive = impostor->receive;
    if (receive == NULL)
        return;
    if (receive->place != NULL && failure == NULL)
        memcpy(receive->place, impostor->payload, impostor->payload_len);
    free(impostor->payload);
    impostor->receive = NULL;
    sa2a_endpoint_received(receive, failure);
}

static sa2a_status_t impostor_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                      const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    impostor_t *impostor = impostor_of(transport);
    if (ep->peer != impostor->rank)
        return impostor->genuine->ops->connect(impostor->genuine, ep, address, conn_p);
    impostor->conn = (sa2a_conn_t){transport, ep};
    *conn_p = &impostor->conn;
    return SA2A_OK;
}

static void impostor_disconnect(sa2a_conn_t *conn)
{
    conn->transport = NULL;
}

static sa2a_send_result_t swallow(sa2a_conn_t *conn, sa2a_packet_t *packet)
{
    /* Whatever it has been told, the library itself says only what is well formed. */
    (void)conn;
    sa2a_head_t head;
    REQUIRE(sa2a_head_decode(packet->head, packet->head_len, packet->payload_len, &head) == NULL);
    return SA2A_SEND_DONE;
}

static sa2a_status_t accept_slab(sa2a_conn_t *conn, const sa2a_slab_t *slab)
{
    (void)conn;
    (void)slab;
    return SA2A_OK;
}

static void destroy_slab(sa2a_slab_t *slab)
{
    free(slab->base);
    free(slab);
}

static sa2a_status_t make_slab(sa2a_conn_t *conn, uint32_t id, size_t size, sa2a_slab_t **slab_p)
{
    if (size == 0 || size > SLAB_MAX)
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "slab %u is not of %zu bytes", id, size);
    input_t bytes = impostor_of(conn->transport)->slab_bytes;
    sa2a_slab_t *slab = malloc(sizeof(*slab));
    REQUIRE(slab != NULL);
    *slab = (sa2a_slab_t){.base = input_isolate(&bytes, size),
                          .size = size,
                          .refs = 1,
                          .fd = -1,
                          .destroy = destroy_slab};
    *slab_p = slab;
    return SA2A_OK;
}

static void impostor_destroy(sa2a_transport_base_t *transport)
{
    impostor_t *impostor = impostor_of(transport);
    finish_receive(impostor, "closed");
    impostor->genuine->ops->destroy(impostor->genuine);
}

static const sa2a_transport_ops_t impostor_ops = {.name = "impostor",
                                                  .connect = impostor_connect,
                                                  .disconnect = impostor_disconnect,
                                                  .send = swallow,
                                                  .export_slab = accept_slab,
                                                  .import_slab = make_slab,
                                                  .destroy = impostor_destroy};

void impostor_attach(impostor_t *impostor, sa2a_comm_t *comm, int rank, input_t slab_bytes)
{
    sa2a_context_t *ctx = comm->ctx;
    *impostor = (impostor_t){.transport = sa2a_transport_base(&impostor_ops, ctx),
                             .genuine = ctx->network,
                             .rank = rank,
                             .slab_bytes = slab_bytes};
    sa2a_endpoint_t *ep;
    sa2a_engine_enter(comm->engine);
    ctx->network = &impostor->transport;
    REQUIRE(sa2a_context_endpoint(ctx, rank, &ep) == SA2A_OK);
    sa2a_engine_leave(comm->engine);
}

static void read_raw_head(input_t *input, head_t *head)
{
    head->len = input_u16(input) % (sizeof(head->bytes) + 1);
    head->payload_len = input_u8(input);
    input_read(input, head->bytes, head->len);
}

static uint64_t number(impostor_t *impostor, uint8_t type, uint8_t manner)
{
    if (type <= SA2A_RECORD_PONG)
        return 0;
    uint64_t seq = impostor->next_seq++;
    return seq + (manner & OVERTAKES ? 1 : 0) - (manner & OVERTAKEN ? 1 : 0);
}

/* Raw heads seldom get past the version and the sequence number. This form has those right, and
 * narrow fields, so that mutations reach the states that lie behind them. */
static void read_plausible_head(impostor_t *impostor, input_t *input, uint8_t manner, head_t *head)
{
    sa2a_record_t record = {.version = SA2A_WIRE_VERSION};
    record.type = input_u8(input) % SA2A_RECORD_TYPES;
    record.flags = input_u16(input) ^ 3U << SA2A_FLAG_ALIGNMENT_SHIFT; /* 0 means 8 bytes */
    record.count = input_u8(input);
    record.seq = number(impostor, record.type, manner);
    record.op_id = input_u8(input) % 8;
    record.round = input_u8(input) % 4;
    record.ordinal = input_u16(input);
    memcpy(head->bytes, &record, sizeof(record));

    uint8_t *rest = head->bytes + sizeof(record);
    size_t len = input_u8(input);
    if ((record.flags & (SA2A_FLAG_SHARED | SA2A_FLAG_CARRIED)) == 0) {
        input_read(input, rest, len);
        head->len = sizeof(record) + len;
        return;
    }
    sa2a_span_t span = {.len = len, .offset = input_u8(input)};
    span.slab = span.token = input_u8(input) % 4;
    memcpy(rest, &span, sizeof(span));
    head->len = sizeof(record) + sizeof(span);
    head->payload_len = record.flags & SA2A_FLAG_CARRIED ? input_u8(input) : 0;
}

static void deliver(impostor_t *impostor, const head_t *head, input_t *input, uint8_t manner)
{
    uint8_t *bytes = input_isolate(&(input_t){head->bytes, head->len}, head->len);
    sa2a_recv_t *receive =
        sa2a_endpoint_arrive(impostor->conn.ep, bytes, head->len, head->payload_len);
    free(bytes);

    finish_receive(impostor, manner & LOST ? "lost" : NULL);
    if (receive == NULL)
        return;
    impostor->receive = receive;
    impostor->payload = input_isolate(input, head->payload_len);
    impostor->payload_len = head->payload_len;
    if ((manner & LANDS_LATE) == 0)
        finish_receive(impostor, NULL);
}

void impostor_send(impostor_t *impostor, input_t *input)
{
    head_t head = {.payload_len = 0};
    uint8_t manner = input_u8(input);
    if (manner & RAW)
        read_raw_head(input, &head);
    else
        read_plausible_head(impostor, input, manner, &head);

    const sa2a_endpoint_t *ep = impostor->conn.ep;
    sa2a_head_t decoded;
    bool must_fail = ep->state == SA2A_EP_OPEN &&
                     sa2a_head_decode(head.bytes, head.len, head.payload_len, &decoded) != NULL;
    sa2a_engine_enter(ep->ctx->engine);
    deliver(impostor, &head, input, manner);
    sa2a_engine_leave(ep->ctx->engine);
    if (must_fail)
        REQUIRE(ep->state == SA2A_EP_CLOSED && ep->error.status == SA2A_ERR_PROTOCOL &&
                ep->error.peer == impostor->rank);
}
