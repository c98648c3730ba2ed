#include "station.h"

#include "draw.h"
#include "heap.h"
#include "report.h"

#include <inttypes.h>
#include <string.h>

static bool poll_events(sa2a_poller_t *poller)
{
    station_t *station = SA2A_CONTAINER_OF(poller, station_t, poller);
    bool worked = false;
    bool stops_short = false;
    for (event_t *event; (event = SA2A_LIST_FIRST(&station->events, event_t, node)) != NULL &&
                         event->due_ns <= world.now_ns;) {
        if (!worked)
            stops_short = one_in(2);
        else if (stops_short && one_in(2))
            break;
        sa2a_list_remove(&event->node);
        event->happen(event->arg);
        worked = true;
    }
    if (worked)
        station->node->idle_steps = 0;
    return worked;
}

static bool arm(sa2a_poller_t *poller)
{
    (void)poller;
    report_failure("the library is going to sleep in a call that must not block");
}

void station_open(node_t *node, sa2a_context_t *ctx)
{
    station_t *station = node->station = HEAP_NEW(station_t, 1);
    *station = (station_t){.node = node,
                           .poller = {.poll = poll_events, .arm = arm},
                           .network = sa2a_transport_base(&network_ops, ctx),
                           .shm = sa2a_transport_base(&shm_ops, ctx)};
    station->network.address = &node->index;
    station->network.address_len = sizeof(node->index);
    station->shm.ring = &ring_ops;
    sa2a_list_init(&station->events);
    sa2a_list_init(&station->routes);
    sa2a_list_init(&station->sending);
    sa2a_list_init(&station->receiving);
    sa2a_list_init(&station->requests);
    sa2a_engine_add_poller(ctx->engine, &station->poller);

    ctx->network = &station->network;
    CHECK(sa2a_context_make_address(ctx) == SA2A_OK, "%s", sa2a_last_error()->text);
    ctx->shm = node->host != 0 ? &station->shm : NULL;
    ctx->address->host = node->host;
    ctx->pool.shareable = false; /* one process needs no descriptor to share a slab */
}

node_t *station_find(const sa2a_address_t *address)
{
    int index;
    memcpy(&index, address->transport_address, sizeof(index));
    return &world.nodes[index];
}

sa2a_status_t station_admit(const node_t *to, const node_t *from, sa2a_endpoint_t **ep_p)
{
    const sa2a_address_t *address = from->address;
    return sa2a_context_admit(to->station->network.ctx, address->rank, address->incarnation, ep_p);
}

uint64_t station_draw_arrival(void)
{
    return world.now_ns + (one_in(2) ? draw(world.latency_ns + 1) : draw_scale(world.latency_ns));
}

void station_post_quietly(node_t *node, uint64_t due_ns, void (*happen)(void *arg), void *arg)
{
    if (node->state == NODE_GONE)
        return;
    sa2a_list_t *events = &node->station->events;
    sa2a_list_t *place = events->prev;
    while (place != events && SA2A_CONTAINER_OF(place, event_t, node)->due_ns > due_ns)
        place = place->prev;
    event_t *event = HEAP_NEW(event_t, 1);
    *event = (event_t){.due_ns = due_ns, .happen = happen, .arg = arg};
    sa2a_list_insert_after(place, &event->node);
}

void station_post(node_t *node, uint64_t due_ns, void (*happen)(void *arg), void *arg)
{
    station_post_quietly(node, due_ns, happen, arg);
    if (node->asleep)
        node->wake_ns = sa2a_min(node->wake_ns, due_ns);
}

uint64_t station_next_event(const node_t *node)
{
    const event_t *event = SA2A_LIST_FIRST(&node->station->events, event_t, node);
    return event != NULL ? event->due_ns : SA2A_NEVER;
}

void station_trace(const char *verb, const node_t *peer, const uint8_t *head)
{
#define NAME(type) [SA2A_RECORD_##type] = #type
    static const char *const names[SA2A_RECORD_TYPES] = {
        NAME(PING),    NAME(PONG),         NAME(OFFER),   NAME(ANSWER),  NAME(DROP),
        NAME(RELEASE), NAME(FRAGMENT),     NAME(ABANDON), NAME(GOODBYE), NAME(FAREWELL),
        NAME(FRAME),   NAME(ATTACHMENT),   NAME(ABORT),   NAME(REFUSE),  NAME(ACK),
        NAME(CREDIT),  NAME(EAGER_CREDIT), NAME(STEP),    NAME(PIPE)};
    if (!report_tracing)
        return;
    sa2a_record_t record;
    memcpy(&record, head, sizeof(record));
    const char *name = names[record.type] != NULL ? names[record.type] : "?";
    report_line("    %s %d: %s seq %" PRIu64 " op %" PRIu64 " round %" PRIu64 " flags %#x count %u",
                verb, peer->rank, name, record.seq, record.op_id, record.round, record.flags,
                record.count);
}
