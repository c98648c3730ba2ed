/* What the public calls share. They check arguments, take the engine's lock and run the user's
 * callbacks, and leave every decision to the layers below. */
#ifndef SA2A_API_HANDLES_H
#define SA2A_API_HANDLES_H

#include "coll/coll.h"
#include "coll/plans.h"

/* Everything that the user holds keeps a reference, so it all outlives sa2a_comm_close(). */
struct sa2a_comm {
    sa2a_engine_t *engine;
    sa2a_context_t *ctx;
    size_t refs;
    size_t n_wrapped; /* inserted buffers that are not yet released */
    int ready_fd;     /* -1 until the user asks for a descriptor */
    int user_fd;
    bool ready_raised;
    sa2a_cache_t buffer_cache, foreign_cache;
    sa2a_coll_t coll;
    sa2a_plans_t plans;
};

/* What this layer keeps in each exchange. */
typedef struct sa2a_handle {
    sa2a_exchange_t *ex;
    enum { SA2A_HELD, SA2A_DESTROYED, SA2A_FREE_AFTER_CALLBACK } state;
    sa2a_done_fn done; /* NULL once it has returned */
    void *user;
    sa2a_alloc_fn alloc;
    sa2a_free_fn free;
    void *alloc_arg;
    sa2a_task_t callback;
    struct sa2a_pusher_state *pushers; /* those that are open */
} sa2a_handle_t;

struct sa2a_buffer {
    sa2a_comm_t *comm;
    sa2a_block_t *block;      /* holds `data` */
    sa2a_block_t *meta_block; /* holds a retained chunk's metadata, unless `block` does */
    uint8_t *data;
    size_t len;
    bool fresh; /* from the pool, and not a retained chunk */
    sa2a_reading_t reading;
};

#define SA2A_FAIL_NULL(pointer) \
    SA2A_FAIL(SA2A_ERR_INVALID, "%s: %s must not be NULL", __func__, pointer)

static inline sa2a_comm_t *sa2a_comm_of(const sa2a_exchange_t *ex)
{
    return SA2A_CONTAINER_OF(sa2a_exchange_coll(ex), sa2a_comm_t, coll);
}

static inline sa2a_comm_t *sa2a_comm_of_batch(const sa2a_batch_t *batch)
{
    return SA2A_CONTAINER_OF(sa2a_batch_info(batch)->batches, sa2a_comm_t, coll.receivers.batches);
}

static inline sa2a_engine_t *sa2a_engine_of(const sa2a_exchange_t *ex)
{
    return sa2a_comm_of(ex)->engine;
}

static inline sa2a_status_t sa2a_leave(sa2a_engine_t *engine, sa2a_status_t status)
{
    if (status >= SA2A_OK && status != SA2A_TIMEOUT)
        sa2a_engine_leave(engine);
    else
        sa2a_engine_leave_with_error(engine);
    return status;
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

/* Makes an open communicator with no transport. The caller holds the engine's lock. */
sa2a_status_t sa2a_comm_new(sa2a_engine_t *engine, const sa2a_config_t *config, bool in_process,
                            sa2a_comm_t **comm_p);

/* Ends an open communicator with no goodbye, as a crash would, and drops the user's reference. */
void sa2a_comm_drop(sa2a_comm_t *comm);
void sa2a_comm_unref(sa2a_comm_t *comm);

sa2a_status_t sa2a_check_rank(const sa2a_comm_t *comm, int rank, const char *role);
sa2a_status_t sa2a_check_open(const sa2a_comm_t *comm);

/* inspect.c */

/* Copies a struct that leads with its size into one of `size` bytes. Fields that the caller's lacks
 * are zero. If it sets one that this library lacks, the result is SA2A_ERR_UNSUPPORTED. */
sa2a_status_t sa2a_struct_read(const void *from, void *to, size_t size, const char *name);

/* exchange.c */

sa2a_status_t sa2a_check_ranks(const sa2a_comm_t *comm, const int *ranks, size_t n_ranks,
                               const char *role);

/* These check that the exchange has such an edge, or in a discovery could have. They need no lock.
 * The first also takes SA2A_ANY_SOURCE. */
sa2a_status_t sa2a_check_source(const sa2a_exchange_t *ex, int src);
sa2a_status_t sa2a_check_destination(const sa2a_exchange_t *ex, int dst);

/* Returns SA2A_TIMEOUT, and names the pending work unless the caller was only polling. */
SA2A_COLD sa2a_status_t sa2a_time_out(sa2a_exchange_t *ex, int src, int timeout_ms);

/* items.c */

/* Frees a list of pushers, but not their writers. */
void sa2a_pushers_free(struct sa2a_pusher_state *first);

/* buffer.c. The caller holds the lock, except for the first two. */

sa2a_status_t sa2a_buffer_alloc_in(sa2a_comm_t *comm, sa2a_memory_kind_t memory, size_t len,
                                   sa2a_buffer_t **buffer_p);
sa2a_status_t sa2a_check_buffer(const sa2a_buffer_t *buffer, size_t len);
void sa2a_buffer_free(sa2a_buffer_t *buffer);

/* Makes a block of the user's memory. It calls nothing until it is given a `release`. */
sa2a_status_t sa2a_foreign_create(sa2a_comm_t *comm, void *data, size_t len,
                                  sa2a_block_t **block_p);
void sa2a_foreign_own(sa2a_block_t *block, sa2a_free_fn release, void *arg, bool inserted);

/* Keeps `block`, if there is one, until the work now on `stream` is done. */
void sa2a_hold_for_stream(sa2a_comm_t *comm, sa2a_stream_t stream, sa2a_block_t *block);

#endif
