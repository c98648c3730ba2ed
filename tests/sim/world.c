/* The scheduler: one step of one node at a time, in the order of the virtual clock. */
#include "world.h"

#include "draw.h"
#include "heap.h"
#include "launch.h"
#include "node.h"
#include "oracle.h"
#include "reader.h"
#include "report.h"
#include "scenario.h"

/* How many heartbeat deadlines may pass, one after another, while no user gets anywhere. */
enum { PATIENCE = 6 };

/* Far more than the largest job needs. */
#define MAX_STEPS UINT64_C(5000000)

world_t world;

/* The node whose turn is next, or NULL if all are gone. */
static node_t *next_node(void)
{
    node_t *next = NULL;
    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
        bool active = node->state == NODE_OPEN || node->state == NODE_CLOSING;
        if (active && (next == NULL || node->wake_ns < next->wake_ns))
            next = node;
    }
    return next;
}

/* A survivor that opened an old round after the replacement would wait for the wrong process. */
static bool replacement_is_due(void)
{
    if (world.victim == NULL || world.victim->state != NODE_GONE ||
        world.replacement->state != NODE_UNBORN)
        return false;
    for (const node_t *node = world.nodes; node < world.replacement; node++) {
        for (size_t i = 0; i < node->n_parts; i++) {
            const part_t *part = node->parts[i];
            if (part->state == PART_WAITING && part->round->lane != LATE_LANE)
                return false;
        }
    }
    return true;
}

void world_wake_all(void)
{
    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
        if (node->asleep) {
            node->wake_ns = sa2a_min(node->wake_ns, world.now_ns + node->pace_ns);
            node->idle_steps = 0;
        }
    }
}

void world_run(uint64_t seed)
{
    report_begin(seed);
    draw_restart(seed);
    world = (world_t){.n_ranks = 0};
    scenario_draw();
    launch_job();

    uint64_t patience_ns = PATIENCE * SA2A_NS_PER_MS * world.peer_timeout_ms;
    uint64_t n_steps = 0;
    for (node_t *node; (node = next_node()) != NULL;) {
        if (node->wake_ns > world.advanced_ns + patience_ns || ++n_steps > MAX_STEPS)
            oracle_report_hang();
        world.now_ns = sa2a_max(world.now_ns, node->wake_ns);
        world.running = node;
        node_step(node);
        world.running = NULL;
        if (replacement_is_due()) {
            launch_node(world.replacement);
            world_wake_all();
        }
    }

    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++)
        reader_release_all(node);
    heap_end_run();
}
