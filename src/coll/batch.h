/* A batch is a frame that has arrived, with its attachment if it has one. It waits in its
 * receiver's queue and its round's until the user extracts it, and then is the user's. */
#ifndef SA2A_COLL_BATCH_H
#define SA2A_COLL_BATCH_H

#include "coll/edge.h"

/* What the batches of a rank share. It starts zeroed, except that its list is initialised. */
typedef struct sa2a_batches {
    sa2a_list_t copying; /* the batches that wait for the GPU */
    sa2a_cache_t cache, small_cells, large_cells;
} sa2a_batches_t;

/* How far the payloads are on their way into the kind of memory that the exchange wants. */
typedef enum sa2a_placement {
    SA2A_PLACED,        /* the batch can be extracted */
    SA2A_UNPLACED,      /* it may need a copy, which has not been started or could not be */
    SA2A_AWAITING_ROOM, /* the device is full, but may have room when a stream finishes */
    SA2A_AWAITING_COPY,
    SA2A_COPY_FAILED
} sa2a_placement_t;

/* What others may read of a batch. Once it is extracted, they need no lock. */
typedef struct sa2a_batch_info {
    sa2a_batches_t *batches;
    sa2a_endpoint_t *ep;
    sa2a_edge_t *edge;      /* NULL once it is extracted */
    sa2a_block_t *frame;    /* holds the metadata; NULL if there are no chunks */
    sa2a_block_t *payloads; /* the same block, or an attachment, or a copy */
    size_t count;
    uint64_t charge;
    bool last, eager;
    sa2a_placement_t placement;
} sa2a_batch_info_t;

const sa2a_batch_info_t *sa2a_batch_info(const sa2a_batch_t *batch);

/* These take a reference to the body, or copy an inline one. They fail if there is no memory. */
sa2a_batch_t *sa2a_batch_create(sa2a_batches_t *batches, sa2a_edge_t *edge,
                                const sa2a_record_t *record, const sa2a_body_t *body);
bool sa2a_batch_attach(sa2a_batch_t *batch, const sa2a_record_t *record, const sa2a_body_t *body);
void sa2a_batch_free(sa2a_batch_t *batch);

/* Appends the batch to a receiver's `queue`, and to the round's queue if its edge has a round. */
void sa2a_batch_enqueue(sa2a_batch_t *batch, sa2a_list_t *queue);
void sa2a_batch_dequeue(sa2a_batch_t *batch);

/* Once a receiver is given a round, these add its batches to that round and start their copies. */
void sa2a_batches_join_round(sa2a_list_t *queue, sa2a_round_t *round);
void sa2a_batches_start_copies(sa2a_list_t *queue);

/* These return NULL if there is no batch. */
sa2a_batch_t *sa2a_batches_first(sa2a_list_t *queue);
sa2a_batch_t *sa2a_batches_first_of_round(sa2a_round_t *round);

/* Marks the newest batch as its edge's last. Returns false if the queue is empty. */
bool sa2a_batches_mark_last(sa2a_list_t *queue);
size_t sa2a_batches_count_chunks(const sa2a_list_t *queue);

/* Takes the placement as far as it can go now. If the batch is left SA2A_UNPLACED, the thread's
 * last error says why. It waits for room on the device only with `may_wait`. */
sa2a_verdict_t sa2a_batch_place(sa2a_batch_t *batch, bool may_wait);

/* The first says whether a batch waits for the GPU. The second goes from NULL to NULL over
 * those. */
bool sa2a_batch_is_waiting(const sa2a_batch_t *batch);
sa2a_batch_t *sa2a_batches_next_copying(sa2a_batches_t *batches, sa2a_batch_t *previous);

sa2a_reading_t *sa2a_batch_reading(sa2a_batch_t *batch);

/* Fills up to `max` views. Returns SA2A_END if no chunk is left, or SA2A_ERR_PROTOCOL. */
sa2a_status_t sa2a_batch_decode(sa2a_batch_t *batch, sa2a_chunk_t *chunks, size_t max,
                                size_t stride, size_t *n_p);

/* Returns the chunk's payload, or NULL if the view is not one of this batch. */
uint8_t *sa2a_batch_locate(const sa2a_batch_t *batch, const sa2a_chunk_t *chunk);

/* Returns a reference to a block that keeps a located chunk and its metadata, but not the rest of
 * the frame. Returns NULL if the chunk needs the batch's own blocks, or is most of them. */
sa2a_block_t *sa2a_batch_part(sa2a_batch_t *batch, sa2a_context_t *ctx, const sa2a_chunk_t *chunk);

/* The first returns the size of a block that can hold the batch. The second moves an extracted
 * batch into such a block, and drops the engine's lock while it copies. */
size_t sa2a_batch_size(const sa2a_batch_t *batch);
void sa2a_batch_move(sa2a_batch_t *batch, sa2a_block_t *block, sa2a_engine_t *engine);

#endif
