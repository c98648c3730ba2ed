#include "member.h"

#include "api/handles.h"
#include "draw.h"
#include "faults.h"
#include "heap.h"
#include "node.h"
#include "oracle.h"
#include "report.h"

#include <limits.h>
#include <stdlib.h>

enum { MAX_DEGREE = 64, MAX_AHEAD = 3 * SA2A_PIPE_DEPTH_MAX };

struct member {
    int dsts[MAX_DEGREE], srcs[MAX_DEGREE];
    size_t lens[MAX_DEGREE], src_lens[MAX_DEGREE];
    size_t n_dsts, n_srcs;
    uint32_t flags;

    sa2a_plan_t *plan;
    bool waiting, gone;
    int n_started, n_completed;
    size_t n_read;
};

static struct job {
    int n_rounds, hold;
    bool calm;
    uint64_t salt;  /* 0 if every length is the usual one */
    node_t *doomed; /* if set, its death in `fatal_round` is the only fault */
    int fatal_round;
} job;

void members_create(int n_rounds, bool calm)
{
    job = (struct job){n_rounds, INT_MAX, calm};
    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
        node->member = HEAP_NEW(member_t, 1);
        node->member->n_completed = -1;
    }
}

void member_add_edge(node_t *from, int dst, size_t usual_len)
{
    member_t *sender = from->member, *receiver = world.nodes[dst].member;
    sender->lens[sender->n_dsts] = receiver->src_lens[receiver->n_srcs] = usual_len;
    sender->dsts[sender->n_dsts++] = dst;
    receiver->srcs[receiver->n_srcs++] = from->rank;
}

void members_draw(bool calm)
{
    static const size_t max_lens[] = {0, 64, 64, 2000, 40000};
    members_create(1 + (int)draw_scale(40), calm);
    job.salt = draw(4) * 0x9e3779b9U;
    size_t max_len = DRAW_FROM(max_lens);
    uint64_t odds = 1 + draw((uint64_t)world.n_ranks / 2 + 1) + (uint64_t)world.n_ranks / 8;
    for (node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
        node->member->flags = one_in(2) ? SA2A_PLAN_DISCOVER : 0;
        node->member->flags |= one_in(8) ? SA2A_PLAN_DIRECT : 0;
        for (int dst = 0; dst < world.n_ranks; dst++) {
            if (one_in(odds))
                member_add_edge(node, dst, draw_scale(max_len));
        }
    }
    if (!calm && one_in(3)) {
        job.doomed = &world.nodes[draw((uint64_t)world.n_ranks)];
        job.fatal_round = 1 + (int)draw((uint64_t)job.n_rounds);
    } else if (!calm) {
        faults_draw();
    }
}

/* Both ends of an edge compute its length and its bytes from this. */
static uint64_t key_of(int src, int dst, int round)
{
    uint64_t state = (uint64_t)src << 40 | (uint64_t)dst << 20 | (uint64_t)round;
    return draw_next(&state);
}

static size_t len_of(uint64_t key, size_t usual_len)
{
    uint64_t choice = job.salt == 0 ? 0 : (key ^ job.salt) % 8;
    if (choice < 5)
        return usual_len;
    return choice == 5 ? 0 : (key >> 8) % (choice == 6 ? usual_len + 1 : 2 * usual_len + 1500);
}

static const uint8_t *bytes_of(uint64_t key)
{
    static uint8_t bytes[128 * SA2A_KIB];
    static uint64_t state;
    for (size_t i = 0, n = state == 0 ? sizeof(bytes) : 0; i < n; i++)
        bytes[i] = (uint8_t)draw_next(&state);
    return bytes + (key >> 32) % (32 * SA2A_KIB);
}

void member_wind_up(node_t *node)
{
    if (node->member == NULL || node->member->gone)
        return;
    sa2a_plan_destroy(node->member->plan);
    node->member->plan = NULL;
    node->member->gone = true;
}

/* Returns whether the call has succeeded. If the plan has failed, it checks why and ends it. */
static bool succeeds(node_t *node, sa2a_status_t status)
{
    if (status >= SA2A_OK)
        return status == SA2A_OK;
    const sa2a_error_t *error = sa2a_last_error();
    TRACE("its plan fails: %s", error->text);
    CHECK(!job.calm && status != SA2A_ERR_PROTOCOL && status != SA2A_ERR_INVALID &&
              status != SA2A_ERR_MISMATCH,
          "a plan fails for no reason: %s", error->text);
    CHECK(job.doomed == NULL || error->peer == job.doomed->rank,
          "the error does not name rank %d, which has died: %s", job.doomed->rank, error->text);
    report_count(COUNT_PLANS_FAILED);
    world.troubled = true;
    member_wind_up(node);
    return false;
}

static void create(node_t *node)
{
    member_t *member = node->member;
    sa2a_plan_params_t params = {.struct_size = sizeof(params),
                                 .op_id = world_op_id(0),
                                 .dsts = member->dsts,
                                 .lens = member->lens,
                                 .n_dsts = member->n_dsts,
                                 .srcs = member->srcs,
                                 .n_srcs = member->flags & SA2A_PLAN_DISCOVER ? 0 : member->n_srcs,
                                 .flags = member->flags};
    sa2a_status_t status = sa2a_plan_create(node->comm, &params, &member->plan);
    if (status != SA2A_ERR_NO_MEMORY || !node->starved)
        member->waiting = succeeds(node, status);
}

static void start(node_t *node)
{
    member_t *member = node->member;
    int round = ++member->n_started;
    TRACE("starts round %d", round);
    for (size_t i = 0; i < member->n_dsts; i++) {
        const member_t *receiver = world.nodes[member->dsts[i]].member;
        CHECK(!job.calm || round - receiver->n_started <= MAX_AHEAD, "a sender is too far ahead");
        uint64_t key = key_of(node->rank, member->dsts[i], round);
        if (!succeeds(node, sa2a_plan_write(member->plan, member->dsts[i], bytes_of(key),
                                            len_of(key, member->lens[i]))) ||
            (job.salt != 0 && key % 5 == 0 &&
             !succeeds(node, sa2a_plan_send(member->plan, member->dsts[i]))))
            return;
    }
    member->n_read = 0;
    member->waiting = succeeds(node, sa2a_plan_start(member->plan));
}

static void check_message(const node_t *node, const sa2a_plan_message_t *message)
{
    const member_t *member = node->member;
    size_t i = 0;
    while (i < member->n_srcs && member->srcs[i] != message->src)
        i++;
    uint64_t key = key_of(message->src, node->rank, member->n_started);
    CHECK(i < member->n_srcs && message->len == len_of(key, member->src_lens[i]) &&
              (uintptr_t)message->data % SA2A_PLAN_ALIGNMENT == 0 &&
              memcmp(message->data, bytes_of(key), message->len) == 0,
          "the message of rank %d in round %d is wrong", message->src, member->n_started);
}

/* Reads one message, or else ends the round. Returns whether it got anywhere. */
static bool continue_round(node_t *node)
{
    member_t *member = node->member;
    sa2a_plan_message_t message;
    sa2a_status_t status = member->n_started > 0
                               ? sa2a_plan_read(member->plan, SA2A_ANY_SOURCE, 0, &message)
                               : SA2A_END;
    if (succeeds(node, status)) {
        check_message(node, &message);
        member->n_read++;
        return true;
    }
    if (status != SA2A_END || !succeeds(node, sa2a_plan_wait(member->plan, 0)))
        return member->gone;

    CHECK(sa2a_plan_sources(member->plan, NULL, 0) == member->n_srcs &&
              (member->n_started == 0 || member->n_read == member->n_srcs),
          "round %d is complete with the wrong number of messages", member->n_started);
    member->n_completed = member->n_started;
    member->waiting = false;
    report_count(COUNT_PLAN_ROUNDS);
    return true;
}

static bool all_are_set_up(void)
{
    for (const node_t *node = world.nodes; node < world.nodes + world.n_nodes; node++) {
        if (member_rounds(node) < 0)
            return false;
    }
    return true;
}

static void finish(node_t *node)
{
    sa2a_peer_counters_t counters = {.struct_size = sizeof(counters)};
    if (oracle_check_call(node, sa2a_comm_peer_counters(node->comm, SA2A_ANY_PEER, &counters)) &&
        counters.chunks_routed > 0)
        report_count(COUNT_PLANS_ROUTED);
    member_wind_up(node);
}

bool member_act(node_t *node)
{
    member_t *member = node->member;
    if (member_is_done(node) || node->strangers != 0)
        return false;
    if (member->plan == NULL) {
        create(node);
    } else if (member->waiting) {
        if (!continue_round(node))
            return false;
    } else if (member->n_started >= job.hold) {
        return false;
    } else if (member->n_started == job.n_rounds) {
        finish(node);
    } else {
        start(node);
    }
    world_advance();

    if (node == job.doomed && member->n_started >= job.fatal_round && all_are_set_up())
        node_die(node);
    return true;
}

int member_rounds(const node_t *node)
{
    return node->member->n_completed;
}

void members_hold(int round)
{
    job.hold = round;
}

bool member_is_done(const node_t *node)
{
    return node->member == NULL || node->member->gone;
}

void member_describe(const node_t *node)
{
    char *text;
    if (!member_is_done(node) && node->member->plan != NULL &&
        sa2a_plan_describe(node->member->plan, &text) == SA2A_OK) {
        report_line("%s", text);
        free(text);
    }
}

void member_cancel(node_t *node)
{
    if (!member_is_done(node) && node->member->plan != NULL)
        sa2a_plan_cancel(node->member->plan, "a fault");
}
