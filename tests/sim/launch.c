#include "launch.h"

#include "api/handles.h"
#include "comm/transport.h"
#include "draw.h"
#include "heap.h"
#include "node.h"
#include "oracle.h"
#include "report.h"
#include "station.h"

#include <inttypes.h>

static void log_line(void *arg, sa2a_log_level_t level, const char *line)
{
    (void)arg;
    (void)level;
    report_line("  log: %s", line);
}

/* The engine is entered. The settings are not read from the environment, which no seed records. */
static void create_comm(node_t *node, sa2a_engine_t *engine)
{
    TRACE("rank %d starts on host %" PRIu64 " with a limit of %" PRIu64, node->rank, node->host,
          node->memory_limit);

    /* Most ranks never fade, since a timer that keeps firing would hide a lost wake-up. */
    uint32_t idle_trim_ms = one_in(4) ? 1 + (uint32_t)draw(world.peer_timeout_ms / 8) : INT32_MAX;
    sa2a_config_t config = {.params = {.rank = node->rank,
                                       .n_ranks = world.n_ranks,
                                       .share = node->shares ? SA2A_ON : SA2A_OFF,
                                       .peer_timeout_ms = world.peer_timeout_ms,
                                       .memory_limit = node->memory_limit},
                            .verbs = {"auto", "auto", "auto", "auto"},
                            .tcp = {"auto", "auto"},
                            .idle_trim_ms = idle_trim_ms,
                            .log = {report_tracing ? log_line : NULL, NULL, SA2A_LOG_DEBUG}};
    oracle_check_call(node, sa2a_comm_new(engine, &config, world.loopback, &node->comm));
    node->wake_ns = world.now_ns;
    node->state = NODE_OPEN;
}

static sa2a_engine_t *enter_new_engine(void)
{
    sa2a_engine_t *engine;
    CHECK(sa2a_engine_create(1, &engine) == SA2A_OK, "%s", sa2a_last_error()->text);
    engine->virtual_now_ns = &world.now_ns;
    sa2a_engine_enter(engine);
    return engine;
}

/* From here on, the engine lives as long as its communicators. */
static void leave_new_engine(sa2a_engine_t *engine)
{
    engine->refs--;
    sa2a_engine_leave(engine);
}

void launch_node(node_t *node)
{
    sa2a_engine_t *engine = enter_new_engine();
    create_comm(node, engine);
    station_open(node, node->comm->ctx);
    leave_new_engine(engine);

    /* Peers may set the address after its owner has gone. */
    const void *address;
    oracle_check_call(node, sa2a_comm_address(node->comm, &address, &node->address_len));
    node->address = memcpy(heap_scratch(node->address_len), address, node->address_len);
    if (world.n_ranks <= MAX_RANKS)
        node->strangers = (ALL_RANKS >> (MAX_RANKS - world.n_ranks)) & ~RANK_BIT(node->rank);
    node->introduction_ns += world.now_ns;
    if (node == world.replacement) {
        node->knows_replacement = true;
        oracle_excuse_node(world.victim, SA2A_ERR_CANCELLED, RANK_BIT(node->rank));
        node_discard(node, 0, LATE_LANE - 1);
    }
}

static void launch_loopback_group(void)
{
    sa2a_engine_t *engine = enter_new_engine();
    sa2a_loopback_group_t *group = NULL;
    for (node_t *node = world.nodes; node < world.nodes + world.n_ranks; node++) {
        create_comm(node, engine);
        sa2a_context_t *ctx = node->comm->ctx;
        oracle_check_call(node, sa2a_loopback_attach(ctx, &group, &ctx->network));
    }
    leave_new_engine(engine);
}

void launch_job(void)
{
    if (world.loopback) {
        launch_loopback_group();
        return;
    }
    for (int rank = 0; rank < world.n_ranks; rank++)
        launch_node(&world.nodes[rank]);
}
