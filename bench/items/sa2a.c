/* Items with sa2a. Receivers are not told who sends to them, and every exchange is made anew. */
#include "items/work.h"
#include "library.h"

#include <sa2a/items.h>
#include <stdlib.h>

enum { OP_REQUESTS, OP_REPLIES };

/* The replies of one rank, which come in the order of the requests. */
typedef struct cursor {
    const uint64_t *next, *end;
} cursor_t;

typedef struct round {
    const items_work_t *work;
    sa2a_exchange_t *requests, *replies;
    bool all_served;
    cursor_t *cursors;
    sa2a_batch_t **batches; /* those that the cursors are in */
} round_t;

static sa2a_status_t unless_failed(sa2a_status_t status)
{
    if (status < 0)
        library_require(status);
    return status;
}

static sa2a_exchange_t *open_exchange(sa2a_comm_t *comm, uint64_t op_id, uint32_t flags)
{
    sa2a_exchange_params_t params = {
        .struct_size = sizeof(params), .op_id = op_id, .flags = SA2A_DISCOVER | flags};
    sa2a_exchange_t *ex;
    library_require(sa2a_exchange_create(comm, &params, &ex));
    return ex;
}

static void reply(const round_t *round, int src, const uint64_t *items, size_t n)
{
    sa2a_writer_t *writer;
    void *words;
    library_require(sa2a_writer_open(round->replies, src, &writer));
    library_require(sa2a_writer_reserve(writer, NULL, 0, n * sizeof(*items), &words));
    items_look_up(round->work->table, items, n, words);
    library_require(sa2a_writer_commit(writer, n * sizeof(*items)));
    library_require(sa2a_writer_flush(writer));
    library_require(sa2a_writer_close(writer));
}

/* Serves requests until none comes in `timeout_ms`, or until the last. */
static void serve(round_t *round, int timeout_ms)
{
    sa2a_batch_t *batch;
    sa2a_status_t status;
    while ((status = sa2a_extract(round->requests, SA2A_ANY_SOURCE, timeout_ms, &batch)) ==
           SA2A_OK) {
        const void *items;
        for (size_t n; unless_failed(sa2a_batch_next_items(batch, sizeof(uint64_t), &items, &n)) ==
                       SA2A_OK;) {
            if (round->work->gathers)
                reply(round, sa2a_batch_source(batch), items, n);
            else
                items_count(round->work->table, items, n);
        }
        sa2a_batch_release(batch);
    }
    round->all_served = unless_failed(status) == SA2A_END;
}

static void push_block(round_t *round, sa2a_pusher_t *pusher, size_t first, size_t end)
{
    const uint64_t *item = round->work->items + first, *last = round->work->items + end;
    for (; item < last; item++) {
        sa2a_status_t status;
        while ((status = sa2a_push(pusher, item_rank(*item), item, sizeof(*item))) != SA2A_OK) {
            uint32_t events;
            unless_failed(status);
            library_require(sa2a_exchange_poll(round->requests, SA2A_READABLE | SA2A_WRITABLE,
                                               SA2A_ANY_PEER, item_rank(*item), SA2A_FOREVER,
                                               &events));
            serve(round, 0);
        }
    }
}

/* Moves a cursor to the next replies of `src`, and serves requests while it waits for them. */
static __attribute__((cold, noinline)) void refill(round_t *round, int src)
{
    sa2a_batch_t **batch = &round->batches[src];
    sa2a_chunk_t chunk;
    while (*batch == NULL || unless_failed(sa2a_batch_next(*batch, &chunk)) == SA2A_END) {
        sa2a_batch_release(*batch);
        while (unless_failed(sa2a_extract(round->replies, src, 0, batch)) != SA2A_OK) {
            sa2a_poll_entry_t entries[] = {
                {round->replies, SA2A_READABLE, src, SA2A_ANY_PEER},
                {round->requests, SA2A_READABLE, SA2A_ANY_PEER, SA2A_ANY_PEER}};
            library_require(sa2a_poll(entries, round->all_served ? 1 : 2, SA2A_FOREVER));
            serve(round, 0);
        }
    }
    const uint64_t *words = chunk.data;
    round->cursors[src] = (cursor_t){words, words + chunk.len / sizeof(*words)};
}

static void place_replies(round_t *round, size_t first, size_t end)
{
    const uint64_t *item = round->work->items + first, *last = round->work->items + end;
    cursor_t *cursors = round->cursors;
    for (uint64_t *fetched = round->work->fetched + first; item < last; item++) {
        cursor_t *cursor = &cursors[item_rank(*item)];
        if (cursor->next == cursor->end)
            refill(round, item_rank(*item));
        *fetched++ = *cursor->next++;
    }
}

/* A histogram streams. An index-gather need not, as it has two blocks on their way at most. */
void items_run_sa2a(sa2a_comm_t *comm, const items_work_t *work, size_t block)
{
    round_t round = {work, open_exchange(comm, OP_REQUESTS, work->gathers ? 0 : SA2A_STREAMING)};
    if (work->gathers) {
        round.replies = open_exchange(comm, OP_REPLIES, 0);
        round.cursors = job_calloc((size_t)job_size(), sizeof(*round.cursors));
        round.batches = job_calloc((size_t)job_size(), sizeof(sa2a_batch_t *));
    }
    sa2a_pusher_t *pusher;
    library_require(sa2a_pusher_open(round.requests, sizeof(uint64_t), &pusher));
    size_t placed = 0;
    for (size_t first = 0; first < work->n_items; first += block) {
        push_block(&round, pusher, first,
                   first + block < work->n_items ? first + block : work->n_items);
        if (work->gathers)
            library_require(sa2a_pusher_flush(pusher));
        serve(&round, 0);
        if (work->gathers)
            place_replies(&round, placed, first);
        placed = first;
    }
    library_require(sa2a_pusher_close(pusher));
    library_require(sa2a_insert_finished(round.requests));
    serve(&round, SA2A_FOREVER);
    if (work->gathers) {
        library_require(sa2a_insert_finished(round.replies));
        place_replies(&round, placed, work->n_items);
        for (int rank = 0; rank < job_size(); rank++)
            sa2a_batch_release(round.batches[rank]);
        library_end_exchange(round.replies);
    }
    library_end_exchange(round.requests);
    free(round.cursors);
    free(round.batches);
}
