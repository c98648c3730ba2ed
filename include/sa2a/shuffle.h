/* A shuffle: chunks go to partitions, and each partition to the rank that owns it.
 *
 *     sa2a_shuffle_create(comm, &params, &shuffle);
 *     sa2a_shuffle_insert(shuffle, partition, NULL, 0, data, len, SA2A_FOREVER);  for each chunk
 *     sa2a_shuffle_insert_finished(shuffle);
 *     sa2a_shuffle_wait(shuffle, SA2A_FOREVER);
 *     sa2a_partition_open(shuffle, partition, &reader);         for each that this rank owns
 *     for (; sa2a_partition_next(reader, &piece) == SA2A_OK; sa2a_piece_release(&piece))
 *         use(&piece.chunk);
 *     sa2a_partition_close(reader);
 *     sa2a_shuffle_destroy(shuffle);
 *
 * A shuffle receives on a thread of its own, so no caller has to drain it. What passes its budget
 * moves from the device to the host, and from there to a file. Once it is complete, a partition
 * gives its chunks in order of their source's rank, and then of insertion.
 *
 * The conventions are those of sa2a.h. A call that has a timeout may block. Any callback of the
 * communicator can run on a shuffle's thread. So no callback may destroy a shuffle, or wait for one
 * except with a timeout of 0. Before closing a communicator, destroy its shuffles or wait until
 * they have completed or failed.
 *
 * The rank that finds a fault gets its status. Others may get SA2A_ERR_CANCELLED with that text. */
#ifndef SA2A_SHUFFLE_H
#define SA2A_SHUFFLE_H

#include <sa2a/cuda.h>
#include <sa2a/sa2a.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sa2a_shuffle sa2a_shuffle_t;
typedef struct sa2a_reservation sa2a_reservation_t; /* room for chunks that are written in place */
typedef struct sa2a_partition sa2a_partition_t;     /* a reader of one partition */

enum { SA2A_MAX_PARTITIONS = 1 << 24, SA2A_SHUFFLE_MAX_META_LEN = 1 << 20 };

/* ---- A shuffle's life ---- */

/* Which of a group's n members owns partition p, of `n_partitions`. */
typedef enum sa2a_ownership SA2A_MAY_GROW {
    SA2A_OWNERS_ROUND_ROBIN = 0, /* the member with index p % n */
    SA2A_OWNERS_CONTIGUOUS,      /* the member with index p * n / n_partitions */
    SA2A_OWNERS_TABLE            /* the rank `owners[p]` */
} sa2a_ownership_t;

/* Runs exactly once, on the shuffle's thread, when it completes or fails. sa2a_last_error() then
 * describes the failure. Must not block, and must not destroy the shuffle. A failure can run it
 * before sa2a_shuffle_create() returns. sa2a_shuffle_wait() may return before it has run, but
 * sa2a_shuffle_destroy() waits for it. */
typedef void (*sa2a_shuffle_done_fn)(sa2a_shuffle_t *shuffle, sa2a_status_t status, void *user);

typedef struct sa2a_shuffle_params {
    size_t struct_size;

    /* The ranks must agree on these. Two that meet and differ fail with SA2A_ERR_MISMATCH. */
    uint64_t op_id;            /* one of the communicator's, as for an exchange */
    const sa2a_group_t *group; /* the ranks that take part; NULL for all */
    uint32_t n_partitions;     /* from 1 */
    sa2a_ownership_t ownership;
    const int *owners;  /* with SA2A_OWNERS_TABLE: a member's rank for each partition */
    uint32_t alignment; /* of payloads: a power of two from 8, and 64 by default */

    uint32_t flags; /* SA2A_LATE_SOURCES, SA2A_WRITE_BEHIND, at most one SA2A_INTO_ flag */

    /* In `host_budget`, a chunk that another rank of this host has lent counts twice. */
    uint64_t host_budget;  /* for what this rank keeps on the host, in bytes; 0 for no limit */
    uint64_t cuda_budget;  /* for what it keeps on the device; 0 for no limit */
    const char *spill_dir; /* NULL: passing `host_budget` fails the shuffle with SA2A_ERR_LIMIT */
    sa2a_shuffle_done_fn done;
    void *user;

    /* How many of the bytes that leave the device may go to pinned memory, which is several times
     * faster to write and to read back. It stays in the pool until sa2a_comm_trim(). */
    uint64_t pinned_budget;
} sa2a_shuffle_params_t;

/* Starts a shuffle. Local: it waits for nobody. Every member of the group creates it, and finishes
 * inserting. With SA2A_LATE_SOURCES other ranks may do so too, in order to send.
 * SA2A_ERR_SYSTEM: no file can be made in `spill_dir`, which cancels the shuffle at the peers.
 * SA2A_ERR_STATE: as for an exchange. */
SA2A_API sa2a_status_t sa2a_shuffle_create(sa2a_comm_t *comm, const sa2a_shuffle_params_t *params,
                                           sa2a_shuffle_t **shuffle_p);

/* With SA2A_LATE_SOURCES, names the ranks outside the group that have created the shuffle, or will.
 * Members may be listed too. Each member calls this once, and on other ranks it has no effect.
 * If this member has heard from a rank that is not named, the shuffle fails with SA2A_ERR_MISMATCH.
 * One whose first message arrives later is left out, with no error. It may then wait until this
 * member discards the op id. */
SA2A_API sa2a_status_t sa2a_shuffle_name_senders(sa2a_shuffle_t *shuffle, const int *ranks,
                                                 size_t n_ranks);

/* Says that this rank inserts no more. Required, also if it inserted nothing.
 * SA2A_ERR_STATE: said twice. */
SA2A_API sa2a_status_t sa2a_shuffle_insert_finished(sa2a_shuffle_t *shuffle);

/* Blocks until the shuffle is complete: this rank has finished, its partitions are whole, and no
 * peer needs another call from it. Otherwise returns the failure. SA2A_TIMEOUT names the peers. */
SA2A_API sa2a_status_t sa2a_shuffle_wait(sa2a_shuffle_t *shuffle, int timeout_ms);

/* Like sa2a_exchange_cancel(). */
SA2A_API void sa2a_shuffle_cancel(sa2a_shuffle_t *shuffle, const char *reason);

/* Cancels the shuffle if it is not complete, waits for its thread, and frees it; NULL is ignored.
 * No other call on it or its reservations may be running. Open partitions and pieces stay valid
 * until closed or released. */
SA2A_API void sa2a_shuffle_destroy(sa2a_shuffle_t *shuffle);

SA2A_API uint32_t sa2a_shuffle_n_partitions(const sa2a_shuffle_t *shuffle);
SA2A_API size_t sa2a_shuffle_alignment(const sa2a_shuffle_t *shuffle);

/* Returns the rank that owns `partition`, or -1 if there is no such partition. */
SA2A_API int sa2a_shuffle_owner(const sa2a_shuffle_t *shuffle, uint32_t partition);

/* ---- Inserting ----
 * These wait while the owner has no room. They can return SA2A_ERR_STATE after finishing, or the
 * shuffle's failure. After SA2A_TIMEOUT, repeat the call. */

/* Optional: checks that the ranks agree on what the chunks hold. `text` describes that, in lines of
 * at most SA2A_SHUFFLE_MAX_META_LEN bytes in all. If any two texts differ, even of one rank, the
 * shuffle fails with SA2A_ERR_MISMATCH, which quotes the first line that does. The members compare
 * them as they arrive, so SA2A_OK here does not mean that they agree. */
SA2A_API sa2a_status_t sa2a_shuffle_declare(sa2a_shuffle_t *shuffle, const char *text,
                                            int timeout_ms);

/* Copies a chunk for `partition`. Small chunks are packed, as by sa2a_insert(). */
SA2A_API sa2a_status_t sa2a_shuffle_insert(sa2a_shuffle_t *shuffle, uint32_t partition,
                                           const void *meta, size_t meta_len, const void *data,
                                           size_t len, int timeout_ms);

/* Like sa2a_shuffle_insert(), as a device chunk, by a copy on `stream`. See sa2a_cuda_insert(). */
SA2A_API sa2a_status_t sa2a_shuffle_cuda_insert(sa2a_shuffle_t *shuffle, uint32_t partition,
                                                const void *meta, size_t meta_len, const void *data,
                                                size_t len, sa2a_stream_t stream, int timeout_ms);

/* A chunk that is to be written in place. */
typedef struct sa2a_shuffle_chunk {
    uint32_t partition;
    size_t len;
    const void *meta; /* copied when it is reserved */
    size_t meta_len;
    void *data; /* the output: room for `len` bytes */
} sa2a_shuffle_chunk_t;

/* Gives room in `memory` for chunks of any partitions, and sets each `data`. Those of one owner
 * keep their order, and travel together. It never waits for room, and the budget does not count it.
 * If it refuses, each `data` is undefined. */
SA2A_API sa2a_status_t sa2a_shuffle_reserve(sa2a_shuffle_t *shuffle, sa2a_memory_kind_t memory,
                                            sa2a_shuffle_chunk_t *chunks, size_t n_chunks,
                                            sa2a_reservation_t **reservation_p);

/* Suggests how many bytes to reserve at a time, so as to stay near the budget. More is allowed. */
SA2A_API size_t sa2a_shuffle_reserve_hint(const sa2a_shuffle_t *shuffle);

/* Inserts the chunks, with no copy, and on SA2A_OK frees the reservation. After any other status
 * some may have left, so write no more: repeat the call to send the rest, or release it. */
SA2A_API sa2a_status_t sa2a_reservation_commit(sa2a_reservation_t *reservation, int timeout_ms);

/* Like sa2a_reservation_commit(), for chunks that work on `stream` may still be writing. Device
 * memory always needs this call. */
SA2A_API sa2a_status_t sa2a_reservation_cuda_commit(sa2a_reservation_t *reservation,
                                                    sa2a_stream_t stream, int timeout_ms);

/* Frees a reservation that was not committed, even after its shuffle is destroyed. No stream may
 * still be writing it. NULL is ignored. */
SA2A_API void sa2a_reservation_release(sa2a_reservation_t *reservation);

/* ---- Reading ---- */

/* One chunk of a partition. It is valid until released, on any thread, even after its reader, the
 * shuffle and the communicator are gone. A chunk that was spilled to a file is on the host. */
typedef struct sa2a_piece {
    sa2a_chunk_t chunk;
    int source;
    struct sa2a_piece_memory *handle; /* the library's */
} sa2a_piece_t;

/* Opens a partition of this rank at its first piece, as often as wanted. A reader belongs to one
 * thread at a time, and outlives the shuffle. Returns the shuffle's failure, if it has failed.
 * SA2A_ERR_STATE: the shuffle is not complete, or the partition was dropped.
 * SA2A_ERR_SYSTEM: as for sa2a_partition_next(). */
SA2A_API sa2a_status_t sa2a_partition_open(sa2a_shuffle_t *shuffle, uint32_t partition,
                                           sa2a_partition_t **reader_p);

/* Gives the next piece, in place or read from the file. SA2A_END: the partition was read whole.
 * SA2A_ERR_SYSTEM: the file cannot be read or has changed. After an error the reader stays where it
 * was, so it never skips a piece. */
SA2A_API sa2a_status_t sa2a_partition_next(sa2a_partition_t *reader, sa2a_piece_t *piece);

/* NULL is ignored. */
SA2A_API void sa2a_partition_close(sa2a_partition_t *reader);

/* Says that a partition will not be opened again, so that its memory can go before the shuffle
 * does. Open readers go on. Its errors are those of sa2a_partition_open(). */
SA2A_API sa2a_status_t sa2a_partition_drop(sa2a_shuffle_t *shuffle, uint32_t partition);

/* Releases a piece and zeroes it. NULL and a zeroed piece are ignored. */
SA2A_API void sa2a_piece_release(sa2a_piece_t *piece);

/* Like sa2a_piece_release(), once the work now on `stream` is done. A piece that was spilled to
 * pageable memory goes at once. Unless it returns SA2A_OK, the piece is still the caller's. */
SA2A_API sa2a_status_t sa2a_piece_cuda_release(sa2a_piece_t *piece, sa2a_stream_t stream);

/* ---- Seeing what it does ---- */

/* Like sa2a_exchange_describe(), for the exchange that carries the shuffle. */
SA2A_API sa2a_status_t sa2a_shuffle_describe(sa2a_shuffle_t *shuffle, char **text_p);

/* The tag is not the call's name, which would hide it in C++. */
typedef struct sa2a_shuffle_counter_set {
    size_t struct_size;
    uint64_t chunks_received, bytes_received; /* bytes of payload */
    uint64_t host_bytes, host_bytes_peak;     /* counted against `host_budget` while receiving */
    uint64_t device_bytes, device_bytes_peak; /* likewise, against `cuda_budget` */
    uint64_t bytes_to_host;                   /* spilled from the device */
    uint64_t bytes_to_file, writes_to_file;   /* spilled from the host, headers included */
} sa2a_shuffle_counters_t;

SA2A_API sa2a_status_t sa2a_shuffle_counters(sa2a_shuffle_t *shuffle,
                                             sa2a_shuffle_counters_t *counters);

#ifdef __cplusplus
}
#endif

#endif
