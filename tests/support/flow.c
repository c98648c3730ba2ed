#include "support/flow.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SALT_META, SALT_LEN, SALT_META_LEN, SALT_WAY, SALT_CUT };

/* The next chunk of a flow. */
typedef struct plan {
    uint64_t seed, meta_seed;
    size_t len, meta_len;
    way_t way;
} plan_t;

static size_t draw_len(uint64_t random, size_t most)
{
    unsigned bits = 0;
    while (most >> bits != 0)
        bits++;
    size_t bound = most >> (random % (bits + 1));
    return (random >> 8) % (bound + 1);
}

static plan_t plan_next(const flow_t *flow)
{
    const load_t *load = &flow->load;
    uint64_t seed = pattern_mix(flow->seed, flow->n_done);
    plan_t plan = {.seed = seed,
                   .meta_seed = pattern_mix(seed, SALT_META),
                   .len = load->lens != NULL ? load->lens[flow->n_done] : load->len,
                   .meta_len = load->meta_len,
                   .way = load->way};
    if (load->ragged) {
        plan.len = draw_len(pattern_mix(seed, SALT_LEN), plan.len);
        plan.meta_len = draw_len(pattern_mix(seed, SALT_META_LEN), plan.meta_len);
    }
    if (plan.way == WAY_MIXED)
        plan.way = (way_t)(pattern_mix(seed, SALT_WAY) % WAY_MIXED);
    return plan;
}

/* ---- Sending ---- */

static void *make_bytes(size_t len, uint64_t seed)
{
    if (len == 0)
        return NULL;
    void *bytes = malloc(len);
    CHECK(bytes != NULL);
    pattern_fill(bytes, len, seed);
    return bytes;
}

static void stage(flow_t *flow, const plan_t *plan)
{
    flow->staged = true;
    flow->meta = make_bytes(plan->meta_len, plan->meta_seed);
    if (plan->way == WAY_BUFFER) {
        CHECK_OK(sa2a_buffer_alloc(flow->comm, plan->len, &flow->buffer));
        pattern_fill(sa2a_buffer_data(flow->buffer), plan->len, plan->seed);
    } else if (plan->way != WAY_WRITER) {
        flow->data = make_bytes(plan->len, plan->seed);
    }
}

void flow_unstage(flow_t *flow)
{
    free(flow->meta);
    free(flow->data);
    sa2a_buffer_release(flow->buffer);
    flow->meta = flow->data = NULL;
    flow->buffer = NULL;
    flow->staged = false;
}

static sa2a_status_t send_gathered(flow_t *flow, const plan_t *plan, sa2a_exchange_t *ex)
{
    size_t cut = pattern_mix(plan->seed, SALT_CUT) % (plan->len + 1);
    const char *rest = flow->data != NULL ? (const char *)flow->data + cut : NULL;
    sa2a_segment_t segments[] = {{flow->data, cut}, {NULL, 0}, {rest, plan->len - cut}};
    return sa2a_insert_gather(ex, flow->dst, flow->meta, plan->meta_len, segments,
                              COUNT_OF(segments));
}

static sa2a_status_t send_buffer(flow_t *flow, const plan_t *plan, sa2a_exchange_t *ex)
{
    sa2a_status_t status =
        sa2a_insert_buffer(ex, flow->dst, flow->meta, plan->meta_len, flow->buffer, plan->len);
    if (status == SA2A_OK)
        flow->buffer = NULL;
    return status;
}

/* Spoils the bytes, so that a release that comes too early shows in any build. */
static void free_wrapped(void *arg, void *data, size_t len)
{
    (void)arg;
    if (len > 0)
        explicit_bzero(data, len);
    free(data);
}

static sa2a_status_t send_wrapped(flow_t *flow, const plan_t *plan, sa2a_exchange_t *ex)
{
    sa2a_status_t status = sa2a_insert_wrapped(ex, flow->dst, flow->meta, plan->meta_len,
                                               flow->data, plan->len, free_wrapped, NULL);
    if (status == SA2A_OK)
        flow->data = NULL;
    return status;
}

static sa2a_status_t send_written(flow_t *flow, const plan_t *plan, sa2a_exchange_t *ex)
{
    /* Between inserts and a writer, order is that of the flushes. */
    bool mixed = flow->load.way == WAY_MIXED;
    sa2a_status_t status = mixed ? sa2a_flush(ex) : SA2A_OK;
    if (status == SA2A_OK && flow->writer == NULL)
        status = sa2a_writer_open(ex, flow->dst, &flow->writer);
    void *data = NULL;
    if (status == SA2A_OK)
        status = sa2a_writer_reserve(flow->writer, flow->meta, plan->meta_len, plan->len, &data);
    if (status != SA2A_OK)
        return status;

    pattern_fill(data, plan->len, plan->seed);
    status = sa2a_writer_commit(flow->writer, plan->len);
    if (status == SA2A_OK && (mixed || flow->n_done + 1 == flow->load.n_chunks)) {
        status = sa2a_writer_close(flow->writer);
        flow->writer = NULL;
    }
    return status;
}

static sa2a_status_t send_staged(flow_t *flow, const plan_t *plan, sa2a_exchange_t *ex)
{
    switch (plan->way) {
    case WAY_GATHER:
        return send_gathered(flow, plan, ex);
    case WAY_BUFFER:
        return send_buffer(flow, plan, ex);
    case WAY_WRAPPED:
        return send_wrapped(flow, plan, ex);
    case WAY_WRITER:
        return send_written(flow, plan, ex);
    default:
        return sa2a_insert(ex, flow->dst, flow->meta, plan->meta_len, flow->data, plan->len);
    }
}

sa2a_status_t flow_send_one(flow_t *flow, sa2a_exchange_t *ex)
{
    CHECK(flow->n_done < flow->load.n_chunks);
    plan_t plan = plan_next(flow);
    if (!flow->staged)
        stage(flow, &plan);
    sa2a_status_t status = send_staged(flow, &plan, ex);
    if (status == SA2A_OK) {
        flow_unstage(flow);
        flow->n_done++;
    }
    return status;
}

sa2a_status_t flow_send(flow_t *flow, sa2a_exchange_t *ex)
{
    sa2a_status_t status = SA2A_OK;
    while (status == SA2A_OK && flow->n_done < flow->load.n_chunks)
        status = flow_send_one(flow, ex);
    return status;
}

/* ---- Checking ---- */

static void check_bytes(const flow_t *flow, const char *what, const void *bytes, size_t len,
                        size_t expected_len, uint64_t seed)
{
    CHECK(bytes != NULL);
    size_t right = pattern_match(bytes, len, seed);
    CHECK_THAT(
        len == expected_len && right == len,
        "round %" PRIu64 ", %d to %d, chunk %zu: %s of %zu bytes has %zu, the first %zu right",
        flow->load.round, flow->src, flow->dst, flow->n_done, what, expected_len, len, right);
}

void flow_check_chunk(flow_t *flow, const sa2a_chunk_t *chunk)
{
    CHECK_THAT(flow->n_done < flow->load.n_chunks, "rank %d sent %zu chunks, and another came",
               flow->src, flow->load.n_chunks);
    plan_t plan = plan_next(flow);
    check_bytes(flow, "metadata", chunk->meta, chunk->meta_len, plan.meta_len, plan.meta_seed);
    check_bytes(flow, "payload", chunk->data, chunk->len, plan.len, plan.seed);
    CHECK_EQ((uintptr_t)chunk->meta % 8, 0);
    CHECK_EQ(chunk->memory, SA2A_MEMORY_HOST);
    CHECK_EQ(chunk->device, -1);
    flow->n_done++;
}

void flow_check_batch(flow_t *flow, sa2a_batch_t *batch, size_t alignment)
{
    CHECK_THAT(!flow->ended, "a batch of rank %d came after its last", flow->src);
    CHECK_EQ(sa2a_batch_source(batch), flow->src);
    size_t before = flow->n_done;
    sa2a_chunk_t chunks[37];
    size_t n = 0;
    sa2a_status_t read;
    while ((read = sa2a_batch_read(batch, chunks, COUNT_OF(chunks), sizeof(chunks[0]), &n)) ==
           SA2A_OK) {
        CHECK(n > 0 && n <= COUNT_OF(chunks));
        for (size_t i = 0; i < n; i++) {
            CHECK_EQ((uintptr_t)chunks[i].data % alignment, 0);
            flow_check_chunk(flow, &chunks[i]);
        }
    }
    CHECK_STATUS(read, SA2A_END);
    CHECK_EQ(flow->n_done - before, sa2a_batch_count(batch));

    flow->ended = sa2a_batch_is_last(batch);
    if (flow->ended)
        CHECK_EQ(flow->n_done, flow->load.n_chunks);
    else
        CHECK(flow->n_done > before);
}
