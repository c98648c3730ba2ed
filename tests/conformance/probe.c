#include "conformance/probe.h"

#include "api/handles.h"

#include <sys/mman.h>

enum { MISALIGNMENT = 3 };

typedef struct outside {
    sa2a_block_t block;
    probe_t *probe;
} outside_t;

static probe_t probes[WORLD_MAX_RANKS];

static const char *receive(void *arg, sa2a_endpoint_t *ep, const sa2a_record_t *record,
                           const sa2a_body_t *body)
{
    probe_t *probe = arg;
    probe_peer_t *peer = &probe->peers[ep->peer];
    if (record->type == SA2A_RECORD_FRAGMENT)
        return NULL;
    CHECK(!peer->down);
    CHECK_EQ(record->ordinal, peer->n_received++);
    CHECK_EQ(body->len, record->count);
    uint64_t seed = pattern_seed(ep->peer, probe->ctx->rank, record->ordinal);
    if (body->data != NULL)
        CHECK_EQ(pattern_match(body->data, body->len, seed), body->len);
    else
        peer->n_dropped++;
    sa2a_engine_notify(probe->ctx->engine, probe->ctx);
    return NULL;
}

static bool has_room(void *arg, size_t len)
{
    (void)arg;
    return len <= PROBE_ROOM;
}

static void endpoint_down(void *arg, sa2a_endpoint_t *ep)
{
    probe_t *probe = arg;
    CHECK(!probe->peers[ep->peer].down);
    probe->peers[ep->peer].down = true;
    sa2a_engine_notify(probe->ctx->engine, probe->ctx);
}

probe_t *probe_open(rank_t *self)
{
    probe_t *probe = &probes[self->rank];
    probe->ctx = self->comm->ctx;
    sa2a_engine_enter(probe->ctx->engine);
    probe->ctx->sink = (sa2a_sink_t){
        .receive = receive, .has_room = has_room, .endpoint_down = endpoint_down, .arg = probe};
    sa2a_engine_leave(probe->ctx->engine);
    rank_barrier(self);
    return probe;
}

void probe_meet_from_afar(probe_t *probe, rank_t *self)
{
    sa2a_engine_enter(probe->ctx->engine);
    probe->ctx->address->host++;
    sa2a_engine_leave(probe->ctx->engine);
    for (int peer = 0; peer < self->n_ranks; peer++)
        rank_meet(self, peer);
}

static void release_outside(sa2a_block_t *block)
{
    CHECK_EQ(munmap(block->data - MISALIGNMENT, block->size + MISALIGNMENT), 0);
    outside_t *outside = SA2A_CONTAINER_OF(block, outside_t, block);
    outside->probe->n_outside--;
    free(outside);
}

static sa2a_block_t *make_block(probe_t *probe, size_t len, probe_memory_t memory, uint64_t seed)
{
    sa2a_block_t *block = NULL;
    if (memory == PROBE_POOL) {
        CHECK_OK(sa2a_pool_alloc(&probe->ctx->pool, len, &block));
        pattern_fill(block->data, len, seed);
        return block;
    }
    uint8_t *pages =
        mmap(NULL, len + MISALIGNMENT, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    pattern_fill(pages + MISALIGNMENT, len, seed);
    CHECK_EQ(mprotect(pages, len + MISALIGNMENT, PROT_READ), 0);
    outside_t *outside = check_calloc(1, sizeof(*outside));
    *outside =
        (outside_t){{pages + MISALIGNMENT, len, .refs = 1, .release = release_outside}, probe};
    probe->n_outside++;
    return &outside->block;
}

static void released(sa2a_flow_t *flow, uint64_t charge)
{
    probe_peer_t *peer = SA2A_CONTAINER_OF(flow, probe_peer_t, flow);
    peer->n_released += charge;
    CHECK_LE(peer->n_released, peer->n_sent);
    sa2a_engine_notify(flow->ep->ctx->engine, flow->ep->ctx);
}

void probe_send(probe_t *probe, int peer, size_t len, probe_memory_t memory)
{
    sa2a_context_t *ctx = probe->ctx;
    probe_peer_t *to = &probe->peers[peer];
    sa2a_endpoint_t *ep = NULL;
    sa2a_engine_enter(ctx->engine);
    CHECK_OK(sa2a_context_endpoint(ctx, peer, &ep));
    CHECK_THAT(!to->down, "%s", ep->error.text);
    if (to->flow.ep == NULL)
        sa2a_flow_open(&to->flow, ep, released);

    sa2a_block_t *block = make_block(probe, len, memory, pattern_seed(ctx->rank, peer, to->n_sent));
    sa2a_message_t *message = sa2a_message_create(ctx, block, block->data, len);
    CHECK(message != NULL);
    sa2a_block_unref(block);
    message->record =
        (sa2a_record_t){.type = SA2A_RECORD_FRAME, .count = (uint32_t)len, .ordinal = to->n_sent++};
    message->charge = 1;
    sa2a_flow_send(&to->flow, message);
    sa2a_engine_leave(ctx->engine);
}

typedef struct goal {
    const probe_peer_t *peer;
    uint64_t n_received;
    bool all_released, down;
} goal_t;

static bool is_over(void *arg)
{
    const goal_t *goal = arg;
    const probe_peer_t *peer = goal->peer;
    if (goal->all_released && peer->n_released != peer->n_sent)
        return false;
    return peer->down || (!goal->down && peer->n_received >= goal->n_received);
}

/* Returns the endpoint's error, if it has one. */
static sa2a_error_t await(probe_t *probe, int rank, goal_t goal)
{
    probe_peer_t *peer = &probe->peers[rank];
    goal.peer = peer;
    sa2a_engine_enter(probe->ctx->engine);
    int64_t deadline_ms = timing_now_ms() + PATIENCE;
    sa2a_engine_wait(probe->ctx->engine, probe->ctx, PATIENCE, is_over, &goal);

    /* A wait that nothing woke can still succeed on its last pass. */
    CHECK_THAT(timing_now_ms() < deadline_ms, "rank %d was waited for in vain", rank);
    sa2a_error_t error = sa2a_context_find(probe->ctx, rank)->error;
    CHECK_THAT(peer->n_received >= goal.n_received, "%s", error.text);
    if ((goal.all_released || goal.down) && peer->flow.ep != NULL) {
        CHECK_THAT(goal.down || sa2a_flow_drained(&peer->flow), "%s", error.text);
        sa2a_flow_close(&peer->flow);
        peer->flow.ep = NULL;
    }
    sa2a_engine_leave(probe->ctx->engine);
    return error;
}

void probe_await_received(probe_t *probe, int peer, uint64_t count)
{
    await(probe, peer, (goal_t){.n_received = count});
}

void probe_await_sent(probe_t *probe, int peer)
{
    await(probe, peer, (goal_t){.all_released = true});
}

sa2a_error_t probe_await_down(probe_t *probe, int peer)
{
    return await(probe, peer, (goal_t){.down = true});
}

void probe_swap(probe_t *probe, int peer, uint64_t count, size_t len)
{
    for (uint64_t i = 0; i < count; i++)
        probe_send(probe, peer, len, PROBE_POOL);
    await(probe, peer, (goal_t){.n_received = probe->peers[peer].n_sent, .all_released = true});
}

void probe_close(probe_t *probe, rank_t *self)
{
    rank_barrier(self);
    rank_close(self);
    CHECK_EQ(probe->n_outside, 0);
}
