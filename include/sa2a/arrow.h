/* Shuffles of Arrow tables, through Arrow's C data and stream interfaces, with no Arrow library.
 *
 * Create a shuffle as sa2a/shuffle.h says, and insert record batches through a writer. Finish the
 * shuffle and wait for it. Then read each of this rank's partitions as a stream. One shuffle
 * carries one table, in host memory, and no other chunks.
 *
 * The conventions are those of sa2a.h. No call releases a schema, a batch or a stream that it is
 * given. A schema is that of a record batch: a struct, "+s", of columns. */
#ifndef SA2A_ARROW_H
#define SA2A_ARROW_H

#include <sa2a/shuffle.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Arrow's specification fixes these structs and their guards, so that any header may define
 * them. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

/* ---- Inserting ----
 * A writer is used by one thread at a time, and a shuffle may have several. */

typedef struct sa2a_arrow_writer sa2a_arrow_writer_t;

typedef enum sa2a_arrow_flags {
    /* Every batch that arrives has the whole of each dictionary, as pandas' categories need. By
     * default, an unordered dictionary that is longer than the batch keeps only the values in use,
     * in their order. */
    SA2A_ARROW_WHOLE_DICTIONARIES = 1 << 0
} sa2a_arrow_flags_t;

typedef struct sa2a_arrow_params {
    size_t struct_size;
    const struct ArrowSchema *schema;

    /* Give either `keys` or `partition_column`. */
    const char *const *keys; /* the names of the columns whose hash places a row */
    size_t n_keys;
    const char *partition_column; /* names a column of integers, which are the rows' partitions */

    uint64_t flags; /* of sa2a_arrow_flags_t */
} sa2a_arrow_params_t;

/* Makes a writer. All writers that insert rows must give the same columns and keys, or the shuffle
 * fails with SA2A_ERR_MISMATCH. They check that with sa2a_shuffle_declare(), so do not call that
 * yourself. Every error names the column.
 * SA2A_ERR_INVALID: the schema is malformed, or has no column of a name, or several.
 * SA2A_ERR_UNSUPPORTED: a format is unknown, or a key is of a nested type. */
SA2A_API sa2a_status_t sa2a_arrow_writer_open(sa2a_shuffle_t *shuffle,
                                              const sa2a_arrow_params_t *params,
                                              sa2a_arrow_writer_t **writer_p);

/* Copies the rows of `batch`, which has the writer's schema, to their partitions. It works in
 * blocks of rows, waits while an owner has no room, and looks at the time after each block.
 * After SA2A_TIMEOUT, repeat the call with the same batch, unchanged. It goes on where it stopped.
 * An error that leaves the batch partly inserted cancels the shuffle.
 * SA2A_ERR_INVALID: the batch does not fit the schema, or a partition id is null or out of range.
 * SA2A_ERR_LIMIT: a block's rows hold more than their type's offsets can count.
 * SA2A_ERR_STATE: the shuffle has finished, or another insert that timed out was not repeated.
 * That check compares the struct's address and fields, and not the memory that they point to.
 * It can also return the shuffle's failure. */
SA2A_API sa2a_status_t sa2a_arrow_insert(sa2a_arrow_writer_t *writer,
                                         const struct ArrowArray *batch, int timeout_ms);

/* Like sa2a_arrow_insert(), for all that is left of `stream`, whose small batches it merges. An
 * error cancels the shuffle once a batch has been asked for. SA2A_ERR_MISMATCH: the stream has
 * another schema. SA2A_ERR_SYSTEM: the stream failed, and the error has its text. */
SA2A_API sa2a_status_t sa2a_arrow_insert_stream(sa2a_arrow_writer_t *writer,
                                                struct ArrowArrayStream *stream, int timeout_ms);

/* Frees the writer, even after its shuffle is destroyed; NULL is ignored. It sends nothing: to give
 * up an insert that timed out, cancel the shuffle. */
SA2A_API void sa2a_arrow_writer_close(sa2a_arrow_writer_t *writer);

/* ---- Reading ---- */

/* Opens a partition as a stream, with the errors of sa2a_partition_open(). The stream has
 * `schema`, metadata included, and gives rows by source and then by insertion. Its batches wrap the
 * shuffle's memory, and are read-only. The stream and each batch stay valid until released, on any
 * thread, even after the shuffle and the communicator are gone.
 *
 * `get_next` checks each batch. If it fails, it sets sa2a_last_error() too, and gives no more:
 *   EINVAL  SA2A_ERR_MISMATCH: a source has other columns than `schema`
 *   EIO     SA2A_ERR_PROTOCOL: a source sent something malformed. SA2A_ERR_SYSTEM: a bad spill file
 *   ENOMEM  SA2A_ERR_NO_MEMORY */
SA2A_API sa2a_status_t sa2a_arrow_read(sa2a_shuffle_t *shuffle, uint32_t partition,
                                       const struct ArrowSchema *schema,
                                       struct ArrowArrayStream *stream);

/* ---- The hash ----
 * A row's hash and its partition are the same in every version and on every machine. */

/* Writes the hash of each row of `batch` to `hashes`, which is undefined after an error. Its errors
 * are those of sa2a_arrow_writer_open(). */
SA2A_API sa2a_status_t sa2a_arrow_hash(const struct ArrowSchema *schema,
                                       const struct ArrowArray *batch, const char *const *keys,
                                       size_t n_keys, uint64_t *hashes);

/* Returns the partition of a row that has this hash. */
static inline uint32_t sa2a_arrow_partition_of(uint64_t hash, uint32_t n_partitions)
{
    return SA2A_CAST(uint32_t, ((hash >> 32) * n_partitions) >> 32);
}

#ifdef __cplusplus
}
#endif

#endif
