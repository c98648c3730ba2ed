#include "sender.h"

#include "draw.h"
#include "heap.h"
#include "oracle.h"
#include "part.h"
#include "reader.h"
#include "report.h"

#include <string.h>

/* What a chunk is taken to cost beyond its bytes, when judging whether a limit was in reach. */
#define TRAFFIC_OVERHEAD SA2A_KIB

typedef struct wrapping {
    uint8_t *memory;
    size_t offset; /* of the payload, which need not be aligned */
    bool released;
} wrapping_t;

typedef sa2a_status_t (*insert_fn)(edge_t *edge, chunk_t *chunk);

static int dst_of(const edge_t *edge)
{
    return edge->to->node->rank;
}

static sa2a_status_t insert_copy(edge_t *edge, chunk_t *chunk)
{
    return sa2a_insert(edge->from->ex, dst_of(edge), chunk->meta, chunk->meta_len, chunk->data,
                       chunk->len);
}

static sa2a_status_t insert_gathered(edge_t *edge, chunk_t *chunk)
{
    size_t split = draw(chunk->len + 1);
    const sa2a_segment_t segments[] = {
        {chunk->data, split}, {NULL, 0}, {chunk->data + split, chunk->len - split}};
    return sa2a_insert_gather(edge->from->ex, dst_of(edge), chunk->meta, chunk->meta_len, segments,
                              SA2A_COUNT_OF(segments));
}

static sa2a_status_t insert_buffer(edge_t *edge, const chunk_t *chunk, sa2a_buffer_t *buffer)
{
    sa2a_status_t status = sa2a_insert_buffer(edge->from->ex, dst_of(edge), chunk->meta,
                                              chunk->meta_len, buffer, chunk->len);
    if (status != SA2A_OK)
        sa2a_buffer_release(buffer);
    return status;
}

static sa2a_status_t insert_pooled(edge_t *edge, chunk_t *chunk)
{
    sa2a_buffer_t *buffer;
    sa2a_status_t status =
        sa2a_buffer_alloc(edge->from->node->comm, chunk->len + draw_scale(SA2A_KIB), &buffer);
    if (status != SA2A_OK)
        return status;
    memcpy(sa2a_buffer_data(buffer), chunk->data, chunk->len);
    return insert_buffer(edge, chunk, buffer);
}

static void add_traffic(const edge_t *edge, const chunk_t *chunk)
{
    uint64_t cost = chunk->meta_len + chunk->len + TRAFFIC_OVERHEAD;
    edge->from->node->traffic += cost;
    edge->to->node->traffic += cost;
}

static sa2a_status_t insert_retained(edge_t *edge, chunk_t *chunk)
{
    sa2a_buffer_t *buffer = reader_take_retained(edge->from->node, chunk);
    if (buffer == NULL)
        return insert_pooled(edge, chunk);
    report_count(COUNT_FORWARDED);
    add_traffic(edge, chunk);
    return insert_buffer(edge, chunk, buffer);
}

static void unwrap(void *arg, void *data, size_t len)
{
    wrapping_t *wrapping = arg;
    CHECK(!wrapping->released && data == wrapping->memory + wrapping->offset,
          "wrapped memory is released twice, or after it was refused");
    wrapping->released = true;
    heap_take_back(wrapping->memory, wrapping->offset + len);
}

static sa2a_status_t insert_wrapped(edge_t *edge, chunk_t *chunk)
{
    wrapping_t *wrapping = HEAP_NEW(wrapping_t, 1);
    wrapping->offset = one_in(2) ? draw(16) : 0;
    wrapping->memory = heap_lend(wrapping->offset + chunk->len, SA2A_MAX_ALIGNMENT);
    void *data = memcpy(wrapping->memory + wrapping->offset, chunk->data, chunk->len);
    sa2a_status_t status = sa2a_insert_wrapped(edge->from->ex, dst_of(edge), chunk->meta,
                                               chunk->meta_len, data, chunk->len, unwrap, wrapping);
    if (status != SA2A_OK)
        unwrap(wrapping, data, chunk->len);
    return status;
}

static sa2a_status_t write_in_place(edge_t *edge, chunk_t *chunk)
{
    sa2a_status_t status = SA2A_OK;
    if (edge->writer == NULL)
        status = sa2a_writer_open(edge->from->ex, dst_of(edge), &edge->writer);
    void *data;
    if (status != SA2A_OK ||
        (status = sa2a_writer_reserve(edge->writer, chunk->meta, chunk->meta_len,
                                      chunk->len + (one_in(2) ? draw_scale(256) : 0), &data)) !=
            SA2A_OK)
        return status;
    memcpy(data, chunk->data, chunk->len);
    return sa2a_writer_commit(edge->writer, chunk->len);
}

static bool close_writer(edge_t *edge)
{
    sa2a_writer_t *writer = edge->writer;
    edge->writer = NULL;
    return part_check_call(edge->from, sa2a_writer_close(writer));
}

/* A writer's chunks take their place among the edge's when it is flushed. */
static bool put_writer_aside(edge_t *edge)
{
    if (edge->writer == NULL)
        return true;
    return one_in(2) ? close_writer(edge)
                     : part_check_call(edge->from, sa2a_writer_flush(edge->writer));
}

/* Returns whether the chunk was taken. */
static bool insert_next(edge_t *edge, insert_fn insert)
{
    part_t *part = edge->from;
    chunk_t *chunk = &edge->chunks[edge->n_inserted];
    TRACE("round %d: inserts chunk %zu, of %zu bytes, for %d", part->round->index, edge->n_inserted,
          chunk->len, dst_of(edge));
    add_traffic(edge, chunk);
    sa2a_status_t status = insert(edge, chunk);
    if (status == SA2A_AGAIN) {
        CHECK(part->flags & SA2A_STREAMING, "a holding exchange pushes back");
        TRACE("is told to try again");
        report_count(COUNT_STALLS);
        edge->blocked = true;
        return false;
    }
    if (!part_check_call(part, status))
        return false;

    edge->n_inserted++;
    edge->bytes_inserted += chunk->meta_len + chunk->len;
    if (part->flags & SA2A_STREAMING)
        oracle_check_back_pressure(edge);
    world_advance();
    return true;
}

static void insert_some(edge_t *edge)
{
    static const insert_fn inserts[] = {insert_copy,    insert_copy,     insert_gathered,
                                        insert_pooled,  insert_retained, insert_wrapped,
                                        write_in_place, write_in_place};
    insert_fn insert = DRAW_FROM(inserts);
    if (insert != write_in_place && !put_writer_aside(edge))
        return;
    for (uint64_t n = 1 + draw_scale(16); n > 0 && edge->n_inserted < edge->n_chunks; n--) {
        if (!insert_next(edge, insert))
            return;
    }
    if (one_in(8))
        part_check_call(edge->from, sa2a_flush(edge->from->ex));
}

/* Returns whether the edge had a step to take. */
static bool act_on_edge(edge_t *edge)
{
    if (edge->n_inserted < edge->n_chunks) {
        if (edge->blocked)
            return false;
        insert_some(edge);
    } else if (edge->writer != NULL) {
        close_writer(edge);
    } else if (!edge->finished && one_in(4)) {
        edge->finished = true;
        part_check_call(edge->from, sa2a_insert_finished_for(edge->from->ex, dst_of(edge)));
    } else {
        return false;
    }
    return true;
}

static void finish(part_t *part)
{
    TRACE("finishes round %d", part->round->index);
    part->finished = true;
    for (size_t i = 0; i < part->n_out; i++)
        part->out[i]->finished = true;
    world_advance();

    /* Its callback may destroy it inside this call. */
    sa2a_status_t status = sa2a_insert_finished(part->ex);
    if (part->state != PART_GONE)
        part_check_call(part, status);
}

bool sender_act(part_t *part)
{
    if (part->finished)
        return false;
    bool all_inserted = true;
    size_t first = draw(MAX_RANKS);
    for (size_t i = 0; i < part->n_out; i++) {
        edge_t *edge = part->out[(first + i) % part->n_out];
        part->in_call = true;
        bool acted = act_on_edge(edge);
        part->in_call = false;
        if (acted)
            return true;
        all_inserted &= edge->n_inserted == edge->n_chunks;
    }
    if (all_inserted)
        finish(part);
    return all_inserted;
}
