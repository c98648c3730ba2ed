#include "reader.h"

#include "draw.h"
#include "faults.h"
#include "heap.h"
#include "oracle.h"
#include "part.h"
#include "report.h"

/* A batch, or one retained chunk of it. */
typedef struct kept {
    sa2a_list_t node;
    sa2a_batch_t *batch;
    sa2a_buffer_t *buffer;
    const chunk_t *chunks;
    const sa2a_chunk_t *views;
    size_t count;
} kept_t;

static void *allocate(void *arg, size_t len, size_t alignment)
{
    (void)arg;
    return faults_refuse_allocation() ? NULL : heap_lend(len, alignment);
}

static void deallocate(void *arg, void *data, size_t len)
{
    (void)arg;
    heap_take_back(data, len);
}

void reader_set_allocator(sa2a_exchange_params_t *params)
{
    params->alloc = allocate;
    params->free = deallocate;
}

static void keep(node_t *node, kept_t model)
{
    kept_t *kept = HEAP_NEW(kept_t, 1);
    *kept = model;
    sa2a_list_append(&node->kept, &kept->node);
}

static void let_go(kept_t *kept)
{
    sa2a_list_remove(&kept->node);
    for (size_t i = 0; i < kept->count; i++)
        CHECK(tape_matches(&kept->chunks[i], &kept->views[i]), "a chunk changed while it was kept");
}

bool reader_release_one(node_t *node)
{
    if (sa2a_list_empty(&node->kept))
        return false;
    kept_t *kept = SA2A_CONTAINER_OF(one_in(2) ? node->kept.next : node->kept.prev, kept_t, node);
    let_go(kept);
    sa2a_batch_release(kept->batch);
    sa2a_buffer_release(kept->buffer);
    return true;
}

void reader_release_all(node_t *node)
{
    while (reader_release_one(node))
        continue;
}

sa2a_buffer_t *reader_take_retained(node_t *node, chunk_t *chunk)
{
    SA2A_LIST_FOREACH (kept_t, kept, &node->kept, node) {
        if (kept->buffer != NULL) {
            let_go(kept);
            chunk->data = kept->chunks->data;
            chunk->len = kept->chunks->len;
            return kept->buffer;
        }
    }
    return NULL;
}

static const sa2a_chunk_t *read_views(sa2a_batch_t *batch)
{
    size_t count = sa2a_batch_count(batch);
    sa2a_chunk_t *views = HEAP_NEW(sa2a_chunk_t, count + 1);
    size_t n_read = 0;
    sa2a_status_t status = SA2A_OK;
    while (status == SA2A_OK && n_read <= count) {
        size_t n = 0;
        status = sa2a_batch_read(batch, &views[n_read], 1 + draw(count + 1 - n_read),
                                 sizeof(*views), &n);
        n_read += n;
    }
    CHECK(status == SA2A_END && n_read == count, "a batch of %zu chunks gives %zu, and then: %s",
          count, n_read, sa2a_status_string(status));
    return views;
}

static void check_chunks(edge_t *edge, const sa2a_chunk_t *views, size_t count)
{
    const round_t *round = edge->to->round;
    for (const sa2a_chunk_t *view = views; view < views + count; view++) {
        size_t i = edge->n_extracted++;
        CHECK(i < edge->n_chunks && tape_matches(&edge->chunks[i], view),
              "round %d: chunk %zu from rank %d is not the one inserted", round->index, i,
              edge->from->node->rank);
        CHECK((uintptr_t)view->data % sa2a_max(round->alignment, 8) == 0,
              "round %d: a payload is misaligned", round->index);
        edge->bytes_extracted += view->meta_len + view->len;
        report_count(COUNT_CHUNKS);
    }
}

static void take(part_t *part, sa2a_batch_t *batch)
{
    int round = part->round->index;
    int src = sa2a_batch_source(batch);
    size_t count = sa2a_batch_count(batch);
    edge_t *edge = part->in[src];
    TRACE("round %d: extracts %zu chunks from %d", round, count, src);
    CHECK(edge != NULL && !edge->ended, "round %d has a stray batch from rank %d", round, src);

    const chunk_t *chunks = &edge->chunks[edge->n_extracted];
    const sa2a_chunk_t *views = read_views(batch);
    check_chunks(edge, views, count);
    edge->ended = sa2a_batch_is_last(batch);
    CHECK(edge->ended ? edge->finished && edge->n_extracted == edge->n_chunks : count > 0,
          "round %d: rank %d ends after %zu chunks of %zu", round, src, edge->n_extracted,
          edge->n_chunks);
    world_advance();

    sa2a_buffer_t *buffer;
    size_t i = count > 0 && one_in(4) ? draw(count) : count;
    if (i < count && oracle_check_call(part->node, sa2a_batch_retain(batch, &views[i], &buffer)))
        keep(part->node,
             (kept_t){.buffer = buffer, .chunks = &chunks[i], .views = &views[i], .count = 1});
    if (part->node->hoards || one_in(2))
        keep(part->node,
             (kept_t){.batch = batch, .chunks = chunks, .views = views, .count = count});
    else
        sa2a_batch_release(batch);
}

static void check_whole(const part_t *part, int src)
{
    for (int rank = 0; rank < world.n_ranks; rank++) {
        const edge_t *edge = part->in[rank];
        CHECK(edge == NULL || edge->ended || (src != SA2A_ANY_SOURCE && src != rank),
              "round %d looks whole, but rank %d has given %zu chunks of %zu, and no end",
              part->round->index, rank, edge->n_extracted, edge->n_chunks);
    }
}

static int draw_source(const part_t *part)
{
    int rank = (int)draw((uint64_t)world.n_ranks);
    bool allowed = part->in[rank] != NULL || ((part->flags & SA2A_DISCOVER) &&
                                              (world.members[part->round->lane] & RANK_BIT(rank)));
    return allowed && one_in(3) ? rank : SA2A_ANY_SOURCE;
}

bool reader_extract(part_t *part)
{
    int src = draw_source(part);
    bool was_live = part->state == PART_LIVE;
    sa2a_batch_t *batch;
    sa2a_status_t status = sa2a_extract(part->ex, src, 0, &batch);
    if (status == SA2A_END)
        check_whole(part, src);
    else if (status == SA2A_TIMEOUT)
        CHECK(was_live, "round %d is over, but extracting times out", part->round->index);
    else if (part_check_call(part, status))
        take(part, batch);

    /* A failed allocation loses no batch. */
    bool refused = status == SA2A_ERR_NO_MEMORY && status != part->status;
    return status == SA2A_OK || refused || src != SA2A_ANY_SOURCE;
}
