#include "verbs/host.h"

#include "support/pattern.h"

host_t hosts[RIG_ENDS];

static rig_memory_t inboxes[RIG_ENDS][RIG_ENDS], outboxes[RIG_ENDS][RIG_ENDS];

static uint32_t message_len(unsigned number)
{
    /* The step is odd, so every length comes up. */
    return 1 + (SA2A_CORE_SLOT_BYTES - 1 + number * 37) % SA2A_CORE_SLOT_BYTES;
}

void host_submit(int end, sa2a_core_command_t command)
{
    CHECK(sa2a_rings_room(rig_rings(end)) > 0);
    hosts[end].conns[command.conn].n_submitted += command.op < SA2A_CORE_OPEN;
    sa2a_rings_submit(rig_rings(end), &command);
}

bool host_has_room(int end, int conn)
{
    const host_conn_t *view = &hosts[end].conns[conn];
    return view->n_submitted - view->n_done < SA2A_CORE_BACKLOG;
}

void host_send(int end, int conn)
{
    unsigned number = hosts[end].conns[conn].n_sent++;
    size_t offset = (size_t)(number % SA2A_CORE_BACKLOG) * SA2A_CORE_SLOT_BYTES;
    sa2a_core_command_t send = {.op = SA2A_CORE_SEND,
                                .conn = (uint16_t)conn,
                                .len = message_len(number),
                                .local = outboxes[end][conn].local};
    send.local.address += offset;
    pattern_fill(outboxes[end][conn].bytes + offset, send.len, pattern_seed(end, conn, number));
    host_submit(end, send);
}

static void receive(int end, const sa2a_core_event_t *event)
{
    unsigned number = hosts[end].conns[event->conn].n_received++;
    const uint8_t *slot = inboxes[end][event->value / SA2A_CORE_WINDOW].bytes +
                          (size_t)(event->value % SA2A_CORE_WINDOW) * SA2A_CORE_SLOT_BYTES;
    CHECK_EQ(event->extra, message_len(number));
    CHECK_EQ(pattern_match(slot, event->extra, pattern_seed((int)event->conn, end, number)),
             event->extra);
    host_submit(end, (sa2a_core_command_t){.op = SA2A_CORE_RELEASE,
                                           .conn = (uint16_t)event->conn,
                                           .operand = event->value});
}

static void take_event(int end)
{
    sa2a_core_event_t event = sa2a_rings_take(rig_rings(end));
    host_conn_t *view = &hosts[end].conns[event.conn];
    CHECK(!view->closed && (view->n_failures == 0 || event.type == SA2A_CORE_CLOSED));
    view->opened |= event.type == SA2A_CORE_OPENED;
    view->closed = event.type == SA2A_CORE_CLOSED;
    if (event.type == SA2A_CORE_RECEIVED) {
        receive(end, &event);
    } else if (event.type == SA2A_CORE_DONE) {
        view->n_done += event.value;
        CHECK_LE(view->n_done, view->n_submitted);
    } else if (event.type == SA2A_CORE_FAILED) {
        view->n_failures++;
        view->failure = event;
    }
}

void host_pass(void)
{
    for (int end = 0; end < RIG_ENDS; end++) {
        const host_t *host = &hosts[end];
        sa2a_core_step(rig_core(end), rig_rings(end),
                       host->budget != 0 ? host->budget : SA2A_CORE_RING_ENTRIES);
        CHECK_LE(sa2a_rings_events(rig_rings(end)), SA2A_CORE_RING_ENTRIES);
        while (!host->rx_paused && sa2a_rings_events(rig_rings(end)) > 0)
            take_event(end);
    }
    rig_run();
}

static void open_end(int end, int conn)
{
    if (inboxes[end][conn].bytes == NULL) {
        inboxes[end][conn] = rig_alloc(SA2A_CORE_WINDOW * SA2A_CORE_SLOT_BYTES);
        outboxes[end][conn] = rig_alloc(SA2A_CORE_BACKLOG * SA2A_CORE_SLOT_BYTES);
    }
    hosts[end].conns[conn] = (host_conn_t){0};
    host_submit(end, (sa2a_core_command_t){.op = SA2A_CORE_OPEN,
                                           .conn = (uint16_t)conn,
                                           .local = inboxes[end][conn].local});
}

void host_connect(int a, int b)
{
    rig_connect(a, b);
    open_end(a, b);
    open_end(b, a);
    HOST_AWAIT(hosts[a].conns[b].opened && hosts[b].conns[a].opened);
}

void host_stream(int end, int conn, unsigned count)
{
    while (hosts[end].conns[conn].n_sent < count) {
        HOST_AWAIT(host_has_room(end, conn));
        host_send(end, conn);
    }
    HOST_AWAIT(hosts[conn].conns[end].n_received == count &&
               hosts[end].conns[conn].n_done == hosts[end].conns[conn].n_submitted);
}
