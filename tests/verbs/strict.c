/* This platform is strict. It refuses what Soft-RoCE lets pass and a real card does not, tells
 * no more than DOCA does, and does its work late and in uneven bursts. */
#include "verbs/strict.h"

#include "support/check.h"
#include "support/pattern.h"

#include <stdlib.h>
#include <string.h>

enum {
    CARD_MAX_MESSAGE = 8 << 20,
    RECEIVE_DEPTH = RIG_ENDS * SA2A_CORE_WINDOW,
    COMPLETION_DEPTH = RECEIVE_DEPTH + RIG_ENDS * SA2A_CORE_SEND_DEPTH,
    MAX_REGIONS = 64,
    REMOTE_KEY = 1 << 16 /* so that a local key does not pass for a remote one */
};

typedef struct pair {
    bool connected;
    uint32_t error;
    /* An entry is free only once the core has polled the completion that ends its chain. */
    unsigned n_posted, n_rung, n_executed, n_freed;
    sa2a_core_request_t queue[SA2A_CORE_SEND_DEPTH];
} pair_t;

typedef struct receive {
    uint32_t slot;
    uint8_t *place;
} receive_t;

typedef struct end {
    sa2a_core_t core;
    sa2a_core_rings_t rings;
    pair_t qps[RIG_ENDS];
    unsigned n_stocked, n_filled;
    receive_t receives[RECEIVE_DEPTH];
    unsigned n_completed, n_polled;
    sa2a_core_completion_t completions[COMPLETION_DEPTH];
    const pair_t *chaining;
    uint32_t refusal;
    strict_tally_t tally;
} end_t;

static end_t ends[RIG_ENDS];
static struct {
    uint8_t *bytes;
    size_t len;
} regions[MAX_REGIONS];
static uint32_t n_regions;
static uint32_t message_limit;
static uint64_t dice;
static const char *violation;

/* Returns `holds`. */
static bool require(bool holds, const char *otherwise)
{
    if (!holds && violation == NULL)
        violation = otherwise;
    return holds;
}

static end_t *end_of(sa2a_core_t *core)
{
    return (end_t *)(void *)core;
}

/* NULL unless all `len` bytes lie in the region of the reference's own key. */
static uint8_t *resolve(const sa2a_ref_t *ref, uint32_t first_key, size_t len)
{
    uint32_t region = ref->key - first_key;
    if (!require(region < n_regions, "an unknown key"))
        return NULL;
    uint64_t offset = ref->address - (uintptr_t)regions[region].bytes;
    if (!require(offset <= regions[region].len && len <= regions[region].len - offset,
                 "bytes outside their region"))
        return NULL;
    return regions[region].bytes + offset;
}

/* ---- The card ---- */

static void complete(end_t *end, sa2a_core_completion_t completion)
{
    if (require(end->n_completed - end->n_polled < COMPLETION_DEPTH, "a completion queue overrun"))
        end->completions[end->n_completed++ % COMPLETION_DEPTH] = completion;
}

static void deliver(int to, int from, const uint8_t *bytes, uint32_t len, uint32_t immediate)
{
    end_t *end = &ends[to];
    if (!require(end->n_filled != end->n_stocked, "a message with no receive posted") ||
        !require(len <= SA2A_CORE_SLOT_BYTES, "a message longer than its slot"))
        return;
    const receive_t *receive = &end->receives[end->n_filled++ % RECEIVE_DEPTH];
    if (len > 0)
        memcpy(receive->place, bytes, len);
    complete(end, (sa2a_core_completion_t){.is_receive = true,
                                           .conn = (uint32_t)from,
                                           .slot = receive->slot,
                                           .immediate = immediate});
}

static void execute(int from, int to, const sa2a_core_request_t *request)
{
    uint8_t *local = resolve(&request->local, 0, request->len);
    if (local != NULL && request->op == SA2A_CORE_SEND) {
        deliver(to, from, local, request->len, (uint32_t)request->operand);
        return;
    }
    uint8_t *remote = resolve(&request->remote, REMOTE_KEY, request->len);
    if (local == NULL || remote == NULL)
        return;
    if (request->op != SA2A_CORE_WRITE)
        memcpy(local, remote, request->len);
    else
        memcpy(remote, local, request->len);
    if (request->op == SA2A_CORE_FETCH_ADD)
        *(uint64_t *)(void *)remote += request->operand;
}

static void run_pair(int from, int to)
{
    pair_t *pair = &ends[from].qps[to];
    uint64_t burst = pattern_mix(dice++, 0) % 8;
    for (; burst > 0 && pair->n_executed != pair->n_rung; burst--) {
        const sa2a_core_request_t *request =
            &pair->queue[pair->n_executed++ % SA2A_CORE_SEND_DEPTH];
        if (pair->error == 0)
            execute(from, to, request);
        if (pair->error != 0 || request->ends_chain)
            complete(&ends[from], (sa2a_core_completion_t){.failed = pair->error != 0,
                                                           .conn = (uint32_t)to,
                                                           .code = pair->error});
    }
}

/* ---- The platform ---- */

void sa2a_platform_refresh(void)
{
}

void sa2a_platform_write_back(void)
{
}

static bool is_legal(const end_t *end, const pair_t *pair, const sa2a_core_request_t *request)
{
    bool atomic = request->op == SA2A_CORE_FETCH_ADD;
    return require(pair->connected, "a request on no connection") &&
           require(end->chaining == NULL || end->chaining == pair, "interleaved chains") &&
           require(pair->n_posted - pair->n_freed < SA2A_CORE_SEND_DEPTH, "a send queue overrun") &&
           require(pair->n_posted - pair->n_rung < SA2A_CORE_CHAIN_MAX, "too long a chain") &&
           require(request->len <= message_limit, "a request over the message limit") &&
           require(!atomic || (request->len == 8 && request->remote.address % 8 == 0),
                   "an atomic that is not 8 aligned bytes");
}

uint32_t sa2a_platform_post(sa2a_core_t *core, uint32_t conn, const sa2a_core_request_t *request)
{
    end_t *end = end_of(core);
    pair_t *pair = &end->qps[conn];
    uint32_t refusal = end->refusal;
    end->refusal = 0;
    if (refusal != 0 || !is_legal(end, pair, request))
        return refusal;

    pair->queue[pair->n_posted++ % SA2A_CORE_SEND_DEPTH] = *request;
    end->chaining = request->ends_chain ? NULL : pair;
    if (request->ends_chain)
        pair->n_rung = pair->n_posted;
    end->tally.requests++;
    end->tally.chains += request->ends_chain;
    if (pair->n_posted - pair->n_freed > end->tally.most_queued)
        end->tally.most_queued = pair->n_posted - pair->n_freed;
    return 0;
}

uint32_t sa2a_platform_post_receive(sa2a_core_t *core, uint32_t slot, const sa2a_ref_t *place)
{
    end_t *end = end_of(core);
    uint8_t *bytes = resolve(place, 0, SA2A_CORE_SLOT_BYTES);
    for (unsigned i = end->n_filled; i != end->n_stocked; i++)
        require(end->receives[i % RECEIVE_DEPTH].place != bytes, "a slot posted twice");
    if (require(end->n_stocked - end->n_filled < RECEIVE_DEPTH, "a receive queue overrun") &&
        bytes != NULL)
        end->receives[end->n_stocked++ % RECEIVE_DEPTH] = (receive_t){slot, bytes};
    return 0;
}

bool sa2a_platform_poll(sa2a_core_t *core, sa2a_core_completion_t *completion)
{
    end_t *end = end_of(core);
    require(end->chaining == NULL, "a chain with no end");
    if (end->n_polled == end->n_completed)
        return false;
    *completion = end->completions[end->n_polled++ % COMPLETION_DEPTH];
    pair_t *pair = &end->qps[completion->conn];
    for (bool freed = completion->is_receive || completion->failed; !freed;)
        freed = pair->queue[pair->n_freed++ % SA2A_CORE_SEND_DEPTH].ends_chain;
    return true;
}

/* ---- The rig ---- */

void rig_open(uint32_t max_message)
{
    message_limit = max_message != 0 ? max_message : CARD_MAX_MESSAGE;
    for (int i = 0; i < RIG_ENDS; i++) {
        /* So that every test sees the rings' counts wrap. */
        const uint32_t origin = UINT32_MAX - 20;
        sa2a_core_rings_t *rings = &ends[i].rings;
        rings->host.commands = rings->core.commands = ends[i].core.n_commands = origin;
        rings->host.events = rings->core.events = ends[i].core.n_events = origin;
        ends[i].core.max_message = message_limit;
    }
}

void rig_close(void)
{
    while (n_regions > 0)
        free(regions[--n_regions].bytes);
    CHECK_THAT(violation == NULL, "the card saw %s", violation);
}

sa2a_core_t *rig_core(int end)
{
    return &ends[end].core;
}

sa2a_core_rings_t *rig_rings(int end)
{
    return &ends[end].rings;
}

rig_memory_t rig_alloc(size_t len)
{
    CHECK(n_regions < MAX_REGIONS);
    uint32_t key = n_regions++;
    uint8_t *bytes = check_calloc(len, 1);
    regions[key].bytes = bytes;
    regions[key].len = len;
    return (rig_memory_t){bytes, {(uintptr_t)bytes, key}, {(uintptr_t)bytes, REMOTE_KEY + key}};
}

void rig_connect(int a, int b)
{
    ends[a].qps[b] = ends[b].qps[a] = (pair_t){.connected = true};
}

void rig_run(void)
{
    CHECK_THAT(violation == NULL, "the card saw %s", violation);
    for (int i = 0; i < RIG_ENDS * RIG_ENDS; i++)
        run_pair(i / RIG_ENDS, i % RIG_ENDS);
}

strict_tally_t strict_tally(int end)
{
    strict_tally_t tally = ends[end].tally;
    tally.receives = ends[end].n_stocked - ends[end].n_filled;
    tally.completions = ends[end].n_completed - ends[end].n_polled;
    return tally;
}

const char *strict_take_violation(void)
{
    const char *taken = violation;
    violation = NULL;
    return taken;
}

void strict_break(int end, int conn, uint32_t code)
{
    ends[end].qps[conn].error = code;
}

void strict_refuse_post(int end, uint32_t code)
{
    ends[end].refusal = code;
}

void strict_forge(int end, int conn, uint32_t immediate)
{
    deliver(end, conn, NULL, 0, immediate);
}
