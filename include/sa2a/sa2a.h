/* sa2a: a sparse all-to-all collective.
 *
 * Each rank streams chunks of any size to a few others and receives theirs in order.
 *
 * Unless a declaration says otherwise, a call
 *   - may come from any thread, and does not block;
 *   - keeps none of the pointers that it is given, and writes its outputs only on SA2A_OK;
 *   - changes nothing when it refuses, and explains itself through sa2a_last_error();
 *   - can return SA2A_ERR_INVALID for a bad argument and SA2A_ERR_NO_MEMORY.
 * A timeout is in milliseconds: 0 makes one progress pass, and a negative one has no limit. When it
 * runs out, the call returns SA2A_TIMEOUT. Its error may name no peer if the timeout was 0. In the
 * `done` of an exchange or a plan, and in a release, `free` or idle function, every timeout counts
 * as 0.
 * In a struct that leads with `struct_size`, set that to its sizeof; zero is every default.
 *
 * The interface only grows. A later version may add calls, flags, settings, negative statuses, and
 * fields at the end of a struct that has a `struct_size`. Other structs never change. */
#ifndef SA2A_SA2A_H
#define SA2A_SA2A_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The version of this header, as in `#if SA2A_VERSION >= SA2A_VERSION_OF(0, 1, 0)`. */
#define SA2A_VERSION_MAJOR 0
#define SA2A_VERSION_MINOR 2
#define SA2A_VERSION_PATCH 0
#define SA2A_VERSION_OF(major, minor, patch) ((major)*1000000 + (minor)*1000 + (patch))
#define SA2A_VERSION SA2A_VERSION_OF(SA2A_VERSION_MAJOR, SA2A_VERSION_MINOR, SA2A_VERSION_PATCH)

/* Calls for each small chunk are cheaper without a jump through the linker's table. */
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#define SA2A_API __attribute__((visibility("default"), noplt))
#else
#define SA2A_API __attribute__((visibility("default")))
#endif

/* In C++ an enum would otherwise have no room for the values of a later version. */
#ifdef __cplusplus
#define SA2A_MAY_GROW : int
#else
#define SA2A_MAY_GROW
#endif

typedef struct sa2a_comm sa2a_comm_t;         /* one rank's place in a job */
typedef struct sa2a_group sa2a_group_t;       /* some of a job's ranks */
typedef struct sa2a_exchange sa2a_exchange_t; /* one round of the collective */
typedef struct sa2a_plan sa2a_plan_t;         /* rounds on a fixed graph; see sa2a/plan.h */
typedef struct sa2a_writer sa2a_writer_t;     /* writes chunks in place for one destination */
typedef struct sa2a_batch sa2a_batch_t;       /* consecutive chunks from one source */
typedef struct sa2a_buffer sa2a_buffer_t;     /* a pool buffer, or a retained chunk */

enum {
    SA2A_FOREVER = -1,
    SA2A_ANY_SOURCE = -1,
    SA2A_ANY_PEER = -1,
    SA2A_MAX_RANKS = 1 << 24,
    SA2A_MAX_META_LEN = (1 << 23) - 1,
    SA2A_MAX_CHUNK_BITS = 40, /* a payload is shorter than 2^40 bytes */
    SA2A_MAX_ALIGNMENT = 256
};

/* ---- Statuses and errors ---- */

typedef enum sa2a_status SA2A_MAY_GROW {
    SA2A_OK = 0,
    SA2A_END = 1,     /* everything has arrived and has been read */
    SA2A_AGAIN = 2,   /* a streaming exchange has no room now; nothing changed */
    SA2A_TIMEOUT = 3, /* the time ran out; nothing changed, unless the call says otherwise */

    SA2A_ERR_INVALID = -1,     /* a bad argument or setting */
    SA2A_ERR_STATE = -2,       /* the call is out of order */
    SA2A_ERR_NO_MEMORY = -3,   /* an allocation failed */
    SA2A_ERR_LIMIT = -4,       /* a memory limit, a budget or a type's capacity was passed */
    SA2A_ERR_CANCELLED = -5,   /* this rank or a peer cancelled, or discarded the op id */
    SA2A_ERR_PEER = -6,        /* a peer died, fell silent or left */
    SA2A_ERR_MISMATCH = -7,    /* two ranks, or two tables, disagree */
    SA2A_ERR_PROTOCOL = -8,    /* a peer sent something malformed */
    SA2A_ERR_UNSUPPORTED = -9, /* not built in, not present here, or of a later version */
    SA2A_ERR_SYSTEM = -10      /* the system, the transport or the launcher refused */
} sa2a_status_t;

/* Stops a build with -fshort-enums, whose structs would not be the library's. */
typedef char sa2a_enums_must_be_ints[sizeof(sa2a_status_t) == sizeof(int) ? 1 : -1];

typedef struct sa2a_error {
    sa2a_status_t status;
    int peer;       /* the rank at fault, or -1 */
    char text[248]; /* one line that names the cause */
} sa2a_error_t;

/* Returns the version of the library that is loaded, as "major.minor.patch". */
SA2A_API const char *sa2a_version(void);

/* Returns a few static words for `status`. */
SA2A_API const char *sa2a_status_string(sa2a_status_t status);

/* Describes this thread's latest error or SA2A_TIMEOUT. Valid until its next call. */
SA2A_API const sa2a_error_t *sa2a_last_error(void);

/* Sets this thread's last error, as printf() would, and returns `status`. It lets a layer that is
 * built on this interface explain itself in the same way. */
__attribute__((format(printf, 3, 4))) SA2A_API sa2a_status_t
sa2a_set_last_error(sa2a_status_t status, int peer, const char *format, ...);

/* Parses a size as the settings do: "4096", "16M", "16MiB", "1g". Units are powers of 1024. */
SA2A_API sa2a_status_t sa2a_parse_size(const char *text, uint64_t *bytes_p);

/* ---- Communicators ---- */

typedef enum sa2a_bootstrap {
    SA2A_BOOTSTRAP_LAUNCHER = 0, /* ask PMIx; with no launcher, a job of one rank */
    SA2A_BOOTSTRAP_ALLGATHER,    /* `rank`, `n_ranks` and `allgather` are given */
    SA2A_BOOTSTRAP_MANUAL        /* `rank` and `n_ranks` are given; see sa2a_comm_set_peer() */
} sa2a_bootstrap_t;

typedef enum sa2a_transport {
    SA2A_TRANSPORT_UNSET = 0,
    SA2A_TRANSPORT_UCX,
    SA2A_TRANSPORT_VERBS,
    SA2A_TRANSPORT_TCP,
    SA2A_TRANSPORT_AUTO /* UCX where there is RDMA or UCX is configured, and otherwise TCP */
} sa2a_transport_t;

typedef enum sa2a_progress {
    SA2A_PROGRESS_UNSET = 0,
    SA2A_PROGRESS_THREAD,
    SA2A_PROGRESS_CALLER,
    SA2A_PROGRESS_DPA /* experimental: the thread, with a BlueField driving the network */
} sa2a_progress_t;

/* Not a bool: `false` leaves a setting unset, and only SA2A_OFF turns it off. */
typedef enum sa2a_switch { SA2A_UNSET = 0, SA2A_ON, SA2A_OFF } sa2a_switch_t;

typedef enum sa2a_log_level SA2A_MAY_GROW {
    SA2A_LOG_UNSET = 0,
    SA2A_LOG_ERROR,
    SA2A_LOG_WARN,
    SA2A_LOG_INFO,
    SA2A_LOG_DEBUG
} sa2a_log_level_t;

/* Receives one line, with no newline, on any thread. Must not call sa2a. */
typedef void (*sa2a_log_fn)(void *arg, sa2a_log_level_t level, const char *line);

/* Gathers `len` bytes of each rank into `all`, in rank order. Returns 0 on success. */
typedef int (*sa2a_allgather_fn)(void *arg, const void *mine, void *all, size_t len);

/* Lets another library, such as MPI, make progress while a thread waits in sa2a. Each thread that
 * waits calls it about once a millisecond or more often, with no lock held; the progress thread
 * never does. Returns true to keep the thread from sleeping. Must not block. May make the calls
 * that an sa2a_done_fn may. */
typedef bool (*sa2a_idle_fn)(void *arg);

/* Keeps the calling thread from ever running an sa2a_idle_fn, of any communicator. A library calls
 * this on threads of its own, where the program's idle function may not be safe to run. */
SA2A_API void sa2a_skip_idle(void);

/* A setting as its variable would give it: {"SA2A_VERBS_DEVICE", "mlx5_0"}. */
typedef struct sa2a_setting {
    const char *name;
    const char *value; /* NULL or empty: unset */
} sa2a_setting_t;

typedef struct sa2a_comm_params {
    size_t struct_size;
    sa2a_bootstrap_t bootstrap;
    int rank;
    int n_ranks;

    /* A setting comes from its field; if that is zero or it has none, from `settings`, where the
     * last value of a name counts; then from the environment; and otherwise it has its default. */
    sa2a_transport_t transport; /* SA2A_TRANSPORT */
    sa2a_progress_t progress;   /* SA2A_PROGRESS */
    sa2a_switch_t share;        /* SA2A_SHARE */
    sa2a_log_level_t log_level; /* SA2A_LOG_LEVEL */
    uint32_t spin_us;           /* SA2A_SPIN_US */
    uint32_t peer_timeout_ms;   /* SA2A_PEER_TIMEOUT_MS */
    uint32_t launch_timeout_ms; /* SA2A_LAUNCH_TIMEOUT_MS */
    sa2a_switch_t cuda_copy;    /* SA2A_CUDA_COPY */
    uint64_t memory_limit;      /* SA2A_MEMORY_LIMIT, in bytes: from 64 KiB */
    uint64_t cuda_memory_limit; /* SA2A_CUDA_MEMORY_LIMIT, in bytes: from 2 MiB */
    const sa2a_setting_t *settings;
    size_t n_settings;

    sa2a_allgather_fn allgather; /* called only during creation */
    void *allgather_arg;
    sa2a_log_fn log; /* NULL: silence, or stderr if a log level is set */
    void *log_arg;
    const struct sa2a_cuda_params *cuda; /* see sa2a/cuda.h; NULL: host memory only */
    sa2a_idle_fn idle;
    void *idle_arg;
} sa2a_comm_params_t;

/* Joins a job; `params` may be NULL. With a launcher or an allgather, every rank calls this and
 * it blocks until all have. SA2A_ERR_UNSUPPORTED: the transport that was asked for is absent, or
 * the launcher has no PMIx. SA2A_ERR_SYSTEM, SA2A_ERR_PEER, SA2A_ERR_MISMATCH: this rank or another
 * could not join. */
SA2A_API sa2a_status_t sa2a_comm_create(const sa2a_comm_params_t *params, sa2a_comm_t **comm_p);

/* Makes a job of `n_ranks` inside this process and fills `comms[0..n_ranks)`. The ranks share one
 * progress thread, and a wait on any of them drives them all. Close each one. `params` may be
 * NULL; its bootstrap fields are ignored. */
SA2A_API sa2a_status_t sa2a_comm_create_loopback(const sa2a_comm_params_t *params, int n_ranks,
                                                 sa2a_comm_t **comms);

/* Cancels unfinished exchanges, waits until peers have what was sent, and frees the communicator,
 * whatever it returns. Exchanges, batches and buffers stay valid until destroyed or released.
 * NULL is ignored. Overlaps no other call on `comm`, or on its exchanges, writers, pushers, plans
 * or teams.
 * SA2A_ERR_STATE, and no effect: in an exchange's or a plan's callback, in a release or idle
 * function, or in a forked child.
 * SA2A_TIMEOUT: a peer did not acknowledge in time, and may see this rank as failed. */
SA2A_API sa2a_status_t sa2a_comm_close(sa2a_comm_t *comm, int timeout_ms);

SA2A_API int sa2a_comm_rank(const sa2a_comm_t *comm);
SA2A_API int sa2a_comm_size(const sa2a_comm_t *comm);

/* Gives the bytes that peers need to reach this rank, valid until it closes. They admit a process
 * to the job, so show them to no one else. SA2A_ERR_UNSUPPORTED on loopback, which includes a job
 * of one rank from SA2A_BOOTSTRAP_LAUNCHER. */
SA2A_API sa2a_status_t sa2a_comm_address(sa2a_comm_t *comm, const void **address_p, size_t *len_p);

/* Sets a peer's address, at any time. Traffic between two ranks waits until each has the other's.
 * A different address replaces that rank's process.
 * SA2A_ERR_STATE: this rank has listed or heard from the old process, which has not failed or
 * closed. Call sa2a_comm_fail_peer() first.
 * SA2A_ERR_MISMATCH: the address is of another wire version, rank or job size, or the two ranks
 * have no transport in common. */
SA2A_API sa2a_status_t sa2a_comm_set_peer(sa2a_comm_t *comm, int peer, const void *address,
                                          size_t len);

/* Declares `peer` failed, as if it had died. `reason` may be NULL. */
SA2A_API sa2a_status_t sa2a_comm_fail_peer(sa2a_comm_t *comm, int peer, const char *reason);

/* Returns SA2A_OK unless `peer` is known to have failed; one that closed has not, unless it did so
 * before any contact. Otherwise returns the failure and copies it to `error`, which may be NULL. */
SA2A_API sa2a_status_t sa2a_comm_peer_status(sa2a_comm_t *comm, int peer, sa2a_error_t *error);

/* Promises never again to open the op ids `first` to `last`, both included. What has arrived for
 * them is dropped, and senders that have yet to send it all get SA2A_ERR_CANCELLED. Ranks that
 * expect data from this one are not told. Live exchanges go on. */
SA2A_API sa2a_status_t sa2a_comm_discard(sa2a_comm_t *comm, uint64_t first, uint64_t last);

/* Returns unused pool memory to the system now, without waiting for SA2A_IDLE_TRIM_MS, and takes
 * the pages of peers' pools out of this process's resident size. */
SA2A_API sa2a_status_t sa2a_comm_trim(sa2a_comm_t *comm);

/* ---- Groups ----
 * A group is a set of ranks that never changes. Ranks keep their numbers in it, and a member's
 * index is its place in ascending order. Wherever a call takes a group, NULL means all ranks. */

/* Makes a group, with no communicator and no communication. `ranks` are in any order, each once. */
SA2A_API sa2a_status_t sa2a_group_create(const int *ranks, size_t n_ranks, sa2a_group_t **group_p);

/* May be called while objects that were made with the group are in use. NULL is ignored. */
SA2A_API void sa2a_group_destroy(sa2a_group_t *group);

/* The number of members. For NULL it is -1: ask sa2a_comm_size(). */
SA2A_API int sa2a_group_size(const sa2a_group_t *group);

/* These turn an index into a rank and back, and return -1 if there is no such member. */
SA2A_API int sa2a_group_rank(const sa2a_group_t *group, int index);
SA2A_API int sa2a_group_index(const sa2a_group_t *group, int rank);

/* ---- Exchanges ---- */

typedef enum sa2a_exchange_flags {
    SA2A_STREAMING = 1 << 0, /* bound memory by back-pressure; both ends of an edge must agree */
    SA2A_DISCOVER = 1 << 1,  /* sources are unknown; every rank of the group takes part */

    /* At most one of these says where payloads are delivered. By default they are in the kind of
     * memory that they were sent in, or on the host if this rank has no `cuda` params. A small
     * pinned chunk can arrive on the host too; the `memory` of a chunk says where it is. */
    SA2A_INTO_HOST = 1 << 2,
    SA2A_INTO_PINNED = 1 << 3,
    SA2A_INTO_DEVICE = 1 << 4,

    SA2A_LATE_SOURCES = 1 << 5, /* any rank may send until sa2a_exchange_name_sources() */
    SA2A_UNREPORTED = 1 << 6,   /* hidden from sa2a_comm_next_ready(), as a library needs */

    /* Only for a shuffle whose spill the page cache cannot hold: write it out as it grows. */
    SA2A_WRITE_BEHIND = 1 << 16
} sa2a_exchange_flags_t;

/* Runs exactly once, when the exchange completes or fails: on the progress thread or inside any
 * call, sa2a_exchange_create() and sa2a_exchange_destroy() included, with no lock held.
 * Must not block. May insert, extract, create and destroy. A failure can run it before
 * sa2a_exchange_create() returns, so it destroys `ex` only if no other code will use that. */
typedef void (*sa2a_done_fn)(sa2a_exchange_t *ex, sa2a_status_t status, void *user);

/* Gives host memory. Called by the thread that extracts, with no lock held. If it returns NULL,
 * sa2a_extract() returns SA2A_ERR_NO_MEMORY and can be repeated: the batch is kept.
 * It may release batches and buffers to make room, and makes no other call. */
typedef void *(*sa2a_alloc_fn)(void *arg, size_t len, size_t alignment);

/* Gives memory back to its owner, on any thread, with no lock held. Must not block. May make the
 * calls that an sa2a_done_fn may. */
typedef void (*sa2a_free_fn)(void *arg, void *data, size_t len);

typedef struct sa2a_exchange_params {
    size_t struct_size;
    uint64_t op_id;  /* pairs this exchange with the peers' */
    const int *dsts; /* in any order, each once; may include this rank */
    size_t n_dsts;
    const int *srcs; /* likewise; empty with SA2A_DISCOVER */
    size_t n_srcs;
    uint32_t flags;     /* of sa2a_exchange_flags_t */
    uint32_t alignment; /* of payloads: a power of two, 8 by default; no less at a source */
    sa2a_done_fn done;
    void *user;
    sa2a_alloc_fn alloc; /* with `free`: extract into this allocator's memory, at one copy */
    sa2a_free_fn free;
    void *alloc_arg;
    const sa2a_group_t *group; /* with SA2A_DISCOVER: who takes part, and may be sent to */
} sa2a_exchange_params_t;

/* Starts a round. Local: it waits for nobody. On each edge, the nth exchange that sends with an op
 * id meets the nth that receives. SA2A_ERR_STATE: the op id is live or discarded, or with
 * SA2A_DISCOVER had a discovery in another group or before a member was replaced; or the flags need
 * `cuda` params. */
SA2A_API sa2a_status_t sa2a_exchange_create(sa2a_comm_t *comm, const sa2a_exchange_params_t *params,
                                            sa2a_exchange_t **ex_p);

/* Fails an unfinished exchange with SA2A_ERR_CANCELLED, wakes its waiters and tells the peers on
 * its unfinished edges. `reason`, which may be NULL, ends the error's text here and there, as far
 * as it fits. Has no effect on NULL, or on an exchange that is complete or has failed. */
SA2A_API void sa2a_exchange_cancel(sa2a_exchange_t *ex, const char *reason);

/* Cancels `ex` and frees it, with its open writers and unextracted chunks; NULL is ignored.
 * Overlaps no other call on `ex`, except that its callback may make this one while the call that
 * finished inserting returns. Outside callbacks, the callback has run when this returns. */
SA2A_API void sa2a_exchange_destroy(sa2a_exchange_t *ex);

SA2A_API void *sa2a_exchange_user(const sa2a_exchange_t *ex);

/* Returns SA2A_OK once complete and SA2A_AGAIN until then, with no progress pass. Otherwise
 * returns the failure and copies it to `error`, which may be NULL. */
SA2A_API sa2a_status_t sa2a_exchange_status(sa2a_exchange_t *ex, sa2a_error_t *error);

/* With SA2A_LATE_SOURCES, completes the list of sources. Those in the params, and repeats, may be
 * among `srcs`. The exchange cannot complete before this. If it has heard from a rank that is in
 * neither list, it fails with SA2A_ERR_MISMATCH. Returns the exchange's failure, if it has one.
 * SA2A_ERR_STATE: it lacks the flag, or this was said twice. */
SA2A_API sa2a_status_t sa2a_exchange_name_sources(sa2a_exchange_t *ex, const int *srcs,
                                                  size_t n_srcs);

/* Writes up to `max` of the sources known so far, and returns how many there are. */
SA2A_API size_t sa2a_exchange_sources(sa2a_exchange_t *ex, int *srcs, size_t max);

/* Blocks until `ex` is complete and its callback has run: this rank has finished, every source has
 * arrived, and no peer needs another call from it. SA2A_TIMEOUT names the peers still owed.
 * Streaming sources arrive only as they are extracted, so do that first. */
SA2A_API sa2a_status_t sa2a_wait(sa2a_exchange_t *ex, int timeout_ms);

/* ---- Inserting ----
 * A chunk is metadata, which is always copied, and a payload. Either may be empty. Each call here
 * can return SA2A_AGAIN (streaming only), SA2A_ERR_STATE after finishing, or the exchange's
 * failure. Unless it returns SA2A_OK, nothing was inserted and the memory is still the caller's. */

typedef struct sa2a_segment {
    const void *data;
    size_t len;
} sa2a_segment_t;

/* Copies a chunk for `dst`. Small chunks are packed, and leave when their frame is full, on a
 * flush, at the next call that polls or has to wait, or within milliseconds by the progress
 * thread. */
SA2A_API sa2a_status_t sa2a_insert(sa2a_exchange_t *ex, int dst, const void *meta, size_t meta_len,
                                   const void *data, size_t len);

/* Like sa2a_insert(); the payload is the segments, joined. */
SA2A_API sa2a_status_t sa2a_insert_gather(sa2a_exchange_t *ex, int dst, const void *meta,
                                          size_t meta_len, const sa2a_segment_t *segments,
                                          size_t n_segments);

/* Sends the first `len` bytes of `buffer`, which SA2A_OK takes from the caller. One from another
 * communicator is sent like wrapped memory. Device memory needs sa2a_cuda_insert_buffer(). */
SA2A_API sa2a_status_t sa2a_insert_buffer(sa2a_exchange_t *ex, int dst, const void *meta,
                                          size_t meta_len, sa2a_buffer_t *buffer, size_t len);

/* Sends the caller's memory. After SA2A_OK it must stay unchanged until `release` runs, which it
 * does exactly once: maybe inside this call, maybe after the exchange is destroyed, and at the
 * latest when the communicator closes. */
SA2A_API sa2a_status_t sa2a_insert_wrapped(sa2a_exchange_t *ex, int dst, const void *meta,
                                           size_t meta_len, void *data, size_t len,
                                           sa2a_free_fn release, void *arg);

/* Sends every partly filled frame now, except those of writers. */
SA2A_API sa2a_status_t sa2a_flush(sa2a_exchange_t *ex);

/* Says that `dst` gets no more chunks. SA2A_ERR_STATE: said twice, or a writer for it is open. */
SA2A_API sa2a_status_t sa2a_insert_finished_for(sa2a_exchange_t *ex, int dst);

/* Says that no destination gets more chunks. Required, also with no destinations or after
 * finishing each. SA2A_ERR_STATE: said twice, or a writer is open. */
SA2A_API sa2a_status_t sa2a_insert_finished(sa2a_exchange_t *ex);

/* ---- Writing in place ----
 * A writer is used by one thread at a time, and takes no lock until its frame is full. Its chunks
 * keep their order, but until a flush they can interleave with inserts and other writers'. */

SA2A_API sa2a_status_t sa2a_writer_open(sa2a_exchange_t *ex, int dst, sa2a_writer_t **writer_p);

/* Gives room for a payload of up to `max_len` bytes. Reserving again, flushing or closing drops an
 * uncommitted reservation. SA2A_AGAIN flushes this writer. Room never depends on the others, but
 * flush them before blocking if a receiver may be waiting for their chunks. */
SA2A_API sa2a_status_t sa2a_writer_reserve(sa2a_writer_t *writer, const void *meta, size_t meta_len,
                                           size_t max_len, void **data_p);

/* Makes the reservation a chunk with a payload of `len` bytes. SA2A_ERR_STATE: there is none. */
SA2A_API sa2a_status_t sa2a_writer_commit(sa2a_writer_t *writer, size_t len);

/* Sends what is committed. */
SA2A_API sa2a_status_t sa2a_writer_flush(sa2a_writer_t *writer);

/* Frees the writer, whatever it returns; NULL is ignored. What is committed leaves as an inserted
 * chunk does. */
SA2A_API sa2a_status_t sa2a_writer_close(sa2a_writer_t *writer);

/* Takes `len` bytes from the pool, aligned to SA2A_MAX_ALIGNMENT, to fill and insert. */
SA2A_API sa2a_status_t sa2a_buffer_alloc(sa2a_comm_t *comm, size_t len, sa2a_buffer_t **buffer_p);

/* The bytes of a buffer. Those of a retained chunk are read-only. */
SA2A_API void *sa2a_buffer_data(const sa2a_buffer_t *buffer);
SA2A_API size_t sa2a_buffer_len(const sa2a_buffer_t *buffer);

/* Frees a buffer that was not inserted; NULL is ignored. */
SA2A_API void sa2a_buffer_release(sa2a_buffer_t *buffer);

/* ---- Reading ---- */

typedef enum sa2a_memory_kind SA2A_MAY_GROW {
    SA2A_MEMORY_HOST = 0,
    SA2A_MEMORY_PINNED,
    SA2A_MEMORY_DEVICE
} sa2a_memory_kind_t;

/* A read-only view. The pointers are never NULL, and `meta` is aligned to 8. */
typedef struct sa2a_chunk {
    const void *meta;
    size_t meta_len;
    const void *data;
    size_t len;
    sa2a_memory_kind_t memory; /* where `data` is */
    int device;                /* the GPU's ordinal, or -1 for memory on the host */
} sa2a_chunk_t;

/* Blocks for the next batch of `src`, or of SA2A_ANY_SOURCE. SA2A_END: the source, or every one,
 * is drained and whole. After a failure, what had arrived comes first, and then the error unless
 * the source was whole: only sa2a_wait() is sure to report a failure to send. */
SA2A_API sa2a_status_t sa2a_extract(sa2a_exchange_t *ex, int src, int timeout_ms,
                                    sa2a_batch_t **batch_p);

SA2A_API int sa2a_batch_source(const sa2a_batch_t *batch);

/* The number of chunks. Only a last batch can have none. */
SA2A_API size_t sa2a_batch_count(const sa2a_batch_t *batch);

/* Whether the source ends here. Each whole source has exactly one last batch. */
SA2A_API bool sa2a_batch_is_last(const sa2a_batch_t *batch);

/* Fills up to `max` views with the next chunks, `stride` bytes apart (sizeof(sa2a_chunk_t) for an
 * array), and sets `*n_p`. One thread at a time. SA2A_END: all were read. SA2A_ERR_PROTOCOL: the
 * frame is malformed, which fails that peer. */
SA2A_API sa2a_status_t sa2a_batch_read(sa2a_batch_t *batch, sa2a_chunk_t *chunks, size_t max,
                                       size_t stride, size_t *n_p);

/* Like sa2a_batch_read(), for one chunk. */
SA2A_API sa2a_status_t sa2a_batch_next(sa2a_batch_t *batch, sa2a_chunk_t *chunk);

/* Keeps a chunk of `batch` valid until `*buffer_p` is released, or inserted to forward it. */
SA2A_API sa2a_status_t sa2a_batch_retain(sa2a_batch_t *batch, const sa2a_chunk_t *chunk,
                                         sa2a_buffer_t **buffer_p);

/* Takes the pages that the batch borrows from another process out of this one's resident size,
 * where they would otherwise stay after its release. Reading them again costs page faults. The
 * views stay valid. NULL, and a batch that borrows none, are ignored. */
SA2A_API void sa2a_batch_evict(sa2a_batch_t *batch);

/* Ends the life of the batch's views, which outlast the exchange, the communicator and the sender
 * until then. NULL is ignored. */
SA2A_API void sa2a_batch_release(sa2a_batch_t *batch);

/* ---- Polling and event loops ---- */

typedef enum sa2a_events {
    SA2A_READABLE = 1 << 0, /* a batch can be extracted */
    SA2A_WRITABLE = 1 << 1, /* an insert that got SA2A_AGAIN is worth repeating */
    SA2A_DONE = 1 << 2      /* complete or failed; reported whether asked for or not */
} sa2a_events_t;

/* Blocks until one of `events` holds, and gives those that do. `src` narrows SA2A_READABLE and
 * `dst` narrows SA2A_WRITABLE to one rank; either can be SA2A_ANY_PEER. */
SA2A_API sa2a_status_t sa2a_exchange_poll(sa2a_exchange_t *ex, uint32_t events, int src, int dst,
                                          int timeout_ms, uint32_t *events_p);

/* The arguments of sa2a_exchange_poll(), and its result. An entry has an exchange or a plan. One
 * with neither is skipped, as it should be once it has been SA2A_DONE. */
typedef struct sa2a_poll_entry {
    sa2a_exchange_t *ex;
    uint32_t events;
    int src, dst; /* 0 is a rank, so give SA2A_ANY_PEER where any will do */
    uint32_t found;
    sa2a_plan_t *plan; /* sa2a/plan.h says what its events mean; `dst` is ignored */
} sa2a_poll_entry_t;

/* Like sa2a_exchange_poll(), for several exchanges and plans of one communicator. Blocks until an
 * event holds for some entry, and sets `found` in all of them. At least one must not be skipped.
 * SA2A_TIMEOUT, after which each `found` is 0, names what the first of those waits for. */
SA2A_API sa2a_status_t sa2a_poll(sa2a_poll_entry_t *entries, size_t n_entries, int timeout_ms);

/* Makes one progress pass and runs the callbacks that are due. */
SA2A_API sa2a_status_t sa2a_comm_progress(sa2a_comm_t *comm);

/* Blocks until some exchange has new events, and gives it with the events that hold now. Each
 * change is reported once, so extract until SA2A_TIMEOUT or SA2A_END, or remember to go on. */
SA2A_API sa2a_status_t sa2a_comm_next_ready(sa2a_comm_t *comm, int timeout_ms,
                                            sa2a_exchange_t **ex_p, uint32_t *events_p);

/* Gives a descriptor to poll for reading, which the communicator owns. When it is readable, call
 * sa2a_comm_next_ready() with timeout 0 until that returns SA2A_TIMEOUT. */
SA2A_API sa2a_status_t sa2a_comm_fd(sa2a_comm_t *comm, int *fd_p);

/* ---- Seeing what it does ----
 * A `text_p` receives a string of any length, which the caller passes to free(). */

/* Says who owes what in `ex` now, or how it ended: a line for each piece of pending work,
 * however many. It is for people, and its wording may change. Makes no progress pass. */
SA2A_API sa2a_status_t sa2a_exchange_describe(sa2a_exchange_t *ex, char **text_p);

/* Bytes are those of frames: metadata, payload, padding and up to 8 more for each chunk. */
typedef struct sa2a_peer_counters {
    size_t struct_size;
    uint64_t chunks_sent, chunks_received;
    uint64_t bytes_sent, bytes_received;
    uint64_t messages_sent, messages_received; /* control included */
    uint64_t bytes_inline;                     /* sent inside a record */
    uint64_t bytes_shared;                     /* sent with no copy */
    uint64_t bytes_transport;                  /* sent through the transport */
    uint64_t mappings_refused;                 /* slabs and rings that could not be shared */
    uint64_t bytes_staged;  /* device bytes that were sent by way of host memory */
    uint64_t bytes_copied;  /* sent from the user's GPU memory, or copied on arrival */
    uint64_t chunks_routed; /* messages of plans, from any rank, that were sent in bundles */
} sa2a_peer_counters_t;

/* The tag is not the call's name, which would hide it in C++. */
typedef struct sa2a_comm_counter_set {
    size_t struct_size;
    uint64_t pool_bytes, pool_bytes_peak; /* mapped for the pool */
    uint64_t used_bytes, used_bytes_peak; /* of those, in use */
    uint64_t lent_bytes, lent_bytes_peak; /* of those, handed to peers and not yet released */
    uint64_t held_bytes, held_bytes_peak; /* not yet extracted, as the limit counts it */
    uint64_t stalls, stall_ns;            /* from an SA2A_AGAIN until that edge had room */
    uint64_t device_pool_bytes, device_pool_bytes_peak; /* like the first two rows, on the GPU */
    uint64_t device_used_bytes, device_used_bytes_peak;
    uint64_t resident_bytes;      /* of `pool_bytes`, in memory, as the kernel counts them */
    uint64_t peer_pool_bytes;     /* other ranks' pools that are mapped here, or were left behind */
    uint64_t peer_resident_bytes; /* of those, in memory, whichever process touched them */
} sa2a_comm_counters_t;

/* Fills the counters of one peer, or with SA2A_ANY_PEER their sums. */
SA2A_API sa2a_status_t sa2a_comm_peer_counters(sa2a_comm_t *comm, int peer,
                                               sa2a_peer_counters_t *counters);

SA2A_API sa2a_status_t sa2a_comm_counters(sa2a_comm_t *comm, sa2a_comm_counters_t *counters);

/* Gives all the counters as one line of JSON, with the path to each peer that this rank has dealt
 * with. A counter's key is the name of its field. */
SA2A_API sa2a_status_t sa2a_comm_counters_json(sa2a_comm_t *comm, char **text_p);

/* Says in one line where the process, the progress thread and the pool's memory are placed. */
SA2A_API sa2a_status_t sa2a_comm_placement(sa2a_comm_t *comm, char **text_p);

/* Names the transport that this rank prefers, "tcp", "ucx", "verbs" or "loopback", in a static
 * string. It may reach a peer that lacks that one by TCP: see sa2a_comm_path(). */
SA2A_API const char *sa2a_comm_transport(const sa2a_comm_t *comm);

/* Says what the transport runs on, such as "UCX 1.13.1". Valid until the communicator closes. */
SA2A_API const char *sa2a_comm_transport_detail(const sa2a_comm_t *comm);

/* Says why that transport was chosen. Valid until the communicator closes. */
SA2A_API const char *sa2a_comm_transport_reason(const sa2a_comm_t *comm);

/* Names the way that chunks take to `peer`, in a static string: "self", "shared", a transport's
 * name, or "none" while there is no connection. */
SA2A_API const char *sa2a_comm_path(sa2a_comm_t *comm, int peer);

/* Gives the setting at `index`: its variable's name, the value in effect and a line of help, valid
 * until the communicator closes. With a NULL `comm` the value is the default, and all are static.
 * Any output may be NULL. SA2A_END: there are no more. */
SA2A_API sa2a_status_t sa2a_comm_setting(const sa2a_comm_t *comm, size_t index, const char **name_p,
                                         const char **value_p, const char **help_p);

#ifdef __cplusplus
}
#endif

#include <sa2a/inline.h>

#endif
