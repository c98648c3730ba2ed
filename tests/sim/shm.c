/* Connections within a host. Each has one direction: its writer asks, and if accepted writes
 * records to a ring and passes slabs. Either end's hanging up reaches the other, but can be slow,
 * while a record is there to be read as soon as it is written. */
#include "draw.h"
#include "heap.h"
#include "report.h"
#include "station.h"
#include "util/error.h"

#include <string.h>

typedef struct line {
    sa2a_conn_t conn;
    node_t *from, *to;
    sa2a_list_t request_node;
    bool requested;
    bool closed;             /* by the writer */
    sa2a_reach_t reach;      /* the answer */
    uint64_t replied_ns;     /* when the latest reply arrives */
    sa2a_endpoint_t *reader; /* at the far end, from the acceptance until that end hangs up */
    struct line *reverse;    /* the peer's line, once this end has accepted it */
    size_t n_records;
    bool wants_room;
    sa2a_list_t slabs; /* passed, and not yet taken */
} line_t;

typedef struct passed_slab {
    sa2a_list_t node;
    sa2a_slab_t *slab;
} passed_slab_t;

typedef struct slot {
    line_t *line;
    size_t len;
    uint8_t head[];
} slot_t;

static station_t *station_of(sa2a_transport_base_t *transport)
{
    return SA2A_CONTAINER_OF(transport, station_t, shm);
}

static line_t *line_of(sa2a_conn_t *conn)
{
    return SA2A_CONTAINER_OF(conn, line_t, conn);
}

static void report_gone(sa2a_endpoint_t *ep)
{
    sa2a_endpoint_fail(ep, SA2A_ERR_PEER, "rank %d has hung up", ep->peer);
}

/* ---- Replies to the writer ---- */

static void hear_answer(void *arg)
{
    line_t *line = arg;
    if (!line->closed)
        sa2a_endpoint_reached(line->conn.ep, line->reach);
}

static void hear_of_close(void *arg)
{
    line_t *line = arg;
    if (!line->closed)
        sa2a_endpoint_peer_closed(line->conn.ep);
}

static void hear_hang_up(void *arg)
{
    line_t *line = arg;
    if (!line->closed)
        report_gone(line->conn.ep);
}

static void hear_of_room(void *arg)
{
    line_t *line = arg;
    if (!line->closed)
        sa2a_endpoint_wake(line->conn.ep);
}

/* Replies keep their order. */
static void reply(line_t *line, void (*hear)(void *arg))
{
    line->replied_ns = sa2a_max(line->replied_ns, station_draw_arrival());
    station_post(line->from, line->replied_ns, hear, line);
}

/* ---- The end that is asked ---- */

static void accept_request(line_t *line, sa2a_endpoint_t *ep)
{
    bool has_ring = line->from->shares && line->to->shares && !one_in(2 * world.refusal_odds);
    line->reach = has_ring ? SA2A_REACH_RECORDS : SA2A_REACH_WATCH;
    line->reader = ep;
    line_of(ep->shm)->reverse = line;
}

static void consider(line_t *line)
{
    sa2a_endpoint_t *ep;
    sa2a_status_t status = station_admit(line->to, line->from, &ep);
    if (status == SA2A_AGAIN)
        return;
    sa2a_list_remove(&line->request_node);
    if (status == SA2A_OK && ep->shm != NULL && !line->closed && !one_in(4 * world.refusal_odds)) {
        accept_request(line, ep);
        reply(line, hear_answer);
    } else if (status != SA2A_ERR_STATE) {
        reply(line, hear_answer);
    } else {
        reply(line, line->to->state == NODE_CLOSING ? hear_of_close : hear_hang_up);
    }
}

static void hear_request(void *arg)
{
    line_t *line = arg;
    line->requested = true;
    if (!sa2a_list_empty(&line->request_node))
        consider(line);
}

static void hear_writer_hang_up(void *arg)
{
    line_t *line = arg;
    sa2a_list_remove(&line->request_node);
    if (line->reader != NULL)
        report_gone(line->reader);
}

static void read_slot(void *arg)
{
    const slot_t *slot = arg;
    line_t *line = slot->line;
    if (line->reader == NULL)
        return;
    station_trace("from", line->from, slot->head);
    sa2a_endpoint_arrive(line->reader, slot->head, slot->len, 0);
    line->n_records--;
    if (line->wants_room)
        reply(line, hear_of_room);
    line->wants_room = false;
}

static void stop_reading(line_t *line)
{
    SA2A_LIST_FOREACH (passed_slab_t, passed, &line->slabs, node) {
        sa2a_list_remove(&passed->node);
        sa2a_slab_unref(passed->slab);
    }
    line->reader = NULL;
    reply(line, hear_hang_up);
}

/* ---- The transport ---- */

static sa2a_status_t shm_connect(sa2a_transport_base_t *transport, sa2a_endpoint_t *ep,
                                 const sa2a_address_t *address, sa2a_conn_t **conn_p)
{
    node_t *to = station_find(address);
    if (one_in(4 * world.refusal_odds))
        return SA2A_FAIL(SA2A_ERR_SYSTEM, "no socket is left");
    if (to->state == NODE_GONE) {
        report_gone(ep);
        return SA2A_FAIL(SA2A_ERR_PEER, "nobody listens");
    }

    line_t *line = HEAP_NEW(line_t, 1);
    *line = (line_t){.conn = {transport, ep}, .from = station_of(transport)->node, .to = to};
    sa2a_list_init(&line->slabs);
    sa2a_list_append(&to->station->requests, &line->request_node);
    station_post(to, station_draw_arrival(), hear_request, line);
    *conn_p = &line->conn;
    return SA2A_OK;
}

static void shm_disconnect(sa2a_conn_t *conn)
{
    line_t *line = line_of(conn);
    line->closed = true;
    station_post(line->to, station_draw_arrival(), hear_writer_hang_up, line);
    if (line->reverse != NULL)
        stop_reading(line->reverse);
}

static void hear_doorbell(void *arg)
{
    (void)arg;
}

static bool shm_has_room(sa2a_conn_t *conn)
{
    line_t *line = line_of(conn);
    if (line->n_records < world.ring_slots)
        return true;
    if (!line->wants_room) {
        report_count(COUNT_FULL_RINGS);
        station_post(line->to, world.now_ns, hear_doorbell, NULL);
    }
    line->wants_room = true;
    return false;
}

static bool shm_post(sa2a_conn_t *conn, const sa2a_record_t *record, const void *rest,
                     size_t rest_len)
{
    line_t *line = line_of(conn);
    CHECK(!line->closed && line->reach == SA2A_REACH_RECORDS &&
              line->n_records < world.ring_slots && rest_len <= SA2A_RING_INLINE_MAX,
          "the library writes what a ring cannot take");
    if (rest_len > SA2A_INLINE_MAX && one_in(3))
        return false;
    slot_t *slot = heap_scratch(sizeof(*slot) + sizeof(*record) + rest_len);
    *slot = (slot_t){line, sizeof(*record) + rest_len};
    memcpy(slot->head, record, sizeof(*record));
    if (rest_len > 0)
        memcpy(slot->head + sizeof(*record), rest, rest_len);
    station_trace("to", line->to, slot->head);
    line->n_records++;
    (sa2a_record_is_urgent(record) ? station_post : station_post_quietly)(line->to, world.now_ns,
                                                                          read_slot, slot);
    return true;
}

static sa2a_status_t refuse_mapping(void)
{
    report_count(COUNT_NOT_MAPPED);
    return SA2A_FAIL(SA2A_ERR_SYSTEM, "no descriptor is left");
}

static sa2a_status_t shm_export_slab(sa2a_conn_t *conn, const sa2a_slab_t *slab)
{
    line_t *line = line_of(conn);
    if (line->reader == NULL || one_in(world.refusal_odds))
        return refuse_mapping();
    passed_slab_t *passed = HEAP_NEW(passed_slab_t, 1);
    passed->slab = sa2a_pool_find(slab->pool, slab->id);
    passed->slab->refs++;
    sa2a_list_append(&line->slabs, &passed->node);
    return SA2A_OK;
}

static sa2a_status_t shm_import_slab(sa2a_conn_t *conn, uint32_t id, size_t size,
                                     sa2a_slab_t **slab_p)
{
    line_t *reverse = line_of(conn)->reverse;
    CHECK(reverse != NULL, "a slab is offered on a line that was never accepted");
    SA2A_LIST_FOREACH (passed_slab_t, passed, &reverse->slabs, node) {
        if (passed->slab->id != id || passed->slab->size != size)
            continue;
        if (one_in(world.refusal_odds))
            return refuse_mapping();
        report_count(COUNT_MAPPED);
        sa2a_list_remove(&passed->node);
        *slab_p = passed->slab;
        return SA2A_OK;
    }
    report_failure("slab %u is offered, but was never passed", id);
}

static void shm_readmit(sa2a_transport_base_t *transport)
{
    SA2A_LIST_FOREACH (line_t, line, &station_of(transport)->requests, request_node) {
        if (line->requested)
            consider(line);
    }
}

static void shm_destroy(sa2a_transport_base_t *transport)
{
    station_t *station = station_of(transport);
    SA2A_LIST_FOREACH (line_t, line, &station->requests, request_node) {
        sa2a_list_remove(&line->request_node);
        reply(line, station->node->state == NODE_CLOSING ? hear_of_close : hear_hang_up);
    }
}

const sa2a_transport_ops_t shm_ops = {.name = "simulated shm",
                                      .connect = shm_connect,
                                      .disconnect = shm_disconnect,
                                      .export_slab = shm_export_slab,
                                      .import_slab = shm_import_slab,
                                      .destroy = shm_destroy};
const sa2a_ring_ops_t ring_ops = {
    .has_room = shm_has_room, .post = shm_post, .readmit = shm_readmit};
