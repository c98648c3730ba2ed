#include "support/round.h"

#include <stdlib.h>

static void add_peer(peers_t *peers, int rank)
{
    CHECK(peers->n < COUNT_OF(peers->ranks));
    peers->ranks[peers->n++] = rank;
}

round_spec_t round_ring(const sa2a_comm_t *comm, load_t load)
{
    int rank = sa2a_comm_rank(comm);
    int n = sa2a_comm_size(comm);
    return (round_spec_t){
        .dsts = PEERS((rank + 1) % n), .srcs = PEERS((rank + n - 1) % n), .load = load};
}

/* Lists start after this rank and wrap round, so they are not sorted. */
static round_spec_t graph(const sa2a_comm_t *comm, load_t load, uint64_t key,
                          bool (*has_edge)(int src, int dst, uint64_t key))
{
    int rank = sa2a_comm_rank(comm);
    int n = sa2a_comm_size(comm);
    round_spec_t spec = {.load = load};
    for (int i = 1; i <= n; i++) {
        int peer = (rank + i) % n;
        if (has_edge(rank, peer, key))
            add_peer(&spec.dsts, peer);
        if (has_edge(peer, rank, key))
            add_peer(&spec.srcs, peer);
    }
    return spec;
}

static bool leads_to_root(int src, int dst, uint64_t root)
{
    return src != dst && (uint64_t)dst == root;
}

static bool always(int src, int dst, uint64_t key)
{
    (void)src, (void)dst, (void)key;
    return true;
}

static bool by_chance(int src, int dst, uint64_t round)
{
    return pattern_seed(src, dst, round) % 2 == 0;
}

round_spec_t round_fan_in(const sa2a_comm_t *comm, int root, load_t load)
{
    return graph(comm, load, (uint64_t)root, leads_to_root);
}

round_spec_t round_all_to_all(const sa2a_comm_t *comm, load_t load)
{
    return graph(comm, load, 0, always);
}

round_spec_t round_random(const sa2a_comm_t *comm, load_t load)
{
    return graph(comm, load, load.round, by_chance);
}

sa2a_exchange_params_t round_params(const round_spec_t *spec)
{
    sa2a_exchange_params_t params = spec->params;
    params.struct_size = sizeof(params);
    if ((params.flags & SA2A_DISCOVER) == 0) {
        params.dsts = spec->dsts.ranks;
        params.n_dsts = spec->dsts.n;
        params.srcs = spec->srcs.ranks;
        params.n_srcs = spec->srcs.n;
    }
    return params;
}

static flow_t make_flow(sa2a_comm_t *comm, const round_spec_t *spec, int src, int dst)
{
    flow_t flow = {.comm = comm, .src = src, .dst = dst, .load = spec->load};
    if (spec->tailor != NULL)
        spec->tailor(&flow.load, src, dst);
    flow.seed = pattern_seed(src, dst, flow.load.round);
    return flow;
}

round_t *round_open(sa2a_comm_t *comm, round_spec_t spec)
{
    int rank = sa2a_comm_rank(comm);
    round_t *round = check_calloc(1, sizeof(*round));
    round->spec = spec;
    for (size_t i = 0; i < spec.dsts.n; i++)
        round->out[i] = make_flow(comm, &spec, rank, spec.dsts.ranks[i]);
    for (size_t i = 0; i < spec.srcs.n; i++)
        round->in[i] = make_flow(comm, &spec, spec.srcs.ranks[i], rank);
    sa2a_exchange_params_t params = round_params(&spec);
    CHECK_OK(sa2a_exchange_create(comm, &params, &round->ex));
    return round;
}

static size_t index_of(const peers_t *peers, int rank)
{
    for (size_t i = 0; i < peers->n; i++) {
        if (peers->ranks[i] == rank)
            return i;
    }
    FAIL("no such edge with rank %d was planned", rank);
}

flow_t *round_to(round_t *round, int dst)
{
    return &round->out[index_of(&round->spec.dsts, dst)];
}

flow_t *round_from(round_t *round, int src)
{
    return &round->in[index_of(&round->spec.srcs, src)];
}

bool round_offer(round_t *round)
{
    bool all_in = true;
    for (size_t i = 0; i < round->spec.dsts.n; i++) {
        sa2a_status_t inserted = flow_send(&round->out[i], round->ex);
        if (inserted == SA2A_AGAIN && (round->spec.params.flags & SA2A_STREAMING) != 0)
            all_in = false;
        else
            CHECK_OK(inserted);
    }
    return all_in;
}

void round_send_unfinished(round_t *round)
{
    CHECK(round_offer(round));

    /* The chunks may have left already, and a peer that is meant to refuse them may have. */
    sa2a_status_t flushed = sa2a_flush(round->ex);
    CHECK(flushed == SA2A_OK || flushed == sa2a_exchange_status(round->ex, NULL));
}

static bool try_to_finish(round_t *round)
{
    if (!round->finished && round_offer(round)) {
        round->finished = true;
        /* The round may have failed already, which its wait will report. */
        sa2a_status_t status = sa2a_insert_finished(round->ex);
        CHECK(status == SA2A_OK || status == sa2a_exchange_status(round->ex, NULL));
    }
    return round->finished;
}

static void await_events(round_t *round, uint32_t wanted)
{
    uint32_t events = 0;
    CHECK_OK(
        sa2a_exchange_poll(round->ex, wanted, SA2A_ANY_PEER, SA2A_ANY_PEER, PATIENCE, &events));
    CHECK(events != 0 && (events & ~(wanted | SA2A_DONE)) == 0);
}

void round_send(round_t *round)
{
    while (!try_to_finish(round))
        await_events(round, SA2A_WRITABLE);
}

sa2a_status_t round_take(round_t *round, int src, int timeout_ms, sa2a_batch_t **batch_p)
{
    sa2a_batch_t *batch = NULL;
    sa2a_status_t status = sa2a_extract(round->ex, src, timeout_ms, &batch);
    if (status != SA2A_OK)
        return status;
    uint32_t alignment = round->spec.params.alignment;
    flow_t *flow = round_from(round, src == SA2A_ANY_SOURCE ? sa2a_batch_source(batch) : src);
    flow_check_batch(flow, batch, alignment != 0 ? alignment : 8);
    if (batch_p != NULL)
        *batch_p = batch;
    else
        sa2a_batch_release(batch);
    return SA2A_OK;
}

/* Returns the first answer that is not a batch. */
static sa2a_status_t take_all(round_t *round, int src, int timeout_ms)
{
    sa2a_status_t status;
    do {
        status = round_take(round, src, timeout_ms, NULL);
    } while (status == SA2A_OK);
    return status;
}

void round_drain(round_t *round, int src)
{
    CHECK_STATUS(take_all(round, src, PATIENCE), SA2A_END);
    for (size_t i = 0; i < round->spec.srcs.n; i++) {
        const flow_t *flow = &round->in[i];
        if (src == SA2A_ANY_SOURCE || src == flow->src)
            CHECK_THAT(flow->ended, "the end came with no last batch of rank %d", flow->src);
    }
}

void round_take_chunks(round_t *round, int src)
{
    const flow_t *flow = round_from(round, src);
    while (flow->n_done < flow->load.n_chunks)
        CHECK_OK(round_take(round, src, PATIENCE, NULL));
}

bool round_step(round_t *round)
{
    try_to_finish(round);
    if (!round->drained) {
        sa2a_status_t extracted = take_all(round, SA2A_ANY_SOURCE, 0);
        if (extracted != SA2A_TIMEOUT) {
            CHECK_STATUS(extracted, SA2A_END);
            round->drained = true;
        }
    }
    return round->finished && round->drained;
}

static void check_sources(round_t *round)
{
    int srcs[WORLD_MAX_RANKS];
    size_t n = sa2a_exchange_sources(round->ex, srcs, COUNT_OF(srcs));
    CHECK_EQ(n, round->spec.srcs.n);
    unsigned seen = 0;
    for (size_t i = 0; i < n; i++)
        seen |= 1U << index_of(&round->spec.srcs, srcs[i]);
    CHECK_EQ(seen, (1U << n) - 1);
}

void round_complete(round_t *round)
{
    while (!round_step(round) && !round->finished)
        await_events(round, SA2A_READABLE | SA2A_WRITABLE);
    round_drain(round, SA2A_ANY_SOURCE);
    CHECK_OK(sa2a_wait(round->ex, PATIENCE));
    check_sources(round);
    round_destroy(round);
}

void round_destroy(round_t *round)
{
    sa2a_exchange_destroy(round->ex);
    for (size_t i = 0; i < round->spec.dsts.n; i++)
        flow_unstage(&round->out[i]);
    free(round);
}

void round_run(sa2a_comm_t *comm, round_spec_t spec)
{
    round_complete(round_open(comm, spec));
}

sa2a_error_t round_expect_failure(round_t *round, sa2a_status_t status, int peer)
{
    CHECK_STATUS(sa2a_wait(round->ex, PATIENCE), status);
    sa2a_error_t told = *sa2a_last_error();
    CHECK_THAT(peer == ROUND_BLAME_ANYONE || told.peer == peer, "rank %d is blamed, not %d: %s",
               told.peer, peer, told.text);

    sa2a_error_t kept = {0};
    CHECK(sa2a_exchange_status(round->ex, &kept) == status);
    CHECK(kept.status == status && kept.peer == told.peer);
    CHECK_HAS(told.text, kept.text);

    /* Only if every source was whole before the failure may extracting end as if all were well. */
    sa2a_status_t extracted = take_all(round, SA2A_ANY_SOURCE, PATIENCE);
    bool whole = (round->spec.params.flags & SA2A_DISCOVER) == 0;
    for (size_t i = 0; i < round->spec.srcs.n; i++)
        whole = whole && round->in[i].ended;
    CHECK_STATUS(extracted, whole ? SA2A_END : status);
    return kept;
}
