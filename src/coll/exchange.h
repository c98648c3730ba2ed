/* An exchange is a topology and one round over it. It passes each call and each record to a sender,
 * a receiver or its discovery, and acts on the verdict. It completes when no work is pending, or it
 * fails as a whole and tells the peers on its unfinished edges why. */
#ifndef SA2A_COLL_EXCHANGE_H
#define SA2A_COLL_EXCHANGE_H

#include "coll/discovery.h"
#include "coll/late.h"
#include "coll/pipe.h"
#include "coll/sender.h"

/* What the exchanges of a rank share. coll.h makes it, and feeds it with records. */
typedef struct sa2a_coll {
    sa2a_engine_t *engine;
    sa2a_rank_t rank;
    sa2a_match_t match;
    sa2a_senders_t senders;
    sa2a_receivers_t receivers;
    sa2a_discoveries_t discoveries;
    sa2a_pipes_t pipes;
    uint64_t next_round;
    bool has_had_late; /* some exchange has had SA2A_LATE_SOURCES */
    size_t handle_size;
    sa2a_cache_t cache;
    sa2a_task_t flush;
    sa2a_list_t ready;                        /* the exchanges with events not yet reported */
    void (*on_ready)(struct sa2a_coll *coll); /* if set, it is called when one is added */
    void (*on_idle)(struct sa2a_coll *coll);  /* if set, it is called as the caches fade */
} sa2a_coll_t;

/* Returns the first exchange on the ready list that still has events, or NULL. It stays on the list
 * until it is marked as reported. */
sa2a_exchange_t *sa2a_exchange_first_ready(sa2a_coll_t *coll, uint32_t *events_p);
void sa2a_exchange_mark_reported(sa2a_exchange_t *ex);

/* ---- One exchange ---- */

/* What a thread can wait for. The first is a topic of the sa2a_coll_t, and the others are an
 * exchange's. */
typedef enum sa2a_topic_kind {
    SA2A_TOPIC_READY = 1, /* some exchange is on the ready list */
    SA2A_TOPIC_EXTRACT,   /* the source has a batch, or has ended */
    SA2A_TOPIC_READABLE,
    SA2A_TOPIC_WRITABLE
} sa2a_topic_kind_t;

static inline uint64_t sa2a_topic(sa2a_topic_kind_t kind, int peer)
{
    return (uint64_t)kind << 32 | (uint32_t)peer;
}

/* The ranks and flags in `params` must be in range. The exchange does nothing until it is started.
 * When it completes or fails, it schedules `on_done` as a callback, unless that is NULL. */
sa2a_status_t sa2a_exchange_prepare(sa2a_coll_t *coll, const sa2a_exchange_params_t *params,
                                    sa2a_exchange_t **ex_p);
void sa2a_exchange_start(sa2a_exchange_t *ex, sa2a_task_t *on_done);

/* Adds the sources that are named late, and admits no others from now on. */
sa2a_status_t sa2a_exchange_close_sources(sa2a_exchange_t *ex, const int *srcs, size_t n_srcs);

/* Cancels a live exchange. The second also keeps the exchange off the ready list for good. */
void sa2a_exchange_abort(sa2a_exchange_t *ex, const char *reason);
void sa2a_exchange_withdraw(sa2a_exchange_t *ex);
void sa2a_exchange_free(sa2a_exchange_t *ex);

/* These three need no lock. */
sa2a_coll_t *sa2a_exchange_coll(const sa2a_exchange_t *ex);
const sa2a_topology_t *sa2a_exchange_topology(const sa2a_exchange_t *ex);
void *sa2a_exchange_handle(const sa2a_exchange_t *ex);

/* Returns SA2A_AGAIN while the exchange is live, and then SA2A_OK or its failure. */
sa2a_status_t sa2a_exchange_result(const sa2a_exchange_t *ex);

/* Returns SA2A_OK, or else the exchange's failure, which it makes the thread's last error. */
sa2a_status_t sa2a_exchange_check(const sa2a_exchange_t *ex);

/* Returns SA2A_DONE if that holds, and those of the `wanted` events that do. */
uint32_t sa2a_exchange_events(sa2a_exchange_t *ex, uint32_t wanted, int src, int dst);

/* Gives the next batch from `src`, which stays queued. Returns SA2A_AGAIN if the caller must wait,
 * and otherwise what sa2a_extract() should. */
sa2a_status_t sa2a_exchange_peek(sa2a_exchange_t *ex, int src, sa2a_batch_t **batch_p);

/* Gives the sender for `dst` if it takes inserts. A discovery adds one on first use. */
sa2a_status_t sa2a_exchange_sender(sa2a_exchange_t *ex, int dst, sa2a_sender_t **sender_p);
sa2a_exchange_t *sa2a_exchange_of(const sa2a_edge_t *edge);
sa2a_exchange_t *sa2a_exchange_of_round(sa2a_round_t *round);

/* Acts on the verdict of one of its edges: wakes waiters, and completes or fails if that is due. */
void sa2a_exchange_apply(sa2a_exchange_t *ex, sa2a_verdict_t verdict);

/* Lets sa2a_insert() find the cursor of a postbox that has an owner, with no call. */
void sa2a_exchange_show_cursor(sa2a_exchange_t *ex, sa2a_insert_cursor_t *cursor);

/* Checks that `sender`, or with NULL every sender, has no open writer. */
sa2a_status_t sa2a_exchange_check_writers(const sa2a_exchange_t *ex, const sa2a_sender_t *sender);

/* Takes no more inserts. The caller then finishes each sender that is still open. */
sa2a_status_t sa2a_exchange_finish(sa2a_exchange_t *ex);

/* Makes the thread's last error a timeout that names the pending work: all of it, or only that of
 * the source `src`. */
SA2A_COLD sa2a_status_t sa2a_exchange_time_out(sa2a_exchange_t *ex, int src);

/* Writes a line on the exchange's state, and one for each piece of pending work. */
void sa2a_exchange_list_pending(sa2a_exchange_t *ex, sa2a_text_t *text);

/* ---- News from the context ---- */

/* Lists the sender of an edge whose `first` record has come, if sources may still be named. */
void sa2a_exchange_admit(sa2a_exchange_t *ex, const sa2a_endpoint_t *ep,
                         const sa2a_record_t *first);

/* Adds a discovered receiver. If it cannot, the exchange fails and the receiver is disowned. */
void sa2a_exchange_adopt(sa2a_exchange_t *ex, sa2a_receiver_t *receiver);

/* Starts or ends the copy that brings a batch to the kind of memory that the exchange wants. */
void sa2a_exchange_place(sa2a_exchange_t *ex, sa2a_batch_t *batch);

/* These fail a live exchange that needs a peer which is down, or has been replaced. */
void sa2a_exchange_lose_endpoint(sa2a_exchange_t *ex, const sa2a_endpoint_t *ep);
void sa2a_exchange_forget_endpoint(sa2a_exchange_t *ex, const sa2a_endpoint_t *ep);

/* ---- Packing chunks into an exchange's frames (pack.c). These functions make progress on the way,
 * and some drop the engine's lock while they copy. ---- */

/* Copies a chunk into the postbox for `dst`, if that is possible without the engine's lock. */
static SA2A_ALWAYS_INLINE bool sa2a_pack_try_copy(sa2a_exchange_t *ex, int dst,
                                                  const sa2a_gather_t *chunk)
{
    sa2a_sender_t *sender = sa2a_edges_find(&sa2a_exchange_topology(ex)->senders, dst);
    return sender != NULL && chunk->len <= SA2A_POSTBOX_CHUNK_MAX &&
           sa2a_postbox_try_append(sa2a_sender_postbox(sender), chunk);
}

sa2a_status_t sa2a_pack_copy(sa2a_exchange_t *ex, int dst, const sa2a_gather_t *chunk);

/* Sends a chunk whose one segment is in `block`, by reference if that is faster than a copy. A
 * `fresh` block is this rank's to shrink, and nobody else is reading it. */
sa2a_status_t sa2a_pack_block(sa2a_exchange_t *ex, int dst, const sa2a_gather_t *chunk,
                              sa2a_block_t *block, bool fresh);

/* Says whether a payload in one of this rank's blocks can be sent from where it is. */
bool sa2a_pack_can_lend(const sa2a_exchange_t *ex, const sa2a_block_t *block, const void *data);

/* Sends chunks whose payloads `stream` may still be writing. They are copied on the device, unless
 * there is just one, in a `block` that can be lent. */
sa2a_status_t sa2a_pack_on_stream(sa2a_exchange_t *ex, int dst, const sa2a_cuda_chunk_t *chunks,
                                  size_t n_chunks, sa2a_block_t *block, bool fresh,
                                  sa2a_stream_t stream);

void sa2a_pack_flush(sa2a_exchange_t *ex);
sa2a_status_t sa2a_pack_finish(sa2a_exchange_t *ex);
sa2a_status_t sa2a_pack_finish_for(sa2a_exchange_t *ex, int dst);

sa2a_status_t sa2a_pack_open_writer(sa2a_exchange_t *ex, int dst, sa2a_writer_t **writer_p);
sa2a_status_t sa2a_pack_make_room(sa2a_writer_t *writer, size_t meta_len, size_t len);
void sa2a_pack_flush_writer(sa2a_writer_t *writer);
void sa2a_pack_close_writer(sa2a_writer_t *writer);

#endif
