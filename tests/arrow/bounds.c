/* A table of many times the budget passes within the budget plus 32 MiB. */
#include "arrow/sample.h"
#include "support/resident.h"
#include "support/world.h"

#include <stdlib.h>

enum { BUDGET = 4 << 20, SLACK = 32 << 20, WAIT_MS = 60000 };

/* Each of two ranks inserts the batch `times` times, and must receive half of the partitions. */
static void pass(rank_t *self, const struct ArrowSchema *schema, const struct ArrowArray *batch,
                 int times, uint32_t n_partitions)
{
    const char *key = "key";
    sa2a_shuffle_params_t params = {.struct_size = sizeof(params),
                                    .n_partitions = n_partitions,
                                    .host_budget = BUDGET,
                                    .spill_dir = "."};
    sa2a_arrow_params_t table = {sizeof(table), schema, .partition_column = key,
                                 .flags = SA2A_ARROW_WHOLE_DICTIONARIES};
    sa2a_shuffle_t *shuffle;
    sa2a_arrow_writer_t *writer;
    size_t before = resident_bytes();
    CHECK_OK(sa2a_shuffle_create(self->comm, &params, &shuffle));
    CHECK_OK(sa2a_arrow_writer_open(shuffle, &table, &writer));
    for (int i = 0; i < times; i++)
        CHECK_OK(sa2a_arrow_insert(writer, batch, WAIT_MS));
    sa2a_arrow_writer_close(writer);
    CHECK_OK(sa2a_shuffle_insert_finished(shuffle));
    CHECK_OK(sa2a_shuffle_wait(shuffle, WAIT_MS));

    for (uint32_t partition = (uint32_t)self->rank; partition < n_partitions; partition += 2) {
        struct ArrowArrayStream stream;
        struct ArrowArray got;
        int64_t n_rows = 0;
        CHECK_OK(sa2a_arrow_read(shuffle, partition, schema, &stream));
        for (; stream.get_next(&stream, &got) == 0 && got.release != NULL; got.release(&got)) {
            const int64_t *keys = got.children[0]->buffers[1];
            CHECK_EQ(keys[got.length - 1], partition);
            n_rows += got.length;
        }
        stream.release(&stream);
        CHECK_EQ(n_rows, batch->length / n_partitions * times * 2);
    }
    sa2a_shuffle_counters_t counters = {sizeof(counters)};
    CHECK_OK(sa2a_shuffle_counters(shuffle, &counters));
    CHECK_LE((uint64_t)15 * BUDGET, counters.bytes_to_file);
    if (RESIDENT_IS_MEANINGFUL)
        CHECK_LE(resident_bytes_peak() - before, BUDGET + SLACK);
    sa2a_shuffle_destroy(shuffle);
}

/* Both ranks make a table whose keys count round the partitions, with one further column. */
static void pass_column(rank_t *self, struct ArrowSchema column, struct ArrowArray values,
                        int times, uint32_t n_partitions)
{
    sample_t sample = {0};
    int64_t *keys = check_calloc((size_t)values.length, sizeof(*keys));
    for (int64_t i = 0; i < values.length; i++)
        keys[i] = i % n_partitions;
    struct ArrowSchema *schema = sample_key_schema(&sample, "l");
    struct ArrowArray *batch = sample_key_batch(&sample, keys, values.length);
    schema->children = (struct ArrowSchema *[]){schema->children[0], &column};
    batch->children = (struct ArrowArray *[]){batch->children[0], &values};
    schema->n_children = batch->n_children = 2;
    pass(self, schema, batch, times, n_partitions);
    free(keys);
    sample_free(&sample);
}

static const uint8_t zeros[1 << 20];
static const void *buffers[] = {NULL, zeros};

WORLD_TEST(bounds, a_table_of_sixteen_times_the_budget, .n_ranks = 2, .needs_processes = true)
{
    pass_column(self, (struct ArrowSchema){.format = "w:256"},
                (struct ArrowArray){.length = 4096, .n_buffers = 2, .buffers = buffers}, 64, 16);
}

/* One row for each partition makes 64 copies of a dictionary of 1 MiB. */
WORLD_TEST(bounds, a_whole_dictionary_for_each_partition, .n_ranks = 2, .needs_processes = true)
{
    struct ArrowSchema type = {.format = "w:1024"};
    struct ArrowArray words = {.length = 1024, .n_buffers = 2, .buffers = buffers};
    pass_column(
        self, (struct ArrowSchema){.format = "i", .dictionary = &type},
        (struct ArrowArray){.length = 64, .n_buffers = 2, .buffers = buffers, .dictionary = &words},
        1, 64);
}
