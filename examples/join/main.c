/* Joins orders to their customers, on four ranks inside one process.
 *
 * Both tables are shuffled by the customer's id, so each partition can be joined on its own. The id
 * has 32 bits in one table and 64 in the other, and equal ids still meet. A real program would get
 * its batches from an Arrow library, and hand the streams to one. */
#include <sa2a/arrow.h>

#include <stdio.h>
#include <stdlib.h>

enum { N_RANKS = 4, N_PARTITIONS = 10, N_ROWS = 1000, N_CUSTOMERS = N_RANKS * N_ROWS };

static void check(sa2a_status_t status)
{
    if (status == SA2A_OK)
        return;
    fprintf(stderr, "join: %s\n", sa2a_last_error()->text);
    exit(EXIT_FAILURE);
}

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void release_array(struct ArrowArray *array)
{
    array->release = NULL;
}

#define COLUMN(type, title) \
    (&(struct ArrowSchema){.format = (type), .name = (title), .release = release_schema})
#define TABLE(first, second)                                                                  \
    {                                                                                         \
        .format = "+s", .n_children = 2, .children = (struct ArrowSchema *[]){first, second}, \
        .release = release_schema                                                             \
    }

static const struct ArrowSchema customers = TABLE(COLUMN("i", "id"), COLUMN("l", "discount"));
static const struct ArrowSchema orders = TABLE(COLUMN("l", "customer"), COLUMN("l", "price"));

/* Starts a shuffle of one batch of two columns, by the first. */
static sa2a_shuffle_t *start_shuffle(sa2a_comm_t *comm, uint64_t op_id,
                                     const struct ArrowSchema *schema, const void *keys,
                                     const void *values)
{
    const void *buffers[3][2] = {{NULL}, {NULL, keys}, {NULL, values}};
    struct ArrowArray arrays[3], *columns[2] = {&arrays[1], &arrays[2]};
    for (int i = 0; i < 3; i++)
        arrays[i] = (struct ArrowArray){.length = N_ROWS,
                                        .n_buffers = i == 0 ? 1 : 2,
                                        .n_children = i == 0 ? 2 : 0,
                                        .buffers = buffers[i],
                                        .children = columns,
                                        .release = release_array};

    sa2a_shuffle_params_t params = {
        .struct_size = sizeof(params), .op_id = op_id, .n_partitions = N_PARTITIONS};
    sa2a_arrow_params_t table = {.struct_size = sizeof(table),
                                 .schema = schema,
                                 .keys = &schema->children[0]->name,
                                 .n_keys = 1};
    sa2a_shuffle_t *shuffle;
    sa2a_arrow_writer_t *writer;
    check(sa2a_shuffle_create(comm, &params, &shuffle));
    check(sa2a_arrow_writer_open(shuffle, &table, &writer));
    check(sa2a_arrow_insert(writer, &arrays[0], SA2A_FOREVER));
    sa2a_arrow_writer_close(writer);
    check(sa2a_shuffle_insert_finished(shuffle));
    return shuffle;
}

/* Gives the next batch, or releases the stream and returns false. */
static bool next_batch(struct ArrowArrayStream *stream, struct ArrowArray *batch)
{
    if (stream->get_next(stream, batch) != 0)
        check(sa2a_last_error()->status);
    if (batch->release == NULL)
        stream->release(stream);
    return batch->release != NULL;
}

/* Returns the number of orders that found their customer, and adds up what they cost. */
static long join(sa2a_shuffle_t *left, sa2a_shuffle_t *right, uint32_t partition, long *total)
{
    int64_t discount_of[N_CUSTOMERS] = {0};
    struct ArrowArrayStream stream;
    struct ArrowArray batch;
    long n_joined = 0;

    check(sa2a_arrow_read(left, partition, &customers, &stream));
    for (; next_batch(&stream, &batch); batch.release(&batch)) {
        const int32_t *ids = batch.children[0]->buffers[1];
        const int64_t *discounts = batch.children[1]->buffers[1];
        for (int64_t i = 0; i < batch.length; i++)
            discount_of[ids[i]] = discounts[i];
    }
    check(sa2a_arrow_read(right, partition, &orders, &stream));
    for (; next_batch(&stream, &batch); batch.release(&batch)) {
        const int64_t *ids = batch.children[0]->buffers[1], *prices = batch.children[1]->buffers[1];
        for (int64_t i = 0; i < batch.length; i++) {
            if (discount_of[ids[i]] != 0) {
                n_joined++;
                *total += prices[i] - discount_of[ids[i]];
            }
        }
    }
    return n_joined;
}

int main(void)
{
    sa2a_comm_t *comms[N_RANKS];
    sa2a_shuffle_t *left[N_RANKS], *right[N_RANKS];
    check(sa2a_comm_create_loopback(NULL, N_RANKS, comms));

    for (int rank = 0; rank < N_RANKS; rank++) {
        int32_t ids[N_ROWS];
        int64_t discounts[N_ROWS], buyers[N_ROWS], prices[N_ROWS];
        for (int i = 0; i < N_ROWS; i++) {
            ids[i] = rank * N_ROWS + i;
            discounts[i] = 1 + ids[i] % 5;
            buyers[i] = ids[i] * 7 % N_CUSTOMERS;
            prices[i] = 100;
        }
        left[rank] = start_shuffle(comms[rank], 0, &customers, ids, discounts);
        right[rank] = start_shuffle(comms[rank], 1, &orders, buyers, prices);
    }

    long n_joined = 0, total = 0;
    for (int rank = 0; rank < N_RANKS; rank++) {
        check(sa2a_shuffle_wait(left[rank], SA2A_FOREVER));
        check(sa2a_shuffle_wait(right[rank], SA2A_FOREVER));
        for (uint32_t partition = 0; partition < N_PARTITIONS; partition++) {
            if (sa2a_shuffle_owner(left[rank], partition) == rank)
                n_joined += join(left[rank], right[rank], partition, &total);
        }
        sa2a_shuffle_destroy(left[rank]);
        sa2a_shuffle_destroy(right[rank]);
    }
    for (int rank = 0; rank < N_RANKS; rank++)
        check(sa2a_comm_close(comms[rank], SA2A_FOREVER));
    printf("%ld orders met their customers, and cost %ld\n", n_joined, total);
    return EXIT_SUCCESS;
}
