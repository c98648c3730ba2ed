#include "stream.h"

#include "hold.h"

#include <errno.h>
#include <stdlib.h>

/* ---- Batches ----
 * A consumer may move a column out of a batch and keep only that. So each array of the library's
 * batch is given out as a copy of its struct, which has one reference to the hold. */

typedef struct held_batch {
    hold_t hold;
    struct ArrowArray batch;
    struct ArrowArray copies[]; /* followed by as many pointers, for the lists of children */
} held_batch_t;

typedef struct spare {
    struct ArrowArray *array, **pointer;
} spare_t;

static void release_batch(hold_t *hold)
{
    struct ArrowArray *batch = &((held_batch_t *)hold)->batch;
    batch->release(batch);
}

static void release_copy(struct ArrowArray *array)
{
    for (int64_t i = 0; i < array->n_children; i++) {
        if (array->children[i]->release != NULL)
            release_copy(array->children[i]);
    }
    if (array->dictionary != NULL && array->dictionary->release != NULL)
        release_copy(array->dictionary);
    array->release = NULL;
    hold_unref(array->private_data);
}

static size_t count_arrays(const struct ArrowArray *array)
{
    size_t n = 1 + (array->dictionary != NULL ? count_arrays(array->dictionary) : 0);
    for (int64_t i = 0; i < array->n_children; i++)
        n += count_arrays(array->children[i]);
    return n;
}

static struct ArrowArray *copy_array(const struct ArrowArray *array, hold_t *hold, spare_t *spare)
{
    struct ArrowArray *copy = spare->array++;
    *copy = *array;
    copy->release = release_copy;
    copy->private_data = hold;
    copy->children = spare->pointer;
    spare->pointer += array->n_children;
    for (int64_t i = 0; i < array->n_children; i++)
        copy->children[i] = copy_array(array->children[i], hold, spare);
    if (array->dictionary != NULL)
        copy->dictionary = copy_array(array->dictionary, hold, spare);
    return copy;
}

static bool hold_batch(struct ArrowArray *batch)
{
    size_t n = count_arrays(batch);
    held_batch_t *held = malloc(sizeof(*held) + n * (sizeof(*batch) + sizeof(void *)));
    if (held == NULL)
        return false;
    hold_init(&held->hold, n, release_batch);
    held->batch = *batch;
    spare_t spare = {held->copies, (void *)(held->copies + n)};
    *batch = *copy_array(&held->batch, &held->hold, &spare);
    return true;
}

/* ---- A partition's stream ---- */

typedef struct reader {
    struct ArrowArrayStream inner;
    unsigned fork_depth;
    bool lost_batch;
} reader_t;

static const char *own_error(const reader_t *reader)
{
    if (reader->fork_depth != hold_fork_depth)
        return "a forked child cannot read its parent's stream: read it before forking";
    return reader->lost_batch ? "out of memory for a batch" : NULL;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    reader_t *reader = stream->private_data;
    return reader->inner.get_schema(&reader->inner, out);
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    reader_t *reader = stream->private_data;
    int error = own_error(reader) != NULL ? EIO : reader->inner.get_next(&reader->inner, out);
    if (error != 0 || out->release == NULL || hold_batch(out))
        return error;
    out->release(out);
    reader->lost_batch = true;
    return ENOMEM;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    reader_t *reader = stream->private_data;
    const char *text = own_error(reader);
    return text != NULL ? text : reader->inner.get_last_error(&reader->inner);
}

static void release_reader(struct ArrowArrayStream *stream)
{
    reader_t *reader = stream->private_data;
    if (reader->fork_depth == hold_fork_depth)
        reader->inner.release(&reader->inner);
    free(reader);
    stream->release = NULL;
}

sa2a_status_t stream_read(sa2a_shuffle_t *shuffle, uint32_t partition,
                          const struct ArrowSchema *schema, struct ArrowArrayStream *stream)
{
    reader_t *reader = malloc(sizeof(*reader));
    if (reader == NULL)
        return sa2a_set_last_error(SA2A_ERR_NO_MEMORY, -1, "out of memory for a stream");
    *reader = (reader_t){.fork_depth = hold_fork_depth};
    sa2a_status_t status = sa2a_arrow_read(shuffle, partition, schema, &reader->inner);
    if (status == SA2A_OK)
        *stream =
            (struct ArrowArrayStream){get_schema, get_next, get_last_error, release_reader, reader};
    else
        free(reader);
    return status;
}

/* ---- The empty stream ---- */

static void return_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static int lend_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    *out = *(struct ArrowSchema *)stream->private_data;
    out->release = return_schema;
    return 0;
}

static int get_end(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    (void)stream;
    out->release = NULL;
    return 0;
}

static void release_empty(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

void stream_init_empty(struct ArrowArrayStream *stream, struct ArrowSchema *schema)
{
    *stream = (struct ArrowArrayStream){lend_schema, get_end, NULL, release_empty, schema};
}
