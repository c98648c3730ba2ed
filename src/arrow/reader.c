/* A reader is the ArrowArrayStream of one partition. */
#include "arrow/piece.h"

#include <errno.h>
#include <stdlib.h>

typedef struct reader {
    sa2a_schema_t *schema;
    sa2a_partition_t *partition;
    sa2a_error_t error;
} reader_t;

/* Keeps a failure for good, so that no consumer reads on past a batch that was lost. */
static int conclude(reader_t *reader, sa2a_status_t status)
{
    if (status >= SA2A_OK)
        return 0;
    reader->error = *sa2a_last_error();
    return status == SA2A_ERR_NO_MEMORY ? ENOMEM : status == SA2A_ERR_MISMATCH ? EINVAL : EIO;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    reader_t *reader = stream->private_data;
    return conclude(reader, sa2a_schema_export(reader->schema, out));
}

static sa2a_status_t read_batch(reader_t *reader, struct ArrowArray *batch)
{
    const sa2a_error_t *error = &reader->error;
    if (error->status != SA2A_OK)
        return SA2A_FAIL_PEER(error->status, error->peer, "%s", error->text);
    sa2a_piece_t piece;
    sa2a_status_t status = sa2a_partition_next(reader->partition, &piece);
    return status == SA2A_OK ? sa2a_piece_wrap(reader->schema, piece, batch) : status;
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    *out = (struct ArrowArray){0};
    return conclude(stream->private_data, read_batch(stream->private_data, out));
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    const reader_t *reader = stream->private_data;
    return reader->error.status != SA2A_OK ? reader->error.text : NULL;
}

static void free_reader(reader_t *reader)
{
    sa2a_partition_close(reader->partition);
    sa2a_schema_unref(reader->schema);
    free(reader);
}

static void release(struct ArrowArrayStream *stream)
{
    free_reader(stream->private_data);
    stream->release = NULL;
}

sa2a_status_t sa2a_arrow_read(sa2a_shuffle_t *shuffle, uint32_t partition,
                              const struct ArrowSchema *schema, struct ArrowArrayStream *stream)
{
    if (stream == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "%s: stream must not be NULL", __func__);
    reader_t *reader = calloc(1, sizeof(*reader));
    if (reader == NULL)
        return SA2A_FAIL_NO_MEMORY("a stream");

    sa2a_status_t status = sa2a_schema_import(schema, &reader->schema);
    if (status == SA2A_OK)
        status = sa2a_partition_open(shuffle, partition, &reader->partition);
    if (status != SA2A_OK) {
        free_reader(reader);
        return status;
    }
    *stream = (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, reader};
    return SA2A_OK;
}
