/* A writer cuts batches into blocks, and scatters each into a reservation of the shuffle. */
#include "arrow/block.h"
#include "arrow/merger.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A stream's batches are merged if they have fewer rows than this for each partition. */
enum { SMALL_PIECE_ROWS = 64, MAX_MERGED_BYTES = 16 << 20 };

struct sa2a_arrow_writer {
    sa2a_shuffle_t *shuffle;
    sa2a_table_t table;
    char *declaration; /* of the keys and the columns; NULL once it has been sent */

    /* The insert in progress. These outlast a call only when it times out. */
    const void *source; /* the caller's batch or stream, or NULL */
    union {
        struct ArrowArray batch;
        struct ArrowArrayStream stream;
    } given;                  /* what that struct held when the call timed out */
    struct ArrowArray pulled; /* the stream's batch, if it has a `release` */
    bool stream_ended;
    sa2a_merger_t merger;            /* the batches that came before `pulled` */
    sa2a_block_t block;              /* the next of the batch; zeroed before its first */
    sa2a_reservation_t *reservation; /* scattered, and not yet wholly sent */
    bool irreversible;               /* an error now would leave rows out of the table */
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A negative deadline is none. */
static int64_t deadline_after(int timeout_ms)
{
    return timeout_ms < 0 ? -1 : now_ms() + timeout_ms;
}

static int time_left(int64_t deadline)
{
    if (deadline < 0)
        return SA2A_FOREVER;
    int64_t left = deadline - now_ms();
    return left > 0 ? (int)left : 0;
}

static sa2a_status_t check_time(int64_t deadline)
{
    return time_left(deadline) != 0
               ? SA2A_OK
               : SA2A_FAIL(SA2A_TIMEOUT, "the time ran out with rows still to insert");
}

static sa2a_status_t scatter_block(sa2a_arrow_writer_t *writer, const struct ArrowArray *batch)
{
    sa2a_block_t *block = &writer->block;
    if (block->n_rows == 0)
        *block =
            sa2a_block_first(&writer->table, batch, sa2a_shuffle_reserve_hint(writer->shuffle));
    if (block->n_rows > batch->length - block->first_row)
        block->n_rows = (uint32_t)(batch->length - block->first_row);

    sa2a_block_plan_t plan;
    sa2a_status_t status = sa2a_block_plan(&writer->table, batch, *block, &plan);
    if (status == SA2A_OK)
        status = sa2a_shuffle_reserve(writer->shuffle, SA2A_MEMORY_HOST, plan.chunks, plan.n_pieces,
                                      &writer->reservation);
    if (status == SA2A_OK) {
        sa2a_block_scatter(&plan);
        block->first_partition = plan.next_partition;
        block->first_row += plan.next_partition == 0 ? block->n_rows : 0;
    }
    sa2a_block_plan_free(&plan);
    return status;
}

static sa2a_status_t insert_batch(sa2a_arrow_writer_t *writer, const struct ArrowArray *batch,
                                  int64_t deadline)
{
    sa2a_status_t status = sa2a_schema_check(writer->table.schema, batch);
    if (status == SA2A_OK && batch->length > 0 && writer->declaration != NULL &&
        (status = sa2a_shuffle_declare(writer->shuffle, writer->declaration,
                                       time_left(deadline))) == SA2A_OK) {
        free(writer->declaration);
        writer->declaration = NULL;
    }
    while (status == SA2A_OK &&
           (writer->reservation != NULL || writer->block.first_row < batch->length)) {
        if (writer->reservation == NULL && (status = scatter_block(writer, batch)) != SA2A_OK)
            break;
        status = sa2a_reservation_commit(writer->reservation, time_left(deadline));
        /* Only a shuffle that has finished refuses a reservation before any of it has left. */
        writer->irreversible |= status != SA2A_ERR_STATE;
        if (status == SA2A_OK)
            writer->reservation = NULL;
        if (status == SA2A_OK && writer->block.first_row < batch->length)
            status = check_time(deadline);
    }
    return status;
}

static void drop_pulled(sa2a_arrow_writer_t *writer)
{
    if (writer->pulled.release != NULL)
        writer->pulled.release(&writer->pulled);
    writer->pulled = (struct ArrowArray){0};
}

static void drop_insert(sa2a_arrow_writer_t *writer)
{
    sa2a_reservation_release(writer->reservation);
    writer->reservation = NULL;
    writer->block = (sa2a_block_t){0};
    writer->stream_ended = false;
    sa2a_merger_clear(&writer->merger);
    drop_pulled(writer);
}

/* A loop usually reads each source into the same struct, so its address alone does not tell. */
static sa2a_status_t check_source(const sa2a_arrow_writer_t *writer, const void *source,
                                  size_t size)
{
    if (writer == NULL || source == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the writer and what it inserts must not be NULL");
    if (writer->source != NULL &&
        (writer->source != source || memcmp(source, &writer->given, size) != 0))
        return SA2A_FAIL(SA2A_ERR_STATE, "repeat the insert that timed out before another");
    return SA2A_OK;
}

static sa2a_status_t end_call(sa2a_arrow_writer_t *writer, const void *source, size_t size,
                              sa2a_status_t status)
{
    writer->source = status == SA2A_TIMEOUT ? source : NULL;
    if (status == SA2A_TIMEOUT) {
        memcpy(&writer->given, source, size);
        return status;
    }
    sa2a_error_t error = *sa2a_last_error();
    if (status != SA2A_OK && writer->irreversible)
        sa2a_shuffle_cancel(writer->shuffle, error.text);
    writer->irreversible = false;
    drop_insert(writer);
    return status == SA2A_OK ? status : SA2A_FAIL_PEER(status, error.peer, "%s", error.text);
}

sa2a_status_t sa2a_arrow_insert(sa2a_arrow_writer_t *writer, const struct ArrowArray *batch,
                                int timeout_ms)
{
    sa2a_status_t status = check_source(writer, batch, sizeof(*batch));
    if (status != SA2A_OK)
        return status;
    status = insert_batch(writer, batch, deadline_after(timeout_ms));
    return end_call(writer, batch, sizeof(*batch), status);
}

static sa2a_status_t stream_status(struct ArrowArrayStream *stream, int number)
{
    if (number == 0)
        return SA2A_OK;
    const char *text = stream->get_last_error(stream);
    return SA2A_FAIL(SA2A_ERR_SYSTEM, "the stream failed with error %d: %.*s", number,
                     text != NULL ? (int)strcspn(text, "\n") : 0, text != NULL ? text : "");
}

static sa2a_status_t check_stream(const sa2a_arrow_writer_t *writer,
                                  struct ArrowArrayStream *stream)
{
    struct ArrowSchema given = {0};
    sa2a_status_t status = stream_status(stream, stream->get_schema(stream, &given));
    if (status != SA2A_OK)
        return status;
    sa2a_schema_t *schema = NULL;
    status = sa2a_schema_import(&given, &schema);
    if (given.release != NULL)
        given.release(&given);
    if (status == SA2A_OK)
        status = sa2a_schema_compare(writer->table.schema, schema);
    sa2a_schema_unref(schema);
    return status;
}

static sa2a_status_t pull(sa2a_arrow_writer_t *writer, struct ArrowArrayStream *stream)
{
    struct ArrowArray next = {0};
    writer->irreversible = true;
    sa2a_status_t status = stream_status(stream, stream->get_next(stream, &next));
    if (status != SA2A_OK || (writer->stream_ended = next.release == NULL))
        return status;
    writer->pulled = next;
    return sa2a_schema_check(writer->table.schema, &next);
}

static bool should_merge(const sa2a_arrow_writer_t *writer, const struct ArrowArray *batch)
{
    const sa2a_table_t *table = &writer->table;
    size_t limit = sa2a_shuffle_reserve_hint(writer->shuffle) / 2;
    limit = limit < MAX_MERGED_BYTES ? limit : MAX_MERGED_BYTES;
    return batch->release != NULL && batch->length / table->n_partitions < SMALL_PIECE_ROWS &&
           writer->merger.bytes < limit && sa2a_merger_accepts(&table->schema->root) &&
           sa2a_block_bytes(table, batch) < (double)limit / 4;
}

/* Merges the batch that was pulled, or else inserts the oldest rows. After a timeout it makes the
 * same choice again. */
static sa2a_status_t take_pulled(sa2a_arrow_writer_t *writer, int64_t deadline)
{
    const struct ArrowArray *merged = sa2a_merger_batch(&writer->merger);
    bool merges = should_merge(writer, &writer->pulled);
    sa2a_status_t status =
        merges ? sa2a_merger_append(&writer->merger, writer->table.schema, &writer->pulled)
               : insert_batch(writer, merged != NULL ? merged : &writer->pulled, deadline);
    if (status != SA2A_OK)
        return status;
    writer->block = (sa2a_block_t){0};
    if (merges || merged == NULL)
        drop_pulled(writer);
    else
        sa2a_merger_clear(&writer->merger);
    return check_time(deadline);
}

sa2a_status_t sa2a_arrow_insert_stream(sa2a_arrow_writer_t *writer, struct ArrowArrayStream *stream,
                                       int timeout_ms)
{
    sa2a_status_t status = check_source(writer, stream, sizeof(*stream));
    if (status != SA2A_OK)
        return status;
    if (stream->release == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "the stream has been released");
    if (writer->source == NULL)
        status = check_stream(writer, stream);

    for (int64_t deadline = deadline_after(timeout_ms); status == SA2A_OK;) {
        if (writer->pulled.release == NULL && !writer->stream_ended)
            status = pull(writer, stream);
        else if (writer->stream_ended && sa2a_merger_batch(&writer->merger) == NULL)
            break;
        else
            status = take_pulled(writer, deadline);
    }
    return end_call(writer, stream, sizeof(*stream), status);
}

static sa2a_status_t describe_table(const sa2a_arrow_params_t *params, sa2a_table_t *table)
{
    if ((params->flags & ~(uint64_t)SA2A_ARROW_WHOLE_DICTIONARIES) != 0)
        return SA2A_FAIL(SA2A_ERR_UNSUPPORTED, "the flags %#" PRIx64 " are unknown", params->flags);
    bool by_ids = params->partition_column != NULL;
    if (by_ids == (params->n_keys > 0))
        return SA2A_FAIL(SA2A_ERR_INVALID, "give either keys or a partition column");
    table->whole_dictionaries = (params->flags & SA2A_ARROW_WHOLE_DICTIONARIES) != 0;

    sa2a_status_t status = sa2a_schema_import(params->schema, &table->schema);
    if (status != SA2A_OK)
        return status;
    return sa2a_keys_create(table->schema, by_ids ? &params->partition_column : params->keys,
                            by_ids ? 1 : params->n_keys, by_ids, &table->keys);
}

/* Writes a line for each key and each column. The columns of a very wide table that do not fit are
 * compared only by its readers. */
static sa2a_status_t write_declaration(const sa2a_arrow_params_t *params, const sa2a_field_t *root,
                                       char **text_p)
{
    size_t len;
    FILE *text = open_memstream(text_p, &len);
    if (text == NULL)
        return SA2A_FAIL_NO_MEMORY("a writer");
    if (params->partition_column != NULL)
        fprintf(text, "partition column '%s'\n", params->partition_column);
    for (size_t i = 0; i < params->n_keys; i++)
        fprintf(text, "key '%s'\n", params->keys[i]);
    /* One type can have its parameters spelled in several ways, so only the hash has them. */
    for (uint32_t i = 0; i < root->n_children; i++) {
        const sa2a_field_t *column = &root->children[i];
        fprintf(text, "column '%s' of format '%.*s' and type hash %08x\n", column->name,
                (int)strcspn(column->format, ":"), column->format, sa2a_field_fingerprint(column));
    }
    bool failed = ferror(text) != 0;
    if (fclose(text) != 0 || failed || *text_p == NULL)
        return SA2A_FAIL_NO_MEMORY("a writer");
    if (len > SA2A_SHUFFLE_MAX_META_LEN)
        (*text_p)[SA2A_SHUFFLE_MAX_META_LEN] = '\0';
    return SA2A_OK;
}

sa2a_status_t sa2a_arrow_writer_open(sa2a_shuffle_t *shuffle, const sa2a_arrow_params_t *params,
                                     sa2a_arrow_writer_t **writer_p)
{
    if (shuffle == NULL || params == NULL || writer_p == NULL)
        return SA2A_FAIL(SA2A_ERR_INVALID, "%s: no argument may be NULL", __func__);
    /* No version had a smaller struct, and a larger one must leave its new fields zero. */
    if (params->struct_size < sizeof(*params))
        return SA2A_FAIL(SA2A_ERR_INVALID, "set struct_size to sizeof(sa2a_arrow_params_t)");
    for (size_t i = sizeof(*params); i < params->struct_size; i++) {
        if (((const char *)params)[i] != 0)
            return SA2A_FAIL(SA2A_ERR_UNSUPPORTED,
                             "sa2a_arrow_params_t has a later version's field");
    }
    sa2a_arrow_writer_t *writer = calloc(1, sizeof(*writer));
    if (writer == NULL)
        return SA2A_FAIL_NO_MEMORY("a writer");
    writer->shuffle = shuffle;
    writer->table.kernels = sa2a_kernels(0);
    writer->table.n_partitions = sa2a_shuffle_n_partitions(shuffle);
    writer->table.aligns_lines = sa2a_shuffle_alignment(shuffle) >= SA2A_CACHE_LINE_BYTES;

    sa2a_status_t status = describe_table(params, &writer->table);
    if (status == SA2A_OK)
        status = write_declaration(params, &writer->table.schema->root, &writer->declaration);
    if (status != SA2A_OK) {
        sa2a_arrow_writer_close(writer);
        return status;
    }
    *writer_p = writer;
    return SA2A_OK;
}

void sa2a_arrow_writer_close(sa2a_arrow_writer_t *writer)
{
    if (writer == NULL)
        return;
    drop_insert(writer);
    free(writer->declaration);
    free(writer->table.keys);
    sa2a_schema_unref(writer->table.schema);
    free(writer);
}
