/* What the public calls share. */
#ifndef SA2A_API_HANDLES_H
#define SA2A_API_HANDLES_H

#include "coll/outbox.h"
#include "coll/source.h"
#include "util/error.h"

#include <inttypes.h>

/* Everything that the user holds keeps a reference, so it all outlives sa2a_comm_close(). */
struct sa2a_comm {
    sa2a_engine_t *engine;
    size_t refs;
    sa2a_coll_t coll;
    sa2a_net_t net;

    sa2a_list_t ready; /* exchanges with events not yet reported */
    int ready_fd;      /* -1 until the user asks for a descriptor */
    int user_fd;
    bool ready_raised;

    size_t n_wrapped; /* inserted buffers that are not yet released */
    size_t n_stalled; /* edges */
    uint64_t stalls_counted_ns;
    uint64_t stalls, stall_ns;

    sa2a_cache_t writer_cache, buffer_cache, foreign_cache;
};

struct sa2a_buffer {
    sa2a_comm_t *comm;
    sa2a_block_t *block;      /* holds `data` */
    sa2a_block_t *meta_block; /* holds a retained chunk's metadata */
    uint8_t *data;
    size_t len;
    bool fresh; /* from the pool, and not a retained chunk */
    sa2a_reading_t reading;
};

#define SA2A_FAIL_NULL(pointer) \
    SA2A_FAIL(SA2A_ERR_INVALID, "%s: %s must not be NULL", __func__, pointer)

static inline sa2a_comm_t *sa2a_comm_of(sa2a_coll_t *coll)
{
    return SA2A_CONTAINER_OF(coll, sa2a_comm_t, coll);
}

static inline sa2a_engine_t *sa2a_engine_of(const sa2a_exchange_t *ex)
{
    return sa2a_comm_of(ex->coll)->engine;
}

/* Leaves the engine and returns `status`. The work and the callbacks that leaving runs can set the
 * thread's last error, so the one that goes with `status` is put back. */
static inline sa2a_status_t sa2a_leave(sa2a_engine_t *engine, sa2a_status_t status)
{
    if (status >= SA2A_OK && status != SA2A_TIMEOUT) {
        sa2a_engine_leave(engine);
    } else {
        sa2a_error_t error = *sa2a_last_error();
        sa2a_engine_leave(engine);
        sa2a_error_repeat(&error);
    }
    return status;
}

/* Enters the engine to flush or finish. Small frames leave with no pass, so without a progress
 * thread a rank that only sends would never hear of a death or a refusal. */
static inline void sa2a_enter_to_send(const sa2a_exchange_t *ex)
{
    sa2a_comm_t *comm = sa2a_comm_of(ex->coll);
    sa2a_engine_enter(comm->engine);
    sa2a_engine_count_call(comm->engine);
    if (SA2A_UNLIKELY(!sa2a_net_has_thread(&comm->net)))
        sa2a_engine_keep_up(comm->engine);
}

static inline sa2a_status_t sa2a_check_chunk(const void *meta, size_t meta_len, size_t len)
{
    if (meta_len > SA2A_MAX_META_LEN)
        return SA2A_FAIL(SA2A_ERR_INVALID, "%zu bytes of metadata is over the limit of %d",
                         meta_len, SA2A_MAX_META_LEN);
    if (len > SA2A_CHUNK_LEN_MAX)
        return SA2A_FAIL(SA2A_ERR_INVALID, "a payload of %zu bytes is over the limit of %" PRIu64,
                         len, SA2A_CHUNK_LEN_MAX);
    if (meta == NULL && meta_len > 0)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the metadata is NULL, but has %zu bytes", meta_len);
    return SA2A_OK;
}

/* comm.c */

/* Makes an open communicator with no transport, on an engine that is entered. */
sa2a_status_t sa2a_comm_new(sa2a_engine_t *engine, const sa2a_config_t *config, bool in_process,
                            sa2a_comm_t **comm_p);

/* Ends an open one with no goodbye, as a crash would, and drops the user's reference. */
void sa2a_comm_drop(sa2a_comm_t *comm);

void sa2a_comm_unref(sa2a_comm_t *comm);

sa2a_status_t sa2a_check_rank(const sa2a_comm_t *comm, int rank, const char *role);

/* Returns SA2A_ERR_STATE once the communicator is closing. */
sa2a_status_t sa2a_check_open(const sa2a_comm_t *comm);

/* Why `peer` has failed, or NULL if it is not known to have. The engine is entered. */
const sa2a_error_t *sa2a_failure_of(const sa2a_comm_t *comm, int peer);

/* inspect.c */

/* sa2a_comm_path(), with the engine entered. */
const char *sa2a_path_to(const sa2a_comm_t *comm, int peer);

/* params.c */

/* Copies a struct that leads with its size into one of `size` bytes. Fields that the caller's lacks
 * are zero; fields that this library lacks must be, or it copies and returns
 * SA2A_ERR_UNSUPPORTED. */
sa2a_status_t sa2a_struct_read(const void *from, void *to, size_t size, const char *name);

/* The reverse: fills as much as the caller's struct has, and zeroes the rest of it. */
sa2a_status_t sa2a_struct_write(const void *from, size_t size, void *to, const char *name);

/* exchange.c */

/* Whether `ex` has, or in a discovery could have, such an edge. These two need no lock. The first
 * also takes SA2A_ANY_SOURCE. */
sa2a_status_t sa2a_check_source(sa2a_exchange_t *ex, int src);
sa2a_status_t sa2a_check_destination(sa2a_exchange_t *ex, int dst);

/* Returns SA2A_TIMEOUT, and says who is owing unless the caller was only polling. */
sa2a_status_t sa2a_time_out(sa2a_exchange_t *ex, int src, int timeout_ms);

/* events.c */

extern const sa2a_coll_hooks_t sa2a_event_hooks;

/* Brings `stall_ns` up to now. */
void sa2a_count_stalls(sa2a_comm_t *comm);

/* extract.c */

/* The first batch of `src`, or of SA2A_ANY_SOURCE; NULL if there is none. The engine is entered. */
sa2a_batch_t *sa2a_next_batch(sa2a_exchange_t *ex, int src);

/* buffer.c */

/* Makes a block of the user's memory. It calls nothing until it is given a `release`. */
sa2a_status_t sa2a_foreign_create(sa2a_comm_t *comm, void *data, size_t len,
                                  sa2a_block_t **block_p);
void sa2a_foreign_own(sa2a_block_t *block, sa2a_free_fn release, void *arg, bool inserted);

sa2a_status_t sa2a_buffer_alloc_in(sa2a_comm_t *comm, sa2a_memory_kind_t memory, size_t len,
                                   sa2a_buffer_t **buffer_p);

sa2a_status_t sa2a_check_buffer(const sa2a_buffer_t *buffer, size_t len);

/* The engine is entered. */
void sa2a_buffer_free(sa2a_buffer_t *buffer);

/* insert.c; the engine is entered */

/* Gives the outbox for `dst`, which a discovery adds on first use. */
sa2a_status_t sa2a_find_outbox(sa2a_exchange_t *ex, int dst, sa2a_outbox_t **outbox_p);

/* frames.c; the engine is entered */

/* A chunk up to this size is copied under the postbox's lock. A larger one gets its own frame. */
#define SA2A_POSTBOX_CHUNK_MAX (32 * SA2A_KIB)

/* Sends the postbox and opens a new frame, making progress on the way. SA2A_AGAIN flushes the
 * exchange. */
sa2a_status_t sa2a_open_frame(sa2a_outbox_t *outbox, size_t room, size_t attachment_len,
                              sa2a_frame_t *frame);

/* Makes room for a chunk that does not fit in `frame`: by growing it, or by publishing it and
 * opening another. Unless this returns SA2A_OK, the frame is published and there is none. */
sa2a_status_t sa2a_replace_frame(sa2a_outbox_t *outbox, size_t room, sa2a_frame_t *frame);

/* Sends `frame`, if there is one, after whatever is in the postbox. */
void sa2a_publish_frame(sa2a_outbox_t *outbox, sa2a_frame_t *frame);

/* cuda.c */

/* Keeps `block`, if there is one, until the work now on `stream` is done. The engine is entered. */
void sa2a_hold_for_stream(sa2a_comm_t *comm, struct CUstream_st *stream, sa2a_block_t *block);

/* writer.c */

/* Frees the writers of an exchange that is being destroyed. */
void sa2a_writers_free(sa2a_exchange_t *ex);

#endif
