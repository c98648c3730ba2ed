/* Tables through real shuffles. */
#include "arrow/sample.h"
#include "support/crew.h"
#include "support/world.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { N_BATCHES = 3, WAIT_MS = 60000 };

static const char *const key = "key";

static sa2a_shuffle_t *create(rank_t *self, uint64_t op_id, uint32_t n_partitions, uint64_t budget)
{
    sa2a_shuffle_params_t params = {.struct_size = sizeof(params),
                                    .op_id = op_id,
                                    .n_partitions = n_partitions,
                                    .host_budget = budget,
                                    .spill_dir = budget > 0 ? "." : NULL};
    sa2a_shuffle_t *shuffle;
    CHECK_OK(sa2a_shuffle_create(self->comm, &params, &shuffle));
    return shuffle;
}

static sa2a_arrow_writer_t *open_writer(sa2a_shuffle_t *shuffle, const struct ArrowSchema *schema,
                                        bool by_ids)
{
    sa2a_arrow_params_t params = {sizeof(params), schema, &key, !by_ids, by_ids ? key : NULL};
    sa2a_arrow_writer_t *writer;
    CHECK_OK(sa2a_arrow_writer_open(shuffle, &params, &writer));
    return writer;
}

static void finish(sa2a_shuffle_t *shuffle, sa2a_arrow_writer_t *writer)
{
    sa2a_arrow_writer_close(writer);
    CHECK_OK(sa2a_shuffle_insert_finished(shuffle));
    CHECK_OK(sa2a_shuffle_wait(shuffle, WAIT_MS));
}

/* The stream must give the rows of `batches` that hash to `partition`, in their order. */
static void expect_rows(struct ArrowArrayStream *stream, const struct ArrowSchema *schema,
                        struct ArrowArray **batches, int n_batches, uint32_t partition,
                        uint32_t n_partitions)
{
    struct ArrowArray got;
    int64_t next = 0;
    CHECK_EQ(stream->get_next(stream, &got), 0);
    for (int b = 0; b < n_batches; b++) {
        uint64_t *hashes = check_calloc((size_t)batches[b]->length, sizeof(*hashes));
        CHECK_OK(sa2a_arrow_hash(schema, batches[b], &key, 1, hashes));
        for (int64_t i = 0; i < batches[b]->length; i++) {
            if (sa2a_arrow_partition_of(hashes[i], n_partitions) != partition)
                continue;
            CHECK(got.release != NULL);
            CHECK(sample_digest(schema, &got, next) == sample_digest(schema, batches[b], i));
            if (++next == got.length) {
                next = 0;
                got.release(&got);
                CHECK_EQ(stream->get_next(stream, &got), 0);
            }
        }
        free(hashes);
    }
    CHECK(got.release == NULL);
    stream->release(stream);
}

/* Every rank makes the batches of all, and inserts its own. Returns the number of timeouts. */
static int round_trip(rank_t *self, sa2a_shuffle_t *shuffle, sample_t *sample,
                      const struct ArrowSchema *schema, const int64_t lengths[N_BATCHES])
{
    struct ArrowArray *batches[WORLD_MAX_RANKS * N_BATCHES];
    sa2a_arrow_writer_t *writer = open_writer(shuffle, schema, false);
    int n_timeouts = 0;
    for (int b = 0; b < self->n_ranks * N_BATCHES; b++) {
        batches[b] = sample_batch(sample, schema, lengths[b % N_BATCHES]);
        sa2a_status_t status = SA2A_OK;
        while (b / N_BATCHES == self->rank &&
               (status = sa2a_arrow_insert(writer, batches[b], 0)) == SA2A_TIMEOUT)
            n_timeouts++;
        CHECK_OK(status);
    }
    finish(shuffle, writer);

    uint32_t n_partitions = sa2a_shuffle_n_partitions(shuffle);
    for (uint32_t partition = 0; partition < n_partitions; partition++) {
        struct ArrowArrayStream stream;
        if (sa2a_shuffle_owner(shuffle, partition) != self->rank)
            continue;
        CHECK_OK(sa2a_arrow_read(shuffle, partition, schema, &stream));
        expect_rows(&stream, schema, batches, self->n_ranks * N_BATCHES, partition, n_partitions);
    }
    return n_timeouts;
}

WORLD_TEST(tables, of_any_type_arrive_whole_and_in_order, .n_ranks = 3)
{
    static const uint32_t n_partitions[] = {1, 2, 7, 40};
    for (uint64_t round = 0; round < 16; round++) {
        sample_t sample = {.seed = round << 32};
        sa2a_shuffle_t *shuffle = create(self, round, n_partitions[round % 4], 0);
        round_trip(self, shuffle, &sample, sample_schema(&sample, 8), (int64_t[]){70, 0, 9});
        sa2a_shuffle_destroy(shuffle);
        sample_free(&sample);
    }
}

/* A block of these has several stripes, and a batch several blocks. */
WORLD_TEST(tables, that_are_long_go_in_blocks_and_spill, .n_ranks = 2)
{
    sample_t sample = {0};
    struct ArrowSchema *schema = sample_schema(&sample, 3);
    schema->children[1] = sample_key_schema(&sample, "z")->children[0];
    schema->children[2] = sample_key_schema(&sample, "d:76,2,256")->children[0];
    schema->children[1]->name = schema->children[2]->name = "payload";
    uint64_t budget = 1 << 20;
    sa2a_shuffle_t *shuffle = create(self, 0, 4, budget);
    CHECK(round_trip(self, shuffle, &sample, schema, (int64_t[]){50000, 1, 9000}) > 0);

    sa2a_shuffle_counters_t counters = {sizeof(counters)};
    CHECK_OK(sa2a_shuffle_counters(shuffle, &counters));
    /* Close to the budget, how the chunks were packed would decide whether it spills. */
    CHECK_LE(budget + budget / 4, counters.bytes_received);
    CHECK(counters.bytes_to_file > 0);
    sa2a_shuffle_destroy(shuffle);
    sample_free(&sample);
}

WORLD_TEST(tables, take_no_other_batch_until_one_that_timed_out_is_in, .n_ranks = 1)
{
    sample_t sample = {0};
    struct ArrowSchema *schema = sample_key_schema(&sample, "l");
    struct ArrowArray *first = sample_batch(&sample, schema, 100000);
    struct ArrowArray *second = sample_batch(&sample, schema, 100000);
    sa2a_shuffle_t *shuffle = create(self, 0, 1, 1 << 20);
    sa2a_arrow_writer_t *writer = open_writer(shuffle, schema, false);

    struct ArrowArray reused = *first;
    CHECK_STATUS(sa2a_arrow_insert(writer, &reused, 0), SA2A_TIMEOUT);
    CHECK_STATUS(sa2a_arrow_insert(writer, second, WAIT_MS), SA2A_ERR_STATE);
    reused = *second;
    CHECK_STATUS(sa2a_arrow_insert(writer, &reused, WAIT_MS), SA2A_ERR_STATE);
    reused = *first;
    CHECK_OK(sa2a_arrow_insert(writer, &reused, WAIT_MS));
    reused = *second;
    CHECK_OK(sa2a_arrow_insert(writer, &reused, WAIT_MS));
    finish(shuffle, writer);

    struct ArrowArrayStream stream;
    CHECK_OK(sa2a_arrow_read(shuffle, 0, schema, &stream));
    expect_rows(&stream, schema, (struct ArrowArray *[]){first, second}, 2, 0, 1);
    sa2a_shuffle_destroy(shuffle);
    sample_free(&sample);
}

WORLD_TEST(tables, go_by_ids_and_a_column_outlives_everything, .n_ranks = 1)
{
    static const uint8_t ids[] = {200, 0, 200}, bad[] = {0, 201};
    sample_t sample = {0};
    struct ArrowSchema *schema = sample_key_schema(&sample, "C"), given;
    sa2a_shuffle_t *shuffle = create(self, 0, 201, 0);
    sa2a_arrow_writer_t *writer = open_writer(shuffle, schema, true);
    CHECK_INVALID(sa2a_arrow_insert(writer, sample_key_batch(&sample, bad, 2), WAIT_MS));
    CHECK_HAS(sa2a_last_error()->text, "column 'key' has no partition id from 0 to 200 in row 1");
    CHECK_OK(sa2a_arrow_insert(writer, sample_key_batch(&sample, ids, 3), WAIT_MS));
    finish(shuffle, writer);

    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    CHECK_OK(sa2a_arrow_read(shuffle, 200, schema, &stream));
    sample_free(&sample);
    sa2a_shuffle_destroy(shuffle);
    rank_close(self);
    CHECK_EQ(stream.get_schema(&stream, &given), 0);
    CHECK_EQ(stream.get_next(&stream, &batch), 0);
    stream.release(&stream);

    struct ArrowSchema field = *given.children[0];
    struct ArrowArray column = *batch.children[0];
    given.children[0]->release = NULL;
    batch.children[0]->release = NULL;
    given.release(&given);
    batch.release(&batch);
    CHECK_HAS(field.name, key);
    CHECK_EQ(column.length, 2);
    CHECK_EQ(((const uint8_t *)column.buffers[1])[1], 200);
    field.release(&field);
    column.release(&column);
}

/* A stream of batches that someone else owns. */
typedef struct listing {
    const struct ArrowSchema *schema;
    struct ArrowArray **next, **end;
} listing_t;

static void forget_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void forget_array(struct ArrowArray *array)
{
    array->release = NULL;
}

static void forget_stream(struct ArrowArrayStream *stream)
{
    stream->release = NULL;
}

static int list_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    *out = *((listing_t *)stream->private_data)->schema;
    out->release = forget_schema;
    return 0;
}

static int list_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    listing_t *listing = stream->private_data;
    out->release = NULL;
    if (listing->next < listing->end) {
        *out = **listing->next++;
        out->release = forget_array;
    }
    return 0;
}

/* Every step times out, and is repeated. */
static sa2a_status_t insert_listed(sa2a_arrow_writer_t *writer, listing_t listing)
{
    struct ArrowArrayStream stream = {list_schema, list_next, NULL, forget_stream, &listing};
    sa2a_status_t status;
    while ((status = sa2a_arrow_insert_stream(writer, &stream, 0)) == SA2A_TIMEOUT)
        continue;
    return status;
}

WORLD_TEST(tables, take_no_other_stream_until_one_that_timed_out_is_in, .n_ranks = 1)
{
    sample_t sample = {0};
    struct ArrowSchema *schema = sample_key_schema(&sample, "l");
    struct ArrowArray *batches[] = {sample_batch(&sample, schema, 10),
                                    sample_batch(&sample, schema, 20)};
    listing_t first = {schema, batches, batches + 1}, second = {schema, batches + 1, batches + 2};
    sa2a_shuffle_t *shuffle = create(self, 0, 1, 0);
    sa2a_arrow_writer_t *writer = open_writer(shuffle, schema, false);

    struct ArrowArrayStream reused = {list_schema, list_next, NULL, forget_stream, &first};
    CHECK_STATUS(sa2a_arrow_insert_stream(writer, &reused, 0), SA2A_TIMEOUT);
    reused.private_data = &second;
    CHECK_STATUS(sa2a_arrow_insert_stream(writer, &reused, WAIT_MS), SA2A_ERR_STATE);
    reused.private_data = &first;
    CHECK_OK(sa2a_arrow_insert_stream(writer, &reused, WAIT_MS));
    reused.private_data = &second;
    CHECK_OK(sa2a_arrow_insert_stream(writer, &reused, WAIT_MS));
    finish(shuffle, writer);

    struct ArrowArrayStream stream;
    CHECK_OK(sa2a_arrow_read(shuffle, 0, schema, &stream));
    expect_rows(&stream, schema, batches, 2, 0, 1);
    sa2a_shuffle_destroy(shuffle);
    sample_free(&sample);
}

static bool can_merge(const struct ArrowSchema *schema)
{
    bool result = schema->dictionary == NULL &&
                  (schema->format[0] != '+' || strchr("ruv", schema->format[1]) == NULL);
    for (int64_t i = 0; i < schema->n_children; i++)
        result = result && can_merge(schema->children[i]);
    return result;
}

/* The long batch comes between two sets of short ones. */
WORLD_TEST(tables, from_a_stream_have_their_small_batches_merged, .n_ranks = 1)
{
    static const int64_t lengths[] = {5, 0, 30, 1, 13, 64, 9, 2, 17};
    for (uint64_t round = 0; round < 80; round++) {
        sample_t sample = {.seed = round << 32};
        struct ArrowSchema *schema = sample_schema(&sample, 3);
        struct ArrowArray *batches[COUNT_OF(lengths)], got;
        for (size_t b = 0; b < COUNT_OF(lengths); b++)
            batches[b] = sample_batch(&sample, schema, lengths[b]);
        sa2a_shuffle_t *shuffle = create(self, round, 1, 0);
        sa2a_arrow_writer_t *writer = open_writer(shuffle, schema, false);
        CHECK_OK(insert_listed(writer, (listing_t){schema, batches, batches + COUNT_OF(lengths)}));
        finish(shuffle, writer);

        struct ArrowArrayStream stream;
        int n_batches = 0;
        CHECK_OK(sa2a_arrow_read(shuffle, 0, schema, &stream));
        expect_rows(&stream, schema, batches, COUNT_OF(lengths), 0, 1);
        CHECK_OK(sa2a_arrow_read(shuffle, 0, schema, &stream));
        for (; stream.get_next(&stream, &got) == 0 && got.release != NULL; n_batches++)
            got.release(&got);
        stream.release(&stream);
        CHECK_EQ(n_batches, can_merge(schema) ? 3 : 8);
        sa2a_shuffle_destroy(shuffle);
        sample_free(&sample);
    }
}

/* The buffer serves as offsets that descend, as an index, a type id and a view. */
WORLD_TEST(tables, with_bad_offsets_or_indices_are_refused, .n_ranks = 1)
{
    static const int32_t bad[8] = {100, 50, 9};
    static const char *const formats[] = {"z", "vz", "+l", "+vl", "S", "+us:3,7", "+ud:3,7"};
    for (size_t f = 0; f < COUNT_OF(formats); f++) {
        sample_t sample = {0};
        struct ArrowSchema *schema;
        do
            schema = sample_schema(&sample, 2);
        while (strcmp(schema->children[1]->format, formats[f]) != 0);
        struct ArrowArray *batch = sample_batch(&sample, schema, 1), *column = batch->children[1];
        batch->offset = column->offset = column->null_count = 0;
        column->buffers[strncmp(formats[f], "+u", 2) != 0] = bad;
        if (strcmp(formats[f], "+vl") == 0)
            column->buffers[2] = bad;

        sa2a_shuffle_t *shuffle = create(self, f, 1, 0);
        sa2a_arrow_writer_t *writer = open_writer(shuffle, schema, false);
        CHECK_INVALID(sa2a_arrow_insert(writer, batch, WAIT_MS));
        CHECK_HAS(sa2a_last_error()->text, "column 'c1' has an offset or an index");
        CHECK_INVALID(insert_listed(writer, (listing_t){schema, &batch, &batch + 1}));
        CHECK_HAS(sa2a_last_error()->text, "column 'c1' has an offset or an index");
        sa2a_arrow_writer_close(writer);
        sa2a_shuffle_destroy(shuffle);
        sample_free(&sample);
    }
}

/* Reads partition 0 up to an error, which must last. */
static void expect_error(sa2a_shuffle_t *shuffle, const struct ArrowSchema *schema, int number,
                         const char *text)
{
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    CHECK_OK(sa2a_arrow_read(shuffle, 0, schema, &stream));
    while (stream.get_next(&stream, &batch) == 0) {
        CHECK(batch.release != NULL);
        batch.release(&batch);
    }
    CHECK_EQ(stream.get_next(&stream, &batch), number);
    CHECK_HAS(stream.get_last_error(&stream), text);
    CHECK_EQ(sa2a_last_error()->peer, 1);
    stream.release(&stream);
}

typedef enum fault { TYPE, NAME, FLAGS, FEWER, MORE, NO_TABLE, KEYS, NO_FAULT } fault_t;

static struct ArrowSchema *faulty_schema(sample_t *sample, fault_t fault)
{
    struct ArrowSchema *schema = sample_schema(sample, 3);
    schema->n_children = fault == FEWER ? 1 : fault == MORE ? 3 : 2;
    schema->children[0]->format = fault == TYPE ? "i" : "l";
    schema->children[1] = sample_key_schema(sample, "l")->children[0];
    schema->children[1]->name = fault == NAME ? "other" : "c1";
    schema->children[1]->flags ^= fault == FLAGS ? ARROW_FLAG_NULLABLE : 0;
    return schema;
}

static sa2a_status_t insert_faulty(sa2a_shuffle_t *shuffle, fault_t fault)
{
    if (fault == NO_TABLE)
        return sa2a_shuffle_insert(shuffle, 0, NULL, 0, "text", 4, WAIT_MS);
    sample_t sample = {0};
    struct ArrowSchema *schema = faulty_schema(&sample, fault);
    sa2a_arrow_params_t params = {sizeof(params), schema, &schema->children[fault == KEYS]->name,
                                  1};
    sa2a_arrow_writer_t *writer;
    CHECK_OK(sa2a_arrow_writer_open(shuffle, &params, &writer));
    sa2a_status_t status = sa2a_arrow_insert(writer, sample_batch(&sample, schema, 1), WAIT_MS);
    sa2a_arrow_writer_close(writer);
    sample_free(&sample);
    return status;
}

/* Rank 2 sends nothing and owns nothing, and still hears of it. */
WORLD_TEST(tables, that_differ_between_writers_fail_the_shuffle, .n_ranks = 3)
{
    static const char *const texts[] = {[TYPE] = "column 'key' of format 'i'",
                                        [NAME] = "column 'other'",
                                        [FLAGS] = "column 'c1'",
                                        [FEWER] = "column 'c1'",
                                        [MORE] = "column 'c2'",
                                        [KEYS] = "key 'c1'"};
    for (fault_t fault = 0; fault < NO_FAULT; fault++) {
        if (fault == NO_TABLE)
            continue;
        sa2a_shuffle_t *shuffle = create(self, fault, 1, 0);
        sa2a_status_t status =
            self->rank < 2 ? insert_faulty(shuffle, self->rank == 1 ? fault : NO_FAULT) : SA2A_OK;
        if (status == SA2A_OK && (status = sa2a_shuffle_insert_finished(shuffle)) == SA2A_OK)
            status = sa2a_shuffle_wait(shuffle, WAIT_MS);
        CHECK(status == SA2A_ERR_MISMATCH || status == SA2A_ERR_CANCELLED);
        CHECK_HAS(sa2a_last_error()->text, texts[fault]);
        sa2a_shuffle_destroy(shuffle);
    }
}

WORLD_TEST(tables, that_differ_from_their_reader_name_the_column, .n_ranks = 2)
{
    static const char *const texts[] = {
        [TYPE] = "column 'key' has another name, type or nullability at rank 1",
        [NAME] = "column 'c1' has another name",
        [FLAGS] = "column 'c1' has another name",
        [FEWER] = "column 'c1' is missing at rank 1",
        [MORE] = "column 'c1' is the last here, but rank 1 has more",
        [NO_TABLE] = "no record batch"};
    for (fault_t fault = 0; fault <= NO_TABLE; fault++) {
        sample_t sample = {0};
        sa2a_shuffle_t *shuffle = create(self, fault, 1, 0);
        if (self->rank == 1)
            CHECK_OK(insert_faulty(shuffle, fault));
        finish(shuffle, NULL);
        if (self->rank == 0)
            expect_error(shuffle, faulty_schema(&sample, NO_FAULT),
                         fault == NO_TABLE ? EIO : EINVAL, texts[fault]);
        sa2a_shuffle_destroy(shuffle);
        sample_free(&sample);
    }
}

typedef struct interruption {
    rank_t *self;
    sa2a_exchange_t *other;
    struct ArrowArrayStream stream;
} interruption_t;

static void time_out(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    (void)ex;
    (void)user;
    sa2a_set_last_error(SA2A_TIMEOUT, -1, "a callback's own call, after status %d", status);
}

static void expect_mismatch(void *arg, int thread)
{
    (void)thread;
    struct ArrowArrayStream *stream = arg;
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(stream->get_next(stream, &(struct ArrowArray){0}), EINVAL);
        CHECK_HAS(stream->get_last_error(stream), "column 'key'");
    }
}

/* Callbacks do not nest, so the other's is left for the thread that releases the bad piece. */
static void read_with_a_callback_due(sa2a_exchange_t *ex, sa2a_status_t status, void *user)
{
    (void)ex;
    (void)status;
    interruption_t *test = user;
    sa2a_exchange_cancel(test->other, NULL);
    crew_join(crew_start(test->self, 1, expect_mismatch, &test->stream));
}

WORLD_TEST(tables, keep_their_error_when_a_callback_has_another, .n_ranks = 1)
{
    sample_t sample = {0};
    interruption_t test = {self};
    sa2a_shuffle_t *shuffle = create(self, 0, 1, 0);
    sa2a_arrow_writer_t *writer = open_writer(shuffle, sample_key_schema(&sample, "l"), false);
    CHECK_OK(sa2a_arrow_insert(writer, sample_key_batch(&sample, &(int64_t){1}, 1), WAIT_MS));
    finish(shuffle, writer);
    CHECK_OK(sa2a_arrow_read(shuffle, 0, sample_key_schema(&sample, "i"), &test.stream));
    sa2a_shuffle_destroy(shuffle);

    sa2a_exchange_t *ex;
    sa2a_exchange_params_t params = {sizeof(params), 1, .done = time_out, .user = &test};
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &test.other));
    params.op_id++;
    params.done = read_with_a_callback_due;
    CHECK_OK(sa2a_exchange_create(self->comm, &params, &ex));
    CHECK_OK(sa2a_insert_finished(ex));
    CHECK_OK(sa2a_wait(ex, WAIT_MS));
    sa2a_exchange_destroy(ex);
    sa2a_exchange_destroy(test.other);
    test.stream.release(&test.stream);
    sample_free(&sample);
}

static int fail_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    (void)stream;
    (void)out;
    return EIO;
}

static const char *explain(struct ArrowArrayStream *stream)
{
    (void)stream;
    return "the source is gone\nand a trace follows";
}

/* The source is a partition of an earlier shuffle. */
WORLD_TEST(tables, from_a_stream_that_fails_cancel_the_shuffle, .n_ranks = 2)
{
    sample_t sample = {0};
    struct ArrowSchema *schema = sample_key_schema(&sample, "l");
    sa2a_shuffle_t *first = create(self, 0, 1, 0), *second = create(self, 1, 1, 0);
    finish(first, NULL);
    if (self->rank == 0) {
        struct ArrowArrayStream stream;
        sa2a_arrow_writer_t *writer = open_writer(second, schema, false);
        CHECK_OK(sa2a_arrow_read(first, 0, sample_key_schema(&sample, "i"), &stream));
        CHECK_STATUS(sa2a_arrow_insert_stream(writer, &stream, WAIT_MS), SA2A_ERR_MISMATCH);
        CHECK_HAS(sa2a_last_error()->text, "column 'key' has format 'l'");
        stream.release(&stream);

        CHECK_OK(sa2a_arrow_read(first, 0, schema, &stream));
        CHECK_OK(sa2a_arrow_insert_stream(writer, &stream, WAIT_MS));
        stream.get_next = fail_next;
        stream.get_last_error = explain;
        CHECK_STATUS(sa2a_arrow_insert_stream(writer, &stream, WAIT_MS), SA2A_ERR_SYSTEM);
        stream.release(&stream);
        sa2a_arrow_writer_close(writer);
    }
    CHECK_STATUS(sa2a_shuffle_wait(second, WAIT_MS), SA2A_ERR_CANCELLED);
    CHECK_HAS(sa2a_last_error()->text, "the source is gone");
    sa2a_shuffle_destroy(first);
    sa2a_shuffle_destroy(second);
    sample_free(&sample);
}
