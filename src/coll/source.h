/* The receiving end of an edge.
 *
 *     EXPECTED --first record--> RECEIVING <--> ATTACHING
 *                                    |  END, ABORT or the link's loss
 *                                    v
 *                                  ENDED
 *
 * A source is made by whichever comes first, its exchange or its edge, and waits in line for the
 * other: on an edge, the nth round sent meets the nth received. One that is refused drops what
 * comes. It lives until its edge has ended and its exchange has gone, so the edge of a cancelled
 * exchange is never taken for the next round's. */
#ifndef SA2A_COLL_SOURCE_H
#define SA2A_COLL_SOURCE_H

#include "coll/budget.h"
#include "coll/exchange.h"

typedef enum sa2a_source_state {
    SA2A_SOURCE_EXPECTED,
    SA2A_SOURCE_RECEIVING,
    SA2A_SOURCE_ATTACHING,
    SA2A_SOURCE_ENDED
} sa2a_source_state_t;

struct sa2a_source {
    int peer;
    sa2a_source_state_t state;
    sa2a_coll_t *coll;
    sa2a_link_t *link;
    sa2a_exchange_t *ex;
    uint64_t op_id;
    uint64_t round; /* the sender's, once the edge has begun */
    uint16_t flags; /* likewise */
    bool claimed;   /* it has had its exchange, or never will */
    bool refused;
    bool acked;
    bool in_line;   /* in `unmatched`, as its entry or one of that entry's `line` */
    bool streaming; /* counted in the collective's `n_streaming_in` */

    sa2a_error_t *cause; /* of its refusal, if that came before its end */

    sa2a_list_t coll_node;
    sa2a_list_t node; /* in its exchange, or until then its census */
    sa2a_list_t line;
    sa2a_entry_t line_entry;
    sa2a_entry_t arriving_entry;

    uint64_t next_ordinal;
    sa2a_list_t batches;
    sa2a_batch_t *unattached;
    uint64_t held;
    uint64_t edge_charge; /* counted, or drawn on the allowance, until it is claimed */

    /* Streaming. */
    uint64_t extracted, reported, limit;
    uint64_t promised;
    uint64_t seen_early;
};

/* The stream, if any, on which the user reads a batch or a retained chunk. */
typedef struct sa2a_reading {
    bool acquired;
    struct CUstream_st *stream;
} sa2a_reading_t;

struct sa2a_batch {
    sa2a_frame_reader_t reader;
    sa2a_coll_t *coll;
    sa2a_link_t *link;
    sa2a_block_t *frame_block;
    sa2a_block_t *attachment_block;
    size_t count;
    bool last;
    sa2a_reading_t reading;

    /* Until it is extracted. */
    sa2a_source_t *source;
    sa2a_list_t source_node;
    sa2a_list_t exchange_node;
    uint64_t charge;
    bool early;
    sa2a_memory_kind_t sent_in;
    bool misplaced; /* it may need a copy, which has not been started */
    sa2a_list_t copying_node;
};

/* The block that holds the payloads; NULL if there are no chunks. */
static inline sa2a_block_t *sa2a_batch_payloads(const sa2a_batch_t *batch)
{
    return batch->attachment_block != NULL ? batch->attachment_block : batch->frame_block;
}

static inline bool sa2a_batch_is_copying(const sa2a_batch_t *batch)
{
    return !sa2a_list_empty(&batch->copying_node);
}

static inline bool sa2a_source_is_whole(const sa2a_source_t *source)
{
    return source->state == SA2A_SOURCE_ENDED && !source->refused;
}

/* The sender's mode; the edge has begun. */
static inline bool sa2a_source_is_holding(const sa2a_source_t *source)
{
    return (source->flags & SA2A_FLAG_STREAMING) == 0;
}

/* match.c: pairing edges with exchanges */

/* Gives `ex` its source for `peer`, in a way that can be undone until they are bound. */
sa2a_status_t sa2a_source_reserve(sa2a_exchange_t *ex, int peer);
void sa2a_sources_unreserve(sa2a_exchange_t *ex);
void sa2a_sources_bind(sa2a_exchange_t *ex);

/* Gives a discovered source to `ex`. Without memory, fails `ex` and disowns the source. */
void sa2a_source_adopt(sa2a_exchange_t *ex, sa2a_source_t *source);

/* The source for the edge that `record` begins. NULL if there is no memory. */
sa2a_source_t *sa2a_source_begin(sa2a_coll_t *coll, sa2a_link_t *link, const sa2a_record_t *record);

/* Says that no more records will come, and frees the source if its exchange has gone. */
void sa2a_source_end(sa2a_source_t *source);

/* Says that it has no exchange any more, and frees it if its edge has ended. */
void sa2a_source_abandon(sa2a_source_t *source);

/* Refuses and abandons one that was never claimed. */
void sa2a_source_disown(sa2a_source_t *source, const sa2a_error_t *cause);

void sa2a_sources_lose_link(sa2a_coll_t *coll, const sa2a_link_t *link);
void sa2a_sources_forget_link(sa2a_coll_t *coll, const sa2a_link_t *link);
void sa2a_sources_apply_discards(sa2a_coll_t *coll);
void sa2a_sources_close(sa2a_coll_t *coll);

/* source.c: the state machine */

/* Returns NULL, or what is wrong with the record. */
const char *sa2a_source_receive(sa2a_coll_t *coll, sa2a_link_t *link, const sa2a_record_t *record,
                                const sa2a_body_t *body);

/* Stops counting the edge itself, which has found its exchange or is going. */
void sa2a_source_discharge(sa2a_source_t *source);

/* Acts on what reached the sources of `ex` before it was created. */
void sa2a_sources_review(sa2a_exchange_t *ex);

/* Drops the rest of the edge, and tells its sender why. Has no effect once it has ended. */
void sa2a_source_refuse(sa2a_source_t *source, const sa2a_error_t *cause);

/* Refuses it, and fails its exchange: now, or when it gets one. */
void sa2a_source_fail(sa2a_source_t *source, const sa2a_error_t *cause);

/* A record that names the source's edge to its sender. */
sa2a_record_t sa2a_source_reply(const sa2a_source_t *source, sa2a_record_type_t type);

/* batch.c: what has arrived, and the credit for more */

/* NULL if there is no memory. */
sa2a_batch_t *sa2a_batch_create(sa2a_source_t *source, const sa2a_record_t *record,
                                const sa2a_body_t *body);
bool sa2a_batch_attach(sa2a_batch_t *batch, const sa2a_record_t *record, const sa2a_body_t *body);
void sa2a_batch_queue(sa2a_batch_t *batch);

/* Takes the first batch of its source off the queues. */
void sa2a_batch_extract(sa2a_batch_t *batch);

/* It is on no queue. */
void sa2a_batch_free(sa2a_batch_t *batch);

void sa2a_source_drop_unattached(sa2a_source_t *source);
void sa2a_source_drop_batches(sa2a_source_t *source);

/* Renews the source's window, and tells the sender if that is due, or with `first`. */
void sa2a_source_grant(sa2a_source_t *source, bool first);

/* place.c: kinds of memory. The batches are queued, and their sources have exchanges. */

/* Starts the copy that a misplaced batch needs, if any, or its wait for room on the device. */
sa2a_status_t sa2a_batch_place(sa2a_batch_t *batch);

/* The same for any batch, if it is its turn. A failure is left for extraction to meet. */
void sa2a_batch_try_placing(sa2a_batch_t *batch);

void sa2a_batch_stop_copying(sa2a_batch_t *batch);
void sa2a_batches_finish_copies(sa2a_coll_t *coll);

#endif
